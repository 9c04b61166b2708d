# When history cannot be written, the change fails whole, and nothing is lost.
# A limit on the size of one process's files stands in for a full disk.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(follower);
use EtcdwatchTest::Session qw(session);
use List::Util qw(any);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'needs prlimit' if !any { -x "$_/prlimit" } split /:/, $ENV{PATH};

# WAL segments must stay below the limit: a failed WAL write stops the server.
my $LIMIT = 1 << 20;
my $node = start_node(
	'main',
	conf => "autovacuum = off\nshared_buffers = 64MB",
	init => { extra => ['--wal-segsize=1'] }
);
my ($db, $writer) = map { session($node) } 1 .. 2;

sub limit_files
{
	my ($pid, $limit) = @_;

	system_or_bail('prlimit', "--pid=$pid", "--fsize=$limit:");
	return;
}

# The table stays far below the limit. Its long prefix takes history past it.
my $prefix = '/' . ('p' x 500) . '/';
$db->query(
	"CREATE TABLE t (id int PRIMARY KEY, n int, lease bigint);
	 SELECT track('t', '$prefix', lease_column => 'lease'), lease_grant('1 hour', 1);
	 INSERT INTO t SELECT i, 0, 1 FROM generate_series(1, 500) AS i;"
	  . 'UPDATE t SET n = n + 1;' x 5
);
my $follower = follower($db, $prefix);

limit_files($writer->pid, $LIMIT);
$writer->outcome('UPDATE t SET n = -1');
like($writer->messages, qr/could not extend file/, 'a commit fails when history cannot grow');
is($db->query('SELECT count(*) FROM t WHERE n = -1'), 0, 'its rows are not changed');
is(scalar $follower->catch_up->events, 0, 'it gives no event');

$db->query('UPDATE t SET n = 100 WHERE id = 1');
is(scalar $follower->catch_up->events, 1, 'it holds back no later event');
limit_files($writer->pid, 'unlimited');
is($writer->outcome('UPDATE t SET n = -1'), '', 'the same session succeeds once there is room');
$follower->catch_up;

# The reaper inherits the limit.
my ($postmaster) = split /\n/, slurp_file($node->data_dir . '/postmaster.pid');
limit_files($postmaster, $LIMIT);
$db->query(q{SELECT inject.advance_clock('2 hours')});
$db->becomes(q{SELECT last_error LIKE '%could not extend file%' FROM leases},
	't', 'an expiry that cannot be recorded says so');
is($db->query('SELECT count(*) FROM t'), 500, '... and deletes nothing');
limit_files($postmaster, 'unlimited');
$db->query(
	q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'etcdwatch reaper'}
);
$db->becomes('SELECT count(*) FROM t', 0, 'it is retried once there is room');
is($follower->catch_up->contents, '', 'a watcher missed nothing');

stop_ok($node);

done_testing();
