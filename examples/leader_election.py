"""Usage: leader_election.py NAME CANDIDATE

Waits to become the leader, then does fenced work once a second until it is deposed.
"""
import contextlib
import signal
import sys
import threading
import time
from typing import Any

import psycopg

RENEW = "SELECT etcdwatch.lease_renew(%s)"
LOCK = "CALL etcdwatch.lock(%s, %s, timeout => '3s', value => %s)"

# Ctrl-C only sets this: an exception in mid-query would leave the connection unusable.
stopping = threading.Event()


def lead(conn: psycopg.Connection[Any], name: str, me: str, lease: int) -> None:
    token = None
    while token is None:
        if stopping.is_set():
            return
        conn.execute(RENEW, (lease,))
        [(token,)] = conn.execute(LOCK, (name, lease, me)).fetchall()
    print("elected with token", token, flush=True)

    while not stopping.is_set():
        conn.execute(RENEW, (lease,))
        # However long this process pauses, the work commits only if it still leads.
        with conn.transaction():
            conn.execute("SELECT etcdwatch.fence(%s, %s)", (name, token))
            conn.execute("SELECT etcdwatch.put(%s, %s)", (name + "/work", me))
        time.sleep(1)


def campaign(name: str, me: str) -> None:
    with psycopg.connect(autocommit=True, keepalives_idle=15) as conn:
        [(lease,)] = conn.execute("SELECT etcdwatch.lease_grant('10s')").fetchall()
        try:
            lead(conn, name, me, lease)
        finally:
            with contextlib.suppress(psycopg.Error):  # it runs out by itself, too
                conn.execute("SELECT etcdwatch.lease_revoke(%s)", (lease,))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, lambda *_: stopping.set())
    while not stopping.is_set():
        try:
            campaign(sys.argv[1], sys.argv[2])
        except psycopg.Error as error:
            lost = isinstance(error, psycopg.OperationalError)
            if not lost and error.sqlstate not in ("WL003", "WL004"):
                raise
            print("not leading:", error, flush=True)
            time.sleep(0.5)
