"""A private PostgreSQL, and databases in it."""

import itertools
import os
import secrets
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .processes import Command, Failure, Results, require, run, spawned
from .server import Server, free_ports, wait_until
from .store import Store

SETTINGS = {"shared_preload_libraries": "etcdwatch", "listen_addresses": "127.0.0.1"}

# etcd maps its whole file into memory, so PostgreSQL gets buffers to match.
TUNING = {
    "shared_buffers": "1GB",
    "min_wal_size": "4GB",
    "max_wal_size": "4GB",
    "max_connections": "300",
}

# For a cluster whose shared memory is to be measured.
SYSV = {"shared_memory_type": "sysv", "dynamic_shared_memory_type": "sysv"}

# Like etcd's clients, this role needs no password. Only the command's row creates it.
GUEST = "guest"

END_OF_REPLY = "-- end of reply"


def version() -> str:
    return run(["postgres", "--version"]).split()[2]


def password() -> str:
    """Keeps other users of the machine out. Every client inherits it."""
    return os.environ.setdefault("PGPASSWORD", secrets.token_hex(16))


class Session:
    """One psql that stays connected."""

    def __init__(self, stack: ExitStack, conninfo: str) -> None:
        command = ["psql", "-XAtq", "--set=ON_ERROR_STOP=1", conninfo]
        stack.enter_context(suppress(BrokenPipeError))
        self._psql = stack.enter_context(spawned(command, signal.SIGTERM))
        self.sql("SET client_min_messages = error")

    def sql(self, statements: str) -> str:
        assert self._psql.stdin is not None and self._psql.stdout is not None
        print(
            f"{statements};\n\\echo {END_OF_REPLY}", file=self._psql.stdin, flush=True
        )
        lines: list[str] = []
        for line in self._psql.stdout:
            if line.rstrip("\n") == END_OF_REPLY:
                return "".join(lines).strip()
            lines.append(line)
        raise Failure(f"failed: {statements[:200]}")

    def timed(self, statements: str) -> Results:
        began = time.monotonic()
        self.sql(statements)
        return {"seconds": time.monotonic() - began}

    def expect(self, query: str, expected: object) -> None:
        got = self.sql(query)
        require(got == str(expected), f"{query} gave {got}, not {expected}")


class Cluster:
    def __init__(
        self,
        stack: ExitStack,
        settings: dict[str, str],
        primary: "Cluster | None" = None,
        programs: Path = Path(),
    ) -> None:
        """The programs are in that folder, or else on PATH."""
        self.server = Server(stack)
        (self.port,) = free_ports(1)
        self._names = (f"bench{number}" for number in itertools.count())
        data = self.server.folder / "data"
        if primary is None:
            secret = self.server.folder / "password"
            secret.write_text(password())
            run(
                [
                    str(programs / "initdb"),
                    "--no-sync",
                    "--username=postgres",
                    "--auth=md5",
                ]
                + [f"--pwfile={secret}", "--encoding=UTF8", "--locale=C", str(data)]
            )
            rules = data / "pg_hba.conf"
            rules.write_text(
                f"host all {GUEST} 127.0.0.1/32 trust\n{rules.read_text()}"
            )
        else:
            run(
                ["pg_basebackup", "--checkpoint=fast", "--write-recovery-conf"]
                + [f"--dbname={primary.conninfo()}", f"--pgdata={data}"]
            )
        chosen = SETTINGS | settings | {"port": str(self.port)}
        chosen["unix_socket_directories"] = str(self.server.folder)
        options = [f"--{name}={value}" for name, value in chosen.items()]
        self.server.start(
            [programs / "postgres", "-D", data, *options], signal.SIGQUIT, self._answers
        )
        self.session = Session(stack, self.conninfo())

    def _answers(self) -> bool:
        command = ["pg_isready", "--quiet", f"--dbname={self.conninfo()}"]
        return subprocess.run(command, check=False).returncode == 0

    def conninfo(self, database: str = "postgres", user: str = "postgres") -> str:
        return (
            f"host=127.0.0.1 port={self.port} dbname={database} user={user}"
            " sslmode=disable gssencmode=disable"
        )

    def local_conninfo(self, database: str) -> str:
        """Through the Unix socket, as a gateway on the database's machine would."""
        folder = self.server.folder
        return f"host='{folder}' port={self.port} dbname={database} user=postgres"

    @contextmanager
    def database(self, template: str = "template0") -> Iterator[str]:
        name = next(self._names)
        self.session.sql(
            f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy"
        )
        try:
            yield name
        finally:
            self.session.sql(f"DROP DATABASE {name} WITH (FORCE)")

    def run_in(self, megabytes: int) -> None:
        """A new server must create each WAL file and fault each buffer in, once."""
        self.session.sql(
            "CREATE TABLE ballast (page text);"
            " ALTER TABLE ballast ALTER page SET STORAGE PLAIN;"
            " INSERT INTO ballast SELECT repeat('x', 8000)"
            f" FROM generate_series(1, {megabytes * 128});"
            " DROP TABLE ballast; CHECKPOINT"
        )

    def await_departures(self) -> None:
        """The backends of the last run must not be there during the next."""
        query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'load'"
        wait_until(lambda: self.session.sql(query) == "0", "old clients have gone")


class Database(Store):
    def __init__(
        self,
        stack: ExitStack,
        cluster: Cluster,
        name: str,
        seconds: float,
        user: str = "postgres",
    ) -> None:
        self.cluster = cluster
        self.name = name
        self.conninfo = cluster.conninfo(name, user)
        super().__init__(f"postgres={self.conninfo} application_name=load", seconds)
        self._stack = stack
        self._session: Session | None = None

    @property
    def session(self) -> Session:
        if self._session is None:
            self._session = Session(self._stack, self.conninfo)
        return self._session

    @contextmanager
    def fresh_session(self) -> Iterator[Session]:
        with ExitStack() as stack:
            yield Session(stack, self.conninfo)

    def sql(self, statements: str) -> str:
        """Leaves no connection behind, so that the database can still be copied."""
        with self.fresh_session() as session:
            return session.sql(statements)

    def add_revisions(self, count: int, clients: int = 4) -> int:
        """Set-up need not wait for the disk, and this takes most of its time."""
        durable = self.address
        self.address += " options=--synchronous_commit=off"
        try:
            return super().add_revisions(count, clients)
        finally:
            self.address = durable

    def command_line(self) -> Command:
        return ["etcdwatch", "-d", self.cluster.conninfo(self.name, GUEST)]

    def finish_setup(self) -> None:
        self.sql("VACUUM ANALYZE")

    def wal_bytes(self) -> float:
        return float(self.sql("SELECT pg_current_wal_insert_lsn() - '0/0'"))

    def disk_bytes(self) -> float:
        return float(self.sql("SELECT pg_database_size(current_database())"))

    def file_bytes(self) -> float:
        return self.disk_bytes()

    def server_pid(self) -> int:
        return self.cluster.server.pid
