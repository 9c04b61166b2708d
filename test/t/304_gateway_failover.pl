# The gateway through restarts of PostgreSQL and a failover.
use strict;
use warnings;

use lib 'test/gateway';
use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use GatewayCases;
use PostgreSQL::Test::Cluster;
use Test::More;

my $primary = start_node('primary', init => { allows_streaming => 1 });
my $standby = PostgreSQL::Test::Cluster->new('standby');

$primary->backup('base');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

my $gateway = start_gateway(
	$primary,
	dbname => sprintf(
		'host=%s,%s port=%d,%d dbname=postgres',
		$primary->host, $standby->host, $primary->port, $standby->port
	)
);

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

done_testing();
