"""Runs the benchmark. Use it through "make bench"; docs/performance.md explains."""

import argparse
import os
import re
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from . import baseline, etcd, postgres, report
from .figures import Figure
from .lab import Lab, Settings, progress
from .processes import Failure, require, run
from .store import BUILD
from .suites import HEADLINE, OPT_IN, SUITES

DOCS = Path(__file__).resolve().parents[2] / "docs"
ROWS = {name: row for rows in SUITES.values() for name, row in rows.items()} | OPT_IN
ROUNDS = {"main": 4, "gateway": 4}
OTHER_ROUNDS = 3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("suite", choices=list(SUITES))
    parser.add_argument("--rows", nargs="+", choices=list(ROWS))
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--scale", type=float)
    parser.add_argument("--side", choices=["ours", "other"])
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--baseline")
    parser.add_argument("--publish", action="store_true")
    given = parser.parse_args()

    # Leases of a minute must outlast the other side's turns.
    for name, least, most in (
        ("seconds", 0.1, 20),
        ("rounds", 1, 100),
        ("scale", 0.02, 10),
        ("minutes", 0.02, 60),
    ):
        value = getattr(given, name)
        if value is not None and not least <= value <= most:
            parser.error(f"{name} must be from {least} to {most}")
    if given.publish and (given.side or given.baseline or given.scale):
        parser.error("only a run of both sides at full scale can be published")
    return given


def default_settings(suite: str) -> Settings:
    return Settings(seconds=1, rounds=ROUNDS.get(suite, OTHER_ROUNDS))


def choose_settings(given: argparse.Namespace) -> Settings:
    defaults = default_settings(given.suite)
    side = "ours" if given.baseline else given.side
    return replace(
        defaults,
        seconds=given.seconds or defaults.seconds,
        rounds=given.rounds or defaults.rounds,
        few_rounds=given.rounds or defaults.few_rounds,
        scale=given.scale or defaults.scale,
        minutes=given.minutes or defaults.minutes,
        sides=(side,) if side else defaults.sides,
    )


def describe_machine() -> str:
    folder = tempfile.gettempdir()
    filesystem = run(["df", "--output=fstype", folder]).split()[-1]
    require(
        filesystem not in ("tmpfs", "ramfs"),
        f"fsync does nothing in {folder}: set TMPDIR to a folder on disk",
    )
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"PostgreSQL {postgres.version()} and etcd {etcd.versions()} on"
        f" {cores} cores ({cpu[1] if cpu else os.uname().machine}),"
        f" {memory:.0f} GB of memory and {filesystem}"
    )


def measure(
    names: list[str], settings: Settings, commit: str | None
) -> tuple[dict[str, list[Figure]], list[str]]:
    """Returns the figures of each row, and the rows that failed."""
    figures, failed = {}, []
    began = time.monotonic()
    with ExitStack() as stack:
        lab = Lab(stack, settings)
        earlier = (
            Lab(stack, settings, BUILD / f"baseline-{commit}/bin") if commit else None
        )
        for number, name in enumerate(names, 1):
            progress(
                f"[{number}/{len(names)}, {time.monotonic() - began:.0f} s] {name}"
            )
            try:
                if earlier:
                    found = baseline.compare(ROWS[name], lab, earlier, str(commit))
                else:
                    with lab.scope():
                        found = list(ROWS[name](lab))
            except (Failure, OSError) as failure:
                progress(f"  FAILED: {failure}")
                failed.append(name)
                continue
            figures[name] = found
            for figure in found:
                progress(f"  {report.line(figure)}")
    progress(f"finished in {time.monotonic() - began:.0f} s")
    return figures, failed


def publish(suite: str, origin: str, rows: dict[str, list[Figure]]) -> None:
    """The headline figures open the page, and are left out of their suite's table."""
    page = DOCS / "performance.md"
    headline = [rows[name].pop(0) for name in HEADLINE if name in rows]
    if headline:
        table = report.table(headline, brief=True)
        report.replace_section(page, "headline", f"{table}\n\n{origin}")
        origin = "From the run that gave the first table."
        caption = "Times better than the faster etcd: median and range of the rounds"
        chart = report.Chart(headline, caption).svg()
        (DOCS / "performance.svg").write_text(chart, encoding="utf-8")
    rest = [figure for row in rows.values() for figure in row]
    table = report.table(rest, above=headline)
    report.replace_section(page, suite, f"{origin}\n\n{table}")
    progress("rewrote docs/performance.md")


def command_line(given: argparse.Namespace) -> str:
    """What repeats the run, but for where the other programs are."""
    words = ["make", "bench" if given.suite == "main" else f"bench-{given.suite}"]
    if given.rows:
        words.append(f"ROWS='{' '.join(given.rows)}'")
    for name in "seconds", "rounds", "minutes":
        if (value := getattr(given, name)) is not None:
            words.append(f"{name.upper()}={value:g}")
    return " ".join(words)


def main() -> None:
    given = parse_arguments()
    suite, settings = given.suite, choose_settings(given)
    names = given.rows or list(SUITES[suite])

    # Unwind, so that the servers stop.
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)

    # Nothing inherited may change a server's settings or lead a client elsewhere.
    for name in list(os.environ):
        if name.startswith(("PG", "ETCD_", "ETCDCTL_")):
            del os.environ[name]

    machine = describe_machine()
    progress(machine)
    figures, failed = measure(names, settings, given.baseline)
    print(report.table([figure for row in figures.values() for figure in row]))
    require(not failed, f"these rows failed: {' '.join(failed)}")
    if given.publish or (not given.rows and settings == default_settings(suite)):
        publish(suite, f"{machine}. `{command_line(given)}`", figures)


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")
