# What status, locks and history_sizes show, and postgres_exporter makes of it.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stall_at stop_ok);
use EtcdwatchTest::Session qw(session wait_until);
use HTTP::Tiny;
use IPC::Run;
use List::Util qw(first);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my ($db, $stalled, @waiters) = map { session($node) } 1 .. 4;
my $exporter;

END
{
	local $? = 0;
	$exporter->kill_kill if $exporter;
}

sub as_role
{
	my ($role, $sql) = @_;
	return $db->outcome("SET ROLE $role; $sql; RESET ROLE");
}

$db->query(
	q{CREATE ROLE monitor LOGIN IN ROLE pg_monitor; CREATE ROLE app; CREATE ROLE stranger;
	  SELECT grant_prefix('app', '/lock', 'write')}
);

# status
is(
	$db->query(
		'SELECT commits, expiries, wl001_errors, compacted_by, commit_stalled_for FROM status'),
	'0|0|0||',
	'the counts begin at zero'
);
$db->query(
	q{SELECT put('/a', '', lease_grant('10')); BEGIN; SELECT put('/b', ''); ROLLBACK;
	  SELECT lease_revoke(lease_grant('10')); SELECT inject.advance_clock('11 s')}
);
$db->becomes('SELECT commits, expiries FROM status', '2|1', 'commits and expiries are counted');
is(
	$db->query(
		q{SELECT history_age >= statement_timestamp() - revision_time(min(e.revision))
		  FROM status, watch('', 0) AS e GROUP BY history_age}
	),
	't',
	'history is as old as its first commit'
);

$db->query('SELECT compact(revision())');
$db->outcome(q{SELECT watch('', 1)});
$db->query(q{DO $$BEGIN PERFORM range('', 1); EXCEPTION WHEN SQLSTATE 'WL001' THEN END$$});
is($db->query('SELECT compacted_by, history_age, wl001_errors FROM status'),
	'compact||2', 'a compaction has its reason, and WL001 is counted');
for my $setting (qw(max_history_size retention))
{
	$db->query("ALTER DATABASE postgres SET etcdwatch.$setting = 1");
	$db->query(q{SELECT put('/a', repeat('x', 2000));} x 2);
	$db->query(q{SELECT put('/new', '')}) if $setting eq 'retention';
	$db->becomes('SELECT compacted_by FROM status', $setting, "$setting is given as the reason");
	$db->query("ALTER DATABASE postgres RESET etcdwatch.$setting");
}

stall_at($db, 'commit-numbered', $stalled, q{SELECT put('/stalled', '')});
$db->becomes(q{SELECT commit_stalled_for > '10 ms' FROM status}, 't',
	'a stalled commit has an age');
$db->query(q{SELECT inject.detach('commit-numbered')});
$stalled->finish;
is($db->query('SELECT commit_stalled_for FROM status'), '', '... until it ends');

# locks
my $token = $db->query(q{SELECT try_lock('/lock', lease_grant('1 hour', 1))});
$db->query(q{SELECT put('/leased', '', 1); SELECT try_lock('/other', 1)});
for my $waiter (reverse @waiters)
{
	$waiter->query(q{SET ROLE app; SELECT lease_grant('1 hour') AS lease \gset});
	$waiter->start(q{CALL lock('/lock', :lease)});
	$db->await_sleep($waiter);
}
is(
	$db->query(q{SELECT token, lease, owner = current_user::regrole, waiters FROM locks LIMIT 1}),
	"$token|1|t|{" . join(',', map { $_->pid } reverse @waiters) . '}',
	'a lock has its holder, and its waiters in order'
);
my $NAMES = q{SELECT string_agg(name, ' ') FROM locks};
is(as_role('monitor', $NAMES), '/lock /other', 'pg_monitor sees all locks');
is(as_role('app', $NAMES), '/lock', 'a role sees those that it holds or waits for');
is(as_role('stranger', $NAMES), '', '... and no others');

# history_sizes
$db->query(
	q{CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1);
	  SELECT track('t', '/size/m/'), put('/size/a/1', 'old'), put('/size/z', '');
	  SELECT put('/size/a/1', 'newer'); SELECT delete('/size/z')}
);
my $row_bytes = $db->query(q{SELECT length(key || value) FROM range('/size/m/')});
is(
	as_role('monitor', q{SELECT * FROM history_sizes() WHERE prefix ^@ '/size' ORDER BY 1}),
	"/size/|1|14|3|26\n/size/m/|1|$row_bytes|0|0",
	'history is measured by table, and by the first part of other keys'
);
is(
	$db->query(q{SELECT prefix, keys FROM history_sizes('/size/') ORDER BY 1}),
	"/size/|0\n/size/a/|1\n/size/m/|1",
	'... or by the next part'
);
is(as_role('monitor', q{SELECT history_sizes('/size/')}), '42501', '... which shows keys');
is(as_role('stranger', 'SELECT history_sizes()'), '42501', 'others may not ask');

SKIP:
{
	my $program = first { -x } map { "$_/prometheus-postgres-exporter" } split /:/, $ENV{PATH};
	skip 'needs prometheus-postgres-exporter', 4 if !$program;

	my $queries = 'examples/postgres_exporter.yaml';
	my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
	my $http = HTTP::Tiny->new(proxy => undef, http_proxy => undef, https_proxy => undef);
	my $page;

	$db->query(q{SELECT consumer_create('index', '{/k}'); SELECT put('/k', '')});
	local $ENV{DATA_SOURCE_NAME} = $node->connstr('postgres') . ' user=monitor sslmode=disable';
	$exporter =
	  IPC::Run::start([ $program, "--web.listen-address=$address", "--extend.query-path=$queries" ],
		'>&', "$PostgreSQL::Test::Utils::log_path/exporter.log");
	wait_until('the exporter', sub { ($page = $http->get("http://$address/metrics"))->{success} });

	my %metrics = $page->{content} =~ /^etcdwatch_(\w+)\{.*datname="postgres".*\} (\S+)$/mg;
	is(
		scalar keys %metrics,
		scalar(() = slurp_file($queries) =~ /usage: (?:GAUGE|COUNTER)/g),
		'the exporter gives every metric of the query file'
	);
	is("@metrics{qw(locks_held locks_waiters expiries_total consumer_lost)}",
		'2 2 1 0', '... with its value');
	cmp_ok($metrics{consumer_lag_seconds}, '>', 0, '... also of an interval');
	is($metrics{commits_total}, $db->query('SELECT commits FROM status'), '... and a counter');
	$exporter->kill_kill;
}

stop_ok($node);

done_testing();
