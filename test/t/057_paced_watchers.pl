# Above etcdwatch.batches_per_core, a watcher rests before its next batch.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Session qw(session);
use Test::More;

my $node = start_node('main', conf => 'etcdwatch.batches_per_core = 1');
my ($db, $watcher) = map { session($node) } 1 .. 2;
my $cursor = $db->query('SELECT revision()');

$db->query("SELECT put('/$_', '')") for 1 .. 3;
$db->query(q{SELECT inject.attach('watch-rest', 'error', } . $watcher->pid . ')');

# The calls follow each other in the server, so that no rest passes between them.
sub many_calls
{
	my ($arguments) = @_;

	return $watcher->outcome(
		"SELECT count(*) FROM generate_series(1, 1000) AS i,
			watch('', $cursor + 0 * i, $arguments) WHERE type = 'put'"
	);
}

is(many_calls(q{timeout => '0'}), 3000, 'calls without a timeout never rest');
is(many_calls(q{timeout => '1 s', max_events => 2}), 2000, '... nor those that lag');
is(many_calls(q{timeout => '1 s'}), 'XX000', 'a watcher that keeps up rests');
is($db->query('SELECT watchers FROM status'), 0, 'an error meanwhile ends its call');

$db->query('ALTER SYSTEM SET etcdwatch.batches_per_core = 0; SELECT pg_reload_conf()');
$watcher->await(q{SELECT current_setting('etcdwatch.batches_per_core') = '0'});
is(many_calls(q{timeout => '1 s'}), 3000, 'zero turns that off');

stop_ok($node);
done_testing();
