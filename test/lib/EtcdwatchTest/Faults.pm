# Ways to stall and crash a test's own server, and to see that it stayed sound.
package EtcdwatchTest::Faults;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use EtcdwatchTest::Session qw(session wait_until);
use Exporter qw(import);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(
  await_recovery backend_pid crash_losing_wal require_absent_standby
  stall_at stop_ok waive_standby
);

# The pid of the background process of this type, once there is just one. A new
# launcher sends a second worker on a brief visit.
sub backend_pid
{
	my ($session, $type) = @_;
	my $pid;

	wait_until(
		$type,
		sub {
			$pid = $session->query(
				"SELECT min(pid) FROM pg_stat_activity WHERE backend_type = '$type'
				 AND (datname IS NULL OR datname = current_database()) HAVING count(*) = 1"
			);
		}
	);
	return $pid;
}

# Starts $sql in $victim, and returns once it waits at the injection point.
sub stall_at
{
	my ($session, $point, $victim, $sql) = @_;
	my $pid = $victim->pid;

	$session->query("SELECT inject.attach('$point', 'wait', $pid)");
	$victim->start($sql);
	$session->await("SELECT $pid IN (SELECT inject.waiting('$point'))");
	return;
}

# Makes synchronous commits wait for a standby that never comes.
sub require_absent_standby
{
	my ($node) = @_;
	my ($session, $probe) = (session($node), session($node));

	$session->query(
		"ALTER SYSTEM SET synchronous_standby_names = 'absent';
		 SELECT pg_reload_conf()"
	);

	# Commits begin to wait only once the checkpointer has read the setting.
	my $is_waiting = "SELECT wait_event = 'SyncRep' FROM pg_stat_activity
					  WHERE pid = " . $probe->pid;
	my $commit = "SET synchronous_commit = on;
				  SELECT pg_logical_emit_message(true, 'probe', '')";
	$probe->start($commit);
	wait_until(
		'commits to wait',
		sub {
			$probe->start($commit) if $probe->is_done;
			return $session->query($is_waiting) eq 't';
		}
	);
	$session->query('SELECT pg_cancel_backend(' . $probe->pid . ')');
	$probe->finish;
	return;
}

sub waive_standby
{
	my ($node) = @_;

	session($node)->query('ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()');
	return;
}

# Runs $crash, and waits until the server has recovered from it. The node needs
# restart_after_crash.
sub await_recovery
{
	my ($node, $crash) = @_;
	my $offset = -s $node->logfile;

	$crash->();
	wait_until(
		'crash recovery',
		sub {
			slurp_file($node->logfile, $offset) =~ /reinitializing.*ready to accept connections/s;
		}
	);
	return;
}

# Runs $work and then crashes the server. The WAL writer is frozen meanwhile, so
# asynchronous commits are lost unless something else flushes them.
sub crash_losing_wal
{
	my ($node, $work) = @_;
	my $session = session($node);
	my $walwriter = backend_pid($session, 'walwriter');

	$session->query('CHECKPOINT');
	$session->await(
		"SELECT wait_event = 'WalWriterMain' FROM pg_stat_activity
		 WHERE pid = $walwriter"
	);
	kill 'STOP', $walwriter;
	my $succeeded = eval { $work->(); 1 };
	my $error = $@;
	await_recovery($node, sub { kill 'KILL', $walwriter });
	croak $error if !$succeeded;
	return;
}

# Stops the server, and tests that it logged no failed assertion, leak or
# unforced crash.
sub stop_ok
{
	my ($node) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $crash = qr/TRAP:|PANIC:|terminated by signal (?!9:)/;
	my $leak = qr/WARNING:.*(?:leak|still active|was not closed|non-empty)/;

	$node->stop;
	return is(join("\n", grep { /$crash|$leak/ } split /\n/, slurp_file($node->logfile)),
		'', 'the log of ' . $node->name . ' shows no crash and no leak');
}

1;
