# Without shared_preload_libraries every use says what is missing, and no
# change to a tracked table slips past.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(changes_since);
use EtcdwatchTest::Session qw(session);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $db = session($node);

$db->query(
	q{CREATE TABLE tracked_table (id int PRIMARY KEY);
	  CREATE TABLE plain_table (id int PRIMARY KEY);
	  INSERT INTO tracked_table VALUES (1);
	  SELECT track('tracked_table', '/t/')}
);
my $start = $db->query('SELECT revision()');

sub restart_with
{
	my ($libraries) = @_;

	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$libraries'");
	$node->restart;
	$db = session($node);
	return;
}

restart_with('');
for my $use (
	'SELECT revision()',
	q{SELECT get('/a')},
	'SELECT range()',
	q{SELECT watch('', 0)},
	q{SELECT put('/a', '')},
	q{SELECT delete('/a')},
	'SELECT compact(1)',
	q{SELECT subscribe('channel', '/')},
	q{SELECT lease_grant('10')},
	'SELECT lease_renew(1)',
	q{SELECT try_lock('/l', 1)},
	q{CALL lock('/l', 1)},
	q{SELECT fence('/l', 1)},
	q{SELECT track('plain_table')},
	'SELECT * FROM status',
	'SELECT * FROM watchers',
	'INSERT INTO tracked_table VALUES (2)',
	'TRUNCATE tracked_table'
  )
{
	$db->outcome($use);
	like($db->messages, qr/ERROR:  55000:.*shared_preload_libraries/s, $use);
}
is($db->outcome('INSERT INTO plain_table VALUES (1) RETURNING id'),
	1, 'other tables are not affected');

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$db->query('CREATE DATABASE whole; CREATE DATABASE halves');
$node->command_ok(
	[ qw(pg_dump --no-sync --format=custom --extension=etcdwatch), "--file=$dump", 'postgres' ],
	'pg_dump works');
$node->command_ok([ qw(pg_restore --dbname=whole), $dump ], 'so does a whole restore');
$node->command_ok([ qw(pg_restore --dbname=halves --schema-only), $dump ],
	'... and one of the schema');
$node->command_checks_all(
	[ qw(pg_restore --dbname=halves --data-only --disable-triggers), $dump ],
	1, [],
	[qr/triggers_must_be_enabled/],
	'keys that would be lost fail the restore'
);

$db->query('ALTER TABLE tracked_table ALTER id TYPE text');

restart_with('etcdwatch');
is(session($node, 'whole')->query('SELECT key FROM range()'), '/t/1',
	'the restored keys are there');
is(session($node, 'halves')->outcome('INSERT INTO tracked_table VALUES (2)'),
	'55000', 'a table whose trigger was restored unseen refuses writes');
is($db->query(changes_since($start)), '', 'no key was changed meanwhile');
is($db->query('SELECT key FROM verify()'), '/t/1', 'verify finds what DDL changed unseen');
is($db->query(q{SELECT resync('tracked_table'); SELECT * FROM verify()}), 1, 'resync repairs it');

restart_with('');
is($db->outcome('DROP EXTENSION etcdwatch; INSERT INTO tracked_table VALUES (2) RETURNING id'),
	2, 'the extension can be dropped without it, which frees the table');

stop_ok($node);

done_testing();
