# Databases share the worker slots, and the background processes come back by
# themselves.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(backend_pid stop_ok);
use EtcdwatchTest::Session qw(session session_in_new_database wait_until);
use List::Util qw(any);
use PostgreSQL::Test::Utils;
use Test::More;

# One slot for the launcher and three for workers.
my $node =
  start_node('main', conf => "max_worker_processes = 4\nmax_logical_replication_workers = 0");
my $db = session($node);

# A plain SELECT of this table sees an expiry without calling etcdwatch.
my $MEMBERS = q{CREATE TABLE members (id serial PRIMARY KEY, lease bigint);
				SELECT track('members', lease_column => 'lease')};

sub join_for
{
	my ($session, $ttl) = @_;

	$session->query("INSERT INTO members (lease) VALUES (lease_grant('$ttl'))");
	return;
}

sub terminate
{
	my (@pids) = @_;

	$db->query("SELECT pg_terminate_backend($_, 100000)") for @pids;
	return;
}

# A worker that has yielded to a new launcher's visits returns when it has work.
sub await_worker
{
	$db->await(q{SELECT worker_pid IS NOT NULL FROM status, put('/work', '') AS done});
	return;
}

$db->query($MEMBERS);
my $listener = session($node);
for my $victims (['worker'], ['launcher'], [qw(launcher worker)])
{
	join_for($db, '1 hour');
	await_worker();
	terminate(map { backend_pid($db, "etcdwatch $_") } @{$victims});
	$db->query(q{SELECT inject.advance_clock('2 hours')});
	$db->becomes('SELECT count(*) FROM members', 0, "leases expire after terminating: @{$victims}");
}

join_for($db, '1 hour');
$db->query(
	q{SELECT inject.attach('expiry-claimed', 'wait'); SELECT inject.advance_clock('2 hours')});
$db->await(q{SELECT count(*) = 1 FROM inject.waiting('expiry-claimed')});
my $worker = backend_pid($db, 'etcdwatch worker');
is($db->query('SELECT worker_pid FROM status'), $worker, 'status names the worker');
$listener->query('LISTEN etcdwatch');
terminate($worker);
$db->query(q{SELECT inject.detach('expiry-claimed')});
$db->becomes('SELECT count(*) FROM members',
	0, 'a lease that a terminated worker had claimed expires');
my $revision = $db->query('SELECT revision()');
wait_until(
	'notifications to resume',
	sub {
		any { $_->{payload} == $revision } $listener->notifications;
	}
);

$db->query(q{SELECT inject.attach('expiry-claimed', 'error', times => 1)});
join_for($db, '100 ms');
$db->becomes('SELECT count(*) FROM members', 0, 'the worker goes on after an error');
like($db->query('SELECT last_error FROM status WHERE last_error_at <= now()'),
	qr/expiry-claimed/, '... which status shows');

# Ten databases for three slots.
my $log_size = -s $node->logfile;
my @tenants = map { session_in_new_database($node, "db$_") } 1 .. 10;
for my $tenant (@tenants)
{
	$tenant->query($MEMBERS);
	join_for($tenant, $_) for '1 year', '1s';
}
$tenants[$_]->becomes('SELECT count(*) FROM members', 1, "the right lease expires in database $_")
  for 0 .. $#tenants;

$_->query(q{LISTEN etcdwatch; SELECT put('/a', '')}) for @tenants;
for my $tenant (@tenants)
{
	$revision = $tenant->query('SELECT revision()');
	wait_until(
		'a notification',
		sub {
			any { $_->{payload} == $revision } $tenant->notifications;
		}
	);
}

join_for($_, '1s') for @tenants;
$node->restart;
@tenants = map { session($node, "db$_") } 1 .. 10;
$_->await('SELECT count(*) = 1 FROM members') for @tenants;
is_deeply(
	[ map { $_->query('SELECT lease_renew(lease) > \'1 day\' FROM members') } @tenants ],
	[ ('t') x 10 ],
	'after a restart every database is served, and keeps its live lease'
);
cmp_ok(slurp_file($node->logfile, $log_size) =~ tr/\n//,
	'<', 60, 'sharing slots does not fill the log');

$node->append_conf('postgresql.conf', 'max_worker_processes = 1');
$node->restart;
$db = session($node);
is($db->outcome(q{SELECT lease_grant('10')}), '55000', 'with no slot at all a grant is refused');
like($db->messages, qr/max_worker_processes/, '... naming the setting');

stop_ok($node);

done_testing();
