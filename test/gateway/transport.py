"""The cases of test/t/35*.pl that need to choose their frames, or to stall."""

import json
import os
import select
import signal
import struct
import unittest

import psycopg
from wire import (
    KEEP_ALIVE,
    MEMBER_LIST,
    PATIENCE,
    PUT,
    RANGE,
    TXN,
    WATCH,
    Chunks,
    Grpc,
    connect,
    etcd,
    framed,
    metric,
    post,
    read_to_end,
    wait_until,
    watch_request,
)

OK = (0, None)
TOO_MANY = (8, "etcdserver: too many requests")
TIMED_OUT = (14, "etcdserver: request timed out")
DATA_FRAME, GOAWAY_FRAME = 0, 7
CLOSE = b"Connection: close\r\n"


def database(**options):
    return psycopg.connect(os.environ["GATEWAY_DATABASE"], **options)


def await_blocked_write():
    waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    with database(autocommit=True) as observer:
        wait_until(lambda: observer.execute(waiting).rowcount)


def await_no_calls():
    started, handled = "grpc_server_started_total", "grpc_server_handled_total"
    wait_until(lambda: metric(started) == metric(handled))


def peak_kilobytes():
    with open(f"/proc/{os.environ['GATEWAY_PID']}/status") as status:
        return next(line.split()[1] for line in status if line.startswith("VmHWM"))


def answer_to(request):
    connection = connect()
    connection.sendall(request)
    return read_to_end(connection)


class Framing(unittest.TestCase):
    def test_a_request_may_come_byte_by_byte(self):
        client = Grpc()
        call = client.open(PUT)
        for byte in client.engine.data_to_send():
            client.socket.sendall(bytes([byte]))
        for byte in framed(etcd.PutRequest(key=b"slow", value=b"\0\xff")):
            call.send(bytes([byte]))
        self.assertEqual(call.send(b"", end=True).status(), OK)
        found = client.call(RANGE, etcd.RangeRequest(key=b"slow"))
        self.assertEqual(found.receive(etcd.RangeResponse).kvs[0].value, b"\0\xff")

    def test_many_messages_may_share_a_frame(self):
        requests = [framed(etcd.LeaseKeepAliveRequest(ID=id)) for id in range(1, 51)]
        call = Grpc().open(KEEP_ALIVE).send(b"".join(requests), end=True)
        ids = [call.receive(etcd.LeaseKeepAliveResponse).ID for _ in requests]
        self.assertEqual((sorted(ids), call.status()), (list(range(1, 51)), OK))

    def test_large_messages_pass_both_ways(self):
        client, value = Grpc(), bytes(range(256)) * 6000
        self.assertEqual(client.put(b"large", value).status(), OK)
        found = client.call(RANGE, etcd.RangeRequest(key=b"large"))
        self.assertEqual(found.receive(etcd.RangeResponse).kvs[0].value, value)

    def test_bad_messages_end_only_their_call(self):
        client = Grpc()
        good = framed(etcd.RangeRequest(key=b"a"))
        for data, code in [
            (b"", 13),
            (good[:-1], 13),
            (good + good, 13),
            (framed(b"\x0a\x7f"), 13),
            (b"\1" + good[1:], 12),
        ]:
            self.assertEqual(client.open(RANGE).send(data, end=True).status()[0], code)
        self.assertEqual(client.open(RANGE).send(good, end=True).status(), OK)

    def test_a_huge_message_is_refused_by_its_prefix(self):
        call = Grpc().open(PUT).send(struct.pack(">BI", 0, 2**32 - 1))
        text = "grpc: received message larger than max (4294967295 vs. 2097152)"
        self.assertEqual(call.status(), (8, text))

    def test_a_message_of_countless_parts_is_refused(self):
        status = Grpc().call(TXN, b"\x0a\x00" * 1000000).status()
        self.assertEqual(status, (3, "etcdserver: request is too large"))

    def test_an_unknown_method_is_named(self):
        status = Grpc().call("/no/100%", b"").status()
        self.assertEqual(status, (12, "unknown method /no/100%25"))

    def test_any_authority_is_taken_and_only_a_real_one_advertised(self):
        here = "http://127.0.0.1:" + os.environ["GATEWAY_PORT"]
        for authority, url in [
            ("name.example:1", "http://name.example:1"),
            ("http://name.example:1", "http://name.example:1"),
            ("#initially=[http://a.example:1;http://b.example:1]", here),
        ]:
            call = Grpc().call(MEMBER_LIST, b"", authority=authority)
            members = call.receive(etcd.MemberListResponse).members
            self.assertEqual(list(members[0].clientURLs), [url])

    def test_a_request_without_a_method_is_refused(self):
        client = Grpc()
        client.engine.config.validate_outbound_headers = False
        client.engine.send_headers(1, [(":path", "/version")], end_stream=True)
        client.flush()
        frames = client.frames_to_end()
        body = next(payload for kind, payload in frames if kind == DATA_FRAME)
        self.assertIn(b"needs a method", body)

    def test_huge_metadata_ends_only_its_call(self):
        client = Grpc()
        call = client.put(b"a", token="x" * 40000)
        while not call.ended:
            client.pump()
        self.assertEqual((call.headers, client.put(b"a").status()), ({}, OK))

    def test_a_deadline_ends_a_call_that_waits(self):
        client = Grpc()
        with database() as holder:
            holder.execute("SELECT etcdwatch.put('held', '')")
            status = client.put(b"held", grpc_timeout="50m").status()
        self.assertEqual(status, (4, "context deadline exceeded"))
        self.assertEqual(client.put(b"free", grpc_timeout="99999999H").status(), OK)
        self.assertEqual(client.put(b"free", grpc_timeout="soon").status()[0], 13)

    def test_a_client_may_cancel_thousands_of_calls(self):
        client = Grpc()
        for _ in range(2000):
            client.open(WATCH).cancel()
        self.assertEqual(client.put(b"after").status(), OK)
        await_no_calls()

    def test_a_stalled_stream_holds_up_no_other_and_loses_nothing(self):
        client = Grpc()
        stalled, lively = client.watch(b"busy"), client.watch(b"quiet")
        stalled.reads = False
        values = [b"%03d" % number * 30000 for number in range(60)]
        for value in values:
            self.assertEqual(client.put(b"busy", value).status(), OK)
        client.put(b"quiet")
        self.assertEqual(len(lively.receive(etcd.WatchResponse).events), 1)
        stalled.resume_reading()
        seen = []
        while len(seen) < len(values):
            seen += [e.kv.value for e in stalled.receive(etcd.WatchResponse).events]
        self.assertTrue(seen == values)
        stalled.cancel()
        lively.cancel()


class Http1(unittest.TestCase):
    def test_pipelined_requests_are_answered_in_order(self):
        answer = answer_to(
            post("/v3/kv/put", b'{"key": "cGlwZQ==", "value": "b25l"}')
            + post("/nowhere", b"a body that nobody reads")
            + b"HEAD /version HTTP/1.1\r\n\r\n"
            + post("/v3/kv/range", b'{"key": "cGlwZQ=="}', CLOSE)
        )
        self.assertRegex(answer, rb"(?s)^HTTP/1.1 200.* 404 .* 200 .* 200 .*b25l")
        self.assertNotIn(b"etcdserver", answer)

    def test_a_client_that_expects_to_continue_is_told_to(self):
        request = post("/v3/lease/leases", b"{}", b"Expect: 100-continue\r\n" + CLOSE)
        connection = connect()
        connection.sendall(request[:-2])
        self.assertEqual(connection.recv(100), b"HTTP/1.1 100 Continue\r\n\r\n")
        connection.sendall(request[-2:])
        self.assertRegex(read_to_end(connection), b"^HTTP/1.1 200")

    def test_an_upgrade_is_declined(self):
        offer = b"Connection: Upgrade, close\r\nUpgrade: h2c\r\n"
        answer = answer_to(post("/v3/kv/range", b'{"key": "YQ=="}', offer))
        self.assertRegex(answer, b"^HTTP/1.1 200")

    def test_bad_heads_are_refused(self):
        self.assertRegex(answer_to(b"hello\r\n\r\n"), b"^HTTP/1.1 400")
        long = b"GET / HTTP/1.1\r\nCookie: " + b"x" * 40000 + b"\r\n\r\n"
        self.assertRegex(answer_to(long), b"^HTTP/1.1 431")

    def test_a_watch_talks_both_ways_with_a_message_in_each_chunk(self):
        connection = connect()

        def send(*pieces):
            for piece in pieces:
                connection.sendall(b"%x\r\n%s\r\n" % (len(piece), piece))

        connection.sendall(
            b"POST /v3/watch HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        send(b'{"create_request": {"key": "d2F0', b'Y2hlZA=="}', b"}\n")
        chunks = Chunks(connection)
        self.assertTrue(chunks.next()["result"]["created"])
        Grpc().put(b"watched", b"one").status()
        self.assertEqual(chunks.next()["result"]["events"][0]["kv"]["value"], "b25l")
        send(b'{"cancel_request": {}}')
        self.assertTrue(chunks.next()["result"]["canceled"])
        send(b'{"create_request": {"key": "YQ"}} {"cancel_request": {"watch_id": 1}}')
        self.assertTrue(chunks.next()["result"]["created"])
        self.assertTrue(chunks.next()["result"]["canceled"])
        send(b"")
        self.assertIsNone(chunks.next())
        connection.close()

    def test_hanging_up_ends_a_watch(self):
        with connect() as connection:
            connection.sendall(post("/v3/watch", b'{"create_request": {"key": "YQ"}}'))
            self.assertTrue(Chunks(connection).next()["result"]["created"])
        await_no_calls()


class Timeouts(unittest.TestCase):
    """With --read-timeout and --idle-timeout of a second or so."""

    def test_only_what_is_half_sent_or_idle_is_ended(self):
        silent, head, body = connect(), connect(), connect()
        head.sendall(b"GET /version HTTP/1.1\r\nHo")
        body.sendall(post("/v3/kv/range", b'{"key": "YQ=="}')[:-3])
        client, idle = Grpc(), Grpc()
        watch = client.watch(b"patient")
        unary = client.open(PUT).send(b"\0\0")
        stream = client.open(WATCH).send(watch_request(b"a")[:-1])
        self.assertEqual(idle.put(b"idle").status(), OK)

        self.assertEqual((unary.status(), stream.status()), (TIMED_OUT, TIMED_OUT))
        self.assertEqual((read_to_end(silent), read_to_end(head)), (b"", b""))
        self.assertRegex(read_to_end(body), b"(?s)^HTTP/1.1 503.*request timed out")
        self.assertIn(GOAWAY_FRAME, dict(idle.frames_to_end()))
        client.put(b"patient")
        self.assertEqual(len(watch.receive(etcd.WatchResponse).events), 1)


class Limits(unittest.TestCase):
    """With --max-connections=3, --max-calls=4 and --max-concurrent-streams=9."""

    def test_calls_and_connections(self):
        clients = [Grpc() for _ in range(3)]
        watches = [client.watch(b"a") for client in clients]
        self.assertEqual(clients[0].engine.remote_settings.max_concurrent_streams, 9)
        answer = answer_to(post("/v3/kv/range", b'{"key": "YQ=="}'))
        self.assertRegex(answer, b"^HTTP/1.1 429")
        self.assertEqual(json.loads(answer.split(b"\r\n")[-1])["message"], TOO_MANY[1])

        watches.append(clients[0].watch(b"a"))
        self.assertEqual(clients[0].put(b"b").status(), TOO_MANY)
        watches.pop().cancel()
        self.assertEqual(clients[0].put(b"b").status(), OK)


class Hoarding(unittest.TestCase):
    def test_half_sent_requests_share_a_budget(self):
        half = post("/v3/kv/put", b" " * 4000000)[:-1]
        connections = [connect() for _ in range(70)]
        for connection in connections:
            connection.sendall(half)
        refused, _, _ = select.select(connections, [], [], PATIENCE)
        self.assertRegex(refused[0].recv(1000), b"^HTTP/1.1 429")
        self.assertEqual(Grpc().put(b"small").status(), OK)
        for connection in connections:
            connection.close()
        await_no_calls()
        self.assertEqual(Grpc().put(b"large", b"x" * 1000000).status(), OK)

    def test_unread_replies_have_a_budget(self):
        client = Grpc()
        self.assertEqual(client.put(b"large", b"x" * 1500000).status(), OK)
        for _ in range(175):
            client.call(RANGE, etcd.RangeRequest(key=b"large")).reads = False
        await_no_calls()
        calls = [client.call(RANGE, etcd.RangeRequest(key=b"large")) for _ in range(30)]
        await_no_calls()
        self.assertEqual(calls[-1].status(), TIMED_OUT)
        self.assertEqual(client.put(b"small").status(), OK)

    def test_a_stream_that_is_not_read_gets_no_more_window(self):
        client, other = Grpc(), Grpc()
        call = client.watch(b"hoard")
        call.reads = False
        for _ in range(3):
            other.put(b"hoard", b"x" * 1500000).status()
        wait_until(lambda: metric("etcd_debugging_mvcc_slow_watcher_total"))

        def window():
            client.put(b"round trip").status()
            return client.engine.local_flow_control_window(call.stream)

        unknown_field = b"\x7a\x80\x80\x01" + bytes(2**14)
        call.send(framed(unknown_field) * 60)
        self.assertLess(window(), 2**17)
        call.resume_reading()
        wait_until(lambda: window() > 2**19)
        call.cancel()


class Stopping(unittest.TestCase):
    def test_a_write_in_progress_is_finished(self):
        writer, watcher = Grpc(), Grpc()
        watcher.watch(b"other")
        with database() as holder:
            holder.execute("SELECT etcdwatch.put('last', 'first')")
            writer.put(b"last", b"second")
            await_blocked_write()
            os.kill(int(os.environ["GATEWAY_PID"]), signal.SIGTERM)
            frames = writer.frames_to_end()
            self.assertIn(GOAWAY_FRAME, (kind for kind, _ in frames))
            self.assertIn(GOAWAY_FRAME, dict(watcher.frames_to_end()))
            self.assertRaises(ConnectionRefusedError, connect)
        reply = etcd.PutResponse.FromString(dict(frames)[DATA_FRAME][5:])
        with database() as reader:
            stored = "SELECT value, mod_revision FROM etcdwatch.get('last')"
            row = reader.execute(stored).fetchone()
        self.assertEqual(row, ("second", reply.header.revision))


class Crowd(unittest.TestCase):
    def test_2000_connections_with_10000_watchers_and_a_stalled_one(self):
        writer, stalled, observer = Grpc(), Grpc(), database()
        stalled.watch(b"flood").reads = False
        requests = b"".join(watch_request(b"news/%d" % number) for number in range(5))
        calls = [Grpc().open(WATCH).send(requests) for _ in range(2000)]
        for call in calls:
            for _ in range(5):
                self.assertTrue(call.receive(etcd.WatchResponse).created)
        print("before the flood:", peak_kilobytes())
        for _ in range(80):
            self.assertEqual(writer.put(b"flood", b"x" * 2**20).status(), OK)
        for number in range(5):
            writer.put(b"news/%d" % number).status()
        for call in calls:
            ids = {call.receive(etcd.WatchResponse).watch_id for _ in range(5)}
            self.assertEqual(ids, set(range(5)))

        print("at the end:", peak_kilobytes())
        others = "SELECT FROM pg_stat_activity WHERE backend_type = 'client backend'"
        print("connections:", observer.execute(others).rowcount - 1)


if __name__ == "__main__":
    unittest.main(warnings="ignore")
