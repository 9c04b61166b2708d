# Named consumers hold history within limits, and survive what a server goes through.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Load qw(start_load);
use EtcdwatchTest::Session qw(session session_in_new_database);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', init => { allows_streaming => 1 });
my ($db, $other) = map { session($node) } 1 .. 2;

my $STATES = q{SELECT string_agg(name || ' ' || lost, ', ') FROM consumers};

sub pending
{
	my ($session, $name) = @_;

	return $session->outcome(
		"SELECT string_agg(key, ' ') FROM consumer_next('$name') WHERE type <> 'progress'");
}

sub configure
{
	my ($setting, $value) = @_;

	$db->query("ALTER DATABASE postgres SET etcdwatch.$setting = $value");
	return;
}

$db->query(q{SELECT consumer_create('down', '{/down/}'), consumer_create('quiet', '{/quiet/}')});
$other->start(q{SELECT key FROM consumer_next('down', '1 hour') WHERE type = 'put'});
$db->await_sleep($other);
is($db->query('SELECT backend_xid FROM pg_stat_activity WHERE pid = ' . $other->pid),
	'', 'a waiting consumer has no transaction id');
$db->query(q{SELECT put('/down/1', '')});
is($other->finish, '/down/1', 'a change wakes it');

# By age. The consumer's own lock does not protect it.
$db->query(q{SELECT put('/busy', ''); SELECT compact(revision())});
is(pending($db, 'down'), '/down/1', 'a pending change outlasts compaction');
$other->query(q{BEGIN; SELECT FROM consumer_next('down')});
configure('max_hold', q{'1s'});
$db->becomes($STATES, 'down true, quiet false', 'past max_hold, whoever has it pending is lost');
$other->query('COMMIT');
like(slurp_file($node->logfile), qr/consumer "down" is lost.*max_hold/s, '... which is logged');
is(pending($db, 'down'), 'WL001', '... and raises WL001');
is($db->outcome(q{SELECT consumer_ack('down', revision + 1) FROM consumers WHERE lost}),
	'WL001', 'an ack in compacted history does not bring it back');
$db->query(q{SELECT consumer_ack('down', revision()); SELECT put('/down/2', '')});
is(pending($db, 'down'), '/down/2', 'one at the revision of a new load does');
configure('max_hold', 'DEFAULT');

# By size.
configure('max_history_size', q{'100kB'});
$db->query(q{SELECT put('/busy', repeat('x', 10000));} x 30);
$db->becomes($STATES, 'down true, quiet false', 'past the size limit it is lost too');
$db->becomes('SELECT history_bytes <= 102400 FROM status', 't', '... and the space is freed');
$db->query(q{SELECT consumer_drop('down')});

# The worker cannot see a consumer that is being created.
$other->query(q{BEGIN; SELECT consumer_create('new', '{/new/}')});
$db->query(
	q{SELECT put('/new/1', ''); SELECT delete('/new/1'); SELECT put('/busy', '');
	  SELECT inject.attach('reclaim-batch', 'wait'); SELECT compact(revision())}
);
$db->await(q{SELECT count(*) = 1 FROM inject.waiting('reclaim-batch')});
$db->query(q{SELECT inject.detach('reclaim-batch')});
my $seen = $db->query('SELECT worker_seen_at FROM status');
$db->await("SELECT worker_seen_at > '$seen' FROM status");
$other->query('COMMIT');
is(pending($db, 'new'), '/new/1 /new/1', 'history is held from before the creation commits');
configure('max_history_size', 'DEFAULT');

# Competing clients, some of which roll back, against writers and compaction.
my $busy = session_in_new_database($node, 'busy');
$busy->query(
	q{CREATE TABLE source (id serial PRIMARY KEY); CREATE TABLE sink (key text, type text);
	  SELECT track('source'); SELECT consumer_create('sink', ARRAY[prefix_of('source')])}
);
my $APPLY = q{
	WITH batch AS (SELECT * FROM consumer_next('sink', max_events => 7)),
	     stored AS (INSERT INTO sink SELECT key, type FROM batch WHERE type <> 'progress')
	SELECT NOT more FROM batch, consumer_ack('sink', revision, key) WHERE type = 'progress'};
my @loads = map { start_load($node, $_, dbname => 'busy', clients => 2, rate => 200) }
  "INSERT INTO source SELECT FROM generate_series(1, 3); DELETE FROM source; SELECT compact(revision());\n",
  "BEGIN; $APPLY; ROLLBACK; $APPLY;\n";
$busy->await('SELECT count(*) > 600 FROM sink');
$_->stop for @loads;
$busy->await($APPLY);
is(
	$busy->query('SELECT count(*), count(DISTINCT (key, type)) FROM sink'),
	$busy->query(q{SELECT 2 * last_value, 2 * last_value FROM source_id_seq}),
	'each change is applied exactly once'
);

# A split revision, acknowledged in part, in history that is compacted.
$db->query(
	q{SELECT consumer_ack('new', revision());
	  SELECT count(put('/new/' || i, '')) FROM generate_series(1, 3) AS i;
	  SELECT consumer_ack('new', revision(), '/new/1');
	  SELECT delete('/new/2'); SELECT put('/quiet/1', ''); SELECT compact(revision())}
);

sub survives
{
	my ($session, $what) = @_;

	is(
		join('; ', map { pending($session, $_) } qw(new quiet)),
		'/new/2 /new/3 /new/2; /quiet/1',
		"consumers survive $what"
	);
	return;
}

$node->stop('immediate');
$node->start;
survives($db = session($node), 'a crash');

my $dump = $node->basedir . '/dump';
$db->query('CREATE DATABASE copy');
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'a dump is made');
$node->command_ok([ 'pg_restore', '-j2', '-d', 'copy', $dump ], '... and restored');
survives(session($node, 'copy'), 'a dump');

# The migrations of a new database have created one of the consumers already.
for my $before ('', q{SELECT put('/used', '')})
{
	my $name = $before ? 'merged' : 'fresh';
	my $target = session_in_new_database($node, $name);

	$target->query("SELECT consumer_create('new', '{/new/}'); $before");
	$node->command_ok([ 'pg_restore', '--data-only', '-1', '-d', $name, $dump ], 'data is loaded');
	is(
		join('; ', map { pending($target, $_) } qw(new quiet)),
		$before ? 'WL001; WL001' : 'WL001; /quiet/1',
		'a consumer that would miss keys of the dump is lost'
	);
}

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base');
$standby->set_standby_mode;
$standby->start;
my $reader = session($standby);
is(pending($reader, 'new'), '25006', 'a standby serves no consumer');
is($reader->query(q{SELECT count(*) FROM consumers WHERE lag > '0'}), 2, '... but shows them');
my $unreplicated = $db->query(q{SELECT FROM put('/new/4', ''); SELECT revision()});
$standby->promote;
survives($reader, 'a failover');
is($reader->outcome("SELECT consumer_ack('new', $unreplicated)"),
	'WL001', 'an ack of history that the failover lost is refused');

stop_ok($_) for $standby, $node;

done_testing();
