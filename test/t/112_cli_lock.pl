# The command: lease, lock and elect.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use Test::More;

my $node = serve();

# Prints its process id, and runs until its input ends.
my @worker = (qw(-- sh -c), 'echo $$; read line');

sub grant
{
	my ($ttl) = @_;
	return (etcdwatch(qw(lease grant --id-only), $ttl))[1] =~ s/\n//r;
}

sub nothing_is_held
{
	my ($name) = @_;
	return is(sql(q(SELECT count(*) FROM leases UNION SELECT count(*) FROM holder('/l'))), 0,
		$name);
}

sub await_queue
{
	return await_sql(
		q(count(*) = 1 FROM pg_stat_activity
		WHERE query LIKE 'CALL%' AND state = 'active' AND wait_event_type = 'Extension')
	);
}

subtest 'leases' => sub {
	succeeds([qw(lease grant 600)], qr/^lease \d+ granted with TTL\(600s\)\n\z/);
	succeeds([qw(lease grant 90.5s --json)], qr/^\{"id":\d+,"ttl":90.5\}\n\z/);
	my $id = grant('5m');
	succeeds([ qw(put /a 1 --lease), $id ], "OK\n");
	succeeds([ qw(lease timetolive --keys), $id ],
		qr{^lease $id granted with TTL\(300s\), remaining\([\d.]+s\)\n/a\n\z});
	succeeds([ qw(lease timetolive --json), $id ],
		qr/^\{"id":$id,"ttl":300.0,"remaining":[\d.]+,"owner":"\w+","last_error":null\}\n\z/);
	succeeds([qw(lease list)], sql('SELECT id FROM leases ORDER BY id') . "\n");
	is(scalar json_lines((etcdwatch(qw(lease list --json)))[1]), 3, 'lease list --json');
	succeeds([ qw(lease keep-alive --once), $id ], "lease $id keepalived with TTL(300)\n");
	succeeds([ qw(lease revoke), $id ], "lease $id revoked\n");
	succeeds([qw(get /a)], '', 'its key has gone');

	fails([ @$_, $id ], 6, qr/lease/)
	  for [qw(lease revoke)], [qw(lease timetolive)], [qw(lease keep-alive)],
	  [qw(put /a 1 --lease)];
	fails([ qw(lease grant), $_ ], 2, qr/TTL must be/) for qw(soon 1d nan 1e300), '';
	fails([qw(lease grant 1ms)], 1, qr/22023/);
	fails([qw(lease revoke 694d7a)], 2, qr/decimal/);
	sql('SELECT lease_revoke(id) FROM leases');
};

subtest 'a command without --' => sub {
	succeeds([ qw(lock /l --ttl 60 sh -c), 'echo "$ETCD_LOCK_KEY $0"', '--ttl' ], "/l --ttl\n");
	nothing_is_held('and it is released');
};

subtest 'keep-alive' => sub {
	my $keep = background(qw(lease keep-alive), grant(600));
	$keep->read_until(qr/keepalived/);
	is($keep->signal('INT')->finish, 130, 'Ctrl-C');
	nothing_is_held('revokes the lease');

	my $id = grant(600);
	is_deeply(
		[ run([ qw(bash -o pipefail -c), "etcdwatch lease keep-alive $id | head -n 1" ]) ],
		[ 0, "lease $id keepalived with TTL(600)\n", '' ],
		'a closed pipe'
	);
	nothing_is_held('revokes it too');

	$id = grant(4);
	$keep = background(qw(lease keep-alive), $id);
	$keep->read_until(qr/(.*keepalived.*\n){2}/);
	sql("SELECT lease_revoke($id)");
	is($keep->finish, 6, 'it renews until the lease is lost');
};

subtest 'a command under a lock' => sub {
	my $fence = q(psql -XAtc "SELECT etcdwatch.fence('$ETCDWATCH_LOCK_NAME', $ETCDWATCH_LOCK_TOKEN),
		lease = $ETCDWATCH_LEASE FROM etcdwatch.holder('/l')");

	succeeds([ qw(lock /l -- sh -c), $fence ], "t|t\n", 'gets the token');
	succeeds([ qw(lock /l -- echo), '$(id) *' ], "\$(id) *\n", 'meets no shell');
	is((etcdwatch(qw(lock /l -- sh -c), 'exit 42'))[0], 42, 'gives its exit code');
	fails([qw(lock /l -- ./no-such-command)], 127, qr/could not run/);
	sql(q(SELECT put('/plain', '')));
	fails([qw(lock /plain -- echo ran)], 1, qr/55000/);
	fails([qw(lock /l --ttl 0)], 2, qr/--ttl/);
	nothing_is_held('and the lock is released each time');
};

subtest 'waiting' => sub {
	my $first = background(qw(lock /l --ttl 60));
	my ($token) = $first->read_until(qr/\n.*\n/) =~ m{^/l\n(\d+)\n};

	is($token, sql(q(SELECT token FROM holder('/l'))), 'the holder prints its token');
	fails([ qw(lock /l --timeout), $_, qw(-- echo ran) ], 8, qr/held by another/) for 0, '50ms';

	my $quitter = background(qw(lock /l -- echo ran));
	await_queue();
	is($quitter->signal('INT')->finish . $quitter->{out}, 130, 'Ctrl-C in the queue');
	is(sql('SELECT count(*) FROM leases'), 1, 'leaves no lease');

	my $next = background(qw(lock /l --json));
	await_queue();
	is($first->signal('INT')->finish, 130, 'Ctrl-C while holding');
	cmp_ok((json_lines($next->read_until(qr/\n/)))[0]{token}, '>', $token, 'passes the lock on');
	is($next->signal('TERM')->finish, 143, 'SIGTERM');
	nothing_is_held('releases as well');
};

subtest 'signals reach the command, which ends before the release' => sub {
	my $cleanup = q(psql -XAtc "SELECT count(*) FROM etcdwatch.holder('/l')"; exit 9);
	my $lock = background(qw(lock /l -- sh -c), 'trap "$0" INT; echo ready; read line', $cleanup);

	$lock->read_until(qr/ready\n/);
	is($lock->signal('INT')->read_until(qr/\n/), "1\n", 'it is still held during the clean-up');
	is($lock->finish, 9, "the command's exit code");
	nothing_is_held('released');

	$lock = background(qw(lock /l), @worker);
	my $pid = $lock->read_until(qr/\n/);
	ok($lock->signal('KILL') && await_end_of($pid), 'the command does not outlive a kill');
	sql('SELECT lease_revoke(id) FROM leases');
};

subtest 'a lost lock stops the command' => sub {
	my $stubborn = 'trap "" TERM; sleep 600 & echo $!; wait';
	my $revoked = background(qw(lock /l --ttl 3 -- sh -c), $stubborn);
	my $grandchild = $revoked->read_until(qr/\n/);

	sql(q(SELECT lease_revoke(lease) FROM holder('/l')));
	is($revoked->finish, 7, 'revoked');
	like($revoked->{err}, qr{lock "/l" is lost}, 'the message');
	ok(await_end_of($grandchild), 'with its children, even if they ignore SIGTERM');
};

subtest 'a command that uses the terminal' => sub {
	my $lock =
	  Process->on_terminal([ qw(etcdwatch lock /l -- sh -c), 'read a; echo "got $a"; read b' ]);

	$lock->type("this\n");
	like($lock->read_until(qr/got \w+\r/), qr/got this/, 'can read from it');
	$lock->type("\cC");
	$lock->try_read_until(qr/(?!)/);
	is($lock->finish, 130, 'and gets Ctrl-C');
	nothing_is_held('released');
};

subtest 'elections' => sub {
	my $observer = background(qw(elect --listen /l));
	my $leader = background(qw(elect /l one));

	is($leader->read_until(qr/one\n/), "/l\none\n", 'the first candidate leads');
	is($observer->read_until(qr/one\n/), "/l\none\n", 'and is seen to');
	my $successor = background(qw(elect /l two), @worker);
	await_queue();
	is($leader->signal('INT')->finish, 130, 'it resigns');
	$successor->read_until(qr/\n/);
	is($observer->read_until(qr/two\n/), "/l\ntwo\n", 'the next takes over');
	$successor->type("\n");
	is($successor->finish, 0, 'until its command ends');
	nothing_is_held('released');
	fails([qw(elect /l)], 2, qr/needs a PROPOSAL/);
	fails([qw(elect -l /l one)], 2, qr/--listen takes neither/);
};

subtest 'a server that has gone' => sub {
	my $lock = background(qw(lock /l --ttl 2), @worker);
	my $pid = $lock->read_until(qr/\n/);
	my $noisy = background(qw(lock /noisy --ttl 2 -- sh -c), 'echo $$; read line; exec yes >&2');
	my $noisy_pid = $noisy->read_until(qr/\n/);

	$noisy->type("\n");
	await('a full pipe',
		sub { (run([ qw(ps -o stat= -o comm= -p), $noisy_pid + 0 ]))[1] =~ /^S.*yes/ });
	$node->stop('immediate');
	ok(await_end_of($pid), 'the command is stopped');
	ok(await_end_of($noisy_pid), 'also one that has filled the pipe of standard error');
	is($noisy->finish, 7, 'whose lock is lost');
	is($lock->finish, 7, 'the lock is lost');
};

done_testing();
