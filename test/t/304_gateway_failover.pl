# The gateway through restarts of PostgreSQL and a failover.
use strict;
use warnings;

use lib 'test/gateway';
use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use GatewayCases;
use Test::More;

my $primary = start_node('primary', init => { allows_streaming => 1 });
my $standby = start_standby($primary);

sub hosts
{
	my @nodes = @_;
	return sprintf 'host=%s,%s port=%d,%d dbname=postgres', (map { $_->host } @nodes),
	  map { $_->port } @nodes;
}
my $gateway = start_gateway($primary, dbname => hosts($primary, $standby));

run_cases(
	'failover',
	$primary,
	gateway => address_of($gateway),
	restart => sub { $primary->restart },
	crash => sub { $primary->stop('immediate'); $primary->start },
	stop => sub { $primary->stop },
	start => sub { $primary->start },
	'catch up and stop the standby' => sub {
		$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));
		$standby->stop;
	},
	'crash the primary and start the standby' =>
	  sub { $primary->stop('immediate'); $standby->start },
	promote => sub { $standby->promote },
	'restart the new primary' => sub { $standby->restart }
);
like($gateway->log, qr/former primary/, 'the log says why a server was passed over');

# Another cluster, whose revision stands still below the one that a restart gives.
my $behind = start_node('behind');
$behind->safe_psql('postgres', "SELECT etcdwatch.put('/b', 'v')");
$standby->restart;
$gateway = start_gateway($standby, dbname => hosts($standby, $behind));
$standby->stop;
wait_until('a refusal', sub { $gateway->log =~ /revision is below/ });
is($gateway->get('/readyz')->{status}, 503, 'a server with a lower revision is not served from');

done_testing();
