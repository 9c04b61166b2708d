# HTTP/2, gRPC and HTTP/1.1 frame by frame: flow control, limits, timeouts and stopping.
use strict;
use warnings;

use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use Test::More;

my $node = start_node('main');

sub cases_hold
{
	my ($group, @options) = @_;
	my $gateway = start_gateway($node, args => \@options);
	my ($code, undef, $errors) = $gateway->run_python('transport.py', $group);

	is($code, 0, $group) or diag $errors;

	# Signal 0 only waits: the last group has sent SIGTERM itself.
	is($gateway->stop($group eq 'Stopping' && $code == 0 ? 0 : 'TERM'), 0, 'the gateway ends well');
	return;
}

cases_hold('Framing');
cases_hold('Http1');
cases_hold('Timeouts', '--read-timeout=2s', '--idle-timeout=2s');
cases_hold('Limits', '--max-connections=3', '--max-calls=4', '--max-concurrent-streams=9');
cases_hold('Hoarding');
cases_hold('Stopping');

done_testing();
