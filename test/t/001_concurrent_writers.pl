# Watchers that start from a paged load amid eight writers miss nothing,
# repeat nothing and see revisions in order.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(follower);
use EtcdwatchTest::Load qw(start_load);
use EtcdwatchTest::Session qw(session);
use List::Util qw(any);
use Test::More;

# The small log makes the watchers cross between memory and history.
my $node = start_node('main', conf => 'etcdwatch.log_size = 64kB');
my $db = session($node);

$db->query(
	q{CREATE TABLE items (id int PRIMARY KEY, n bigint);
	  INSERT INTO items SELECT i, 0 FROM generate_series(1, 200) AS i;
	  SELECT track('items', '/items/');
	  SELECT inject.attach(point, 'delay')
	  FROM unnest('{commit-resolved,commit-numbered,commit-visible}'::text[]) AS point}
);

# Each transaction touches rows in rising order, so that none deadlock.
my $writers = start_load($node, <<'SQL', clients => 8);
\set low random(1, 100)
\set middle random(101, 150)
\set high random(151, 200)
\set n random(1, 1000000000)
\set dice random(1, 10)
BEGIN;
INSERT INTO items VALUES (:low, :n) ON CONFLICT (id) DO UPDATE SET n = :n;
SAVEPOINT undone;
INSERT INTO items VALUES (:middle, -1) ON CONFLICT (id) DO UPDATE SET n = -1;
ROLLBACK TO undone;
SAVEPOINT kept;
\if :dice <= 3
DELETE FROM items WHERE id = :high;
\else
INSERT INTO items VALUES (:high, :n) ON CONFLICT (id) DO UPDATE SET n = :n;
\endif
RELEASE kept;
\if :dice >= 9
UPDATE items SET n = -1 WHERE id = :high;
ROLLBACK;
\else
COMMIT;
\endif
SQL

my $batched = follower($db, '/items/', 7);
my $single = follower($db, '/items/', 7);
my $start = $single->revision;

while ($single->events < 600)
{
	$batched->step(q{timeout => '1s'});
	$single->step('max_events => 1') for 1 .. 10;
}

# A revision that a reader has seen must never gain or lose an event.
my $seen = $db->query('SELECT revision()');
my $read_seen = "SELECT key, value FROM range('/items/', $seen)";
my $at_seen = $db->query($read_seen);
$writers->stop;
is($db->query($read_seen), $at_seen, 'the keys at a revision never change');

my $table = $db->query(
	q{SELECT '/items/' || id, to_jsonb(items) FROM items
	  ORDER BY id::text COLLATE "C"}
);
is($batched->catch_up->contents, $table, 'the copy equals the table');
is($single->catch_up('max_events => 1')->contents, $table, '... also one revision at a time');
is(
	join("\n", $single->events),
	$db->query(
		"SELECT revision, type, key, value
		 FROM watch('/items/', $start, max_events => 1000000)
		 WHERE type <> 'progress'"
	),
	'batches of one, joined, equal one big watch'
);
is(scalar(grep { /: -1/ } $batched->events), 0, 'rolled-back work gave no event');
ok((any { /[|]delete[|]/ } $batched->events), 'the load included deletes');
is($db->query('SELECT * FROM verify()'), '', 'verify finds nothing');

# An application that reacts to an event must find its row.
$db->query('UPDATE items SET n = 0');
$writers = start_load($node, <<'SQL', clients => 4);
\set id random(1, 20)
UPDATE items SET n = n + 1 WHERE id = :id;
SQL
my ($checked, $early) = (0, 0);
my $reactor = follower($db, '/items/');
while ($checked < 200)
{
	$reactor->step(q{timeout => '1s'});
	my @events = $reactor->events;
	next if @events == $checked;
	my ($id, $n) = $events[-1] =~ m{/items/(\d+).*"n": (\d+)};
	$early++ if $db->query("SELECT n FROM items WHERE id = $id") < $n;
	$checked = @events;
}
$writers->stop;
is($early, 0, 'no event comes before its row is visible');

stop_ok($node);

done_testing();
