# A watch with a timeout waits for the first matching event, and never for
# long.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stall_at stop_ok);
use EtcdwatchTest::Follower qw(changes_since);
use EtcdwatchTest::Session qw(session session_in_new_database);
use Test::More;

my $node = start_node('main');
my ($db, $watcher, $writer) = map { session($node) } 1 .. 3;

# Returns the revision after which $session now waits.
sub start_poll
{
	my ($session, $arguments) = @_;
	my $cursor = $db->query('SELECT revision()');

	$session->start(
		"SELECT type, key, more FROM watch(after_revision => $cursor,
		   timeout => '1 hour', $arguments)"
	);
	$db->await_sleep($session);
	return $cursor;
}

# These two wait out the five seconds while the other tests run.
my $other = session_in_new_database($node, 'other');
my ($hidden, $stalled, $quiet) =
  (session($node, 'other'), session($node, 'other'), session($node));
my $before_stall = $other->query('SELECT revision()');
stall_at($other, 'commit-numbered', $stalled, q{SELECT put('/stalled', '')});
$other->query(q{SELECT put('/acknowledged', '')});
$hidden->start("SELECT type, more FROM watch('', $before_stall, timeout => '1 hour')");

my $cursor = start_poll($watcher, q{prefix => '/a/'});
is(
	$db->query('SELECT pid, prefix, after_revision, since <= now() FROM watchers'),
	$watcher->pid . "|/a/|$cursor|t",
	'the watchers view shows a waiting call'
);
is($db->query('SELECT watchers FROM status'), 1, '... and status counts it');
is(
	$db->query('SELECT wait_event FROM pg_stat_activity WHERE pid = ' . $watcher->pid),
	$db->query('SHOW server_version_num') >= 170_000 ? 'EtcdwatchWatch' : 'Extension',
	'... and its wait has a name, where the version allows'
);
$db->query(q{SELECT put('/b/1', ''); SELECT put('/a/1', '')});
is($watcher->finish, "put|/a/1|\nprogress||f",
	'it waits past other keys for the first that matches');
is($db->query('SELECT watchers FROM status'), 0, 'then it is counted no more');

my $quiet_cursor = $db->query('SELECT revision()');
$quiet->start(
	"SELECT type, revision > $quiet_cursor, more
	 FROM watch('/quiet/', $quiet_cursor, timeout => '1 hour')"
);
$db->await_sleep($quiet);

start_poll($watcher, q{prefix => '/a/1', exact => true});
$db->query(q{SELECT put('/a/10', ''); SELECT delete('/a/1')});
is($watcher->finish, "delete|/a/1|\nprogress||f", 'exact waits for one key');

start_poll($watcher, q{prefix => '', from_key => '/c', to_key => '/e'});
$db->query(q{SELECT put('/b', ''); SELECT put('/e', ''); SELECT put('/c', '')});
is($watcher->finish, "put|/c|\nprogress||f", 'a key range waits for its keys');

my $long = '/' . ('p' x 1500);
start_poll($watcher, "prefix => '$long/a'");
$db->query("SELECT put('$long/b', ''); SELECT put('$long/a', '')");
is($watcher->finish, "put|$long/a|\nprogress||f", 'so does a long prefix');

# Some of these keys reach past what a sleeper keeps of its range.
sub random_key
{
	my ($stem) = @_;
	return $stem . join '', map { (qw(a b c))[ rand 3 ] } 0 .. rand 3;
}

# The arguments of a watch that covers this key.
sub random_range
{
	my ($key, $stem) = @_;
	my @bounds = sort map { random_key($stem) } 1 .. 6;
	my $from = (grep { $_ le $key } @bounds)[-1] // '';
	my $to = (grep { $_ gt $key } @bounds)[0] // 'z';
	my @choices = (
		"prefix => '$key', exact => true",
		"prefix => '" . substr($key, 0, length($key) - int rand 4) . q{'},
		"prefix => '', from_key => '$from', to_key => '$to'",
		"prefix => '', from_key => '$from'",
	);

	return $choices[ rand @choices ];
}

srand 1;
my @sleepers = map { session($node) } 1 .. 4;
my @missed;
for (1 .. 60)
{
	my $stem = '/r/' . ('s' x (0, 119, 120, 121, 122)[ rand 5 ]);
	my @keys = map { random_key($stem) } 0 .. rand 2;
	my @ranges = map { random_range($keys[ rand @keys ], $stem) } @sleepers;

	start_poll($sleepers[$_], $ranges[$_]) for keys @sleepers;
	$db->query('SELECT ' . join ', ', map { "put('$_', '')" } @keys);
	push @missed, map { $sleepers[$_]->finish =~ /^put/ ? () : $ranges[$_] } keys @sleepers;
}
is_deeply(\@missed, [], 'a sleeper of any range wakes for a key in it');

$cursor = $db->query('SELECT revision()');
stall_at($db, 'watch-sleep', $watcher,
	"SELECT key FROM watch('/a/', $cursor, '1 hour') WHERE type = 'put'");
$db->query(q{SELECT put('/a/2', ''); SELECT inject.detach('watch-sleep')});
is($watcher->finish, '/a/2', 'a commit just before the sleep is not missed');

$writer->query(q{BEGIN; SELECT put('/a/open', '')});
start_poll($watcher, q{prefix => '/a/'});
$db->query(q{SELECT put('/a/later', '')});
is($watcher->finish, "put|/a/later|\nprogress||f", 'an open transaction delays nobody');
start_poll($watcher, q{prefix => '/a/'});
$writer->query('COMMIT');
is($watcher->finish, "put|/a/open|\nprogress||f", '... and arrives when it commits');

start_poll($watcher, q{prefix => '/a/'});
stall_at($db, 'commit-numbered', $writer, q{SELECT put('/b/aborted', '')});
$db->query(q{SELECT put('/a/behind', '')});
$db->query('SELECT pg_cancel_backend(' . $writer->pid . ')');
is($writer->finish, '57014', 'a numbered commit can still be cancelled');
is($watcher->finish, "put|/a/behind|\nprogress||f",
	'its abort wakes the watchers of the commits behind it');
$db->query(q{SELECT inject.detach('commit-numbered')});

my $future = $db->query('SELECT revision() + 1');
is($watcher->outcome("SELECT * FROM watch('', $future, '20 ms')"),
	'WL002', 'a revision that stays in the future is refused');
$watcher->start("SELECT key FROM watch('/a/', $future, '1 hour') WHERE type = 'put'");
$db->await_sleep($watcher);
$db->query(q{SELECT put('/a/at', ''); SELECT put('/a/after', '')});
is($watcher->finish, '/a/after', 'one that comes in time is waited for');

start_poll($watcher, q{prefix => '/a/'});
$watcher->disconnect;
$db->await_exit($watcher);
is($db->query('SELECT count(*) FROM watchers WHERE pid = ' . $watcher->pid),
	0, 'a call ends when its client is gone');

is($quiet->finish, 'progress|t|f',
	'a quiet call returns long before its timeout, with its cursor advanced');
is($hidden->finish, 'progress|t', '"more" tells that a stalled commit hides an acknowledged one');
$other->query(q{SELECT inject.detach('commit-numbered')});
$stalled->finish;
is(
	$other->query(changes_since($before_stall)),
	'put /stalled; put /acknowledged',
	'both arrive once it ends'
);

stop_ok($node);

done_testing();
