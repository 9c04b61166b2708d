# CoreDNS serves the rows of a tracked table as records.
use strict;
use warnings;

use lib 'test/etcd-clients';
use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use PostgreSQL::Test::Utils;
use Programs;
use Test::More;

my $node = start_node('main');
my $gateway = start_gateway($node);
my ($port, $endpoint) = (free_port(), $gateway->url);
my $corefile = PostgreSQL::Test::Utils::tempdir() . '/Corefile';

$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE records (name text, copy int, host text, port int, ttl int DEFAULT 30,
		PRIMARY KEY (name, copy));
	SELECT etcdwatch.track('records', '/skydns/test/example/');
	INSERT INTO records VALUES
		('www', 1, '192.0.2.1', 80), ('www', 2, '192.0.2.2', 80), ('db', 1, '192.0.2.9', 5432);
	SQL
append_to_file($corefile, <<~"COREFILE");
	example.test:$port {
		bind 127.0.0.1
		errors
		etcd {
			endpoint $endpoint
		}
	}
	COREFILE
my $coredns = start_program('coredns', 'coredns', '-conf', $corefile);

sub lookup
{
	my ($name, $type) = @_;
	my @dig = (qw(dig -r +short +timeout=10 @127.0.0.1 -p), $port);

	return join ', ', sort split /\n/, output_of(@dig, "$name.example.test", $type // 'A');
}

wait_until('CoreDNS', sub { lookup('db') });
is(lookup('www'), '192.0.2.1, 192.0.2.2', 'rows are addresses');
like(lookup('db', 'SRV'), qr/ 5432 /, 'and services');

$node->safe_psql('postgres', <<~'SQL');
	UPDATE records SET host = '192.0.2.3' WHERE copy = 2;
	DELETE FROM records WHERE name = 'db';
	SQL
is(lookup('www'), '192.0.2.1, 192.0.2.3', 'an update shows in the next answer');
is(lookup('db'), '', 'and so does a delete');

done_testing();
