# Runs the page on frameworks against Django and node-pg.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use Cwd qw(getcwd);
use PostgreSQL::Test::Utils;
use Test::More;

serve();

my $source = getcwd();

chdir PostgreSQL::Test::Utils::tempdir() or die "chdir: $!";
mkdir 'shop' or die "mkdir: $!";
append_to_file('shop/__init__.py', '');
run_examples_of("$source/docs/frameworks.md");
chdir $source or die "chdir: $!";

done_testing();
