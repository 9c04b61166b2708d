# The command: watch and mirror.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use Test::More;

my $node = serve();

sub change
{
	my ($calls) = @_;
	sql("SELECT $calls");
	return sql('SELECT revision()');
}

sub watchers_are
{
	my ($count) = @_;
	return await_sql(
		"count(*) = $count FROM pg_stat_activity
		WHERE application_name = 'etcdwatch' AND query LIKE '%etcdwatch.watch%'"
	);
}

my $first = change(q(put('/w/a', '1'), put('/w/ab', '1')));
my $second = change(q(put('/w/a', '2')));
my $third = change(q(delete('/w/a')));

subtest 'watch' => sub {
	my $watch = background(qw(watch --prefix /w/));
	watchers_are(1);
	change(q(put('/w/b', 'new'), put('/x', 'other')));
	is($watch->read_until(qr/new\n/), "PUT\n/w/b\nnew\n", 'starts now');
	is($watch->signal('INT')->finish, 130, 'Ctrl-C');

	$watch = background(qw(watch /w/a --prev-kv --rev), $first);
	is(
		$watch->read_until(qr{DELETE\n(.*\n){4}}),
		"PUT\n/w/a\n1\n" . "PUT\n/w/a\n1\n/w/a\n2\n" . "DELETE\n/w/a\n2\n/w/a\n\n",
		'one key, from a revision on, with previous values'
	);

	$watch = background(qw(watch /w/a /w/ab --json --prev-kv --progress-notify --rev), $second);
	is(
		$watch->read_until(qr/(.*\n){3}/),
		qq({"revision":$second,"type":"put","key":"/w/a","value":"2","prev_value":"1",)
		  . qq("create_revision":$first,"version":2,"lease":null}\n)
		  . qq({"revision":$second,"type":"progress"}\n)
		  . qq({"revision":$third,"type":"delete","key":"/w/a","value":null,"prev_value":"2",)
		  . qq("create_revision":null,"version":null,"lease":null}\n),
		'JSON'
	);
};

subtest 'a closed pipe' => sub {
	is_deeply(
		[ run([ qw(bash -o pipefail -c), "etcdwatch $_ | head -n 1" ]) ],
		[ 0, "PUT\n", '' ],
		"ends $_, with no further event"
	) for "watch /w/a --rev $first", 'mirror /w/', 'mirror /w/ -- yes';
};

subtest 'a command for each event' => sub {
	my $key = q(/c/$(exit 9); `id` "'*);
	my $put = change("put(\$k\$$key\$k\$, E'a\\nb'), put('/c/stop', '')");
	change("delete(\$k\$$key\$k\$)");
	my $show = 'print join("|", map { $ENV{"ETCDWATCH_$_"} // "unset" }
		qw(TYPE REVISION KEY VALUE PREV_VALUE)), "|@ARGV\n"';
	local $ENV{ETCDWATCH_VALUE} = 'inherited';

	my $watch =
	  background('watch', $key, '--prev-kv', '--rev', $put, '--', $^X, '-e', $show, '$0 *');
	like($watch->read_until(qr/\$0 \*\n/), qr/^\Qput|$put|$key|a\E\n\Qb|unset|\E/m, 'a put');
	like($watch->read_until(qr/\$0 \*\n/), qr/^delete\|\d+\|\Q$key|unset|a\E\nb\|/m, 'a delete');

	my @watch = (qw(watch /c/stop --rev), $put, '--');
	my ($code, undef, $err) = etcdwatch(@watch, qw(sh -c), 'exit 42');
	is($code, 42, "the command's failure ends the watch");
	like($err, qr{key "/c/stop" of revision $put made "sh" fail with code 42}, 'and says where');
	is((etcdwatch(@watch, './no-such-command'))[0], 127, 'a command that is not there');
	fails([qw(watch /c/ /d/ true)], 2, qr/goes after --/);

	$put = change(q(put('/c/huge', repeat('x', 4000000))));
	($code, undef, $err) = etcdwatch(qw(watch /c/huge --rev), $put, qw(-- true));
	like("$code $err", qr/^126 .*too large for the environment/, 'a value that does not fit');
};

subtest 'bytes and several prefixes' => sub {
	my $put = change(q(put_bytes('/b/\377', 'a\000b'), put('/a/1', 'x'), put('/ab', 'no')));
	my @watch = (qw(watch --prefix /b/ /a/ --rev), $put);

	is(background(@$_)->read_until(qr/b\n/), "PUT\n/a/1\nx\nPUT\n/b/\xff\na\0b\n", "@$_")
	  for \@watch, [qw(mirror /b/ /a/)];
	like(background(@watch, '--json')->read_until(qr/YQBi.*\n/),
		qr{"key_base64":"L2Iv/w==","value_base64":"YQBi"}, 'JSON');

	my $show = 'echo "<$ETCDWATCH_KEY|${ETCDWATCH_VALUE-unset}|${ETCDWATCH_VALUE_BASE64-unset}>"';
	like(
		background(@watch, qw(-- sh -c), $show)->read_until(qr/YQBi>/),
		qr{</a/1\|x\|unset>.*</b/\xff\|unset\|YQBi>}s,
		'a command gets in base64 what a variable cannot hold'
	);
};

subtest 'through a pooler' => sub {
	my ($pooler, $conninfo) = start_pooler();
	my $watch = background(qw(watch /p --long-poll -d), $conninfo);

	await_sql(q(count(*) = 1 FROM watchers WHERE prefix = '/p'));
	succeeds([ qw(put /p 1 -d), $conninfo ], "OK\n", 'put');
	is($watch->read_until(qr/1\n/), "PUT\n/p\n1\n", 'watch');
};

subtest 'compaction and a crash' => sub {
	sql(
		q(CREATE TABLE t (id int PRIMARY KEY, n int); SELECT track('t', '/t/');
		INSERT INTO t SELECT i, 0 FROM generate_series(1, 50) i)
	);
	my $mirror = background(qw(mirror /t/ --json --progress-notify));
	my $watch = background(qw(watch /t/ --prefix --progress-notify));
	my $output = $mirror->read_until(qr/"progress"\}\n/);
	$watch->read_until(qr/progress notify/);

	$_->signal('STOP') for $mirror, $watch;
	crash_and_restart();
	sql('UPDATE t SET n = 1 WHERE id % 2 = 0; DELETE FROM t WHERE id % 3 = 0');
	sql('SELECT compact(revision())');
	sql('INSERT INTO t VALUES (99, 2)');
	$_->signal('CONT') for $mirror, $watch;

	is($watch->finish, 4, 'watch fails');
	like($watch->{err}, qr/retrying in.*WL001/s, 'after it has reconnected');

	my $revision = sql('SELECT revision()');
	my %copy;
	$output .= $mirror->read_until(qr/\{"revision":$revision,"type":"progress"\}\n/);
	$copy{ $_->{key} } = $_->{value} for grep { $_->{key} } json_lines($output);
	is(
		join("\n", map { "$_|$copy{$_}" } grep { defined $copy{$_} } sort keys %copy),
		sql(q(SELECT ('/t/' || id) COLLATE "C", to_jsonb(t) FROM t ORDER BY 1)),
		'mirror ends equal to the table'
	);
};

done_testing();
