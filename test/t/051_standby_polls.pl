# Long polls on a standby do not hold up replay.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Session qw(session);
use Test::More;

my $primary = start_node(
	'primary',
	init => { allows_streaming => 1 },
	conf => "max_standby_streaming_delay = -1\nautovacuum = off"
);
my $db = session($primary);

$db->query(
	q{CREATE TABLE busy AS SELECT 0 AS n; SELECT put('/a', '');
	  SELECT put('/large', string_agg(md5(i::text), '')) FROM generate_series(1, 5000) i;
	  CREATE FUNCTION counted() RETURNS bigint STABLE LANGUAGE plpgsql
	      AS 'BEGIN RETURN (SELECT count(*) FROM busy); END';
	  CREATE FUNCTION poll() RETURNS bigint STABLE LANGUAGE plpgsql
	      AS $$BEGIN RETURN (SELECT count(*) FROM watch('/a', revision(), '1 hour')); END$$}
);
my $standby = start_standby($primary);
my ($reader, $watcher) = map { session($standby) } 1 .. 2;

my $POLL = q{watch('/a', revision(), '1 hour')};
my $HOLDS_SNAPSHOT =
  'SELECT backend_xmin IS NOT NULL FROM pg_stat_activity WHERE pid = ' . $watcher->pid;

sub start_poll
{
	my ($sql) = @_;

	$watcher->start($sql);
	$reader->await_sleep($watcher);
	return;
}

# The new snapshot serves the rest of the statement.
start_poll("SELECT type, counted() FROM $POLL");
is($reader->query($HOLDS_SNAPSHOT), 'f', 'a poll sleeps without a snapshot');
$db->query(q{UPDATE busy SET n = 1; SELECT put('/a', '')});
is($watcher->finish, "put|1\nprogress|1", '... and its statement goes on afterwards');

start_poll("BEGIN; SAVEPOINT s; SELECT * FROM $POLL");
$reader->query('SELECT pg_cancel_backend(' . $watcher->pid . ')');
is($watcher->finish, '57014', 'it can be cancelled meanwhile');
is($watcher->outcome('ROLLBACK TO s; SELECT counted(); COMMIT'), 1, '... without harm');

my %needs_snapshot = (
	'a join' => "SELECT count(*) FROM $POLL, busy",
	'a value that is still in TOAST' => q{SELECT count(g.value)
		FROM get('/large') AS g, watch('/a', revision() + 0 * g.version, '1 hour')},
	'a stable function' => 'SELECT poll()',
	'REPEATABLE READ' => "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM $POLL; END",
	'an open cursor' => "BEGIN; DECLARE c CURSOR FOR TABLE busy; SELECT count(*) FROM $POLL; END",
);
for my $what (sort keys %needs_snapshot)
{
	start_poll($needs_snapshot{$what});
	is($reader->query($HOLDS_SNAPSHOT), 't', "$what keeps the snapshot");
	$db->query(q{UPDATE busy SET n = n + 1; VACUUM busy; SELECT put('/a', '')});
	is($watcher->finish, 1, '... and the poll gives way to replay');
	$primary->wait_for_catchup($standby);
}

stop_ok($_) for $standby, $primary;

done_testing();
