# What the tests of the library, the command and the examples share.
package ClientTest;

use strict;
use warnings;

use Carp qw(croak);
use EtcdwatchTest;
use Exporter qw(import);
use File::Basename qw(dirname);
use File::Path qw(make_path);
use JSON::PP;
use PostgreSQL::Test::Utils;
use Process;
use Test::More;
use Time::HiRes qw(usleep);

our @EXPORT = qw(serve sql await await_sql await_end_of crash_and_restart start_pooler run_cases
  run etcdwatch succeeds fails background json_lines run_examples_of);

my $node;

# Starts the server that sql() and all programs then use. Takes start_node's options.
sub serve
{
	my @options = @_;

	$node = start_node('main', @options);
	@ENV{qw(PGHOST PGPORT PGDATABASE)} =    ## no critic (RequireLocalizedPunctuationVars)
	  ($node->host, $node->port, 'postgres');
	delete $ENV{PGAPPNAME};    # the tests find the library's connections by their name
	return $node;
}

sub sql
{
	my ($text) = @_;
	return $node->safe_psql('postgres', "SET search_path = public, etcdwatch; $text");
}

sub await
{
	my ($what, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (time < $deadline)
	{
		return if $condition->();
		usleep(10_000);
	}
	croak "timed out waiting for $what";
}

sub await_sql
{
	my ($condition) = @_;
	return await($condition, sub { sql("SELECT $condition") eq 't' });
}

# An orphan may stay a zombie, where nothing reaps them.
sub await_end_of
{
	my @pids = @_;
	my @ps = (qw(ps -o stat= -p), join ',', map { $_ + 0 } @pids);

	await("the end of @pids", sub { (run(\@ps))[1] !~ /^[^Z]/m });
	return 1;
}

# A zombie postmaster would seem to own its lock files still.
sub crash_and_restart
{
	my @locks = ($node->data_dir . '/postmaster.pid', glob $node->host . '/.s.PGSQL.*.lock');
	my ($postmaster) = slurp_file($locks[0]) =~ /^(\d+)/;
	my @children = split ' ', (run([ 'pgrep', '-P', $postmaster ]))[1];

	$node->kill9;
	await_end_of($postmaster, @children);
	unlink @locks;
	$node->start;
	return '';
}

# A pool of two connections in transaction mode. Returns it and its connection string.
sub start_pooler
{
	my $folder = PostgreSQL::Test::Utils::tempdir_short();
	my ($host, $port, $user) = ($node->host, $node->port, sql('SELECT current_user'));

	append_to_file("$folder/users", qq("$user" ""\n));
	append_to_file("$folder/pgbouncer.ini", <<~"INI");
		[databases]
		postgres = host=$host port=$port
		[pgbouncer]
		unix_socket_dir = $folder
		listen_port = $port
		auth_type = trust
		auth_file = $folder/users
		pool_mode = transaction
		default_pool_size = 2
		server_reset_query_always = 1
		logfile = $folder/log
		INI
	my $pooler = Process->start([ 'pgbouncer', '--quiet', "$folder/pgbouncer.ini" ]);
	await('the pooler', sub { (run([ 'pg_isready', '-h', $folder ]))[0] == 0 });
	return ($pooler, "host=$folder");
}

# Runs each C case of a group as one test. The subs answer what the cases ask().
sub run_cases
{
	my ($group, %answer) = @_;
	my ($code, $names) = run([ 'test/client/cases', $group ]);

	croak "no cases in group $group" if $code != 0;
	local $ENV{ASAN_OPTIONS} = 'detect_leaks=1:handle_abort=1';
	for my $name (split /\n/, $names)
	{
		my $case = Process->start([ 'test/client/cases', $group, $name ]);
		while (my $request = $case->try_read_until(qr/\n/))
		{
			chomp $request;
			$case->type($answer{$request}->() . "\n");
		}
		is($case->finish, 0, "$group: $name") or diag $case->{err};
	}
	return;
}

# Returns the exit code, the output and the errors.
sub run
{
	my ($command, $input) = @_;
	my $process = Process->start($command);

	$process->{in} = $input // '';
	return ($process->finish, $process->{out}, $process->{err});
}

# These take the command's arguments, of which a reference to a string is its input.

sub etcdwatch
{
	my @arguments = @_;
	my ($input) = map { $$_ } grep { ref } @arguments;
	return run([ 'etcdwatch', grep { !ref } @arguments ], $input);
}

sub succeeds
{
	my ($arguments, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($code, $out, $err) = etcdwatch(@$arguments);

	$out = $expected if ref $expected && $out =~ $expected;
	return is_deeply([ $code, $out, $err ], [ 0, $expected, '' ], $name // "@$arguments");
}

sub fails
{
	my ($arguments, $expected_code, $message, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($code, $out, $err) = etcdwatch(@$arguments);

	return like(
		"$code <$out> $err",
		qr/\A$expected_code <> etcdwatch: (?s:.*)$message/,
		$name // "refused: @$arguments"
	);
}

sub background
{
	my @arguments = @_;
	return Process->start([ 'etcdwatch', @arguments ]);
}

sub json_lines
{
	my ($text) = @_;
	return map { JSON::PP->new->decode($_) } split /\n/, $text;
}

# Runs a page's console blocks as one session in the current folder, and compares what it
# prints. A block of code that begins with its name in a comment is saved first. Numbers
# of ten digits or more match any number.
sub run_examples_of
{
	my ($page) = @_;
	my $text = slurp_file($page);
	my %files = reverse $text =~ m{^```\w+\n((?:/\*|//|\#) ([\w/]+\.\w+)\s.*?)^```}msg;
	my @lines = map { split /\n/ } $text =~ /^```console\n(.*?)^```/msg;
	my $expected = join '', map { "$_\n" } grep { !/^[\$>] / } @lines;
	my $script = join "\n", 'exec 2>&1; cc() { command cc -Wall -Werror $COPT "$@"; }',
	  'python3() { /usr/bin/python3 "$@"; }', map { /^[\$>] (.*)/ } @lines;

	is(
		scalar(() = $text =~ /^```\w/mg),
		keys(%files) + (() = $text =~ /^```console/mg),
		'every block is run'
	);
	make_path(map { dirname($_) } keys %files);
	append_to_file($_, $files{$_}) for keys %files;
	my $pattern = join '\d+', map { quotemeta } split /\d{10,}/, $expected;
	like((run([ qw(bash -c), $script ]))[1], qr/\A$pattern\z/, 'and prints what the page says');
	return;
}

1;
