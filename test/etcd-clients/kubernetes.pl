# kube-apiserver and kube-controller-manager, with PostgreSQL as their store.
use strict;
use warnings;

use lib 'test/etcd-clients';
use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use Kubernetes;
use Test::More;

my $node = start_node('main');
my $gateway = start_gateway($node);
my $cluster = Kubernetes->new;
my $core = '/api/v1/namespaces/default';
my $deployment = '/apis/apps/v1/namespaces/default/deployments/web';

$cluster->start($gateway->url, '--event-ttl=10s', '--etcd-compaction-interval=15s');
$cluster->start_controllers;

my $first_version = $cluster->create_deployment('web', 3)->{metadata}{resourceVersion};
ok($cluster->await_pods(3), 'a deployment becomes pods');

$cluster->create("$core/events", 'brief',
	involvedObject => { kind => 'Pod', namespace => 'default', name => 'any' });
is($cluster->request('GET', "$core/events/brief")->{kind}, 'Event', 'an event is stored');

for my $kind (qw(configmaps secrets))
{
	my $next_event = $cluster->watch("$core/$kind");
	my @names = map { sprintf 'item-%02d', $_ } 1 .. 25;
	my ($continue, @pages) = ('');

	$cluster->create("$core/$kind", $_, data => { bytes => 'AP8A' }) for @names;
	do
	{
		my $page = $cluster->request('GET', "$core/$kind?limit=10&continue=$continue");

		push @pages, [ map { $_->{metadata}{name} } @{ $page->{items} } ];
		$cluster->request('DELETE', "$core/$kind/item-25") if @pages == 1;
		$continue = $page->{metadata}{continue};
	} while ($continue);
	is_deeply(
		\@pages,
		[ [ @names[ 0 .. 9 ] ], [ @names[ 10 .. 19 ] ], [ @names[ 20 .. 24 ] ] ],
		"the pages of $kind are of one revision"
	);

	my $stale = $cluster->request('GET', "$core/$kind/item-01");
	$cluster->request('PATCH', "$core/$kind/item-01", { data => { bytes => 'AAAA' } });
	is($cluster->try_request('PUT', "$core/$kind/item-01", $stale)->{reason},
		'Conflict', 'a stale update is refused');
	is_deeply(
		[ map { $next_event->() } 1 .. 27 ],
		[ (map { "ADDED $_" } @names), 'DELETED item-25', 'MODIFIED item-01' ],
		"a watch of $kind sees each change in order"
	);
}

my $widgets = $cluster->define_widgets;
my $next_widget = $cluster->watch($widgets);
$cluster->create($widgets, 'one', apiVersion => 'example.test/v1', kind => 'Widget', size => 7);
is($cluster->request('GET', "$widgets/one")->{size}, 7, 'a custom resource is stored');
is($next_widget->(), 'ADDED one', 'and watched');

ok(
	wait_until(
		'the event to expire',
		sub { ($cluster->try_request('GET', "$core/events/brief")->{code} // 0) == 404 }
	),
	'the event expires'
);
ok(
	wait_until(
		'a compaction',
		sub { ($gateway->etcdctl('get', 'any', "--rev=$first_version"))[2] =~ /compacted/ }
	),
	'its compactor compacts'
);

# A watch that has fallen behind a compaction may rightly fail, so this one is fresh.
my $next_secret = $cluster->watch("$core/secrets");
$cluster->create("$core/secrets", 'before');
is($next_secret->(), 'ADDED before', 'a watch is open');
$node->restart;
$cluster->await_ready;
$cluster->create("$core/secrets", 'after');
is($next_secret->(), 'ADDED after', 'and goes on after a restart of PostgreSQL');

$cluster->request('PATCH', $deployment, { spec => { replicas => 5 } });
ok($cluster->await_pods(5), 'so do the controllers');
$cluster->request('DELETE', $deployment);
ok($cluster->await_pods(0), 'the garbage collector removes the pods of a deleted deployment');

$cluster->stop;
done_testing();
