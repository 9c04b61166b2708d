"""Runs a file's functions named test_*, in order, and talks to GatewayCases.pm."""

import os
import sys
import time
import traceback
import urllib.request

import psycopg

from etcd_api import PATIENCE


def ask(action):
    print("do", action, flush=True)
    return sys.stdin.readline().rstrip("\n")


def connect():
    return psycopg.connect(ask("conninfo"), autocommit=True)


def sql(statement, *arguments):
    """The first column of the first row, if there is one."""
    with connect() as session:
        cursor = session.execute(statement, arguments or None)
        row = cursor.fetchone() if cursor.description else None
        return row[0] if row else None


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def metric(server, name):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    page = opener.open(f"http://{server.address}/metrics").read().decode()
    return float(page.split(f"\n{name} ")[1].split()[0])


def same(got, expected):
    assert got == expected, f"got {got!r:.2000}, expected {expected!r:.2000}"


def run(functions):
    for name, function in list(functions.items()):
        if not name.startswith("test_"):
            continue
        try:
            function()
            verdict = "passed"
        except Exception:
            verdict = "failed"
            for line in traceback.format_exc().splitlines():
                print("why", line)
        print(verdict, name[len("test_") :].replace("_", " "), flush=True)

    # Open streams have threads, which an orderly exit would wait for.
    os._exit(0)
