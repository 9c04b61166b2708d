"""A private etcdwatch-gateway, in front of a database of its own."""

import signal
from contextlib import ExitStack

from .endpoint import Endpoint
from .postgres import Database
from .processes import Command


class Gateway(Endpoint):
    def __init__(
        self,
        stack: ExitStack,
        seconds: float,
        database: Database,
        tls: bool = False,
        options: Command = (),
    ) -> None:
        super().__init__(stack, seconds, tls)
        self.database = database
        command = [
            "etcdwatch-gateway",
            f"--dbname={database.cluster.local_conninfo(database.name)}",
            *self.listening_options(),
            *options,
        ]
        self.server.start(command, signal.SIGKILL, self.is_healthy)

    def finish_setup(self) -> None:
        self.database.finish_setup()

    def file_bytes(self) -> float:
        return self.database.file_bytes()

    def cpu_seconds(self) -> float:
        return super().cpu_seconds() + self.database.cpu_seconds()
