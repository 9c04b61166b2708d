# pg_dump and pg_restore, in every form, keep keys, history, leases, tracking
# and grants.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(changes_since follower keys_of);
use EtcdwatchTest::Load qw(start_load);
use EtcdwatchTest::Sample qw(create_sample sample_ok);
use EtcdwatchTest::Session qw(session);
use PostgreSQL::Test::Utils;
use Test::More;

# inject.advance_clock wakes only running workers, so each database needs its own.
my $node = start_node('main', conf => "max_worker_processes = 24\netcdwatch.max_workers = 20");
my $db = session($node);
my $sample = create_sample($db);
my $scratch = PostgreSQL::Test::Utils::tempdir();

sub dump_to
{
	my ($name, @options) = @_;

	$node->command_checks_all(
		[ 'pg_dump', '--no-sync', "--file=$scratch/$name", @options, 'postgres' ],
		0, [qr/\A\z/], [qr/\A\z/], "pg_dump @options");
	return;
}

dump_to('plain', '--format=plain');
dump_to('inserts', '--rows-per-insert=1000');
dump_to('custom', '--format=custom');
dump_to('directory', '--format=directory', '--jobs=2');
dump_to('schema', '--schema-only');
my $lost = $db->query(q{SELECT FROM put('/after the dump', ''); SELECT revision()});

my @PSQL = qw(psql -Xq -v ON_ERROR_STOP=1);
my @RESTORE = qw(pg_restore --exit-on-error);

sub restore_into
{
	my ($dbname, @command) = @_;

	$node->command_checks_all([ @command, "--dbname=$dbname" ],
		0, [], [qr/\A\z/], "restore: $dbname");
	return session($node, $dbname);
}

sub restore_new
{
	my ($dbname, @command) = @_;

	$db->query("CREATE DATABASE $dbname");
	return restore_into($dbname, @command);
}

# A parallel restore may create the parent's trigger, load a partition, and only then history.
my @entries = split /\n/, (run_command([ 'pg_restore', '--list', "$scratch/custom" ]))[0];
for my $late ('TABLE DATA public low', 'TABLE DATA etcdwatch dump', 'TRIGGER public low')
{
	my @postponed = grep { /$late / } @entries;

	is(scalar @postponed, 1, "the dump has $late");
	@entries = ((grep { !/$late / } @entries), @postponed);
}
append_to_file("$scratch/order", join "\n", @entries);

my %restores = (
	late_partition => [ @RESTORE, "--use-list=$scratch/order", "$scratch/custom" ],
	plain => [ @PSQL, "--file=$scratch/plain" ],
	inserts => [ @PSQL, '--single-transaction', "--file=$scratch/inserts" ],
	custom => [ @RESTORE, "$scratch/custom" ],
	parallel => [ @RESTORE, '--jobs=4', "$scratch/directory" ],
	single_transaction => [ @RESTORE, '--single-transaction', "$scratch/custom" ]
);
for my $name (sort keys %restores)
{
	my $copy = restore_new($name, @{ $restores{$name} });

	sample_ok($copy, $sample, $name);
	is($copy->outcome(changes_since($lost)),
		'WL001', "$name: a cursor newer than the dump is refused");
}

# Over a database that is in use, and whose newer history is in shared memory.
my $bystander = session($node, 'custom');

# pg_restore cannot clean up the primary key of any partitioned table.
my $replaced = $bystander->query('DROP TABLE parted; SELECT revision()');
restore_into('custom', @RESTORE, qw(--clean --if-exists --single-transaction), "$scratch/custom");
is($bystander->outcome(changes_since($replaced)),
	'WL001', '--clean: a cursor into replaced history is refused');
sample_ok($bystander, $sample, '--clean');

# Section by section, with a consumer that connects too early. A lease must not
# end while its rows have no trigger yet.
my $copy = restore_new('sections', @RESTORE, '--section=pre-data', "$scratch/custom");
my $too_early = $copy->query('SELECT revision()');
restore_into('sections', @RESTORE, '--section=data', "$scratch/custom");
$copy->query(q{SELECT inject.advance_clock('2 hours')});
restore_into('sections', @RESTORE, '--section=post-data', "$scratch/custom");
is($copy->outcome(changes_since($too_early)), 'WL001', 'a cursor from before the data is refused');
sample_ok($copy, $sample, 'sections');

$copy = restore_new('data_only', @PSQL, "--file=$scratch/schema");
restore_into('data_only', @RESTORE, '--data-only', '--disable-triggers', "$scratch/custom");
sample_ok($copy, $sample, 'data only');

# A dump taken under load is one consistent state.
$db->query(q{SELECT inject.attach('commit-numbered', 'delay')});
my $follower = follower($db, '/items/');
my $writers = start_load($node, <<'SQL', clients => 4);
\set id random(1, 30)
INSERT INTO "My Items" VALUES (:id, '') ON CONFLICT (id) DO UPDATE SET name = random();
SQL
dump_to('busy', '--format=custom');
$writers->stop;
$copy = restore_new('busy', @RESTORE, "$scratch/busy");
is($copy->query('SELECT * FROM verify()'), '', 'the keys of a busy dump equal its tables');
is(
	$follower->move_to($copy)->catch_up('max_events => 1')->contents,
	keys_of($copy, '/items/'),
	'... and an older cursor reaches them'
);

# The owner of a lease does not exist where the dump is loaded.
$db->query(q{SET ROLE tenant; SELECT put('/app/orphan', '', lease_grant('1 hour')); RESET ROLE});
dump_to('orphan', '--format=custom');
$db->query('ALTER ROLE tenant RENAME TO renamed');
$copy = restore_new('orphan', @RESTORE, "$scratch/orphan");
is(
	$copy->query(
		q{SELECT count(*) FROM get('/app/orphan'); SELECT FROM inject.advance_clock('2 hours')}),
	1,
	"a missing role's keys are restored"
);
$copy->becomes(q{SELECT count(*) FROM get('/app/orphan')}, 0, '... and do not outlive their lease');

stop_ok($node);

done_testing();
