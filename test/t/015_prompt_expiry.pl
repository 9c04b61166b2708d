# Neither busy writers nor the troubles of other leases keep a lease from ending.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stall_at stop_ok);
use EtcdwatchTest::Follower qw(changes_since);
use EtcdwatchTest::Session qw(session wait_until);
use Test::More;

my $node = start_node('main');
my ($db, $one, $two) = map { session($node) } 1 .. 3;

my $IS_FREE = q{SELECT count(*) = 0 FROM leases WHERE id = 100};
my $TAKE_LOCK = q{SELECT try_lock('/lock', lease_grant('1 hour', 100))};
my $RUN_OUT = q{SELECT inject.advance_clock('2 hours')};

$db->query(<<'SQL');
SELECT lease_grant('1 day', id) FROM generate_series(1, 20) AS id;
CREATE TABLE members (id int PRIMARY KEY, lease bigint);
CREATE TABLE refs (id int REFERENCES members);
SELECT track('members', '/members/', lease_column => 'lease');
SQL

# Puts 20 keys on so many leases. A commit with over 16 leases takes the one gate
# that stands for all leases.
sub attach_to
{
	my ($leases, $prefix) = @_;
	return "SELECT put('$prefix' || (10 + i), '', 1 + i % $leases) FROM generate_series(1, 20) i";
}

# Each writer is let go only when the next has reached the gate, so that it is
# never empty unless the worker queues for it.
sub test_overlapping_commits
{
	my ($inside, $next) = ([ $one, 'commit-guarded' ], [ $two, 'commit-numbered' ]);
	my $release = sub {
		$db->query("SELECT inject.detach('$inside->[1]')");
		$inside->[0]->finish;
	};
	my $round = 0;

	$db->query(
		"$TAKE_LOCK;
		 SELECT put('/wide/' || id, '', id) FROM leases WHERE id > 3"
	);
	stall_at($db, $inside->[1], $inside->[0], attach_to(20, '/w/'));
	$db->query($RUN_OUT);
	wait_until(
		'an expiry between overlapping commits',
		sub {
			my ($writer, $point) = @{$next};
			my $pid = $writer->pid;

			$db->query("SELECT inject.attach('$point', 'wait', $pid)");
			$writer->start(attach_to(20, '/w' . ++$round . '/'));
			$db->await(
				"SELECT $pid IN (SELECT inject.waiting('$point')) OR pg_blocking_pids($pid) <> '{}'"
			);
			$release->();
			$db->await("SELECT $pid IN (SELECT inject.waiting('$point'))");
			($inside, $next) = ($next, $inside);
			return $db->query($IS_FREE) eq 't';
		}
	);
	$release->();
	is($db->query(q{SELECT * FROM holder('/lock')}), '', 'the lock is free');
	return;
}

sub test_stalled_commit
{
	my ($leases) = @_;

	# An earlier commit with many leases has used the one that runs out.
	$db->query($TAKE_LOCK);
	$db->query(attach_to(20, '/w/') . q{ UNION ALL SELECT put('/earlier', '', 100)});
	stall_at($db, 'commit-guarded', $one, attach_to($leases, '/w/'));
	$db->query($RUN_OUT);
	$db->becomes($IS_FREE, 't', 'its commit holds up no other lease');
	$db->query(q{SELECT inject.detach('commit-guarded')});
	$one->finish;
	return;
}

sub test_wide_attachment
{
	$db->query($TAKE_LOCK);
	stall_at($db, 'commit-guarded', $one,
		attach_to(20, '/w/') . q{ UNION ALL SELECT put('/late', '', 100)});
	$db->query($RUN_OUT);
	$db->await(q{SELECT last_error IS NOT NULL FROM leases WHERE id = 100});
	$db->query(q{SELECT inject.detach('commit-guarded')});
	$one->finish;
	$db->await($IS_FREE);
	is($db->query(q{SELECT key FROM get('/late')}), '', 'its key does not outlive the lease');
	return;
}

sub test_waiting_renewal
{
	my $token = $db->query($TAKE_LOCK);

	$db->query(q{SELECT inject.advance_clock('30 minutes')});
	$one->query('BEGIN; SELECT lease_revoke(1)');
	$two->start("SELECT fence('/lock', $token), lease_renew(1)");
	$db->await_sleep($two, 'Lock');
	$db->query($RUN_OUT);
	$db->becomes($IS_FREE, 't', 'the lock is given up meanwhile');
	$one->query('ROLLBACK');
	is($two->finish, 'WL004', 'and the commit fails');
	return;
}

sub test_stuck_in_group
{
	$db->query(
		q{INSERT INTO members SELECT i, lease_grant('1 hour') FROM generate_series(1, 200) AS i;
		  INSERT INTO refs VALUES (100)}
	);
	my $start = $db->query('SELECT revision()');

	$db->query($RUN_OUT);
	$db->becomes('SELECT id FROM members', 100, 'the others end');
	my $revisions = split /;/, $db->query(changes_since($start, '/members/'));
	cmp_ok($revisions, '<', 100, 'in groups, not one by one');
	$db->query("DELETE FROM refs; $RUN_OUT");
	$db->await('SELECT count(*) = 0 FROM members');
	return;
}

# The first row of a transaction fills a portion, and a second never goes.
sub test_slow_rows
{
	$db->query(<<~'SQL');
		CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			PERFORM pg_sleep(CASE current_setting('test.again', true) WHEN 'yes' THEN 3600 ELSE 0.25 END);
			SET LOCAL test.again = 'yes';
			RETURN OLD;
		END $$;
		CREATE TRIGGER dawdle BEFORE DELETE ON members FOR EACH ROW EXECUTE FUNCTION dawdle();
		SELECT lease_grant('1 hour', 100);
		INSERT INTO members VALUES (1, 100), (2, 100);
		SQL
	my $start = $db->query('SELECT revision()');

	# Moving the clock skips the pauses between attempts.
	$db->await(qq{SELECT ($IS_FREE) FROM inject.advance_clock('1 hour') AS moved});
	is(
		$db->query(changes_since($start, '/members/')),
		'delete /members/1; delete /members/2',
		'go in portions'
	);
	return;
}

# The parent comes first in key order, and can go only after its slow children.
sub test_slow_children
{
	$db->query(<<~'SQL');
		CREATE TABLE pets (id int PRIMARY KEY, member int REFERENCES members, lease bigint);
		CREATE TRIGGER dawdle BEFORE DELETE ON pets FOR EACH ROW EXECUTE FUNCTION dawdle();
		DROP TRIGGER dawdle ON members;
		SELECT track('pets', '/pets/', lease_column => 'lease'), lease_grant('1 hour', 100);
		INSERT INTO members VALUES (1, 100);
		INSERT INTO pets VALUES (1, 1, 100), (2, 1, 100);
		SQL

	# The trigger lets one row a transaction go, and its first one uses up the turn.
	$db->await(q{SELECT NOT EXISTS (TABLE members) FROM inject.advance_clock('1 hour') AS moved});
	is($db->query('SELECT count(*) FROM pets'), 0, 'all go');
	return;
}

subtest 'commits with many leases that overlap' => \&test_overlapping_commits;
subtest 'many keys on few leases' => sub { test_stalled_commit(2) };
subtest 'keys on many leases' => sub { test_stalled_commit(20) };
subtest 'a commit with many leases, of which one runs out' => \&test_wide_attachment;
subtest 'a fenced commit that waits to renew' => \&test_waiting_renewal;
subtest 'one stuck lease among many' => \&test_stuck_in_group;
subtest 'rows that are too slow to go at once' => \&test_slow_rows;
subtest 'slow rows that refer to another of their lease' => \&test_slow_children;

stop_ok($node);

done_testing();
