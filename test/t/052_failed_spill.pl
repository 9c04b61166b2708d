# A transaction whose temporary file cannot grow can roll back to a savepoint,
# and commit what it did before.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Session qw(session);
use List::Util qw(any);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', conf => 'work_mem = 64kB');
my $db = session($node);

# Values of this size straddle the blocks of the file.
my $VALUE = q{repeat(md5(i::text), 100)};

sub put_many
{
	my ($prefix, $count) = @_;
	return "SELECT count(put('$prefix' || i, $VALUE)) FROM generate_series(1, $count) AS i";
}

sub survives
{
	my ($prefix, $limit, $lift) = @_;

	$db->query('BEGIN; ' . put_many("$prefix/early/", 50) . '; SAVEPOINT s');
	$limit->();
	$db->outcome(put_many("$prefix/lost/", 1000));
	like($db->messages, qr/temp_file_limit|could not write/, "$prefix: a spill fails");
	$lift->();
	is($db->outcome('ROLLBACK TO s; ' . put_many("$prefix/late/", 25) . '; COMMIT'),
		25, '... the transaction goes on');
	is(
		$db->query(
			"SELECT count(*), count(*) FILTER (WHERE value = $VALUE)
			 FROM range('$prefix/'), split_part(key, '/', 3) AS i"
		),
		'75|75',
		'... and commits the right values'
	);
	return;
}

for my $size (300, 350)
{
	$db->query("SET temp_file_limit = '${size}kB'");
	survives("limit of $size kB", sub { }, sub { });
}
$db->query('RESET temp_file_limit');

# A limit on the size of the process's files cuts a write short, as a full disk does.
# The first lies in the block in which the early notes end.
SKIP:
{
	skip 'needs prlimit', 6 if !any { -x "$_/prlimit" } split /:/, $ENV{PATH};
	my @prlimit = ('prlimit', '--pid=' . $db->pid);

	for my $size (133000, 200000)
	{
		survives(
			"disk of $size bytes",
			sub { system_or_bail(@prlimit, "--fsize=$size:") },
			sub { system_or_bail(@prlimit, '--fsize=unlimited:') }
		);
	}
}

stop_ok($node);

done_testing();
