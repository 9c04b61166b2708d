"""Gives each row its servers, and runs its sides in interleaved rounds."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import etcd
from .figures import OURS, UNITS, Figure, Rounds, rounded
from .gateway import Gateway
from .postgres import TUNING, Cluster, Database
from .processes import Command, Results, cpu_seconds
from .store import Store

Turn = Callable[[], Results]
Figures = Iterator[Figure]

# A turn starts when the servers use less than this share of a core, or after the wait.
QUIET_CPU = 0.1
LONGEST_WAIT = 2.0


@dataclass(frozen=True)
class Settings:
    seconds: float
    rounds: int
    few_rounds: int = 2  # for rows whose turns take many seconds
    scale: float = 1
    minutes: float = 5  # of each side in the steady rows
    sides: tuple[str, ...] = ("ours", "other")


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _summary(results: Results) -> str:
    shown = [
        f"{rounded(results[name] / divisor)} {unit}"
        for unit, (name, divisor) in UNITS.items()
        if name in results and name not in ("max", "p999")
    ]
    if "client_cpu" in results:
        shown.append(f"client {results['client_cpu']:.0%} of a core")
    return ", ".join(shown)


class Lab:
    def __init__(
        self, stack: ExitStack, settings: Settings, programs: Path = Path()
    ) -> None:
        self.settings = settings
        self.before_turn: Callable[[], None] = lambda: None
        self._programs = programs
        self.few_rounds = settings.few_rounds
        self.keys = self.scaled(100_000)
        self.million = self.scaled(1_000_000)

        # Each of many new backends takes seconds to fault in what a writer touches.
        self.long_warmup = min(2 * settings.seconds, 2)

        # One cluster for all rows, because a server in use recycles its WAL files.
        self._shared = Cluster(stack, TUNING, programs=programs)
        self._shared.run_in(self.scaled(1200))
        self._clusters = [self._shared]
        self._endpoints: list[Store] = []
        self._stack = stack
        progress(f"postmaster {self._shared.server.pid}, port {self._shared.port}")

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.settings.scale))

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The servers and databases that are made inside end with the block."""
        outer = self._stack, list(self._clusters), list(self._endpoints)
        try:
            with ExitStack() as self._stack:
                yield
        finally:
            self._stack, self._clusters, self._endpoints = outer

    def cluster(
        self,
        settings: dict[str, str] | None = None,
        primary: Cluster | None = None,
        tuned: bool = True,
    ) -> Cluster:
        chosen = (TUNING if tuned else {}) | (settings or {})
        self._clusters.append(Cluster(self._stack, chosen, primary, self._programs))
        return self._clusters[-1]

    def connect(self, cluster: Cluster, name: str, user: str = "postgres") -> Database:
        return Database(self._stack, cluster, name, self.settings.seconds, user)

    def plain_database(self, cluster: Cluster, template: str = "template0") -> Database:
        return self.connect(
            cluster, self._stack.enter_context(cluster.database(template))
        )

    def database(self, cluster: Cluster | None = None) -> Database:
        database = self.plain_database(cluster or self._shared)
        database.sql("CREATE EXTENSION etcdwatch; SELECT etcdwatch.revision()")
        return database

    def filled_database(self, keys: int | None = None) -> Database:
        database = self.database()
        database.fill(keys or self.keys)
        return database

    def gateway(
        self, cluster: Cluster | None = None, tls: bool = False, options: Command = ()
    ) -> Gateway:
        database = self.database(cluster)
        gateway = Gateway(self._stack, self.settings.seconds, database, tls, options)
        self._endpoints.append(gateway)
        return gateway

    def stores(
        self,
        cluster: Cluster | None = None,
        gateway: bool = False,
        tls: bool = False,
        tuned: bool = True,
    ) -> dict[str, Store]:
        """An empty database, or a gateway to one, and each etcd, by side."""
        stores: dict[str, Store] = {}
        if OURS in self.settings.sides:
            stores[OURS] = (
                self.gateway(cluster, tls) if gateway else self.database(cluster)
            )
        if "other" in self.settings.sides:
            options = [etcd.QUOTA] if tuned else []
            for version, program in etcd.programs().items():
                store = etcd.Etcd(
                    self._stack, self.settings.seconds, program, tls, options
                )
                self._endpoints.append(store)
                stores[f"etcd {version}"] = store
        return stores

    def filled_stores(
        self,
        keys: int | None = None,
        size: int = 256,
        versions: int = 1,
        gateway: bool = False,
    ) -> dict[str, Store]:
        stores = self.stores(gateway=gateway)
        for store in stores.values():
            store.fill(keys or self.keys, size, versions)
        return stores

    def settle(self) -> None:
        """Keeps one turn's aftermath out of the next."""
        for cluster in self._clusters:
            cluster.await_departures()
        pids = [cluster.server.pid for cluster in self._clusters]
        pids += [endpoint.server_pid() for endpoint in self._endpoints]
        deadline = time.monotonic() + LONGEST_WAIT
        while time.monotonic() < deadline:
            before = sum(map(cpu_seconds, pids))
            time.sleep(0.05)
            if abs(sum(map(cpu_seconds, pids)) - before) < QUIET_CPU * 0.05:
                break

    def take_turns(self, turns: dict[str, Turn], rounds: int | None = None) -> Rounds:
        sides = [
            side
            for side in turns
            if (OURS if side == OURS else "other") in self.settings.sides
        ]
        results: dict[str, list[Results]] = {side: [] for side in turns}
        rounds = rounds or self.settings.rounds
        os.sync()
        for number in range(1, rounds + 1):
            for side in sides:
                self.before_turn()
                self.settle()
                results[side].append(turns[side]())
                progress(f"    {number}/{rounds} {side}: {_summary(results[side][-1])}")
            sides.reverse()
        return Rounds(results)

    def compare(
        self, ours: Turn, beside: str, other: Turn, rounds: int | None = None
    ) -> Rounds:
        return self.take_turns({OURS: ours, beside: other}, rounds)

    def repeat(self, ours: Turn, rounds: int | None = None) -> Rounds:
        return self.take_turns({OURS: ours}, rounds)

    def beside_etcd(
        self,
        stores: dict[str, Store],
        turn: Callable[[Store], Results],
        rounds: int | None = None,
        floor: dict[str, Turn] | None = None,
    ) -> Rounds:
        """The floor is one more side: what PostgreSQL does without etcdwatch."""
        turns: dict[str, Turn] = {
            side: partial(turn, store) for side, store in stores.items()
        }
        taken = self.take_turns(turns | (floor or {}), rounds)

        # Targets are ratios, also when no etcd has run.
        return Rounds(taken.sides | {"etcd": []}) if list(stores) == [OURS] else taken
