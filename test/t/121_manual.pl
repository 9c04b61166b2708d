# The help, the manual page, the completion, the installed files and the docs' examples.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use Cwd qw(getcwd);
use File::Copy qw(copy);
use File::Find qw(find);
use PostgreSQL::Test::Utils;
use Test::More;

serve();

my $source = getcwd();
my $scratch = PostgreSQL::Test::Utils::tempdir();

sub section
{
	my ($help, $heading) = @_;
	return $help =~ /^$heading:\n((?:  .*\n)+)/m ? $1 : '';
}

my $overview = (etcdwatch('--help'))[1];
my @commands = section($overview, 'Commands') =~ /^  (\S+(?: \S+)?)  /mg;
my %help = map { $_ => (etcdwatch(split(/ /), '--help'))[1] } @commands;

sub options_of
{
	my ($command) = @_;
	return $help{$command} =~ /^  (?:-\w,|   ) (--[\w-]+)/mg;
}

sub complete
{
	my @words = @_;
	my $script = 'source src/cli/completion.bash; COMP_WORDS=(etcdwatch "$@"); COMP_CWORD=$#;
		_etcdwatch etcdwatch; echo "${COMPREPLY[*]}"';

	return (run([ qw(bash -c), $script, 'bash', @words ]))[1] =~ s/\n//r;
}

# The symbols in sections that stay writable. Sanitizers' own begin with "_" or ".".
sub variables_in
{
	my ($file) = @_;
	my $section = qr/[.]t?bss|[.]t?data(?:[.]rel(?:[.]local)?)?|[*]COM[*]/;

	return join ' ', (run([ qw(objdump -t), $file ]))[1] =~ / (?:$section)\t.* ([a-zA-Z]\S*)$/mg;
}

subtest 'the manual page and docs/cli.md name all that --help does' => sub {
	my ($code, $manual, $warnings) =
	  run([qw(groff -man -ww -Tascii -P-cbou -rHY=0 -rLL=200n src/cli/etcdwatch.1)]);
	my $docs = slurp_file('docs/cli.md');

	is("$code$warnings", 0, 'groff has no complaint');
	cmp_ok(scalar @commands, '>=', 17, 'the commands are found');
	for my $command (@commands)
	{
		my @terms = ("etcdwatch $command", options_of($command));
		is_deeply([ grep { index($manual, $_) < 0 } @terms ], [], "man: $command");
		is_deeply([ grep { index($docs, $_) < 0 } $command, options_of($command) ],
			[], "docs: $command");
	}
	my %codes = section($overview, 'Exit codes') =~ /^  (\S+) +(.*)/mg;
	is_deeply(
		[
			grep { index($docs, "| $_ | $codes{$_} |") < 0 || index($manual, $codes{$_}) < 0 }
			sort keys %codes
		],
		[],
		'exit codes'
	);
};

subtest 'completion' => sub {
	is(complete('l'), 'lease lock', 'commands');
	is(complete(qw(-d db lease), ''), 'grant keep-alive revoke list timetolive', 'a family');
	is(complete(qw(get get --cou)), '--count-only', 'after a key that is named like a command');
	is(complete(qw(get), ''), '', 'a key');
	is(complete(qw(lock /l -- printen)) =~ s/ .*//r, 'printenv', 'a command to run');
	is(complete(split(/ /), '--'), join(' ', options_of($_)), "options of $_") for @commands;
};

subtest 'the library' => sub {
	my @declared =
	  map { slurp_file($_) =~ /\b(etcdwatch_\w+)\([^*]/g } glob 'src/client/etcdwatch/*.h';
	my @exported = (run([qw(nm -D --defined-only src/client/libetcdwatch.so)]))[1] =~ / T (\w+)/g;

	is_deeply([ sort grep { !/^_/ } @exported ], [ sort @declared ], 'exports just the header');
	is(variables_in('src/client/libetcdwatch.a'), '', 'has no global state');
	like(variables_in('src/cli/output.o'), qr/write_errno/, 'which the check would find');
};

subtest 'install and uninstall' => sub {
	my $root = "$scratch/root with space";
	my $make = sub {
		my ($target) = @_;
		run([ 'make', '-C', "src/$_", $target, "DESTDIR=$root", qw(PREFIX=/usr LIBDIR=/usr/lib64) ])
		  for qw(client cli);
		my @files;
		find(sub { push @files, $File::Find::name =~ s/\Q$root//r if !-d }, $root);
		return [ sort @files ];
	};

	is_deeply(
		$make->('install'),
		[
			qw(/usr/bin/etcdwatch /usr/include/etcdwatch.h),
			(map { "/usr/include/etcdwatch/$_.h" } qw(client locks mirror requests types)),
			qw(/usr/lib64/libetcdwatch.a
			  /usr/lib64/libetcdwatch.so /usr/lib64/libetcdwatch.so.1
			  /usr/lib64/pkgconfig/libetcdwatch.pc
			  /usr/share/bash-completion/completions/etcdwatch /usr/share/man/man1/etcdwatch.1)
		],
		'install'
	);
	is_deeply($make->('uninstall'), [], 'uninstall');
};

copy('test/client/exports/mixed.json', "$scratch/mixed.json") or die "copy: $!";
copy('test/client/exports/plain.json', "$scratch/etcd.json") or die "copy: $!";
chdir $scratch or die "chdir: $!";

subtest "examples of $_" => \&run_examples_of, "$source/$_" for qw(docs/cli.md docs/library.md);

# Those that never end are interrupted once they have printed something.
subtest 'examples of --help' => sub {
	my %endless = map { $_ => 1 } 'watch', 'mirror', 'lease keep-alive', 'elect';

	sql('CREATE TABLE IF NOT EXISTS settings (name text PRIMARY KEY, value text)');
	sql(q(SELECT consumer_create('indexer', '{/config/}')));
	for my $command (@commands)
	{
		my $example = section($help{$command}, 'Example');
		like($example, qr/etcdwatch $command/, "$command has one");

		my $shell = Process->start([ qw(bash -e -c), $example =~ s/(.*\n)\z/exec $1/r ]);
		if ($endless{$command})
		{
			await($command, sub { sql(q(SELECT put('/config/a', ''))); $shell->has_printed });
			$shell->signal('INT');
		}
		is($shell->finish . $shell->{err}, $endless{$command} ? 130 : 0, 'which works');
	}
};

chdir $source or die "chdir: $!";
done_testing();
