# Work that began before the update either goes on, or fails loudly.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest::Session qw(session);
use Test::More;

my ($waiter, @dumps);

return {
	before => sub {
		my ($db, $node) = @_;
		my $name = $db->query('SELECT current_database()');

		$db->query(q{SELECT try_lock('/lock', lease_grant('1 hour', 1)), lease_grant('1 hour', 2)});
		($waiter, @dumps) = map { session($node, $name) } 1 .. 3;
		$waiter->start(q{CALL lock('/lock', 2)});
		$db->await_sleep($waiter);
		$_->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT') for @dumps;
	},
	after => sub {
		my ($db) = @_;

		$db->query('SELECT lease_revoke(1)');
		is(
			$waiter->finish,
			$db->query(q{SELECT token FROM holder('/lock')}),
			'a waiter keeps its place in line'
		);
		is(shift(@dumps)->outcome($_), '40001', "a dump of 1.0 does not come out empty: $_")
		  for 'COPY etcdwatch.history TO STDOUT',
		  'DECLARE c CURSOR FOR SELECT * FROM ONLY etcdwatch.history';
	},
};
