"""What a comparison with etcd cannot show: waiting, limits, and life beside SQL."""

from cases import ask, connect, metric, run, same, sql, wait_until
from etcd_api import Server, describe, prefix, refusal

gateway = Server(ask("gateway"))
other = Server(ask("other gateway"))

TOO_LARGE = ("INVALID_ARGUMENT", "etcdserver: request is too large")
TOO_MANY = ("INVALID_ARGUMENT", "etcdserver: too many operations in txn request")


def waiting(point):
    return sql("SELECT count(*) FROM inject.waiting(%s)", point) > 0


def contenders(name):
    return gateway.call("KV.Range", **prefix(name + b"/")).count


def test_writes_that_arrive_together_share_a_commit_but_not_a_revision():
    batches = metric(gateway, "etcdwatch_gateway_write_batches_total")
    sql("SELECT inject.attach('commit-numbered', 'wait')")
    first = gateway.begin("KV.Put", key=b"/together")
    wait_until(lambda: waiting("commit-numbered"))
    calls = [gateway.begin("KV.Put", key=b"/together/%d" % (n % 20)) for n in range(30)]
    wait_until(lambda: metric(gateway, "etcdwatch_gateway_pending_requests") >= 31)
    sql("SELECT inject.detach('commit-numbered')")
    first.result()

    revisions = [call.result().header.revision for call in calls]
    same(metric(gateway, "etcdwatch_gateway_write_batches_total") - batches, 2)
    same(len(set(revisions)), 30)
    for n, revision in enumerate(revisions):
        kvs = other.call(
            "KV.Range", key=b"/together/%d" % (n % 20), revision=revision
        ).kvs
        same(kvs[0].mod_revision, revision)


def test_a_backlog_of_writes_goes_to_a_second_session_but_for_a_key_under_way():
    sql("SELECT inject.attach('commit-numbered', 'wait', times => 1)")
    first = gateway.begin("KV.Put", key=b"/backlog", value=b"first")
    wait_until(lambda: waiting("commit-numbered"))
    try:
        second = gateway.begin("KV.Put", key=b"/backlog", value=b"second")
        calls = [gateway.begin("KV.Put", key=b"/backlog/%d" % n) for n in range(100)]
        wait_until(lambda: sum(call.done() for call in calls) >= 50)
        same((first.done(), second.done()), (False, False))
        same(sql("SELECT count(*) FROM pg_locks WHERE NOT granted"), 0)
    finally:
        sql("SELECT inject.detach('commit-numbered')")
    same(len({call.result().header.revision for call in [first, second, *calls]}), 102)
    same(gateway.values(key=b"/backlog"), [b"second"])


def test_a_keep_alive_does_not_wait_behind_a_write():
    lease = gateway.grant(60)
    sql("SELECT inject.attach('commit-numbered', 'wait')")
    put = gateway.begin("KV.Put", key=b"/stalled", lease=lease)
    wait_until(lambda: waiting("commit-numbered"))
    try:
        stream = gateway.stream("Lease.LeaseKeepAlive")
        same((stream.send(ID=lease).next().TTL, stream.send(ID=5).next().TTL), (60, 0))
        same(list(stream.half_close().responses), [])
    finally:
        sql("SELECT inject.detach('commit-numbered')")
    put.result()


def test_a_keep_alive_that_cannot_commit_promises_a_minute():
    lease = gateway.grant(600)
    stream = gateway.stream("Lease.LeaseKeepAlive")
    with connect() as session, session.transaction(force_rollback=True):
        session.execute("SELECT etcdwatch.lease_revoke(%s)", [lease])
        same(stream.send(ID=lease).next().TTL, 60)
    wait_until(lambda: stream.send(ID=lease).next().TTL == 600)
    stream.close()


def test_writes_that_wait_for_an_open_transaction_hold_up_no_revoke():
    lease = gateway.grant()
    with connect() as session, session.transaction():
        session.execute("SELECT etcdwatch.put('/crowded', 'sql')")
        blocked = [gateway.begin("KV.Put", key=b"/crowded") for _ in range(20)]
        wait_until(lambda: sql("SELECT count(*) >= 3 FROM pg_locks WHERE NOT granted"))
        gateway.call("Lease.LeaseRevoke", ID=lease)
    for call in blocked:
        call.exception()


def test_an_open_transaction_holds_up_only_the_write_of_its_key():
    with connect() as session, session.transaction():
        session.execute("SELECT etcdwatch.put('/held', 'sql')")
        blocked = gateway.begin("KV.Put", key=b"/held", value=b"etcd", prev_kv=True)
        wait_until(lambda: sql("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        gateway.put(b"/free")
        same(blocked.done(), False)
    same(blocked.result().prev_kv.value, b"sql")


def test_a_write_is_flushed_although_the_server_does_not_wait():
    same(sql("SHOW synchronous_commit"), "off")
    gateway.put(b"/durable", b"kept")
    ask("crash")
    same(gateway.values(key=b"/durable"), [b"kept"])


def test_tracked_rows_and_held_locks_can_be_read_and_watched_but_not_written():
    sql("CREATE TABLE hosts (name text PRIMARY KEY); SELECT etcdwatch.track('hosts')")
    watch = gateway.watch(**prefix(b"/public/hosts/"))
    sql("INSERT INTO hosts VALUES ('a')")
    sql("SELECT etcdwatch.try_lock('/lock', etcdwatch.lease_grant('600'), 'me')")
    same(watch.keys(1), [b"/public/hosts/a"])
    same(gateway.values(key=b"/public/hosts/a"), [b'{"name": "a"}'])
    same(gateway.values(key=b"/lock"), [b"me"])
    for key, word in ((b"/public/hosts/a", "table"), (b"/lock", "lock")):
        for method in ("KV.Put", "KV.DeleteRange"):
            code, text = refusal(gateway.call, method, key=key)
            assert code == "FAILED_PRECONDITION" and word in text, (code, text)


def test_limits_on_keys_and_values():
    longest = b"k" * 2000
    watch = gateway.watch(key=longest, range_end=longest + b"\0" * 5000)
    gateway.put(longest, b"v" * 1_500_000)
    same(watch.keys(1), [longest])
    same(refusal(gateway.put, longest + b"k"), TOO_LARGE)
    same(refusal(gateway.put, b"k", b"v" * 1_600_000), TOO_LARGE)
    same(gateway.values(key=longest + b"\0", range_end=b"l"), [])


def test_limits_on_a_txn():
    def txn(encoded):
        return gateway.channel.unary_unary(describe("KV.Txn")[0])(encoded)

    def field(tag, body):
        size, length = len(body), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([tag]) + length + bytes([size]) + body

    def nest(encoded, depth):
        for _ in range(depth):
            encoded = field(0x12, field(0x22, encoded))
        return encoded

    gets = [{"request_range": {"key": b"k"}}] * 128
    same(len(gateway.call("KV.Txn", success=gets).responses), 128)
    same(refusal(gateway.call, "KV.Txn", failure=gets + gets[:1]), TOO_MANY)
    nested = [{"request_txn": {"success": gets}}]
    same(refusal(gateway.call, "KV.Txn", success=nested), TOO_MANY)
    txn(nest(b"", 127))
    same(refusal(txn, nest(b"", 5000)), TOO_MANY)
    same(refusal(txn, nest(b"\x0a\0" * 500_000, 1)), TOO_MANY)
    same(refusal(txn, nest(b"\xff", 2))[0], "INTERNAL")


def test_too_many_queued_writes_are_refused_and_reads_go_on():
    sql("SELECT inject.attach('commit-numbered', 'wait')")
    try:
        value = b"v" * 1_500_000
        calls = [gateway.begin("KV.Put", key=b"/q", value=value) for _ in range(50)]
        wait_until(lambda: any(call.done() for call in calls))
        refused = next(call for call in calls if call.done())
        same(refusal(refused.result)[1], "etcdserver: too many requests")
        same(gateway.values(key=b"/q"), [])
        for call in calls:
            call.cancel()
        wait_until(lambda: metric(gateway, "etcdwatch_gateway_pending_requests") <= 1)
    finally:
        sql("SELECT inject.detach('commit-numbered')")
    gateway.put(b"/q")


def test_a_lease_expires_and_its_ttl_is_clamped():
    lease = gateway.call("Lease.LeaseGrant", TTL=9 * 10**9)
    same((lease.TTL, gateway.call("Lease.LeaseGrant", TTL=-1).TTL), (3650 * 86400, 2))
    lease = gateway.grant(600)
    gateway.put(b"/mortal", lease=lease)
    watch = gateway.watch(key=b"/mortal")
    sql("SELECT inject.advance_clock('601 s')")
    same(watch.events(1)[0].type, 1)
    same(gateway.call("Lease.LeaseTimeToLive", ID=lease).TTL, -1)


def test_a_lock_goes_to_its_contenders_in_order():
    held = gateway.call("Lock.Lock", name=b"/m")
    calls = []
    for server in (other, gateway, other):
        calls.append(server.begin("Lock.Lock", name=b"/m", lease=gateway.grant()))
        wait_until(lambda: contenders(b"/m") == 1 + len(calls))

    calls.pop(1).cancel()
    wait_until(lambda: contenders(b"/m") == 3)
    while calls:
        same([call.done() for call in calls], [False] * len(calls))
        gateway.call("Lock.Unlock", key=held.key)
        held = calls.pop(0).result()


def test_a_contender_whose_lease_has_ended_does_not_win():
    held = gateway.call("Lock.Lock", name=b"/n")
    lease = gateway.grant()
    call = gateway.begin("Lock.Lock", name=b"/n", lease=lease)
    wait_until(lambda: contenders(b"/n") == 2)
    gateway.call("Lease.LeaseRevoke", ID=lease)
    gateway.call("Lock.Unlock", key=held.key)
    same(refusal(call.result), ("UNKNOWN", "mutex: session is expired"))


def test_a_contender_that_gives_up_and_asks_again_keeps_its_key():
    def pending(count):
        wait_until(
            lambda: metric(gateway, "etcdwatch_gateway_pending_requests") >= count
        )

    request = {"name": b"/again", "lease": gateway.grant()}
    sql("SELECT inject.attach('commit-numbered', 'wait')")
    first = gateway.begin("Lock.Lock", **request)
    wait_until(lambda: waiting("commit-numbered"))
    first.cancel()
    second = gateway.begin("Lock.Lock", **request)
    pending(2)
    sql("SELECT inject.detach('commit-numbered')")
    second.result()
    gateway.put(b"/after/any/delete")
    same(contenders(b"/again"), 1)


def test_a_holder_that_asks_again_and_gives_up_still_holds():
    request = {"name": b"/twice", "lease": gateway.grant()}
    gateway.call("Lock.Lock", **request)
    sql("SELECT inject.attach('commit-numbered', 'wait')")
    put = gateway.begin("KV.Put", key=b"/ahead")
    wait_until(lambda: waiting("commit-numbered"))
    again = gateway.begin("Lock.Lock", **request)
    wait_until(lambda: metric(gateway, "etcdwatch_gateway_pending_requests") >= 2)
    again.cancel()
    same(contenders(b"/twice"), 1)
    sql("SELECT inject.detach('commit-numbered')")
    put.result()
    for _ in range(2):
        gateway.put(b"/after/any/delete")
    same(contenders(b"/twice"), 1)


def test_a_huge_response_ends_the_session_whose_buffer_it_has_grown():
    sql("SELECT etcdwatch.put('/huge', repeat('x', 1000000))")
    gateway.values(key=b"/huge")
    sessions = sql(
        "SELECT array_agg(pid) FROM pg_stat_activity WHERE query ~ 'read_b[a]tch'"
    )
    gateway.call("KV.Txn", success=[{"request_range": {"key": b"/huge"}}] * 40)
    left = "SELECT count(*) FROM pg_stat_activity WHERE pid = ANY (%s)"
    wait_until(lambda: sql(left, sessions) < len(sessions))
    same(len(gateway.values(key=b"/huge")), 1)


def test_a_write_that_the_server_cancels_is_in_doubt():
    with connect() as session, session.transaction():
        session.execute("SELECT etcdwatch.put('/cancelled', 'sql')")
        put = gateway.begin("KV.Put", key=b"/cancelled")
        cancel = "SELECT count(pg_cancel_backend(pid)) FROM pg_locks WHERE NOT granted"
        wait_until(lambda: sql(cancel) >= 0 and put.done())
    lost = "etcdserver: request timed out, possibly due to connection lost"
    same(refusal(put.result), ("UNAVAILABLE", lost))


def test_idle_sessions_make_room_when_the_server_has_no_more():
    sql("CREATE ROLE scarce LOGIN CONNECTION LIMIT 3")
    sql("SELECT etcdwatch.grant_prefix('scarce', '/scarce/', 'write')")
    scarce = Server(ask("gateway as scarce"))
    lease = scarce.grant(60)
    scarce.put(b"/scarce/a", lease=lease)
    same(scarce.values(**prefix(b"/scarce/")), [b"v"])
    same(scarce.stream("Lease.LeaseKeepAlive").send(ID=lease).next().TTL, 60)


def test_an_election_is_observed():
    def campaign(server, lease, value):
        return server.begin("Election.Campaign", name=b"/e", lease=lease, value=value)

    observer = other.stream("Election.Observe").send(name=b"/e").half_close()
    lease = gateway.grant()
    first = campaign(gateway, lease, b"one").result().leader
    same(observer.next().kv.value, b"one")
    second = campaign(other, other.grant(), b"two")
    wait_until(lambda: contenders(b"/e") == 2)

    gateway.call("Election.Proclaim", leader=first, value=b"uno")
    same(campaign(gateway, lease, b"eins").result().leader, first)
    same([observer.next().kv.value for _ in range(2)], [b"uno", b"eins"])
    same(second.done(), False)
    gateway.call("Election.Resign", leader=first)
    same(observer.next().kv.key, second.result().leader.key)
    same(gateway.call("Election.Leader", name=b"/e").kv.value, b"two")
    stale = refusal(gateway.call, "Election.Proclaim", leader=first)
    same(stale, ("UNKNOWN", "election: not leader"))


def test_both_gateways_show_one_member():
    first, second = (s.call("Maintenance.Status") for s in (gateway, other))
    member = other.call("Cluster.MemberList").members[0]
    same(first.header.cluster_id, second.header.cluster_id)
    same({first.leader, first.header.member_id, second.leader}, {member.ID})
    assert 0 < member.ID < 2**53


def test_health_and_what_is_not_served():
    same(gateway.call("Health.Check").status, 1)
    same(refusal(gateway.call, "Health.Check", service="x")[0], "NOT_FOUND")
    code, text = refusal(gateway.call, "Maintenance.Snapshot")
    assert code == "UNIMPLEMENTED" and "pg_dump" in text
    off = ("FAILED_PRECONDITION", "etcdserver: authentication is not enabled")
    same(refusal(gateway.call, "Auth.Authenticate", name="a", password="b"), off)
    same(metric(gateway, "etcdwatch_revision"), sql("SELECT etcdwatch.revision()"))


def test_sigterm_finishes_the_write_in_progress():
    watch = other.watch(key=b"/last")
    sql("SELECT inject.attach('commit-numbered', 'wait')")
    put = other.begin("KV.Put", key=b"/last", value=b"done")
    wait_until(lambda: waiting("commit-numbered"))
    ask("signal the other gateway")
    same(refusal(watch.next), ("UNAVAILABLE", "etcdserver: server stopped"))
    sql("SELECT inject.detach('commit-numbered')")
    same(
        put.result().header.revision,
        gateway.call("KV.Range", key=b"/last").kvs[0].mod_revision,
    )


run(globals())
