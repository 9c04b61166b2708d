# A block of revisions commits or aborts whole, for sleeping watchers, the key
# cache and a standby alike; and its gets outlast a compaction.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stall_at stop_ok);
use EtcdwatchTest::Session qw(session);
use Test::More;

my $primary = start_node('primary', init => { allows_streaming => 1 });
my ($db, $writer, $watcher) = map { session($primary) } 1 .. 3;

$db->query(q{SELECT put('/w', '0')});
my $standby = start_standby($primary);
my $replica = session($standby);

sub puts
{
	my (@pairs) = @_;
	my @requests = map { sprintf '{"put": "%s", "value": "%s"}', split /=/ } @pairs;

	return "CALL batch('[" . join(', ', @requests) . "]')";
}

# The story of the first batch of events that has any.
$db->query(
	q{CREATE FUNCTION story(prefix text, after bigint) RETURNS text LANGUAGE plpgsql AS $$
	  DECLARE
		  told text;
	  BEGIN
		  WHILE told IS NULL LOOP
			  SELECT string_agg(concat(key, '=', value, '/', version, '/', prev_value), ' ')
						 FILTER (WHERE type <> 'progress'), max(revision)
			  INTO told, after FROM etcdwatch.watch(prefix, after, '1 hour', with_prev => true);
		  END LOOP;
		  RETURN told;
	  END $$}
);

# A block aborts after it is numbered, with a later commit behind it.
my $cursor = $db->query('SELECT revision()');
stall_at($db, 'commit-numbered', $writer, puts(qw(/w=lost /other=lost /w=lost)));
$db->query(q{SELECT put('/behind', '1')});
$watcher->start("SELECT story('/w', $cursor)");
$db->await_sleep($watcher);
$db->query('SELECT pg_cancel_backend(' . $writer->pid . ')');
is($writer->finish, '57014', 'the batch fails');
$db->query(q{SELECT inject.detach('commit-numbered')});

# The next block matches a sleeper in its first and its last revision.
$db->await_sleep($watcher);
$writer->query(puts(qw(/w=1 /other=1 /w=2)));
is(
	$watcher->finish,
	'/w=1/2/0 /w=2/3/1',
	'a sleeper gets all of a block, and nothing of one that aborted'
);

my $head = $db->query('SELECT revision()');
my $all = "SELECT story('', $cursor)";
my $story = '/behind=1/1/ /w=1/2/0 /other=1/1/ /w=2/3/1';
is($db->query($all), $story, 'the log has the same');
$replica->await("SELECT revision() = $head");
is($replica->query($all), $story, 'and so has a standby');
like($replica->query(q{CALL batch('[{"get": "/w"}]')}), qr/"value": "2"/, 'which answers gets');
is($replica->outcome(puts('/w=3')), '25006', 'and refuses writes');

# All is compacted between a commit and its gets.
stall_at($db, 'batch-committed', $writer,
	q{CALL txn('{"then": [{"get": "/w"}, {"put": "/w", "value": "3"}]}')});
$db->query(q{SELECT put('/w', '4')});
$db->query(q{SELECT inject.attach('reclaim-batch', 'wait'), compact(revision())});
$db->await(q{SELECT count(*) > 0 FROM inject.waiting('reclaim-batch')});
$db->query(q{SELECT inject.detach('reclaim-batch')});
$db->await(q{SELECT count(backend_xid) = 0 FROM pg_stat_activity});
$db->query(q{SELECT inject.detach('batch-committed')});
like(
	$writer->finish,
	qr/"value": "2"/,
	'a get reads what its txn replaced, though that is compacted'
);
$db->becomes('SELECT history_bytes FROM status', 0, 'and then that is reclaimed');

# An error after the commit says so.
$db->query(q{SELECT inject.attach('batch-committed', 'error', times => 1)});
is($writer->outcome(puts('/w=5')), '40003', 'an error after the commit has a code of its own');
is($db->query(q{SELECT value FROM get('/w')}), '5', 'and the write stands');

# A watch can start at whatever revision was reported.
sub from
{
	my ($start) = @_;

	return $db->outcome(
		"SELECT string_agg(concat_ws(' ', type, key, prev_value), ', ')
		 FROM watch('', start_revision => $start, with_prev => true, split => true, max_events => 1)"
	);
}

$db->query(q{SELECT delete('/w'), put('/x', '1')});
$head = $db->query('SELECT revision()');
$db->query("SELECT compact($head)");
$db->becomes('SELECT history_bytes FROM status', 0, 'the newest revision is compacted');
is(from($head), 'delete /w, put /x, progress', 'its events stay, and come whole');
is(from($head - 1), 'WL001', 'but no earlier ones');
is($db->query('SELECT oldest_revision()'), $head, 'which oldest_revision tells');

$primary->restart;
$db = session($primary);
my $top = $db->query('SELECT revision()');
is(from($top), 'progress', 'a watch starts at the revision of a restart');
is(from($top - 1), 'WL001', 'but not inside its jump');
$db->query("SELECT compact($top)");
$db->becomes(q{SELECT count(*) FROM dump_rows() WHERE relation = 'history' AND fields[2] IS NULL},
	0, 'the deletes of a compacted revision go with the next compaction');
is(from($top), 'progress', 'and a watch still starts there');

stop_ok($standby);
stop_ok($primary);
done_testing();
