# Above etcdwatch.batches_per_core, a watcher in a crowd rests before its next batch.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Session qw(session);
use PostgreSQL::Test::Utils;
use Test::More;

my $node =
  start_node('main', conf => 'etcdwatch.batches_per_core = 1', init => { allows_streaming => 1 });
my $standby = start_standby($node);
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

# Whether a session ever rests, if this sub runs between its batches.
sub ever_rests
{
	my ($session, $between, $arguments) = @_;

	for (1 .. 5 * $cores)
	{
		$between->();
		return 1 if $session->outcome(calls(2, $arguments)) eq 'XX000';
	}
	return 0;
}

# The same for the primary's watcher, and SQL.
sub rests
{
	my ($sql, $arguments) = @_;
	return ever_rests($watcher, sub { $db->query($sql) }, $arguments);
}

my $POLL = q{timeout => '1 s'};
my $WRITE = q{SELECT put('/4', '');};
my $CROWD = calls(8, $POLL);

ok(!rests($WRITE, $POLL), 'a lone watcher never rests');
ok(!rests($CROWD, $POLL), 'nor does a crowd, while nobody writes');
ok(!rests($WRITE . $CROWD, q{timeout => '0'}), '... nor calls without a timeout');
ok(!rests($WRITE . $CROWD, "$POLL, max_events => 2"), '... nor those that lag');
ok(rests($WRITE . $CROWD, $POLL), 'a watcher that keeps up with a writer rests in a crowd');
is($db->query('SELECT watchers FROM status'), 0, 'an error meanwhile ends its call');

my ($crowd, $remote) = map { session($standby) } 1 .. 2;
my $write_and_crowd = sub {
	$db->query(q{SELECT put('/4', random()::text)});
	$node->wait_for_catchup($standby);
	$crowd->query($CROWD);
};

$crowd->query(q{SELECT inject.attach('watch-rest', 'error', } . $remote->pid . ')');
ok(!ever_rests($remote, $write_and_crowd, $POLL), 'on a standby nobody rests');
stop_ok($standby);

$db->query('ALTER SYSTEM SET etcdwatch.batches_per_core = 0; SELECT pg_reload_conf()');
$watcher->await(q{SELECT current_setting('etcdwatch.batches_per_core') = '0'});
ok(!rests($WRITE . $CROWD, $POLL), 'zero turns that off');

stop_ok($node);
done_testing();
