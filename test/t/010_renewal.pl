# Renewal waits for nothing and writes nothing. The lease clock is moved by
# hand, so each stall lasts several times the ttl.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(require_absent_standby stall_at stop_ok waive_standby);
use EtcdwatchTest::Follower qw(changes_since);
use EtcdwatchTest::Load qw(run_load);
use EtcdwatchTest::Session qw(session);
use List::Util qw(uniq);
use Test::More;

my $node = start_node(
	'main',
	conf => 'autovacuum = off',
	init => { allows_streaming => 1 }
);
my ($db, $keeper, $writer) = map { session($node) } 1 .. 3;

my $lease = $db->query(q{SELECT lease_grant('1 minute')});
$db->query(
	"CREATE TABLE services (name text PRIMARY KEY, lease bigint, load int);
	 SELECT track('services', '/services/', lease_column => 'lease');
	 INSERT INTO services VALUES ('a', $lease, 0);
	 SELECT put('/key', '', $lease)"
);

sub renews_ok
{
	my ($while) = @_;
	my @ttls = map {
		$keeper->outcome(
			"SELECT FROM inject.advance_clock('20s');
			 SELECT lease_renew($lease);
			 SELECT lease_renew_many(ARRAY[$lease])"
		)
	} 1 .. 15;

	return is_deeply([ uniq(@ttls) ],
		['00:01:00'], "a lease is renewed for five times its ttl $while");
}

like($keeper->query("EXPLAIN (ANALYZE, WAL) SELECT put('/control', '')"),
	qr/WAL:/, 'EXPLAIN shows the WAL of a statement that writes');

# The first reader of a row may log hint bits, whatever it is reading for.
$keeper->query("SELECT lease_renew($lease)");
for my $call ("lease_renew($lease)", "lease_renew_many(ARRAY[$lease])")
{
	$keeper->query('BEGIN');
	unlike($keeper->query("EXPLAIN (ANALYZE, WAL) SELECT $call"),
		qr/WAL:/, 'renewal writes no WAL');
	is($keeper->query('SELECT pg_current_xact_id_if_assigned(); COMMIT'),
		'', '... and takes no transaction id');
}

for my $point (qw(commit-resolved commit-guarded commit-numbered commit-visible))
{
	stall_at($db, $point, $writer, "SELECT put('/$point', '', $lease)");
	renews_ok("while a writer of its keys stalls at $point");
	$db->query("SELECT inject.detach('$point')");
	$writer->finish;
}

$writer->query(q{BEGIN; SELECT get('/key', for_update => true); LOCK TABLE services});
renews_ok('while its keys and its table are locked');
$writer->query('ROLLBACK');

stall_at($db, 'commit-numbered', $writer, q{SELECT put('/unrelated', '')});
$keeper = session($node);
renews_ok('from a new connection, while the head is stalled');
$db->query(q{SELECT inject.detach('commit-numbered')});
$writer->finish;

my $start = $db->query('SELECT revision()');
require_absent_standby($node);
$writer->start('UPDATE services SET load = 1');
$db->await_sleep($writer, 'IPC');
renews_ok('while the synchronous standby is away');
is($db->query(changes_since($start) . '; SELECT load FROM services'),
	"\n0", 'a commit that waits for the standby shows neither event nor row');
waive_standby($node);
$writer->finish;
is(
	$db->query(changes_since($start) . '; SELECT load FROM services'),
	"put /services/a\n1",
	'... and then both'
);

is($db->query("SELECT count(*) FROM lease_keys($lease)"), 6, 'no key was lost on the way');
$db->query(q{SELECT inject.advance_clock('61s')});
$db->becomes(q{SELECT count(*) FROM range() WHERE lease IS NOT NULL},
	0, 'without renewal the same clock ends the lease');

# On the real clock: each renewal aims at the deadline of a 100 ms lease. A
# success promises a full ttl, and a refusal is final.
$db->query(<<'SQL');
CREATE TABLE races (renewed boolean, broken boolean);
CREATE PROCEDURE race(name text) LANGUAGE plpgsql AS $$
DECLARE
	id bigint := lease_grant('100 ms');
	began timestamptz;
	renewed boolean;
	present boolean;
BEGIN
	PERFORM put(name, '', id);
	COMMIT;
	PERFORM pg_sleep(0.092 + random() * 0.012);
	began := clock_timestamp();
	renewed := NOT EXISTS (SELECT FROM lease_renew_many(ARRAY[id]));
	PERFORM pg_sleep(0.05);
	present := EXISTS (SELECT FROM get(name));
	INSERT INTO races VALUES (renewed, CASE
		WHEN renewed THEN NOT present AND clock_timestamp() < began + '100 ms'
		ELSE NOT EXISTS (SELECT FROM lease_renew_many(ARRAY[id])) END);
END $$
SQL
run_load($node, q{CALL race('/race/' || :client_id)}, clients => 16, times => 6);
is($db->query('SELECT count(*), count(*) FILTER (WHERE broken) FROM races'),
	'96|0', 'a renewal at the deadline either wins in full or loses for good');
note 'renewals that won: ', $db->query('SELECT count(*) FROM races WHERE renewed');
$db->becomes(q{SELECT count(*) FROM range('/race/')}, 0, 'all of them expire');

stop_ok($node);

done_testing();
