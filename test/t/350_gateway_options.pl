# The gateway's command line, whom it lets in by default, and its manual.
use strict;
use warnings;

use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $gateway = start_gateway($node, args => ['--host-whitelist=one.example, two.example']);
my $port = $gateway->port;

# The port is taken, so that nothing here ever listens, least of all beyond loopback.
sub refused
{
	my ($arguments, $expected_code, $message) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($code, undef, $errors) =
	  run_program('etcdwatch-gateway', '--dbname', $node->connstr('postgres'),
		'--listen-client-urls', $gateway->url, @$arguments);

	return like("$code $errors", qr/\A$expected_code .*$message/s, "@$arguments");
}

subtest 'mistakes' => sub {
	refused(['--data-dir=/var/lib/etcd'], 2, 'unknown option "--data-dir"');
	refused(['--max-txn-ops'], 2, 'needs a value');
	refused(['--max-txn-ops=-1'], 2, 'must be a number');
	refused(['--auth-token-ttl=5 minutes'], 2, 'must be seconds');
	refused(['--logins=maybe'], 2, 'true or false');
	refused([ '--logins', 'false' ], 2, 'unexpected argument');
	refused(['--log-level=loud'], 2, 'debug, info');
	refused(['--cert-file=a'], 2, 'go together');
	refused(['--client-cert-auth'], 2, 'needs --trusted-ca-file');
	refused(['--advertise-client-urls=here'], 2, 'takes URLs');
	refused(["--listen-client-urls=127.0.0.1:$port"], 1, 'a URL is');
	refused(["--listen-client-urls=https://127.0.0.1:$port"], 1, 'needs --cert-file');
	refused([ '--cert-file=/no/such', '--key-file=/no/key' ], 1, '"/no/such": No such file');
	refused([ '--auth-token-ttl=1m30s', '--idle-timeout=2.5', '--logins=false' ], 1, 'in use');
};

subtest 'beyond loopback, somebody must be kept out' => sub {
	my $everywhere = "--listen-client-urls=http://0.0.0.0:$port";

	refused([$everywhere], 1, 'anyone who can reach it.*--insecure-allow-anyone');
	refused([ $everywhere, '--insecure-allow-anyone' ], 1, 'warn: anyone.*in use');
	refused([ $everywhere, '--logins' ], 1, 'warn: passwords.*in use');
};

subtest 'web pages are kept out' => sub {
	my $status_with = sub {
		my @curl = (qw(curl --silent --noproxy * --output /dev/null --write-out %{http_code}));
		return (run_program(@curl, '-H', $_[0], '-d{"key":"YQ=="}', $gateway->url . '/v3/kv/put'))
		  [1];
	};

	is($status_with->("Origin: $_"), 403, "Origin: $_") for 'http://a.example', 'null';
	is($status_with->("Host: $_"), 421, "Host: $_")
	  for "a.example:$port", '127.0.0.1.example', 'localhost.example', 'localhost@a.example';
	is($node->safe_psql('postgres', q{SELECT count(*) FROM etcdwatch.get('a')}),
		0, 'none of them wrote');
	is($status_with->("Host: $_"), 200, "Host: $_")
	  for "LocalHost:$port", "[::1]:$port", '127.0.0.1', "two.example:$port";
};

subtest "the command's options for the database, and a Unix socket" => sub {
	my $path = PostgreSQL::Test::Utils::tempdir_short() . '/gateway';
	my @get = (qw(curl --silent --noproxy * --unix-socket), $path, 'http://localhost/readyz');
	local @ENV{qw(PGHOST PGPORT)} = ("$path.not", 1);
	my $local = start_gateway(
		$node,
		dbname => 'postgres',
		unready => 1,
		args => [ '-h', $node->host, '-p', $node->port, "--listen-client-urls=unix://$path" ]
	);

	$local->stop('KILL');
	$local->start;
	ok(wait_until('readiness', sub { (run_program(@get))[1] eq "ok\n" }), 'it serves after a kill');
	is($local->stop('INT'), 0, 'SIGINT stops it');
	ok(!-e $path, 'and the socket is removed');
};

subtest 'the manual page and docs/gateway.md name every option' => sub {
	my @options = (run_program(qw(etcdwatch-gateway --help)))[1] =~ /^  (?:-\w,|   ) (--[\w-]+)/mg;
	my ($code, $manual, $warnings) = run_program(
		qw(groff -man -ww -Tascii -P-cbou -rHY=0 -rLL=200n src/gateway/etcdwatch-gateway.1));
	my $page = slurp_file('docs/gateway.md');

	is("$code$warnings", 0, 'groff has no complaint');
	cmp_ok(scalar @options, '>=', 25, 'the options are found');
	is_deeply([ grep { index($manual, $_) < 0 } @options ], [], 'man');
	is_deeply([ grep { index($page, $_) < 0 } @options ], [], 'docs');
};

done_testing();
