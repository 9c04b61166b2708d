# Whatever happens to a tracked table, it gives its events or somebody is told.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(changes_since);
use EtcdwatchTest::Session qw(session);
use Test::More;

my $node = start_node('main');
my ($db, $other) = map { session($node) } 1 .. 2;

sub unannounced
{
	my ($sql) = @_;
	return "SELECT FROM inject.run_unannounced('$sql');";
}

# Changes that an extension makes from C

$db->query(
	q{CREATE TABLE hyper (id int PRIMARY KEY);
	  CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id);
	  SELECT track('hyper'), track('parted', '/p/')}
);
my $child = unannounced('CREATE TABLE chunk () INHERITS (hyper)');
is($db->outcome($child), '0A000', 'an inheritance child made from C is refused');
is($db->outcome("BEGIN; SAVEPOINT s; $child ROLLBACK TO s; COMMIT"),
	'', '... unless it is rolled back');

my $start = $db->query('SELECT revision()');
$db->query('BEGIN;'
	  . unannounced('CREATE TABLE part PARTITION OF parted DEFAULT')
	  . 'INSERT INTO parted VALUES (1); COMMIT; INSERT INTO parted VALUES (2);'
	  . unannounced('DROP TABLE parted'));
is(
	$db->query(changes_since($start)),
	'put /p/1; put /p/2; delete /p/1, delete /p/2',
	'a partition made from C gives events, and so does a table dropped from C'
);

# A table that takes the name of a tracked one

for my $prefix ('/public/t/', '/chosen/')
{
	$db->query(
		qq{CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE t_new (LIKE t INCLUDING ALL);
		   SELECT track('t', '$prefix'); ALTER TABLE t RENAME TO t_old}
	);
	unlike($db->messages, qr/WARNING/, 'a rename alone is no cause for a warning');
	$db->query('ALTER TABLE t_new RENAME TO t');
	like($db->messages, qr/WARNING.*"$prefix" stays with table public.t_old/, 'a swap is');
	is($db->outcome("SELECT track('t', '$prefix')"), '55000', 'the prefix is still taken');
	my @remedy = $db->messages =~ /t_old\n.*call (\S+) and then (.*) in one transaction/;
	is($db->query("SELECT $remedy[0], $remedy[1]"), "|$prefix", "the error's hint moves it");
	$db->query('DROP TABLE t, t_old');
}

$db->query(
	q{CREATE SCHEMA live CREATE TABLE t (id int PRIMARY KEY);
	  CREATE SCHEMA next CREATE TABLE t (id int PRIMARY KEY);
	  SELECT track('live.t', '/live/');
	  ALTER SCHEMA live RENAME TO past; ALTER SCHEMA next RENAME TO live}
);
like($db->messages, qr/WARNING.*stays with table past.t/, 'so is a swap of schemas');
$db->query('ALTER TABLE hyper SET SCHEMA past');
$other->query('CREATE TABLE hyper (id int)');
like($other->messages, qr/WARNING.*past.hyper/, 'and a new table under the old name');

# What hangs on temporary objects

$db->query(
	q{CREATE COLLATION pg_temp.fleeting FROM "C";
	  CREATE FUNCTION pg_temp.same(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN RETURN n; END';
	  CREATE DOMAIN collated AS text COLLATE pg_temp.fleeting;
	  CREATE TYPE holder AS (v text COLLATE pg_temp.fleeting);
	  CREATE TYPE span AS RANGE (subtype = text, collation = pg_temp.fleeting)}
);
for my $column (
	'text COLLATE pg_temp.fleeting', 'collated[]',
	'holder', 'span',
	'int GENERATED ALWAYS AS (pg_temp.same(id)) STORED'
  )
{
	is(
		$db->outcome(
			"BEGIN; CREATE TABLE t (id int PRIMARY KEY, v $column); SELECT track('t'); ROLLBACK"),
		'0A000',
		"track refuses a column of $column"
	);
}
$db->query(q{CREATE TABLE t (id int PRIMARY KEY, v text); SELECT track('t')});
is($db->outcome('ALTER TABLE t ALTER v TYPE text COLLATE pg_temp.fleeting'),
	'0A000', 'a tracked column cannot come to hang on one');
$db->query(
	q{CREATE DOMAIN plain AS int;
	  CREATE TYPE pg_temp.shape AS (id int);
	  CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE RETURN 2 * n;
	  CREATE TABLE typed (id int PRIMARY KEY);
	  CREATE TABLE made (id plain PRIMARY KEY, v int GENERATED ALWAYS AS (twice(id)) STORED);
	  SELECT track('typed'), track('made')}
);
my @ties = (
	'ALTER DOMAIN plain SET DEFAULT pg_temp.same(1)',
	'CREATE OR REPLACE FUNCTION twice(n int) RETURNS int IMMUTABLE RETURN 2 * pg_temp.same(n)',
	'ALTER TABLE typed OF pg_temp.shape'
);
is($db->outcome($_), '0A000', "nor by $_") for @ties;
$db->query(q{SELECT untrack('typed'), untrack('made')});
is($db->outcome(join ';', @ties), '', 'untracked tables may');
$db->query('DISCARD TEMP');

# A copy that is followed by a watch

$db->query(q{INSERT INTO t VALUES (1, '1')});
$db->query('BEGIN ISOLATION LEVEL REPEATABLE READ; LOCK t IN ACCESS SHARE MODE; SELECT revision()');
$other->start('ALTER TABLE t ALTER id TYPE bigint');
session($node)->await_sleep($other, 'Lock');
is($db->query('SELECT id FROM t; COMMIT'), 1, "the manual's copy keeps a rewrite waiting");
$other->finish;

# What is left for verify()

$db->query(
	q{CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id);
	  CREATE TABLE part PARTITION OF parted FOR VALUES IN (1);
	  INSERT INTO parted VALUES (1);
	  SELECT track('parted', '/p/')}
);
$other->query('BEGIN; SELECT FROM parted');
my $migrator = session($node)->start('ALTER TABLE parted DETACH PARTITION part CONCURRENTLY');
$db->await_sleep($migrator, 'Lock');
$db->query('SELECT pg_cancel_backend(' . $migrator->pid . ')');
$migrator->finish;
$other->query('COMMIT');
is(
	$db->query('SELECT * FROM verify()'),
	'/p/1|row is in a partition that is being detached',
	'verify lists the keys of a detach that did not finish'
);
$db->query('ALTER TABLE parted DETACH PARTITION part FINALIZE; CREATE ROLE outsider');
is(
	$db->query('SET ROLE outsider; SELECT * FROM verify(); RESET ROLE'),
	'|nothing was checked: this role may read no tracked table',
	'verify gives no all-clear to a role that may check nothing'
);

$node->append_conf('postgresql.conf', q{shared_preload_libraries = ''});
$node->restart;
$node->safe_psql(
	'postgres', q{CREATE TABLE heir () INHERITS (past.hyper);
	ALTER TABLE past.t DROP CONSTRAINT t_pkey; ALTER TABLE t RENAME v TO w}
);
$node->append_conf('postgresql.conf', q{shared_preload_libraries = 'etcdwatch'});
$node->restart;
is(
	session($node)->query('SELECT * FROM verify()'),
	<<'END' =~ s/\n\z//r, 'it lists DDL that went unseen');
/live/|the key is not unique and not null
/public/hyper/|relation "hyper" has inheritance children, among which no key is unique
/public/t/|column "v" does not exist
/public/t/|column "w" is left out of the values
END

stop_ok($node);

done_testing();
