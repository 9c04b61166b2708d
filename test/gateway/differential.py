"""Sends the same random requests to etcd and to the gateway, and compares all answers.

Requests are made up with etcd's revisions, which count by ones. The gateway's nth
revision stands for etcd's nth. SEED and ROUNDS in the environment give other runs.
"""

import collections
import os
import random

import grpc
from google.protobuf.json_format import MessageToDict

from cases import ask, run, same
from etcd_api import EVERYTHING, Server

KEYS = [b"\0", b"a", b"a\0", b"a/1", b"a/2", b"b", b"b\xff", b"c", b"\xff\xfe"]
VALUES = [b"", b"x", b"y", b"\0\xff", b"long" * 1000]
LEASES = [7, 8, -9]
FUTURE = 2**60
REVISION_FIELDS = {"revision", "start_revision", "compact_revision", "rev"} | {
    f"{limit}{kind}_revision"
    for limit in ("", "min_", "max_")
    for kind in ("mod", "create")
}
SORT_FIELDS = {1: "version", 2: "create_revision", 3: "mod_revision", 4: "value"}


class Requests:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choice = self.random.choice
        self.head = 1

    def chance(self, share):
        return self.random.random() < share

    def some(self, share, **makers):
        return {name: make() for name, make in makers.items() if self.chance(share)}

    def flags(self, share, *names):
        return {name: True for name in names if self.chance(share)}

    def revision(self):
        if self.chance(0.04):
            return self.choice([FUTURE, -1])
        return max(1, self.head - int(self.random.expovariate(0.1)))

    def key(self):
        return b"" if self.chance(0.005) else self.choice(KEYS)

    def span(self):
        return {
            "key": self.key(),
            **self.some(0.5, range_end=lambda: self.choice(KEYS)),
        }

    def range(self):
        request = {
            **(EVERYTHING if self.chance(0.3) else self.span()),
            **self.flags(0.15, "keys_only", "count_only", "serializable"),
            **self.some(0.3, limit=lambda: self.random.randint(-1, 4)),
            **self.some(0.2, revision=self.revision),
            **self.some(
                0.1,
                min_mod_revision=self.revision,
                max_mod_revision=self.revision,
                min_create_revision=self.revision,
                max_create_revision=self.revision,
            ),
        }
        if self.chance(0.4):
            # With no order and a limit, etcd sorts only the first keys.
            request["sort_order"] = self.random.randint("limit" in request, 2)
            request["sort_target"] = self.random.randint(
                0, 4 - ("keys_only" in request)
            )
        return request

    def nested_range(self):
        """Within a Txn, etcd takes a negative revision for a compacted one."""
        request = self.range()
        return {**request, "revision": max(request.get("revision", 0), 0)}

    def put(self):
        request = {
            "key": self.key(),
            "value": self.choice(VALUES),
            **self.some(0.15, lease=lambda: self.choice(LEASES)),
            **self.flags(0.4, "prev_kv"),
            **self.flags(0.05, "ignore_value", "ignore_lease"),
        }
        if "ignore_value" in request and self.chance(0.8):
            del request["value"]
        return request

    def delete(self):
        return {**self.span(), **self.flags(0.5, "prev_kv")}

    def compare(self):
        operands = [
            {"version": self.random.randint(0, 3)},
            {"create_revision": self.choice([0, self.revision()])},
            {"mod_revision": self.choice([0, self.revision()])},
            {"value": self.choice(VALUES)},
            {"lease": self.choice([0] + LEASES)},
        ]
        target = self.random.randrange(5)
        operand = self.choice(operands + [{}]) if self.chance(0.1) else operands[target]
        result = self.random.randrange(4)
        return {**self.span(), "target": target, "result": result, **operand}

    def operation(self, depth):
        kinds = {"range": 4, "put": 4, "delete_range": 1.5, "txn": depth < 2, "": 0.03}
        kind = self.random.choices(list(kinds), list(kinds.values()))[0]
        makers = {
            "range": self.nested_range,
            "put": self.put,
            "delete_range": self.delete,
            "txn": lambda: self.any_txn(depth + 1),
        }
        return {f"request_{kind}": makers[kind]()} if kind else {}

    def any_txn(self, depth):
        def several(make, most):
            return [make() for _ in range(self.random.randint(0, most))]

        return {
            "compare": several(self.compare, 2),
            "success": several(lambda: self.operation(depth), 4),
            "failure": several(lambda: self.operation(depth), 3),
        }

    def txn(self):
        while True:
            txn = self.any_txn(0)
            if not any(map(confuses_etcd, (txn["success"], txn["failure"]))):
                return txn

    def watch(self, watchers):
        request = {
            **(EVERYTHING if self.chance(0.3) else self.span()),
            **self.flags(0.5, "prev_kv"),
            **self.some(0.3, filters=lambda: [self.random.randrange(2)]),
        }
        if self.chance(0.5):
            return {**request, "start_revision": min(abs(self.revision()), self.head)}

        # etcd keeps the id of a compacted watcher in use, so those are left alone.
        id = self.choice([0, self.random.randrange(6)])
        is_safe = "start_revision" not in watchers.get(id, {})
        return {**request, "watch_id": id if is_safe else 0}

    def recipe(self):
        """Each lease has names of its own, so that nobody waits."""
        lease = self.choice(LEASES)
        name = b"d%d" % lease
        key = name + b"/%x" % lease
        leader = {"name": name, "key": key, "rev": abs(self.revision()), "lease": lease}
        value = self.choice(VALUES)
        return self.choice(
            [
                ("Lock.Lock", {"name": name, "lease": lease}),
                (
                    "Election.Campaign",
                    {"name": b"e" + name, "lease": lease, "value": b"v"},
                ),
                ("Election.Leader", {"name": b"e" + name}),
                ("Lock.Unlock", {"key": key}),
                ("Election.Leader", {"name": name}),
                ("Election.Proclaim", {"leader": leader, "value": value}),
                ("Election.Resign", {"leader": leader}),
                ("Election.Resign", {}),
            ]
        )

    def next(self):
        lease = {"ID": self.choice(LEASES)}
        kinds = [
            (20, lambda: ("KV.Range", self.range())),
            (20, lambda: ("KV.Put", self.put())),
            (4, lambda: ("KV.DeleteRange", self.delete())),
            (35, lambda: ("KV.Txn", self.txn())),
            (
                4,
                lambda: (
                    "Lease.LeaseGrant",
                    {"TTL": self.choice([900, 10**10]), **lease},
                ),
            ),
            (1, lambda: ("Lease.LeaseRevoke", lease)),
            (
                2,
                lambda: ("Lease.LeaseTimeToLive", {**self.flags(0.7, "keys"), **lease}),
            ),
            (1, lambda: ("Lease.LeaseLeases", {})),
            (1, lambda: ("Lease.LeaseKeepAlive", lease)),
            (12, self.recipe),
        ]
        weights, makers = zip(*kinds)
        return self.random.choices(makers, weights)[0]()


def leaves(operations, depth=0):
    for operation in operations:
        for kind, request in operation.items():
            if kind == "request_txn":
                yield from leaves(request["success"] + request["failure"], depth + 1)
            else:
                yield kind, request, depth


def contains(span, key):
    start, end = span["key"] or b"\0", span.get("range_end")
    return key == start if not end else start <= key and (end == b"\0" or key < end)


def confuses_etcd(operations):
    """etcd's check for duplicates misjudges open, empty and nested deletes."""
    steps = list(leaves(operations))
    puts = [request["key"] for kind, request, _ in steps if kind == "request_put"]
    for kind, request, depth in steps:
        if kind == "request_delete_range" and puts:
            end = request.get("range_end")
            if end is not None and end <= request["key"] or end == b"\0":
                return True
            if depth > 0 and any(contains(request, key) for key in puts):
                return True
    return False


def possible_faults(txn):
    """Which of several faults a Txn reports depends on etcd's version."""
    faults = set()
    for kind, request, _ in leaves(txn["success"] + txn.get("failure", [])):
        if request.get("lease"):
            faults.add("requested lease not found")
        if "ignore_value" in request or "ignore_lease" in request:
            faults.add("key not found")
        if request.get("revision"):
            how = (
                "is a future revision"
                if request["revision"] == FUTURE
                else "has been compacted"
            )
            faults.add("mvcc: required revision " + how)
    return {"etcdserver: " + fault for fault in faults}


def rename(value, names):
    if isinstance(value, list):
        return [rename(item, names) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        field: names.get(int(item), int(item))
        if field in REVISION_FIELDS
        else rename(item, names)
        for field, item in value.items()
        if field not in ("cluster_id", "member_id", "raft_term")
    }


def blur_ties(request, response):
    """Keys that sort alike may come in any order, and a limit may keep any of them."""
    field = SORT_FIELDS.get(request.get("sort_target"))
    if field and "kvs" in response:
        response["order"] = [kv.get(field) for kv in response["kvs"]]
        response["kvs"].sort(key=lambda kv: kv["key"])
        if response.get("more"):
            del response["kvs"]
    branch = request.get("success" if response.get("succeeded") else "failure", [])
    for operation, answer in zip(branch, response.get("responses", [])):
        blur_ties(*operation.values(), *answer.values())


def blur(name, request, response):
    blur_ties(request, response)
    if name == "Lease.LeaseTimeToLive" and int(response["TTL"]) > 0:
        response["TTL"] = int(response["TTL"]) > 300
        response.get("keys", []).sort()
    response.get("leases", []).sort(key=lambda lease: lease["ID"])
    return response


class Side:
    """One of the two servers, which is spoken to in etcd's revisions."""

    def __init__(self, address):
        self.server = Server(address)
        self.own, self.ranks = {}, {}
        self.watches = None
        self.call("KV.Range", {"key": b"a"})

    def note(self, revision):
        if revision > max(self.ranks, default=0):
            self.ranks[revision] = len(self.ranks) + 1
            self.own[len(self.ranks)] = revision

    def read(self, response):
        self.note(response.header.revision)
        fields = MessageToDict(response, preserving_proto_field_name=True)
        return rename(fields, self.ranks)

    def call(self, name, request):
        fields = rename(request, self.own)
        try:
            if name == "Lease.LeaseKeepAlive":
                response = self.server.stream(name).send(**fields).half_close().next()
            else:
                response = self.server.call(name, **fields)
        except grpc.RpcError as error:
            return {"error": (error.code().name, error.details())}
        return blur(name, request, self.read(response))

    def begin_watching(self):
        self.watches = self.server.stream("Watch.Watch")
        self.events = collections.defaultdict(list)
        self.endings = {}

    def receive(self):
        response = self.read(self.watches.next())
        id = int(response.get("watch_id", 0))
        self.events[id] += response.get("events", [])
        if response.get("canceled") and not response.get("created"):
            self.endings[id] = response
        return response

    def create(self, request):
        self.watches.send(create_request=rename(request, self.own))
        while not (response := self.receive()).get("created"):
            pass
        return response

    def history(self, id, last_revision):
        """A watcher's events and end. Within a revision, the gateway goes by key."""
        events = self.events[id]
        while id not in self.endings and not (
            events and events[-1]["kv"]["mod_revision"] >= last_revision
        ):
            self.receive()
        ordered = sorted(
            events, key=lambda e: (e["kv"]["mod_revision"], e["kv"]["key"])
        )
        same(*([e["kv"]["mod_revision"] for e in each] for each in (events, ordered)))
        return ordered, self.endings.get(id)


class Comparison:
    def __init__(self, seed):
        self.requests = Requests(seed)
        self.etcd, self.gateway = self.sides = Side(ask("etcd")), Side(ask("gateway"))
        self.seen = collections.Counter()

    def agree(self, what, act):
        expected, got = map(act, self.sides)
        if what[0] == "KV.Txn" and "error" in got and "error" in expected:
            if {got["error"][1], expected["error"][1]} <= possible_faults(what[1]):
                got = expected
        assert got == expected, "\n".join(
            f"{label}: {value!r}".replace("long" * 1000, "long").replace(
                "bG9uZ2xvbmdsb25n", ""
            )
            for label, value in (
                ("request", what),
                ("etcd", expected),
                ("gateway", got),
            )
        )
        self.requests.head = len(self.etcd.ranks)
        return expected

    def call(self, name, request):
        answer = self.agree((name, request), lambda side: side.call(name, request))
        self.seen[answer["error"][1] if "error" in answer else name] += 1

    def round(self):
        watchers, puts = {}, []
        for side in self.sides:
            side.begin_watching()
        for _ in range(100):
            if self.requests.chance(0.08):
                request = self.requests.watch(watchers)
                created = self.agree(
                    ("Watch", request), lambda side: side.create(request)
                )
                if not created.get("canceled"):
                    watchers[int(created.get("watch_id", 0))] = request
            name, request = self.requests.next()
            head = self.requests.head
            self.call(name, request)
            if name == "KV.Put" and self.requests.head > head:
                puts.append(self.requests.head)
        self.finish_watchers(watchers)

        # etcd 3.4 loses the deletes of the revision that it is compacted at.
        for revision in self.requests.random.sample(puts + [FUTURE], 2):
            self.call("KV.Compact", {"revision": revision})

    def finish_watchers(self, watchers):
        """Gives each watcher a last put and a last delete, and compares its events."""
        puts = [{"request_put": {"key": key}} for key in KEYS]
        self.call("KV.Txn", {"success": puts})
        self.call("KV.DeleteRange", EVERYTHING)
        for id, request in watchers.items():
            last = self.requests.head - (request.get("filters") == [1])
            events, ending = self.agree(
                ("Watch", request), lambda side: side.history(id, last)
            )
            self.seen["events"] += len(events)
            self.seen["compacted watchers"] += ending is not None
        for side in self.sides:
            side.watches.close()


def test_every_answer_and_event_equals_that_of_etcd():
    comparison = Comparison(int(os.environ.get("SEED", 1)))
    for _ in range(int(os.environ.get("ROUNDS", 12))):
        comparison.round()

    errors = [
        "key is not provided",
        "key not found",
        "value is provided",
        "duplicate key given in txn request",
        "requested lease not found",
        "lease already exists",
        "too large lease TTL",
        "mvcc: required revision has been compacted",
        "mvcc: required revision is a future revision",
    ]
    wanted = ["events", "KV.Txn", "KV.Compact", "Lease.LeaseRevoke", "Lock.Lock"]
    wanted += ["Election.Campaign", "Election.Leader", "compacted watchers"]
    wanted += ["etcdserver: " + error for error in errors]
    same([what for what in wanted if not comparison.seen[what]], [])


run(globals())
