"""Usage: fuzz.py SEED ROUNDS SECONDS

Sends damaged requests to the gateway at GATEWAY_PORT, and counts the outcomes.  Each
must get an answer that is well formed.  The sanitizers judge the rest, if the gateway
runs under them, as in "make fuzz".
"""

import base64
import collections
import http.client
import json
import os
import random
import socket
import sys
import time

from google.protobuf import json_format
from wire import PUT, RANGE, TXN, WATCH, Grpc, connect, etcd, framed, post

KEYS = [b"", b"\0", b"a", b"a\0", b"b", b"c/1", b"\xff", b"k" * 2000, b"k" * 2001]
NUMBERS = [0, 0, 0, 1, 1, 2, -1, 2**31, 2**53, 2**63 - 1, -(2**63)]
ODD_VALUES = [
    None,
    True,
    -1,
    1e3,
    1e300,
    2**64,
    "",
    "-",
    "=",
    "é",
    "\0",
    [],
    {},
    [None],
]
METHODS = [
    (TXN, "kv/txn", etcd.TxnRequest),
    (TXN, "kv/txn", etcd.TxnRequest),
    (TXN, "kv/txn", etcd.TxnRequest),
    (PUT, "kv/put", etcd.PutRequest),
    (RANGE, "kv/range", etcd.RangeRequest),
    ("/etcdserverpb.KV/DeleteRange", "kv/deleterange", etcd.DeleteRangeRequest),
    ("/etcdserverpb.Lease/LeaseGrant", "lease/grant", etcd.LeaseGrantRequest),
]

dice = random.Random(int(sys.argv[1]))


def fill(message, depth=0):
    """Sets random fields.  Most messages stay valid, so that they get far."""
    fields = message.DESCRIPTOR.fields
    if message.DESCRIPTOR.name == "RequestOp":
        fields = [dice.choice(fields)]
    for field in fields:
        if field.label == field.LABEL_REPEATED and field.message_type:
            for _ in range(dice.randrange(3) if depth < 6 else 0):
                fill(getattr(message, field.name).add(), depth + 1)
        elif field.message_type:
            getattr(message, field.name).SetInParent()
            fill(getattr(message, field.name), depth + 1)
        elif field.name == "key" and dice.random() < 0.9:
            message.key = b"%d" % dice.randrange(30)
        elif field.label == field.LABEL_REPEATED or dice.random() < 0.85:
            continue
        elif field.type == field.TYPE_BYTES:
            setattr(message, field.name, dice.choice(KEYS))
        elif field.type == field.TYPE_INT64:
            setattr(message, field.name, dice.choice(NUMBERS))
        else:
            setattr(message, field.name, dice.randrange(6 if field.enum_type else 2))
    return message


def damage(data):
    data = bytearray(data)
    for _ in range(dice.choice([0, 0, 1, 1, 2, 8])):
        start = dice.randrange(len(data) + 1)
        end = start + dice.choice([0, 1, 1, 4, 30])
        data[start:end] = dice.choice(
            [
                b"",
                dice.randbytes(1),
                data[start:end] * 3,
                b"\xff" * 10,
                b"{",
                b'"',
                b"}",
            ]
        )
    return bytes(data)


def confuse(value):
    if dice.random() < 0.03:
        return dice.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {name: confuse(member) for name, member in value.items()}
    return [confuse(each) for each in value] if isinstance(value, list) else value


def as_json(message):
    value = json_format.MessageToDict(
        message, preserving_proto_field_name=dice.random() < 0.5
    )
    return json.dumps(confuse(value)).encode()


def nested_txn():
    """The encoding and the JSON of a Txn that is nested near or beyond a limit."""
    encoded, text = b"", b"{}"
    for _ in range(dice.choice([2, 127, 128, 129, 600, 3000])):
        for tag in b"\x22", b"\x12":
            size = len(encoded)
            length = [size & 127 | 128, size >> 7 & 127 | 128, size >> 14]
            encoded = tag + bytes(length) + encoded
        text = b'{"success":[{"request_txn":%s}]}' % text
    return encoded, text


def in_pieces(data):
    cuts = sorted(dice.randrange(len(data) + 1) for _ in range(dice.randrange(4)))
    return [data[start:end] for start, end in zip([0] + cuts, cuts + [len(data)])]


def choose_request():
    path, json_path, kind = dice.choice(METHODS)
    if path == TXN and dice.random() < 0.02:
        return path, json_path, *nested_txn()
    message = fill(kind())
    return path, json_path, message.SerializeToString(), as_json(message)


def fuzz_grpc(grpc, _):
    path, _, encoded, _ = choose_request()
    data = dice.choice([framed(encoded), framed(damage(encoded))])
    data = damage(data) if dice.random() < 0.2 else data
    call = grpc.open(path)
    for piece in in_pieces(data):
        call.send(piece)
    code, text = call.send(b"", end=True).status()
    assert (code == 0) == (text is None) and code != 14, (code, text, data)
    del grpc.calls[call.stream]
    return f"grpc {code}"


def fuzz_json(_, web):
    _, path, _, text = choose_request()
    text = damage(text) if dice.random() < 0.4 else text
    web.request("POST", "/v3/" + path, iter(filter(None, in_pieces(text))))
    response = web.getresponse()
    answer = json.load(response)
    assert response.status != 503, (answer, text)
    assert ("header" if response.status == 200 else "code") in answer, (answer, text)
    return f"json {response.status}"


def fuzz_connection(*_):
    """Damages the bytes of a whole connection, and hangs up at some point."""
    watch = etcd.WatchRequest(create_request=fill(etcd.WatchCreateRequest()))
    if dice.random() < 0.5:
        connection = connect()
        key = base64.b64encode(dice.choice(KEYS))
        data = post("/v3/kv/range", b'{"key": "%s"}' % key, b"Expect: 100-continue\r\n")
        data += post("/v3/watch", damage(as_json(watch) * 3))
    else:
        client = Grpc()
        connection = client.socket
        for path in WATCH, RANGE:
            stream = client.open(path, grpc_timeout="1m").stream
            client.engine.send_data(stream, damage(framed(watch) * 2)[:16384])
        data = client.engine.data_to_send()
    try:
        for piece in in_pieces(damage(data)):
            connection.sendall(piece)
        if dice.random() < 0.7:
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(65536):
                pass
    except TimeoutError:
        raise
    except OSError:
        pass  # the gateway may hang up first
    connection.close()
    return "connection"


def main():
    deadline = time.monotonic() + float(sys.argv[3])
    grpc = Grpc()
    web = http.client.HTTPConnection("127.0.0.1", int(os.environ["GATEWAY_PORT"]))
    outcomes = collections.Counter()
    while outcomes.total() < int(sys.argv[2]) and time.monotonic() < deadline:
        step = dice.choice(
            [fuzz_grpc, fuzz_grpc, fuzz_json, fuzz_json, fuzz_connection]
        )
        outcomes[step(grpc, web)] += 1
    for outcome, count in sorted(outcomes.items()):
        print(f"{outcome}: {count}")


main()
