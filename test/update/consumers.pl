# A cursor of 1.0 becomes a named consumer, and a subscription gains prefixes.
use strict;
use warnings FATAL => 'all';

use Test::More;

my $cursor;

return {
	before => sub {
		my ($db) = @_;

		$db->query(q{SELECT put('/a', '1'); SELECT put('/a', '2'); SELECT compact(revision())});
		$db->becomes('SELECT history_bytes FROM status', 0, 'history is reclaimed on 1.0');
		$cursor = $db->query(q{SELECT FROM subscribe('channel', '/a'); SELECT revision()});
		$db->query(q{SELECT put('/a', '3'); SELECT delete('/a')});
		is(
			$db->outcome(
				q{CREATE FUNCTION early(text, text[], bigint) RETURNS bigint
				      AS 'etcdwatch', 'etcdwatch_consumer_create' LANGUAGE C;
				  SELECT early('c', '{/a}', NULL)}
			),
			'55000',
			'consumers ask for the update'
		);
	},
	after => sub {
		my ($db) = @_;

		is($db->query('SELECT compacted_by, commits FROM status'), '|4', 'status has new columns');
		$db->query(
			"SELECT consumer_create('c', '{/a}', $cursor);
			 SELECT put('/b', ''); SELECT compact(revision())"
		);
		is($db->query(q{SELECT type, prev_value FROM consumer_next('c', with_prev => true)}),
			"put|2\ndelete|3\nprogress|", 'a consumer goes on from a cursor of 1.0');

		my $PREFIXES = q{SELECT string_agg(prefix, ' ') FROM subscriptions};
		is($db->query($PREFIXES), '/a', 'the subscription is kept');
		$db->query(q{SELECT subscribe('channel', prefixes => '{/a,/b}')});
		is($db->query($PREFIXES), '/a /b', '... and can have several prefixes');
	},
};
