# Short runs of test/robustness against real servers, which it starts itself.
use strict;
use warnings;

use Cwd qw(abs_path);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $program = abs_path('test/robustness/robustness');

# A failed run leaves its evidence in the working directory.
chdir $PostgreSQL::Test::Utils::log_path or BAIL_OUT("cannot enter the log folder: $!");

# Returns the exit status and the output.
sub robustness
{
	my (@arguments) = @_;
	my $output;

	IPC::Run::run([ $program, @arguments ], '<', \undef, '>&', \$output);
	return ($? >> 8, $output);
}

# The other kinds of fault take seconds each, and are left to "make soak".
my ($status, $output) = robustness(
	qw(run --seed 1 --operations 15000 --faults 13 --only),
	'kill,point,failover,cancels,crash,restart,reloads'
);
is($status, 0, 'no guarantee is broken under thirteen faults') or diag($output);

my %cases = $output =~ /^(\S+) +ok +(\d+) cases/mg;
cmp_ok($cases{$_}, '>', 0, "$_ had something to judge")
  for
  qw(transactions request-answers own-revision linearizable-reads watch-complete commits-announced lease-never-early
  lease-ends lock-one-holder);

# Without retention history must pile up, and the churn must say so.
($status, $output) = robustness(qw(churn --writes 20000 --keys 100 --rate 50000 --retention 0));
is($status, 1, 'a churn that keeps all history fails');
like($output, qr/^disk use KEEPS GROWING/m, 'for its disk use');
like($output, qr/^shared memory levels off/m, 'and not for its shared memory');

done_testing();
