# Runs other projects' servers beside a test, on loopback.
package Programs;

use strict;
use warnings;

use lib 'test/client';
use EtcdwatchTest::Gateway;
use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Process;

our @EXPORT = qw(free_port start_program output_of);

# A proxy of the user's must not get what is meant for loopback.
delete @ENV{ grep { /_proxy$/i } keys %ENV };

sub free_port
{
	return PostgreSQL::Test::Cluster::get_free_port();
}

# Returns a Process, which ends when it goes out of scope. Its output goes to NAME.log.
sub start_program
{
	my ($name, @command) = @_;
	my $log = "$PostgreSQL::Test::Utils::log_path/$name.log";

	return Process->start(\@command, sub { return ('<', '/dev/null', '>>', $log, '2>&1') });
}

# Nothing if the command fails.
sub output_of
{
	my @command = @_;
	my ($code, $out) = run_program(@command);

	return $code == 0 ? $out : '';
}

1;
