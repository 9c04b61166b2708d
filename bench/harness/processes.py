"""Running programs, and what Linux knows of their time and memory."""

import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

Command = Sequence[str | Path]
Results = dict[str, float]


class Failure(Exception):
    """Something went wrong, so the figures of this row mean nothing."""


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def run(command: Command) -> str:
    """Returns what the command printed."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    require(done.returncode == 0, f"{Path(command[0]).name}: {done.stderr.strip()}")
    return done.stdout


def parse_results(output: str) -> Results:
    return {name: float(value) for name, value in map(str.split, output.splitlines())}


@contextmanager
def spawned(
    command: Command, stop: int, log: IO[str] | None = None
) -> Iterator["subprocess.Popen[str]"]:
    """Runs a command, and sends it the signal `stop` if it outlasts the block."""
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=log or subprocess.PIPE,
        stderr=log,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.send_signal(stop)


def _read(pid: int, name: str) -> str:
    """Empty for a process that has just ended."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def family(pid: int) -> list[int]:
    return [pid, *map(int, _read(pid, f"task/{pid}/children").split())]


def cpu_seconds(pid: int) -> float:
    """Of a process, all its threads and its living children."""
    return 1e-9 * sum(
        int(_read(member, f"task/{thread.name}/schedstat").partition(" ")[0] or 0)
        for member in family(pid)
        for thread in _threads(member)
    )


def _threads(pid: int) -> list[Path]:
    try:
        return list(Path(f"/proc/{pid}/task").iterdir())
    except (FileNotFoundError, ProcessLookupError):
        return []


def _bytes_of(field: str, table: str) -> int:
    rows = map(str.split, table.splitlines())
    return sum(1024 * int(row[1]) for row in rows if row[0] == f"{field}:")


def mapped_memory(pid: int, field: str) -> int:
    """Of a process and its children, with each page counted once."""
    return sum(_bytes_of(field, _read(each, "smaps_rollup")) for each in family(pid))


def shared_memory(pid: int) -> int:
    """
    What is resident of their System V segments. The figures of the processes would
    leave out the pages that only a process which has ended had touched.
    """
    mappings = "".join(_read(each, "maps") for each in family(pid)).splitlines()
    segments = {line.split()[4] for line in mappings if "/SYSV" in line}
    heading, *rows = map(str.split, Path("/proc/sysvipc/shm").read_text().splitlines())
    shmid, rss = heading.index("shmid"), heading.index("rss")
    return sum(int(row[rss]) for row in rows if row[shmid] in segments)


def with_peak_memory(pid: int, work: Callable[[], Results]) -> Results:
    """Adds the most private memory that any one child had during the work."""
    samples = []
    over = threading.Event()

    def sample() -> None:
        while True:
            for child in family(pid):
                samples.append(_bytes_of("RssAnon", _read(child, "status")))
            if over.wait(0.02):
                return

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        results = work()
    finally:
        over.set()
        sampler.join()
    return results | {"backend_bytes": max(samples)}
