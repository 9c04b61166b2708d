# What restarts and crashes do to leases, and the limit on their number.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(crash_losing_wal stop_ok);
use EtcdwatchTest::Session qw(session wait_until);
use Test::More;

my $node = start_node('main', conf => "restart_after_crash = on\netcdwatch.max_leases = 1000");
my $db = session($node);

sub restart
{
	$node->restart;
	$db = session($node);
	return;
}

sub seconds_left
{
	my ($lease) = @_;
	return $db->query("SELECT extract(epoch FROM remaining) FROM leases WHERE id = $lease");
}

# Only the real clock runs on across a restart, so these leases age on it.
my ($short, $long, $renewed, $ended) =
  map { $db->query("SELECT lease_grant('$_')") } '1 minute', ('5 minutes') x 3;
$db->query(
	"SELECT put('/short', '', $short), try_lock('/lock', $long);
	 SELECT lease_revoke($ended)"
);
my $token = $db->query(q{SELECT token FROM holder('/lock')});
wait_until('the leases to age', sub { seconds_left($long) < 299 });
$db->query("SELECT lease_renew($renewed)");

my $before = seconds_left($long);
for my $round (1 .. 2)
{
	restart();
	my $after = seconds_left($long);
	cmp_ok($after, '<', $before, "restart $round adds nothing to a long lease");
	$before = $after;
}
cmp_ok($before, '>', 120, 'nor does it cut one short');
cmp_ok(seconds_left($renewed), '>', seconds_left($long) + 0.9, 'a committed renewal outlasts it');
cmp_ok(seconds_left($short), '<=', 60, 'a short lease gets at most its ttl');
is($db->query("SELECT lease_renew($short)"), '00:01:00', '... and its holder can come back');
is($db->outcome("SELECT lease_renew($ended)"), 'WL003', 'a revoked lease stays revoked');
is($db->query("SELECT try_lock('/lock', $long)"), $token, 'a lock keeps its holder and token');

# A lease that has used most of its ttl gets a minute, not its ttl.
my $nearly_over = $db->query(q{SELECT lease_grant('61s')});
wait_until('the lease to age', sub { seconds_left($nearly_over) < 60 });
restart();
cmp_ok(seconds_left($nearly_over), '<=', 60, 'the grace is a minute at most');

# Nobody calls etcdwatch after this restart: a plain SELECT watches the row.
$db->query(
	q{CREATE TABLE members (name text PRIMARY KEY, lease bigint);
	  SELECT track('members', lease_column => 'lease');
	  SELECT inject.attach('expiry-claimed', 'wait');
	  INSERT INTO members VALUES ('a', lease_grant('100 ms'))}
);
$db->await(q{SELECT count(*) = 1 FROM inject.waiting('expiry-claimed')});
restart();
$db->becomes('SELECT count(*) FROM members', 0, 'leases expire after a restart without any call');

my ($granted, $lock_token);
$db->query('SET synchronous_commit = off; SELECT revision()');
crash_losing_wal($node, sub { $granted = $db->query(q{SELECT lease_grant('1 minute')}) });
$db = session($node);
is($db->outcome("SELECT lease_renew($granted)"),
	'00:01:00', 'an asynchronous grant survives a crash');

for my $call ("SELECT try_lock('/a', $long)", "CALL lock('/b', $long)")
{
	my ($name) = $call =~ /'(.*)'/;

	$db->query('SET synchronous_commit = off; SELECT revision()');
	crash_losing_wal($node, sub { $lock_token = $db->query($call) });
	$db = session($node);
	is($db->query("SELECT token FROM holder('$name')"), $lock_token, "so does the lock $name");
}

$db->query('SET synchronous_commit = off');
crash_losing_wal($node, sub { $db->query("SELECT lease_revoke($granted)") });
$db = session($node);
is($db->outcome("SELECT lease_renew($granted)"),
	'WL003', 'a crash does not revive a lease whose revoke committed');
cmp_ok($db->query(q{SELECT lease_grant('1 hour')}), '!=', $granted, 'its id is not used again');

# max_leases
my $FILL = q{SELECT count(lease_grant('1 hour'))
			 FROM generate_series(1, 1000 - (SELECT leases FROM status))};
$db->query("BEGIN; $FILL; ROLLBACK; $FILL");
is($db->query('SELECT count(*) FROM leases'),
	1000, 'rolled-back grants do not count towards max_leases');
is($db->outcome(q{SELECT lease_grant('1 hour')}), '54000', 'one lease more is refused');
like($db->messages, qr/etcdwatch\.max_leases/, '... naming the setting');
like($db->outcome("SELECT FROM lease_revoke($long); SELECT lease_grant('1 hour')"),
	qr/^\d{6,}$/, 'a revoke makes room');

$node->append_conf('postgresql.conf', 'etcdwatch.max_leases = 500');
restart();
is(
	$db->outcome(
		'SELECT count(*) FROM lease_renew_many(ARRAY(SELECT id FROM leases));
		 SELECT count(*) FROM leases'
	),
	"0\n1000",
	'lowering the limit loses no lease'
);
$db->query(q{SELECT inject.advance_clock('2 hours')});
$db->becomes('SELECT leases FROM status', 0, 'all of them expire');

stop_ok($node);

done_testing();
