# Index entries that go in a leaf at a time leave the trees sound: among older
# entries, beside other writers, on a standby and after a crash.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Session qw(session);
use Test::More;

my $primary = start_node('primary', init => { allows_streaming => 1 });
my ($db, $other) = map { session($primary) } 1 .. 2;

$db->query('CREATE EXTENSION amcheck; CREATE EXTENSION pg_walinspect');
my $standby = start_standby($primary);

sub puts
{
	my ($key, $from, $to, $step) = @_;
	return "SELECT count(put($key, i::text)) FROM generate_series($from, $to, $step) AS i";
}

sub trees_ok
{
	my ($node, $name) = @_;

	is(
		session($node)->outcome(
			q{SELECT count(bt_index_parent_check(indexrelid, true, true)) FROM pg_index
			  WHERE indrelid = 'stored_history'::regclass}
		),
		2,
		$name
	);
	return;
}

my $before = $db->query('SELECT pg_current_wal_insert_lsn()');
$db->query(puts(q{'/m/' || i}, 100_000, 119_999, 1));
is(
	$db->query(
		"SELECT count(*) FILTER (WHERE resource_manager = 'Generic') > 100,
			count(*) FILTER (WHERE record_type = 'INSERT_LEAF') BETWEEN 20000 AND 25000
		 FROM pg_get_wal_records_info('$before', pg_current_wal_flush_lsn())"
	),
	't|t',
	'of three indexes, only that of plain_keys gets a record for each new key'
);

# Runs before, between and after older keys, of every density and length of key.
srand 1;
for my $round (1 .. 30)
{
	my $from = 90_000 + int rand 40_000;
	my $step = (1, 1, 2, 50)[ rand 4 ];
	my $count = (60, 300, 2500)[ rand 3 ];
	my $suffix = ('', " || '/$round'", q{ || repeat(md5(i::text), 1 + i % 60)})[ rand 3 ];

	$other->start(puts(qq{'/m/$from/' || i}, 1, 1500, 1));
	$db->query(puts("'/m/' || i$suffix", $from, $from + $step * $count, $step));
	$other->finish;
	next if $round % 10;

	$db->query('SELECT compact(revision())');
	$db->query('BEGIN; ' . puts(q{'/z/' || i}, 1, 1500, 1) . q{; SELECT delete_prefix('/m/11')});
	$db->query('COMMIT; VACUUM stored_history');
}
trees_ok($primary, 'the trees are sound, and hold every row');

my $DIGEST = q{SELECT count(*), md5(string_agg(key || value, '')) FROM range('')};
my $digest = $db->query($DIGEST);
$primary->wait_for_catchup($standby);
$standby->promote;
trees_ok($standby, '... also on a standby');
is(session($standby)->query($DIGEST), $digest, '... which has the same keys');

$primary->stop('immediate');
$primary->start;
trees_ok($primary, '... and after a crash');
is(session($primary)->query($DIGEST), $digest, '... with the same keys');

stop_ok($_) for $primary, $standby;
done_testing();
