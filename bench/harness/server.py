"""What the servers have in common: a process, a folder and a loopback port."""

import http.client
import signal
import socket
import ssl
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from .processes import Command, Failure, require, run, spawned


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            for _ in range(count)
        ]
        ports = [listener.getsockname()[1] for listener in listeners]
    return ports


def http_connection(port: int, tls: bool) -> http.client.HTTPConnection:
    """To a server of our own, whose certificate nobody has signed."""
    if not tls:
        return http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return http.client.HTTPSConnection("127.0.0.1", port, timeout=60, context=context)


def wait_until(condition: Callable[[], bool], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        require(time.monotonic() < deadline, f"gave up waiting until {what}")
        time.sleep(0.05)


class Server:
    """Ends, and leaves nothing behind, when the stack that it was given unwinds."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory("-bench")))
        self.pid = 0

    def make_certificate(self) -> tuple[Path, Path]:
        """Returns it and its key."""
        certificate, key = self.folder / "server.crt", self.folder / "server.key"
        run(
            ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
            + ["-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1"]
            + ["-out", str(certificate), "-keyout", str(key)]
        )
        return certificate, key

    def start(
        self, command: Command, stop: signal.Signals, answers: Callable[[], bool]
    ) -> None:
        log = self.folder / "log"
        output = self.stack.enter_context(log.open("w"))
        process = self.stack.enter_context(spawned(command, stop, output))
        self.pid = process.pid

        def ready() -> bool:
            if process.poll() is not None:
                raise Failure(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            return answers()

        wait_until(ready, f"{command[0]} answers")
