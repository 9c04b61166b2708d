# No tool and no command damages the storage, reads past its rights, or is
# broken by it.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(changes_since follower keys_of);
use EtcdwatchTest::Load qw(start_load);
use EtcdwatchTest::Session qw(session);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', conf => 'autovacuum = off');
my ($db, $other, $third) = map { session($node) } 1 .. 3;

my $RELATIONS = q{FROM pg_class WHERE relnamespace = 'etcdwatch'::regnamespace AND relkind};

$db->query(
	q{CREATE TABLE items (id int PRIMARY KEY, n int);
	  CREATE TABLE acknowledged (n serial PRIMARY KEY);
	  SELECT track('items', '/items/'), lease_grant('1 hour', 7), put('/secret', 'hunter2');
	  SELECT grant_prefix('public', '/open/', 'read'), subscribe('channel', '/open/');
	  CREATE ROLE reads IN ROLE pg_read_all_data BYPASSRLS;
	  CREATE ROLE writes IN ROLE pg_write_all_data}
);

# Runs the code while clients put, take locks and write a tracked table.
sub loses_nothing
{
	my ($name, $code) = @_;
	my $follower = follower($db, '/');
	my $writers = start_load($node, <<~'SQL', clients => 2, rate => 400);
		\set id random(1, 30)
		BEGIN;
		SELECT FROM get('/secret');
		INSERT INTO acknowledged DEFAULT VALUES RETURNING n \gset
		SELECT put('/put/' || :n, ''), try_lock('/lock/' || :n, 7);
		COMMIT;
		INSERT INTO items VALUES (:id, 0) ON CONFLICT (id) DO UPDATE SET n = items.n + 1;
		SQL

	$code->();
	$writers->stop;
	is(
		$db->query(
			q{SELECT count(*) FROM acknowledged
			  WHERE NOT EXISTS (SELECT get('/put/' || n)) OR NOT EXISTS (SELECT holder('/lock/' || n));
			  SELECT * FROM verify()}
		),
		0,
		"$name: every put, lock and row is there"
	);
	is($follower->catch_up->contents, keys_of($db, '/'), "$name: and every event");
	return;
}

SKIP:
{
	skip 'pg_repack is not installed for this server', 3
	  if !$db->query(q{SELECT 1 FROM pg_available_extensions WHERE name = 'pg_repack'});

	$db->query('CREATE EXTENSION pg_repack');
	loses_nothing(
		'pg_repack',
		sub {
			$node->command_checks_all([qw(pg_repack --elevel=WARNING postgres)],
				0, [], [qr/\A\z/], 'pg_repack');
		}
	);
}

loses_nothing(
	'REINDEX and VACUUM FULL',
	sub {
		$db->query(
			q{REINDEX TABLE stored_history; REINDEX TABLE stored_plain_keys; REINDEX SCHEMA etcdwatch;
			  VACUUM FULL history, stored_plain_keys;} x 3
		);
	}
);

# A transaction that has read, and then writes while REINDEX waits or runs.
for my $keys (1, 3000)
{
	$other->query(q{BEGIN; SELECT FROM get('/secret'); SELECT FROM range('/items/')});
	$third->query('BEGIN; REINDEX TABLE stored_history');
	$other->start("SELECT count(put('/late/' || i, '')) FROM generate_series(1, $keys) i; COMMIT");
	$db->await_sleep($other, 'Lock');
	$third->query('REINDEX TABLE stored_history; COMMIT');
	is($other->finish, $keys, "a reader that goes on to put $keys waits for REINDEX");
}

# Commands of a superuser

my $state = $db->query(q{SELECT md5(string_agg(r::text, '')) FROM range() r});
for my $command (
	'REFRESH MATERIALIZED VIEW stored_history',
	'REFRESH MATERIALIZED VIEW stored_history WITH NO DATA',
	'REFRESH MATERIALIZED VIEW CONCURRENTLY stored_granted_leases',
	'TRUNCATE stored_history',
	'DELETE FROM stored_granted_leases',
	'CREATE INDEX ON stored_history (ticket) WHERE lease IS NULL',
	'CREATE STATISTICS s ON key, value FROM stored_history',
	'DROP INDEX stored_history_versions',
	'ALTER INDEX stored_history_pkey RENAME TO other',
	'ALTER TABLE stored_history RENAME TO other',
	'ALTER MATERIALIZED VIEW stored_history SET SCHEMA public',
	'ALTER EXTENSION etcdwatch DROP MATERIALIZED VIEW stored_history',
	'ALTER TABLE stored_history ALTER value SET STATISTICS 100'
  )
{
	is($db->outcome($command), '42809', "refused: $command");
}
is($db->outcome('ALTER TABLE stored_history SET (autovacuum_vacuum_scale_factor = 0.01)'),
	'', 'the storage can be tuned');

# What a schema tool takes for our tables holds nothing.
is(
	$db->query(
		qq{SELECT bool_and(pg_relation_size(oid) = 0) $RELATIONS = 'r';
		   SELECT format('TRUNCATE %s', oid::regclass) $RELATIONS = 'r' \\gexec
		   SELECT md5(string_agg(r::text, '')) FROM range() r}
	),
	"t\n$state",
	'the ordinary tables are empty, and emptying them changes nothing'
);

# Roles that may read or write every table

my $cursor = $db->query('SELECT revision()');
$other->query('SET ROLE writes; INSERT INTO epochs SELECT 1, 1 WHERE false');
is($other->outcome($_), '42501', "pg_write_all_data cannot restore: $_")
  for q{INSERT INTO prefix_grants VALUES ('', 'writes', 0, true)},
  q{INSERT INTO dump VALUES ('version', '{1.1}')};
is($db->outcome(changes_since($cursor)), '', '... and costs no cursor');

$db->query('ANALYZE');
$other->query('SET ROLE reads');
is($other->query(q{SELECT count(*) FROM pg_stats WHERE schemaname = 'etcdwatch'}),
	0, 'pg_read_all_data sees no statistics');
is($other->outcome("TABLE $_"), '42501', "... and cannot read $_")
  for split /\n/, $db->query("SELECT relname $RELATIONS = 'm'");
my $toast =
  $db->query(q{SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'stored_history'});
is($other->outcome("TABLE $toast"), '42501', '... nor the pieces of large values');
is($other->query('SELECT prefix FROM grants'), '/open/', '... while the views work');

is($db->outcome("INSERT INTO dump VALUES ($_->[0])"),
	$_->[1], "a malformed row is refused: $_->[0]")
  for [ q{'history', '{2}'}, '23502' ], [ q{'history', '{x}'}, '22P02' ],
  [ q{'history', '{2,1,1,1,1,1,1,1,NULL,key}'}, 'XX001' ], [ q{'epochs', '{1,2,3}'}, '0A000' ],
  [ q{'progress', '{1}'}, '0A000' ], [ q{'version', '{9}'}, '0A000' ], [ q{NULL, NULL}, '23502' ],
  [ q{'plain_keys', ARRAY[NULL, NULL, repeat('k', 2001)]}, '54000' ];
is($db->outcome(changes_since($cursor)), '', '... and costs no cursor');

# Shrinking

my $SIZE = "SELECT sum(pg_total_relation_size(oid)) $RELATIONS = 'm'";
for my $vacuum ('VACUUM FULL etcdwatch.history', 'VACUUM FULL')
{
	$db->query(
		q{SELECT put('/big/' || i, (SELECT string_agg(md5(i || ':' || j), '') FROM generate_series(1, 500) j))
		  FROM generate_series(1, 300) i;
		  SELECT delete_prefix('/big/');
		  SELECT put('/tick', ''); SELECT delete('/tick'); SELECT compact(revision())}
	);
	$db->await(q{SELECT NOT EXISTS (SELECT FROM dump_rows() WHERE fields[10] LIKE '/big/%')});
	my $before = $db->query($SIZE);

	$other->query($vacuum);
	cmp_ok($db->query($SIZE), '>=', $before, "$vacuum by a stranger does nothing");
	$db->query($vacuum);
	cmp_ok($db->query($SIZE), '<', $before - 4e6, "$vacuum returns the space");
}
is($db->query(q{SELECT md5(string_agg(r::text, '')) FROM range() r}),
	$state, '... and keeps the keys');
is($db->outcome('TABLE stored_history'), '55000', '... and the seal');

# A schema that the database's owner made first

$db->query('CREATE ROLE boss; CREATE DATABASE theirs OWNER boss');
my $theirs = session($node, 'theirs');
$theirs->query(
	q{SET ROLE boss;
	  CREATE SCHEMA etcdwatch;
	  GRANT CREATE ON SCHEMA etcdwatch TO PUBLIC;
	  CREATE FUNCTION etcdwatch.format(text, regclass) RETURNS text LANGUAGE plpgsql
	      AS $$BEGIN RAISE 'called'; END$$;
	  RESET ROLE}
);
is($theirs->outcome('CREATE EXTENSION etcdwatch'),
	'42501', 'a function in the schema stops CREATE EXTENSION');
like($theirs->messages, qr/function etcdwatch[.]format/, '... which names it');
$theirs->query(
	'DROP FUNCTION etcdwatch.format(text, regclass); CREATE EXTENSION etcdwatch; SET ROLE boss');
is($theirs->outcome($_), '42501', "the former owner cannot $_")
  for 'CREATE FUNCTION etcdwatch.f() RETURNS int RETURN 1', 'DROP SCHEMA etcdwatch CASCADE';
is($theirs->outcome('RESET ROLE; ALTER SCHEMA etcdwatch RENAME TO other'),
	'0A000', 'nobody can rename the schema');

stop_ok($node);

done_testing();
