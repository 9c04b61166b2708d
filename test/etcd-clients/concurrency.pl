# clientv3's concurrency package, with contenders on two gateways.
use strict;
use warnings;

use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use Test::More;

my $node = start_node('main');
my ($code, $held, $errors) = run_program('concurrency', map { start_gateway($node)->url } 1 .. 2);

like($held, qr/^$_$/m, "$_ holds") for qw(mutex election stm expiry);
is($code, 0, 'the program succeeds') or diag $errors;

done_testing();
