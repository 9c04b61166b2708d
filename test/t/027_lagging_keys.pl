# The keys of a large table follow a migration, or fill, in the background.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(follower keys_of);
use EtcdwatchTest::Load qw(start_load);
use EtcdwatchTest::Session qw(session);
use Test::More;

my $ROWS = 10_001;
my $node = start_node('main', init => { allows_streaming => 1 });
my ($db, $other) = map { session($node) } 1 .. 2;

sub create_table
{
	my ($partitioned) = @_;

	$db->query(
		'DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, a int, b int)' . (
			$partitioned
			? q{PARTITION BY RANGE (id);
				CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (5000);
				CREATE TABLE high PARTITION OF t DEFAULT}
			: ''
		  )
		  . ";INSERT INTO t SELECT i, i, i FROM generate_series(1, $ROWS) i"
	);
	return;
}

sub hold_worker { return $db->query(q{SELECT inject.attach('backlog-turn', 'wait')}) }
sub release_worker { return $db->query(q{SELECT inject.detach('backlog-turn')}) }

# Lets the worker, which is held, commit one more portion.
sub one_portion
{
	$db->query(q{SELECT inject.attach('backlog-portion', 'wait')});
	release_worker();
	$db->await(q{SELECT count(*) = 1 FROM inject.waiting('backlog-portion')});
	hold_worker();
	$db->query(q{SELECT inject.detach('backlog-portion')});
	$db->await(q{SELECT count(*) = 1 FROM inject.waiting('backlog-turn')});
	return;
}

sub keys_with
{
	my ($field) = @_;
	return $db->query("SELECT count(*) FROM range('/t/') WHERE value::jsonb ? '$field'");
}

sub catches_up_ok
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$db->await(q{SELECT progress = 1 FROM tracked WHERE prefix = '/t/'});
	return is($db->query('SELECT * FROM verify()'), '', $name);
}

sub at_once_ok
{
	my ($sql, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	hold_worker();
	$db->query($sql);
	is($db->query('SELECT progress FROM tracked; SELECT * FROM verify()'), 1, $name);
	release_worker();
	return;
}

# A migration

create_table(1);
$db->query(
	q{SELECT track('t', '/t/'); CREATE ROLE narrow; CREATE ROLE wide; GRANT SELECT ON t TO wide});
my $follower = follower(session($node, 'postgres', options => '-c role=wide'), '/t/', $ROWS);

hold_worker();
$db->query('BEGIN; ALTER TABLE t RENAME a TO c; UPDATE t SET b = 0 WHERE id = 9000; COMMIT');
is(keys_with('c'), 1, 'a migration of a large table emits only the rows that it writes');
is(
	$db->query('SELECT progress FROM tracked; SELECT * FROM verify()'),
	"0\n/t/|the keys have not caught up with the table yet",
	'tracked and verify show that the keys lag'
);
one_portion();
is(keys_with('c'), 1001, 'the worker follows in portions');
is($db->query('SELECT progress > 0 AND progress < 1 FROM tracked'), 't', 'tracked shows how far');

$other->query('BEGIN; UPDATE t SET b = 1 WHERE id IN (2000, 7000)');
$db->query(q{SELECT inject.attach('backlog-portion', 'wait')});
release_worker();
$db->await(q{SELECT count(*) = 1 FROM inject.waiting('backlog-portion')});
$db->query(q{SELECT put('/brief', '', lease_grant('0.1'))});
$db->becomes(q{SELECT count(*) FROM get('/brief')}, 0,
	'a portion that takes long delays no expiry');
$db->query(q{SELECT inject.detach('backlog-portion')});
$db->await("SELECT count(*) = $ROWS - 2 FROM range('/t/') WHERE value::jsonb ? 'c'");
is($db->query('SELECT progress FROM tracked'), 0.99, 'it passes rows that are locked');
$other->query('ROLLBACK');
catches_up_ok('... and comes back to them');

my $writers = start_load($node, <<"SQL", clients => 2, rate => 300);
\\set id random(1, $ROWS)
UPDATE t SET b = b + 1 WHERE id = :id;
SQL
hold_worker();
$db->query('ALTER TABLE t ADD d int DEFAULT 4');
one_portion();
$db->query('ALTER TABLE t DROP c');
one_portion();
$db->query('DELETE FROM t WHERE id BETWEEN 1500 AND 1600; VACUUM FULL low');
$db->query('INSERT INTO t SELECT i FROM generate_series(1500, 1600) i');
release_worker();
catches_up_ok('it survives writers, a second migration and VACUUM FULL');
$writers->stop;
ok($follower->catch_up('max_events => 100000')->contents eq keys_of($db, '/t/'),
	'a reader of the table follows through all of it');

hold_worker();
$db->query('ALTER TABLE t RENAME d TO e');
one_portion();
my $cursor = $db->query('SELECT revision()');
$node->command_ok([ 'pg_dump', '-f', $node->basedir . '/dump.sql', $node->connstr('postgres') ]);
$node->backup('lagging');
$node->stop('immediate');
$node->start;
($db, $other) = map { session($node) } 1 .. 2;
catches_up_ok('it goes on after a crash');
is(
	$db->query(
		"SELECT count(*) FROM watch('/t/', $cursor, max_events => 100000) WHERE type = 'put'"),
	$ROWS - 1000,
	'... which loses no cursor and repeats no event'
);

$db->query('CREATE DATABASE restored');
$node->command_ok(
	[
		'psql', '-Xq', '-vON_ERROR_STOP=1', '-f',
		$node->basedir . '/dump.sql',
		$node->connstr('restored')
	]
);
session($node, 'restored')
  ->becomes("SELECT count(*) FROM range('/t/') WHERE value::jsonb ? 'e'; SELECT * FROM verify()",
	$ROWS, 'and after a restore');

my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'lagging');
$standby->set_standby_mode;
$standby->start;
my $replica = session($standby);
is($replica->query('SELECT progress < 1 FROM tracked'), 't', 'a standby shows the progress');
$standby->promote;
$replica->becomes('SELECT progress FROM tracked; SELECT * FROM verify()',
	1, '... and goes on with the work when it is promoted');
stop_ok($standby);

# Rights meanwhile

hold_worker();
$db->query(q{SELECT track('t', columns => '{id,b}'); GRANT SELECT (id, b) ON t TO narrow});
my $AS_NARROW = q{SET ROLE narrow; SELECT value FROM get('/t/1'); RESET ROLE};
is($db->outcome($AS_NARROW),
	'42501', 'while values hold an old column, reading needs the right to it');
release_worker();
catches_up_ok('the column goes');
unlike($db->query($AS_NARROW), qr/"e"/, '... and with it that need');

# What stays one revision

$db->query(q{SELECT track('t', columns => '{*}')});
catches_up_ok('a column comes back');
at_once_ok('ALTER TABLE t DROP e', 'a column that some reader may not see goes at once');
at_once_ok('ALTER TABLE t ADD f float DEFAULT random()', 'so does a rewrite');
at_once_ok(
	q{BEGIN; SELECT track('t', exclude_columns => '{f}'); REVOKE ALL ON t FROM narrow;
	GRANT SELECT (id, b) ON t TO narrow; COMMIT}, 'also where the reader comes in the same transaction'
);
at_once_ok(
	q{BEGIN; CREATE ROLE guest; SELECT track('t', exclude_columns => '{f,b}');
	SELECT grant_prefix('guest', '/t/', 'read'); COMMIT}, 'or gets a grant of the prefix there'
);
$db->query(q{SELECT revoke_prefix('guest', '/t/'); SELECT track('t', exclude_columns => '{f}')});
at_once_ok(q{SELECT track('t', key_columns => '{id}'); SELECT resync('t')}, 'resync ends the lag');
at_once_ok('DELETE FROM t WHERE id = 1; ALTER TABLE t RENAME b TO g',
	'10,000 rows are one revision');

$db->query(
	"DROP TABLE t; CREATE TYPE mood AS ENUM ('calm');
	 CREATE TABLE t AS SELECT i AS id, 'calm'::mood AS m FROM generate_series(1, $ROWS) i;
	 ALTER TABLE t ADD PRIMARY KEY (id, m); SELECT track('t', '/t/')"
);
at_once_ok(q{ALTER TYPE mood RENAME VALUE 'calm' TO 'still'}, 'and so is a change of keys');
at_once_ok('BEGIN; SAVEPOINT s; ALTER TABLE t RENAME m TO n; ROLLBACK TO s; COMMIT',
	'a migration that is rolled back leaves no lag');
at_once_ok('ALTER TABLE t RENAME m TO n; TRUNCATE t', 'nor does one that TRUNCATE overtakes');

# track_concurrently

create_table(0);
$db->query(q{ALTER TABLE t OWNER TO wide; SELECT grant_prefix('wide', '/t/', 'write')});
my $CALL = q{CALL track_concurrently('t', '/t/', exclude_columns => '{b}')};
is($db->outcome("BEGIN; $CALL; ROLLBACK"), '25001',
	'track_concurrently needs its own transactions');

my $caller = session($node);
is($caller->outcome("SET ROLE narrow; $CALL"), '42501', '... and the table\'s owner');
$caller->query('SET ROLE wide');
hold_worker();
$other->query('BEGIN; DELETE FROM t WHERE id = 1');
$caller->start($CALL);
$db->await_sleep($caller, 'Extension');
is($db->outcome('UPDATE t SET a = 0 WHERE id = 2'),
	'', 'writers pass it while it waits for an open one');
$other->query('COMMIT');
$db->await('SELECT count(*) = 1 FROM tracked');
$db->query('UPDATE t SET a = 0 WHERE id = 3; DELETE FROM t WHERE id = 4');
is(keys_of($db, '/t/'), '/t/3|{"a": 0, "id": 3}', '... and while it fills, with their events');
ok(!$caller->is_done, 'it waits for the keys');
release_worker();
is($caller->finish . keys_with('a'), $ROWS - 2, 'it returns once every row has one');
like($caller->messages, qr/ 0% done.* 100% done/s, 'it reports progress');
$caller->query('RESET ROLE');
catches_up_ok('the keys are right');
is($db->outcome(q{CALL track_concurrently('t', '/moved/')}),
	'0A000', 'it changes no keys that exist');

$db->query(
	q{DROP TABLE t; CREATE TABLE t (id text PRIMARY KEY, lease bigint);
	  INSERT INTO t VALUES ('free', NULL), ('leased', lease_grant('1 day', 9))}
);
hold_worker();
$caller->start(q{CALL track_concurrently('t', '/t/', lease_column => 'lease')});
$db->await('SELECT count(*) = 1 FROM tracked');
is($db->query(q{SELECT key FROM range('/t/')}),
	'/t/leased', 'a row on a lease has its key from the start');
$db->query('SELECT pg_cancel_backend(' . $caller->pid . ')');
is($caller->finish, '57014', 'the call can be cancelled');
release_worker();
catches_up_ok('... and the keys are filled all the same');

$db->query(
	q{SELECT untrack('t'); TRUNCATE t;
	  INSERT INTO t SELECT CASE i WHEN 70 THEN repeat('k', 2000) ELSE i::text END
	  FROM generate_series(1, 100) i}
);
$caller->start(q{CALL track_concurrently('t', '/t/')});
is($caller->finish, '55000', 'a row that cannot be a key fails the call');
$db->becomes(
	q{SELECT count(*), (SELECT last_error FROM tracked) FROM range('/t/')},
	'99|key is too long',
	'... and holds up no other row'
);
$db->query('DELETE FROM t WHERE length(id) > 100');
catches_up_ok('once it is gone the keys are complete');

stop_ok($node);

done_testing();
