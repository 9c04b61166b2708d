"""Reading and writing keys."""

import time
from collections.abc import Callable

from ..figures import OURS, Figure, Rounds
from ..lab import Figures, Lab, Turn
from ..postgres import SYSV, Database
from ..processes import Results, mapped_memory, require, shared_memory
from ..store import Option, Store

PAGE = 1000


def put16(store: Store) -> Results:
    return store.load("put", clients=16)


def get16(store: Store) -> Results:
    return store.load("get", clients=16)


def scan(store: Store) -> Results:
    return store.load("scan", batch=PAGE, warmup=0)


def audited(
    lab: Lab,
    stores: dict[str, Store],
    write: Callable[[Store], Results],
    floor: dict[str, Turn] | None = None,
) -> Rounds:
    rounds = lab.beside_etcd(stores, write, floor=floor)
    for store in stores.values():
        store.audit()
    return rounds


def writers(lab: Lab, clients: int) -> dict[str, Option]:
    if clients == 1:
        return {}
    return {"clients": clients, "warmup": lab.long_warmup}


def put(lab: Lab, clients: int) -> Figures:
    options = writers(lab, clients)
    rounds = audited(lab, lab.filled_stores(), lambda s: s.load("put", **options))
    title = f"`put`, {clients} client{'s' if clients > 1 else ''}"
    yield rounds.figure(title, must=1.5, aim=2)


def put_by_many(lab: Lab) -> Figures:
    """So many statements are bound by PostgreSQL's own commit, which is the target."""
    bare = lab.database()
    bare.sql("CREATE TABLE unindexed (id bigint, value text)")
    insert = ["INSERT INTO unindexed VALUES ($1, $2)"]
    options = writers(lab, 64)
    floor: dict[str, Turn] = {
        "a bare `INSERT`": lambda: bare.load(
            "sql", sql=insert, keys=lab.keys, **options
        )
    }
    rounds = audited(
        lab, lab.filled_stores(), lambda s: s.load("put", **options), floor
    )
    yield rounds.against("etcd").figure("`put`, 64 clients")
    yield rounds.against("a bare").figure("`put`, 64 clients", must=0.85)


def batches(lab: Lab, one_key: bool) -> Figures:
    """One connection of ours, against 64 of etcd's."""

    def turn(store: Store) -> Results:
        if isinstance(store, Database):
            return store.load("put", batch=64, packed=1)
        return store.load("put", clients=64)

    rounds = audited(lab, lab.filled_stores(1 if one_key else None), turn)
    title = f"puts in batches of 64{' to one key' if one_key else ''}, one connection"
    yield rounds.figure(title, must=2 if one_key else 3)


def compare_and_swap(lab: Lab) -> Figures:
    rounds = audited(lab, lab.filled_stores(), lambda s: s.load("cas", clients=16))
    yield rounds.figure("compare-and-swap, 16 clients", must=2, aim=2.5)


def transactions(lab: Lab) -> Figures:
    stores = lab.filled_stores()
    rounds = audited(lab, stores, lambda s: s.load("put", clients=16, batch=100))
    yield rounds.figure("puts in transactions of 100, 16 clients", must=1.5, aim=2)


def get(lab: Lab) -> Figures:
    database = lab.database()
    floor: dict[str, Turn] = {
        "`SELECT 1`": lambda: database.load("sql", clients=16, sql="SELECT 1")
    }
    rounds = lab.beside_etcd(lab.filled_stores(), get16, floor=floor)
    yield rounds.against("etcd").figure("`get`, 16 clients", must=2)
    yield rounds.against("`SELECT").figure("`get`, 16 clients", aim=0.95)


def paged_load(lab: Lab) -> Figures:
    rounds = lab.beside_etcd(lab.filled_stores(), scan)
    yield rounds.figure("keys of a paged load", must=8, aim=12)


def packed_load(lab: Lab) -> Figures:
    def turn(store: Store) -> Results:
        packed = isinstance(store, Database)
        return store.load("scan", batch=PAGE, warmup=0, packed=int(packed))

    rounds = lab.beside_etcd(lab.filled_stores(), turn)
    yield rounds.figure("keys of a paged load, packed", must=8, aim=12)


def paged_load_of_versions(lab: Lab) -> Figures:
    rounds = lab.beside_etcd(lab.filled_stores(versions=10), scan)
    yield rounds.figure("keys of a paged load, 10 versions each", must=3, aim=10)


def stored_versions(database: Database) -> int:
    """On 1.0, which can be the baseline, history is a plain table."""
    session = database.session
    sealed = session.sql("SELECT to_regproc('etcdwatch.dump_rows') IS NOT NULL") == "t"
    rows = "dump_rows() WHERE relation = 'history'" if sealed else "history"
    return int(session.sql(f"SELECT count(*) FROM etcdwatch.{rows}"))


def put_during_compaction(lab: Lab) -> Figures:
    """A history can be compacted only once, so each turn gets a copy."""
    original = lab.filled_database()

    # The keys' first versions replace nothing, and would be an easy start.
    original.sql("SELECT etcdwatch.compact(etcdwatch.revision())")
    original.add_revisions(lab.million)
    revision = original.revision()
    freeing: list[float] = []

    def turn(compact: bool) -> Results:
        with lab.scope():
            copy = lab.plain_database(original.cluster, template=original.name)
            copy.defaults, copy.puts = original.defaults, original.puts
            put16(copy)
            with copy.meanwhile("put", clients=16) as results:
                began = time.monotonic()
                if compact:
                    copy.session.sql(f"SELECT etcdwatch.compact({revision})")
                time.sleep(2 * lab.settings.seconds)
            seconds = time.monotonic() - began
            freed = copy.puts - stored_versions(copy)
        require((freed > 0) == compact, "space must be freed just when it is asked for")
        require(
            freed < lab.million or lab.settings.scale < 1,
            "the compaction ended before the turn did: lower SECONDS",
        )
        if compact:
            freeing.append(freed / seconds)
        return results

    rounds = lab.compare(
        lambda: turn(True), "no compaction", lambda: turn(False), lab.few_rounds
    )
    yield rounds.figure(
        "`put` while a million revisions are compacted", must=0.8, aim=0.9
    )
    yield Figure("old versions freed meanwhile", "/s", freeing)


def value_size(lab: Lab, label: str, size: int, keys: int) -> Figures:
    stores = lab.filled_stores(lab.scaled(keys), size)
    page = min(PAGE, (4 << 20) // size)
    rounds = lab.beside_etcd(stores, get16)
    yield rounds.figure(f"`get`, values of {label}")
    rounds = lab.beside_etcd(stores, lambda s: s.load("scan", batch=page, warmup=0))
    yield rounds.figure(f"keys of a paged load, values of {label}")
    yield audited(lab, stores, put16).figure(f"`put`, values of {label}")


def hot_key(lab: Lab) -> Figures:
    hot, fresh = lab.filled_database(keys=1), lab.filled_database(keys=1)
    hot.add_revisions(lab.million // 2, clients=1)
    middle = hot.add_revisions(lab.million // 2, clients=1)
    turns: dict[str, Callable[[Store], Results]] = {
        "`get`": get16,
        "`get` of the middle version": lambda s: s.load(
            "get", clients=16, revision=middle if s is hot else s.revision()
        ),
        "paged load": scan,
        "`put`": lambda s: s.load("put"),
    }
    for title, turn in turns.items():
        rounds = lab.compare(lambda: turn(hot), "a new key", lambda: turn(fresh))
        yield rounds.figure(f"{title}, a key with a million versions")
    hot.audit()


def mostly_deleted(lab: Lab) -> Figures:
    stores = lab.filled_stores()
    if isinstance(database := stores.get(OURS), Database):
        database.sql(
            "ALTER TABLE etcdwatch.stored_history SET (autovacuum_enabled = off)"
        )
    for store in stores.values():
        store.load("clear")
        store.defaults["stride"] = 100
        store.load("fill", count=-(-lab.keys // 100), batch=100, warmup=0)
    rounds = lab.beside_etcd(stores, scan)
    yield rounds.figure("keys of a paged load, 99% deleted, before VACUUM")
    for store in stores.values():
        store.finish_setup()
    rounds = lab.beside_etcd(stores, scan)
    yield rounds.figure("keys of a paged load, 99% deleted", must=1)


def footprint(lab: Lab) -> Figures:
    """A cluster of its own, so that its memory holds nothing of other rows."""

    def turn(store: Store) -> Results:
        store.fill(lab.keys)
        wal, disk = store.wal_bytes(), store.disk_bytes()
        store.load("fill", count=lab.keys, clients=16, warmup=0)
        store.audit()
        lab.settle()
        pid = store.server_pid()
        private = mapped_memory(pid, "Pss_Anon")
        others = mapped_memory(pid, "Pss_File") + shared_memory(pid)
        return {
            "wal_bytes": (store.wal_bytes() - wal) / lab.keys,
            "disk_bytes": (store.disk_bytes() - disk) / lab.keys,
            "resident_bytes": private + others,
            "private_bytes": private,
        }

    rounds = lab.beside_etcd(lab.stores(lab.cluster(SYSV)), turn, rounds=1)
    yield rounds.figure("WAL written for a `put`", "B WAL")
    yield rounds.figure("storage taken by a `put`", "B disk")
    yield rounds.figure("memory with 2 versions a key", "MB resident")
    yield rounds.figure("memory with 2 versions a key", "MB private")


def ten_million_keys(lab: Lab) -> Figures:
    many, few = lab.filled_database(10 * lab.million), lab.filled_database()
    turns: dict[str, Callable[[Store], Results]] = {
        "`get`": get16,
        "keys of random pages": lambda s: s.load("page", batch=PAGE),
        "keys of a paged load": scan,
        "`put`": put16,
    }
    for title, turn in turns.items():
        rounds = lab.compare(lambda: turn(many), "100,000 keys", lambda: turn(few))
        yield rounds.figure(f"{title}, ten million keys")
    many.audit()
