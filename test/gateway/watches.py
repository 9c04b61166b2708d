"""The shared feed: order, progress, watchers that lag, and a plain role's rights."""

import random
import threading

from cases import ask, connect, metric, run, same, sql, wait_until
from etcd_api import Server, prefix

gateway = Server(ask("gateway"))
plain = Server(ask("plain gateway"))

DENIED = "rpc error: code = PermissionDenied desc = etcdserver: permission denied"


def fill(start, revisions, size):
    sql(
        f"""DO $$ BEGIN FOR n IN 1..{revisions} LOOP
            PERFORM etcdwatch.put('{start}' || n, repeat('v', {size})); COMMIT;
        END LOOP; END $$"""
    )
    return [b"%s%d" % (start.encode(), n + 1) for n in range(revisions)]


def stalled_client():
    return Server(gateway.address, options=[("grpc.http2.bdp_probe", 0)])


def lagging():
    return metric(gateway, "etcd_debugging_mvcc_slow_watcher_total")


def test_any_header_is_a_valid_start():
    start = gateway.call("KV.Range", key=b"/s").header.revision
    watches = [
        gateway.watch(key=b"/s", start_revision=r) for r in (1, start, start + 1)
    ]
    revision = gateway.put(b"/s")
    same([watch.events(1)[0].kv.mod_revision for watch in watches], [revision] * 3)


def test_requests_are_answered_in_their_order():
    stream = gateway.stream("Watch.Watch")
    stream.send(create_request={"key": b"a"})
    stream.send(create_request={"key": b"b", "range_end": b"a"})
    stream.send(cancel_request={"watch_id": 0}).send(cancel_request={"watch_id": 9})
    stream.send(create_request={"key": b"/o"}).half_close()
    answers = [stream.next() for _ in range(4)]
    same(
        [(each.watch_id, each.created, each.canceled) for each in answers],
        [(0, True, False), (-1, True, True), (0, False, True), (1, True, False)],
    )
    gateway.put(b"/o")
    same(stream.keys(1), [b"/o"])


def test_progress_follows_the_events_below_it_and_reaches_the_head():
    start = gateway.put(b"/p/0")
    keys = fill("/p/", 300, 10_000)
    head = gateway.put(b"/elsewhere")
    stream = gateway.watch(**prefix(b"/p/"), start_revision=start + 1)
    *before, progress = stream.until_progress()
    same([event.kv.key for each in before for event in each.events], keys)
    same(progress.header.revision, head)

    head = gateway.put(b"/elsewhere")
    same([each.header.revision for each in stream.until_progress()], [head])


def test_a_future_start_skips_what_comes_before_it():
    head = gateway.put(b"/f")
    stream = gateway.watch(key=b"/f", start_revision=head + 3)
    stream.send(progress_request={})
    revisions = [gateway.put(b"/f") for _ in range(4)]
    seen = []
    while revisions[-1] not in seen:
        response = stream.next()
        assert response.header.revision >= head + 2, response
        seen += [event.kv.mod_revision for event in response.events]
    same(seen, [revision for revision in revisions if revision >= head + 3])


def test_only_those_who_ask_are_notified_of_progress():
    stream = gateway.watch(key=b"/quiet")
    id = stream.create(key=b"/quiet", progress_notify=True).watch_id
    same(
        [(each.watch_id, list(each.events)) for each in (stream.next(), stream.next())],
        [(id, [])] * 2,
    )


def test_a_large_revision_comes_whole_or_in_fragments():
    whole, pieces = (
        gateway.watch(**prefix(b"/big/"), fragment=f) for f in (False, True)
    )
    sql(
        "SELECT count(etcdwatch.put('/big/' || n, repeat('v', 3000)))"
        " FROM generate_series(1, 1500) n"
    )
    events = list(whole.next().events)
    fragments = [pieces.next() for _ in range(3)]
    same(len(events), 1500)
    same([each.fragment for each in fragments], [True, True, False])
    same([event for each in fragments for event in each.events], events)


def test_a_large_revision_is_not_copied_to_all_streams_at_once():
    client = stalled_client()
    streams = [client.watch(key=b"/huge") for _ in range(12)]
    delivered = sql("SELECT events_delivered FROM etcdwatch.status")
    sql("SELECT etcdwatch.put('/huge', repeat('v', 8000000))")
    wait_until(
        lambda: sql("SELECT events_delivered FROM etcdwatch.status") > delivered + 1
    )
    for stream in streams:
        events = [e for each in stream.until_progress() for e in each.events]
        same([len(event.kv.value) for event in events], [8_000_000])
        stream.close()


def test_a_stalled_watcher_holds_nobody_up_and_catches_up():
    client = stalled_client()
    stalled, doomed = (client.watch(**prefix(b"/lag/")) for _ in range(2))
    lively = gateway.watch(**prefix(b"/lag/"))
    keys = fill("/lag/", 400, 50_000)
    same(lively.keys(400), keys)
    wait_until(lambda: lagging() == 2)
    doomed.close()

    delivered = sql("SELECT events_delivered FROM etcdwatch.status")
    same(stalled.keys(400), keys)
    assert sql("SELECT events_delivered FROM etcdwatch.status") - delivered <= 400
    gateway.put(b"/lag/last")
    same(stalled.keys(1), [b"/lag/last"])


def test_a_watcher_that_lags_behind_a_compaction_is_told_so():
    stalled = stalled_client().watch(**prefix(b"/gone/"))
    keys = fill("/gone/", 300, 50_000)
    wait_until(lambda: lagging() == 1)
    head = gateway.put(b"/elsewhere")
    gateway.call("KV.Compact", revision=head)
    seen = []
    while not (response := stalled.next()).canceled:
        seen += [event.kv.key for event in response.events]
    same((seen, response.compact_revision), (keys[: len(seen)], head))


def test_watchers_that_come_and_go_beside_a_writer_miss_nothing():
    chance, written, stop = random.Random(1), [], threading.Event()

    def write():
        while not stop.is_set():
            key = b"/c/%03d" % (len(written) * 37 % 300)
            written.append((gateway.put(key), key))

    stream, watchers, got = gateway.stream("Watch.Watch"), {}, {}

    def note(response):
        for event in response.events:
            got[response.watch_id].append((event.kv.mod_revision, event.kv.key))
        return response

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for id in range(1, 400):
            low = chance.randrange(300)
            width = chance.choice([1] * 20 + [9])
            request = {"key": b"/c/%03d" % low, "range_end": b"/c/%03d" % (low + width)}
            if written and chance.random() < 0.3:
                request["start_revision"] = chance.choice(written)[0]
            stream.send(
                create_request={**request, "watch_id": id, "prev_kv": id % 50 == 0}
            )
            while not (created := note(stream.next())).created:
                pass
            watchers[id], got[id] = {
                "start_revision": created.header.revision + 1,
                **request,
            }, []
            if chance.random() < 0.3:
                gone = chance.choice(list(watchers))
                stream.send(cancel_request={"watch_id": gone})
                del watchers[gone]
    finally:
        stop.set()
        writer.join()

    for response in stream.until_progress():
        note(response)
    assert any(got.values())
    for id, terms in watchers.items():
        in_range = [w for w in written if terms["key"] <= w[1] < terms["range_end"]]
        same(got[id], [w for w in in_range if w[0] >= terms["start_revision"]])
    stream.close()


def test_a_plain_role_watches_on_both_sides_of_a_table_that_it_may_not_read():
    sql("CREATE TABLE secret (id int PRIMARY KEY)")
    sql("SELECT etcdwatch.track('secret', '/r/5x/')")
    stream = plain.stream("Watch.Watch")
    refused = stream.create(**prefix(b"/r/"))
    same(
        (refused.watch_id, refused.canceled, refused.cancel_reason), (-1, True, DENIED)
    )

    keys = [b"/r/%d%d" % (n // 10, n % 10 * 2 + 100) for n in range(100)]
    for key in keys:
        assert not stream.create(key=key).canceled
    sql("INSERT INTO secret VALUES (1)")
    for key in keys[::7]:
        plain.put(key)
    same(sorted(stream.keys(len(keys[::7]))), keys[::7])
    same(len(stream.until_progress()), 1)


def test_a_refusal_ends_only_the_watchers_concerned():
    sql("CREATE TABLE open (id int PRIMARY KEY); SELECT etcdwatch.track('open')")
    sql("GRANT SELECT ON open TO plain")
    stream = plain.watch(**prefix(b"/public/open/"))
    survivor = stream.create(key=b"/survivor").watch_id
    sql("INSERT INTO open VALUES (1)")
    same(stream.keys(1), [b"/public/open/1"])

    with connect() as session:
        session.execute("REVOKE SELECT ON open FROM plain")
        session.execute("INSERT INTO open VALUES (2)")
    ended = stream.next()
    same((ended.watch_id, ended.canceled, ended.cancel_reason), (0, True, DENIED))
    plain.put(b"/survivor")
    same(stream.next().watch_id, survivor)


def test_too_many_watchers_are_refused_and_the_rest_share_few_connections():
    stream = plain.stream("Watch.Watch")
    for n in range(2100):
        stream.send(create_request={"key": b"/many/%d" % n})
    answers = [stream.next() for _ in range(2100)]
    same({each.cancel_reason[-17:] for each in answers}, {"", "too many requests"})
    plain.put(b"/many/1234")
    same(stream.keys(1), [b"/many/1234"])
    assert sql("SELECT count(*) FROM pg_stat_activity WHERE usename = 'plain'") <= 16
    stream.close()
    wait_until(lambda: metric(plain, "etcd_debugging_mvcc_watcher_total") < 200)


run(globals())
