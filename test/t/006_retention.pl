# History is compacted by age and by size without being asked, and its space
# is used again.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(changes_since follower);
use EtcdwatchTest::Load qw(start_load);
use EtcdwatchTest::Session qw(session session_in_new_database);
use Test::More;

my $node = start_node('main', conf => 'autovacuum = off');
my $db = session($node);
my $kept = session_in_new_database($node, 'kept');

my $STORED_ROWS = q{SELECT count(*) FROM dump_rows() WHERE relation IN ('history', 'commits')};

sub rewrite_keys
{
	my ($session, $times) = @_;

	$session->query(
		q{SELECT count(put('/busy/' || i, repeat('x', 1000)))
		  FROM generate_series(1, 100) AS i;} x $times
	);
	return;
}

# By age, for one database, with no restart.
my $start = $db->query('SELECT revision()');
$_->query(q{SELECT put('/old', '1'); SELECT put('/old', '2')}) for $db, $kept;
my $old = $db->query('SELECT revision()');
$db->query(
	q{ALTER DATABASE postgres SET etcdwatch.retention = '2s';
	  SELECT pg_reload_conf()}
);

my $quiet = follower($db, '/quiet/');
my $first = $quiet->revision;
my $writers = start_load($node, q{SELECT put('/busy/1', '')}, rate => 200);
my $compactions = 0;
for (my $floor = $first; $compactions < 2;)
{
	$quiet->step(q{timeout => '100 ms'});
	my $now = $db->query('SELECT compacted_revision()');
	next if $now <= $floor;
	($floor, $compactions) = ($now, $compactions + 1);
}
$writers->stop;
cmp_ok($quiet->catch_up->revision, '>', $first, 'a quiet watcher stays ahead of compaction');
is($db->outcome("SELECT * FROM watch('/quiet/', $first)"),
	'WL001', '... which has passed the cursor that it began with');
is($db->outcome("SELECT * FROM get('/old', $old)"), 'WL001', 'old history is gone');
is($db->query(q{SELECT value, version FROM get('/old')}),
	'2|2', 'the current value of an old key is not');
is($kept->query(changes_since(0)), 'put /old; put /old', 'another database keeps its history');
$db->query('ALTER DATABASE postgres RESET etcdwatch.retention');

# By size: 100 current values of 1 kB, and 5 MB of superseded ones.
$db = session_in_new_database($node, 'sized');
$start = $db->query('SELECT revision()');
rewrite_keys($db, 50);
$db->query(
	q{ALTER SYSTEM SET etcdwatch.retention = 0;
	  ALTER SYSTEM SET etcdwatch.max_history_size = '1MB';
	  SELECT pg_reload_conf()}
);
$db->becomes("SELECT compacted_revision() > $start",
	't', 'history beyond its size limit is compacted');
$db->becomes("SELECT ($STORED_ROWS) < 1500", 't', '... and removed');
is($db->query(q{SELECT count(*) FROM watch('/busy/', revision() - 1) WHERE type = 'put'}),
	100, 'the newest history is kept');
is($db->query(q{SELECT count(*), min(version) FROM range('/busy/')}),
	'100|50', 'so is every current value');
$db->query('ALTER SYSTEM SET etcdwatch.max_history_size = 0; SELECT pg_reload_conf()');

# Space is reused.
$db = session_in_new_database($node, 'reused');
my @sizes;
for (1 .. 4)
{
	rewrite_keys($db, 30);
	push @sizes, $db->query('SELECT history_bytes FROM status');
	$db->query('SELECT compact(revision())');
	$db->await("SELECT ($STORED_ROWS) < 250");
	$db->query('VACUUM');
}
cmp_ok($sizes[-1], '<', 1.5 * $sizes[0], 'four rounds of writes take little more space than one');
$db->becomes(
	q{SELECT sum(n_tup_del) >= 11900 FROM pg_stat_all_tables
	  WHERE schemaname = 'etcdwatch'},
	't', 'autovacuum is told of the removed rows'
);

# Reclaiming runs behind compact, and out of everyone's way.
rewrite_keys($db, 5);
my $follower = follower($db, '/busy/');
$db->query(q{SELECT inject.attach('reclaim-batch', 'wait'); SELECT compact(revision())});
$db->await(q{SELECT count(*) = 1 FROM inject.waiting('reclaim-batch')});
rewrite_keys($db, 1);
$db->query(q{SELECT delete_prefix('/busy/')});
is(scalar $follower->catch_up->events,
	200, 'writes and watches go on while a batch is being reclaimed');

$db->query(
	q{SELECT pg_terminate_backend(inject.waiting('reclaim-batch'), 100000);
	  SELECT inject.detach('reclaim-batch');
	  SELECT put('/later', '');
	  SELECT compact(revision())}
);
$db->becomes("SELECT ($STORED_ROWS) < 20",
	't', 'an interrupted batch is redone, and deleted keys leave nothing');

stop_ok($node);

done_testing();
