"""Minutes of writes with default settings, so with all of a server's periodic work."""

import time

from ..figures import Figure
from ..lab import Figures, Lab
from ..processes import Results
from ..store import Store

PARTS = 5
COMPACTIONS_A_PART = 2


def _write(store: Store, seconds: float) -> Results:
    """
    By default neither server would compact this soon. So a client does, as Kubernetes'
    does: each time, up to the revision that it saw the time before.
    """
    sizes: Results = {}
    revision = store.revision()
    with store.meanwhile("put", clients=16, periods=PARTS, seconds=seconds) as results:
        began = time.monotonic()
        for step in range(1, PARTS * COMPACTIONS_A_PART + 1):
            due = began + seconds * step / (PARTS * COMPACTIONS_A_PART)
            time.sleep(max(0, due - time.monotonic()))
            if step % COMPACTIONS_A_PART == 0:
                sizes[f"file_bytes@{step // COMPACTIONS_A_PART}"] = store.file_bytes()
            previous, revision = revision, store.revision()
            store.load("compact", revision=previous)
    store.audit()
    return results | sizes


def steady(lab: Lab, gateway: bool) -> Figures:
    minutes = lab.settings.minutes
    stores = lab.stores(lab.cluster(tuned=False), gateway=gateway, tuned=False)
    for store in stores.values():
        store.fill(lab.keys)
    rounds = lab.beside_etcd(stores, lambda s: _write(s, 60 * minutes), rounds=1)

    name = "gateway: put" if gateway else "`put`"
    title = f"{name} for {minutes:g} min, default settings"
    yield rounds.figure(title, must=1)
    for unit in "ms p99", "ms p99.9":
        yield rounds.figure(title, unit)
    for unit in "/s", "ms p99", "ms p99.9", "MB disk":
        for part in range(1, PARTS + 1):
            yield rounds.period(part).figure(
                f"{name}, part {part} of {PARTS}", unit, 1 if unit == "/s" else None
            )
    for unit, must in ("/s", 0.9), ("MB disk", 1.1):
        last, before = (rounds.period(n).figure("", unit) for n in (PARTS, PARTS - 1))
        title = f"{name} levels off: the last part"
        yield Figure(title, unit, last.ours, "the part before", before.ours, must)
