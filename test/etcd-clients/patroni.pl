# Two Patroni nodes elect a leader and fail over, through the JSON API.
use strict;
use warnings;

use lib 'test/etcd-clients';
use EtcdwatchTest;
use EtcdwatchTest::Gateway;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Programs;
use Test::More;

my $gateway = start_gateway(start_node('store'));
my $folder = PostgreSQL::Test::Utils::tempdir();
my %ports = map { $_ => free_port() } qw(first second);
my %patroni;

sub start_patroni
{
	my ($name) = @_;
	my ($api, $database) = map { "127.0.0.1:$_" } free_port(), $ports{$name};
	my %settings = (
		scope => 'pair',
		name => $name,
		etcd3 => { hosts => '127.0.0.1:' . $gateway->port },
		restapi => { listen => $api, connect_address => $api },
		watchdog => { mode => 'off' },
		bootstrap => {
			dcs => { ttl => 20, loop_wait => 1, retry_timeout => 9 },
			initdb => [ 'no-sync', { auth => 'trust' } ]
		},
		postgresql => {
			listen => $database,
			connect_address => $database,
			data_dir => "$folder/$name",
			pgpass => "$folder/$name.pgpass",
			parameters => { unix_socket_directories => '', fsync => 'off' },
			authentication => { map { $_ => { username => $_ } } qw(superuser replication) }
		}
	);

	append_to_file("$folder/$name.yml", encode_json(\%settings));
	$patroni{$name} = start_program("patroni_$name", 'patroni', "$folder/$name.yml");
	return;
}

sub query
{
	my ($name, $sql) = @_;
	my $target = "host=127.0.0.1 port=$ports{$name} user=superuser dbname=postgres";

	return output_of('psql', '-XAtq', '-c', $sql, $target) =~ s/\n\z//r;
}

sub await_answer
{
	my ($name, $sql, $answer) = @_;
	return wait_until("$name: $sql", sub { query($name, $sql) eq $answer });
}

sub leader
{
	return ($gateway->etcdctl(qw(get /service/pair/leader --print-value-only)))[1] =~ s/\n//r;
}

sub stop_postgres
{
	my ($name) = @_;
	return run_program(qw(pg_ctl stop --mode=immediate --pgdata), "$folder/$name");
}

END { local $? = $?; stop_postgres($_) for keys %ports }

start_patroni('first');
await_answer('first', 'SELECT pg_is_in_recovery()', 'f');
wait_until('a leader', \&leader);
is(leader(), 'first', 'the first node takes the lead');
query('first', 'CREATE TABLE kept AS SELECT 42 AS answer');

start_patroni('second');
await_answer('second', 'SELECT answer, pg_is_in_recovery() FROM kept', '42|t');
is(leader(), 'first', 'the second follows it');

$patroni{first}->signal('KILL')->finish;
stop_postgres('first');
await_answer('second', 'SELECT answer, pg_is_in_recovery() FROM kept', '42|f');
is(leader(), 'second', "and is promoted when the first's lease has run out");

$patroni{second}->signal('TERM')->finish;
is(leader(), '', 'a node that stops gives up the lead');
unlike(slurp_file("$PostgreSQL::Test::Utils::log_path/patroni_second.log"),
	qr/ERROR.*(?:etcd|watch)/i, 'Patroni has no complaint about its store');

done_testing();
