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
from typing import Any

import psycopg
from psycopg import sql

# All of a role's caches of one prefix share a channel.
SUBSCRIBE = """
    SELECT channel, etcdwatch.subscribe(channel, %(prefix)s)
    FROM concat('cache_', md5(current_user || ' ' || %(prefix)s)) AS channel"""
PAGE = """
    SELECT key, value FROM etcdwatch.range(%s, at_revision => %s, after_key => %s,
                                           max_rows => 1000, max_bytes => 1000000)"""
WATCH = """
    SELECT revision, key, value, more
    FROM etcdwatch.watch(%s, %s, after_key => %s, split => true)"""

# A quiet prefix gets no notification, but its cursor must stay ahead of compaction.
QUIET_SECONDS = 60


def load(conn: psycopg.Connection[Any], prefix: str, revision: int) -> dict[str, str]:
    config: dict[str, str] = {}
    last_key = None
    while page := conn.execute(PAGE, (prefix, revision, last_key)).fetchall():
        config.update(page)
        last_key = page[-1][0]
    return config


def follow(prefix: str) -> Iterator[dict[str, str]]:
    with psycopg.connect(autocommit=True, keepalives_idle=15) as conn:
        # Listen first. A notification can also arrive in the middle of a query.
        notified = threading.Event()
        conn.add_notify_handler(lambda _: notified.set())
        [(channel, _)] = conn.execute(SUBSCRIBE, {"prefix": prefix}).fetchall()
        conn.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))

        [(revision,)] = conn.execute("SELECT etcdwatch.revision()").fetchall()
        config = load(conn, prefix, revision)
        yield dict(config)

        last_key, changed = None, False
        while True:
            notified.clear()
            batch = conn.execute(WATCH, (prefix, revision, last_key)).fetchall()
            revision, last_key, _, more = batch.pop()
            for _, key, value, _ in batch:
                changed = True
                if value is None:
                    del config[key]
                else:
                    config[key] = value

            # A migration can change every row in one revision, which comes in parts.
            if changed and last_key is None:
                changed = False
                yield dict(config)
            if not more and not notified.is_set():
                select.select([conn], [], [], QUIET_SECONDS)


def configs(prefix: str) -> Iterator[dict[str, str]]:
    """Starts over after a lost connection, or when its history is gone (WL001)."""
    passing = {"WL001"}
    while True:
        try:
            for config in follow(prefix):
                # From now on a refusal may only last from untrack to the next track.
                passing.add("42501")
                yield config
        except psycopg.Error as error:
            lost = isinstance(error, psycopg.OperationalError)
            if not lost and error.sqlstate not in passing:
                raise
            print("reloading:", error, file=sys.stderr)
            time.sleep(random.uniform(0.1, 1))


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        for config in configs(sys.argv[1]):
            print(json.dumps(config), flush=True)
