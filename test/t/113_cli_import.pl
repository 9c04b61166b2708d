# The command: import. etcdctl 3.4.23 wrote the files in test/client/exports.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use Encode qw(encode);
use MIME::Base64;
use PostgreSQL::Test::Utils;
use Test::More;

serve();

my $exports = 'test/client/exports';
my ($plain, $mixed) = map { slurp_file("$exports/$_.json") } qw(plain mixed);
my $lease = '2753848733486702095';

sub stored
{
	return sql(q(SELECT encode(key, 'escape'), encode(value, 'escape'), lease FROM range_bytes()));
}

sub clear
{
	return sql(q(SELECT lease_revoke(id) FROM leases; SELECT delete_prefix('')));
}

sub entry
{
	my ($key, $rest) = @_;
	return sprintf '{"key":"%s",%s}', encode_base64($key, ''), $rest // '"value":"YQ=="';
}

sub export_of
{
	my @entries = @_;
	return '{"header":{},"kvs":[' . join(',', @entries) . ']}';
}

subtest 'text' => sub {
	succeeds([ 'import', "$exports/plain.json" ], qr/^imported 5, skipped 0,/);
	is_deeply(
		{ map { @$_{qw(key value)} } json_lines((etcdwatch(qw(get --json --prefix /)))[1]) },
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
	succeeds([ qw(import --empty-values), "$exports/keys_only.json" ], qr/^imported 5,/);
	clear();
};

subtest 'what is no whole export' => sub {
	fails([ 'import', "$exports/limited.json" ], 1, qr/only 2 of the keys.*--limit/);
	fails([ 'import', "$exports/keys_only.json" ], 1, qr/--keys-only/);
	fails([ 'import', "$exports/missing.json" ], 1, qr/could not open/);
	fails([ 'import', $exports ], 1, qr/could not read/);

	my %wrong = (
		'' => qr/line 1.*\nExpected the output/,
		"/app/color\ngreen\n" => qr/Expected the output/,
		'{"header":{},"kvs":[{"key":"YQ==","value":"YQ=="}' => qr/end of file/,
		qq({"header":{}}\n\n{"header":) => qr/line 3.*end of file/,
		'[]' => qr/Expected the output/,
		'{"header":{},"KVS":[]}' => qr/is not the output/,
		'{"header":{},"kvs":[],"kvs":[]}' => qr/"kvs" twice/,
		'{"key":"YQ==","value":"YQ=="}' => qr/is not the output/,
		'{"type":"put","key":"a","value":"1","lease":null}' => qr/is not the output/,
		'{"key":"a","value":null,"lease":null}' => qr/--keys-only/,
		export_of('{"value":"YQ=="}') => qr/entry 1 has no key/,
		export_of(entry('a', '"value":"a b!"')) => qr/"a" has a value that is not in/,
		export_of(entry('a', '"lease":2.7e18')) => qr/"a" has a lease that is not a whole/,
	);
	fails([ 'import', \$_ ], 1, $wrong{$_}, "refused: $_") for sort keys %wrong;
	fails([ 'import', \encode('UTF-16LE', $plain) ], 1, qr/needs a byte-order mark/, 'bare UTF-16');
	is(stored(), '', 'nothing was stored');
};

subtest 'binary data and leases' => sub {
	my @import = ('import', "$exports/mixed.json");

	succeeds([ @import, qw(--lease-ttl 1h) ], qr/^imported 5,.*\ngranted 1 lease for 3600s/);
	is(stored() . "\n", <<~"ROWS", 'all of it');
		/mixed/key\\377|v|
		/mixed/latin1|caf\\351|
		/mixed/leased|up|$lease
		/mixed/plain|text|
		/mixed/protobuf|k8s\\000\x01\\377|
		ROWS
	succeeds([ qw(lease keep-alive --once), $lease ], qr/TTL\(3600\)/, 'the holder renews');
	succeeds([ @import, '--json' ], qr/"imported":5,.*"leases":0/, 'again, with the lease there');
	clear();

	fails([ @import, '--binary-keys=refuse' ], 1, qr{"/mixed/key\\xff" is not UTF-8});
	fails([ @import, '--binary-values=refuse' ], 1, qr{"/mixed/latin1" has a value that is not});
	fails([ @import, '--leased=refuse' ], 1, qr{"/mixed/leased" has a lease});
	fails([ @import, '--leased=keep' ], 2, qr/not a choice for --leased/);

	push @import, '--binary-keys=skip';
	my (undef, $out, $err) = etcdwatch(@import, qw(--binary-values=skip --leased=skip --json));
	is($out, qq({"imported":1,"skipped":4,"base64":0,"detached":0,"leases":0}\n), 'skipping');
	is(scalar(() = $err =~ /is skipped/g), 4, 'names each key that it skips');
	is(stored(), '/mixed/plain|text|', 'and imports the rest');

	etcdwatch(@import, qw(--binary-values=base64 --leased=detach));
	is(
		sql(q(SELECT string_agg(value, ' ') FROM range('/mixed/') WHERE lease IS NULL)),
		'Y2Fm6Q== up text azhzAAH/',
		'base64 and detach'
	);
	clear();
};

subtest 'files as they are saved' => sub {
	etcdwatch('import', \$_) for $plain, $mixed;
	my $expected = stored();
	my $own = (etcdwatch(qw(get --json --prefix /)))[1];
	my $wide = "\x{feff}" . Encode::decode('UTF-8', $own =~ s/\n/\r\n/gr);
	my %files = (
		'appended' => $plain . $mixed,
		'in an array' => "[$plain,$mixed]",
		'overlapping' => export_of(entry('/app/color')) . $plain . $mixed,
		'each with a mark' => "\xef\xbb\xbf$plain\xef\xbb\xbf$mixed",
		'indented' => ($plain . $mixed) =~ s/([,\[{])/$1\r\n\t/gr,
		'numbers as strings' => ($plain . $mixed) =~ s/:(\d+)/:"$1"/gr,
		'our own --json' => $own,
		'our own -w json' => (etcdwatch(qw(get -w json --prefix /)))[1],
		map { $_ => encode($_, $wide) } qw(UTF-16LE UTF-16BE),
	);

	for my $name (sort keys %files)
	{
		clear();
		my ($code, undef, $err) = etcdwatch('import', \$files{$name});
		is("$code $err" . stored(), "0 $expected", $name);
	}
	clear();
};

subtest 'a value beyond the limit' => sub {
	my $start = q(printf '{"header":{},"kvs":[{"key":"YQ==","value":"'; );
	my $letters = q(tr '\0' A </dev/zero);

	like(
		join(' ', run([ qw(bash -c), "{ $start $letters; } | etcdwatch import" ])),
		qr/^1  etcdwatch: key "a" has a value that is too large/,
		'is refused before its end'
	);
	like(
		join(' ', run([ qw(bash -c), qq({ printf '{"header":['; yes 1,; } | etcdwatch import) ])),
		qr/^1  etcdwatch: .*too many parts/,
		'and so is endless syntax'
	);
	my $rest = q("},{"key":"Yg==","value":"!"}]});
	like(
		(
			run(
				[
					qw(bash -c),
					"{ $start $letters | head -c 90M; echo '$rest'; } | etcdwatch import --dry-run"
				]
			)
		)[2],
		qr/"a" has a value that is too large.*"b" has a value that is not in base64/s,
		'a dry run reads on'
	);
};

subtest 'a dry run' => sub {
	sql(
		q(CREATE TABLE t (id int PRIMARY KEY); SELECT track('t', '/t/');
		CREATE ROLE mover LOGIN; SELECT grant_prefix('mover', '/m/', 'write');
		SELECT try_lock('/m/lock', lease_grant('1 h', 5)))
	);
	my $before = sql('SELECT revision()');
	my $export = export_of(
		(map { entry($_) } '/m/fine', '/m/lock', '/t/1', '/other', '/m/' . 'k' x 2000),
		entry('/m/garbled', '"value":"?"'),
		map { entry("/m/leased$_", qq("lease":$_)) } 5, 6
	);
	my ($code, $out, $err) = etcdwatch(qw(import --dry-run -U mover), \$export);

	is("$code $out", '1 ', 'fails');
	is_deeply(
		[ sort $err =~ /^etcdwatch: key "(\S{1,11})/mg ],
		[qw(/m/garbled" /m/kkkkkkkk /m/leased5" /m/lock" /other" /t/1")],
		'and names each key that has a problem'
	);
	like($err, qr/found 6 problems\n\z/, 'and their number');
	succeeds(
		[ qw(import --dry-run), \$mixed ],
		qr/^would import 5,.*\nwould grant 1 lease/,
		'a good one'
	);
	is(sql('SELECT revision(), count(*) FROM leases'), "$before|1", 'neither changes anything');
};

subtest 'all or nothing' => sub {
	my $file = PostgreSQL::Test::Utils::tempdir() . '/large.json';
	my @entries = map { entry("/large/$_") } 1 .. 4500;

	append_to_file($file, export_of(@entries));
	fails(
		[ 'import', \($mixed . export_of(@entries, entry('/t/1'))) ],
		1,
		qr/nothing was imported/,
		'the last key is under a tracked table'
	);
	is(
		sql(
			qq(SELECT count(*) FROM range('/large/') UNION SELECT count(*) FROM leases WHERE id = $lease)
		),
		0,
		'no other key is there, and no lease'
	);

	my $import = Process->on_terminal([ qw(etcdwatch import), $file ]);
	like($import->read_until(qr/imported 4500/), qr/sent 2000 keys/, 'progress');
	is($import->finish, 0, 'on a terminal');
	is(sql(q(SELECT count(*), count(DISTINCT mod_revision) FROM range('/large/'))),
		'4500|1', 'one revision');
};

done_testing();
