"""Clients that show each frame and chunk, for the tests of the gateway's transports.

The gateway is the one at GATEWAY_PORT on loopback.
"""

import json
import os
import socket
import struct
import time

import h2.config
import h2.connection
import h2.events
from etcd3.etcdrpc import rpc_pb2 as etcd

PATIENCE = 180  # seconds

PUT = "/etcdserverpb.KV/Put"
RANGE = "/etcdserverpb.KV/Range"
TXN = "/etcdserverpb.KV/Txn"
WATCH = "/etcdserverpb.Watch/Watch"
MEMBER_LIST = "/etcdserverpb.Cluster/MemberList"
KEEP_ALIVE = "/etcdserverpb.Lease/LeaseKeepAlive"


def connect():
    address = ("127.0.0.1", int(os.environ["GATEWAY_PORT"]))
    connection = socket.create_connection(address, PATIENCE)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def read_to_end(connection):
    with connection, connection.makefile("rb") as reader:
        return reader.read()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def framed(message):
    body = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack(">BI", 0, len(body)) + body


def watch_request(key, **fields):
    create = etcd.WatchCreateRequest(key=key, **fields)
    return framed(etcd.WatchRequest(create_request=create))


def post(path, body, headers=b""):
    head = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n%s\r\n"
    return head % (path.encode(), len(body), headers) + body


def metric(name):
    connection = connect()
    connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
    lines = read_to_end(connection).decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


class Chunks:
    """The response to a streaming request of HTTP/1.1."""

    def __init__(self, connection):
        self.reader = connection.makefile("rb")
        self.head = b"".join(iter(self.reader.readline, b"\r\n"))

    def next(self):
        """Returns the one message in the next chunk, or None after the last."""
        chunk = self.reader.read(int(self.reader.readline(), 16) + 2)[:-2]
        assert chunk == b"" or chunk.index(b"\n") == len(chunk) - 1, chunk
        return json.loads(chunk) if chunk else None


class Call:
    def __init__(self, client, stream):
        self.client = client
        self.stream = stream
        self.headers = {}
        self.data = bytearray()
        self.ended = False
        self.reads = True  # whether it gives the gateway new window
        self.owed = 0

    def send(self, data, end=False):
        engine = self.client.engine
        while data and not self.ended:
            room = min(engine.local_flow_control_window(self.stream), 16384)
            if room == 0:
                self.client.pump()
                continue
            engine.send_data(self.stream, data[:room])
            self.client.flush()
            data = data[room:]
        if end and not self.ended:
            engine.end_stream(self.stream)
        self.client.flush()
        return self

    def resume_reading(self):
        self.reads = True
        if self.owed:
            self.client.engine.increment_flow_control_window(self.owed, self.stream)
        self.client.flush()

    def cancel(self):
        self.client.engine.reset_stream(self.stream)
        self.client.flush()

    def receive(self, kind):
        def size():
            return 5 + int.from_bytes(self.data[1:5], "big")

        while len(self.data) < size():
            assert not self.ended, self.headers
            self.client.pump()
        message = kind.FromString(bytes(self.data[5 : size()]))
        del self.data[: size()]
        return message

    def status(self):
        while not self.ended:
            self.client.pump()
        return int(self.headers["grpc-status"]), self.headers.get("grpc-message")


class Grpc:
    def __init__(self):
        self.socket = connect()
        self.engine = h2.connection.H2Connection(
            h2.config.H2Configuration(header_encoding="utf-8")
        )
        self.engine.initiate_connection()
        self.engine.increment_flow_control_window(2**30)
        self.calls = {}

    def __del__(self):
        self.socket.close()

    def flush(self):
        self.socket.sendall(self.engine.data_to_send())

    def open(self, path, authority="any.example", **metadata):
        stream = self.engine.get_next_available_stream_id()
        headers = {
            ":method": "POST",
            ":scheme": "http",
            ":authority": authority,
            ":path": path,
            "content-type": "application/grpc",
        } | {name.replace("_", "-"): value for name, value in metadata.items()}
        self.engine.send_headers(stream, list(headers.items()))
        self.calls[stream] = Call(self, stream)
        return self.calls[stream]

    def call(self, path, message, **metadata):
        return self.open(path, **metadata).send(framed(message), end=True)

    def put(self, key, value=b"", **metadata):
        return self.call(PUT, etcd.PutRequest(key=key, value=value), **metadata)

    def watch(self, key, **fields):
        call = self.open(WATCH).send(watch_request(key, **fields))
        assert call.receive(etcd.WatchResponse).created
        return call

    def pump(self):
        data = self.socket.recv(1 << 20)
        if not data:
            raise EOFError("the gateway closed the connection")
        for event in self.engine.receive_data(data):
            self.take(event, self.calls.get(getattr(event, "stream_id", None)))
        self.flush()

    def take(self, event, call):
        if isinstance(event, (h2.events.ResponseReceived, h2.events.TrailersReceived)):
            call.headers.update(event.headers)
        elif isinstance(event, (h2.events.StreamEnded, h2.events.StreamReset)):
            call.ended = True
        elif isinstance(event, h2.events.DataReceived):
            call.data += event.data
            call.owed += len(event.data)
            stream = self.engine.streams.get(call.stream)
            if call.reads and call.owed > 16384 and stream and stream.open:
                self.engine.increment_flow_control_window(call.owed, call.stream)
                call.owed = 0

    def frames_to_end(self):
        """Yields each further frame's type and payload.  h2 takes none after GOAWAY."""
        reader = self.socket.makefile("rb")
        while head := reader.read(9):
            yield head[3], reader.read(int.from_bytes(head[:3], "big"))
