# The library on a standby, and through a failover.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use EtcdwatchTest;
use Test::More;

my $primary = serve(init => { allows_streaming => 1 });
my $standby = start_standby($primary);

sub conninfo
{
	my @nodes = @_;
	return sprintf 'host=%s port=%s', join(',', map { $_->host } @nodes),
	  join(',', map { $_->port } @nodes);
}

sub catch_up
{
	return $primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));
}

run_cases(
	'standby',
	'name the standby' => sub { catch_up(); conninfo($standby) },
	'name both, the standby first' => sub { conninfo($standby, $primary) }
);

run_cases(
	'failover',
	'name both' => sub { conninfo($primary, $standby) },
	'stop the standby' => sub { catch_up(); $standby->stop; '' },
	'fail over' => sub {
		$primary->stop('immediate');
		$standby->start;
		$standby->promote;
		conninfo($standby);
	}
);

done_testing();
