# DDL that commits more than once, or runs beside writers, leaves the keys equal
# to the table.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(changes_since follower);
use EtcdwatchTest::Load qw(start_load);
use EtcdwatchTest::Session qw(session);
use Test::More;

my $node = start_node('main');
my ($db, $reader, $migrator) = map { session($node) } 1 .. 3;

$db->query(
	q{CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id);
	  CREATE TABLE one PARTITION OF parted FOR VALUES IN (1, 10);
	  CREATE TABLE two PARTITION OF parted FOR VALUES IN (2, 20);
	  CREATE TABLE three PARTITION OF parted FOR VALUES IN (3, 30);
	  CREATE TABLE four PARTITION OF parted FOR VALUES IN (4, 40);
	  INSERT INTO parted VALUES (1), (2), (3), (4);
	  SELECT track('parted', '/p/')}
);
my $start = $db->query('SELECT revision()');

sub keys_match_ok
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is($db->query(q{SELECT key FROM range('/p/'); SELECT * FROM verify()}),
		$db->query(q{SELECT '/p/' || id FROM parted ORDER BY id::text}), $name);
}

# Leaves the command between its two transactions, waiting for the reader.
sub start_detach
{
	my ($partition) = @_;

	$reader->query('BEGIN; SELECT FROM parted');
	$migrator->start("ALTER TABLE parted DETACH PARTITION $partition CONCURRENTLY");
	$db->await_sleep($migrator, 'Lock');
	return;
}

$db->query('ALTER TABLE parted DETACH PARTITION one CONCURRENTLY; INSERT INTO one VALUES (10)');
is($db->query(changes_since($start)), 'delete /p/1', 'DETACH CONCURRENTLY deletes its keys once');

start_detach('two');
$start = $db->query('SELECT revision()');
$db->query('INSERT INTO two VALUES (20); INSERT INTO parted VALUES (30)');
is(
	$db->query(changes_since($start)),
	'put /p/20; put /p/30',
	'a partition is tracked until its detach ends'
);
$reader->query('COMMIT');
is($migrator->finish, '', 'it completes');
keys_match_ok('the keys equal the table afterwards');

start_detach('three');
$db->query('SELECT pg_cancel_backend(' . $migrator->pid . ')');
is($migrator->finish, '57014', 'it can be cancelled halfway');
$reader->query('COMMIT');
$db->query('DELETE FROM three WHERE id = 3');
is($db->query(q{SELECT key FROM range('/p/3')}), '/p/30', 'the partition is then still tracked');
$db->query('ALTER TABLE parted DETACH PARTITION three FINALIZE');
keys_match_ok('... until FINALIZE');

$start = $db->query('SELECT revision()');
$db->query('ALTER TABLE parted ATTACH PARTITION one FOR VALUES IN (1, 10)');
is($db->query(changes_since($start)), 'put /p/1, put /p/10', 'a detached partition can come back');

# Rebuilding gives the key's index a new OID under the writers' feet.
$db->query(
	q{CREATE TABLE items (id int PRIMARY KEY, n bigint);
	  INSERT INTO items SELECT i, 0 FROM generate_series(1, 50) AS i}
);
my $follower = follower($db, '/items/');
my $writers = start_load($node, <<'SQL', clients => 3, rate => 600);
\set id random(1, 50)
UPDATE items SET n = n + 1 WHERE id = :id;
SQL
$migrator->query($_)
  for (
	q{SELECT track('items', '/items/')},
	'REINDEX TABLE CONCURRENTLY items',
	'CREATE INDEX CONCURRENTLY by_n ON items (n)',
	'DROP INDEX CONCURRENTLY by_n',
	'VACUUM FULL items',
	'REINDEX SCHEMA CONCURRENTLY etcdwatch',
	q{SELECT format('VACUUM FULL %s', oid::regclass) FROM pg_class
	  WHERE relnamespace = 'etcdwatch'::regnamespace AND relkind = 'm' \gexec
	  SELECT},
	q{SELECT untrack('items')},
	q{SELECT track('items', '/items/')}
  ) x 3;
$writers->stop;
is(
	$follower->catch_up->contents,
	$db->query(q{SELECT '/items/' || id, to_jsonb(items) FROM items ORDER BY id::text}),
	'tracking, reindexing and rewriting under load lose no change'
);

stop_ok($node);

done_testing();
