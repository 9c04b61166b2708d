# Damaged frames, JSON and transactions. "make fuzz" runs this for longer, with sanitizers.
use strict;
use warnings;

use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use Test::More;

my $gateway = start_gateway(start_node('main'));
my ($seed, $seconds) = ($ENV{FUZZ_SEED} || 1, $ENV{FUZZ_SECONDS});

local $PostgreSQL::Test::Utils::timeout_default = 300 + ($seconds // 0);
my ($code, $outcomes, $errors) =
  $gateway->run_python('fuzz.py', $seed, $seconds ? (1_000_000_000, $seconds) : (1500, 200));

is($code, 0, "every request of seed $seed is answered") or diag $errors;
note $outcomes;
like($outcomes, qr/^$_: /m, "some with $_")
  for 'grpc 0', 'grpc 3', 'grpc 13', 'json 200', 'json 400';
is(($gateway->etcdctl(qw(put still alive)))[1], "OK\n", 'the gateway still serves');
is($gateway->stop, 0, 'and ends well') or diag $gateway->log;

done_testing();
