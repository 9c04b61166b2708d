# Waiters get a lock in the order of their arrival, and leave its queue
# cleanly.
use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stall_at stop_ok);
use EtcdwatchTest::Session qw(session session_in_new_database);
use List::Util qw(uniq);
use Test::More;

my $node = start_node('main');
my $db = session($node);

sub grant
{
	my ($ttl) = @_;
	return $db->query("SELECT lease_grant('" . ($ttl // '1 year') . "')");
}

# Returns a lease that holds the lock.
sub hold
{
	my ($name, $ttl) = @_;
	my $lease = grant($ttl);

	$db->query("SELECT try_lock('$name', $lease)") or croak "$name is taken";
	return $lease;
}

# Returns a session that waits for the lock, and its lease.
sub enqueue
{
	my ($name, $ttl) = @_;
	my $waiter = { session => session($node), lease => grant($ttl) };

	$waiter->{session}->start("CALL lock('$name', $waiter->{lease})");
	$db->await_sleep($waiter->{session});
	return $waiter;
}

sub acquires_ok
{
	my ($waiter, $name, $test) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $token = $waiter->{session}->finish;

	is($db->query("SELECT token, lease FROM holder('$name')"), "$token|$waiter->{lease}", $test);
	return $token;
}

my $holder = hold('/order');
my @waiters = map { enqueue('/order') } 1 .. 6;
is(
	$db->query(
		'SELECT backend_xmin, backend_xid FROM pg_stat_activity WHERE pid = '
		  . $waiters[0]{session}->pid
	),
	'|',
	'a waiter holds back no VACUUM'
);
my @tokens;
for my $place (1 .. @waiters)
{
	my $waiter = $waiters[ $place - 1 ];

	$db->query("SELECT unlock('/order', $holder)");
	push @tokens, acquires_ok($waiter, '/order', "waiter $place is served next");
	$holder = $waiter->{lease};
}
is_deeply(\@tokens, [ uniq(@tokens) ], 'tokens differ');
is_deeply(\@tokens, [ sort { $a <=> $b } @tokens ], '... and rise');

# The first waiter is held before its sleep, so the lock stays free meanwhile.
$holder = hold('/jump');
my $slow = { session => session($node), lease => grant() };
stall_at($db, 'lock-sleep', $slow->{session}, "CALL lock('/jump', $slow->{lease})");
$db->query("SELECT unlock('/jump', $holder)");
is($db->query("SELECT try_lock('/jump', $holder)"), '', 'try_lock does not jump the queue');
is($db->query("CALL lock('/jump', $holder, '20 ms')"),
	'', 'nor does lock, which gives NULL on timeout');
$db->query(q{SELECT inject.detach('lock-sleep')});
acquires_ok($slow, '/jump', 'a release just before the sleep is not missed');

my %ways_to_leave = (
	cancelled => sub {
		$db->query('SELECT pg_cancel_backend(' . $_[0]->pid . ')');
		is($_[0]->finish, '57014', 'a waiter can be cancelled');
	},
	terminated => sub {
		$db->query('SELECT pg_terminate_backend(' . $_[0]->pid . ')');
		$db->await_exit($_[0]);
	},
	disconnected => sub {
		$_[0]->disconnect;
		$db->await_exit($_[0]);
	}
);
for my $way (sort keys %ways_to_leave)
{
	$holder = hold("/$way");
	my ($leaver, $next) = map { enqueue("/$way") } 1 .. 2;
	$ways_to_leave{$way}->($leaver->{session});
	$db->query("SELECT unlock('/$way', $holder)");
	acquires_ok($next, "/$way", "a $way waiter leaves the queue");
}

$holder = hold('/lapse');
my ($lapsing, $revoked, $patient) =
  map { enqueue('/lapse', $_) } '1 hour', undef, undef;
$db->query("SELECT lease_revoke($revoked->{lease})");
is($revoked->{session}->finish, 'WL003', 'a waiter whose lease is revoked is told so');
$db->query("SELECT inject.advance_clock('2 hours'); SELECT unlock('/lapse', $holder)");
is($lapsing->{session}->finish, 'WL003', 'a waiter whose lease ran out does not get the lock');
acquires_ok($patient, '/lapse', '... the one behind it does');

hold('/expire', '1 hour');
my $heir = enqueue('/expire');
$db->query(q{SELECT inject.advance_clock('2 hours')});
acquires_ok($heir, '/expire', 'the end of the lease hands its lock over');

my ($open, $undecided) = (session($node), grant());
$open->query("BEGIN; SELECT try_lock('/abort', $undecided)");
$heir = enqueue('/abort');
$open->query('ROLLBACK');
acquires_ok($heir, '/abort', 'so does the rollback of a try_lock');

$open->query("BEGIN; SAVEPOINT s; SELECT try_lock('/savepoint', $undecided)");
$heir = enqueue('/savepoint');
$open->query('ROLLBACK TO s');
acquires_ok($heir, '/savepoint', '... and of its savepoint');
$open->query('COMMIT');

$holder = hold('/fenced', '1 hour');
$open->query(
	q{CREATE TABLE guarded (n int);
	  BEGIN;
	  INSERT INTO guarded SELECT 1 FROM holder('/fenced') WHERE fence('/fenced', token)}
);
$heir = enqueue('/fenced');
$db->query(q{SELECT inject.advance_clock('2 hours')});
acquires_ok($heir, '/fenced', 'an open fenced transaction delays no successor');
is($open->outcome('COMMIT'), 'WL004', 'it fails at its commit');
is($db->query('SELECT count(*) FROM guarded'), 0, '... having written nothing');

$holder = hold('/again');
$heir = enqueue('/again');
is(
	$db->query("CALL lock('/again', $holder)"),
	$db->query(q{SELECT token FROM holder('/again')}),
	'the holder does not queue behind its own waiters'
);

my $other = session_in_new_database($node, 'other');
like($other->query(q{SELECT try_lock('/again', lease_grant('1 hour'))}),
	qr/^\d+$/, 'a queue belongs to one database');

stop_ok($node);

done_testing();
