# Programs of 1.0 on this library, and the library and the command on the catalog of 1.0.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use PostgreSQL::Test::Utils;
use Test::More;

serve(version => '1.0');

my $program = PostgreSQL::Test::Utils::tempdir() . '/program';

# Whole, so a struct that has gained a field or an enum that has a new order differs.
sub declarations_in
{
	my ($header) = @_;
	my $text =
	  slurp_file($header) =~ s{/\*.*?\*/}{}gsr =~ s/^(#(?!define \w+ INT64)|\w+_DECLS$).*//mgr;

	return map { join ' ', split } $text =~ /(^#define.*|^\w(?:[^;{]|\{[^}]*\})*;)/mg;
}

sub run_program_of_1_0
{
	my ($name) = @_;

	return is_deeply([ run([$program]) ], [ 0, <<~'OUT', '' ], $name);
		/old/a=1 version 1
		/old/b=2 version 1
		/old/b=2 version 1
		WL003
		/old/lock=me version 1
		OUT
}

subtest 'a program of 1.0' => sub {
	my %now = map { $_ => 1 } map { declarations_in($_) } glob 'src/client/etcdwatch/*.h';
	my @then = declarations_in('test/fixtures/1.0/etcdwatch.h');

	cmp_ok(scalar @then, '>', 90, 'its declarations are found');
	is_deeply([ grep { !$now{$_} } @then ], [], 'and stand unchanged');
	command_ok(
		[
			qw(cc -Wall -Werror),
			split(' ', $ENV{COPT} // ''),
			qw(test/fixtures/1.0/program.c -Lsrc/client -letcdwatch -o), $program
		],
		'it links'
	);
	like((run([ qw(objdump -p), $program ]))[1], qr/NEEDED +libetcdwatch\.so\.1$/m, 'the soname');
	run_program_of_1_0('and runs');
};

subtest 'the command' => sub {
	succeeds([ qw(put /c/a), \"1\n" ], "OK\n");
	my $revision = sql('SELECT revision()');
	succeeds([qw(put /c/b 2 --json)], qq({"key":"/c/b","revision":null}\n));
	succeeds([qw(get --prefix /c/)], "/c/a\n1\n\n/c/b\n2\n");
	succeeds([qw(get --from-key /c/b --count-only)], "1\n");
	succeeds([qw(del /c/b /c/c)], "1\n");
	is(background(qw(watch /c/a --rev), $revision)->read_until(qr/1\n/), "PUT\n/c/a\n1\n", 'watch');
	is(background(qw(mirror /c/))->read_until(qr/1\n/), "PUT\n/c/a\n1\n", 'mirror');
	succeeds([qw(lock /c/lock true)], '');
	succeeds([qw(health)], qr/^healthy/);

	sql('CREATE TABLE settings (id int PRIMARY KEY)');
	succeeds([qw(track settings)], "/public/settings/\n");

	my @import = qw(import test/client/exports/mixed.json);
	fails([@import], 1, qr/is not UTF-8 text/);
	like((etcdwatch(@import, qw(--binary-keys=skip --binary-values=base64)))[1],
		qr/^imported 4,.*\ngranted 1 lease/, 'import');
	succeeds([qw(lease timetolive --keys 2753848733486702095)], qr{\n/mixed/leased\n\z});

	fails([ qw(put /c/a), \"a\0b" ], 1, qr/zero byte/);
	fails($_, 1, qr/ALTER EXTENSION etcdwatch UPDATE/)
	  for [qw(put /c/a 1 --if-absent)], [qw(mirror /c/ /d/)], [qw(mirror /c/ --consumer c)],
	  [qw(track settings --exclude-columns id)];
};

run_cases($_) for qw(client mirror);

sql('ALTER EXTENSION etcdwatch UPDATE');
run_program_of_1_0('the program runs after the update');
succeeds([ qw(put /c/new --if-absent), \"a\0b" ], "OK\n", 'and the command has bytes');

done_testing();
