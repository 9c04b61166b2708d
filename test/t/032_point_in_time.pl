# Point-in-time recovery keeps the history up to its target, and refuses
# cursors beyond it.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(changes_since);
use EtcdwatchTest::Session qw(session);
use PostgreSQL::Test::Cluster;
use Test::More;

my $node = start_node('main', init => { allows_streaming => 1, has_archiving => 1 });
my $db = session($node);

$db->query(q{SELECT put('/in backup', '')});
my $start = $db->query('SELECT revision()');
$node->backup('base');

my $lease = $db->query(q{SELECT lease_grant('1 hour')});
my $token = $db->query("SELECT try_lock('/lock', $lease)");
my $kept = $db->query('SELECT revision()');
$db->query(q{SELECT pg_create_restore_point('target')});

$db->query("SELECT lease_revoke($lease)");
my $lost_lease = $db->query(q{SELECT lease_grant('1 hour')});
my $lost_token = $db->query("SELECT try_lock('/lock', $lost_lease)");
my $lost = $db->query('SELECT revision()');
my $segment = $db->query('SELECT pg_walfile_name(pg_switch_wal())');
$db->await("SELECT last_archived_wal >= '$segment' FROM pg_stat_archiver");
stop_ok($node);

my $restored = PostgreSQL::Test::Cluster->new('restored');
$restored->init_from_backup($node, 'base', has_restoring => 1, standby => 0);
$restored->append_conf('postgresql.conf', "recovery_target_name = 'target'\narchive_mode = off");
$restored->start;
$db = session($restored);
$db->await(q{SELECT pg_get_wal_replay_pause_state() = 'paused'});
is($db->query('SELECT revision()'), $kept, 'paused at its target, it can be inspected');

$db->query('SELECT pg_wal_replay_resume()');
$db->await('SELECT NOT pg_is_in_recovery()');
is($db->outcome(changes_since($lost)), 'WL001', 'a cursor beyond the target is refused');
$db->query(q{SELECT put('/new', '')}) for 1 .. 3;
is($db->outcome(changes_since($lost)), 'WL001', '... after new writes too');
is(
	$db->query(changes_since($start)),
	'put /lock; put /new; put /new; put /new',
	'a cursor before it goes on'
);
cmp_ok($db->query(q{SELECT create_revision FROM get('/new')}),
	'>', $lost, 'no revision is used again');

is($db->query(q{SELECT token FROM holder('/lock')}), $token, 'the lock is as it was at the target');
$db->query("SELECT lease_revoke($lease)");
my $new_lease = $db->query(q{SELECT lease_grant('1 hour')});
isnt($new_lease, $lost_lease, 'no lease id is used again');
cmp_ok($db->query("SELECT try_lock('/lock', $new_lease)"), '>', $lost_token, 'tokens keep rising');

stop_ok($restored);

done_testing();
