# The command: connecting, get, put, del, compact, track, status and import.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use MIME::Base64;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = serve();
my $exports = 'test/client/exports';

subtest 'put and get' => sub {
	succeeds([qw(put /k/a old)], "OK\n");
	my $first = sql('SELECT revision()');
	succeeds([qw(put /k/a 1)], "OK\n");
	my $second = sql('SELECT revision()');
	succeeds([ qw(put /k/b), \"two\nlines\n" ], "OK\n", 'a value from standard input');
	succeeds([ qw(put /k/c), \'' ], "OK\n", 'an empty one');
	succeeds([qw(put -- /l -5)], "OK\n");

	succeeds([qw(get /k/a)], "/k/a\n1\n");
	succeeds([qw(get /k/)], '');
	succeeds([qw(get /k/ --prefix)], "/k/a\n1\n/k/b\ntwo\nlines\n\n/k/c\n\n");
	succeeds([qw(get --prefix /k/ --limit 2 --keys-only)], "/k/a\n\n/k/b\n\n");
	succeeds([qw(get /k/a --keys-only)], "/k/a\n\n");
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
	succeeds([qw(del /l --json)], qq({"deleted":1}\n));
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
	fails([ qw(put /k), \"a\0b" ], 1, qr/zero byte at offset 1/, 'a zero byte');
	fails([ qw(put /k), \"\xff" ], 1, qr/22021/, 'bytes that are not UTF-8');
	fails([ 'put', '', 'v' ], 1, qr/22023/, 'an empty key');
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
	fails([qw(get a b --prefix)], 2, qr/RANGE_END cannot/);
	fails([qw(get a --keys-only --count-only)], 2, qr/cannot be used together/);
	fails([qw(put a -5)], 2, qr/goes after --/);
	succeeds([qw(--version)], "etcdwatch 1.0\n");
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

sub imported
{
	my ($prefix) = @_;
	return { map { @$_{qw(key value)} }
		  json_lines((etcdwatch(qw(get --json --prefix), $prefix))[1]) };
}

# etcdctl 3.4.23 wrote the files in $exports.
subtest 'import' => sub {
	succeeds([ 'import', "$exports/plain.json" ], qr/^imported 5, skipped 0,/);
	is_deeply(
		imported('/app/'),
		{
			'/app/color' => 'green',
			'/app/empty' => '',
			"/app/gr\xc3\xb6\xc3\x9fe" => "\xe6\x97\xa5\xe6\x9c\xac\xe8\xaa\x9e \xf0\x9f\x99\x82",
			'/app/json' => '{"port": 8080}',
			'/app/with space' => qq(line one\n"two", {\\three}\n),
		},
		'the keys and values'
	);
	succeeds([ 'import', \slurp_file("$exports/empty.json") ], qr/^imported 0,/, 'no keys');
	fails([ 'import', "$exports/limited.json" ], 1, qr/only 2 of the keys.*--limit/);
	fails([ 'import', "$exports/keys_only.json" ], 1, qr/--keys-only/);
	succeeds([ qw(import --empty-values), "$exports/keys_only.json" ], qr/^imported 5,/);
	fails([ 'import', "$exports/missing.json" ], 1, qr/could not open/);
	fails([ 'import', $exports ], 1, qr/could not read/);

	my %wrong = (
		'' => qr/line 1.*\nExpected the output/,
		"/app/color\ngreen\n" => qr/Expected the output/,
		'{"header":{},"kvs":[{"key":"YQ==","value":"YQ=="}' => qr/end of file/,
		'{"header":{}} {"header":{}}' => qr/end of file expected/,
		'[]' => qr/is not the output/,
		'{"header":{},"KVS":[]}' => qr/is not the output/,
		'{"header":{},"kvs":[{"value":"YQ=="}]}' => qr/entry 1 has no key/,
		'{"header":{},"kvs":[{"key":"YQ==","value":"a b!"}]}' => qr/"a" has a value that is not in/,
	);
	fails([ 'import', \$_ ], 1, $wrong{$_}, "refused: $_") for sort keys %wrong;
};

subtest 'import of binary data and leases' => sub {
	my @import = ('import', "$exports/mixed.json");

	fails([@import], 1, qr{"/mixed/key\\xff" is not UTF-8.*--binary-keys});
	push @import, '--binary-keys=skip';
	fails([@import], 1, qr{"/mixed/latin1" has a value that is not UTF-8.*--binary-values});
	fails([ @import, '--binary-values=skip' ], 1, qr{"/mixed/leased" has a lease.*--leased});
	fails([ @import, '--leased=keep' ], 2, qr/not a choice for --leased/);
	is_deeply(imported('/mixed/'), {}, 'nothing so far');

	my (undef, $out, $err) = etcdwatch(@import, qw(--binary-values=skip --leased=skip --json));
	is($out, qq({"imported":1,"skipped":4,"base64":0,"detached":0}\n), 'skipping');
	is(scalar(() = $err =~ /is skipped/g), 4, 'names each key that it skips');
	is_deeply(imported('/mixed/'), { '/mixed/plain' => 'text' }, 'and imports the rest');

	etcdwatch(@import, qw(--binary-values=base64 --leased=detach));
	is(
		sql(q(SELECT string_agg(value, ' ') FROM range('/mixed/') WHERE lease IS NULL)),
		'Y2Fm6Q== up text azhzAAH/',
		'base64 and detach'
	);
};

subtest 'import is all or nothing' => sub {
	my $file = PostgreSQL::Test::Utils::tempdir() . '/large.json';
	my $entries = join ',',
	  map { sprintf '{"key":"%s","value":"YQ=="}', encode_base64("/large/$_", '') } 1 .. 4500;

	append_to_file($file, qq({"header":{},"kvs":[$entries]}));
	fails(
		[ 'import', \qq({"header":{},"kvs":[$entries,{"key":"L2gveA=="}]}) ],
		1,
		qr/nothing was imported/,
		'the last key is under a tracked table'
	);
	is(sql(q(SELECT count(*) FROM range('/large/'))), 0, 'none of the others is there');

	my $import = Process->on_terminal([ qw(etcdwatch import), $file ]);
	like($import->read_until(qr/imported 4500/), qr/sent 2000 of 4500 keys \(44%\)/, 'progress');
	is($import->finish, 0, 'on a terminal');
	is(sql(q(SELECT count(*), count(DISTINCT mod_revision) FROM range('/large/'))),
		'4500|1', 'one revision');
};

done_testing();
