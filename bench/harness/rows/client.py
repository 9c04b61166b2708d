"""The command line and the library."""

import signal
import subprocess
import tempfile
import time

from ..lab import Figures, Lab
from ..postgres import GUEST, Database
from ..processes import Command, Results, parse_results, require, run, spawned
from ..store import BUILD, PREFIX, Store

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
    if isinstance(database := stores.get("ours"), Database):
        database.sql(
            f"DROP ROLE IF EXISTS {GUEST}; CREATE ROLE {GUEST} LOGIN;"
            f" SELECT etcdwatch.grant_prefix('{GUEST}', '{PREFIX}', 'write')"
        )

    def get_all(store: Store) -> Results:
        return _time_command(lab, store, 2 * lab.keys, "get", "--prefix", PREFIX)

    def get(store: Store) -> Results:
        return _time_command(lab, store, 2, "get", KEY)

    def put(store: Store) -> Results:
        results = _time_command(lab, store, 1, "put", KEY, VALUE)
        store.puts += int(results["runs"])
        return results

    rounds = lab.beside_etcd(stores, get_all, lab.few_rounds)
    yield rounds.figure("runs of `etcdwatch get --prefix`", must=5, aim=10)
    for name, turn in ("get", get), ("put", put):
        rounds = lab.beside_etcd(stores, turn)
        yield rounds.figure(f"runs of `etcdwatch {name}`", must=2, aim=4)
    for store in stores.values():
        store.audit()


def _library(lab: Lab, workload: str, database: Database) -> Command:
    return [BUILD / "library", workload, database.conninfo, PREFIX, str(lab.keys)]


def mirror(lab: Lab) -> Figures:
    database = lab.filled_database()

    def turn() -> Results:
        with spawned(_library(lab, "mirror", database), signal.SIGKILL) as process:
            assert process.stdout is not None
            require(process.stdout.readline() != "", "the mirror did not load")
            database.add_revisions(lab.keys)
            output, _ = process.communicate("\n")
        require(process.returncode == 0, "the mirror did not catch up")
        return parse_results(output)

    rounds = lab.repeat(turn, lab.few_rounds)
    yield rounds.figure("events of a mirror's catch-up", must=200_000)


def cache(lab: Lab) -> Figures:
    command = _library(lab, "cache", lab.filled_database())
    rounds = lab.repeat(lambda: parse_results(run(command)))
    yield rounds.figure("`get` from a cache", "ns", must=1000)
