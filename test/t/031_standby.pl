# A hot standby serves a complete prefix of the primary's history, and carries
# on when it is promoted.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stall_at stop_ok);
use EtcdwatchTest::Follower qw(changes_since follower keys_of);
use EtcdwatchTest::Load qw(start_load);
use EtcdwatchTest::Session qw(session session_in_new_database wait_until);
use Test::More;

my $primary = start_node(
	'primary',
	init => { allows_streaming => 1 },
	conf => "etcdwatch.max_databases = 2\nmax_standby_streaming_delay = -1"
);
my $db = session($primary);

$db->query(
	q{CREATE TABLE members (name text PRIMARY KEY, lease bigint);
	  SELECT track('members', '/members/', lease_column => 'lease');
	  SELECT put('/a', '1')}
);
my $standby = start_standby($primary);
my ($reader, $watcher) = map { session($standby) } 1 .. 2;

sub await_replay
{
	my $lsn = $db->query('SELECT pg_current_wal_flush_lsn()');

	$reader->await("SELECT pg_last_wal_replay_lsn() >= '$lsn'");
	return;
}

sub pause_replay
{
	$reader->query('SELECT pg_wal_replay_pause()');
	$reader->await(q{SELECT pg_get_wal_replay_pause_state() = 'paused'});
	return;
}

my $lease = $db->query(q{SELECT lease_grant('1 minute')});
my $token = $db->query("SELECT try_lock('/lock', $lease)");
$db->query("INSERT INTO members VALUES ('m', $lease)");
await_replay();
for my $read (
	'revision()', q{get('/a')},
	'range()', q{watch('', 0, with_prev => true)},
	q{holder('/lock')}, "lease_keys($lease)",
	'compacted_revision()', 'revision_time(revision())',
	'verify()', 'tracked'
  )
{
	is(
		$reader->outcome("SELECT * FROM $read"),
		$db->query("SELECT * FROM $read"),
		"$read is the same on the standby"
	);
}
is(
	$reader->outcome('SELECT revision FROM status; SELECT id FROM leases'),
	$db->query('SELECT revision()') . "\n$lease",
	'the views work there'
);

for my $write (
	q{SELECT put('/a', '')},
	q{SELECT delete('/none')},
	q{SELECT put_if('/a', '', 0)},
	q{SELECT get('/a', for_update => true)},
	'SELECT compact(1)',
	q{SELECT subscribe('c', '/')},
	q{SELECT lease_grant('10')},
	"SELECT lease_renew($lease)",
	"SELECT lease_renew_many('{$lease}')",
	"SELECT lease_revoke($lease)",
	"SELECT try_lock('/lock', $lease)",
	"CALL lock('/lock', $lease)",
	"SELECT unlock('/lock', $lease)",
	q{SELECT untrack('members')}
  )
{
	is($reader->outcome($write), '25006', 'refused: ' . $write =~ s/$lease/lease/r);
}

my $cursor = $reader->query('SELECT revision()');
$watcher->start("SELECT key FROM watch('/b', $cursor, '1 hour') WHERE type = 'put'");
$reader->await_sleep($watcher);
$db->query(q{SELECT put('/other', ''); SELECT put('/b', '')});
is($watcher->finish, '/b', 'a long poll is woken by replay');

$db->query(q{CREATE ROLE guest; SELECT grant_prefix('guest', '/a', 'read')});
await_replay();
my $AS_GUEST = q{SET ROLE guest; SELECT key FROM get('/a'); RESET ROLE};
is($reader->outcome($AS_GUEST), '/a', 'a grant reaches the standby');
$db->query(q{SELECT revoke_prefix('guest', '/a')});
await_replay();
is($reader->outcome($AS_GUEST), '42501', 'so does its revoke');

pause_replay();
$cursor = $db->query(q{SELECT FROM put('/c', '1'); SELECT revision()});
is($reader->outcome("SELECT * FROM $_"),
	'WL002', 'a revision that is not yet replayed is in the future')
  for "watch('', $cursor)", "range('', $cursor)";
$watcher->start("SELECT value FROM watch('/c', $cursor, '1 hour') WHERE type = 'put'");
$reader->await_sleep($watcher);
$db->query(q{SELECT put('/c', '2')});
$reader->query('SELECT pg_wal_replay_resume()');
is($watcher->finish, '2', '... and a long poll waits for it');

# Commit records reach the standby out of revision order.
my $stalled = session($primary);
for my $ending ('commits', 'aborts')
{
	$cursor = $db->query('SELECT revision()');
	stall_at($db, 'commit-numbered', $stalled, q{SELECT put('/first', '')});
	$db->query(q{SELECT put('/second', '')});
	await_replay();
	is($reader->query(changes_since($cursor) . '; SELECT revision()'),
		"\n$cursor", 'a revision is hidden while an earlier one is undecided');
	if ($ending eq 'aborts')
	{
		$db->query('SELECT pg_cancel_backend(' . $stalled->pid . ')');
		$stalled->finish;
	}
	$db->query(q{SELECT inject.detach('commit-numbered')});
	$reader->becomes(
		changes_since($cursor),
		($ending eq 'commits' ? 'put /first; ' : '') . 'put /second',
		"... and shows when that one $ending, with no further write"
	);
	$stalled->finish if $ending eq 'commits';
}

$db->query(q{SELECT inject.attach('commit-numbered', 'delay')});
my $writers = start_load($primary, <<'SQL', clients => 6);
\set key random(1, 40)
SELECT put('/k/' || :key, :key || ' ' || random());
SQL
$reader->await(q{SELECT count(*) > 20 FROM range('/k/')});
my $follower = follower($reader, '/k/', 5);
while ($follower->events < 1000)
{
	$follower->move_to($reader)->step(q{timeout => '1s'}) for 1 .. 5;
	$follower->move_to($db)->step;
	$reader->await('SELECT revision() >= ' . $follower->revision);
}
$writers->stop;
await_replay();
is(
	$follower->move_to($reader)->catch_up->contents,
	keys_of($db, '/k/'),
	'a cursor moves between the servers under load'
);

$db->query("SELECT compact($cursor + 1)");
await_replay();
is($reader->outcome(changes_since($cursor)), 'WL001', 'compaction reaches the standby');

$db->query("SELECT lease_renew($lease)");
$primary->restart;
$db = session($primary);
$cursor = $follower->revision;
$db->query(q{SELECT put('/restarted', '')});
$reader->becomes(
	changes_since($cursor),
	'put /restarted',
	'cursors outlast a restart of the primary'
);

my $other = session_in_new_database($primary, 'other');
$other->query(q{SELECT put('/old', '')});
await_replay();
my $other_reader = session($standby, 'other');
my $dropped = $other_reader->query('SELECT revision()');
$other->query(
	q{DROP EXTENSION etcdwatch CASCADE; CREATE EXTENSION etcdwatch; SELECT put('/new', '')});
await_replay();
is($other_reader->query('SELECT key FROM range()'),
	'/new', 'the standby follows a re-created extension');
is($other_reader->outcome(changes_since($dropped)),
	'WL001', '... and refuses cursors of the old one');

$_->disconnect for $other, $other_reader;
$db->query('DROP DATABASE other');
session_in_new_database($primary, 'third')->query(q{SELECT put('/third', '')});
await_replay();
is(session($standby, 'third')->outcome('SELECT key FROM range()'),
	'/third', "a dropped database does not count towards the standby's max_databases");

# Failover to a standby that lacks the newest commits, and has one with a gap below it.
my $kept = $db->query("SELECT FROM lease_renew($lease); SELECT revision()");
$stalled = session($primary);
stall_at($db, 'commit-numbered', $stalled, q{SELECT put('/gap', '')});
$db->query(q{SELECT put('/survivor', '')});
await_replay();
$reader->query(q{ALTER SYSTEM SET primary_conninfo = ''; SELECT pg_reload_conf()});
$reader->await('SELECT count(*) = 0 FROM pg_stat_wal_receiver');
$db->query(q{SELECT inject.detach('commit-numbered')});
$stalled->finish;
my $gap = $db->query(q{SELECT mod_revision FROM get('/gap')});
my $lost_lease = $db->query(q{SELECT lease_grant('1 hour')});
my $lost_token = $db->query("SELECT try_lock('/lost', $lost_lease)");
my $lost = $db->query('SELECT revision()');

$watcher->start("SELECT key FROM watch('', $kept, '1 hour') WHERE type = 'put'");
$reader->await_sleep($watcher);
$reader->query('SELECT pg_promote(false)');
like($watcher->finish, qr{^(/survivor)?\z}, 'a long poll goes through a promotion');
$reader->await('SELECT NOT pg_is_in_recovery()');

is($reader->outcome(changes_since($lost)), 'WL001', 'a cursor into lost commits is refused');
$reader->query(q{SELECT put('/promoted', '')});
is($reader->outcome(changes_since($_)), 'WL001', '... after new writes too') for $gap, $lost;
is($reader->query(changes_since($kept)), 'put /survivor; put /promoted', 'an older cursor goes on');
is($reader->query("SELECT lease_renew($lease), fence('/lock', $token)"),
	'00:01:00|t', 'a replicated lease and its lock go on');
is($reader->outcome("SELECT lease_renew($lost_lease)"), 'WL003', 'a lost lease is gone');
cmp_ok($reader->query(q{SELECT try_lock('/lost', lease_grant('1 hour'))}),
	'>', $lost_token, 'its lock goes to a higher token');
is($reader->outcome("SELECT fence('/lost', $lost_token)"),
	'WL004', '... and fences the old one out');

$reader->query(q{LISTEN etcdwatch; SELECT inject.advance_clock('2 minutes')});
$reader->becomes('SELECT count(*) FROM members', 0, 'leases expire on the new primary');
wait_until('a notification', sub { scalar(() = $reader->notifications) });

stop_ok($_) for $primary, $standby;

done_testing();
