# Runs the SQL examples of the manual.
#
# Each page gets a database and one psql session. A "text" block that directly
# follows an "sql" block must be the end of what psql prints for it. There,
# spacing is free, "..." stands for anything in a line, and one number as long
# as a revision for any other.
use strict;
use warnings;

use EtcdwatchTest;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my @pages = qw(README.md docs/reference.md docs/recipes.md docs/from-etcd.md docs/operations.md);
my $separator = '-- end of example --';

sub examples_of
{
	my ($page) = @_;
	my $text = slurp_file($page);
	my @examples;

	while ($text =~ /^[ ]*```sql\n (.*?) ^[ ]*```\n (?: \s*```text\n (.*?) ^[ ]*```\n )?/gmsx)
	{
		push @examples, { sql => $1, shown => $2, line => 1 + substr($text, 0, $-[0]) =~ tr/\n// };
	}
	return @examples;
}

# Returns what psql prints for each example, errors and notices included.
sub run_examples
{
	my ($connstr, @examples) = @_;
	my $script = join '', map { "$_->{sql}\\echo '$separator'\n" } @examples;
	my $output;

	IPC::Run::run([ 'psql', '-Xq', $connstr ], '<', \$script, '>&', \$output)
	  or BAIL_OUT("psql failed: $output");
	return split /^\Q$separator\E\n/m, $output, -1;
}

# Drops row counts, and what depends on the width of a column or on the clock.
sub normalized
{
	my ($text) = @_;
	my @lines = grep { /[^-+\s]/ && !/^[(]\d+ rows?[)]$/ } split /\n/, $text;

	return join '', map { join(' ', split) =~ s/\b\d{16}\b/REVISION/gr . "\n" } @lines;
}

sub check_example
{
	my ($name, $shown, $printed) = @_;
	my $errors = qr/^(?:ERROR|invalid command|\\\w+: error).*/m;

	is(scalar(() = $printed =~ /$errors/g), scalar(() = ($shown // '') =~ /$errors/g), "$name runs")
	  or diag($printed);
	return unless defined $shown;

	my $pattern = join '.*', map { quotemeta } split /[.]{3}/, normalized($shown);
	like(normalized($printed), qr/^$pattern\z/m, "$name gives what the page shows");
	return;
}

my $node = start_node('docs');

for my $page (@pages)
{
	my @examples = examples_of($page);
	ok(@examples > 0, "$page has examples") or next;

	$node->safe_psql('postgres', 'CREATE DATABASE manual');
	$node->safe_psql('manual', 'CREATE EXTENSION etcdwatch')
	  unless $examples[0]{sql} =~ /CREATE EXTENSION/;

	my @printed = run_examples($node->connstr('manual'), @examples);
	check_example("$page:$_->{line}", $_->{shown}, shift @printed) for @examples;
	$node->safe_psql('postgres', 'DROP DATABASE manual');
}

my ($backup) = slurp_file('docs/operations.md') =~ /^```sh\n(pg_dump.*?)^```/ms;
my $folder = PostgreSQL::Test::Utils::tempdir();

$node->safe_psql('postgres', 'CREATE DATABASE app');
$node->safe_psql('app', q{CREATE EXTENSION etcdwatch; SELECT etcdwatch.put('/kept', 'yes')});
$node->command_ok([ 'sh', '-ec', "cd \"\$0\"\n$backup", $folder ], 'the backup example runs');
is($node->safe_psql('app_copy', q{SELECT value FROM etcdwatch.get('/kept')}),
	'yes', 'and copies the keys');

done_testing();
