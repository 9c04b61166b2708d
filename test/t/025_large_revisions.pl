# A run of large revisions makes no read dearer, and a large revision is announced
# though its database has to share the worker.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Load qw(start_load);
use EtcdwatchTest::Session qw(session session_in_new_database wait_until);
use Test::More;

my $node = start_node('main', conf => 'etcdwatch.max_workers = 1');
my $db = session($node);

# The first run loads the catalogs.
sub buffers
{
	my ($sql) = @_;
	my $plan = $db->query("$sql; EXPLAIN (ANALYZE, BUFFERS, FORMAT YAML) $sql");
	my ($hit, $read) = $plan =~ /Shared Hit Blocks: (\d+)\s+Shared Read Blocks: (\d+)/;

	return $hit + $read;
}

# A revision is large from 1,001 events on.
my $REVISIONS = 50;
my $start = $db->query('SELECT revision()');
$db->query(q{SELECT count(put('/k/' || i, '')) FROM generate_series(1, 1001) AS i})
  for 1 .. $REVISIONS;
my $end = $db->query('SELECT revision()');

cmp_ok(buffers("SELECT revision_time($end)"),
	'<', $REVISIONS, 'revision_time does not visit each large revision');
$db->query('BEGIN ISOLATION LEVEL REPEATABLE READ');
cmp_ok(buffers('SELECT revision()'), '<', $REVISIONS, '... nor does revision() in a snapshot');
$db->query('COMMIT');

# The restart empties the log in memory.
$node->restart;
$db = session($node);
cmp_ok(buffers("SELECT * FROM watch('/k/', $start, max_events => 1, split => true)"),
	'<', $REVISIONS, '... nor does a batch of a watch');

my %heard = (first => 0, last => 0);

sub await_last
{
	wait_until(
		'a notification',
		sub {
			$heard{ $_->{channel} }++ for $db->notifications;
			return $heard{last} > 0 || $heard{first} > 1;
		}
	);
	return;
}

session_in_new_database($node, 'rival')->query('SELECT revision()');
$db->query(
	q{CREATE TABLE big AS SELECT generate_series(100000, 229999) AS id;
	  ALTER TABLE big ADD PRIMARY KEY (id);
	  SELECT subscribe('first', '/big/100000'), subscribe('last', '/z');
	  LISTEN first; LISTEN last; SELECT put('/z', '')}
);
await_last();
%heard = (first => 0, last => 0);

# Matching these rows takes 13 rounds, more than fit in a worker's turn.
my $load = start_load($node, q{SELECT put('/x', '')}, dbname => 'rival', rate => 50);
$db->query(q{SELECT track('big', '/big/'); SELECT put('/z', '')});
await_last();
$load->stop;
is_deeply(\%heard, { first => 1, last => 1 }, 'each worker goes on where the last one stopped');

stop_ok($node);

done_testing();
