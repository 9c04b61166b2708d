# etcd's JSON API: what it takes, and the exact shape of what it gives.
use strict;
use warnings;

use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use Test::More;

my $gateway = start_gateway(start_node('main'));

# Returns the status and the body, without headers and with R for each revision.
sub call
{
	my ($path, $body) = @_;
	my $response = $gateway->post($path =~ m{^/} ? $path : "/v3/$path", $body);
	my $text = $response->{content} =~ s/"header":\{[^}]*\},?//gr;

	return "$response->{status} " . $text =~ s/"\d{16}"/R/gr;
}

sub failure
{
	my ($status, $code, $text) = @_;
	return qq($status {"error":"$text","message":"$text","code":$code});
}

my $entry = '"key":"YQ==","create_revision":R,"mod_revision":R,"version":"1","value":"+/8A"';

like(
	$gateway->post('/v3/kv/put', '{"key": "YQ==", "value": "+/8A"}')->{content},
	qr/\A\{"header":\{"cluster_id":"\d+","member_id":"\d+","revision":"\d+","raft_term":"\d+"/,
	'numbers of 64 bits are strings'
);
is(call("/$_/kv/range", '{"key": "YQ=="}'), qq(200 {"kvs":[{$entry}],"count":"1"}), "under /$_/")
  for qw(v3 v3beta v3alpha);
is(call('kv/range', '{"key": "Yg=="}'), '200 {}', 'defaults are left out');
is(call('lease/leases', ''), '200 {}', 'an empty body is an empty object');

is(call('kv/range', $_), qq(200 {"kvs":[{$entry}],"count":"1"}), "takes $_")
  for '{"key": "YQ"}', '{"key": "YQ==\n", "unknown": [1], "Limit": "x", "revision": null}',
  '{"key": "AA==", "rangeEnd": "_w", "sortOrder": "DESCEND", "sort_target": 3, "limit": 1e1}',
  '{"key": "YQ==", "limit": "-9223372036854775808", "serializable": true}';
like(call('kv/range', $_->[0]), qr/\A400 .*$_->[1].*"code":3\}\z/, "refuses $_->[0]")
  for [ '{"key": "a b"}', 'key.*base64' ], [ '{"key": "YWFhY"}', 'base64' ],
  [ '{"limit": 1.5}', 'limit.*integer' ], [ '{"limit": "9223372036854775808"}', 'integer' ],
  [ '{"sort_order": "UP"}', 'sort_order' ], [ '{"keys_only": 1}', 'true or false' ],
  [ '[]', 'object' ], [ '{"key": ', 'end of file' ], [ "{\"key\": \"\xff\"}", 'decode' ];

is(
	call('kv/txn', <<~'JSON'),
		{"compare": [{"key": "YQ==", "target": "VERSION", "result": "EQUAL", "version": "1"}],
		 "success": [{"requestTxn": {
			"compare": [{"key": "YQ==", "target": "CREATE", "create_revision": 0}],
			"failure": [{"request_delete_range": {"key": "YQ==", "prev_kv": true}}]}}]}
		JSON
	'200 {"succeeded":true,"responses":[{"response_txn":{"responses":[{"response_delete_range":'
	  . qq({"deleted":"1","prev_kvs":[{$entry}]}}]}}]}),
	'a nested transaction'
);

is(call('lease/grant', '{"ID": "-7", "TTL": 600}'), '200 {"ID":"-7","TTL":"600"}', 'a lease');
is(
	call('lease/keepalive', '{"ID": -7}') . call('lease/keepalive', '{"ID": 8} {"ID": 8}'),
	qq(200 {"result":{"ID":"-7","TTL":"600"}}\n200 ) . qq({"result":{"ID":"8"}}\n) x 2,
	'a stream of keep-alives ends with its request'
);
is(call('kv/lease/revoke', '{"ID": -7}'), '200 {}', 'the older path of a method');

is(call('kv/put', '{}'), failure(400, 3, 'etcdserver: key is not provided'), 'code 3');
is(
	call('lease/revoke', '{"ID": 1}'),
	failure(404, 5, 'etcdserver: requested lease not found'),
	'code 5'
);
is(
	call('auth/authenticate', '{"name": "a"}'),
	failure(412, 9, 'etcdserver: authentication is not enabled'),
	'code 9'
);
like(call('cluster/member/add', '{}'), qr/\A501 .*"code":12/, 'code 12');
like(
	call('watch', '{"create_request": 1}'),
	qr/\A400 \{"error":\{"grpc_code":3,"code":3,"message":".+","http_code":400,"http_status":"Bad/,
	"a stream's error"
);

like(
	call(
		'watch',
		'{"create_request": {"key": "Yg==", "range_end": "YQ=="}}'
		  . '{"create_request": {"key": "Yg=="}} {"cancel_request": {}}'
	),
	qr/range is empty.*\n.*\{"created":true\}.*\n.*\{"canceled":true\}\}\n\z/,
	'a refused watcher does not end a response whose request goes on'
);

my $too_large = failure(400, 3, 'etcdserver: request is too large');
my $put_of = sub { return call('kv/put', '{"key": "YQ==", "value": "' . 'AAAA' x $_[0] . '"}') };
is($put_of->(500_000), '200 {}', 'a value just below the limit');
is($put_of->($_), $too_large, "$_ groups of base64") for 600_000, 2_000_000;
is(call('kv/txn', '{"compare": [' . '{},' x 1_000_000 . '{}]}'), $too_large, 'countless parts');
like(call('kv/txn', '{"success": [{"request_txn": ' x $_ . '{}' . '}]}' x $_),
	qr/\A400 /, "$_ levels of nesting")
  for 200, 10_000;

is($gateway->get('/v3/kv/range')->{status}, 405, 'only POST');
is($gateway->post('/v3/kv/rang', '{}')->{status}, 404, 'an unknown path');

my @curl =
  (qw(curl --silent --noproxy * --http2-prior-knowledge -d{"key":"YQ==","count_only":true}));
like((run_program(@curl, $gateway->url . '/v3/kv/range'))[1], qr/"count":"1"/, 'JSON over HTTP/2');

done_testing();
