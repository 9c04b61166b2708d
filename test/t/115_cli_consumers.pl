# The command and the example as named consumers, and the newer options of track.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use Test::More;

serve();

sub await_ack
{
	my ($name) = @_;
	my $revision = sql('SELECT revision()');

	return await_sql("count(*) = 1 FROM consumers WHERE name = '$name' AND revision >= $revision");
}

subtest 'watch' => sub {
	my @watch = qw(watch --prefix /a/ /b/ --consumer w);
	my $watch = background(@watch);

	await_ack('w');
	sql(q(SELECT put('/a/1', 'seen')));
	is($watch->read_until(qr/seen\n/), "PUT\n/a/1\nseen\n", 'starts now');
	await_ack('w');
	$watch->signal('KILL')->finish;

	sql(q(SELECT put('/b/1', 'missed')));
	my $good = sql('SELECT revision()');
	sql(q(SELECT put('/b/2', 'poison'), put('/c', 'other')));
	sql('SELECT compact(revision())');
	my ($code, $out) = etcdwatch(@watch, qw(-- sh -c), '[ $ETCDWATCH_VALUE != poison ] || exit 42');
	is("$code $out", "42 PUT\n/b/1\nmissed\nPUT\n/b/2\npoison\n", 'resumes, through a compaction');
	await_sql("revision = $good FROM consumers");
	is(background(@watch)->read_until(qr/poison\n/), "PUT\n/b/2\npoison\n", 'and at what failed');

	fails([qw(watch --prefix /a/ --consumer w)], 1, qr/other prefixes/);
	fails([qw(watch /a --consumer w)], 2, qr/needs --prefix/);
	succeeds([qw(consumer list --json)], qr/^\{"name":"w",.*"lag":[\d.]+,/);
	succeeds([qw(consumer drop w)], "OK\n");
	succeeds([qw(consumer list)], '');
};

subtest 'track' => sub {
	sql(
		q(CREATE TABLE authors (id int PRIMARY KEY, name text, secret text);
		CREATE TABLE books (id int PRIMARY KEY, title text);
		INSERT INTO authors VALUES (1, 'Herman Melville', 'hidden');
		INSERT INTO books VALUES (1, 'Typee'))
	);
	succeeds([qw(track authors --exclude-columns secret)], "/public/authors/\n");
	like(
		join(' ', etcdwatch(qw(track books --concurrently))),
		qr{^0 /public/books/\n .*100% done}s,
		'--concurrently, with progress'
	);
	succeeds([qw(get --prefix /public/ --print-value-only)],
		qq({"id": 1, "name": "Herman Melville"}\n{"id": 1, "title": "Typee"}\n));
};

subtest 'search_index.py' => sub {
	my @indexer = qw(/usr/bin/python3 examples/search_index.py authors books);
	my $differences = q(SELECT count(*) FROM search_index FULL JOIN range('/public/') USING (key)
		WHERE words IS DISTINCT FROM to_tsvector('english', value::jsonb));
	sql('CREATE TABLE drafts (id int PRIMARY KEY)');
	like((run([ @indexer, 'drafts' ]))[2], qr/not tracked/, 'ends if a table is not tracked');

	my $indexer = Process->start(\@indexer);
	is($indexer->read_until(qr/\n/), "loaded\n", 'begins with a load');
	is(sql($differences), 0, 'of both tables');

	sql(q(INSERT INTO books SELECT i, 'Volume ' || i FROM generate_series(2, 2500) i));
	$indexer->read_until(qr/applied/);
	$indexer->signal('KILL')->finish;
	sql(q(DELETE FROM books WHERE id = 1; UPDATE authors SET name = 'Ishmael'));
	sql('SELECT compact(revision())');

	$indexer = Process->start(\@indexer);
	await_ack('search_index');
	is(sql($differences), 0, 'goes on after a kill and a compaction');
	is($indexer->signal('INT')->finish, 0, 'Ctrl-C');
	unlike($indexer->{out}, qr/loaded/, 'without another load');
};

done_testing();
