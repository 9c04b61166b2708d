# The socket is corked only while a large result is sent. Left corked, it would
# delay the end of a reply.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Session qw(session);
use Test::More;

my $node = start_node('main', conf => "listen_addresses = '127.0.0.1'");
my $db = session($node, 'postgres', host => '127.0.0.1');

$db->query(
	q{SELECT count(put('/k/' || i, repeat('x', 100))) FROM generate_series(1, 900) AS i;
	  SELECT put('/large', string_agg(md5(i::text), '')) FROM generate_series(1, 9000) AS i;
	  CREATE FUNCTION nested() RETURNS boolean LANGUAGE plpgsql
		AS $$ BEGIN RETURN (SELECT bool_or(inject.corked()) FROM range('/k/')); END $$;
	  BEGIN}
);

for my $case (
	[ 'a page of keys', q{SELECT bool_and(inject.corked()) FROM range('/k/')}, 't' ],
	[ 'a batch of events', q{SELECT bool_and(inject.corked()) FROM watch('/k/', 0)}, 't' ],
	[ 'a large value', q{SELECT inject.corked() FROM get('/large')}, 't' ],
	[ 'a small value', q{SELECT inject.corked() FROM get('/k/1')}, 'f' ],
	[
		'a process without a socket',
		q{SELECT inject.run_without_socket('SELECT * FROM range()')}, 901
	],
	[ 'a result that stays in the server', 'SELECT nested()', 'f' ],
	[ 'an error', q{SAVEPOINT s; SELECT key::int FROM range('/k/'); ROLLBACK TO s}, '22P02' ]
  )
{
	my ($name, $statement, $expected) = @{$case};

	is($db->outcome($statement), $expected, $name);
	is($db->query('SELECT inject.corked()'), 'f', '... leaves the socket uncorked');
}

my $every_key = q{SELECT * FROM range('/k/')};
is(
	$db->query($every_key),
	session($node)->query($every_key),
	'the rows are those that a Unix socket brings'
);

stop_ok($node);

done_testing();
