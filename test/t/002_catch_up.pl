# A watcher far behind reads each event once, from memory or from history, and
# no watcher holds up a writer.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(follower keys_of);
use EtcdwatchTest::Load qw(run_load);
use EtcdwatchTest::Session qw(session);
use Test::More;

my $REVISIONS = 20_000;
my $node = start_node('main');
my $db = session($node);
my $start = $db->query('SELECT revision()');

$db->query(
	"DO \$\$ BEGIN
	   FOR i IN 1 .. $REVISIONS LOOP
		 PERFORM put('/k/' || i % 50, i::text);
		 COMMIT;
	   END LOOP;
	 END \$\$"
);

sub counters
{
	my ($row) =
	  $db->rows('SELECT events_scanned, events_delivered, events_from_memory FROM status');
	return @{$row};
}

# Returns how many events were scanned, delivered and taken from memory.
sub catch_up
{
	my ($source) = @_;
	my @before = counters();
	my ($cursor, $batches, @values) = ($start, 0);

	for (my $more = 't'; $more eq 't'; $batches++)
	{
		my @rows = $db->rows("SELECT revision, more, value FROM watch('/k/', $cursor)");
		($cursor, $more) = @{ pop @rows };
		push @values, map { $_->[2] } @rows;
	}
	ok("@values" eq join(' ', 1 .. $REVISIONS), "$source: every event arrives once, in order");
	cmp_ok($batches, '>=', $REVISIONS / 1000, "$source: in bounded batches");

	my @after = counters();
	return [ map { $after[$_] - $before[$_] } 0 .. 2 ];
}

is_deeply(
	catch_up('memory'),
	[ $REVISIONS, $REVISIONS, $REVISIONS ],
	'each event was read once, from memory'
);

$node->append_conf('postgresql.conf', 'etcdwatch.log_size = 64kB');
$node->restart;
$db = session($node);
is_deeply([ counters() ], [ 0, 0, 0 ], 'the counters run from server start');
is_deeply(
	catch_up('history'),
	[ $REVISIONS, $REVISIONS, 0 ],
	'each event was read once, from history'
);

# With a client that does not read, the backend blocks in the middle of sending.
my $stuck = session($node);
$stuck->query(
	q{SELECT put('/big/' || i, repeat('x', 100000))
				FROM generate_series(1, 50) AS i}
);
$db->query('SELECT pg_advisory_lock(1)');
$stuck->start(
	"SELECT w.* FROM pg_advisory_lock(1),
	   watch('', $start, max_events => 100000, max_bytes => 100000000) AS w"
);
$db->await_sleep($stuck, 'Lock');
$stuck->signal_client('STOP');
$db->query('SELECT pg_advisory_unlock(1)');
$db->await_sleep($stuck, 'Client');

my $follower = follower($db, '/k/');
run_load($node, <<'SQL', clients => 2, times => 500);
SELECT put('/k/' || :client_id, repeat('x', 200));
SQL
is(scalar $follower->catch_up->events, 1000, 'writers lap the log while a watcher does not read');

$follower = follower($db, '/k/');
$db->query(
	q{SELECT put('/k/1', 'before');
	  SELECT put('/k/2', repeat('x', 200000));
	  SELECT put('/k/3', 'after')}
);
ok(
	$follower->catch_up->contents eq keys_of($db, '/k/'),
	'an event larger than the log arrives between its neighbours'
);

$stuck->disconnect;
stop_ok($node);

done_testing();
