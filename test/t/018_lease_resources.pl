# One role cannot take all leases, its leases end with it, and a shortage of dynamic
# shared memory gives errors and then recovery.
use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stall_at stop_ok);
use EtcdwatchTest::Session qw(session session_in_new_database);
use Test::More;

# With mmap, segments are files in the data directory, which a test can close off.
my $node = start_node('main', conf => 'dynamic_shared_memory_type = mmap');
my $db = session($node);

sub set_max_leases
{
	my ($count) = @_;

	$db->query("ALTER SYSTEM SET etcdwatch.max_leases = $count; SELECT pg_reload_conf()");
	$db->await("SELECT current_setting('etcdwatch.max_leases') = '$count'");
	return;
}

sub grants
{
	my ($count) = @_;
	return "SELECT count(lease_grant('1 hour')) FROM generate_series(1, $count)";
}

sub test_shares
{
	set_max_leases(1000);
	my $hog = session($node);

	$db->query('CREATE ROLE hog; CREATE ROLE modest');
	is($hog->outcome('SET ROLE hog; BEGIN; ' . grants(500)), 500, 'a role gets half');
	is($hog->outcome('SAVEPOINT s; ' . grants(1)), '54000', 'and no more, committed or not');
	like($hog->messages, qr/kept for other roles/, '... and is told why');
	is($db->outcome('SET ROLE modest; ' . grants(250) . '; RESET ROLE'),
		250, 'another gets half of the rest');
	$hog->query('ROLLBACK');
	is($hog->outcome(grants(375)), 375, 'a rollback gives the share back');
	set_max_leases(1_000_000);
	return;
}

sub test_dropped_role
{
	my $other = session_in_new_database($node, 'other');
	my $late = session($node);

	$other->query(
		q{SELECT grant_prefix('public', '/', 'write'), lease_grant('1 year', 1); SET ROLE hog;
		  SELECT put('/key', '', lease_grant('1 year')); RESET ROLE}
		  . '; SET ROLE hog; ' . grants(1200) . '; RESET ROLE'
	);
	$db->query('BEGIN; DROP ROLE hog; ROLLBACK');
	is($other->query(q{SELECT key FROM range()}), '/key', 'stay if DROP ROLE is rolled back');

	$late->query('SET ROLE hog; BEGIN; ' . grants(1));
	$db->start('DROP ROLE hog');
	$other->await_sleep($db, 'Lock');
	$late->query('COMMIT');
	$db->finish;
	$db->becomes('SELECT count(*) FROM leases', 250, 'end, even one that was being granted');
	$other->becomes('SELECT id FROM leases', 1, 'in other databases too');
	is($other->query('SELECT key FROM range()'), '', 'with their keys');
	is($late->outcome(grants(1)), '42704', 'a session that still has the role gets no more');
	return;
}

# With this many, the role's heap of timers is nearly full.
sub test_dropped_with_full_heap
{
	$db->query('CREATE ROLE leaver; SET ROLE leaver; ' . grants(696));
	$db->query('RESET ROLE; DROP ROLE leaver');
	$db->becomes('SELECT count(*) FROM leases', 0, 'all end');
	return;
}

# Mode 500 keeps segments from being made, and mode 0 also from being mapped.
sub without_memory
{
	my ($mode, $work) = @_;
	my $segments = $node->data_dir . '/pg_dynshmem';

	chmod oct($mode), $segments or croak "chmod $segments: $!";
	$work->();
	chmod oct(700), $segments or croak "chmod $segments: $!";
	return;
}

sub test_little_memory
{
	$db->query('CREATE ROLE greedy; CREATE ROLE latecomer; SET ROLE greedy; ' . grants(16_000));
	without_memory(
		500,
		sub {
			my $outcome;

			do { $outcome = $db->outcome(grants(50)) } while ($outcome eq '50');
			is($outcome, '42501', 'a role is stopped before it has its share');
			is($db->outcome('SET ROLE latecomer; ' . grants(2000)), 2000, 'and has left room');
		}
	);
	is($db->outcome('SET ROLE greedy; ' . grants(2000)), 2000, 'it goes on once there is memory');
	$db->query('RESET ROLE; DROP ROLE greedy, latecomer');
	$db->await('SELECT count(*) = 0 FROM leases');

	# Later tests need the table to grow from its first segment.
	$node->restart;
	$db = session($node);
	return;
}

# The table grows into segments that these sessions have not mapped.
sub test_end_of_transaction
{
	my ($granter, $revoker, $aborter) = map { session($node) } 1 .. 3;
	my $dropper = session($node, 'other');

	$db->query(q{SELECT lease_grant('1 hour', 1)});
	$aborter->query(q{BEGIN; SELECT lease_grant('1 hour', 3)});
	stall_at($db, 'commit-visible', $granter, q{SELECT lease_grant('1 hour', 2)});
	stall_at($db, 'commit-visible', $revoker, 'SELECT lease_revoke(1)');
	$db->query(grants(20_000));
	without_memory(
		0,
		sub {
			$db->query(q{SELECT inject.detach('commit-visible')});
			is($granter->finish, 2, 'a grant commits');
			is($revoker->finish, '', 'so does a revoke');
			is($aborter->outcome('ROLLBACK'), '', 'a grant rolls back');
			is($dropper->outcome('DROP EXTENSION etcdwatch'), '', 'the extension is dropped');
			is($granter->outcome(grants(1)), '42501', 'a new grant fails before its commit');
		}
	);
	is($db->query(q{SELECT lease_renew_many('{1,2,3}')}), "1\n3", 'each has had its effect');
	return;
}

# The launcher passes by a database that takes no connections.
sub test_start
{
	my $allow = 'ALTER DATABASE postgres ALLOW_CONNECTIONS';

	$node->safe_psql('other', "$allow false");
	$node->restart;
	$node->poll_query_until(
		'other',
		q{SELECT count(*) = 1 FROM pg_stat_activity
		  WHERE backend_type = 'etcdwatch launcher' AND wait_event_type = 'Extension'}
	) or croak 'no launcher';
	$node->safe_psql('other', "$allow true");
	$db = session($node);
	without_memory(
		500,
		sub {
			is($db->outcome(q{SELECT put('/a', '')}), '55000', 'a write fails');
			like($db->messages, qr/shared memory segment/, '... with the cause');
		}
	);
	$db->becomes(q{SELECT put('/a', '')}, '', 'it works once there is memory');
	is($db->query('SELECT lease_renew(2)'), '01:00:00', 'and the leases are there');
	return;
}

subtest 'hundreds of leases of a dropped role' => \&test_dropped_with_full_heap;
subtest 'memory that ends before max_leases' => \&test_little_memory;
subtest 'shares of max_leases' => \&test_shares;
subtest 'leases of a dropped role' => \&test_dropped_role;
subtest 'no segment can be mapped as transactions end' => \&test_end_of_transaction;
subtest 'no segment can be made after a start' => \&test_start;

stop_ok($node);

done_testing();
