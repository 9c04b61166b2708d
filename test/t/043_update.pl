# The library serves the catalog of 1.0, ALTER EXTENSION UPDATE keeps everything
# while clients go on, and the dumps of 1.0 restore.
#
# Each file in test/update/ returns the subs "before" and "after", which get a
# session in a database of their own, and the node.
use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use EtcdwatchTest;
use EtcdwatchTest::Catalog qw(catalog_of);
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(follower keys_of);
use EtcdwatchTest::Load qw(start_load);
use EtcdwatchTest::Sample qw(create_sample sample_ok);
use EtcdwatchTest::Session qw(session session_in_new_database);
use File::Basename qw(basename);
use PostgreSQL::Test::Utils;
use Test::More;

my $UPDATE = 'ALTER EXTENSION etcdwatch UPDATE';
my @PSQL = qw(psql -Xq -v ON_ERROR_STOP=1);
my $scratch = PostgreSQL::Test::Utils::tempdir();

my $node = start_node(
	'primary',
	version => '1.0',
	init => { allows_streaming => 1 },
	conf =>
	  "max_worker_processes = 40\netcdwatch.max_workers = 20\nmax_standby_streaming_delay = -1"
);
my $db = session($node);

sub new_database
{
	my ($name, $sql) = @_;

	$db->query("CREATE DATABASE $name");
	my $session = session($node, $name);
	$session->query($sql) if $sql;
	return $session;
}

sub old_database
{
	my ($name) = @_;
	return new_database($name,
		q{CREATE EXTENSION etcdwatch VERSION '1.0'; CREATE EXTENSION etcdwatch_inject});
}

my $sample = create_sample($db);
$node->command_ok([ qw(pg_dump --no-sync --format=custom), "--file=$scratch/old", 'postgres' ],
	'a dump of 1.0');

my $busy = old_database('busy');
$busy->query(
	q{CREATE TABLE items (id int PRIMARY KEY, n int);
	  SELECT track('items', '/items/'), lease_grant('1 hour', 7);
	  SELECT put('/large', string_agg(md5(i::text), '')) FROM generate_series(1, 5000) i}
);
my $standby = start_standby($node);

# Under load, with long polls on both servers

my @followers = map { follower(session($_, 'busy'), '/') } $node, $standby;
my @polls = map { session($_, 'busy') } $node, $standby;
my $quiet = $followers[0]->revision;
$_->start("SELECT type FROM watch('quiet', $quiet, '1 hour')") for @polls;
session($_, 'busy')->await('SELECT count(*) = 1 FROM watchers') for $node, $standby;

my @loads = map {
	start_load($node, "\\set id random(1, 30)\n$_", clients => 2, rate => 200, dbname => 'busy')
  } 'INSERT INTO items VALUES (:id, 0) ON CONFLICT (id) DO UPDATE SET n = items.n + 1',
  q{SELECT put('/put/' || :id, random()::text, 7), lease_renew(7), lease_grant('100 ms')},
  'SELECT FROM leases, tracked, status';
$_->catch_up for @followers;

my $FILE = q{SELECT pg_relation_filenode(coalesce(to_regclass('stored_history'), 'history'))};
my $file = $busy->query($FILE);
is(
	$busy->outcome(
		"BEGIN; $UPDATE; SELECT FROM put('/never', ''); ROLLBACK;
		 SELECT extversion FROM pg_extension WHERE extname = 'etcdwatch'"
	),
	'1.0',
	'the update can be rolled back'
);
is($_->finish, 'progress', 'a long poll makes way for it') for @polls;
is($busy->outcome($UPDATE), '', 'the update runs under load');
is($busy->query($FILE), $file, '... and does not copy history');

my $updated = $busy->query('SELECT revision()');
$busy->await("SELECT revision() > $updated + 50");
$_->stop for @loads;
$busy->query(q{SELECT put_bytes('/bytes', '\x41')});
$node->wait_for_catchup($standby);
is($_->catch_up->contents, keys_of($busy, '/'), 'a cursor goes on, and misses nothing')
  for @followers;
is($busy->query('SELECT * FROM verify()'), '', 'the keys equal the rows');
$busy->becomes('SELECT id FROM leases', 7, 'leases go on expiring');

$standby->promote;
is(
	session($standby, 'busy')
	  ->outcome(q{SELECT FROM put('/a', ''); SELECT length(value) FROM get('/large')}),
	160_000,
	'the standby can take over'
);
stop_ok($standby);

# The catalog, and what was stored

my $fresh = session_in_new_database($node, 'fresh');
is_deeply(catalog_of($busy), catalog_of($fresh), 'an updated catalog equals a fresh one');

$db->query($UPDATE);
$node->command_ok([ qw(pg_dump --no-sync --schema-only), "--file=$scratch/schema", 'postgres' ],
	'a dump of the schema');
my $TRACKED = 'SELECT * FROM tracked ORDER BY prefix';
my $copy = new_database('schema');
$node->command_ok([ @PSQL, "--file=$scratch/schema", 'schema' ], '... restores');
is($copy->query($TRACKED), $db->query($TRACKED), '... with the tracking from before the update');
sample_ok($db, $sample, 'updated');

for my $jobs (1, 4)
{
	$copy = new_database("restored$jobs");
	$node->command_checks_all(
		[ 'pg_restore', "--jobs=$jobs", "--dbname=restored$jobs", "$scratch/old" ],
		0, [], [qr/\A\z/], "a dump of 1.0 restores with $jobs jobs");
	sample_ok($copy, $sample, "restored with $jobs jobs");
}

# A parallel job can bring history first, and into a store that is in use.
my ($list) = run_command([ qw(pg_restore --list), "$scratch/old" ]);
my @entries = grep { !/SCHEMA - etcdwatch/ } split /\n/, $list;
my $EARLY = qr/TABLE DATA etcdwatch (?:commits|history) /;
my $LATE = qr/TABLE DATA|SEQUENCE SET|CONSTRAINT|INDEX|TRIGGER|ACL/;
append_to_file(
	"$scratch/order", join "\n",
	(grep { !/$LATE/ } @entries),
	(grep { /$EARLY/ } @entries),
	(grep { /$LATE/ && !/$EARLY/ } @entries)
);
$copy = new_database('merged', q{CREATE EXTENSION etcdwatch; SELECT put('/own', '')});
$node->command_ok([ qw(pg_restore --dbname=merged), "--use-list=$scratch/order", "$scratch/old" ],
	'a dump of 1.0 is merged');
is(
	$copy->query('SELECT * FROM verify(); SELECT lease_keys(7)'),
	"/app/leased\n/lock\n/members/m",
	'... and its rows hang on their lease'
);

# That dump grows older, and its history must not be compacted before it is read.
$copy = new_database('released', 'ALTER DATABASE released SET etcdwatch.retention = 0');
$node->command_ok([ @PSQL, '--file=test/fixtures/1.0/dump.sql', 'released' ],
	'so does one that release 1.0 made');
is(
	$copy->query(
		q{SELECT * FROM verify();
		  SELECT string_agg(value, ' ' ORDER BY revision) FROM watch('/put/', 0);
		  SELECT key, lease FROM range() WHERE lease IS NOT NULL;
		  SELECT channel FROM subscriptions;
		  SELECT prefix FROM grants}
	),
	join("\n", '\x41 \\\\101 \\', '/items/a\b|7', '/lock|7', 'channel', '/put/'),
	'... with its backslashes'
);

for my $path (glob 'test/update/*.pl')
{
	my $name = basename($path, '.pl');
	my $check = do "./$path" or croak "could not load $path: $@$!";

	subtest $name => sub {
		my $own = old_database("check_$name");

		$check->{before}->($own, $node);
		is($own->outcome($UPDATE), '', 'the update');
		$check->{after}->($own, $node);
	};
}

$fresh->query(q{UPDATE pg_extension SET extversion = '9' WHERE extname = 'etcdwatch'});
is(session($node, 'fresh')->outcome('SELECT revision()'), '55000', 'an unknown catalog is refused');

stop_ok($node);

done_testing();
