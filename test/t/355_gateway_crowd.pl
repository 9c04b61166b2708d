# 2,000 connections and 10,000 watchers, beside a watcher that does not read.
use strict;
use warnings;

use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use Test::More;

my $gateway = start_gateway(start_node('main'));
my ($code, $measured, $errors) = $gateway->run_python('transport.py', 'Crowd');

is($code, 0, 'every watcher gets its event') or die $errors;
note $measured;
my ($kilobytes_before, $kilobytes, $connections) = $measured =~ /: (\d+)$/mg;

ok($connections > 0 && $connections <= 17, 'over a few database connections');
SKIP:
{
	skip 'the sanitizer holds on to memory', 2 if ($ENV{COPT} // '') =~ /sanitize/;
	cmp_ok($kilobytes, '<', 200_000, 'in under 200 MB');
	cmp_ok($kilobytes - $kilobytes_before, '<', 40_000, 'and 80 MB of unread events are not kept');
}

done_testing();
