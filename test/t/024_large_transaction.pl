# A transaction far larger than work_mem is one revision, holds back no other
# writer's events, and can be watched in pieces.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(changes_since follower);
use EtcdwatchTest::Session qw(session wait_until);
use List::Util qw(max);
use Test::More;

my $ROWS = 100_000;
my $node = start_node('main', conf => 'work_mem = 256kB');
my ($db, $bulk) = map { session($node) } 1 .. 2;

$db->query(q{CREATE TABLE big (id int PRIMARY KEY, n int); SELECT track('big', '/big/')});
my $start = $db->query('SELECT revision()');

$bulk->query(
	"BEGIN;
	 INSERT INTO big SELECT i, 0 FROM generate_series(1, $ROWS) AS i;
	 SAVEPOINT undone;
	 DELETE FROM big WHERE id % 10 = 0;
	 ROLLBACK TO undone"
);

# While the history grows under the commit, other writers go on, and are read.
my $SIZE = q{SELECT sum(pg_relation_size(oid)) FROM pg_class
			 WHERE relnamespace = 'etcdwatch'::regnamespace AND relkind = 'm'};
my $size_before = $db->query($SIZE);
my $follower = follower($db, '/small/');

$db->query("SELECT inject.attach('commit-numbered', 'wait', " . $bulk->pid . ')');
$bulk->start('COMMIT');
my $overtook = 0;
wait_until(
	'the large commit to be numbered',
	sub {
		my $grown = $db->query($SIZE) > $size_before + 1_000_000;

		$db->query(q{SELECT put('/small/key', '')});
		my $seen = $follower->events;
		return 1 if $db->query(q{SELECT inject.waiting('commit-numbered')});
		$follower->step;
		$overtook++ if $grown && $follower->events > $seen;
		return 0;
	}
);
$db->query(q{SELECT inject.detach('commit-numbered')});
is($bulk->finish, '', 'the large transaction commits');
cmp_ok($overtook, '>', 0, "others' events flow while it writes its history");

my $revision = $db->query(q{SELECT mod_revision FROM get('/big/1')});
is(
	$db->query(
		"SELECT count(DISTINCT key), min(revision), max(revision)
		 FROM watch('/big/', $revision - 1, max_events => 10) WHERE type = 'put'"
	),
	"$ROWS|$revision|$revision",
	'without split it arrives whole, as one revision'
);
is($db->query("SELECT count(*) FROM range('/big/', $revision - 1)"), 0, 'none of it shows earlier');
is($db->query("SELECT count(*) FROM range('/big/', $revision)"), $ROWS, 'all of it shows then');

$db->query('UPDATE big SET n = 1 WHERE id = 7');

# Returns the keys delivered and the size of the largest batch.
sub watch_split
{
	my ($limit) = @_;
	my ($cursor, $after_key, $more, $largest, @keys) = ($start, '', 't', 0);

	while ($more eq 't')
	{
		my @rows = $db->rows(
			"SELECT revision, key, more FROM watch('/big/', $cursor, $limit, split => true,
			   after_key => nullif('$after_key', ''))"
		);
		($cursor, $after_key, $more) = @{ pop @rows };
		$largest = max($largest, scalar @rows);
		push @keys, map { $_->[1] } @rows;
	}
	return ("@keys", $largest);
}

my $expected = join ' ', (sort map { "/big/$_" } 1 .. $ROWS), '/big/7';
my $scanned = $db->query('SELECT events_scanned FROM status');
my ($keys, $largest) = watch_split('max_events => 3000');
ok($keys eq $expected, 'with split nothing is missed or repeated');
is($largest, 3000, '... batches keep to max_events');
cmp_ok(
	$db->query("SELECT events_scanned - $scanned FROM status"),
	'<',
	1.1 * $ROWS,
	'... and none reads the revision from its start'
);

($keys, $largest) = watch_split('max_events => 1000000, max_bytes => 100000');
ok($keys eq $expected, 'the same under max_bytes');
cmp_ok($largest, '<=', 100_000 / length '{"n": 0, "id": 1}', '... which bounds the batches too');

# Rows that an aborted large commit has written must never show.
$start = $db->query('SELECT revision()');
$bulk->query("SELECT inject.attach('commit-numbered', 'error', pg_backend_pid(), 1)");
isnt($bulk->outcome('DELETE FROM big WHERE id <= 20000'), '', 'a large commit fails at its end');
$db->query(q{SELECT put('/after', '')});
is($db->query(changes_since($start)), 'put /after', 'it leaves no event');

$db->query('SELECT compact(revision())');
is($db->outcome("SELECT * FROM watch('/big/', $revision, split => true, after_key => '/big/5')"),
	'WL001', 'the rest of a compacted revision is refused');
is($db->query("SELECT count(*) FROM range('/big/') WHERE mod_revision = $revision"),
	$ROWS - 1, 'its keys keep their revision');

stop_ok($node);

done_testing();
