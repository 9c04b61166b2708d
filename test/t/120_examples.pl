# The recipes in examples/, in Python and in Node.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use Test::More;

serve();
sql('CREATE ROLE web LOGIN');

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

sub test_config_cache
{
	my ($language) = @_;

	sql(q(SELECT delete_prefix('/c/'); SELECT put('/c/a', '1'), put('/c/b', '1')));
	my $cache =
	  Process->start([ $interpreters{$language}, "examples/config_cache.$language", '/c/' ]);
	is_deeply(next_config($cache), { '/c/a' => 1, '/c/b' => 1 }, 'loads');

	is(sql(q(SELECT count(*) FROM subscriptions WHERE prefix = '/c/')), 1, 'on a shared channel');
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

# Returns each state that the cache prints, up to one that has these keys' values.
sub configs_until
{
	my ($cache, $count, $pattern) = @_;
	my @seen;

	while (1)
	{
		push @seen, next_config($cache);
		return @seen
		  if keys %{ $seen[-1] } == $count && !grep { !/$pattern/ } values %{ $seen[-1] };
	}
	return;
}

sub test_migrations
{
	my ($language) = @_;
	my @command = (
		qw(env PGUSER=web),
		$interpreters{$language},
		"examples/config_cache.$language", '/public/m/'
	);

	like((run(\@command))[2], qr/permission denied/, 'a refusal at the start ends it');
	sql(
		q(CREATE TABLE m (id int PRIMARY KEY, old int); GRANT SELECT ON m TO web;
		INSERT INTO m SELECT generate_series(1, 2500), 0; SELECT track('m'))
	);
	my $cache = Process->start(\@command);
	is(scalar configs_until($cache, 2500, qr/"old"/), 1, 'a load of several pages');

	sql('ALTER TABLE m RENAME old TO new');
	is(scalar configs_until($cache, 2500, qr/"new"/), 1, 'a split revision shows only whole');

	sql(q(SELECT untrack('m')));
	configs_until($cache, 0, qr/./);
	sql(q(SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'web'));
	await('a refusal', sub { $cache->has_printed; $cache->{err} =~ /permission denied/ });
	sql(q(DELETE FROM m WHERE id > 1; SELECT track('m')));
	ok(configs_until($cache, 1, qr/"new"/), 'untrack, and track a while later');

	sql(
		q(BEGIN; DROP TABLE m; CREATE TABLE m (id int PRIMARY KEY, swapped int);
		GRANT SELECT ON m TO web; INSERT INTO m VALUES (7, 7); SELECT track('m'); COMMIT)
	);
	ok(configs_until($cache, 1, qr/"swapped"/), 'another table takes the prefix');
	$cache->signal('KILL')->finish;
	sql('DROP TABLE m');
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
	subtest "config_cache.$language and migrations" => \&test_migrations, $language;
	subtest "leader_election.$language" => \&test_leader_election, $language;
}

done_testing();
