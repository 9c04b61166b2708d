# Cursors across clean restarts, crashes and cold copies: those into kept
# history go on, and the others are refused.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(await_recovery crash_losing_wal stall_at stop_ok);
use EtcdwatchTest::Follower qw(changes_since);
use EtcdwatchTest::Session qw(session);
use PostgreSQL::Test::Cluster;
use Test::More;

my $node = start_node('main', conf => 'restart_after_crash = on');
my $db = session($node);

sub put_revision
{
	my ($key) = @_;

	$db->query("SELECT put('$key', '')");
	return $db->query("SELECT mod_revision FROM get('$key')");
}

sub new_token
{
	my $lease = $db->query(q{SELECT lease_grant('1 hour')});

	return $db->query("SELECT try_lock('/lock', $lease); SELECT FROM lease_revoke($lease)");
}

sub refused_ok
{
	my ($cursor, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is_deeply(
		[
			map { $db->outcome("SELECT * FROM $_") } "watch('', $cursor)",
			"range('', $cursor)",
			"get('/a', $cursor)"
		],
		[ ('WL001') x 3 ],
		$name
	);
}

# Clean restarts.
my @cursors = ($db->query('SELECT revision()'), put_revision('/a'));
for (1 .. 2)
{
	$node->restart;
	$db = session($node);
	push @cursors, $db->query('SELECT revision()');
}
cmp_ok(put_revision('/b'), '>', $cursors[-1], 'revisions go on rising after a restart');
is_deeply(
	[ map { $db->query(changes_since($_)) } 0, @cursors ],
	[ ('put /a; put /b') x 2, ('put /b') x 3 ],
	'every cursor works, at once and with no filler events'
);
is($db->query("SELECT key FROM range('', $cursors[1])"), '/a', 'so do reads at old revisions');

# A crash at each step of a commit.
my %survives = (
	'commit-guarded' => 0,
	'commit-numbered' => 0,
	'commit-visible' => 1,
	'commit-published' => 1
);
$db->query(q{CREATE TABLE t (id text PRIMARY KEY); SELECT track('t', '/t/')});
for my $point (sort keys %survives)
{
	my $cursor = put_revision('/before');

	$db->query("SELECT inject.attach('$point', 'kill', pg_backend_pid())");
	await_recovery($node, sub { $db->outcome("INSERT INTO t VALUES ('$point')") });
	$db = session($node);
	put_revision('/after');
	is(
		$db->query(changes_since($cursor) . '; SELECT * FROM verify()'),
		($survives{$point} ? "put /t/$point; " : '') . 'put /after',
		"after a crash at $point, the events equal the table"
	);
}

# A commit that was acknowledged behind one that the crash undoes.
my $cursor = put_revision('/before');
my $stalled = session($node);
stall_at($db, 'commit-numbered', $stalled, q{SELECT put('/undone', '')});
$db->query(q{SELECT put('/survivor1', ''); SELECT put('/survivor2', '')});
await_recovery($node, sub { kill 'KILL', $stalled->pid });

# A second crash follows at once.
$node->stop('immediate');
$node->start;
$db = session($node);
is(
	$db->query(changes_since($cursor)),
	'put /survivor1; put /survivor2',
	'commits behind a lost one survive'
);
my $progress = $db->query(
	"SELECT revision FROM watch('', $cursor, max_events => 1, split => true) WHERE type = 'progress'"
);
is($db->outcome(changes_since($progress)), '', '... and no batch ends where it could not go on');

# Commits that a watcher has seen are lost.
my $token = new_token();
my $kept = put_revision('/kept');
my $lost;
$db->query('SET synchronous_commit = off');
crash_losing_wal($node, sub { put_revision('/lost'); $lost = put_revision('/lost') });
$db = session($node);
is($db->query(q{SELECT count(*) FROM get('/lost')}), 0, 'a crash loses asynchronous commits');
refused_ok($lost, 'a cursor into them is refused');
like($db->messages, qr/DETAIL:.*\d/, '... with a revision to go on from');
cmp_ok(put_revision('/new'), '>', $lost, 'their revisions are not used again');
put_revision('/newer') for 1 .. 3;
refused_ok($lost, 'the cursor is still refused after new writes');
is($db->query(changes_since($kept, '/new')) =~ tr/;//, 3, 'a cursor from before them goes on');
cmp_ok(new_token(), '>', $token, 'tokens keep rising');

# A cold copy is put back.
$kept = put_revision('/copied');
$node->stop;
$node->backup_fs_cold('cold');
$node->start;
$db = session($node);
refused_ok($lost, 'a restart does not forget what was lost');
$token = new_token();
$lost = put_revision('/not copied');
stop_ok($node);

my $copy = PostgreSQL::Test::Cluster->new('copy');
$copy->init_from_backup($node, 'cold');
$copy->start;
$db = session($copy);
refused_ok($lost, 'a cold copy refuses a cursor that is newer than it');
cmp_ok(put_revision('/new'), '>', $lost, '... uses no revision again');
refused_ok($lost, '... refuses the cursor after new writes too');
is($db->query(changes_since($kept)), 'put /new', '... and takes an older one');
cmp_ok(new_token(), '>', $token, 'its tokens are higher than those it never saw');

stop_ok($copy);

done_testing();
