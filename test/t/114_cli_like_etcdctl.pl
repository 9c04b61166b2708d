# The command prints what etcdctl prints on a real etcd. Also the rest of txn.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use JSON::PP;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

serve();

my ($url, $peer) = map { 'http://127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port() } 1, 2;
my $etcd = Process->start(
	[
		qw(etcd --logger=zap --log-level=error --heartbeat-interval=20 --election-timeout=100),
		'--data-dir=' . PostgreSQL::Test::Utils::tempdir() . '/etcd',
		(map { "--$_=$url" } qw(listen-client-urls advertise-client-urls)),
		(map { "--$_=$peer" } qw(listen-peer-urls initial-advertise-peer-urls)),
		"--initial-cluster=default=$peer"
	]
);
my @etcdctl = ('etcdctl', "--endpoints=$url", qw(--dial-timeout=60s --command-timeout=60s));

# Without what depends on the server, and with the names that etcdctl has had since 3.5.
sub comparable
{
	my ($json) = @_;

	$json =~ s/"(?:cluster_id|member_id)":\d+,|,"raft_term":\d+//g;
	$json =~ s/(revision":)\d+/${1}0/g;
	$json =~ s/"Response(Put|Range|Delete)(Range)?"/lc qq("response_$1) . ($2 ? '_range"' : '"')/ge;
	return $json;
}

sub alike
{
	my @arguments = @_;
	my ($input) = map { $$_ } grep { ref } @arguments;
	my @words = grep { !ref } @arguments;
	my ($code, $expected, $err) = run([ @etcdctl, @words ], $input);
	my @ours = etcdwatch(@arguments);

	die "etcdctl @words: $err" if $code != 0;
	return is(comparable("@ours"), comparable("0 $expected "), "@words" =~ s/[^ -~]/?/gr);
}

await('etcd', sub { (run([ @etcdctl, qw(get /) ]))[0] == 0 });

subtest 'put, get and del' => sub {
	my $bytes = join '', map { chr } 0 .. 255;

	alike('put', @$_) for [ "/k/\xff", \$bytes ], [qw(/k/b 2)], [qw(/k/a 3)], [ '/k/c', '' ];
	alike(qw(put --prev-kv), @$_) for [qw(/k/b 1)], [qw(/k/d 4)], [qw(/k/b 5 -w json)];
	alike(qw(put /k/a --ignore-value --prev-kv --hex));
	alike(qw(put /k/b 6 --ignore-lease));

	alike(qw(get --prefix /k/), @$_)
	  for [], [qw(--hex)], [qw(--keys-only)], [qw(--print-value-only)], [qw(-w json)],
	  [qw(-w json --limit 2)], [qw(--write-out=json --keys-only)], [qw(--order descend)],
	  [qw(--sort-by VALUE)], [qw(--sort-by CREATE --order DESCEND --limit 2 -w json)],
	  [qw(--sort-by MODIFY --order ASCEND)];
	alike(qw(get /none -w json));
	alike(qw(get --from-key /k/c));

	alike(qw(del /k/c /k/e --prev-kv));
	alike(qw(del /k/a --prev-kv -w json));
	alike(qw(del /k/a -w json));
};

subtest 'txn' => sub {
	my $script = <<~'TXN';
		version("/t/a") = "0"
		  create("/t/a") < "1"
		mod("/k/b") > "0"
		val("/k/b") != "x y"

		put /t/a "two words\n\x00\377\u00e9\U0001F642\"\\"
		put "/t/\x00" plain"quote
		put --prev-kv -- /k/b -7
		get --prefix /t/

		get /t/a --keys-only
		del --prefix /t/ --prev-kv

		TXN

	alike('txn', @$_, \$script) for [], [], [qw(-w json)], [qw(-w json)], [qw(-i --hex)];
	alike('txn', \"\n\n\n");
};

subtest 'watch' => sub {
	my $theirs = decode_json((run([ @etcdctl, qw(put /w 1 -w json) ]))[1])->{header}{revision};
	my $ours = decode_json((etcdwatch(qw(put /w 1 -w json)))[1])->{header}{revision};

	alike(qw(put /w), \"\0\xff");
	alike(qw(del /w));
	for my $options ([qw(--prev-kv)], [qw(--hex)], [qw(--prev-kv -w json)])
	{
		my @printed = map { $_->read_until(qr/DELETE\n(?s:.*)\n\n|"type":1.*\n/) }
		  background(qw(watch /w --rev), $ours, @$options),
		  Process->start([ @etcdctl, qw(watch /w --rev), $theirs, @$options ]);

		# etcd gathers events in one response as it likes.
		@printed = map {
			[ map { @{ $_->{Events} } } json_lines(comparable($_)) ]
		  } @printed
		  if $options->[-1] eq 'json';
		is_deeply($printed[0], $printed[1], "@$options");
	}
	succeeds([ 'compaction', $ours ], "compacted revision $ours\n");
	is(background(qw(watch /w --rev), $ours)->read_until(qr/1\n/),
		"PUT\n/w\n1\n", 'a watch from the compacted revision');
};

subtest 'an export of etcd, imported' => sub {
	my $export = (run([ @etcdctl, qw(get --prefix / -w json) ]))[1];

	sql(q(SELECT delete_prefix('')));
	succeeds([ 'import', \$export ], qr/^imported 4,/, 'import');
	alike(qw(get --prefix / --hex));
};

subtest 'txn beyond etcdctl' => sub {
	my $lease = sql(q(SELECT lease_grant('1 h')));

	succeeds([ 'txn', \"\xef\xbb\xbf\r\nput /x 'a \\n' --lease $lease" ],
		"SUCCESS\n\nOK\n", 'a mark, CRLF and no final lines');
	my ($result) =
	  json_lines((etcdwatch(qw(txn --json), \qq(lease( "/x" )=$lease\n\nget /x\ndel /x\n)))[1]);
	is_deeply(
		[ !!$result->{succeeded}, $result->{revision}, $result->{responses}[0]{kvs}[0]{value} ],
		[ 1, sql('SELECT revision()'), 'a \n' ], '--json');

	my %wrong = (
		'' => qr/the input ends before/,
		"put /x 1\n\n\n" => qr/line 1: expected a compare/,
		qq(mod("/x") >= "1"\n\n) => qr/line 1: expected a compare/,
		qq(mod("/x") = "one"\n\n) => qr/line 1: "one" is not a decimal/,
		"\nput /x 1\nput /y two words\n" => qr/line 3: unexpected argument "words"/,
		"\nput /x\n" => qr/line 2: put needs a VALUE/,
		qq(\nput /x "open\n) => qr/line 2: a quote is not closed/,
		qq(\nput /x "C:\\dir"\n) => qr/line 2: a backslash/,
		qq(\nput /x "\\) => qr/line 2: a backslash/,
		"\nput /x 1 -d other\n" => qr/line 2: common options/,
		"\nwatch /x\n" => qr/line 2: expected get, put, del/,
		"\nput /x 1\n\n\nput /x 2\n" => qr/line 5: the third empty line/,
		"\nput /x 1\nput /x 2\n" => qr/21000/,
	);
	fails([ 'txn', \$_ ], 1, $wrong{$_}, 'refused: ' . s/\n/ | /gr) for sort keys %wrong;
	succeeds([qw(get /x)], '', 'none of them has written');
	like((run([ qw(bash -c), "yes 'c(\"a\") = 0' | etcdwatch txn" ]))[2], qr/too large/, 'no end');
};

$etcd->signal('TERM')->finish;
done_testing();
