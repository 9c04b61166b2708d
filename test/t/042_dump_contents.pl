# A dump is whole or fails, whoever takes it, and it carries any bytes.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Session qw(session session_in_new_database);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $db = session($node);
my $file = PostgreSQL::Test::Utils::tempdir() . '/dump';

$db->query(
	q{CREATE ROLE boss; CREATE ROLE tenant;
	  CREATE ROLE reads IN ROLE pg_read_all_data;
	  CREATE ROLE backup IN ROLE pg_read_all_data BYPASSRLS}
);
my $app = session_in_new_database($node, 'app', 'OWNER boss');

sub dump_command
{
	my @options = @_;
	return [ qw(pg_dump --no-sync), "--file=$file", @options ];
}

sub dumped_rows
{
	my @options = @_;

	$node->command_ok(dump_command(@options, 'app'), "pg_dump @options");
	return join "\n", slurp_file($file) =~ /^(\w+\t\{.*)$/mg;
}

sub dump_is_whole
{
	my ($role, $name) = @_;

	is(dumped_rows("--role=$role"), dumped_rows(), $name);
	return;
}

sub dump_fails
{
	my ($options, $error, $name) = @_;

	$node->command_checks_all(dump_command(@{$options}, 'app'), 1, [], [$error], $name);
	return;
}

dump_is_whole('tenant', 'any role can dump an unused store');
$app->query(
	q{SET ROLE boss;
	  CREATE TABLE items (id int PRIMARY KEY);
	  SELECT track('items', '/items/'), grant_prefix('tenant', '/app/', 'write');
	  INSERT INTO items VALUES (1);
	  SET ROLE tenant;
	  SELECT put('/app/a', 'x', lease_grant('1 hour'));
	  RESET ROLE}
);
like(dumped_rows(), qr{^history\t.*/app/a,x}m, 'a dump shows text as it is');
dump_is_whole('boss', "the database's owner gets a whole dump");
dump_is_whole('backup', 'so does pg_read_all_data with BYPASSRLS');
dump_fails(
	[qw(--role=reads --enable-row-security)],
	qr{permission denied to read keys at "/app/a"},
	'without it, an error'
);

$app->query(q{SET ROLE boss; SELECT grant_prefix('reads', '/app/', 'read'); RESET ROLE});
dump_fails(
	[qw(--role=reads)],
	qr/permission denied to dump the granted_leases/,
	"others' leases are named"
);

$app->query(
	q{CREATE TABLE private (id int PRIMARY KEY, secret text);
	  GRANT SELECT (id) ON private TO boss;
	  SELECT track('private', '/private/');
	  INSERT INTO private VALUES (1, 'hunter2')}
);
dump_fails(
	[qw(--role=boss --exclude-table=private)],
	qr/rows of table "private"/,
	'a closed table is named'
);
$app->query('DROP TABLE private');
dump_fails([qw(--role=boss)], qr{history of prefix "/private/"}, '... and so is its history');

my $patient = session($node, 'app');
$patient->query('SET ROLE boss; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT');
$app->query(q{SELECT put('/tick', ''); SELECT delete('/tick'); SELECT compact(revision())});
$app->await(q{SELECT NOT EXISTS (SELECT FROM dump_rows() WHERE fields[1] = '/private/')});
is($patient->outcome('SELECT dump_rows()'),
	'40001', 'an old snapshot does not outlast the rights on it');
$patient->query('ROLLBACK');
dump_is_whole('boss', 'once that is compacted, the owner can dump again');

# Bytes

my $copies = 0;

sub copy_of
{
	my ($source, $encoding, @options) = @_;
	my $name = 'copy' . ++$copies;

	$db->query("CREATE DATABASE $name TEMPLATE template0 ENCODING $encoding LOCALE 'C'");
	$node->command_ok(dump_command(@options, $source), "pg_dump @options $source");
	$node->command_ok([ qw(psql -Xq -v ON_ERROR_STOP=1), "--file=$file", $name ],
		"restore as $encoding");
	return session($node, $name, client_encoding => 'UTF8');
}

my $BYTES = q{SELECT key, md5(value), lease FROM range_bytes(); SELECT lease_keys_bytes(7)};
$app->query(
	q{SELECT lease_grant('1 hour', 7);
	  SELECT put_bytes(b || 'k', b, 7)
	  FROM (SELECT set_byte('\x00', 0, i) FROM generate_series(0, 255) i
	        UNION ALL SELECT convert_to(t, 'UTF8')
	        FROM unnest(ARRAY['', 'NULL', '\x41', '\101', '\\\\', ' {"a", b} ', E'\r\n.', U&'\20AC']) t) AS all_bytes (b)}
);
is(copy_of('app', 'UTF8', @{$_})->query($BYTES), $app->query($BYTES), "any bytes survive: @{$_}")
  for [], ['--inserts'], ['--encoding=LATIN9'];

my $latin =
  session_in_new_database($node, 'latin', q{TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'});
$latin->query(
	q{CREATE TABLE words (word text PRIMARY KEY);
	  SELECT track('words', '/w/'), put(U&'/t/\00E9', U&'\00FC');
	  SELECT put_bytes('\x00e9', '\x08e9ff'), put_bytes('\x01', '\xc3a9');
	  INSERT INTO words VALUES (U&'\00E9')}
);
my $cursor = $latin->query('SELECT revision()');
my $moved = copy_of('latin', 'UTF8');
is($moved->query(q{SELECT value = U&'\00FC' FROM get(U&'/t/\00E9')}),
	't', 'text follows into another encoding');
is($moved->query(qq{SELECT * FROM verify(); SELECT type FROM watch('/w/', $cursor)}),
	'progress', "... as do a table's keys, with no event");
is(
	$moved->query(q{SELECT key, value FROM range_bytes(to_key => '\x02')}),
	"\\x00e9|\\x08e9ff\n\\x01|\\xc3a9",
	'other bytes stay'
);

stop_ok($node);

done_testing();
