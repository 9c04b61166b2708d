"""The gateway beside etcd. Both get the same bytes from the same program."""

from ..lab import Figures, Lab
from ..processes import Results
from ..store import Store
from .keys import audited, scan
from .leases import LEASES, contend, grant
from .watches import QUIET_PREFIX, catch_up_once, fall_behind

WATCHERS = 1000


def put(lab: Lab, clients: int, must: float, aim: float) -> Figures:
    stores = lab.filled_stores(gateway=True)
    rounds = audited(lab, stores, lambda s: s.load("put", clients=clients))
    title = f"gateway: put, {clients} client{'s' if clients > 1 else ''}"
    yield rounds.figure(title, must=must, aim=aim)


def streams(lab: Lab) -> Figures:
    stores = lab.filled_stores(gateway=True)
    rounds = audited(lab, stores, lambda s: s.load("put", clients=256, connections=1))
    yield rounds.figure("gateway: put, 256 streams on one connection", must=2, aim=3)


def hot_key(lab: Lab) -> Figures:
    stores = lab.filled_stores(keys=1, gateway=True)
    rounds = audited(lab, stores, lambda s: s.load("put", clients=64))
    yield rounds.figure("gateway: put, 64 clients on one key", must=1.5, aim=3)


def update(lab: Lab) -> Figures:
    stores = lab.filled_stores(lab.keys // 10, size=4096, gateway=True)
    rounds = audited(lab, stores, lambda s: s.load("update", clients=64))
    title = "gateway: Kubernetes' compare-and-put of 4 kB, 64 clients"
    yield rounds.figure(title, must=2, aim=3)


def get(lab: Lab) -> Figures:
    stores = lab.filled_stores(gateway=True)
    for clients, must in (16, 1.5), (64, 2):
        rounds = lab.beside_etcd(stores, lambda s: s.load("get", clients=clients))
        yield rounds.figure(f"gateway: get, {clients} clients", must=must, aim=3)


def pages(lab: Lab) -> Figures:
    rounds = lab.beside_etcd(lab.filled_stores(gateway=True), scan)
    yield rounds.figure("gateway: keys in pages of 1,000, counted", must=2, aim=5)


def fan_out(lab: Lab) -> Figures:
    def turn(store: Store) -> Results:
        puts = max(16, round(2000 * lab.settings.seconds))
        return store.load(
            "fanout", clients=16, watchers=WATCHERS, connections=100, count=puts
        )

    rounds = audited(lab, lab.filled_stores(gateway=True), turn)
    yield rounds.figure("gateway: events to 1,000 watchers of a prefix", must=2, aim=4)


def catch_up(lab: Lab) -> Figures:
    stores = lab.stores(gateway=True)
    for store in stores.values():
        fall_behind(lab, store)
    rounds = lab.beside_etcd(stores, lambda s: catch_up_once(lab, s), lab.few_rounds)
    title = "gateway: events of a catch-up of 100,000 revisions"
    yield rounds.figure(title, must=30, aim=100)


def deliver(lab: Lab) -> Figures:
    def turn(store: Store) -> Results:
        with store.meanwhile("put", clients=16):
            return store.load("deliver", prefix=QUIET_PREFIX)

    rounds = audited(lab, lab.filled_stores(gateway=True), turn)
    title = "gateway: from put to watcher, beside 16 writers"
    yield rounds.figure(title, "ms p99", must=1, aim=0.5)


def keep_alives(lab: Lab) -> Figures:
    stores = lab.stores(gateway=True)
    for store in stores.values():
        grant(store, LEASES)
    rounds = lab.beside_etcd(stores, lambda s: s.load("renew", clients=16))
    yield rounds.figure("gateway: keep-alives, 16 clients", must=1, aim=2)
    rounds = lab.beside_etcd(stores, lambda s: s.load("renew", clients=4, batch=LEASES))
    yield rounds.figure("gateway: keep-alives, 1,000 at a time", must=1, aim=2)


def hand_over(lab: Lab) -> Figures:
    rounds = contend(lab, lab.stores(gateway=True), recipe=1)
    title = "gateway: hand-overs of clientv3's lock, 16 contenders"
    yield rounds.figure(title, must=2, aim=4)
