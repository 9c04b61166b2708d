# TLS: both protocols, client certificates, and renewal without a restart.
use strict;
use warnings;

use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use File::Copy qw(copy);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $folder = PostgreSQL::Test::Utils::tempdir();

# Writes NAME.crt and NAME.key. Without an issuer, it is an authority.
sub issue
{
	my ($name, $issuer) = @_;
	my @signing =
	  $issuer
	  ? (
		'-CA', "$folder/$issuer.crt", '-CAkey', "$folder/$issuer.key",
		qw(-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false)
	  )
	  : ();

	system_or_bail(
		qw(/usr/bin/openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256),
		'-subj', "/CN=$name", '-keyout', "$folder/$name.key", '-out', "$folder/$name.crt",
		@signing);
	return;
}

sub install
{
	my (%files) = @_;
	copy("$folder/$files{$_}", "$folder/$_") or die "copy: $!" for keys %files;
	return;
}

sub credentials
{
	my ($authority, $client) = @_;
	return ('--cacert', "$folder/$authority.crt",
		$client ? ('--cert', "$folder/$client.crt", '--key', "$folder/$client.key") : ());
}

# Returns the version of HTTP in which /version was served, or 0.
sub version_served
{
	my ($gateway, @options) = @_;
	my @curl = qw(curl --silent --fail --noproxy * --output /dev/null --write-out %{http_version});
	my ($code, $version) = run_program(@curl, @options, $gateway->url . '/version');

	return $code == 0 ? $version : 0;
}

issue($_) for qw(old new);
issue("$_-server", $_), issue("$_-client", $_) for qw(old new);    ## no critic (ProhibitCommaSep)
install('server.crt' => 'old-server.crt', 'server.key' => 'old-server.key', 'ca.crt' => 'old.crt');

my @certificate = ("--cert-file=$folder/server.crt", "--key-file=$folder/server.key");
my @authority = ("--trusted-ca-file=$folder/ca.crt", '--client-cert-auth');
my $open = start_gateway($node, scheme => 'https', args => \@certificate);
my $closed = start_gateway($node, scheme => 'https', args => [ @certificate, @authority ]);
my $value = join '', map { "$_ " } 1 .. 200_000;

is(($open->etcdctl(credentials('old'), qw(put large), \$value))[1], "OK\n", 'gRPC');
ok(
	($closed->etcdctl(credentials('old', 'old-client'), qw(get large --print-value-only)))[1] eq
	  "$value\n",
	'with a client certificate, and many records each way'
);

# More than the socket's buffers hold, for a client that is slower than the gateway.
$node->safe_psql('postgres',
	q{SELECT etcdwatch.put('m' || n, repeat('aaa', 400000)) FROM generate_series(1, 8) n});
my @slow = (qw(curl --silent --noproxy * --limit-rate 20M), '-d{"key":"bQ==","range_end":"bg=="}');
for my $version (qw(--http1.1 --http2))
{
	my $page = (run_program(@slow, $version, credentials('old'), $open->url . '/v3/kv/range'))[1];
	is(scalar(grep { $_ eq 'YWFh' x 400_000 } $page =~ /"value":"(\w+)"/g),
		8, "a reply that backs up, with $version");
}

is(version_served($open, credentials('old')), 2, 'HTTP/2 is preferred');
is(version_served($open, credentials('old'), $_), 1.1, "HTTP/1.1 with $_")
  for qw(--http1.1 --no-alpn);
is(version_served($open, credentials('old'), '--tls-max', '1.2'), 2, 'TLS 1.2');
is(version_served($closed, credentials('old')), 0, 'no certificate, no entry');
is(version_served($closed, credentials('old', 'new-client')), 0, "nor with a stranger's");

# The client has its alert before the gateway can log it.
my $reason = qr/rejected a TLS connection: certificate verify failed/;
ok(wait_until('the reason', sub { $closed->log =~ $reason }), 'the log says why');

# The port is taken, so that neither ever listens.
my @everywhere = (
	'etcdwatch-gateway', '--dbname',
	$node->connstr('postgres'),
	'--listen-client-urls=https://0.0.0.0:' . $open->port
);
like((run_program(@everywhere, @certificate))[2], qr/anyone/, 'TLS alone keeps nobody out');
like((run_program(@everywhere, @certificate, @authority))[2], qr/in use/, 'certificates do');

install('server.crt' => 'new-server.crt');
is(version_served($open, credentials('old')), 2, 'half a renewal changes nothing');
like($open->log, qr/could not load.*server[.]key.*stay in use/, 'and is logged');
install('server.key' => 'new-server.key', 'ca.crt' => 'new.crt');
is(version_served($open, credentials('new')), 2, 'a whole one takes effect');
is(version_served($closed, credentials('new', 'new-client')), 2, 'so does a new authority');
is(version_served($closed, credentials('new', 'old-client')), 0, 'in place of the old');

done_testing();
