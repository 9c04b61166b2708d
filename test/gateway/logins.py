"""etcd's users as PostgreSQL's roles."""

import pathlib

import grpc

from cases import ask, run, same, sql, wait_until
from etcd_api import Server, prefix, refusal

anyone = Server(ask("gateway"))

FAILED = (
    "INVALID_ARGUMENT",
    "etcdserver: authentication failed, invalid user ID or password",
)
DENIED = ("PERMISSION_DENIED", "etcdserver: permission denied")
INVALID = ("UNAUTHENTICATED", "etcdserver: invalid auth token")


def log_in(name, password, server=anyone):
    token = server.call("Auth.Authenticate", name=name, password=password).token
    return Server(server.address, [("token", token)])


def create_user(name):
    sql(f"CREATE ROLE {name} LOGIN PASSWORD 'secret of {name}'")
    sql("SELECT etcdwatch.grant_prefix(%s, %s, 'write')", name, f"/{name}/")
    return log_in(name, f"secret of {name}")


def with_certificate(name):
    folder = pathlib.Path(ask("certificates"))
    files = ("ca.crt", f"{name}.key", f"{name}.crt")
    credentials = grpc.ssl_channel_credentials(
        *((folder / f).read_bytes() for f in files)
    )
    return Server(ask("gateway with TLS"), credentials=credentials)


def is_refused(server, key):
    return server.begin("KV.Range", key=key).exception() is not None


def test_nobody_gets_in_without_a_token():
    same(
        refusal(anyone.put, b"/a"),
        ("INVALID_ARGUMENT", "etcdserver: user name is empty"),
    )
    guesser = Server(anyone.address, [("token", "0" * 32)])
    same(refusal(guesser.values, key=b"/a"), INVALID)
    same(refusal(guesser.grant), INVALID)
    reason = guesser.stream("Watch.Watch").create(key=b"/a").cancel_reason
    same(reason, f"rpc error: code = Unauthenticated desc = {INVALID[1]}")
    same(anyone.call("Auth.AuthStatus").enabled, True)
    same(len(anyone.call("Cluster.MemberList").members), 1)


def test_only_a_password_that_the_server_has_checked_counts():
    long = "l" * 63
    sql(
        f"CREATE ROLE {long} LOGIN PASSWORD 'p'; CREATE ROLE trusted LOGIN PASSWORD 'p'"
    )
    sql("""CREATE ROLE "o'd d=b" LOGIN PASSWORD 'a ''b'' \\c'""")
    log_in(long, "p")
    log_in("o'd d=b", "a 'b' \\c")
    for name, password in [
        (long, "wrong"),
        (long + "l", "p"),
        ("trusted", "p"),
        ("missing", "p"),
        ("gateway", ""),
        ("", "secret of gateway"),
    ]:
        same((name, refusal(log_in, name, password)), (name, FAILED))


def test_each_request_runs_as_its_own_role():
    alice, bob = create_user("alice"), create_user("bob")
    watch = alice.watch(**prefix(b"/alice/"))
    lease = alice.grant()
    alice.put(b"/alice/a", lease=lease)
    same(watch.keys(1), [b"/alice/a"])
    same(sql("SELECT owner::text FROM etcdwatch.leases WHERE id = %s", lease), "alice")
    same(refusal(bob.values, key=b"/alice/a"), DENIED)
    same(refusal(bob.put, b"/alice/a"), DENIED)
    same(refusal(bob.call, "Lease.LeaseRevoke", ID=lease), DENIED)
    same(refusal(bob.call, "KV.Compact", revision=1), DENIED)
    assert bob.stream("Watch.Watch").create(key=b"/alice/a").canceled

    bearer = Server(
        anyone.address, [("authorization", "Bearer " + alice.metadata[0][1])]
    )
    same(bearer.values(key=b"/alice/a"), [b"v"])


def test_a_revoked_grant_ends_its_watches():
    watch = create_user("carol").watch(**prefix(b"/carol/"))
    sql("SELECT etcdwatch.revoke_prefix('carol', '/carol/')")
    sql("SELECT etcdwatch.put('/carol/a', 'unseen')")
    assert watch.next().cancel_reason.endswith(DENIED[1])


def test_a_role_that_is_dropped_or_barred_loses_its_watches_and_tokens():
    sql("SELECT etcdwatch.grant_prefix('public', '/open/', 'read')")
    users = [create_user("dave"), create_user("erin")]
    watches = [user.watch(**prefix(b"/open/")) for user in users]
    sql("SELECT etcdwatch.revoke_prefix('dave', '/dave/')")
    sql("DROP ROLE dave; ALTER ROLE erin NOLOGIN")
    for user, watch in zip(users, watches):
        assert watch.next().cancel_reason.endswith(DENIED[1])
        same(refusal(user.values, key=b"/open/a"), INVALID)


def test_a_token_expires():
    user = log_in("alice", "secret of alice", Server(ask("gateway with short tokens")))
    wait_until(lambda: is_refused(user, b"/alice/a"))
    same(refusal(user.values, key=b"/alice/a"), INVALID)


def test_a_certificate_stands_for_a_role_that_the_gateway_belongs_to():
    same(refusal(with_certificate("alice").values, key=b"/alice/a"), DENIED)
    same(refusal(with_certificate("none").values, key=b"/open/a"), DENIED)
    sql("GRANT alice TO gateway")
    alice = with_certificate("alice")
    watch = alice.watch(**prefix(b"/alice/"))
    same(alice.values(key=b"/alice/a"), [b"v"])
    same(refusal(alice.values, key=b"/gateway/a"), DENIED)
    sql("REVOKE alice FROM gateway")
    assert watch.next().cancel_reason.endswith(DENIED[1])


run(globals())
