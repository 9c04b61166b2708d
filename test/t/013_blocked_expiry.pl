# A lease whose rows cannot be deleted yet still gives up its locks and keys,
# holds up no other lease, and is retried.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Session qw(session);
use Test::More;

my $node = start_node('main');
my ($db, $blocker) = map { session($node) } 1 .. 2;

$db->query(<<'SQL');
CREATE TABLE members (name text PRIMARY KEY, lease bigint);
CREATE TABLE refs (name text REFERENCES members);
CREATE TABLE deferred_refs (name text REFERENCES members INITIALLY DEFERRED);
CREATE TABLE faults (fault text);
SELECT track('members', '/members/', lease_column => 'lease');

CREATE FUNCTION misbehave() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	CASE (SELECT fault FROM public.faults)
		WHEN 'fail' THEN RAISE 'not today';
		WHEN 'sleep' THEN
			BEGIN
				PERFORM pg_sleep(3600);
			EXCEPTION WHEN query_canceled THEN
				PERFORM pg_sleep(3600);
			END;
		WHEN 'skip' THEN RETURN NULL;
		ELSE NULL;
	END CASE;
	RETURN OLD;
END $$;
CREATE TRIGGER misbehave BEFORE DELETE ON members
	FOR EACH ROW WHEN (OLD.name = 'stuck') EXECUTE FUNCTION misbehave();
SQL

sub trigger_fault
{
	my ($fault) = @_;
	return ("INSERT INTO faults VALUES ('$fault')", 'DELETE FROM faults');
}

# Each has a name, the reason shown, and statements that raise and clear it.
my @obstacles = (
	[
		'a row lock', 'locked',
		q{BEGIN; SELECT FROM members WHERE name = 'stuck' FOR UPDATE}, 'COMMIT'
	],
	[ 'a foreign key', 'foreign key', q{INSERT INTO refs VALUES ('stuck')}, 'DELETE FROM refs' ],
	[
		'a deferred foreign key',
		'foreign key',
		q{INSERT INTO deferred_refs VALUES ('stuck')},
		'DELETE FROM deferred_refs'
	],
	[ 'a failing trigger', 'not today', trigger_fault('fail') ],
	[ 'a trigger that skips the delete', 'trigger', trigger_fault('skip') ],
	[ 'a slow trigger that ignores a cancel', 'too long', trigger_fault('sleep') ]
);

for my $obstacle (@obstacles)
{
	my ($name, $reason, $raise, $clear) = @{$obstacle};
	my ($stuck, $free) =
	  map { $db->query(q{SELECT lease_grant('1 hour')}) } 1 .. 2;

	$db->query(
		"INSERT INTO members VALUES ('stuck', $stuck), ('free', $free);
		 SELECT put('/key', '', $stuck), try_lock('/lock', $stuck)"
	);
	$blocker->query($raise);
	$db->query(q{SELECT inject.advance_clock('2 hours')});

	$db->becomes('SELECT key FROM range()', '/members/stuck', "$name keeps only its own row");
	$db->becomes("SELECT substring(last_error, '$reason') FROM leases WHERE id = $stuck",
		$reason, '... with the reason in the leases view');
	is($db->query('SELECT overdue_leases FROM status'), 1, '... and in status');
	is($db->outcome("SELECT lease_renew($stuck)"), 'WL003', '... and the lease stays dead');

	my $start = $db->query('SELECT revision()');
	$blocker->query($clear);
	$db->becomes(
		"SELECT type, key, lease FROM watch('', $start) WHERE type <> 'progress'",
		"delete|/members/stuck|$stuck",
		'... until a retry deletes it'
	);
	$db->await('SELECT leases = 0 AND overdue_leases = 0 FROM status');
}

my $lease = $db->query(q{SELECT lease_grant('1 hour')});
$db->query(
	"INSERT INTO members VALUES ('row', $lease);
	 SELECT put('/held', '', $lease), put('/key', '', $lease), try_lock('/lock', $lease)"
);
$blocker->query(q{BEGIN; SELECT get('/held', for_update => true); LOCK TABLE members});
$db->query(q{SELECT inject.advance_clock('2 hours')});
$db->becomes(
	'SELECT key FROM range()',
	"/held\n/members/row",
	'a locked key and a locked table keep only their own'
);

# The retry must not depend on anything in memory.
$node->restart;
$db = session($node);
is($db->outcome("SELECT lease_renew($lease)"),
	'WL003', 'a restart does not revive a lease that is partly gone');
$db->becomes('SELECT key FROM range()', '', '... and the rest goes after it');

stop_ok($node);

done_testing();
