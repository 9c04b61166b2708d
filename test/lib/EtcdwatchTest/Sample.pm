# A database that uses every feature, and the tests that a copy of it must pass.
package EtcdwatchTest::Sample;

use strict;
use warnings FATAL => 'all';

use EtcdwatchTest::Follower qw(changes_since);
use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(create_sample sample_ok);

# The dropped column makes a copy's column numbers differ from the original's.
my $SAMPLE = <<'SQL';
CREATE ROLE reader;
CREATE ROLE tenant;
CREATE TABLE "My Items" (dropped int, id int PRIMARY KEY, name text, secret text);
ALTER TABLE "My Items" DROP COLUMN dropped;
CREATE TABLE members (id serial PRIMARY KEY, name text NOT NULL UNIQUE, lease bigint);
CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF parted DEFAULT;
CREATE TABLE gone (id int PRIMARY KEY);

SELECT put('/compacted', '1'); SELECT put('/compacted', '2');
SELECT compact(revision());
SELECT track('"My Items"', '/items/', columns => '{id,name}');
SELECT track('members', '/members/', key_columns => '{name}', lease_column => 'lease');
SELECT track('parted', '/parted/');
SELECT track('gone', '/gone/');
SELECT lease_grant('1 hour', 7), subscribe('channel', '/app/');
SELECT grant_prefix('tenant', '/app/', 'write');
GRANT SELECT ON "My Items" TO reader;

INSERT INTO "My Items" VALUES (1, 'one', 'x'), (2, 'two', 'y');
UPDATE "My Items" SET name = 'uno' WHERE id = 1;
INSERT INTO members (name, lease) VALUES ('m', 7);
INSERT INTO parted VALUES (1), (11);
INSERT INTO gone VALUES (1);
DROP TABLE gone;
SELECT put('/app/a', E'tab\t, newline\n, backslash \\'), put('/app/deleted', '');
SELECT delete('/app/deleted');
SELECT put('/app/leased', '', 7), try_lock('/lock', 7, 'me');
SELECT put('/bulk/' || i, '') FROM generate_series(1, 5000) AS i;
SQL

my $STATE = <<'SQL';
SELECT compacted_revision();
SELECT md5(string_agg(entry::text, '')) FROM range('/bulk/') AS entry;
SELECT * FROM range() WHERE key NOT LIKE '/bulk/%';
SELECT * FROM watch('', compacted_revision(), max_events => 100000, with_prev => true)
	WHERE type <> 'progress' AND key NOT LIKE '/bulk/%';
SELECT revision_time(mod_revision) FROM get('/app/a');
SELECT tbl, prefix, columns, key_columns, lease_column FROM tracked ORDER BY prefix;
SELECT * FROM subscriptions;
SELECT id, ttl, owner FROM leases;
SELECT * FROM holder('/lock');
SELECT * FROM verify();
SET ROLE reader; SELECT * FROM range('/items/');
SET ROLE tenant; SELECT * FROM range('/app/');
RESET ROLE
SQL

# Fills the session's database, and returns what sample_ok needs to know of it.
sub create_sample
{
	my ($db) = @_;

	$db->query($SAMPLE);
	return {
		state => $db->query($STATE),
		cursor => $db->query('SELECT revision()'),
		token => $db->query(q{SELECT token FROM holder('/lock')}),
	};
}

# Tests that the session's database is a working copy of the sample, and changes it.
sub sample_ok
{
	my ($db, $sample, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $cursor = $sample->{cursor};

	is($db->outcome($STATE), $sample->{state}, "$name: all is back, with no false event");
	is($db->outcome(q{SET ROLE reader; SELECT range('/app/'); RESET ROLE}),
		'42501', "$name: no right was gained");

	$db->query(
		q{INSERT INTO "My Items" VALUES (3, 'three');
		  UPDATE "My Items" SET name = 'dos' WHERE id = 2;
		  UPDATE "My Items" SET secret = 'z';
		  TRUNCATE "My Items";
		  INSERT INTO parted VALUES (2);
		  TRUNCATE high;
		  SELECT put('/app/a', ''), lease_renew(7);
		  SELECT inject.advance_clock('2 hours')}
	);
	$db->becomes(
		changes_since($cursor),
		join('; ',
			'put /items/3',
			'put /items/2',
			'delete /items/1, delete /items/2, delete /items/3',
			'put /parted/2',
			'delete /parted/11',
			'put /app/a',
			'delete /app/leased, delete /lock, delete /members/m'),
		"$name: an old cursor sees each statement once, and the lease's end"
	);
	cmp_ok($db->query(q{SELECT try_lock('/lock', lease_grant('1 hour'))}),
		'>', $sample->{token}, "$name: tokens keep rising");
	return;
}

1;
