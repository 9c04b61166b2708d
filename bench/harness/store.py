"""A key space under load, in any of the servers."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .processes import (
    Command,
    Results,
    cpu_seconds,
    parse_results,
    require,
    run,
    spawned,
)

BUILD = Path(__file__).resolve().parent.parent / "build"
PREFIX = "/k/"

# Workloads whose every item adds a version to a key.
WRITING = {"fill", "put", "cas", "update", "deliver"}

Option = str | float | Sequence[str]


class Store:
    """Runs the load generator, and counts the puts that it saw acknowledged."""

    def __init__(self, address: str, seconds: float) -> None:
        self.address = address
        self.defaults: dict[str, Option] = {
            "prefix": PREFIX,
            "seconds": seconds,
            "warmup": min(seconds / 4, 1),
        }
        self.puts = 0
        self.cursor = 0  # where a catch-up starts

    def command_line(self) -> Command:
        """The store's own command, up to the subcommand."""
        raise NotImplementedError

    def finish_setup(self) -> None:
        """Does now what the set-up would otherwise cause during a measurement."""

    def wal_bytes(self) -> float:
        raise NotImplementedError

    def disk_bytes(self) -> float:
        raise NotImplementedError

    def file_bytes(self) -> float:
        """Free space included, but not the WAL."""
        raise NotImplementedError

    def server_pid(self) -> int:
        raise NotImplementedError

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.server_pid())

    def _command(self, workload: str, options: dict[str, Option]) -> Command:
        arguments = [
            f"{name}={each}"
            for name, value in (self.defaults | options).items()
            for each in (value if isinstance(value, list) else [value])
        ]
        return [BUILD / "load", workload, self.address, *arguments]

    def _note(
        self, workload: str, options: dict[str, Option], results: Results
    ) -> None:
        if "prefix" not in options:
            written = (
                results["items"] if workload in WRITING else results.get("puts", 0)
            )
            self.puts += int(written)

    def load(self, workload: str, **options: Option) -> Results:
        results = parse_results(run(self._command(workload, options)))
        self._note(workload, options, results)
        return results

    @contextmanager
    def meanwhile(self, workload: str, **options: Option) -> Iterator[Results]:
        """Runs a workload throughout the block. Its results arrive at the end."""
        results: Results = {}
        command = self._command(workload, {"seconds": 3600} | options)
        with spawned(command, signal.SIGKILL) as process:
            assert process.stdout is not None
            require(process.stdout.readline() != "", f"{workload} did not start")
            yield results
            if "seconds" not in options:
                process.terminate()
            results.update(parse_results(process.stdout.read()))
            require(process.wait() == 0, f"{workload} failed")
        self._note(workload, options, results)

    def revision(self) -> int:
        return int(self.load("revision")["revision"])

    def fill(self, keys: int, size: int = 256, versions: int = 1) -> None:
        """Creates the keys that later workloads use."""
        self.defaults |= {"keys": keys, "size": size}
        batch = max(1, min(100, 500_000 // size))
        self.load("fill", count=keys * versions, batch=batch, clients=2, warmup=0)
        self.finish_setup()

    def add_revisions(self, count: int, clients: int = 64) -> int:
        """Makes that many single puts, and returns the revision before them."""
        before = self.revision()
        self.load("fill", count=count, clients=clients, warmup=0)
        self.finish_setup()
        return before

    def audit(self) -> None:
        """Every acknowledged put must have left a version, and nothing else may."""
        scan = self.load("scan", keys_only=1, batch=100_000, seconds=0, warmup=0)
        require(
            scan["versions"] == self.puts,
            f"{self.puts} puts were acknowledged, {scan['versions']:.0f} are stored",
        )
