"""A private etcd of one member."""

import http.client
import os
import re
import shutil
import signal
import time
from contextlib import ExitStack, closing
from pathlib import Path

from .processes import Command, Failure, run
from .server import Server, free_ports
from .store import Store

# Only the quota differs from the defaults: 2 GB would not hold the larger rows.
QUOTA = 8 << 30

# How long etcd holds writes back from its database file.
BACKEND_COMMIT_SECONDS = 0.1


def program() -> str:
    return os.environ.get("ETCD") or "etcd"


def version() -> str:
    return run([program(), "--version"]).split()[2]


class Etcd(Store):
    def __init__(self, stack: ExitStack, seconds: float) -> None:
        self.port, peer_port = free_ports(2)
        super().__init__(f"etcd={self.port}", seconds)
        self.url = f"http://127.0.0.1:{self.port}"
        peer = f"http://127.0.0.1:{peer_port}"
        self.server = Server(stack)
        command = [
            program(),
            "--name=bench",
            f"--data-dir={self.server.folder / 'data'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=bench={peer}",
            f"--quota-backend-bytes={QUOTA}",
        ]
        self.server.start(command, signal.SIGKILL, self._is_healthy)

    def _fetch(self, path: str) -> str:
        with closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        ) as c:
            c.request("GET", path)
            return c.getresponse().read().decode()

    def _is_healthy(self) -> bool:
        try:
            return '"health":"true"' in self._fetch("/health")
        except (OSError, http.client.HTTPException):
            return False

    def _metric(self, name: str) -> float:
        found = re.search(rf"^{name} (\S+)$", self._fetch("/metrics"), re.MULTILINE)
        if found is None:
            raise Failure(f"this etcd has no metric {name}")
        return float(found[1])

    def command_line(self) -> Command:
        sibling = Path(shutil.which(program()) or program()).with_name("etcdctl")
        etcdctl = str(sibling) if sibling.exists() else "etcdctl"
        return [etcdctl, f"--endpoints={self.url}", "--command-timeout=60s"]

    def wal_bytes(self) -> float:
        """From the zero-padded files, because etcd's metric counts bytes twice."""
        files = self.server.folder.glob("data/member/wal/*.wal")
        return sum(len(file.read_bytes().rstrip(b"\0")) for file in files)

    def disk_bytes(self) -> float:
        time.sleep(2 * BACKEND_COMMIT_SECONDS)
        return self._metric("etcd_mvcc_db_total_size_in_use_in_bytes")

    def server_pid(self) -> int:
        return self.server.pid
