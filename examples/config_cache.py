"""Usage: config_cache.py PREFIX

Keeps a dict equal to the keys under PREFIX, and prints it whenever it changes.
"""
import contextlib
import json
import random
import select
import sys
import threading
import time
from collections.abc import Iterator

import psycopg

LOAD = "SELECT key, value FROM etcdwatch.range(%s, at_revision => %s)"
WATCH = "SELECT revision, type, key, value, more FROM etcdwatch.watch(%s, %s)"


def follow(prefix: str) -> Iterator[dict[str, str]]:
    with psycopg.connect(autocommit=True, keepalives_idle=15) as conn:
        # Listen first. A notification can also arrive in the middle of a query.
        notified = threading.Event()
        conn.add_notify_handler(lambda _: notified.set())
        conn.execute("LISTEN etcdwatch")

        [(cursor,)] = conn.execute("SELECT etcdwatch.revision()").fetchall()
        config = {key: value for key, value in conn.execute(LOAD, (prefix, cursor))}
        yield dict(config)

        while True:
            notified.clear()
            *events, progress = conn.execute(WATCH, (prefix, cursor)).fetchall()
            for _, kind, key, value, _ in events:
                if kind == "put":
                    config[key] = value
                else:
                    del config[key]
            cursor, _, _, _, more = progress
            if events:
                yield dict(config)
            if not more and not notified.is_set():
                select.select([conn], [], [])


def configs(prefix: str) -> Iterator[dict[str, str]]:
    """Starts over after a lost connection or a compaction (WL001)."""
    while True:
        try:
            yield from follow(prefix)
        except psycopg.Error as error:
            lost = isinstance(error, psycopg.OperationalError)
            if not lost and error.sqlstate != "WL001":
                raise
            print("reloading:", error, file=sys.stderr)
            time.sleep(random.uniform(0.1, 1))


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        for config in configs(sys.argv[1]):
            print(json.dumps(config), flush=True)
