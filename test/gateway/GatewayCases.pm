# Runs the Python cases of this folder as part of a TAP test.
package GatewayCases;

use strict;
use warnings;

use EtcdwatchTest::Gateway;
use Exporter qw(import);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(run_cases address_of wait_for_gateways start_etcd);

my @etcds;

# Each case is one test. A case can ask for any of the actions, and gets what that returns.
sub run_cases
{
	my ($file, $node, %actions) = @_;
	my ($in, $out) = ('', '');

	$actions{conninfo} //= sub { $node->connstr('postgres') };
	my $program = IPC::Run::start([ '/usr/bin/python3', '-B', "test/gateway/$file.py" ],
		'<', \$in, '>', \$out, IPC::Run::timeout(3 * $PostgreSQL::Test::Utils::timeout_default));

	while ($program->pumpable)
	{
		$program->pump;
		while ($out =~ s/\A(\w+) (.*)\n//)
		{
			my ($kind, $text) = ($1, $2);

			if ($kind eq 'do') { $in .= ($actions{$text}->() // '') . "\n" }
			elsif ($kind eq 'why') { diag($text) }
			else { is($kind, 'passed', $text) }
		}
	}
	return ok($program->finish, "$file.py runs to its end");
}

# An action that gives a gateway's address.
sub address_of
{
	my ($gateway) = @_;
	return sub { '127.0.0.1:' . $gateway->port };
}

sub wait_for_gateways
{
	my @gateways = @_;
	return wait_until(
		'the gateways',
		sub {
			@gateways == grep { $_->is_up } @gateways;
		}
	);
}

# Returns the address of a new etcd, which stops with the test.
sub start_etcd
{
	my ($client, $peer) = map { '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port() } 1, 2;
	my @command = (
		'etcd',
		'--data-dir=' . PostgreSQL::Test::Utils::tempdir() . '/etcd',
		"--listen-client-urls=http://$client",
		"--advertise-client-urls=http://$client",
		"--listen-peer-urls=http://$peer",
		"--initial-advertise-peer-urls=http://$peer",
		"--initial-cluster=default=http://$peer",
		'--unsafe-no-fsync'
	);

	push @etcds, IPC::Run::start(\@command, '&>', "$PostgreSQL::Test::Utils::log_path/etcd.log");
	wait_until('etcd',
		sub { (run_program('etcdctl', "--endpoints=$client", 'endpoint', 'health'))[0] == 0 });
	return $client;
}

END
{
	local $? = $?;
	$_->kill_kill(grace => 1) for @etcds;
}

1;
