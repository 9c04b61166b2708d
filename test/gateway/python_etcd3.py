"""Debian's python3-etcd3 as a client, and as a second source for the field numbers."""

import queue

import etcd3
from etcd3.etcdrpc import kv_pb2, rpc_pb2

from cases import ask, run, same
from etcd_api import PATIENCE, POOL

host, port = ask("gateway").split(":")
client = etcd3.client(host, int(port), grpc_options=[("grpc.enable_http_proxy", 0)])


def shape(field):
    target = field.message_type or field.enum_type
    oneof = field.containing_oneof
    return (
        field.number,
        field.type,
        field.label,
        target and target.full_name,
        oneof and oneof.name,
        field.enum_type and {v.name: v.number for v in field.enum_type.values},
    )


def test_the_messages_have_the_fields_of_those_of_etcd():
    compared = 0
    for module, file in ((kv_pb2, "kv.proto"), (rpc_pb2, "rpc.proto")):
        ours = POOL.FindFileByName(file).message_types_by_name
        for name, theirs in module.DESCRIPTOR.message_types_by_name.items():
            for field in theirs.fields if name in ours else []:
                same(
                    (name, shape(ours[name].fields_by_name[field.name])),
                    (name, shape(field)),
                )
                compared += 1
    assert compared > 100, compared


def test_keys():
    client.put("/k/a", "1")
    client.put("/k/b", b"\0\xff")
    same([value for value, _ in client.get_prefix("/k/")], [b"1", b"\0\xff"])
    descending = client.get_prefix("/k/", sort_order="descend")
    same([metadata.key for _, metadata in descending], [b"/k/b", b"/k/a"])
    same(
        (client.replace("/k/a", "1", "2"), client.replace("/k/a", "1", "3")),
        (True, False),
    )
    same(client.put_if_not_exists("/k/a", "4"), False)
    same((client.get("/k/a")[0], client.get("/k/a")[1].version), (b"2", 2))
    same((client.delete("/k/a"), client.delete("/k/a")), (True, False))
    same(client.delete_prefix("/k/").deleted, 1)


def test_a_nested_transaction():
    steps = client.transactions
    inner = steps.txn([steps.version("/t") == 0], [steps.put("/t", "new")], [])
    succeeded, responses = client.transaction([], [inner, steps.get("/t")], [])
    same((succeeded, responses[1][0][0]), (True, b"new"))


def test_a_watch():
    responses = queue.SimpleQueue()
    id = client.add_watch_prefix_callback("/w/", responses.put, prev_kv=True)
    seen = []
    for change in (lambda: client.put("/w/a", "1"), lambda: client.delete("/w/a")):
        change()
        seen += responses.get(timeout=PATIENCE).events
    client.cancel_watch(id)
    same([type(event).__name__ for event in seen], ["PutEvent", "DeleteEvent"])
    same(seen[1].prev_value, b"1")


def test_a_lease():
    lease = client.lease(600)
    client.put("/l", "v", lease=lease)
    same(
        (lease.granted_ttl, list(lease.keys), lease.refresh()[0].TTL),
        (600, [b"/l"], 600),
    )
    lease.revoke()
    same((client.get("/l"), lease.remaining_ttl), ((None, None), -1))


def test_a_lock():
    with client.lock("name", ttl=600) as lock:
        same(
            (lock.is_acquired(), client.lock("name").acquire(timeout=0)), (True, False)
        )
    same(client.lock("name").acquire(timeout=0), True)


def test_maintenance():
    status = client.status()
    same((status.version, status.leader.name), ("3.6.0", "default"))
    same(
        [list(member.client_urls) for member in client.members],
        [[f"http://{host}:{port}"]],
    )
    same(list(client.list_alarms()), [])
    assert status.db_size > 0
    client.defragment()


run(globals())
