"""A private etcd of one member."""

import os
import re
import shutil
import signal
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from .endpoint import Endpoint
from .processes import Command, Failure, require, run
from .server import free_ports

# The default of 2 GB would not hold the larger rows.
QUOTA = f"--quota-backend-bytes={8 << 30}"

# How long etcd holds writes back from its database file.
BACKEND_COMMIT_SECONDS = 0.1


@cache
def programs() -> dict[str, str]:
    """Those that ETCD lists, by version."""
    listed = os.environ.get("ETCD", "").split() or ["etcd"]
    found = {run([program, "--version"]).split()[2]: program for program in listed}
    require(len(found) == len(listed), "ETCD lists one version twice")
    return found


def versions() -> str:
    return " and ".join(programs())


class Etcd(Endpoint):
    def __init__(
        self,
        stack: ExitStack,
        seconds: float,
        program: str,
        tls: bool = False,
        options: Command = (QUOTA,),
    ) -> None:
        super().__init__(stack, seconds, tls)
        self.program = program
        peer_port = next(port for port in free_ports(2) if port != self.port)
        peer = f"http://127.0.0.1:{peer_port}"
        command = [
            program,
            "--name=bench",
            f"--data-dir={self.server.folder / 'data'}",
            *self.listening_options(),
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=bench={peer}",
            *options,
        ]
        self.server.start(command, signal.SIGKILL, self.is_healthy)

    def _metric(self, name: str) -> float:
        found = re.search(rf"^{name} (\S+)$", self.fetch("/metrics"), re.MULTILINE)
        if found is None:
            raise Failure(f"this etcd has no metric {name}")
        return float(found[1])

    def command_line(self) -> Command:
        sibling = Path(shutil.which(self.program) or self.program).with_name("etcdctl")
        etcdctl = str(sibling) if sibling.exists() else "etcdctl"
        return [etcdctl, f"--endpoints={self.url}", "--command-timeout=60s"]

    def wal_bytes(self) -> float:
        """From the zero-padded files, because etcd's metric counts bytes twice."""
        files = self.server.folder.glob("data/member/wal/*.wal")
        return sum(len(file.read_bytes().rstrip(b"\0")) for file in files)

    def disk_bytes(self) -> float:
        time.sleep(2 * BACKEND_COMMIT_SECONDS)
        return self._metric("etcd_mvcc_db_total_size_in_use_in_bytes")

    def file_bytes(self) -> float:
        return self._metric("etcd_mvcc_db_total_size_in_bytes")
