# LISTEN and subscribe announce every change, and trouble with the
# notification queue harms no write and no lease.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(require_absent_standby stall_at stop_ok waive_standby);
use EtcdwatchTest::Follower qw(changes_since);
use EtcdwatchTest::Load qw(run_load);
use EtcdwatchTest::Session qw(session wait_until);
use List::Util qw(all any uniq);
use Test::More;

my $node = start_node('main', init => { allows_streaming => 1 });
my ($db, $listener) = map { session($node) } 1 .. 2;

# Returns all notifications up to the one that announces the newest revision.
sub await_announcement
{
	my ($channel, $revision) = @_;
	my @received;

	$revision //= $db->query('SELECT revision()');
	wait_until(
		"revision $revision on $channel",
		sub {
			push @received, $listener->notifications;
			return any { $_->{channel} eq $channel && $_->{payload} >= $revision } @received;
		}
	);
	return @received;
}

sub put_revision
{
	my ($key) = @_;

	$db->query("SELECT put('$key', 'secret')");
	return $db->query("SELECT mod_revision FROM get('$key')");
}

$listener->query('LISTEN etcdwatch');
my $revision = put_revision('/a');
my @received = await_announcement('etcdwatch');
is($received[-1]{payload}, $revision, 'the payload is the revision alone');

run_load(
	$node, q{SELECT put('/burst/' || :client_id, '')},
	clients => 4,
	times => 500
);
my @payloads = map { $_->{payload} } await_announcement('etcdwatch');
cmp_ok(scalar @payloads, '<', 2000, 'a burst is merged, and its end announced');
is_deeply(\@payloads, [ sort { $a <=> $b } @payloads ], 'payloads rise');

# A revision behind a stalled commit is not yet one that watch can reach.
my $stalled = session($node);
$revision = $db->query('SELECT revision()');
stall_at($db, 'commit-numbered', $stalled, q{SELECT put('/stalled', '')});
$db->query(q{SELECT put('/behind', ''); NOTIFY etcdwatch, '0'});
ok((all { $_->{payload} <= $revision } await_announcement('etcdwatch', 0)),
	'nothing is announced ahead of a stalled commit');
$db->query(q{SELECT inject.detach('commit-numbered')});
$stalled->finish;
cmp_ok((await_announcement('etcdwatch'))[-1]{payload}, '>', $revision, '... until it ends');

$db->query(q{SELECT subscribe('for a', '/sub/a/'); SELECT subscribe('for b', '/sub/b/')});
$listener->query('UNLISTEN *; LISTEN "for a"; LISTEN "for b"');
put_revision('/sub/other');
is_deeply([ uniq map { $_->{channel} } await_announcement('for a', put_revision('/sub/a/1')) ],
	['for a'], 'a subscription fires only for its prefix');

$db->query(q{SELECT unsubscribe('for a')});
put_revision('/sub/a/2');
is_deeply([ uniq map { $_->{channel} } await_announcement('for b', put_revision('/sub/b/1')) ],
	['for b'], 'unsubscribe silences it');

$db->query(q{SELECT subscribe('for a', prefixes => '{/sub/d/,/sub/c/,/sub/c/1}')});
ok(await_announcement('for a', put_revision("/sub/$_/1")), 'each of several prefixes fires')
  for qw(c d);
is(
	$db->query(q{SELECT string_agg(prefix, ' ') FROM subscriptions WHERE channel = 'for a'}),
	'/sub/c/ /sub/c/1 /sub/d/',
	'... and has a row in the view'
);

$node->append_conf('postgresql.conf', 'etcdwatch.log_size = 64kB');
my $has_small_queue = $node->pg_version >= 17;
$node->append_conf('postgresql.conf', 'max_notify_queue_pages = 64')
  if $has_small_queue;
$node->restart;
($db, $listener) = map { session($node) } 1 .. 2;
$listener->query('LISTEN "for b"');
ok(await_announcement('for b', put_revision('/sub/b/2')), 'a subscription outlasts a restart');

$db->query(
	q{SELECT put('/bulk/' || i, repeat('x', 100)) FROM generate_series(1, 3000) AS i
	  UNION ALL SELECT put('/sub/b/3', '')}
);
ok(await_announcement('for b'), 'it fires for a revision that is larger than the log');

# Writes, a lease's expiry and their events must not depend on NOTIFY.
sub unharmed_ok
{
	my ($trouble) = @_;
	my $start = $db->query('SELECT revision()');

	$db->query(
		q{SELECT put('/leased', '', lease_grant('1 hour'));
		  SELECT put('/plain', '');
		  SELECT inject.advance_clock('2 hours')}
	);
	$db->becomes(
		changes_since($start),
		'put /leased; put /plain; delete /leased',
		"writes commit and leases expire while $trouble"
	);
	return;
}

$listener->query('UNLISTEN *; LISTEN etcdwatch');
my $sleeper = session($node);
$sleeper->query('LISTEN etcdwatch; BEGIN; SELECT 1');
run_load(
	$node, q{SELECT put('/burst/' || :client_id, '')},
	clients => 4,
	times => 250
);
unharmed_ok('a listener never reads');
ok(await_announcement('etcdwatch'), 'other listeners still hear of them');

SKIP:
{
	skip 'the queue holds 8 GB before PostgreSQL 17', 3 if !$has_small_queue;

	my $flood = q{SELECT pg_notify('flood', repeat('x', 7000))};
	my $outcome;
	$outcome = $db->outcome($flood) for 1 .. 100;
	is($outcome, '54000', 'others have filled the queue');
	unharmed_ok('the queue is full');
	$sleeper->query('COMMIT');
	ok(await_announcement('etcdwatch'), 'the newest revision is announced once it drains');
}
$sleeper->disconnect;

# A NOTIFY that waits for a standby keeps every other NOTIFY waiting.
$db->query('ALTER SYSTEM SET synchronous_commit = local; SET synchronous_commit = local');
require_absent_standby($node);
my $notifier = session($node);
$notifier->start('SET synchronous_commit = on; BEGIN; CREATE TABLE t (); NOTIFY other; COMMIT');
$db->await_sleep($notifier, 'IPC');
unharmed_ok('another NOTIFY is stuck in its commit');
waive_standby($node);
ok(await_announcement('etcdwatch'), 'they are announced afterwards');

stop_ok($node);

done_testing();
