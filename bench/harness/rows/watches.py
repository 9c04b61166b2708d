"""Watching: how fast events arrive, and what watchers cost writers."""

from collections.abc import Callable

from ..lab import Figures, Lab
from ..processes import Results
from ..server import wait_until
from ..store import Store
from .keys import audited, get16, put16, scan

QUIET_PREFIX = "/quiet/"


def fall_behind(lab: Lab, store: Store) -> None:
    """Makes the store's catch-up workload cover a new revision for each key."""
    store.defaults["keys"] = lab.keys
    store.cursor = store.add_revisions(lab.keys)


def catch_up_once(lab: Lab, store: Store, **options: int) -> Results:
    return store.load(
        "catchup", revision=store.cursor, count=lab.keys, warmup=0, **options
    )


def catch_up(lab: Lab) -> Figures:
    stores = lab.stores()
    for store in stores.values():
        fall_behind(lab, store)
    rounds = lab.beside_etcd(stores, lambda s: catch_up_once(lab, s), lab.few_rounds)
    yield rounds.figure("events of a catch-up of 100,000 revisions", must=30, aim=50)


def put_during_catch_up(lab: Lab) -> Figures:
    """The puts go to another prefix, so that every catch-up is the same."""
    database = lab.database()
    database.load("fill", prefix="/busy/", keys=lab.keys, count=lab.keys, batch=100)
    fall_behind(lab, database)

    def put() -> Results:
        return database.load("put", prefix="/busy/", clients=16)

    def disturbed() -> Results:
        with database.meanwhile(
            "catchup", revision=database.cursor, count=lab.keys, warmup=0
        ):
            return put()

    rounds = lab.compare(disturbed, "no catch-up", put)
    yield rounds.figure(
        "`put` during a catch-up, 16 clients", "ms p99", must=2, aim=1.2
    )


def deliver(lab: Lab) -> Figures:
    rounds = audited(lab, lab.filled_stores(), lambda s: s.load("deliver"))
    for unit in "ms p50", "ms p99":
        yield rounds.figure("from `put` to a waiting watcher", unit, must=0.7, aim=0.5)


def put_with_idle_watchers(lab: Lab) -> Figures:
    database = lab.filled_database()
    rounds = lab.compare(
        lambda: database.load("put", clients=16, watchers=200),
        "no watchers",
        lambda: put16(database),
    )
    database.audit()
    yield rounds.figure("`put` with 200 watchers of other prefixes", must=0.95, aim=1)


def fan_out(lab: Lab) -> Figures:
    stores = lab.filled_stores()
    rounds = audited(lab, stores, lambda s: s.load("fanout", clients=16, watchers=100))
    yield rounds.figure("events delivered to 100 watchers of a prefix", must=1, aim=2)


def quiet_prefix(lab: Lab) -> Figures:
    stores = lab.stores()
    for store in stores.values():
        fall_behind(lab, store)
        store.load("fill", prefix=QUIET_PREFIX, count=1, warmup=0)

    def pass_others(store: Store) -> Results:
        return store.load(
            "catchup", prefix=QUIET_PREFIX, revision=store.cursor, count=1, warmup=0
        )

    def deliver_while_busy(store: Store) -> Results:
        with store.meanwhile("put", clients=16):
            return store.load("deliver", prefix=QUIET_PREFIX)

    rounds = lab.beside_etcd(stores, pass_others)
    yield rounds.figure("catch-up of a quiet prefix, past 100,000 revisions", "ms p50")
    rounds = audited(lab, stores, deliver_while_busy)
    for unit in "ms p50", "ms p99":
        yield rounds.figure("from `put` to a quiet prefix's watcher, busy server", unit)


def standby(lab: Lab) -> Figures:
    """A primary of its own, so that the base backup holds nothing of other rows."""
    primary = lab.database(lab.cluster())
    fall_behind(lab, primary)
    replica = lab.connect(lab.cluster(primary=primary.cluster), primary.name)
    replica.defaults, replica.cursor = primary.defaults, primary.cursor
    wait_until(
        lambda: replica.revision() >= primary.revision(), "the standby is current"
    )

    turns: dict[str, Callable[[Store], Results]] = {
        "`get`": get16,
        "keys of a paged load": scan,
        "events of a catch-up": lambda s: catch_up_once(lab, s),
    }
    for title, turn in turns.items():
        rounds = lab.compare(
            lambda: turn(replica), "the primary", lambda: turn(primary)
        )
        yield rounds.figure(f"{title} on a standby")

    def deliver_to_standby() -> Results:
        wait_until(lambda: replica.revision() >= primary.revision(), "it is current")
        return primary.load("deliver", standby=replica.conninfo)

    rounds = lab.compare(
        deliver_to_standby, "the primary", lambda: primary.load("deliver")
    )
    yield rounds.figure("from `put` to a watcher on a standby", "ms p50")
