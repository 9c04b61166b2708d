# The cache of recently written keys changes no result, whatever its size, and
# whatever happens to the keys behind its back.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stall_at stop_ok);
use EtcdwatchTest::Session qw(session session_in_new_database);
use Test::More;

# Counts the events that do not follow from their key's event before.
my $BROKEN_LINKS = <<'SQL';
SELECT count(*) > 100, count(*) FILTER (WHERE NOT fits) FROM (
	SELECT prev_value IS NOT DISTINCT FROM lag(value) OVER w
		AND (type = 'delete' OR version = coalesce(lag(version) OVER w, 0) + 1
			AND create_revision = coalesce(lag(create_revision) OVER w, revision))
		AND (key NOT LIKE '/t/%' OR value IS DISTINCT FROM prev_value) AS fits
	FROM watch('', 0, max_events => 100000, max_bytes => 100000000, with_prev => true)
	WHERE type <> 'progress'
	WINDOW w AS (PARTITION BY key ORDER BY revision)) AS events
SQL

# The longest key that is cached is among these.
my @KEYS = ((map { "/k/$_" } 1 .. 12), map { '/' . ('l' x $_) } 67 .. 72);

# Counts the keys for which get, which uses the cache, differs from range, which does not.
my $MISREAD = sprintf <<'SQL', join ',', @KEYS, map { "/t/$_" } 1 .. 12;
SELECT count(*) FROM unnest('{%s}'::text[]) AS k, LATERAL (VALUES (NULL), (oldest_revision(revision() - 1))) AS at (r)
WHERE (SELECT g FROM get(k, r) AS g)
	IS DISTINCT FROM (SELECT g FROM range(k, r, max_rows => 1) AS g WHERE key = k)
SQL

sub random_statement
{
	my ($key, $id, $value) = ($KEYS[ rand @KEYS ], 1 + int rand 12, int rand 3);
	my @common = (
		"SELECT put('$key', '$value')",
		"SELECT put('$key', '$value', 1)",
		"SELECT delete('$key')",
		"SELECT put_if('$key', 'swapped', mod_revision) FROM get('$key')",
		"BEGIN; SELECT put('$key', 'undone'); ROLLBACK",
		"INSERT INTO t VALUES ($id, $value) ON CONFLICT (id) DO UPDATE SET value = $value",
		"DELETE FROM t WHERE id = $id",
		"SELECT inject.attach('commit-numbered', 'error', pg_backend_pid(), 1);
		 SELECT put('$key', 'aborted')",
	);
	my @rare = (
		"SELECT put('/k/' || i, 'large') FROM generate_series(1, 1100) AS i",
		"UPDATE t SET value = $value",
		'TRUNCATE t',
		'VACUUM FULL plain_keys',
		'VACUUM stored_plain_keys',
		'VACUUM FULL history',
	);

	return rand() < 0.04 ? $rare[ rand @rare ] : $common[ rand @common ];
}

# Two databases use the same keys.
sub run_at_random
{
	my ($node, $size) = @_;
	my @databases = (session($node), session_in_new_database($node, 'other'));
	my (@failures, @misread);

	srand 1;
	$_->query(
		q{CREATE TABLE t (id int PRIMARY KEY, value int);
		  SELECT track('t', '/t/'), lease_grant('1 hour', 1)}
	) for @databases;
	for (1 .. 1200)
	{
		my $db = $databases[ rand @databases ];
		my $statement = random_statement();

		$db->outcome($statement);
		push @failures, $db->messages if $db->messages =~ /ERROR: +(?!XX000: injected)\S/;
		push @misread, $statement if $_ % 5 == 0 && $db->query($MISREAD) != 0;
	}
	is_deeply(\@failures, [], "$size: no statement fails unasked");
	is_deeply(\@misread, [], "$size: get agrees with range");
	is($_->outcome("$BROKEN_LINKS; SELECT * FROM verify()"),
		't|0', "$size: each event follows from the one before")
	  for @databases;
	return;
}

for my $size (qw(0 1kB))
{
	my $small = start_node("cache_$size", conf => "etcdwatch.key_cache_size = $size");

	run_at_random($small, $size);
	stop_ok($small);
}

my $node = start_node('main');
run_at_random($node, 'default');

my $db = session_in_new_database($node, 'races');
my ($first, $next) = map { session($node, 'races') } 1 .. 2;

$db->query(q{SELECT put('/a', 'old')});
$first->query(q{SELECT inject.attach('commit-numbered', 'error', pg_backend_pid(), 1)});
stall_at($db, 'abort-visible', $first, q{SELECT put('/a', 'aborted')});
$next->query(q{SELECT put('/a', 'new')});
$db->query(q{SELECT inject.detach('abort-visible')});
is($first->finish, 'XX000', 'a numbered commit aborts');
is($db->query(q{SELECT version FROM get('/a')}),
	2, '... and a writer that comes before it has cleaned up does not count it');

stall_at($db, 'commit-numbered', $first, q{SELECT put('/b', 'in flight')});
is($db->query(q{SELECT count(*) FROM get('/b')}), 0, 'a reader skips an entry that is in flight');
$db->query(q{SELECT inject.detach('commit-numbered')});
$first->finish;

stall_at($db, 'commit-visible', $first, q{SELECT put('/a', 'visible')});
$next->query(q{SELECT put('/a', 'overtakes')});
$db->query(q{SELECT inject.detach('commit-visible')});
$first->finish;
is($db->query(q{SELECT put('/a', ''); SELECT version FROM get('/a')}),
	"\n5", 'a writer that publishes before the one before it has the last word');

# The last key's row moves to where the first key's was, from a block that is then gone.
$db->query(
	q{SELECT delete_prefix('');
	  VACUUM FULL plain_keys;
	  SELECT count(put('/k/' || i, '')) FROM generate_series(100, 900) AS i;
	  SELECT count(delete('/k/' || i)) FROM generate_series(100, 899) AS i}
);
$first->query(q{SELECT put('/k/900', '')});
$db->query('VACUUM FULL plain_keys');
is($next->outcome(q{SELECT delete('/k/100')}),
	'f', 'after a rewrite, a key does not take the row that now has its place');
$first->query(q{BEGIN; SELECT put('/k/900', 'first')});
$next->start(q{SELECT put('/k/900', 'next')});
$db->await_sleep($next, 'Lock');
$first->query('COMMIT');
$next->finish;
is($db->query(q{SELECT value, version FROM get('/k/900')}),
	'next|4', '... and the row that moved still makes writers take turns');

$db->query("SELECT put('/r/$_', '$_')") for 1 .. 3;
$db->query(q{SELECT compact(revision())});
$db->await(q{SELECT count(*) < 20 FROM dump_rows() WHERE relation = 'history'});
$db->query('VACUUM FULL history');
is($db->query(q{SELECT string_agg(value, '') FROM generate_series(1, 3) AS i, get('/r/' || i)}),
	123, 'a reader finds versions that a rewrite has moved');

stop_ok($node);

done_testing();
