# Above etcdwatch.batches_per_core, a watcher in a crowd rests before its next batch.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Session qw(session);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', conf => 'etcdwatch.batches_per_core = 1');
my ($db, $watcher) = map { session($node) } 1 .. 2;
my $cursor = $db->query('SELECT revision()');

$db->query("SELECT put('/$_', '')") for 1 .. 3;
$db->query(q{SELECT inject.attach('watch-rest', 'error', } . $watcher->pid . ')');

my ($cores) = run_command([qw(getconf _NPROCESSORS_ONLN)]);

# The calls follow each other in the server, so that no rest passes between them.
sub calls
{
	my ($count, $arguments) = @_;

	return "SELECT count(*) FROM generate_series(1, $count) AS i,
			watch('', $cursor + 0 * i, $arguments) WHERE type = 'put'";
}

# Whether the watcher ever rests, if another session's batches come between its own.
sub rests_in_crowd
{
	my ($arguments) = @_;

	for (1 .. 5 * $cores)
	{
		$db->query(calls(8, q{timeout => '1 s'}));
		return 1 if $watcher->outcome(calls(2, $arguments)) eq 'XX000';
	}
	return 0;
}

is($watcher->outcome(calls(1000, q{timeout => '1 s'})), 3000, 'a lone watcher never rests');
ok(!rests_in_crowd(q{timeout => '0'}), 'nor do calls without a timeout, in a crowd');
ok(!rests_in_crowd(q{timeout => '1 s', max_events => 2}), '... nor those that lag');
ok(rests_in_crowd(q{timeout => '1 s'}), 'a watcher that keeps up rests there');
is($db->query('SELECT watchers FROM status'), 0, 'an error meanwhile ends its call');

$db->query('ALTER SYSTEM SET etcdwatch.batches_per_core = 0; SELECT pg_reload_conf()');
$watcher->await(q{SELECT current_setting('etcdwatch.batches_per_core') = '0'});
ok(!rests_in_crowd(q{timeout => '1 s'}), 'zero turns that off');

stop_ok($node);
done_testing();
