# Users' triggers and large leases run apart from the worker, and hold up no other
# lease, whether the server has many worker slots, two, or one.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Session qw(session session_in_new_database);
use Test::More;

my $node = start_node('main', conf => 'max_logical_replication_workers = 0');
my ($db, $blocker);

my $RUN_OUT = q{SELECT inject.advance_clock('2 hours')};
my $TABLES = <<'SQL';
CREATE TABLE stuck (id int PRIMARY KEY, lease bigint);
CREATE TABLE free (LIKE stuck INCLUDING ALL);
CREATE TABLE locked (LIKE stuck INCLUDING ALL);
CREATE SEQUENCE entered;
SELECT track(name::regclass, lease_column => 'lease') FROM unnest('{stuck,free,locked}'::text[]) name;

CREATE FUNCTION persist() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
		PERFORM nextval('entered'), inject.alarm_at_exit();
	LOOP
		BEGIN
			PERFORM pg_sleep(3600);
		EXCEPTION WHEN query_canceled THEN
		END;
	END LOOP;
END $$;
CREATE TRIGGER persist BEFORE DELETE ON stuck FOR EACH ROW WHEN (OLD.id = 1)
	EXECUTE FUNCTION persist();
SQL

# Has a lease with a plain key and one with a row run out, and tests that they end.
sub others_end
{
	my ($table, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$db->query(
		"SELECT put('/free', '', lease_grant('1 hour'));
		 INSERT INTO $table VALUES (0, lease_grant('1 hour')); $RUN_OUT"
	);
	return $db->becomes(
		"SELECT key FROM get('/free') UNION ALL SELECT '' || id FROM $table WHERE id = 0",
		'', $name);
}

sub begin_stuck_trigger
{
	my ($session) = @_;

	$session->query(
		"SELECT setval('entered', 1), try_lock('/lock', lease_grant('1 hour', 1));
		 INSERT INTO stuck VALUES (1, 1); $RUN_OUT"
	);
	$session->await('SELECT last_value > 1 FROM entered');
	return;
}

sub test_trigger_that_ignores_cancels
{
	begin_stuck_trigger($db);
	others_end('free', 'leases with keys, and with rows of another table, end');
	others_end('stuck', 'so do others of its table');
	$db->becomes(
		'SELECT last_error FROM leases WHERE id = 1',
		'deleting its rows took too long',
		'the lease shows why it stays'
	);
	$db->becomes(q{SELECT token FROM holder('/lock')}, '', 'and gives up its lock');

	$db->query("ALTER TABLE stuck DISABLE TRIGGER persist");
	$db->await(q{SELECT NOT EXISTS (TABLE leases) FROM inject.advance_clock('1 hour') AS moved});
	$db->query('ALTER TABLE stuck ENABLE TRIGGER persist');
	return;
}

sub test_locked_table
{
	my $start = $db->query(
		q{INSERT INTO locked SELECT i, lease_grant('1 hour') FROM generate_series(1, 1500) i;
		  SELECT FROM try_lock('/lock', (SELECT lease FROM locked WHERE id = 1500));
		  SELECT revision()}
	);

	$blocker->query('BEGIN; CREATE INDEX ON locked (lease)');
	$db->query($RUN_OUT);
	others_end('free', 'other leases end');
	$db->await(q{SELECT NOT EXISTS (SELECT holder('/lock')) FROM inject.advance_clock('1 min')});
	$blocker->query('ROLLBACK');
	$db->becomes('SELECT count(*) FROM leases', 0, 'and its own once it is free');
	cmp_ok(
		$db->query(
			"SELECT count(DISTINCT revision) FROM watch('/public/locked/', $start, max_events => 9999)"
		),
		'<', 100,
		'in groups, not one by one'
	);
	return;
}

# Holds a reaper before it touches a lease with 12,000 keys.
sub begin_large_lease
{
	$db->query(
		qq{SELECT count(put('/large/' || i, '', lease))
		   FROM lease_grant('1 hour') lease, generate_series(1, 12000) i;
		   SELECT inject.attach('reaper-attempt', 'wait', times => 1); $RUN_OUT}
	);
	$db->await(q{SELECT count(*) = 1 FROM inject.waiting('reaper-attempt')});
	return;
}

sub test_large_lease
{
	begin_large_lease();
	others_end('free', 'other leases end meanwhile');
	$db->query(q{SELECT inject.detach('reaper-attempt')});
	$db->await(q{SELECT NOT EXISTS (TABLE leases) FROM inject.advance_clock('1 hour') AS moved});
	is($db->query(q{SELECT count(*) FROM range('/large/')}), 0, 'then all its keys go');
	return;
}

sub test_large_lease_whole
{
	begin_large_lease();
	my $start = $db->query('SELECT revision()');

	$db->query(q{SELECT inject.detach('reaper-attempt')});
	$db->await('SELECT NOT EXISTS (TABLE leases)');
	is(
		$db->query(
			"SELECT count(*), count(DISTINCT revision) FROM watch('/large/', $start, max_events => 99999)
			 WHERE type = 'delete'"
		),
		'12000|1',
		'goes in one revision'
	);
	return;
}

# The crowd fills several batches.
sub test_crowd
{
	$db->query(
		q{SELECT count(put('/crowd/' || i, '', lease_grant('1 hour'))) FROM generate_series(1, 5000) i;
		  SELECT put('/lone', '', lease_grant('90 minutes'))}
	);
	my $start = $db->query('SELECT revision()');

	$db->query($RUN_OUT);
	$db->await('SELECT NOT EXISTS (TABLE leases)');
	is(
		$db->query(
			"SELECT min(revision) = min(revision) FILTER (WHERE key = '/lone')
			 FROM watch('', $start, max_events => 9999)"
		),
		't',
		'a lease that runs out after it ends in the first batch'
	);
	return;
}

sub test_drop_database
{
	my $doomed = session_in_new_database($node, 'doomed');

	$doomed->query($TABLES);
	begin_stuck_trigger($doomed);
	$doomed->disconnect;
	is($db->outcome('DROP DATABASE doomed'), '', 'does not keep its database from being dropped');
	return;
}

sub connect_sessions
{
	($db, $blocker) = map { session($node) } 1 .. 2;
	return;
}

connect_sessions();
$db->query($TABLES);
subtest 'a large lease that nothing hurries' => \&test_large_lease_whole;
subtest 'a crowd of leases' => \&test_crowd;
subtest 'a trigger that never returns' => \&test_drop_database;

for my $slots (4, 2, 1)
{
	$node->append_conf('postgresql.conf', 'max_worker_processes = ' . ($slots + 1));
	$node->restart;
	connect_sessions();
	subtest "$slots slots: a trigger that ignores cancels" => \&test_trigger_that_ignores_cancels;
	subtest "$slots slots: a large lease" => \&test_large_lease;
	subtest "$slots slots: many leases of a locked table" => \&test_locked_table if $slots != 2;
}

stop_ok($node);

done_testing();
