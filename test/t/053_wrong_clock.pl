# A clock that was wrong for a while leaves cursors, tokens and retention sound.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(crash_losing_wal stop_ok);
use EtcdwatchTest::Session qw(session);
use IPC::Run;
use List::Util qw(any);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'needs faketime' if !any { -x "$_/faketime" } split /:/, $ENV{PATH};

my $node = start_node('main', conf => 'restart_after_crash = on');
my $db = session($node);

# Restarts the server, and runs a statement in between with a clock that is off.
sub with_clock
{
	my ($offset, $sql) = @_;
	my @postgres = ('postgres', '--single', '-D', $node->data_dir, 'postgres');
	my $output;

	$node->stop;
	local $ENV{ASAN_OPTIONS} = ($ENV{ASAN_OPTIONS} // '') . ':verify_asan_link_order=0';
	IPC::Run::run([ 'faketime', '-f', $offset, @postgres ], \"$sql\n", '>&', \$output);
	$node->start;
	$db = session($node);
	return $output;
}

sub put
{
	my ($key) = @_;
	return $db->query("SELECT FROM put('$key', ''); SELECT revision()");
}

put('/first');
like(
	with_clock('+300y', q{SELECT etcdwatch.put('/never', '')}),
	qr/ERROR: +the system clock is too far ahead/,
	'a clock that would take revisions past 2^53 is refused'
);
cmp_ok(put('/after'), '<', 2**53, '... and leaves no trace');

with_clock('+1y', q{SELECT etcdwatch.put('/ahead', '')});
my $ahead = $db->query(q{SELECT mod_revision FROM get('/ahead')});
my $log = slurp_file($node->logfile);
like($log, qr/WARNING: +the system clock is behind/, 'a clock that was ahead is reported');
my $later = put('/later');
is($db->query("SELECT revision_time($later) <= clock_timestamp()"),
	't', 'later commits have their own time');

my $lost;
crash_losing_wal(
	$node,
	sub {
		$db->query('SET synchronous_commit = off');
		$lost = put('/lost');
	}
);
$db = session($node);
put("/more/$_") for 1 .. 5;
is($db->outcome("SELECT * FROM watch('', $lost)"), 'WL001', 'a crash is still noticed');
unlike(slurp_file($node->logfile, length $log), qr/clock is behind/, '... with no new warning');

my $dump = $node->basedir . '/dump';
my $LOCK = q{SELECT try_lock('/lock', lease_grant('1 minute'))};
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'a dump is made');
my $token = $db->query($LOCK);
$db->query('CREATE DATABASE copy');
$node->command_ok([ 'pg_restore', '-d', 'copy', $dump ], '... and restored');
cmp_ok(session($node, 'copy')->query($LOCK), '>', $token, 'the copy gives out no token twice');

my $newest = put('/newest');
$db->query(q{ALTER DATABASE postgres SET etcdwatch.retention = '1s'});
$db->becomes(
	"SELECT compacted_revision() >= $newest",
	't',
	'retention goes on past the commit from the future'
);
cmp_ok($newest, '>', $ahead, '... which came before');

# The commit from the past must not take those before it along.
$db->query('ALTER DATABASE postgres RESET etcdwatch.retention');
my $kept = put('/kept');
with_clock('-1y', q{SELECT etcdwatch.put('/behind', '')});
$db->query(q{SELECT inject.attach('retention-checked', 'wait')});
$db->query(q{ALTER DATABASE postgres SET etcdwatch.retention = '1h'});
put('/last');
$db->await(q{SELECT count(*) = 1 FROM inject.waiting('retention-checked')});
is($db->query("SELECT compacted_revision() < $kept"), 't', 'a clock that was behind ages nothing');
$db->query(q{SELECT inject.detach('retention-checked')});

stop_ok($node);

done_testing();
