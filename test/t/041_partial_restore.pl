# Whatever part of a database is dumped or restored, the tables that arrive are
# right, and either give their events or show in verify().
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(changes_since keys_of);
use EtcdwatchTest::Session qw(session);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', conf => 'autovacuum = off');
my $db = session($node);
my $scratch = PostgreSQL::Test::Utils::tempdir();

# pg_dump puts the schema app before etcdwatch, and public after it.
my $TABLES = <<'SQL';
CREATE SCHEMA app;
CREATE TABLE app.members (name text PRIMARY KEY, lease bigint);
CREATE TABLE items (id int PRIMARY KEY, label text, secret text);
CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id);
CREATE TABLE part PARTITION OF parted DEFAULT;
SQL
my $TRACKING = <<'SQL';
SELECT track('app.members', '/members/', lease_column => 'lease');
SELECT track('items', '/items/', columns => '{label}'), track('parted', '/parted/');
SQL
my $RENAME = q{ALTER TABLE items RENAME label TO "it's, ""new""";};

$db->query($TABLES . $TRACKING . $RENAME . <<'SQL');
SELECT lease_grant('1 hour', 7);
INSERT INTO app.members VALUES ('m', 7);
INSERT INTO items VALUES (1, 'one', 'x');
INSERT INTO parted VALUES (1);
SELECT put('/put/a', 'old'), put('/put/gone', '');
SELECT put('/put/a', 'dumped'), delete('/put/gone'), try_lock('/put/lock', 7, 'me');
SQL
my $cursor = $db->query('SELECT revision()');

sub succeeds
{
	my @command = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->command_checks_all(\@command, 0, [], [qr/\A\z/], "@command" =~ s/\Q$scratch\E//gr);
	return;
}

sub dump_to
{
	my ($name, @options) = @_;

	succeeds(qw(pg_dump --no-sync --format=custom), "--file=$scratch/$name", @options, 'postgres');
	return "$scratch/$name";
}

# A session in a new database, in which $sql has run.
sub target
{
	my ($sql) = @_;

	$db->query('DROP DATABASE IF EXISTS copy (FORCE); CREATE DATABASE copy');
	my $copy = session($node, 'copy');
	$copy->query($sql) if $sql;
	return $copy;
}

sub restore
{
	my @options = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	succeeds('pg_restore', '--dbname=copy', @options);
	return;
}

# Tests the keys, and that each table that has arrived gives events.
sub holds
{
	my ($copy, $keys, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	is($copy->outcome(q{SELECT string_agg(key, ' ') FROM range()}), $keys, "$name: the keys");
	is($copy->outcome(q{SELECT * FROM verify() WHERE problem NOT LIKE 'lease differs%'}),
		'', "$name: they equal the rows");

	my @tables = grep { $copy->query("SELECT to_regclass('$_')") } qw(items parted);
	my $since = $copy->query('SELECT revision()');
	$copy->query("INSERT INTO $_ VALUES (9)") for @tables;
	is(
		$copy->outcome(changes_since($since)),
		join('; ', map { "put /$_/9" } @tables),
		"$name: the tables give events"
	);
	return;
}

my $EXTENSION = 'CREATE EXTENSION etcdwatch;';
my $IN_USE = "$EXTENSION SELECT put('/own', '');";
my $PUT = '/put/a /put/lock';
my $ROWS = '/items/1 /members/m /parted/1';
my $whole = dump_to('whole');

for my $case (
	[ '--schema-only', '', '' ],
	[ '--section=pre-data --section=post-data', '', '' ],
	[ '--table=items', $EXTENSION, '/items/1' ],
	[ '--table=items', $IN_USE, '/items/1 /own' ],
	[ '--table=part*', $IN_USE, '/own /parted/1' ],
	[ '--schema=app', $EXTENSION, '/members/m' ],
	[ '--schema=app', $IN_USE, '/members/m /own' ],
	[ '--schema=etcdwatch --extension=etcdwatch', '', $PUT ],
	[ '--exclude-schema=app', '', "/items/1 /parted/1 $PUT" ],
	[ '--exclude-schema=etcdwatch', '', $ROWS ],
	[ '--exclude-table=items', '', "/members/m /parted/1 $PUT" ],
	[ '--exclude-table=part', '', "/items/1 /members/m $PUT" ],
	[ '--exclude-table=etcdwatch.*', '', $ROWS ],
	[ '--exclude-table-data=items', '', "/members/m /parted/1 $PUT" ],
	[ '--exclude-table-data=etcdwatch.dump', '', $ROWS ],
	[ '--extension=etcdwatch --load-via-partition-root --column-inserts', '', "$ROWS $PUT" ]
  )
{
	my ($options, $before, $keys) = @{$case};
	my $copy = target($before);

	restore(dump_to('part', split / /, $options));
	$copy->query('CREATE TABLE part PARTITION OF parted DEFAULT') if $options =~ /=part$/;
	holds($copy, $keys, "pg_dump $options");
}

my ($list) = run_command([ qw(pg_restore --list), $whole ]);
append_to_file("$scratch/list", $list =~ s/^.*SCHEMA - etcdwatch .*$//mr);

for my $case (
	[ '--schema-only', '', '' ],
	[ '--schema=public', $EXTENSION, '/items/1 /parted/1' ],
	[ '--exclude-schema=app', '', "/items/1 /parted/1 $PUT" ],
	[ '--data-only --table=dump', $EXTENSION, $PUT ],
	[ '--data-only', $EXTENSION . $TABLES . $RENAME, "$ROWS $PUT" ],
	[ "--jobs=4 --use-list=$scratch/list", $IN_USE, "/items/1 /members/m /own /parted/1 $PUT" ]
  )
{
	my ($options, $before, $keys) = @{$case};
	my $copy = target($before);

	restore(split(/ /, $options), $whole);
	holds($copy, $keys, "pg_restore $options" =~ s/\Q$scratch\E//r);
}

my $copy = target();
restore('--schema-only', $whole);
$copy->query(q{INSERT INTO items VALUES (2, 'two', 'x')});
is(
	$copy->query(q{SELECT value FROM get('/items/2')}),
	q[{"it's, \"new\"": "two"}],
	'a write can be the first use, and the columns have followed a rename'
);

# Without post-data there are neither keys nor triggers.
$copy = target();
restore('--section=pre-data', '--section=data', $whole);
is($copy->query(q{SELECT count(*) FROM verify() WHERE problem LIKE 'a trigger is missing%'}),
	3, 'verify lists the tables that give no events yet');
restore('--section=post-data', $whole);
holds($copy, "$ROWS $PUT", 'post-data after a use');

# A parallel restore can create a trigger before the primary key.
$copy = target($IN_USE);
my $items = dump_to('items', '--table=items');
restore('--section=pre-data', '--section=data', $items);
restore('--trigger=items etcdwatch_capture', $items);
is($copy->outcome('INSERT INTO items VALUES (1)'),
	'55000', 'a table without its key refuses writes');
isnt($copy->query('SELECT * FROM verify()'), '', '... and shows in verify');
$copy->query('ALTER TABLE items ADD PRIMARY KEY (id)');
holds($copy, '/items/1 /own', 'the key comes last');

# pg_restore cannot clean up the primary key of any partitioned table.
$copy = target();
my $unpartitioned = dump_to('unpartitioned', '--exclude-table=part*');
restore($unpartitioned);
$copy->query(q{INSERT INTO items VALUES (2); SELECT put('/later', '')});
restore(qw(--clean --if-exists), $unpartitioned);
holds($copy, "/items/1 /members/m $PUT", '--clean');
restore(qw(--clean --if-exists), $items);
holds($copy, "/items/1 /members/m $PUT", '--clean of one table');

# The data alone, into a database whose migrations have run.
for my $options ('--single-transaction', '--disable-triggers', '--jobs=2')
{
	$copy = target(
			$EXTENSION
		  . $TABLES
		  . $TRACKING
		  . $RENAME
		  . q{CREATE EXTENSION etcdwatch_inject;
		  SELECT put('/put/a', 'seeded'), put('/put/gone', ''), put('/own', 'kept')}
	);
	my $own_cursor = $copy->query('SELECT revision()');

	restore('--data-only', $options, $whole);
	is(keys_of($copy, '/put/'), "/put/a|dumped\n/put/lock|me", "$options: the dump's keys win");
	is($copy->outcome(changes_since($_)), 'WL001', "$options: an older cursor is refused")
	  for $cursor, $own_cursor;
	holds($copy, "/items/1 /members/m /own /parted/1 $PUT", "merged $options");
	$copy->query(
		q{SELECT delete('/put/a'), put_if('/put/gone', '', 0), inject.advance_clock('2 hours')});
	$copy->await('SELECT count(*) = 0 FROM app.members');
	$copy->query(q{SELECT put('/tick', ''); SELECT delete('/tick'); SELECT compact(revision())});
	$copy->becomes(
		q{SELECT string_agg(fields[10], ' ' ORDER BY fields[10] COLLATE "C") FROM dump_rows()
		  WHERE relation = 'history' AND fields[10] <> '/tick'},
		'/items/1 /items/9 /own /parted/1 /parted/9 /put/gone',
		"$options: the lease ends, and compaction leaves just the live keys"
	);
}

# Creating the trigger is calling track.
$copy = target(
	$IN_USE . q{CREATE ROLE owner; CREATE ROLE guest;
	  CREATE TABLE t (k int PRIMARY KEY, v int); ALTER TABLE t OWNER TO owner; GRANT ALL ON t TO guest}
);
for my $case (
	[ 'guest', q{'prefix=/public/t/', 'columns={k}', 'key_columns={k}'}, '42501' ],
	[ 'owner', q{'prefix=/other/', 'columns={k}', 'key_columns={k}'}, '42501' ],
	[ 'owner', q{'prefix=/public/t/', 'columns={k}', 'key_columns={v}'}, '55000' ],
	[ 'owner', q{'prefix=/public/t/', 'columns={x}', 'key_columns={k}'}, '22023' ],
	[ 'owner', q{'prefix=/public/t/', 'columns={k}', 'key_columns={}'}, '22023' ],
	[ 'owner', q{'prefix=/public/t/', 'columns={k,k}', 'key_columns={k}'}, '22023' ],
	[ 'owner', q{'prefix=/public/t/', 'tbl=t'}, '22023' ],
	[ 'NONE', q{'prefix=/o', 'columns={k}', 'key_columns={k}'}, '55000' ],
	[ 'owner', '', '' ]
  )
{
	my ($role, $arguments, $outcome) = @{$case};

	is(
		$copy->outcome(
			"SET ROLE $role;
			 CREATE TRIGGER etcdwatch_capture AFTER INSERT OR UPDATE OR DELETE ON t
			 FOR EACH ROW EXECUTE FUNCTION capture($arguments)"
		),
		$outcome,
		"a trigger by $role with ($arguments)"
	);
}
is(
	$copy->query('SELECT problem FROM verify()'),
	'table public.t has a trigger, but is not tracked',
	'verify lists a trigger from a dump of the schema under 1.0'
);

stop_ok($node);

done_testing();
