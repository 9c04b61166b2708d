# The command: connecting, get, put, del, compact, track, status and health.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use IO::Socket::INET;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = serve();

subtest 'put and get' => sub {
	succeeds([qw(put /k/a old)], "OK\n");
	my $first = sql('SELECT revision()');
	succeeds([qw(put /k/a 1)], "OK\n");
	my $second = sql('SELECT revision()');
	succeeds([ qw(put /k/b), \"two\nlines\n" ], "OK\n", 'a value from standard input');
	fails([ qw(put /k/a), \'' ], 1, qr/standard input is empty/, 'which a failure left empty');
	succeeds([ qw(put /k/c), '' ], "OK\n", 'an empty value');
	succeeds([qw(put -- /l -5)], "OK\n");

	succeeds([qw(get /k/a)], "/k/a\n1\n");
	succeeds([qw(get /k/)], '');
	succeeds([qw(get /k/ --prefix)], "/k/a\n1\n/k/b\ntwo\nlines\n\n/k/c\n\n");
	succeeds([qw(get --prefix /k/ --limit 2 --keys-only)], "/k/a\n\n/k/b\n\n");
	succeeds([qw(get /k/a --keys-only)], "/k/a\n\n");
	succeeds([qw(get --prefix /l /k/a /k/a --print-value-only)], "1\n-5\n");
	succeeds([qw(get /k/a /k/b)], "/k/a\n1\n");
	succeeds([qw(get --from-key /k/c --print-value-only)], "\n-5\n");
	succeeds([qw(get --prefix /k/ --count-only --limit 1)], "3\n");
	succeeds([qw(get /k/ --count-only --json)], qq({"count":0}\n));
	succeeds([ qw(get /k/a --rev), $first ], "/k/a\nold\n");
	succeeds([ qw(get /k/ --prefix --rev), $first ], "/k/a\nold\n");
	succeeds([ qw(get /k/ --prefix --count-only --rev), $first ], "1\n");
	succeeds(
		[ qw(get --json --prefix), '', qw(--limit 1) ],
		qq({"key":"/k/a","value":"1","create_revision":$first,"mod_revision":$second,)
		  . qq("version":2,"lease":null}\n)
	);

	succeeds([ 'compact', $second ], "compacted revision $second\n");
	fails([ qw(get /k/a --rev), $first ], 4, qr/WL001/);
	fails([qw(get /k/a --rev 9007199254740991)], 5, qr/WL002/);
	fails([qw(compact 9007199254740991)], 5, qr/WL002/);
};

subtest 'del' => sub {
	succeeds([qw(del /k/)], "0\n");
	succeeds([qw(del /l --json)], qr/^\{"deleted":1,"revision":\d+\}\n\z/);
	succeeds([ qw(del /k/a), '' ], "0\n", 'an empty RANGE_END is before every key');
	succeeds([qw(del /k/a /k/b)], "1\n");
	succeeds([qw(del --prefix /k/)], "2\n");
	is(sql('SELECT count(*) FROM range()'), 0, 'nothing is left');
};

subtest 'text stays text' => sub {
	my $text = qq(/\xc3\xa9'"; \\ \$1 \t\x01\n\xf0\x9f\x99\x82);
	local $ENV{PGCLIENTENCODING} = 'LATIN1';

	succeeds([ 'put', $text, $text ], "OK\n", 'put');
	my ($entry) = json_lines((etcdwatch('get', '--json', $text))[1]);
	is_deeply([ @$entry{qw(key value)} ], [ $text, $text ], 'get');
	succeeds([ 'del', $text ], "1\n", 'del');
	fails([ 'put', '', 'v' ], 1, qr/22023/, 'an empty key');
};

subtest 'a database in another encoding' => sub {
	my @there = qw(-d latin);

	sql(q(CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0));
	$node->safe_psql('latin', 'CREATE EXTENSION etcdwatch');
	succeeds([ @there, 'put', "/\xc3\xa9", "\xc3\xbc" ], "OK\n", 'put');
	is($node->safe_psql('latin', 'SELECT length(key || value) FROM etcdwatch.range()'),
		3, 'converts');
	succeeds([ @there, qw(get --prefix /) ], "/\xc3\xa9\n\xc3\xbc\n", 'get converts back');
	succeeds([ @there, qw(put --if-absent /a 1) ], "OK\n", 'a request in ASCII');
	fails([ @there, qw(put --if-absent), "/\xc3\xa9", 1 ], 1, qr/only ASCII/, 'and in more');
};

subtest 'bytes' => sub {
	succeeds([ 'put', "/b/\xff", \"a\0b" ], "OK\n", 'put');
	succeeds([ qw(put /b/text), "\xc3\xa9" ], "OK\n", 'and text');
	succeeds([qw(get --prefix /b/)], "/b/text\n\xc3\xa9\n/b/\xff\na\0b\n");
	my ($text, $bytes) = json_lines((etcdwatch(qw(get --prefix /b/ --json)))[1]);
	is_deeply(
		[ map { [ @$_{qw(key value key_base64 value_base64)} ] } $text, $bytes ],
		[ [ '/b/text', "\xc3\xa9", undef, undef ], [ undef, undef, 'L2Iv/w==', 'YQBi' ] ],
		'--json marks what it encodes'
	);

	sql(q(SELECT put_bytes('/b/\000', '', lease_grant('1 h', -7))));
	succeeds([qw(lease timetolive --keys --json -- -7)], qr/\n\{"key_base64":"L2IvAA=="\}\n\z/);
	succeeds([qw(del --prefix /b/)], "3\n");

	like(
		join(' ', run([ qw(bash -c), 'yes | etcdwatch put /b/endless' ])),
		qr/^1  etcdwatch: the value is too large/,
		'an endless value is refused at the limit'
	);
};

subtest 'compare and swap' => sub {
	my ($put) = json_lines((etcdwatch(qw(put /s 1 --if-absent --json)))[1]);
	my $first = sql(q(SELECT mod_revision FROM get('/s')));

	is_deeply($put, { key => '/s', revision => $first }, '--json gives the revision');
	fails([qw(put /s 2 --if-absent)], 9, qr/exists with mod_revision $first/);
	succeeds([ qw(put /s 2 --prev-kv --if-mod-revision), $first ], "OK\n/s\n1\n");
	fails([ @$_, '--if-mod-revision', $first ], 9, qr/exists with/)
	  for [qw(put /s 3)], [qw(del /s)];

	my $second = sql(q(SELECT mod_revision FROM get('/s') WHERE value = '2'));
	succeeds([ qw(del /s --if-mod-revision), $second ], "1\n");
	fails([ qw(del /s --if-mod-revision), $second ], 9, qr/does not exist/);
	fails([qw(del /s --prefix --if-mod-revision 1)], 2, qr/takes one key/);
	fails([qw(put /s 1 --if-absent --if-mod-revision 1)], 2, qr/cannot be used together/);
};

subtest 'health and --command-timeout' => sub {
	my $revision = sql('SELECT revision()');
	my $holder = Process->start([qw(psql -XAtq)]);

	succeeds([qw(health)], "healthy: primary at revision $revision\n");
	succeeds([qw(health --json --command-timeout 1h)],
		qq({"health":true,"revision":$revision,"standby":false}\n));
	fails([qw(health -d template1)], 1, qr/CREATE EXTENSION/);

	$holder->type("BEGIN; SELECT etcdwatch.put('/held', 'open'), 'held';\n");
	$holder->read_until(qr/held/);
	fails([qw(put /held late --command-timeout 300ms)], 3, qr/no answer in time/);
	await_sql(q(count(*) = 0 FROM pg_stat_activity WHERE application_name = 'etcdwatch'));
	$holder->type("ROLLBACK;\n\\q\n");
	$holder->finish;
	succeeds([qw(get /held)], '', 'the write was cancelled');
};

subtest 'a service file overrides our defaults' => sub {
	my $file = PostgreSQL::Test::Utils::tempdir() . '/services';
	my $silent = IO::Socket::INET->new(Listen => 5, LocalAddr => '127.0.0.1') or die "listen: $!";
	local $ENV{PGSERVICEFILE} = $file;

	append_to_file($file,
		"[patient]\nconnect_timeout=0\nhost=127.0.0.1\nport=@{[ $silent->sockport ]}\n");
	my $named = background(qw(get /k -d service=patient));
	my $implied = Process->start([qw(env PGSERVICE=patient etcdwatch get /k)]);
	my @connections = map { scalar $silent->accept } 1 .. 2;

	# One that starts later gives up after the default, and the two are still waiting then.
	fails([ qw(get /k -h 127.0.0.1 -p), $silent->sockport ], 3, qr/timeout expired/, 'the default');
	is($_->signal('TERM')->finish, 143, 'the file') for $named, $implied;
};

subtest 'the command line' => sub {
	fails([], 2, qr/no command/);
	fails([qw(gett /k)], 2, qr/unknown command "gett"/);
	fails([qw(lease)], 2, qr/no lease command/);
	fails([qw(lease renew)], 2, qr/unknown command "lease renew"/);
	fails([qw(get)], 2, qr/too few arguments.*\nTry "etcdwatch get --help"/);
	fails([qw(get a b c)], 2, qr/unexpected argument "c"/);
	fails([qw(get a --lease 1)], 2, qr/unknown option "--lease"/);
	fails([qw(get a --rev)], 2, qr/needs a value/);
	fails([qw(get a --prefix=b)], 2, qr/takes no value/);
	fails([ qw(get a --rev), $_ ], 2, qr/--rev must be/) for qw(-1 1x 99999999999999999999), '';
	fails([qw(del a b --prefix)], 2, qr/RANGE_END cannot/);
	fails([qw(get a --keys-only --count-only)], 2, qr/cannot be used together/);
	fails([qw(put a -5)], 2, qr/goes after --/);
	succeeds([qw(--version)], "etcdwatch 1.1\n");
};

subtest 'connections' => sub {
	my ($host, $port) = ($node->host, $node->port);
	my $nowhere = PostgreSQL::Test::Utils::tempdir_short();

	sql('CREATE ROLE stranger LOGIN');
	local @ENV{qw(PGHOST PGPORT PGDATABASE)} = ($nowhere, 1, 'template1');
	succeeds([ '-h', $host, '-p', $port, qw(-d postgres get /k) ], '', 'options');
	succeeds([ qw(get /k -d), "host=$host port=$port dbname=postgres" ], '', 'a string');
	succeeds([ qw(get /k), "--dbname=postgresql:///postgres?host=$host&port=$port" ], '', 'a URI');
	fails([ $_, '/k' ], 3, qr/\Q$nowhere/) for qw(get watch mirror lock);

	local @ENV{qw(PGHOST PGPORT)} = ($host, $port);
	fails([ $_, '/k' ], 1, qr/CREATE EXTENSION etcdwatch/) for qw(get watch lock);
	fails([qw(-d postgres -U stranger get /k)], 1, qr/42501/);
};

subtest 'output that fails' => sub {
	sql(q(SELECT put('/many/' || i, repeat('x', 100)) FROM generate_series(1, 12000) i));
	is((etcdwatch(qw(get --prefix /many/)))[1] =~ tr/\n//, 24000, 'every page is printed');
	is_deeply(
		[ run([ qw(bash -o pipefail -c), 'etcdwatch get --prefix /many/ | head -n 1' ]) ],
		[ 0, "/many/1\n", '' ],
		'a closed pipe ends it quietly'
	);
	like(
		join(' ', run([ qw(bash -c), "etcdwatch get /many/1 $_" ])),
		qr/^1  etcdwatch: could not write the output/,
		"$_ is an error"
	) for '>/dev/full', '>&-';
};

subtest 'a get, a put or a del is one round trip' => sub {
	local $ENV{PGOPTIONS} = '-c log_statement=all -c client_min_messages=log';

	for my $command (
		'put /trip 1',
		'put /trip 2 --json',
		'get /trip',
		'get /trip --prefix',
		'get /trip --count-only',
		'del /trip',
		'del /trip --prefix'
	  )
	{
		my $statements = () = (etcdwatch(split ' ', $command))[2] =~ /^LOG: /mg;
		is($statements, 1, $command);
	}
};

subtest 'track, untrack and status' => sub {
	sql(
		q(CREATE TABLE "Host" (id int PRIMARY KEY, name text NOT NULL UNIQUE, "a b" int, l bigint);
		INSERT INTO "Host" VALUES (1, 'web', 2, NULL))
	);
	succeeds([qw(track "Host")], "/public/Host/\n");
	succeeds([qw(get --keys-only --prefix /public/)], "/public/Host/1\n\n");
	succeeds([qw(untrack "Host")], "OK\n");
	succeeds([qw(get --prefix /public/)], '');
	succeeds(
		[
			qw(track "Host" --json --prefix /h/ --key-columns name --lease-column l --columns),
			'id,a b'
		],
		qq({"prefix":"/h/"}\n)
	);
	succeeds([qw(get --prefix /h/)], qq(/h/web\n{"id": 1, "a b": 2}\n));
	is(sql('SELECT lease_column FROM tracked'), 'l', 'the lease column');
	fails([qw(track missing)], 1, qr/"missing" does not exist/);

	my $revision = sql('SELECT revision()');
	succeeds([qw(status)], qr/^revision: $revision\n/m);
	succeeds([qw(status --json)], qr/\A\{"revision":$revision,.*"last_error":null,.*\}\n\z/);
};

done_testing();
