# A running Kubernetes moves from etcd to the gateway, by the steps of the manual.
use strict;
use warnings;

use lib 'test/etcd-clients', 'test/gateway';
use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use GatewayCases qw(start_etcd);
use JSON::PP;
use Kubernetes;
use Programs;
use Test::More;

my $node = start_node('main');
my $cluster = Kubernetes->new;
my $core = '/api/v1/namespaces/default';
my $old = 'http://' . start_etcd();
my $database = $node->connstr('postgres') . ' user=gateway';

$node->safe_psql('postgres', 'CREATE ROLE gateway LOGIN; ALTER DATABASE postgres OWNER TO gateway');

$cluster->start($old)->start_controllers;
$cluster->create_deployment('web', 3);
$cluster->await_pods(3);
$cluster->create("$core/secrets", 'binary', data => { bytes => 'AP8A' });
my $widgets = $cluster->define_widgets;
$cluster->create($widgets, 'one', apiVersion => 'example.test/v1', kind => 'Widget', size => 7);

# Revisions start anew, and the controllers may still be writing statuses.
sub objects
{
	my @objects = map { $cluster->items($_) } $widgets, '/api/v1/namespaces',
	  (map { "$core/$_" } qw(pods secrets serviceaccounts services)),
	  map { "/apis/apps/v1/$_" } qw(deployments replicasets);

	for my $object (@objects)
	{
		delete $object->{status};
		delete @{ $object->{metadata} }{qw(resourceVersion managedFields annotations)};
	}
	return \@objects;
}

sub export
{
	my ($endpoint, @format) = @_;
	return output_of('etcdctl', "--endpoints=$endpoint", qw(get --prefix /registry/), @format);
}

sub etcdwatch
{
	my @arguments = @_;
	my ($code, $out, $errors) = run_program('etcdwatch', '--dbname', $database, @arguments);

	is($code, 0, 'etcdwatch ' . join ' ', grep { !ref } @arguments) or diag $errors;
	return $out;
}

sub contents
{
	my ($export) = @_;
	return { map { $_->{key} => [ @$_{qw(value lease)} ] } @{ decode_json($export)->{kvs} } };
}

my $before = objects();
my $old_version = $cluster->request('GET', "$core/pods")->{metadata}{resourceVersion};
etcdwatch(qw(import --dry-run), \export($old, qw(-w json)));
$cluster->stop;
my $export = export($old, qw(-w json));
note etcdwatch(qw(import --lease-ttl 1h), \$export);
ok(etcdwatch(qw(get --prefix /registry/)) eq export($old), 'the two print the same');

my $gateway = start_gateway($node, dbname => $database);
is_deeply(contents(export($gateway->url, qw(-w json))), contents($export), 'the leases are kept');

# Their predecessors' leadership moved too, and these would wait for it to run out.
$cluster->start($gateway->url)->start_controllers('--leader-elect=false');
cmp_ok(scalar @$before, '>=', 12, 'there were objects');
is_deeply(objects(), $before, 'and all are there afterwards');
like(output_of($cluster->curl("$core/secrets?watch=1&resourceVersion=$old_version")),
	qr/"code":410/, 'a watch from the time of etcd is told to list again');

$cluster->request(
	'PATCH',
	'/apis/apps/v1/namespaces/default/deployments/web',
	{ spec => { replicas => 4 } }
);
ok($cluster->await_pods(4), 'the controllers carry on');

$cluster->stop;
done_testing();
