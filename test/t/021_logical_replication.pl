# Rows that arrive by logical replication give events, and a publication of
# all tables does not mix up two key spaces.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(changes_since);
use EtcdwatchTest::Session qw(session);
use Test::More;

my ($publisher, $subscriber) =
  map { start_node($_, init => { allows_streaming => 'logical' }) } qw(publisher subscriber);
my ($source, $target) = map { session($_) } $publisher, $subscriber;
my $connstr = $publisher->connstr('postgres') =~ s/'/''/gr;

$_->query(
	q{CREATE TABLE items (id int PRIMARY KEY, name text, lease bigint);
	  CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id);
	  CREATE TABLE part PARTITION OF parted DEFAULT;
	  SELECT track('items', '/items/', lease_column => 'lease');
	  SELECT track('parted', '/parted/')}
) for $source, $target;
$source->query(
	q{INSERT INTO items VALUES (1, 'one'), (2, 'two');
	  CREATE PUBLICATION some_tables FOR TABLE items, parted}
);

my $cursor = $target->query('SELECT revision()');

sub arrives_ok
{
	my ($sql, $changes, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$source->query($sql);
	$target->becomes(changes_since($cursor), $changes, $name);
	$cursor = $target->query('SELECT revision()');
	return;
}

$target->query("CREATE SUBSCRIPTION some_tables CONNECTION '$connstr' PUBLICATION some_tables");
arrives_ok('', 'put /items/1, put /items/2', 'the first copy gives events');
$target->await(q{SELECT bool_and(srsubstate IN ('r', 's')) FROM pg_subscription_rel});

arrives_ok(q{UPDATE items SET name = 'uno' WHERE id = 1}, 'put /items/1', 'so does UPDATE');
arrives_ok(
	'UPDATE items SET id = 3 WHERE id = 2',
	'delete /items/2, put /items/3',
	'... of a key too'
);
arrives_ok(
	'BEGIN; DELETE FROM items WHERE id = 3; INSERT INTO parted VALUES (1); COMMIT',
	'delete /items/3, put /parted/1',
	'one transaction is one revision'
);
arrives_ok('TRUNCATE items, part', 'delete /items/1, delete /parted/1', 'TRUNCATE gives deletes');

arrives_ok(
	q{INSERT INTO items VALUES (4, 'leased', lease_grant('1 hour'))},
	'put /items/4',
	"a row arrives though its lease is the publisher's"
);
is($target->query(q{SELECT lease FROM get('/items/4')}), '', '... and has no lease here');
arrives_ok(q{SELECT inject.advance_clock('2 hours')}, 'delete /items/4',
	'its expiry is replicated');
is($target->query('SELECT * FROM verify()'), '', 'verify finds nothing on the subscriber');

# A published table refuses UPDATE and DELETE unless it has a replica identity.
$target->query('DROP SUBSCRIPTION some_tables');
$source->query('CREATE PUBLICATION all_tables FOR ALL TABLES');
is(
	$source->outcome(
		q{SELECT FROM put('/a', '1'); SELECT FROM put('/a', '2'); SELECT FROM delete('/a');
		  SELECT FROM subscribe('channel', '/'); SELECT FROM unsubscribe('channel');
		  SELECT FROM grant_prefix('public', '/', 'read'); SELECT FROM revoke_prefix('public', '/');
		  SELECT FROM untrack('parted');
		  SELECT FROM lease_renew(lease_grant('1 hour'));
		  SELECT FROM put('/leased', '', lease_grant('1 hour'));
		  SELECT FROM put('/publisher', '');
		  SELECT FROM compact(revision())}
	),
	'',
	'every write works under FOR ALL TABLES'
);
$source->query(q{SELECT inject.advance_clock('2 hours')});
$source->becomes('SELECT key FROM range()', '/publisher', 'so does expiry');

$target->query("CREATE SUBSCRIPTION all_tables CONNECTION '$connstr' PUBLICATION all_tables");
$target->await(q{SELECT bool_and(srsubstate IN ('r', 's')) FROM pg_subscription_rel});
$source->query(q{SELECT put('/publisher', 'again'), delete('/publisher'), put('/later', '')});
arrives_ok(
	q{INSERT INTO items VALUES (5, 'five')},
	'put /items/5',
	"the subscriber takes the user's rows and none of the extension's"
);
is($target->query('SELECT key FROM range()'), '/items/5', 'its key space is its own');

# A subscription that works goes on, whether or not its side has the extension.
for my $has_extension (0, 1)
{
	my $name = "late$has_extension";

	$_->query("CREATE DATABASE $name") for $source, $target;
	my ($from, $to) = map { session($_, $name) } $publisher, $subscriber;
	my $address = $publisher->connstr($name) =~ s/'/''/gr;

	$_->query('CREATE TABLE t (k int PRIMARY KEY, v int)') for $from, $to;
	$from->query('CREATE PUBLICATION everything FOR ALL TABLES');
	$to->query('CREATE EXTENSION etcdwatch') if $has_extension;
	$to->query(
		"CREATE SUBSCRIPTION $name CONNECTION '$address' PUBLICATION everything
		 WITH (binary = true)"
	);
	$from->query('CREATE EXTENSION etcdwatch; TABLE status');
	$to->query("ALTER SUBSCRIPTION $name REFRESH PUBLICATION") if $has_extension;
	$from->query(
		q{SELECT track('t'), put('/a', '', lease_grant('1 hour'));
		  ALTER TABLE t DROP v;
		  INSERT INTO t VALUES (1)}
	);
	$to->becomes('SELECT k FROM t', 1, "rows arrive after CREATE EXTENSION ($name)");
	$to->await(q{SELECT bool_and(srsubstate IN ('r', 's')) FROM pg_subscription_rel});
	$to->query("DROP SUBSCRIPTION $name");
}

stop_ok($_) for $subscriber, $publisher;

done_testing();
