# What the gateway tells operators: its version, its health and its metrics.
use strict;
use warnings;

use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use Test::More;

my $node = start_node('main');
my $gateway = start_gateway($node);

sub page
{
	my ($path) = @_;
	my $response = $gateway->get($path);
	return "$response->{status} $response->{content}";
}

sub metrics
{
	return { page('/metrics') =~ /^(\w\S+) (\S+)$/mg };
}

is(page('/version'), '200 {"etcdserver":"3.6.0","etcdcluster":"3.6.0","storage":"3.6.0"}',
	'/version');
is(page('/health'), '200 {"health":"true","reason":""}', '/health');
is(page($_), "200 ok\n", $_) for qw(/livez /readyz /readyz/linearizable_read);
is(page('/readyz?verbose'), "200 [+]linearizable_read ok\nok\n", 'verbose');

$gateway->etcdctl(qw(put a 1)) for 1 .. 2;
$gateway->etcdctl(qw(put a 1 --lease=1));
my $metrics = metrics();
my $put = 'grpc_method="Put",grpc_service="etcdserverpb.KV",grpc_type="unary"';

is($metrics->{"grpc_server_started_total{$put}"}, 3, 'calls are counted');
is($metrics->{qq(grpc_server_handled_total{grpc_code="OK",$put})}, 2, 'by their status');
is($metrics->{qq(grpc_server_handled_total{grpc_code="NotFound",$put})}, 1, 'failures too');
is($metrics->{etcd_server_has_leader}, 1, 'the database serves');
cmp_ok($metrics->{process_resident_memory_bytes}, '>', 1e6, 'the process is measured');

my $text = $gateway->get('/metrics')->{content};
my %described;
is_deeply([ grep { !/^(?:# (?:HELP|TYPE) \w+ .+|\w+(?:\{.*\})? [-+.e\d]+)$/ } split /\n/, $text ],
	[], "every line is in Prometheus's format");
is_deeply([ grep { $described{$_}++ } $text =~ /^# TYPE (\w+)/mg ], [], 'no name comes twice');

$node->stop;
like(page('/health'), qr/\A503 \{"health":"false","reason":".+"\}/, 'without the database');
like(page('/readyz'), qr/\A503 \[-\]linearizable_read failed: ./, 'it is not ready');
is(page($_), "200 ok\n", $_) for qw(/livez /readyz?exclude=linearizable_read);
is(metrics()->{etcd_server_has_leader}, 0, 'the metrics say so');
ok(wait_until('the reason', sub { $gateway->log =~ /(?:warn|error): .*connect/ }),
	'and the log says why');

$node->start;
ok(wait_until('readiness', sub { page('/readyz') eq "200 ok\n" }), 'it is ready again');

done_testing();
