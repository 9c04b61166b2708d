# Freeing space needs none: from compact() to VACUUM, no file of the storage is
# created or grows. So all of it works when history has filled its disk.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Session qw(session);
use Test::More;

my $node = start_node('main', conf => 'autovacuum = off');
my $db = session($node);

my $RELATIONS = q{
	WITH RECURSIVE storage (oid) AS (
	    SELECT oid FROM pg_class
	    WHERE relnamespace = 'etcdwatch'::regnamespace AND relkind IN ('r', 'm')
	      AND relname ~ '(history|commits|compactions|progress)$'
	      AND (relkind = 'm' OR pg_relation_size(oid) > 0 OR relname = 'compactions')
	  UNION
	    SELECT part FROM storage, LATERAL (
	        SELECT reltoastrelid FROM pg_class WHERE oid = storage.oid AND reltoastrelid <> 0
	        UNION SELECT indexrelid FROM pg_index WHERE indrelid = storage.oid) AS parts (part))
	SELECT oid::regclass FROM storage};

sub file_sizes
{
	return {
		map { @$_ } $db->rows(
			"SELECT oid::text || ' ' || fork, pg_relation_size(oid, fork)
			 FROM ($RELATIONS) AS relations, unnest('{main, fsm, vm}'::text[]) AS fork"
		)
	};
}

# Small and large transactions, and values that are stored out of line.
$db->query(
	q{SELECT count(put('/small/' || i, '')) FROM generate_series(1, 500) AS i;
	  SELECT count(put('/large/' || i, '')) FROM generate_series(1, 1500) AS i;
	  SELECT put('/long', string_agg(md5(i::text), '')) FROM generate_series(1, 2000) AS i;} x 8
);

# The worker finishes a round before it begins the next.
my $seen = $db->query('SELECT worker_seen_at FROM status');
$db->await("SELECT worker_seen_at > '$seen' FROM status, put('/tick', '')");

my $before = file_sizes();
$db->query('SELECT compact(revision())');
$db->await('SELECT history_bytes = 0 FROM status');
$db->query('VACUUM (TRUNCATE false)');
is_deeply(file_sizes(), $before, 'the first compaction and its VACUUM take no disk space');

$db->query(q{SELECT count(put('/large/' || i, '')) FROM generate_series(1, 1500) AS i});
my ($history) = grep { /history main/ } keys %$before;
is(file_sizes()->{$history}, $before->{$history}, 'the space is used again');

stop_ok($node);

done_testing();
