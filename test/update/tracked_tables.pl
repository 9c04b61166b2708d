# A table that 1.0 tracked keeps its list of columns until it is switched over.
use strict;
use warnings FATAL => 'all';

use Test::More;

my $VALUE = q{SELECT value FROM get('/t/1')};
my $before_drop;

return {
	before => sub {
		my ($db) = @_;

		$db->query(
			q{CREATE ROLE tracked_reader;
			  CREATE TABLE t AS SELECT i AS id, 0 AS a FROM generate_series(1, 10001) i;
			  ALTER TABLE t ADD PRIMARY KEY (id);
			  CREATE TABLE early AS SELECT 1 AS id; ALTER TABLE early ADD PRIMARY KEY (id);
			  CREATE TABLE late (LIKE early INCLUDING ALL); INSERT INTO late VALUES (1);
			  GRANT SELECT ON early, late TO tracked_reader;
			  SELECT track('t', '/t/'), track('early', '/early/'), track('late', '/late/')}
		);
		$before_drop = $db->query('SELECT revision()');
		is(
			$db->query("ALTER TABLE t RENAME a TO b; ALTER TABLE t ADD secret text; $VALUE"),
			'{"b": 0, "id": 1}',
			'on the old catalog a migration is one revision, and adds nothing'
		);
		is($db->outcome(q{SELECT track('t', columns => '{*}')}), '55000',
			'a star needs the update');
		$db->query('DROP TABLE early');
	},
	after => sub {
		my ($db) = @_;
		my $deletes = sub {
			return $db->outcome(
				"SET ROLE tracked_reader;
				 SELECT key FROM watch('$_[0]', $before_drop) WHERE type = 'delete'; RESET ROLE"
			);
		};

		is(
			$db->query(
				"ALTER TABLE t ADD c int; SELECT follows, progress FROM tracked WHERE prefix = '/t/'; $VALUE"
			),
			qq{|1\n{"b": 0, "id": 1}},
			'the table keeps its list'
		);
		$db->query(
			q{SELECT track('t', columns => '{*}', exclude_columns => '{secret}');
			  ALTER TABLE t ADD d int DEFAULT 4}
		);
		$db->becomes(
			"SELECT * FROM verify(); $VALUE",
			'{"b": 0, "c": null, "d": 4, "id": 1}',
			"the changelog's step switches it over"
		);
		is($db->query(q{SELECT count(DISTINCT mod_revision) > 10 FROM range(prefix_of('t'))}),
			't', '... in portions');

		$db->query('DROP TABLE late');
		is($deletes->('/late/'), '/late/1', 'the deletes of its DROP TABLE reach a reader');
		is($deletes->('/early/'), '42501', 'history that 1.0 closed stays closed');
	},
};
