# pg_upgrade keeps keys, history, leases and cursors. OLD_BINDIR names the
# programs of the old installation, which must hold etcdwatch too; by default
# it is this one.
use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(changes_since);
use EtcdwatchTest::Sample qw(create_sample sample_ok);
use EtcdwatchTest::Session qw(session session_in_new_database);
use File::Basename qw(dirname);
use PostgreSQL::Test::Utils;
use Test::More;

# The clusters must agree on checksums, and initdb's default depends on its version.
my @init = (init => { extra => ['--data-checksums'] });
my $new = start_node('new', @init);
my $old = start_node(
	'old', @init,
	version => '1.0',
	install_path => $ENV{OLD_BINDIR} && dirname($ENV{OLD_BINDIR})
);

my $db = session($old);
my $sample = create_sample($db);

# One database has been updated from 1.0, one is fresh, and one is still on 1.0.
$db->query('CREATE DATABASE late TEMPLATE postgres; ALTER EXTENSION etcdwatch UPDATE');

# The worker would end this lease at once, if it ran during the upgrade.
my $other = session_in_new_database($old, 'other');
$other->query(
	q{SELECT inject.attach('expiry-claimed', 'wait');
	  SELECT put('/overdue', '', lease_grant('100 ms'))}
);
my $cursor = $other->query('SELECT revision()');

# Minor releases that version their columns put an option on each, which a newer
# major version refuses if its own minor release is older.
if (!session($new)->query(q{SELECT to_regproc('binary_upgrade_set_next_attribute_versions')}))
{
	$_->query(q{UPDATE pg_attribute SET attoptions = NULL WHERE attoptions[1] LIKE 'pg_attver=%'})
	  for $db, $other, session($old, 'late');
}
stop_ok($old);

$new->safe_psql('postgres', 'DROP EXTENSION etcdwatch_inject, etcdwatch');
$new->stop;

# pg_upgrade leaves its scripts in the working directory.
chdir $PostgreSQL::Test::Utils::tmp_check or croak "could not change directory: $!";
command_ok(
	[
		'pg_upgrade', '--no-sync',
		'--old-datadir' => $old->data_dir,
		'--new-datadir' => $new->data_dir,
		'--old-bindir' => $old->config_data('--bindir'),
		'--new-bindir' => $new->config_data('--bindir'),
		'--socketdir' => $new->host,
		'--old-port' => $old->port,
		'--new-port' => $new->port
	],
	'pg_upgrade from ' . $old->pg_version . ' to ' . $new->pg_version
);

$new->start;
sample_ok(session($new), $sample, 'upgraded');
is(session($new)->outcome('TABLE stored_history'), '55000', 'the storage is still sealed');
my $late = session($new, 'late');
$late->query('ALTER EXTENSION etcdwatch UPDATE');
sample_ok($late, $sample, 'updated afterwards');
session($new, 'other')->becomes(
	changes_since($cursor),
	'delete /overdue',
	'a lease that ran out meanwhile ends afterwards, with its event'
);

stop_ok($new);

done_testing();
