"""A store that speaks etcd's protocol on a loopback port: etcd, or the gateway."""

import http.client
from contextlib import ExitStack, closing

from .server import Server, free_ports, http_connection
from .store import Store


class Endpoint(Store):
    def __init__(self, stack: ExitStack, seconds: float, tls: bool) -> None:
        (self.port,) = free_ports(1)
        super().__init__(f"etcd={self.port}", seconds)
        self.tls = tls
        self.defaults["tls"] = int(tls)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.server = Server(stack)

    def listening_options(self) -> list[str]:
        options = [
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
        ]
        if self.tls:
            certificate, key = self.server.make_certificate()
            options += [f"--cert-file={certificate}", f"--key-file={key}"]
        return options

    def fetch(self, path: str, body: str | None = None) -> str:
        with closing(http_connection(self.port, self.tls)) as connection:
            connection.request("GET" if body is None else "POST", path, body)
            return connection.getresponse().read().decode()

    def is_healthy(self) -> bool:
        try:
            return '"health":"true"' in self.fetch("/health")
        except (OSError, http.client.HTTPException):
            return False

    def server_pid(self) -> int:
        return self.server.pid
