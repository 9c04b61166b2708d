# The library's cases that need one server. They are in test/client.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = serve();
my ($pooler, $pooler_conninfo) = start_pooler();

sql('CREATE DATABASE replay');
$node->safe_psql('replay', slurp_file('test/client/replay.sql'));

run_cases(
	$_,
	'name the pooler' => sub { $pooler_conninfo },
	'crash and restart' => \&crash_and_restart,
	'restart' => sub { $node->restart; '' }
) for qw(packed pooler client mirror cache outage keeper lock);

$pooler->signal('TERM')->finish;
done_testing();
