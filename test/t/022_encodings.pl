# Databases that are not UTF-8: clients see their own encoding, and keys sort
# by the bytes of the database's.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(changes_since keys_of);
use EtcdwatchTest::Session qw(session session_in_new_database);
use Test::More;

# inject.advance_clock wakes only running workers, so each database needs its own.
my $node = start_node('main', conf => "max_worker_processes = 24\netcdwatch.max_workers = 20");

# Bytes as a UTF-8 client sends them.
my ($E_ACUTE, $EURO, $KANJI) = ("\xc3\xa9", "\xe2\x82\xac", "\xe6\x97\xa5");

# In WIN1252 the euro sign is 0x80, and so sorts before the e acute.
my %in_order = (
	LATIN1 => [ 'z', $E_ACUTE ],
	WIN1252 => [ 'z', $EURO, $E_ACUTE ],
	EUC_JP => [ 'z', $KANJI ],
	SQL_ASCII => [ 'z', $E_ACUTE, "\xff" ]
);

for my $encoding (sort keys %in_order)
{
	my @names = @{ $in_order{$encoding} };
	my $highest = $names[-1];
	my $db = session_in_new_database(
		$node,
		lc "in_$encoding",
		"TEMPLATE template0 LOCALE 'C' ENCODING '$encoding'"
	);

	$db->query("SET client_encoding = 'UTF8'") if $encoding ne 'SQL_ASCII';
	$db->query(
		qq{CREATE TABLE "t$names[1]" ("c$names[1]" text PRIMARY KEY);
		   SELECT track('"t$names[1]"')}
	);
	my $prefix = "/public/t$names[1]/";
	my $start = $db->query('SELECT revision()');
	$db->query(qq{INSERT INTO "t$names[1]" VALUES } . join ', ', map { "('$_')" } reverse @names);

	my $expected = join "\n", map { qq($prefix$_|{"c$names[1]": "$_"}) } @names;
	is(keys_of($db, $prefix), $expected, "$encoding: keys and values, in byte order");
	is($db->query("SELECT key, value FROM watch('$prefix', $start) WHERE type = 'put'"),
		$expected, "$encoding: the same from watch");
	is($db->query("SELECT key FROM range('$prefix$highest')"),
		"$prefix$highest", "$encoding: a prefix that ends in a high byte");
	is($db->query('SELECT * FROM verify()'), '', "$encoding: verify finds nothing");

	# The worker, which has no client, must not recode anything.
	$start = $db->query(
		"SELECT FROM put('/$highest', '$highest', lease_grant('1 hour')); SELECT revision()");
	$db->query(q{SELECT inject.advance_clock('2 hours')});
	$db->becomes(changes_since($start), "delete /$highest", "$encoding: a leased key expires");
}

my $db = session($node, 'in_latin1', client_encoding => 'UTF8');
is($db->outcome("SELECT put('/$EURO', '')"),
	'22P05', 'a character that the database lacks is refused');
is(
	$db->query(
		"SELECT FROM put(repeat('$E_ACUTE', 2000), ''); SELECT count(*) FROM range('$E_ACUTE')"),
	1,
	"the key limit counts the database's bytes"
);

stop_ok($node);

done_testing();
