"""Leases and locks."""

import time
from collections.abc import Callable

from ..figures import Figure, Rounds
from ..lab import Figures, Lab
from ..postgres import SYSV
from ..processes import Results, cpu_seconds, shared_memory
from ..store import Store

LEASES = 1000
GRANTS_PER_TRANSACTION = 50_000


def grant(store: Store, leases: int) -> None:
    store.defaults["leases"] = leases
    store.load("grant", clients=16)


def expire(lab: Lab, store: Store) -> Results:
    return store.load("expire", clients=16, leases=lab.scaled(3000))


def lateness(lab: Lab) -> Figures:
    rounds = lab.beside_etcd(
        lab.stores(),
        lambda s: s.load("lateness", leases=lab.scaled(300)),
        lab.few_rounds,
    )
    title = "from a lease's deadline to its delete event"
    yield rounds.figure(title, "ms p50", must=0.05, aim=0.025)
    yield rounds.figure(title, "ms p99", must=0.05, aim=0.025)
    yield rounds.figure(title, "ms p99").alone(must=25)


def expiry_rate(lab: Lab) -> Figures:
    rounds = lab.beside_etcd(lab.stores(), lambda s: expire(lab, s), lab.few_rounds)
    yield rounds.figure("leases expired, of 3,000 due at once", must=20, aim=40)


def renew(lab: Lab) -> Figures:
    database = lab.database()
    grant(database, LEASES)
    rounds = lab.compare(
        lambda: database.load("renew", clients=16),
        "`SELECT 1`",
        lambda: database.load("sql", clients=16, sql="SELECT 1"),
    )
    yield rounds.figure("`lease_renew`, 16 clients", must=0.9)


def renew_many(lab: Lab) -> Figures:
    stores = lab.stores()
    for store in stores.values():
        grant(store, LEASES)
    rounds = lab.beside_etcd(stores, lambda s: s.load("renew", clients=4, batch=LEASES))
    yield rounds.figure("leases renewed, 1,000 at a time, 4 clients", must=20, aim=40)


def contend(lab: Lab, stores: dict[str, Store], **options: int) -> Rounds:
    def turn(store: Store) -> Results:
        # So many draws among 16 leases renew them all.
        store.load("renew", batch=LEASES, seconds=0, warmup=0)
        return store.load("lock", clients=16, **options)

    for store in stores.values():
        grant(store, 16)
    return lab.beside_etcd(stores, turn)


def hand_over(lab: Lab) -> Figures:
    rounds = contend(lab, lab.stores())
    yield rounds.figure("hand-overs of a lock, 16 contenders", must=2, aim=4)


class Leaseholder:
    """A cluster of its own that holds so many live leases."""

    def __init__(self, lab: Lab, leases: int) -> None:
        # Few buffers, all touched beforehand: only leases may add to shared memory.
        settings = {
            "shared_buffers": "32MB",
            "etcdwatch.max_leases": str(leases + 50_000),
        }
        self.database = lab.database(lab.cluster(SYSV | settings))
        self.database.defaults["leases"] = leases
        self.granted = 0
        session = self.database.session
        session.sql(
            "CREATE TABLE ballast (filler text);"
            "INSERT INTO ballast"
            " SELECT repeat('x', 1000) FROM generate_series(1, 50000)"
        )
        before = shared_memory(self.database.server_pid())
        while self.granted < leases:
            first = self.granted + 1
            self.granted = min(leases, self.granted + GRANTS_PER_TRANSACTION)
            session.sql(
                "SELECT count(etcdwatch.lease_grant('60 s', id))"
                f" FROM generate_series({first}, {self.granted}) AS id"
            )
            self.renew_all()
        after = shared_memory(self.database.server_pid())
        self.bytes_each = (after - before) / leases
        self.database.finish_setup()

    def renew_all(self) -> None:
        self.database.session.expect(
            "SELECT count(*) FROM etcdwatch.lease_renew_many("
            f"ARRAY(SELECT generate_series(1, {self.granted}::bigint)))",
            0,
        )

    def idle(self, seconds: float) -> Results:
        before = cpu_seconds(self.database.server_pid())
        time.sleep(seconds)
        return {"cpu": (cpu_seconds(self.database.server_pid()) - before) / seconds}


def million_leases(lab: Lab) -> Figures:
    many, few = Leaseholder(lab, lab.million), Leaseholder(lab, LEASES)

    def compare(turn: Callable[[Leaseholder], Results]) -> Rounds:
        def renewed(holder: Leaseholder) -> Results:
            many.renew_all()
            few.renew_all()
            return turn(holder)

        return lab.compare(lambda: renewed(many), "1,000 leases", lambda: renewed(few))

    yield Figure("each of a million leases", "B shared", [many.bytes_each], aim=128)
    rounds = compare(lambda holder: holder.idle(lab.settings.seconds))
    yield rounds.figure("an idle server with a million leases", "CPU ms/s")
    rounds = compare(lambda holder: holder.database.load("renew", clients=16))
    yield rounds.figure("`lease_renew` among a million leases")
    rounds = compare(lambda holder: expire(lab, holder.database))
    yield rounds.figure("leases expired among a million")
