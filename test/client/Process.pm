# A program that runs beside a test.
package Process;

use strict;
use warnings;

use Carp qw(croak);
use IPC::Run;
use PostgreSQL::Test::Utils;

# The second argument may replace the pipes with other IPC::Run redirections.
sub start
{
	my ($class, $command, $redirect) = @_;
	my $self = bless { in => '', out => '', err => '', command => "@$command" }, $class;

	$redirect //= sub { return ('<', $_[0], '>', $_[1], '2>', $_[2]) };
	$self->{timer} = IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default + 20);
	$self->{harness} =
	  IPC::Run::start($command, $redirect->(\$self->{in}, \$self->{out}, \$self->{err}),
		$self->{timer});
	return $self;
}

sub on_terminal
{
	my ($class, $command) = @_;
	return $class->start($command, sub { return ('<pty<', $_[0], '>pty>', $_[1]) });
}

# Returns the output up to the end of the first match, and forgets it. Returns
# nothing if the program ends first.
sub try_read_until
{
	my ($self, $pattern) = @_;

	$self->{timer}->start;
	while (1)
	{
		return substr($self->{out}, 0, $+[0], '') if $self->{out} =~ $pattern;
		last if !$self->{harness}->pumpable;
		$self->{harness}->pump;
	}
	return;
}

sub read_until
{
	my ($self, $pattern) = @_;
	return $self->try_read_until($pattern)
	  // croak "$self->{command} ended before $pattern: $self->{out}$self->{err}";
}

sub has_printed
{
	my ($self) = @_;
	$self->{harness}->pump_nb;
	return length $self->{out};
}

sub type
{
	my ($self, $text) = @_;
	$self->{in} .= $text;
	$self->{harness}->pump while length $self->{in};
	return;
}

sub signal
{
	my ($self, $name) = @_;
	$self->{harness}->signal($name);
	return $self;
}

# Waits for the end. Returns the exit code as a shell would give it.
sub finish
{
	my ($self) = @_;

	$self->{timer}->start;
	$self->{harness}->finish;
	$self->{finished} = 1;
	my $status = ($self->{harness}->full_results)[0];
	return $status & 127 ? 128 + ($status & 127) : $status >> 8;
}

sub DESTROY
{
	my ($self) = @_;
	local ($?, $@, $!) = (0, '', 0);
	$self->{harness}->kill_kill(grace => 2) if $self->{harness} && !$self->{finished};
	return;
}

1;
