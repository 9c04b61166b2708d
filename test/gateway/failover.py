"""Restarts, lost sessions, a promotion, and an old primary that comes back."""

from cases import ask, metric, run, same, sql, wait_until
from etcd_api import Server, prefix, refusal

gateway = Server(ask("gateway"))


def await_admissions(count):
    wait_until(
        lambda: metric(gateway, "etcd_server_leader_changes_seen_total") >= count
    )


def admissions():
    return metric(gateway, "etcd_server_leader_changes_seen_total")


def test_watches_and_leases_ride_out_restarts():
    lease = gateway.grant()
    renewals = gateway.stream("Lease.LeaseKeepAlive")
    watch = gateway.watch(**prefix(b"/r/"))
    expected = []
    for n, action in enumerate(["restart", "crash"]):
        count = admissions()
        expected.append(gateway.put(b"/r/%d" % n, lease=lease))
        ask(action)
        sql("SELECT etcdwatch.put('/r/sql', 'v')")
        expected.append(sql("SELECT mod_revision FROM etcdwatch.get('/r/sql')"))
        await_admissions(count + 1)
        same(renewals.send(ID=lease).next().TTL, 600)
    events = [e for response in watch.until_progress() for e in response.events]
    same([event.kv.mod_revision for event in events], expected)
    watch.close()


def test_calls_wait_for_the_server_up_to_their_deadline():
    ask("stop")
    wait_until(lambda: gateway.call("Health.Check").status == 2)
    same(
        refusal(gateway.call, "KV.Put", key=b"/never", timeout=0.1)[0],
        "DEADLINE_EXCEEDED",
    )
    stream = gateway.stream("Watch.Watch").send(create_request={"key": b"/waited"})
    put = gateway.begin("KV.Put", key=b"/waited")
    ask("start")
    assert stream.next().created
    if put.exception() is None:
        same(gateway.values(key=b"/waited"), [b""])
    else:
        same(refusal(put.result), ("UNAVAILABLE", "etcdserver: request timed out"))
    same(gateway.values(key=b"/never"), [])
    stream.close()


def test_a_write_in_doubt_is_not_sent_again():
    sql("SELECT inject.attach('commit-numbered', 'wait', times => 1)")
    put = gateway.begin("KV.Put", key=b"/doubt")
    wait_until(lambda: sql("SELECT count(*) FROM inject.waiting('commit-numbered')"))
    sql("SELECT pg_terminate_backend(pid) FROM inject.waiting('commit-numbered') pid")
    lost = "etcdserver: request timed out, possibly due to connection lost"
    same(refusal(put.result), ("UNAVAILABLE", lost))
    sql("SELECT inject.detach('commit-numbered')")
    gateway.put(b"/after")
    same(gateway.values(key=b"/doubt"), [])


def test_a_promotion_keeps_what_was_replicated_and_reports_the_rest_as_compacted():
    lease = gateway.grant()
    kept = gateway.put(b"/f/kept", lease=lease)
    ask("catch up and stop the standby")
    lost = gateway.put(b"/f/lost")
    ahead = gateway.watch(**prefix(b"/f/"), start_revision=kept)
    same(ahead.keys(2), [b"/f/kept", b"/f/lost"])

    ask("crash the primary and start the standby")
    wait_until(lambda: gateway.call("Health.Check").status == 2)
    behind = gateway.stream("Watch.Watch")
    behind.send(create_request={**prefix(b"/f/"), "start_revision": kept})
    same(
        refusal(gateway.call, "KV.Range", key=b"/f/kept", timeout=1)[0],
        "DEADLINE_EXCEEDED",
    )
    ask("promote")

    assert behind.next().header.revision > lost
    ended = ahead.next()
    assert ended.canceled and ended.compact_revision > lost, ended
    again = gateway.watch(**prefix(b"/f/"), start_revision=ended.compact_revision)
    gateway.put(b"/f/new")
    same((behind.keys(2), again.keys(1)), ([b"/f/kept", b"/f/new"], [b"/f/new"]))
    same(gateway.stream("Lease.LeaseKeepAlive").send(ID=lease).next().TTL, 600)


def test_the_old_primary_is_passed_over_when_it_comes_back():
    count = admissions()
    ask("start")
    ask("restart the new primary")
    await_admissions(count + 1)
    same(
        [kv.key for kv in gateway.call("KV.Range", **prefix(b"/f/")).kvs],
        [b"/f/kept", b"/f/new"],
    )


run(globals())
