# The gateway's services beside SQL clients and a second gateway.
use strict;
use warnings;

use lib 'test/gateway';
use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use GatewayCases;
use Test::More;

my $node = start_node('main', conf => "synchronous_commit = off\nwal_writer_delay = 10s");
my ($gateway, $other) = map { start_gateway($node) } 1, 2;

run_cases(
	'services', $node,
	gateway => address_of($gateway),
	'other gateway' => address_of($other),
	'gateway as scarce' =>
	  sub { address_of(start_gateway($node, args => ['--username=scarce']))->() },
	crash => sub { $node->stop('immediate'); $node->start; wait_for_gateways($gateway, $other) },
	'signal the other gateway' => sub { kill 'TERM', $other->pid }
);
is($other->stop(0), 0, 'a gateway that was told to stop exits cleanly');

$node->safe_psql('postgres',
	"CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'");
$node->safe_psql('postgres', "CREATE DATABASE bare TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'");
for my $case ([ latin => qr/encoding UTF8/ ], [ bare => qr/CREATE EXTENSION etcdwatch/ ])
{
	my ($database, $reason) = @$case;
	my $unready = start_gateway($node, dbname => $node->connstr($database), unready => 1);

	wait_until('a reason', sub { $unready->log =~ /not ready/ });
	like($unready->get('/readyz')->{content}, $reason,
		"the gateway says why $database will not do");
}

done_testing();
