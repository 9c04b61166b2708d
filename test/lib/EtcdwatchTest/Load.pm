# Concurrent clients that repeat a script, through pgbench.
package EtcdwatchTest::Load;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use EtcdwatchTest::Session qw(session $PGOPTIONS);
use Exporter qw(import);
use File::Temp qw(tempfile);
use IPC::Run;
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(run_load start_load);

my $loads = 0;

sub _launch
{
	my ($node, $script, $params, @limit) = @_;
	my $self = bless { name => 'load' . ++$loads, log => '' }, __PACKAGE__;
	my ($file, $path) = tempfile(DIR => $PostgreSQL::Test::Utils::tmp_check);

	print {$file} $script;
	close $file or croak "could not write $path: $!";

	local $ENV{PGOPTIONS} = $PGOPTIONS;
	local $ENV{PGAPPNAME} = $self->{name};
	$self->{run} = IPC::Run::start(
		[
			'pgbench',
			'--no-vacuum',
			'--random-seed=1',
			"--file=$path",
			'--client=' . ($params->{clients} // 1),
			($params->{rate} ? "--rate=$params->{rate}" : ()),
			@limit,
			$node->connstr($params->{dbname} // 'postgres')
		],
		'>&',
		\$self->{log}
	);
	return $self;
}

sub _collect
{
	my ($self) = @_;

	delete($self->{run})->finish or croak "pgbench failed: $self->{log}";
	croak "pgbench had failures: $self->{log}"
	  if $self->{log} =~ /number of failed transactions: [1-9]/;
	return;
}

# Runs the script `times` times in each of `clients` clients. Dies if one fails.
sub run_load
{
	my ($node, $script, %params) = @_;

	_launch($node, $script, \%params, "--transactions=$params{times}")->_collect;
	return;
}

# Repeats the script in the background, at most `rate` times a second.
sub start_load
{
	my ($node, $script, %params) = @_;
	my $self =
	  _launch($node, $script, \%params, "--time=$PostgreSQL::Test::Utils::timeout_default");

	# Only a pgbench that has begun its work is ready for stop's signal.
	session($node)->await(
		"SELECT count(*) > 0 FROM pg_stat_activity
		 WHERE application_name = '$self->{name}' AND query <> ''"
	);
	return $self;
}

# Lets each client end its script, as at pgbench's time limit. Dies if one failed.
sub stop
{
	my ($self) = @_;

	$self->{run}->signal('ALRM');
	$self->_collect;
	return;
}

sub DESTROY
{
	my ($self) = @_;
	local $? = 0;

	$self->{run}->kill_kill if $self->{run};
	return;
}

1;
