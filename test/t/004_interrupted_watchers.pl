# Watchers that are cancelled, terminated or disconnected at any point, under
# write load, crash nothing and leak no slot.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(follower keys_of);
use EtcdwatchTest::Load qw(start_load);
use EtcdwatchTest::Session qw(session);
use Test::More;

# There are far fewer backend slots than victims, so a leaked one would show.
my $node = start_node('main', conf => "max_connections = 25\netcdwatch.log_size = 64kB");
my $db = session($node);
srand 1;

my $start = $db->query('SELECT revision()');
my $follower = follower($db, '/k/');
my $writers = start_load($node, <<'SQL', clients => 2, rate => 500);
\set key random(1, 50)
SELECT put('/k/' || :key, repeat('x', 100));
SQL

# Catching up from history, following the head, and sleeping on a quiet prefix.
my @calls = (
	"watch('/k/', $start, with_prev => true)",
	q{watch('/k/', revision(), '1s')},
	q{watch('/quiet/', revision(), '1 hour')}
);

# The victim never ends by itself. Its output shows a lost client, and the
# notice that it has begun.
sub start_victim
{
	my ($victim) = @_;
	my $call = $calls[ rand @calls ];

	$victim->start("DO \$\$ BEGIN LOOP PERFORM FROM $call; RAISE INFO ''; END LOOP; END \$\$");
	return $victim;
}

sub await_running
{
	my ($victim) = @_;

	$db->await(
		"SELECT state = 'active' AND query LIKE 'DO%' FROM pg_stat_activity
		 WHERE pid = " . $victim->pid
	);
	return;
}

my @victims = map { start_victim(session($node)) } 1 .. 2;
my %outcomes;

for my $round (1 .. 300)
{
	my $victim = shift @victims;

	await_running($victim);
	$db->query('SELECT pg_cancel_backend(' . $victim->pid . ')');
	$outcomes{ $victim->finish }++;
	push @victims, start_victim($victim);
}
is_deeply(\%outcomes, { 57014 => 300 }, 'a cancel is only ever a cancel');

%outcomes = ();
for my $round (1 .. 200)
{
	my $victim = shift @victims;

	await_running($victim);
	if ($round % 2)
	{
		$db->query('SELECT pg_terminate_backend(' . $victim->pid . ')');
		$outcomes{ $victim->finish }++;
	}
	$victim->disconnect;
	$db->await(
		q{SELECT count(*) < 20 FROM pg_stat_activity
		  WHERE backend_type = 'client backend'}
	);
	push @victims, start_victim(session($node));
}
is_deeply(\%outcomes, { '57P01' => 100 }, 'so is a termination');

$_->disconnect for @victims;
$db->becomes(q{SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'DO%'},
	0, 'every abandoned call ends');
is($db->query('SELECT watchers, (SELECT count(*) FROM watchers) FROM status'),
	'0|0', 'no watcher is left behind');

$writers->stop;
is(
	$follower->catch_up->contents,
	keys_of($db, '/k/'),
	'a watcher that was left alone missed nothing'
);

stop_ok($node);

done_testing();
