# pgbench's own tables, tracked, under its standard workload.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Session qw(session);
use Test::More;

my $node = start_node('main');
my $db = session($node);

$node->command_ok([qw(pgbench --initialize --quiet postgres)], 'pgbench creates its tables');
$db->query("SELECT track('pgbench_$_', '/$_/')") for qw(accounts tellers branches);
my $start = $db->query('SELECT revision()');

$node->command_like(
	[qw(pgbench --no-vacuum --client=8 --transactions=150 --protocol=prepared postgres)],
	qr{processed: 1200/1200},
	'its workload runs'
);

# Under SERIALIZABLE most transactions conflict on the one branch, and are retried.
{
	local $ENV{PGOPTIONS} = '-c default_transaction_isolation=serializable';
	$node->command_like(
		[qw(pgbench --no-vacuum --client=4 --transactions=50 --max-tries=10000 postgres)],
		qr{processed: 200/200},
		'... also when serializable'
	);
}
is($db->query('SELECT * FROM verify()'), '', 'verify finds nothing');

# A transaction adds one amount to an account, a teller and a branch.
is(
	$db->query(
		"SELECT count(*), bool_and(events = 3 AND amounts = 1) FROM (
		   SELECT count(*) AS events, count(DISTINCT amount) AS amounts
		   FROM watch('/', $start, max_events => 10000, with_prev => true),
			 concat(substr(key, 2, 1), 'balance') AS balance,
			 int4mi((value::jsonb ->> balance)::int, (prev_value::jsonb ->> balance)::int)
			   AS amount
		   WHERE type = 'put' GROUP BY revision) AS revisions"
	),
	$db->query('SELECT count(*), true FROM pgbench_history WHERE delta <> 0'),
	'each transaction is one revision of three matching events'
);

stop_ok($node);

done_testing();
