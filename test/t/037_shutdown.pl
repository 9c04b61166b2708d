# No waiter and no background process holds up a shutdown, or outlives the
# postmaster.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(backend_pid require_absent_standby stall_at stop_ok);
use EtcdwatchTest::Session qw(session wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', init => { allows_streaming => 1 });
my $db = session($node);

$db->query(q{SELECT try_lock('/lock', lease_grant('1 hour', 1)), lease_grant('1 hour', 2)});

# Returns sessions that wait in watch, in lock, and for a stalled commit.
sub start_waiters
{
	my @waiters = map { session($node) } 1 .. 4;

	$db = session($node);
	$waiters[0]->start(q{SELECT watch('', revision(), '1 hour')});
	$waiters[1]->start(q{CALL lock('/lock', 2)});
	$db->await_sleep($_) for @waiters[ 0, 1 ];
	stall_at($db, 'commit-numbered', $waiters[2], q{SELECT put('/stalled', '')});
	$db->query(q{SELECT put('/behind', '')});
	$waiters[3]->start('SELECT revision()');
	$db->await_sleep($waiters[3]);
	return @waiters;
}

sub stops_ok
{
	my ($mode, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	ok($node->stop($mode, fail_ok => 1), $name) or BAIL_OUT('the server hangs');
	$node->start;
	return;
}

my @waiters = start_waiters();
stops_ok('fast', 'a fast shutdown ends every kind of wait');
is_deeply([ map { $_->finish } @waiters[ 1, 2 ] ], [ ('57P01') x 2 ], 'the waiters are told why');

$db = session($node);
backend_pid($db, 'etcdwatch worker');
$db->disconnect;
stops_ok('smart', 'a smart shutdown does not wait for the workers');

$db = session($node);
$db->query(
	q{CREATE TABLE slow (id int PRIMARY KEY, lease bigint);
	  CREATE FUNCTION sleep() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN PERFORM pg_sleep(3600); RETURN OLD; END';
	  CREATE TRIGGER sleep BEFORE DELETE ON slow FOR EACH ROW EXECUTE FUNCTION sleep();
	  SELECT track('slow', lease_column => 'lease');
	  INSERT INTO slow VALUES (1, lease_grant('100 ms'))}
);
$db->await(q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
stops_ok('fast', "a worker inside a user's trigger does not hold it up");
$node->safe_psql('postgres', 'DROP TABLE slow');

@waiters = start_waiters();
my ($postmaster) = slurp_file($node->data_dir . '/postmaster.pid') =~ /(\d+)/;
$node->kill9;
$_->finish for @waiters[ 1, 2 ];
$_->disconnect for $db, @waiters;

wait_until('the postmaster to be gone', sub { !kill 0, $postmaster });

# A server refuses to start while a process of the last one is still attached.
wait_until('the orphans to exit', sub { $node->start(fail_ok => 1) });
is(session($node)->query(q{SELECT lease FROM holder('/lock')}),
	1, 'nothing outlives a killed postmaster');

# The first use after a start must not need the standby.
require_absent_standby($node);
$node->restart;
$db = session($node);
is($db->outcome(q{SELECT lease FROM holder('/lock'); SELECT revision() > 0}),
	"1\nt", 'reads work after a start without the synchronous standby');
$db->query(q{SELECT inject.advance_clock('2 hours')});
$db->await(
	q{SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')
				 OR NOT EXISTS (SELECT FROM holder('/lock'))}
);
stops_ok('fast', 'an expiry that waits for that standby does not hold up a shutdown');

stop_ok($node);

done_testing();
