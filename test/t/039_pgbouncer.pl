# Everything but LISTEN works through pgbouncer in transaction mode.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(follower keys_of);
use EtcdwatchTest::Session qw(session wait_until);
use IPC::Run;
use List::Util qw(first);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $program = first { -x } map { "$_/pgbouncer" } split(/:/, $ENV{PATH}), '/usr/sbin';
plan skip_all => 'needs pgbouncer' if !$program;

my $node = start_node('main', conf => "search_path = 'public, etcdwatch'");
my $db = session($node);
my $user = $db->query('SELECT current_user');
my $port = PostgreSQL::Test::Cluster::get_free_port();
my ($dir, $host) = ($node->basedir, $node->host);
my $server = "host=$host port=" . $node->port . " user=$user";

# Round robin makes consecutive transactions meet different backends.
append_to_file("$dir/pgbouncer.ini", <<"INI");
[databases]
postgres = $server dbname=postgres pool_size=3
keeper = $server dbname=postgres pool_size=1
[pgbouncer]
unix_socket_dir = $host
listen_port = $port
auth_type = any
pool_mode = transaction
server_round_robin = 1
ignore_startup_parameters = options
logfile = $PostgreSQL::Test::Utils::log_path/pgbouncer.log
INI
my $pgbouncer = IPC::Run::start([ $program, '--quiet', "$dir/pgbouncer.ini" ]);

END
{
	local $? = 0;
	$pgbouncer->kill_kill if $pgbouncer;
}
wait_until('pgbouncer', sub { -S "$host/.s.PGSQL.$port" });

my ($client, @others) = map { session($node, 'postgres', port => $port) } 1 .. 4;
$_->query('BEGIN; SELECT') for @others;
$_->query('COMMIT') for @others;
isnt(
	$client->query('SELECT pg_backend_pid()'),
	$client->query('SELECT pg_backend_pid()'),
	'a client changes backends between statements'
);

$client->query(
	q{CREATE TABLE t (id int PRIMARY KEY, n int);
	  SELECT track('t', '/t/');
	  INSERT INTO t SELECT i, 0 FROM generate_series(1, 20) AS i}
);
my $follower = follower($client, '/t/', 3);
$client->query('UPDATE t SET n = 1 WHERE id < 5; DELETE FROM t WHERE id > 15');
is(
	$follower->catch_up('max_events => 1')->contents,
	keys_of($db, '/t/'),
	'paging and watching work'
);

is(
	$client->query(
		q{SELECT put_if('/a', '1', 0);
		  BEGIN; SELECT value FROM get('/a', for_update => true); SELECT FROM put('/a', '2'); COMMIT;
		  SELECT value FROM get('/a')}
	),
	"t\n1\n2",
	'so do writes'
);

my ($holder, $heir) = map { $client->query(q{SELECT lease_grant('1 minute')}) } 1 .. 2;
my $token = $client->query("CALL lock('/lock', $holder)");
is($client->query("SELECT lease_renew($holder); SELECT fence('/lock', $token)"),
	"00:01:00\nt", 'a lease and a lock are not tied to a backend');

# Three waiting calls take the whole pool.
my $cursor = $db->query('SELECT revision()');
my $WAITING = q{SELECT count(*) FROM pg_stat_activity
				WHERE wait_event_type = 'Extension' AND backend_type = 'client backend'};
$others[0]->start("CALL lock('/lock', $heir)");
$_->start("SELECT key FROM watch('/b', $cursor, '1 hour') WHERE type = 'put'") for @others[ 1, 2 ];
$db->await("SELECT ($WAITING) = 3");
is(session($node, 'keeper', port => $port)->query("SELECT lease_renew($holder)"),
	'00:01:00', 'a keeper with a pool of its own is not held up by waiting calls');

$db->query(q{SELECT put('/b', '')});
is_deeply([ map { $_->finish } @others[ 1, 2 ] ], [ '/b', '/b' ], 'long polls are woken');
$client->query("SELECT unlock('/lock', $holder)");
cmp_ok($others[0]->finish, '>', $token, 'the lock is handed over');

$others[0]->start("CALL lock('/lock', $holder)");
$db->await("SELECT ($WAITING) = 1");
$others[0]->disconnect;
$db->becomes($WAITING, 0, 'a waiting call ends when its client leaves the pooler');
is($client->query("SELECT unlock('/lock', $heir); SELECT count(*) FROM holder('/lock')"),
	"t\n0", '... and does not get the lock');

stop_ok($node);

done_testing();
