# The gateway's watches.
use strict;
use warnings;

use lib 'test/gateway';
use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use GatewayCases;
use Test::More;

my $node = start_node('main');

$node->safe_psql('postgres',
	"CREATE ROLE plain LOGIN; SELECT etcdwatch.grant_prefix('plain', '', 'write')");
my $gateway = start_gateway($node, args => ['--watch-progress-notify-interval=100ms']);
my $plain = start_gateway($node, args => [ '--username=plain', '--max-watchers=2000' ]);

run_cases('watches', $node, gateway => address_of($gateway), 'plain gateway' => address_of($plain));

done_testing();
