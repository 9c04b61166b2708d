"""What it costs to use bytes, several prefixes, a consumer, JSON, TLS or logins."""

import json
import time

from ..lab import Figures, Lab
from ..postgres import password
from ..processes import Results
from ..store import PREFIX, Store
from .keys import audited, get16, put16
from .tables import create_table, insert_rows, track
from .watches import catch_up_once, fall_behind

# A label, the bytes of a value, and the number of keys.
SIZES = [("256 bytes", 256, 20_000), ("64 kB", 1 << 16, 500)]


def bytes_forms(lab: Lab) -> Figures:
    for label, size, keys in SIZES:
        binary, text = lab.database(), lab.database()
        for database in binary, text:
            database.fill(lab.scaled(keys), size)
        for name in "put", "get":
            rounds = lab.compare(
                lambda: binary.load(name, clients=16, bytes=1),
                f"`{name}`",
                lambda: text.load(name, clients=16),
            )
            yield rounds.figure(f"`{name}_bytes`, values of {label}")


def several_prefixes(lab: Lab) -> Figures:
    database = lab.database()
    fall_behind(lab, database)
    for count in 10, 1000:
        rounds = lab.compare(
            lambda: catch_up_once(lab, database, prefixes=count),
            "one prefix",
            lambda: catch_up_once(lab, database),
        )
        yield rounds.figure(f"events of a catch-up over {count:,} prefixes")


def consumer(lab: Lab) -> Figures:
    """The consumer acknowledges each batch, and so commits it."""
    database = lab.database()
    fall_behind(lab, database)

    def consume() -> Results:
        database.sql(
            f"SELECT etcdwatch.consumer_create('{PREFIX}', '{{{PREFIX}}}',"
            f" {database.cursor})"
        )
        results = catch_up_once(lab, database, consumer=1, seconds=0)
        database.sql(f"SELECT etcdwatch.consumer_drop('{PREFIX}')")
        return results

    rounds = lab.compare(
        consume, "`watch`", lambda: catch_up_once(lab, database, seconds=0)
    )
    yield rounds.figure("events of a consumer's catch-up")


def migration(lab: Lab) -> Figures:
    for label, rows in ("5,000", lab.scaled(5000)), ("a million", lab.million):
        database = lab.database()
        database.sql(
            f"{create_table('t')}; {insert_rows('t', rows, 10**9)}; {track('t')}"
        )
        database.finish_setup()

        def rename() -> Results:
            cursor = database.revision()
            began = time.monotonic()
            locked = database.session.timed("ALTER TABLE t RENAME value TO renamed")
            database.load(
                "catchup",
                prefix="/public/t/",
                revision=cursor,
                count=rows,
                split=1,
                seconds=0,
                warmup=0,
            )
            return {
                "seconds": time.monotonic() - began,
                "max": 1000 * locked["seconds"],
            }

        rounds = lab.repeat(rename, rounds=1)
        title = f"renaming a column of {label} tracked rows"
        yield rounds.figure(f"{title}: its lock", "ms max", must=250)
        yield rounds.figure(f"{title}: until the last event", "s", must=30)


def _through_gateway(
    lab: Lab, manner: str, tls: bool = False, **options: int
) -> Figures:
    for label, size, keys in SIZES:
        with lab.scope():
            stores = lab.stores(gateway=True, tls=tls)
            for store in stores.values():
                store.fill(lab.scaled(keys), size)
            for name in "get", "put":
                rounds = audited(
                    lab, stores, lambda s: s.load(name, clients=16, **options)
                )
                yield rounds.figure(f"gateway: {name} {manner}, values of {label}")


def json_api(lab: Lab) -> Figures:
    return _through_gateway(lab, "in JSON", json=1)


def over_tls(lab: Lab) -> Figures:
    return _through_gateway(lab, "over TLS", tls=True)


def logins(lab: Lab) -> Figures:
    guarded, plain = lab.gateway(options=["--logins"]), lab.gateway()
    role = f"{guarded.database.name}_user"
    guarded.database.sql(
        f"CREATE ROLE {role} LOGIN PASSWORD '{password()}';"
        f" SELECT etcdwatch.grant_prefix('{role}', '{PREFIX}', 'write')"
    )
    login = json.dumps({"name": role, "password": password()})
    answer = json.loads(guarded.fetch("/v3/auth/authenticate", login))
    guarded.defaults["token"] = answer["token"]
    stores: list[Store] = [guarded, plain]
    for store in stores:
        store.fill(lab.keys)
    for name, turn in ("get", get16), ("put", put16):
        rounds = lab.compare(lambda: turn(guarded), "no login", lambda: turn(plain))
        yield rounds.figure(f"gateway: {name} with a login")
    guarded.audit()
