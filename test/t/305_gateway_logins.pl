# The gateway's logins.
use strict;
use warnings;

use lib 'test/gateway';
use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use GatewayCases;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $superuser = $node->safe_psql('postgres', 'SELECT current_user');

$node->safe_psql('postgres', <<~'SQL');
	CREATE ROLE gateway LOGIN PASSWORD 'secret of gateway';
	SELECT etcdwatch.grant_prefix('gateway', '', 'write');
	SQL
unlink $node->data_dir . '/pg_hba.conf';
$node->append_conf('pg_hba.conf',
	"local all $superuser,trusted trust\nlocal all all scram-sha-256");
$node->restart;

my $folder = PostgreSQL::Test::Utils::tempdir();

sub issue
{
	my ($name, @options) = @_;

	return system_or_bail(
		qw(/usr/bin/openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj),
		"/CN=$name", '-keyout', "$folder/$name.key", '-out', "$folder/$name.crt", @options);
}
issue('ca');
issue($_, '-CA', "$folder/ca.crt", '-CAkey', "$folder/ca.key",
	qw(-addext subjectAltName=IP:127.0.0.1))
  for qw(server alice none);

sub with_logins
{
	my ($scheme, @options) = @_;

	return start_gateway(
		$node,
		scheme => $scheme,
		dbname => $node->connstr('postgres') . " user=gateway password='secret of gateway'",
		args => [ '--logins', '--log-level=debug', @options ]
	);
}
my $gateway = with_logins('http');
my $secure = with_logins(
	'https', "--cert-file=$folder/server.crt",
	"--key-file=$folder/server.key", "--trusted-ca-file=$folder/ca.crt",
	'--client-cert-auth'
);

run_cases(
	'logins', $node,
	gateway => address_of($gateway),
	'gateway with TLS' => address_of($secure),
	'gateway with short tokens' => address_of(with_logins('http', '--auth-token-ttl=200ms')),
	certificates => sub { $folder }
);

is(($gateway->etcdctl('--user=alice:secret of alice', 'get', '/alice/a'))[1],
	"/alice/a\nv\n", 'etcdctl logs in');
like($gateway->log, qr/without checking its password/, 'the log explains a refused trust line');
unlike($gateway->log, qr/secret of|[0-9a-f]{32}/, 'the log has no password and no token');

done_testing();
