# Runs etcdwatch-gateway beside a test, on a free loopback port.
package EtcdwatchTest::Gateway;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use HTTP::Tiny;
use IPC::Run;
use POSIX qw(WNOHANG _exit);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Time::HiRes qw(usleep);

our @EXPORT = qw(start_gateway run_program wait_until);

my @running;

# Returns the exit code, the output and the errors. A reference to a string is the input.
sub run_program
{
	my @arguments = @_;
	my ($input) = ((map { $$_ } grep { ref } @arguments), '');
	my ($out, $err);

	IPC::Run::run([ grep { !ref } @arguments ],
		\$input, \$out, \$err, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	return ($? & 127 ? 128 + ($? & 127) : $? >> 8, $out, $err);
}

sub wait_until
{
	my ($what, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	my $pause = 10_000;

	until ($condition->())
	{
		croak "timed out waiting for $what" if time > $deadline;
		usleep($pause);
		$pause *= 1.3 if $pause < 500_000;
	}
	return 1;
}

# Returns a gateway that listens and, unless it speaks TLS, is ready.
#
#   dbname    a connection string, in place of the node's database postgres
#   args      more options
#   scheme    http or https
#   unready   do not wait for the database
sub start_gateway
{
	my ($node, %options) = @_;
	my $port = PostgreSQL::Test::Cluster::get_free_port();
	my $self = bless {
		scheme => 'http',
		args => [],
		%options,
		dbname => $options{dbname} // $node->connstr('postgres'),
		port => $port,
		log_file => "$PostgreSQL::Test::Utils::log_path/gateway_$port.log",
	  },
	  __PACKAGE__;

	push @running, $self;
	return $self->start;
}

sub port { my ($self) = @_; return $self->{port} }
sub pid { my ($self) = @_; return $self->{pid} }
sub url { my ($self) = @_; return "$self->{scheme}://127.0.0.1:$self->{port}" }

# All that it has logged since it was last started.
sub log    ## no critic (ProhibitBuiltinHomonyms)
{
	my ($self) = @_;
	return slurp_file($self->{log_file}, $self->{log_offset});
}

# Starts it again, on the same port.
sub start
{
	my ($self) = @_;

	append_to_file($self->{log_file}, '');
	$self->{log_offset} = -s $self->{log_file};
	$self->{parent} = $$;
	$self->{pid} = fork // croak "could not fork: $!";
	if ($self->{pid} == 0)
	{
		delete $ENV{PGAPPNAME};
		open STDERR, '>>', $self->{log_file} or _exit(127);
		exec('etcdwatch-gateway', '--dbname', $self->{dbname}, '--listen-client-urls', $self->url,
			@{ $self->{args} })
		  or _exit(127);
	}
	wait_until('the gateway', sub { $self->is_up });
	return $self;
}

sub is_up
{
	my ($self) = @_;

	if (waitpid($self->{pid}, WNOHANG) != 0)
	{
		delete $self->{pid};
		croak 'the gateway ended: ' . $self->log;
	}
	return 0 if $self->log !~ /listening on/;
	return $self->{unready} || $self->{scheme} eq 'https' || $self->get('/readyz')->{success};
}

# Sends SIGTERM or the given signal. Returns the exit code as a shell would give it.
sub stop
{
	my ($self, $signal) = @_;

	kill $signal // 'TERM', $self->{pid};
	waitpid delete $self->{pid}, 0;
	return $? & 127 ? 128 + ($? & 127) : $? >> 8;
}

# These two return HTTP::Tiny's response.
sub get
{
	my ($self, $path, %headers) = @_;
	return HTTP::Tiny->new(no_proxy => '127.0.0.1')
	  ->get($self->url . $path, { headers => \%headers });
}

sub post
{
	my ($self, $path, $body, %headers) = @_;
	return HTTP::Tiny->new(no_proxy => '127.0.0.1')
	  ->post($self->url . $path, { content => $body, headers => \%headers });
}

# The command line, for a program that is to run in the background.
sub etcdctl_command
{
	my ($self, @arguments) = @_;
	return ('etcdctl', '--endpoints', $self->url, '--dial-timeout=60s', '--command-timeout=60s',
		@arguments);
}

sub etcdctl
{
	my ($self, @arguments) = @_;
	return run_program($self->etcdctl_command(@arguments));
}

# Runs a script of test/gateway/ against it, with as many open files as the system allows.
sub run_python
{
	my ($self, $script, @arguments) = @_;
	local @ENV{qw(GATEWAY_PORT GATEWAY_PID GATEWAY_DATABASE)} = @$self{qw(port pid dbname)};

	return run_program('bash', '-c', 'ulimit -n hard; exec /usr/bin/python3 -B "$@"',
		'python3', "test/gateway/$script", @arguments);
}

# A gateway that crashed, or in which a sanitizer found a leak, fails the test.
END
{
	my $status = $?;

	for my $gateway (grep { $_->{pid} && $_->{parent} == $$ } @running)
	{
		my $code = $gateway->stop or next;

		Test::More::diag("the gateway ended with $code: " . $gateway->log);
		$status ||= 1;
	}
	$? = $status;    ## no critic (RequireLocalizedPunctuationVars)
}

1;
