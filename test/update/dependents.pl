# What users have built on the objects of 1.0, or set on them, outlives the update.
use strict;
use warnings FATAL => 'all';

use Test::More;

my $USE =
  'TABLE my_keys; SELECT my_events(0) > 0; SELECT count(*) FROM my_status; TABLE my_tracked';
my $used;

return {
	before => sub {
		my ($db) = @_;

		$db->query(
			q{CREATE TABLE t (k int PRIMARY KEY);
			  SELECT track('t'), put('/a', '\x41');
			  CREATE VIEW my_keys AS SELECT * FROM range('/a', max_rows => 1);
			  CREATE VIEW my_status AS SELECT revision FROM status, (SELECT count(*) FROM watchers) w;
			  CREATE VIEW my_tracked AS SELECT prefix FROM tracked;
			  CREATE VIEW my_size AS SELECT count(*) FROM history;
			  CREATE TABLE my_log (what event);
			  CREATE FUNCTION my_events(after bigint) RETURNS bigint
			      RETURN (SELECT count(*) FROM watch('', after, exact => false));
			  ALTER TABLE history SET (autovacuum_vacuum_cost_delay = 7);
			  REVOKE EXECUTE ON FUNCTION range, compact FROM PUBLIC;
			  ANALYZE}
		);
		$used = $db->query($USE);
	},
	after => sub {
		my ($db) = @_;

		is($db->outcome($USE), $used, 'views and functions work as before');
		is(
			$db->query(
				q{SELECT has_function_privilege('public', f::oid, 'EXECUTE')
				  FROM unnest('{range, compact}'::regproc[]) f}
			),
			"f\nf",
			'what was revoked stays so'
		);
		like($db->query(q{SELECT reloptions FROM pg_class WHERE relname = 'stored_history'}),
			qr/cost_delay=7/, 'the storage keeps its tuning');
		is($db->query(q{SELECT count(*) FROM pg_stats WHERE schemaname = 'etcdwatch'}),
			0, 'no sample of a key is left');
	},
};
