# The gateway against a real etcd, and under python3-etcd3.
use strict;
use warnings;

use lib 'test/gateway';
use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use GatewayCases;
use Test::More;

my $node = start_node('main');
my $gateway = start_gateway($node);

run_cases('differential', $node, gateway => address_of($gateway), etcd => \&start_etcd);
run_cases('python_etcd3', $node, gateway => address_of($gateway));

done_testing();
