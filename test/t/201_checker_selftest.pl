# Each check of test/robustness must fail on a history that is broken on purpose.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $legal = slurp_file('test/robustness/legal.history');
my $folder = PostgreSQL::Test::Utils::tempdir();

# Returns the checker's exit status, each check's verdict, and its error output.
sub judge
{
	my ($history) = @_;
	my $file = "$folder/history";
	my ($output, $errors);

	unlink $file;
	append_to_file($file, $history);
	IPC::Run::run([ 'test/robustness/robustness', 'check', $file ], \undef, \$output, \$errors);
	return ($? >> 8, { $output =~ /^(\S+) +(ok|FAILED) /mg }, $errors);
}

# Each edit is a text that occurs once, or a pattern, and its replacement.
sub edited
{
	my (@edits) = @_;
	my $history = $legal;

	while (my ($old, $new) = splice @edits, 0, 2)
	{
		my $pattern = ref $old ? $old : qr/\Q$old\E/;
		my $count = $history =~ s/$pattern/$new/g;

		BAIL_OUT("'$old' occurs $count times") if !$count || ($count > 1 && !ref $old);
	}
	return $history;
}

sub line_with
{
	my ($text) = @_;
	return qr/^.*\Q$text\E.*\n/m;
}

my %proved;

# The first check named is the one on trial. Any others must fail with it, and no more.
sub breaks
{
	my ($checks, $fault, @edits) = @_;
	my ($status, $verdicts) = judge(edited(@edits));
	my @failed = grep { $verdicts->{$_} eq 'FAILED' } sort keys %$verdicts;
	my @names = split q{ }, $checks;

	$proved{ $names[0] } = 1;
	return is_deeply([ $status, @failed ], [ 1, sort @names ], "$names[0]: $fault");
}

my ($status, $verdicts) = judge($legal);
is($status, 0, 'the legal history passes');

breaks('errors', 'an unexplained error', 'outcome=failed' => 'outcome=error');
breaks('errors', 'WL001 from a write', 'outcome=failed' => 'outcome=WL001');

breaks('transactions', 'a failed write shows', 'end=72 outcome=unknown' => 'end=72 outcome=failed');
breaks('transactions', 'nobody wrote the value', "/kv/05 value=8\n" => "/kv/05 value=99\n");
breaks('transactions', 'half a transaction', "value=8\n" => "value=8\n  put key=/kv/06 value=99\n");
breaks('transactions', 'an undone step shows', "  put key=/kv/01 value=2\n" => q{});
breaks('transactions', 'a put drops its lease', "/kv/05 value=8\n" => "/kv/05 value=8 lease=7\n");
breaks(
	'transactions', 'one transaction has two revisions',
	qr/^write era=2 start=117.*\n.*\n.*\n/m => q{},
	"value=8\n" => "value=8\n  put key=/receipt/00 value=13\n"
);

breaks(
	'commit-order',
	'a revision below a known one',
	'# The crash leaves' => "revision standby=1 start=66 end=67 revision=104\n#"
);

breaks('compares', 'a stale swap wins', 'same key=/kv/00 revision=101' => 'same key=/kv/00');
breaks(
	'compares',
	'a fresh swap loses',
	'differs key=/kv/00 revision=101' => 'differs key=/kv/00 revision=102'
);
breaks('compares', 'delete finds what is absent', 'exists key=/kv/01' => 'exists key=/kv/02');
breaks('compares', 'delete misses a key', 'absent key=/kv/04' => 'absent key=/kv/00');

breaks('durability', 'an acknowledged write is lost', 'end=73 outcome=unknown' => 'end=73');
breaks('durability', 'a flushed write is lost', 'end=286' => 'end=286 flushed=1');
breaks('durability', 'it is lost unseen', 'end=292' => 'end=292 flushed=1');
breaks('durability', 'a crash loses what only a failover may', 'ending=failover' => 'ending=crash');
breaks(
	'durability',
	'a write is dropped long before the crash',
	"start=150 end=151 lease=7\n" =>
	  "start=150 end=151 lease=7\nwrite era=2 start=152 end=153\n  put key=/kv/15 value=99\n"
);

breaks(
	'errors',
	'a lone request is busy',
	'batch=5 follows=403 outcome=busy' => 'batch=1 outcome=busy'
);
breaks(
	'transactions',
	'a phantom survives a range delete',
	'clear key=/bin/09' => 'clear key=/bin/08'
);
breaks(
	'transactions',
	'a request that failed deletes',
	'batch=1 outcome=unknown' => 'batch=1 outcome=failed'
);
breaks(
	'transactions',
	'a delete of a prefix misses a key',
	"/bin/09 value=25\n" => "/bin/09 value=25\n  delete key=/kv/00\n"
);
breaks(
	'own-revision',
	'a writer is told another revision',
	'end=414 revision=404' => 'end=414 revision=403'
);
breaks(
	'request-answers',
	'an empty prefix is found full',
	'last=/bin/03 field=create # not empty' => 'last=/bin/01 field=create'
);
breaks('request-answers', 'a full prefix is found empty', 'answer # lost' => 'answer flag=1');
breaks('request-answers', 'a nested read misses its own put', line_with('# its own put') => q{});
breaks(
	'request-answers',
	'a read before the put has its revision',
	'revision=400 # before' => 'revision=402 #'
);
breaks('request-answers', 'a wrong previous entry', 'version=1 # cleared' => 'version=2');
breaks('request-answers', 'a count ends at the limit', 'count=2 flag=1' => 'count=1 flag=1');
breaks(
	'request-order',
	'a batch runs out of order',
	'follows=402 with_prev=1' => 'follows=403 with_prev=1'
);
breaks(
	'request-order',
	'a request reads the past',
	qr/^.*batch=1 revision=404\n.*\n.*\n.*\n/m =>
	  "request era=4 start=415 end=416 revision=403\n  fetch key=/bin/08\n  answer revision=403\n"
);

breaks('linearizable-reads', 'a stale get', line_with('# first get') => q{});
breaks(
	'linearizable-reads commit-order',
	'a get from the future',
	line_with('# first get') => "  put key=/kv/00 revision=102 value=4 create=101 version=2\n"
);
breaks('linearizable-reads', 'a wrong version', 'version=2 # range' => 'version=1');
breaks(
	'linearizable-reads',
	'a range of two revisions',
	'# range' => "\n  put key=/kv/01 revision=101 value=2 create=101 version=1"
);
breaks('linearizable-reads', 'a stale revision', 'end=34 revision=103' => 'end=34 revision=102');
breaks('linearizable-reads', 'a stale row', 'value=7 # plain SQL' => 'value=3');
breaks(
	'linearizable-reads cursor-resumable',
	'a standby goes back',
	'end=46 revision=102' => 'end=46 revision=103'
);
breaks(
	'linearizable-reads',
	'a lost write is read',
	"last=/kv/07\n" => "last=/kv/07\n  put key=/kv/07 revision=209 value=16 create=209 version=1\n"
);

breaks('paged-loads', 'a page is read at the head', line_with('# second page') => q{});
breaks('paged-loads', 'a page is short', 'limit=1' => 'limit=2');
breaks('table-copies', 'a snapshot lacks its revision', 'value=7 # copy' => 'value=3');

breaks(
	'watch-ordered watch-complete watch-atomic', 'two keys change places',
	line_with('# event 1') => q{},
	'# event 2' => "\n  put key=/kv/00 revision=101 value=1 create=101 version=1"
);
breaks(
	'watch-unique',
	'an event comes twice',
	'# event 3' => "\n  put key=/kv/00 revision=102 value=4 create=101 version=2"
);
breaks(
	'watch-unique',
	'a batch repeats its cursor',
	'end=52 origin=1' => 'end=52 cursor=101 origin=1'
);
breaks('watch-complete', 'a revision is skipped', line_with('# event 3') => q{});
breaks(
	'watch-complete',
	'a survivor of the crash is skipped',
	'obtained=56 first=/row/00' => 'obtained=56 first=/kv/00'
);
breaks('watch-faithful', 'a wrong previous value', 'prev=2 # event 4' => 'prev=1');
breaks('watch-faithful', 'a wrong version', 'version=2 # event 5' => 'version=3');
breaks(
	'watch-faithful',
	'an event that never happened',
	'# event 3' => "\n  put key=/kv/02 revision=102 value=5 create=102 version=1"
);
breaks(
	'watch-faithful',
	'an event outside the range',
	'last=/kv/15 revision=102' => 'last=/kv/00 revision=102'
);
breaks(
	'watch-faithful',
	'a gateway leaves out what was not compacted',
	'end=423 cursor=405' => 'end=423 cursor=404'
);
breaks(
	'watch-complete',
	'a gateway reports progress before an event',
	line_with('# at the compacted revision') => q{}
);
breaks('watch-atomic watch-complete', 'half a revision', line_with('# event 2') => q{});
breaks('watch-atomic', 'a revision is split unasked', 'with_prev=1 split=1' => 'with_prev=1');
breaks(
	'watch-progress commit-order',
	'progress runs ahead',
	'# The crash leaves' =>
	  "watch era=1 start=66 end=67 cursor=103 origin=1 first=/row/00 last=/row/00 revision=104\n#"
);
breaks(
	'watch-progress',
	'progress is behind its events',
	'revision=102 more=1' => 'revision=101 more=1'
);
breaks(
	'watch-progress',
	'a watcher is told that it has caught up',
	'revision=102 more=1' => 'revision=102'
);

breaks(
	'commits-announced',
	'a listener hears nothing of a commit',
	'cursor=201 revision=203' => 'cursor=201 revision=200'
);

breaks(
	'cursor-resumable',
	'a kept cursor is refused after a crash',
	'last=/row/15 revision=200' => 'last=/row/15 outcome=WL001'
);
breaks(
	'cursor-resumable',
	'the compacted revision itself is refused',
	'end=65 cursor=102' => 'end=65 cursor=103'
);
breaks(
	'cursor-resumable',
	'a past cursor is called future',
	'end=50 cursor=103' => 'end=50 cursor=102'
);
breaks(
	'cursor-refused',
	'a lost cursor works',
	'last=/kv/08 outcome=WL001' => 'last=/kv/08 revision=300'
);
breaks(
	'cursor-refused',
	'a watcher goes on, though what it saw is lost',
	'obtained=56' => 'obtained=56 witness=99'
);
breaks(
	'cursor-refused',
	'a compacted cursor works',
	'last=/lock/15 outcome=WL001' => 'last=/lock/15 revision=103'
);

breaks(
	'lease-never-early',
	'keys go before the deadline',
	'start=150 end=151' => 'start=165 end=166'
);
breaks(
	'lease-never-early',
	'a granted lease is missed',
	'end=151 lease=7' => 'end=151 lease=7 outcome=WL003'
);
breaks(
	'lease-never-early',
	'a revoke that failed ends the lease',
	'end=282 lease=8' => 'end=282 lease=8 outcome=failed'
);
breaks('lease-never-revived', 'a renewal after the deadline',
	'lease=7 ttl=100' => 'lease=7 ttl=30');
breaks('lease-never-revived', 'a renewal after a revoke', 'lease=8 outcome=WL003' => 'lease=8');
breaks(
	'lease-never-revived lease-never-early',
	'a renewal after the keys are gone',
	'start=150 end=151' => 'start=200 end=201',
	'lease=7 outcome=WL003' => 'lease=7'
);

# From the lease's expiry on, everything happens some hours later.
my @much_later = (qr/\b(?:start|commit|end|obtained)=\K(?=(?:2[6-9]|[34]\d)\d\b)/ => '9000000');
breaks('lease-ends', 'a lease ends hours late', @much_later);
breaks(
	'lease-ends', 'a key is read hours after its deadline',
	'watch era=2 start=260' => "get era=2 start=260 end=260 first=/leased/00 last=/leased/00 lease=7
  put key=/leased/00 revision=201 value=10 create=201 version=1 lease=7\nwatch era=2 start=260",
	@much_later
);

breaks('lease-keys', 'a row outlives its lease', line_with('delete key=/member/00') => q{});
breaks(
	'lease-keys', 'a lease ends in two revisions',
	line_with('delete key=/leased/00') => q{},
	'/member/00 revision=205 lease=7' =>
	  "/member/00 revision=205 lease=7\n  delete key=/leased/00 revision=206 lease=7",
	'audit=1 revision=205' => 'audit=1 revision=206',
	'cursor=205' => 'cursor=206'
);

breaks(
	'lease-keys', 'a key is attached to a lease that has ended',
	'start=285 commit=285' => 'lease=7 start=285 commit=285',
	"/kv/07 value=16\n" => "/kv/07 value=16 lease=7\n",
	'create=209 version=1' => 'create=209 version=1 lease=7'
);

breaks('lock-one-holder watch-faithful lease-keys',
	'two holders', line_with('delete key=/lock/00 revision=205') => q{});
breaks('lock-tokens', 'a token is given twice', 'token=206' => 'token=202');
breaks('lock-fences', 'a write with a stale token commits', 'value=12 # fence' => 'value=11');

is_deeply([ sort keys %proved ], [ sort keys %$verdicts ], 'every check has been seen to fail');

for my $damage ([ 'token=206' => 'token=x' ], [ '/kv/06' => '/none' ], [ 'end=73' => 'end=1' ])
{
	my ($refusal, undef, $errors) = judge(edited(@$damage));

	like("$refusal $errors", qr/^2 .*history:\d+: malformed/, "$damage->[1] is refused");
}

done_testing();
