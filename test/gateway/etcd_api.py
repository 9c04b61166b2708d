"""etcd's API as a client sees it on the wire, with no library's habits in between."""

import glob
import os
import queue
import subprocess
import tempfile

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

PATIENCE = int(os.environ.get("PG_TEST_TIMEOUT_DEFAULT", 120))
EVERYTHING = {"key": b"\0", "range_end": b"\0"}
PACKAGES = {"Lock": "v3lockpb", "Election": "v3electionpb", "Health": "grpc.health.v1"}
STEMS = {
    "Compact": "Compaction",
    "Observe": "Leader",
    "Check": "HealthCheck",
    "Snapshot": "Status",
}


def load_descriptors():
    """The gateway's own, with a nested Txn declared as etcd declares it."""
    with tempfile.NamedTemporaryFile() as out:
        protos = glob.glob("src/gateway/proto/*.proto")
        subprocess.run(
            ["protoc-c", "-Isrc/gateway/proto", "--include_imports", "-o", out.name]
            + protos,
            check=True,
        )
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        for field in (f for m in file.message_type for f in m.field):
            if field.name == "request_txn":
                field.type = field.TYPE_MESSAGE
                field.type_name = ".etcdserverpb.TxnRequest"
        pool.Add(file)
    return pool


POOL = load_descriptors()
FACTORY = message_factory.MessageFactory(POOL)


def describe(name):
    """The path, request class and response class of a method such as "KV.Put"."""
    service, method = name.split(".")
    package = PACKAGES.get(service, "etcdserverpb")
    stem = f"{package}.{STEMS.get(method, method)}"
    request, response = (
        FACTORY.GetPrototype(POOL.FindMessageTypeByName(stem + suffix))
        for suffix in ("Request", "Response")
    )
    return f"/{package}.{service}/{method}", request, response


def prefix(start):
    return {"key": start, "range_end": start[:-1] + bytes([start[-1] + 1])}


def refusal(function, *arguments, **fields):
    """The code's name and the text with which a call fails."""
    try:
        answer = function(*arguments, **fields)
    except grpc.RpcError as error:
        return error.code().name, error.details()
    raise AssertionError(f"the call succeeded: {answer}")


class Server:
    def __init__(self, address, metadata=(), credentials=None, options=()):
        self.address = address
        self.metadata = tuple(metadata)
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_receive_message_length", -1),
            ("grpc.use_local_subchannel_pool", 1),
            *options,
        ]
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)

    def begin(self, method, /, timeout=PATIENCE, **fields):
        path, request, response = describe(method)
        stub = self.channel.unary_unary(
            path, request.SerializeToString, response.FromString
        )
        return stub.future(request(**fields), timeout, self.metadata)

    def call(self, method, /, **fields):
        return self.begin(method, **fields).result()

    def put(self, key, value=b"v", **fields):
        return self.call("KV.Put", key=key, value=value, **fields).header.revision

    def values(self, **fields):
        return [kv.value for kv in self.call("KV.Range", **fields).kvs]

    def grant(self, ttl=600):
        return self.call("Lease.LeaseGrant", TTL=ttl).ID

    def stream(self, method):
        return Stream(self, method)

    def watch(self, **fields):
        """A stream with one watcher, which has been created."""
        stream = self.stream("Watch.Watch")
        created = stream.create(**fields)
        assert created.created and not created.canceled, created
        return stream


class Stream:
    """Reads nothing until it is asked to, so it can stand for a stalled client."""

    def __init__(self, server, method):
        path, self.request, response = describe(method)
        stub = server.channel.stream_stream(
            path, self.request.SerializeToString, response.FromString
        )
        self.requests = queue.SimpleQueue()
        self.responses = stub(iter(self.requests.get, None), PATIENCE, server.metadata)

    def send(self, **fields):
        self.requests.put(self.request(**fields))
        return self

    def half_close(self):
        self.requests.put(None)
        return self

    def next(self):
        return next(self.responses)

    def close(self):
        self.half_close().responses.cancel()

    def create(self, **fields):
        return self.send(create_request=fields).next()

    def events(self, count):
        found = []
        while len(found) < count:
            response = self.next()
            assert not response.canceled, response
            found += response.events
        return found

    def keys(self, count):
        return [event.kv.key for event in self.events(count)]

    def until_progress(self):
        """Asks for progress, and returns the responses up to and with the answer."""
        self.send(progress_request={})
        found = [self.next()]
        while found[-1].watch_id != -1:
            found.append(self.next())
        return found
