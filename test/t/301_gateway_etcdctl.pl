# Every command of etcdctl for keys, leases, locks and elections, through the gateway.
use strict;
use warnings;

use lib 'test/gateway';
use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use GatewayCases;
use IPC::Run;
use JSON::PP;
use Test::More;

my $node = start_node('main');
my $gateway = start_gateway($node);

sub ctl
{
	my @arguments = @_;
	my ($code, $out, $err) = $gateway->etcdctl(@arguments);

	return $code == 0 ? join(' ', split /\n+/, $out) : "failed: $err";
}

# Returns a function that waits for the output to match and gives it, and one that interrupts.
sub background
{
	my @command = @_;
	my $out = '';
	my $program = IPC::Run::start(\@command, '<', \'', '&>', \$out);
	my $await = sub {
		my ($pattern) = @_;
		wait_until("$pattern", sub { $program->pump_nb; $out =~ $pattern });
		return join ' ', split /\n+/, $out;
	};

	return ($await, sub { $program->signal('INT'); $program->finish });
}

sub ctl_background { my @arguments = @_; return background($gateway->etcdctl_command(@arguments)) }

sub revision { return decode_json(ctl(qw(get x -w json)))->{header}{revision} }

sub await_keys
{
	my ($prefix, $count) = @_;
	return wait_until(
		"$count keys",
		sub { (decode_json(ctl('get', '--prefix', $prefix, qw(-w json)))->{count} // 0) == $count }
	);
}

is(ctl(qw(put /k/a 1)), 'OK', 'put');
my $first = revision();
is(ctl(qw(put /k/a 2 --prev-kv)), 'OK /k/a 1', 'put --prev-kv');
ctl(qw(put /k/b 0));
is(ctl(qw(get /k/ --prefix)), '/k/a 2 /k/b 0', 'get --prefix');
is(ctl('get', '/k/a', "--rev=$first", '--print-value-only'), '1', 'get --rev');
is(ctl(qw(get /k/ --from-key --sort-by=VALUE --limit=1 --keys-only)), '/k/b', 'get, sorted');
is(ctl('txn', \qq{value("/k/a") = "2"\n\nput /k/c 3\nget /k/c\n\nget /k/a\n\n}),
	'SUCCESS OK /k/c 3', 'txn');
is(ctl(qw(del /k/b /k/d --prev-kv)), '2 /k/b 0 /k/c 3', 'del');

my ($await, $stop) = ctl_background('watch', '/k/a', "--rev=$first", '--prev-kv');
ctl(qw(del /k/a));
is($await->(qr{DELETE\n/k/a\n2\n/k/a\n}),
	'PUT /k/a 1 PUT /k/a 1 /k/a 2 DELETE /k/a 2 /k/a', 'watch');
$stop->();

my $head = revision();
is(ctl('compaction', $head, '--physical'), "compacted revision $head", 'compaction');
like(ctl('get', '/k/a', "--rev=$first"), qr/has been compacted/, 'get before a compaction');
like(ctl('watch', '/k/a', "--rev=$first"), qr/has been compacted/, 'watch before a compaction');

my ($lease) = ctl(qw(lease grant 600)) =~ /lease (\w+) granted with TTL\(600s\)/;
ctl('put', '/leased', 'v', "--lease=$lease");
is(ctl(qw(put /leased w --ignore-lease)), 'OK', 'put --ignore-lease');
like(
	ctl(qw(lease timetolive --keys), $lease),
	qr{TTL\(600s\), remaining\(\d+s\), attached keys\(\[/leased\]\)},
	'lease timetolive'
);
is(ctl(qw(lease keep-alive --once), $lease), "lease $lease keepalived with TTL(600)", 'keep-alive');
is(ctl(qw(lease list)), "found 1 leases $lease", 'lease list');
is(ctl(qw(lease revoke), $lease), "lease $lease revoked", 'lease revoke');
is(ctl(qw(get /leased)), '', 'its key is gone');

($await, $stop) = ctl_background(qw(lock /lock));
$await->(qr{^/lock/});
my ($await_second, $stop_second) = ctl_background(qw(lock /lock echo second));
await_keys('/lock/', 2);
is($await_second->(qr/^/), '', 'a second lock waits');
$stop->();
is($await_second->(qr/\n/), 'second', 'and runs its command once the first is released');
$stop_second->();

my ($await_observer, $stop_observer) = ctl_background(qw(elect --listen /vote));
($await, $stop) = ctl_background(qw(elect /vote one));
$await_observer->(qr/one/);
($await_second, $stop_second) = ctl_background(qw(elect /vote two));
await_keys('/vote/', 2);
$stop->();
like($await_observer->(qr/two/), qr{^/vote/\w+ one /vote/\w+ two$}, 'elect');
$_->() for $stop_second, $stop_observer;

# Out to etcd, and from there back in under another prefix.
my $etcd = start_etcd();
ctl(qw(put /out/old 1));
my (undef, $stop_out) = ctl_background('make-mirror', '--prefix=/out/', $etcd);
my (undef, $stop_in) = background('etcdctl', "--endpoints=$etcd", 'make-mirror', '--prefix=/out/',
	'--dest-prefix=/in/', $gateway->url);
await_keys('/in/', 1);
ctl('txn', \"\nput /out/a 2\nput /out/b 3\ndel /out/old\n\n\n");
await_keys('/in/', 2);
is(ctl(qw(get --prefix /in/)), '/in/a 2 /in/b 3', 'make-mirror, in both directions');
$_->() for $stop_out, $stop_in;

like(ctl(qw(endpoint status)), qr/, 3\.6\.0, .*, true, false, /, 'endpoint status');
is(($gateway->etcdctl(qw(endpoint health)))[0], 0, 'endpoint health');
like(ctl(qw(member list)), qr/started, default, , http:/, 'member list');
is(ctl(qw(alarm list)), '', 'alarm list');
like(ctl(qw(defrag)), qr/^Finished/, 'defrag');
like(ctl(qw(user list)), qr/Unimplemented.*CREATE ROLE/s, 'user list names the PostgreSQL way');

$node->append_conf('postgresql.conf', "work_mem = 64kB\ntemp_file_limit = 0");
$node->reload;
ctl('put', '/large', 'x' x 100_000);
like(
	ctl(qw(put /large y --prev-kv)),
	qr{^OK /large x},
	'the answer to a write needs no temporary file'
);

done_testing();
