# Reloads, subscriptions and standbys do not stall the worker, and leases cost
# the WAL and a standby no more than they must.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(backend_pid require_absent_standby stop_ok waive_standby);
use EtcdwatchTest::Session qw(session wait_until);
use List::Util qw(any);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	'main',
	init => { allows_streaming => 1, extra => ['--data-checksums'] },
	conf => 'autovacuum = off'
);
my ($db, $listener) = map { session($node) } 1 .. 2;

# Runs a write, and tests that a channel announces it. Returns all that arrived.
sub announces
{
	my ($sql, $channel, $name) = @_;
	my @received;

	$db->query($sql);
	my $revision = $db->query('SELECT revision()');
	wait_until(
		$name,
		sub {
			push @received, $listener->notifications;
			return any { $_->{channel} eq $channel && $_->{payload} >= $revision } @received;
		}
	);
	pass($name);
	return @received;
}

# The records that these statements write, as pg_waldump shows them.
sub wal_of
{
	my ($sql) = @_;
	my $start = $db->query('SELECT pg_current_wal_insert_lsn()');

	$db->query($sql);
	my $end = $db->query('SELECT pg_current_wal_flush_lsn()');
	my ($records) = run_command(
		[ $node->installed_command('pg_waldump'), '-p', $node->data_dir, '-s', $start, '-e', $end ]
	);
	return split /\n/, $records;
}

sub test_reload
{
	$db->query(q{SELECT lease_grant('1 hour')});
	my $launcher = backend_pid($db, 'etcdwatch launcher');
	my $await_round = sub {
		my ($cause) = @_;
		my $seen = $db->query('SELECT worker_seen_at FROM status');

		$cause->();
		$db->await(
			"SELECT worker_seen_at > '$seen' AND wait_event_type = 'Extension'
			 FROM status JOIN pg_stat_activity ON pid = worker_pid"
		);
	};

	backend_pid($db, 'etcdwatch worker');
	kill 'STOP', $launcher;
	$await_round->(sub { $db->query('SELECT pg_reload_conf()') });
	$await_round->(sub { kill 'CONT', $launcher });
	announces(q{SELECT put('/a', '', lease_grant('100 ms'))}, 'etcdwatch', 'a put is announced');
	$db->becomes(q{SELECT key FROM get('/a')}, '', 'and its lease ends');
	return;
}

# Reading the new subscription sets a hint bit, which checksums put in the WAL.
sub test_absent_standby
{
	require_absent_standby($node);
	$db->query(
		q{SET synchronous_commit = local; SELECT subscribe('unread', '/unread'); CHECKPOINT});
	announces(q{SELECT put('/local', '')}, 'etcdwatch', 'a local commit is announced');
	is($db->outcome(q{SET lock_timeout = '1 min'; NOTIFY other}), '', 'others can notify');
	waive_standby($node);
	return;
}

sub test_many_subscriptions
{
	$db->query(
		q{SELECT count(subscribe('crowd' || n, '/crowd/')) FROM generate_series(1, 2000) n;
		  SELECT subscribe('inside', '/crowd/5000'), subscribe('last', '/crowd0')}
	);
	$listener->query('LISTEN crowd1; LISTEN inside; LISTEN last');
	for my $channel (qw(crowd1 inside last))
	{
		announces(
			q{SELECT count(put('/crowd/' || n, '')), put('/crowd0', '')
			  FROM generate_series(1, 5000) n},
			$channel, "a large revision reaches the channel $channel"
		);
	}

	$db->query(q{SELECT count(put('/crowd/x' || n, '')) FROM generate_series(1, 25000) n});
	my @received = announces(q{SELECT put('/crowd0', '')}, 'last', 'so does the next one');
	is(scalar(grep { $_->{channel} eq 'crowd1' } @received),
		1, 'without the large one being read through, and announced for each part');
	return;
}

sub test_subscription_limit
{
	my $other = session($node);
	my $thousands = sub {
		my ($name, $count) = @_;
		return "SELECT count(subscribe('$name' || n, prefixes => ARRAY(
		          SELECT '/many/' || generate_series(1, 1000)))) FROM generate_series(1, $count) n";
	};

	$db->query(q{CREATE ROLE eager; SELECT grant_prefix('eager', '/many/', 'read')});
	$_->query('SET ROLE eager') for $db, $other;
	is($other->outcome('BEGIN; ' . $thousands->('open', 6)), 6, 'a role subscribes');
	is($db->outcome($thousands->('a', 5)), '54000', 'up to a limit, committed or not');
	is(
		$db->outcome(
			q{SELECT count(subscribe('b' || n, '/many/')) FROM generate_series(1, 4001) n}),
		'54000',
		'... also one prefix at a time'
	);
	$other->query('COMMIT');
	is($db->outcome($thousands->('a', 4)), 4, 'it can reach the limit');
	is($db->outcome($thousands->('a', 4)), 4, '... and replace channels there');
	$db->query('RESET ROLE');
	is($db->outcome($thousands->('c', 1)), 1, 'other roles have their own');
	return;
}

sub test_wal
{
	my @commits = grep { /desc: COMMIT/ }
	  wal_of(q{SET synchronous_commit = off; SELECT lease_grant('5 minutes', 1)});

	ok(scalar @commits, 'an asynchronous grant is flushed');
	is(scalar(grep { /; sync/ } @commits), 0, 'without making standbys flush their control file');
	is($db->query('SHOW synchronous_commit'), 'off', 'and the setting stays');

	my @updates = grep { /desc: (?:HOT_)?UPDATE/ }
	  wal_of('SELECT count(lease_renew(1)) FROM generate_series(1, 1000)');
	cmp_ok(scalar @updates, '<', 10, 'many renewals in a transaction are stored as one');
	return;
}

$listener->query('LISTEN etcdwatch');
subtest 'a reload that the launcher sees last' => \&test_reload;
subtest 'a synchronous standby that is away' => \&test_absent_standby;
subtest 'many subscriptions of one prefix' => \&test_many_subscriptions;
subtest 'the subscriptions of one role' => \&test_subscription_limit;
subtest 'what leases write' => \&test_wal;

stop_ok($node);

done_testing();
