"""A real kube-apiserver on either store. It runs only if KUBE_APISERVER names one."""

import http.client
import json
import os
import secrets
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from ..endpoint import Endpoint
from ..lab import Figures, Lab, progress
from ..processes import Results, require
from ..server import Server, free_ports, http_connection
from ..store import Store

CLIENTS = 16
OBJECTS = "/api/v1/namespaces/default/configmaps"


class ApiServer:
    def __init__(self, stack: ExitStack, program: str, store: Endpoint) -> None:
        (self.port,) = free_ports(1)
        token = secrets.token_hex(16)
        self.headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
        }
        server = Server(stack)
        certificate, key = server.make_certificate()
        tokens = server.folder / "tokens"
        tokens.write_text(f"{token},bench,bench,system:masters\n")
        command = [
            program,
            f"--etcd-servers={store.url}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={tokens}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer=https://127.0.0.1:{self.port}",
        ]
        server.start(command, signal.SIGKILL, self._is_ready)

    def _is_ready(self) -> bool:
        try:
            with closing(http_connection(self.port, tls=True)) as connection:
                for path in "/readyz", "/api/v1/namespaces/default":
                    connection.request("GET", path, headers=self.headers)
                    with connection.getresponse() as response:
                        response.read()
                        if response.status != 200:
                            return False
        except (OSError, http.client.HTTPException):
            return False
        return True

    def create_until(self, deadline: float) -> int:
        """As one client. Gives the number of objects."""
        created = 0
        with closing(http_connection(self.port, tls=True)) as connection:
            while created == 0 or time.monotonic() < deadline:
                name, text = secrets.token_hex(8), secrets.token_hex(512)
                body = json.dumps({"metadata": {"name": name}, "data": {"text": text}})
                connection.request("POST", OBJECTS, body.encode(), self.headers)
                response = connection.getresponse()
                answer = response.read()
                require(response.status == 201, f"kube-apiserver: {answer[:200]!r}")
                created += 1
        return created


def create_objects(lab: Lab) -> Figures:
    program = os.environ.get("KUBE_APISERVER", "")
    if not program:
        progress("  left out: KUBE_APISERVER is not set")
        return

    # One at a time, as an idle kube-apiserver takes CPU time from the other side.
    def turn(store: Store) -> Results:
        assert isinstance(store, Endpoint)
        with ExitStack() as stack, ThreadPoolExecutor(CLIENTS) as pool:
            server = ApiServer(stack, program, store)

            def create(seconds: float) -> int:
                deadline = time.monotonic() + seconds
                return sum(pool.map(server.create_until, [deadline] * CLIENTS))

            create(lab.settings.seconds)
            began, cpu = time.monotonic(), store.cpu_seconds()
            created = create(4 * lab.settings.seconds)
            seconds, cpu = time.monotonic() - began, store.cpu_seconds() - cpu
        return {"rate": created / seconds, "cpu_each": cpu / created}

    rounds = lab.beside_etcd(lab.stores(gateway=True), turn, lab.few_rounds)
    yield rounds.figure("gateway: objects created by kube-apiserver", must=1)
    title = "gateway: the store's time for each object"
    yield rounds.figure(title, "CPU ms", must=0.5, aim=0.33)
