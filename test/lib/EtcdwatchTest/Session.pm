# One connection, kept open, whose statements can run while the test goes on.
#
# PostgreSQL's BackgroundPsql can neither start a statement and collect it
# later nor report its SQLSTATE, and these tests are about little else.
package EtcdwatchTest::Session;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter qw(import);
use File::Temp qw(tempfile);
use IO::Select;
use IPC::Open3 qw(open3);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(session session_in_new_database wait_until $PGOPTIONS);

# Lets tests leave out the schema's name.
our $PGOPTIONS = '-c search_path=public,etcdwatch';

my $END_OF_OUTPUT = '-- end of output --';
my $TIMEOUT = $PostgreSQL::Test::Utils::timeout_default;

# Returns once $condition gives true.
sub wait_until
{
	my ($what, $condition) = @_;
	my $deadline = time + $TIMEOUT;
	my $pause = 0.002;

	until ($condition->())
	{
		croak "timed out waiting for $what" if time > $deadline;
		sleep $pause;
		$pause *= 1.5 if $pause < 0.05;
	}
	return;
}

# Connects to a database of $node; %override replaces connection parameters.
sub session
{
	my ($node, $dbname, %override) = @_;
	my %conninfo = (options => $PGOPTIONS, %override);
	my $connstr = join ' ', $node->connstr($dbname // 'postgres'),
	  map { "$_='$conninfo{$_}'" } sort keys %conninfo;
	my $self = bless { notifications => [] }, __PACKAGE__;

	my ($stderr, $path) = tempfile(DIR => $PostgreSQL::Test::Utils::tmp_check);
	$self->{stderr_path} = $path;
	$self->{stderr_read} = 0;
	$self->{client} = open3(
		$self->{stdin}, $self->{stdout},
		'>&' . fileno $stderr,
		$node->installed_command('psql'),
		'-XAtq', '-v', 'VERBOSITY=verbose', '-d', $connstr
	);
	$self->{pid} = $self->query('SELECT pg_backend_pid()');
	return $self;
}

# Creates a database with both extensions, and connects to it.
sub session_in_new_database
{
	my ($node, $dbname, $options) = @_;

	$node->safe_psql('postgres', "CREATE DATABASE $dbname " . ($options // ''));
	my $self = session($node, $dbname);
	$self->query('CREATE EXTENSION etcdwatch; CREATE EXTENSION etcdwatch_inject');
	return $self;
}

sub pid
{
	my ($self) = @_;
	return $self->{pid};
}

# Whether the connection was lost.
sub is_closed
{
	my ($self) = @_;
	return $self->{closed};
}

# Everything that the last statements sent to stderr.
sub messages
{
	my ($self) = @_;
	return $self->{messages};
}

# Sends statements without waiting for them.
sub start
{
	my ($self, $sql) = @_;
	local $SIG{PIPE} = 'IGNORE';

	$self->{output} = '';
	$self->{sql} = $sql;
	syswrite $self->{stdin}, "$sql\n;\n\\echo $END_OF_OUTPUT\n";
	return $self;
}

# Whether what was started has ended, or does within $patience seconds.
sub is_done
{
	my ($self, $patience) = @_;
	my $select = IO::Select->new($self->{stdout});

	until ($self->{closed} || $self->{output} =~ /\Q$END_OF_OUTPUT\E\n\z/)
	{
		return 0 if !$select->can_read($patience // 0);
		$self->{closed} = !sysread $self->{stdout}, $self->{output}, 1 << 20,
		  length $self->{output};
	}
	return 1;
}

# Waits for what was started. Returns its output or its first error's SQLSTATE.
sub finish
{
	my ($self) = @_;

	croak "timed out running: $self->{sql}" if !$self->is_done($TIMEOUT);
	$self->{messages} = slurp_file($self->{stderr_path}, $self->{stderr_read});
	$self->{stderr_read} += length $self->{messages};

	my $output = $self->{output};
	while ($output =~ s/^Asynchronous notification "(.*?)" with payload "(.*?)".*\n//m)
	{
		push @{ $self->{notifications} }, { channel => $1, payload => $2 };
	}
	$output =~ s/\n?\Q$END_OF_OUTPUT\E\n\z//;

	my ($sqlstate) = $self->{messages} =~ /(?:ERROR|FATAL|PANIC):  (\w{5}):/;
	$self->{sqlstate} = $sqlstate // ($self->{closed} ? '08006' : undef);
	return $self->{sqlstate} // $output;
}

# Runs statements that may fail, and returns what finish does.
sub outcome
{
	my ($self, $sql) = @_;
	return $self->start($sql)->finish;
}

# Runs statements that must not fail.
sub query
{
	my ($self, $sql) = @_;
	my $output = $self->outcome($sql);

	croak "$sql\nfailed with $output: $self->{messages}" if $self->{sqlstate};
	return $output;
}

# Returns an array of columns for each row. No value may hold "|" or a newline.
sub rows
{
	my ($self, $sql) = @_;
	return map { [ split /[|]/, $_, -1 ] } split /\n/, $self->query($sql);
}

# Repeats a query until it gives true.
sub await
{
	my ($self, $sql) = @_;

	wait_until($sql, sub { $self->query($sql) eq 't' });
	return;
}

# A test that passes once the query gives $expected.
sub becomes
{
	my ($self, $sql, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $deadline = time + $TIMEOUT;
	my $got;

	wait_until($name, sub { ($got = $self->outcome($sql)) eq $expected || time > $deadline });
	return is($got, $expected, $name);
}

# Waits until another session sleeps in a wait of this pg_stat_activity type.
sub await_sleep
{
	my ($self, $sleeper, $type) = @_;

	$type //= 'Extension';
	$self->await(
		"SELECT wait_event_type = '$type' FROM pg_stat_activity
		 WHERE pid = $sleeper->{pid}"
	);
	return;
}

# Waits until another session's backend has exited.
sub await_exit
{
	my ($self, $leaver) = @_;

	$self->await("SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = $leaver->{pid}");
	return;
}

# Returns the notifications that arrived since the last call.
sub notifications
{
	my ($self) = @_;

	$self->query('SELECT');
	return splice @{ $self->{notifications} };
}

# Sends a signal to the client, not to its backend.
sub signal_client
{
	my ($self, $signal) = @_;

	kill $signal, $self->{client};
	return;
}

# Drops the connection without a word to the server, as a crashing client does.
sub disconnect
{
	my ($self) = @_;

	return if !$self->{client};
	$self->signal_client('KILL');
	waitpid delete $self->{client}, 0;
	return;
}

sub DESTROY
{
	my ($self) = @_;
	local $? = 0;    # the test's own exit status must survive waitpid

	$self->disconnect;
	return;
}

1;
