# npm's etcd3, which speaks gRPC through grpc-js.
use strict;
use warnings;

use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use Test::More;

my $gateway = start_gateway(start_node('main'));

local $ENV{NODE_PATH} = "$ENV{CLIENT_PROGRAMS}/node_modules";
my ($code, $held, $errors) = run_program('node', 'test/etcd-clients/node.js', $gateway->url);

like($held, qr/^$_$/m, "$_ work") for qw(keys watches leases locks transactions elections);
is($code, 0, 'the program succeeds') or diag $errors;

done_testing();
