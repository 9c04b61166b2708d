"""The command line and the library."""

import subprocess
import tempfile
import time

from ..lab import FEW_ROUNDS, Figures, Lab
from ..processes import Results, parse_results, require, run
from ..store import BUILD, PREFIX, Store
from .watches import fall_behind

KEY = f"{PREFIX}00000001"
VALUE = "v" * 256


def _time_command(lab: Lab, store: Store, lines: int, *arguments: str) -> Results:
    """Runs it again and again. Each run must print that many lines."""
    command = [*store.command_line(), *arguments]
    runs, seconds = 0, 0.0
    while seconds < lab.settings.seconds / 2:
        with tempfile.TemporaryFile() as output:
            began = time.monotonic()
            status = subprocess.run(command, stdout=output, check=False).returncode
            seconds += time.monotonic() - began
            output.seek(0)
            printed = sum(1 for _ in output)
        require(status == 0, f"{command[0]} {arguments[0]} failed")
        require(printed == lines, f"{command[0]} printed {printed} lines, not {lines}")
        runs += 1
    return {"rate": runs / seconds, "runs": runs}


def command_line(lab: Lab) -> Figures:
    stores = lab.filled_stores()

    def get_all(store: Store) -> Results:
        return _time_command(lab, store, 2 * lab.keys, "get", "--prefix", PREFIX)

    def get(store: Store) -> Results:
        return _time_command(lab, store, 2, "get", KEY)

    def put(store: Store) -> Results:
        results = _time_command(lab, store, 1, "put", KEY, VALUE)
        store.puts += int(results["runs"])
        return results

    rounds = lab.beside_etcd(stores, get_all, FEW_ROUNDS, "etcdctl")
    yield rounds.figure("runs of `etcdwatch get --prefix`", must=5, aim=10)
    for name, turn in ("get", get), ("put", put):
        rounds = lab.beside_etcd(stores, turn, name="etcdctl")
        yield rounds.figure(f"runs of `etcdwatch {name}`", must=2, aim=4)
    for store in stores.values():
        store.audit()


def _library(*arguments: object) -> Results:
    return parse_results(run([BUILD / "library", *map(str, arguments)]))


def mirror(lab: Lab) -> Figures:
    database = lab.database()
    fall_behind(lab, database)
    rounds = lab.repeat(
        lambda: _library("mirror", database.conninfo, PREFIX, database.cursor, lab.keys)
    )
    yield rounds.figure("events of a mirror's catch-up", must=200_000)


def cache(lab: Lab) -> Figures:
    database = lab.filled_database()
    seconds = lab.settings.seconds / 4
    rounds = lab.repeat(
        lambda: _library("cache", database.conninfo, PREFIX, lab.keys, seconds)
    )
    yield rounds.figure("`get` from a cache", "ns", must=1000)
