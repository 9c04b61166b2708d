# Twenty contenders increment a counter under one lock while their connections
# are killed and their leases lapse. Only the lock keeps the increments apart.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(follower keys_of);
use EtcdwatchTest::Session qw(session wait_until);
use List::Util qw(all first);
use Test::More;

my $node = start_node('main');
my $db = session($node);
srand 1;

$db->query(
	q{CREATE TABLE increments (id serial PRIMARY KEY, n int, token bigint, lease bigint);
	  SELECT track('increments', '/increments/');
	  SELECT inject.attach(point, 'delay')
	  FROM unnest('{commit-resolved,commit-guarded,expiry-claimed}'::text[]) AS point}
);
my $follower = follower($db, '/');

# One holder in five runs out of time between its read and its commit. Half of
# those race with their own expiry, and half wait until they are deposed.
my $TURN = <<'SQL';
SELECT lease_grant('1 minute'::interval * (1 + random() * 60)) AS lease, random() AS dice \gset
CALL lock('/leader', :lease, value => pg_backend_pid()::text) \gset
\if :ERROR
\else
BEGIN;
SELECT fence('/leader', :token);
SELECT coalesce(max(n), 0) AS n FROM increments \gset
SELECT inject.advance_clock(remaining) FROM leases WHERE id = :lease AND :dice < 0.2;
CALL await_deposal(:lease, :dice < 0.1);
INSERT INTO increments (n, token, lease) VALUES (:n + 1, :token, :lease);
COMMIT;
SELECT lease_revoke(id) FROM leases WHERE id = :lease;
\endif
SQL
$db->query(<<'SQL');
CREATE PROCEDURE await_deposal(id bigint, wanted boolean) LANGUAGE plpgsql AS $$
BEGIN
	WHILE wanted AND EXISTS (SELECT FROM holder('/leader') WHERE lease = id) LOOP
		PERFORM pg_sleep(0.002);
	END LOOP;
END $$
SQL

my @contenders = map { session($node)->start($TURN) } 1 .. 20;
my %outcomes = map { $_ => 0 } qw(done killed WL003 WL004);

sub kill_one
{
	my $holder = $db->query(q{SELECT value FROM holder('/leader')});
	my $victim = (rand() < 0.5 && first { $_->pid eq $holder } @contenders)
	  || $contenders[ rand @contenders ];

	$db->query('SELECT pg_terminate_backend(' . $victim->pid . ')');
	return;
}

sub restart_finished
{
	for my $contender (grep { $_->is_done } @contenders)
	{
		my $outcome = $contender->finish;

		# psql can report a termination before it notices that the connection is gone.
		if ($contender->is_closed || $outcome eq '57P01')
		{
			$outcome = 'killed';
			$contender->disconnect unless $contender->is_closed;
			$contender = session($node);
		}
		$outcomes{ $outcome =~ /^(?:\w{5}|killed)\z/ ? $outcome : 'done' }++;
		$contender->start($TURN);
		kill_one() if rand() < 0.1;
	}
	return;
}

wait_until(
	'every kind of ending',
	sub {
		restart_finished();

		# A killed holder keeps the lock until its lease runs out.
		$db->query(
			q{SELECT inject.advance_clock(remaining)
			  FROM holder('/leader') JOIN leases ON id = lease
			  WHERE value::int NOT IN (SELECT pid FROM pg_stat_activity)
				AND remaining > '0'}
		);
		return $outcomes{done} >= 60 && all { $_ >= 10 } @outcomes{qw(killed WL003 WL004)};
	}
);
$_->disconnect for @contenders;
$db->query(q{SELECT inject.advance_clock('1 day')});
$db->await_exit($_) for @contenders;
note explain \%outcomes;

is_deeply([ sort keys %outcomes ], [qw(WL003 WL004 done killed)], 'contenders meet no other error');
is($db->query('SELECT count(*) = max(n) AND count(DISTINCT n) = max(n) FROM increments'),
	't', 'no increment was lost');
is(
	$db->query(
		'SELECT bool_and(rises) FROM
		   (SELECT token > lag(token) OVER (ORDER BY n) FROM increments) AS t (rises)'
	),
	't',
	'tokens rise'
);
is(
	$db->query(
		q{SELECT count(*) FROM increments AS i, get('/increments/' || id) AS write
		  WHERE i.lease IS DISTINCT FROM
			(SELECT lease FROM get('/leader', write.mod_revision))}
	),
	0,
	'at the revision of each write, its writer held the lock'
);
is($follower->catch_up->contents, keys_of($db, '/'), 'watch followed it all');

stop_ok($node);

done_testing();
