"""Usage: search_index.py TABLE...

Keeps the table search_index equal to the words in some tracked tables, as a named
consumer. It may be killed at any moment, or stay away for days: each batch and its
acknowledgement commit together, so each change is applied exactly once.
"""
import contextlib
import random
import sys
import time
from typing import Any

import psycopg

NAME = "search_index"

CREATE = """
    CREATE TABLE IF NOT EXISTS search_index (key text PRIMARY KEY, words tsvector)"""
UPSERT = """
    INSERT INTO search_index VALUES (%s, to_tsvector('english', %s::jsonb))
    ON CONFLICT (key) DO UPDATE SET words = excluded.words"""
PAGE = """
    SELECT key, value FROM etcdwatch.range(prefixes => %s, at_revision => %s,
                                           after_key => %s, max_rows => 1000)"""
NEXT = "SELECT revision, key, value FROM etcdwatch.consumer_next(%s, timeout => '5 s')"


def load(conn: psycopg.Connection[Any], tables: list[str]) -> None:
    """The consumer comes into being together with the index that it stands for."""
    with conn.transaction():
        [(prefixes,)] = conn.execute(
            "SELECT array_agg(etcdwatch.prefix_of(t)) FROM unnest(%s::regclass[]) t",
            (tables,),
        ).fetchall()
        conn.execute(
            "SELECT etcdwatch.consumer_drop(name) FROM etcdwatch.consumers"
            " WHERE name = %s",
            (NAME,),
        )
        [(revision,)] = conn.execute(
            "SELECT etcdwatch.consumer_create(%s, %s)", (NAME, prefixes)
        ).fetchall()

        conn.execute(CREATE)
        conn.execute("DELETE FROM search_index")
        last_key = None
        while page := conn.execute(PAGE, (prefixes, revision, last_key)).fetchall():
            conn.cursor().executemany(UPSERT, page)
            last_key = page[-1][0]
    print("loaded", flush=True)


def apply_batch(conn: psycopg.Connection[Any]) -> None:
    with conn.transaction():
        *events, (revision, last_key, _) = conn.execute(NEXT, (NAME,)).fetchall()
        for _, key, value in events:
            if value is None:
                conn.execute("DELETE FROM search_index WHERE key = %s", (key,))
            else:
                conn.execute(UPSERT, (key, value))
        conn.execute(
            "SELECT etcdwatch.consumer_ack(%s, %s, %s)", (NAME, revision, last_key)
        )
    if events:
        print("applied", len(events), flush=True)


def consume(conn: psycopg.Connection[Any], tables: list[str]) -> None:
    while True:
        try:
            apply_batch(conn)
        except psycopg.Error as error:
            # There is no such consumer yet, or it has been away for too long.
            if error.sqlstate not in ("42704", "WL001"):
                raise
            load(conn, tables)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            try:
                with psycopg.connect(autocommit=True, keepalives_idle=15) as connection:
                    consume(connection, sys.argv[1:])
            except psycopg.OperationalError as failure:
                if failure.sqlstate == "55000":  # a table is not tracked
                    raise
                print("reconnecting:", failure, file=sys.stderr)
                time.sleep(random.uniform(0.1, 1))
