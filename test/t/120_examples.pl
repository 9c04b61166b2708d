# The recipes in examples/, in Python and in Node.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use Test::More;

serve();

my %interpreters = (py => '/usr/bin/python3', js => 'node');

sub next_config
{
	my ($cache) = @_;
	return (json_lines($cache->read_until(qr/\n/)))[0];
}

sub stop_if_idle
{
	my ($process) = @_;
	my $busy = q(SELECT count(*) FROM pg_stat_activity
		WHERE backend_type = 'client backend' AND state <> 'idle' AND pid <> pg_backend_pid());

	$process->signal('STOP');
	return 1 if sql($busy) == 0;
	$process->signal('CONT');
	return 0;
}

# The recipes have no timer, so only a notification can bring a change.
sub test_config_cache
{
	my ($language) = @_;

	sql(q(SELECT delete_prefix('/c/'); SELECT put('/c/a', '1'), put('/c/b', '1')));
	my $cache =
	  Process->start([ $interpreters{$language}, "examples/config_cache.$language", '/c/' ]);
	is_deeply(next_config($cache), { '/c/a' => 1, '/c/b' => 1 }, 'loads');

	sql(q(SELECT put('/other', '1'); SELECT put('/c/c', '1'), delete('/c/a')));
	is_deeply(next_config($cache), { '/c/b' => 1, '/c/c' => 1 }, 'follows');

	await('a stop between statements', sub { stop_if_idle($cache) });
	sql(q(SELECT delete('/c/b'); SELECT compact(revision())));
	$cache->signal('CONT');
	is_deeply(next_config($cache), { '/c/c' => 1 }, 'catches up after a compaction');
	like($cache->{err}, qr/^reloading/, 'by reloading');

	sql(
		q(SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
		WHERE backend_type = 'client backend' AND pid <> pg_backend_pid();
		SELECT put('/c/c', '2'))
	);
	like($cache->read_until(qr/"2"/), qr{"/c/c": ?"2"}, 'reconnects');
	return;
}

sub test_leader_election
{
	my ($language) = @_;
	my @candidate = ($interpreters{$language}, "examples/leader_election.$language", '/e');

	my $one = Process->start([ @candidate, 'one' ]);
	my ($token) = $one->read_until(qr/\n/) =~ /^elected with token (\d+)/;
	is(sql(q(SELECT token, value FROM holder('/e'))), "$token|one", 'the first candidate leads');

	my $two = Process->start([ @candidate, 'two' ]);
	await_sql(q(count(*) = 1 FROM pg_stat_activity WHERE query LIKE 'CALL%' AND state = 'active'));
	sql(q(SELECT unlock('/e', lease) FROM holder('/e')));
	like($two->read_until(qr/\n/), qr/^elected/, 'the second takes over');
	like($one->read_until(qr/\n/), qr/^not leading/, 'the fence stops the first');
	await_sql(q(value = 'two' FROM get('/e/work')));

	is($two->signal('INT')->finish, 0, 'Ctrl-C');
	like($one->read_until(qr/elected.*\n/), qr/elected/, 'the first has stood again');
	is($one->signal('INT')->finish, 0, 'Ctrl-C');
	is(sql('SELECT count(*) FROM leases'), 0, 'leaves no lease');
	return;
}

for my $language (sort keys %interpreters)
{
	subtest "config_cache.$language" => \&test_config_cache, $language;
	subtest "leader_election.$language" => \&test_leader_election, $language;
}

done_testing();
