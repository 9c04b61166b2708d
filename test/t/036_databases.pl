# Databases are dropped, renamed and copied, and the extension is created and
# dropped, while etcdwatch is at work.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(backend_pid stop_ok);
use EtcdwatchTest::Follower qw(changes_since);
use EtcdwatchTest::Session qw(session session_in_new_database wait_until);
use Test::More;

# inject.advance_clock wakes only running workers, so each database needs its own.
my $node = start_node('main',
	conf => "max_worker_processes = 24\netcdwatch.max_workers = 20\ndeadlock_timeout = 20ms");
my ($db, $watcher, $waiter) = map { session($node) } 1 .. 3;

# Leaves a database with a running worker and no client. Returns its revision.
sub create_busy_database
{
	my ($dbname) = @_;
	my $session = session_in_new_database($node, $dbname);

	$session->query(q{SELECT put('/leased', '', lease_grant('1 hour', 1))});
	backend_pid($session, 'etcdwatch worker');
	return $session->query('SELECT revision()');
}

sub expires_ok
{
	my ($dbname, $cursor, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $session = session($node, $dbname);

	$session->query(q{SELECT lease_renew(1); SELECT inject.advance_clock('2 hours')});
	return $session->becomes(changes_since($cursor), 'delete /leased', $name);
}

my ($holder, $heir) = map { $db->query(q{SELECT lease_grant('1 hour')}) } 1 .. 2;
$db->query("SELECT try_lock('/lock', $holder)");
$waiter->start("CALL lock('/lock', $heir)");
$db->await_sleep($waiter);

create_busy_database('dropped');
$watcher->start(q{SELECT key FROM watch('/a', revision(), '1 hour') WHERE type = 'put'});
$db->await_sleep($watcher);
is($db->outcome('DROP DATABASE dropped'),
	'', 'neither its worker nor waiters elsewhere block DROP DATABASE');
$db->query("SELECT put('/a', ''), unlock('/lock', $holder)");
is($watcher->finish, '/a', 'the watch goes on');
like($waiter->finish, qr/^\d{6,}$/, 'so does the lock call');

create_busy_database('forced');
my $victim = session($node, 'forced');
$victim->start(q{SELECT watch('', revision(), '1 hour')});
$db->await_sleep($victim);
is($db->outcome('DROP DATABASE forced WITH (FORCE)'), '', 'FORCE ends a waiting watch');

# Two leases live in this database; the dropped ones had one each.
$db->query('ALTER SYSTEM SET etcdwatch.max_leases = 3; SELECT pg_reload_conf()');
$db->await(q{SELECT current_setting('etcdwatch.max_leases') = '3'});
is($db->outcome(q{SELECT lease_grant('1 hour', 3)}),
	3, 'the leases of a dropped database are freed');
$db->query('ALTER SYSTEM RESET etcdwatch.max_leases; SELECT pg_reload_conf()');
$db->await(q{SELECT current_setting('etcdwatch.max_leases') <> '3'});

my $cursor = create_busy_database('original');
is($db->outcome('ALTER DATABASE original RENAME TO renamed'), '', 'a database can be renamed');
is($db->outcome('CREATE DATABASE copied TEMPLATE renamed'), '', '... and copied');
expires_ok('renamed', $cursor, 'the original goes on, with its cursors and leases');
my $only_in_original = session($node, 'renamed')->query('SELECT revision()');
expires_ok('copied', $cursor, 'so does the copy, on its own');
is(session($node, 'copied')->outcome(changes_since($only_in_original)),
	'WL001', "it refuses the original's later cursors");

create_busy_database('guarded');
my $guarded = session($node, 'guarded');
my $worker = backend_pid($guarded, 'etcdwatch worker');
is($db->outcome('CREATE ROLE stranger; SET ROLE stranger; DROP DATABASE guarded; RESET ROLE'),
	'42501', 'a stranger may not drop a database');
is(backend_pid($guarded, 'etcdwatch worker'), $worker, '... nor drive its worker off by trying');
is($db->outcome('ALTER DATABASE guarded RENAME TO postgres'), '42P04', 'a rename fails');
$guarded->query(q{SELECT inject.advance_clock('2 hours')});
$guarded->becomes('SELECT count(*) FROM range()', 0, '... and the worker is back');

# The extension itself.
my $ext = session_in_new_database($node, 'recreated');
$ext->query(q{CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)});
my $USE = q{SELECT track('t', '/t/'), put('/leased', '', lease_grant('1 hour', 1))};
$ext->query($USE);
$cursor = $ext->query('SELECT revision()');

$ext->query('BEGIN; DROP EXTENSION etcdwatch CASCADE; ROLLBACK; INSERT INTO t VALUES (2)');
is(
	$ext->query('SELECT lease_renew(1);' . changes_since($cursor)),
	"01:00:00\nput /t/2",
	'a DROP EXTENSION that rolls back changes nothing'
);

is(
	$ext->outcome(
		q{BEGIN; INSERT INTO t VALUES (3); SELECT FROM put('/a', '');
		  DROP EXTENSION etcdwatch CASCADE; COMMIT;
		  INSERT INTO t VALUES (4); SELECT count(*) FROM t}
	),
	4,
	'the extension can be dropped with changes pending, and the table stays writable'
);
$db->becomes(
	q{SELECT count(*) FROM pg_stat_activity
			   WHERE datname = 'recreated' AND backend_type = 'etcdwatch worker'},
	0, 'its worker leaves'
);

$ext->query("BEGIN; CREATE EXTENSION etcdwatch; $USE; ROLLBACK");
$ext->query("BEGIN; CREATE EXTENSION etcdwatch; $USE; COMMIT");
is(
	$ext->query(changes_since(0)),
	'put /leased, put /t/1, put /t/2, put /t/3, put /t/4',
	'it can be created and used in one transaction, after one that rolled back'
);
is($ext->outcome(changes_since($cursor)), 'WL001', 'cursors of the dropped extension are refused');

$ext->query("BEGIN; DROP EXTENSION etcdwatch CASCADE; CREATE EXTENSION etcdwatch; $USE; COMMIT");
expires_ok('recreated', $ext->query('SELECT revision()'), 'it can be replaced in one transaction');

# Callers may meet any error while the extension comes and goes, but no crash or hang.
my @callers = map { session($node, 'recreated') } 1 .. 4;
my @calls = (
	q{SELECT put('/a', '', lease_grant('100 ms'))},
	q{SELECT watch('', revision(), '20 ms')},
	q{INSERT INTO t SELECT max(id) + 1 FROM t},
	q{SELECT compact(revision()), try_lock('/lock', lease_grant('100 ms')) FROM status}
);
for (1 .. 15)
{
	$callers[$_]->start("$calls[$_];" x 10) for 0 .. $#calls;
	wait_until('DROP EXTENSION to win any deadlock',
		sub { $ext->outcome('DROP EXTENSION etcdwatch CASCADE') ne '40P01' });
	$ext->query(q{CREATE EXTENSION etcdwatch; SELECT track('t', '/t/')});
	$_->finish for @callers;
}
is(scalar(grep { $_->is_closed } @callers), 0, 'callers live through DROP and CREATE EXTENSION');
is($ext->query('SELECT * FROM verify()'), '', 'the last extension matches the table');
$ext->query(q{SELECT put('/a', '', lease_grant('100 ms'))});
$ext->becomes('SELECT count(*) FROM leases', 0, '... and has a worker');

stop_ok($node);

done_testing();
