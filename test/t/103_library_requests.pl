# The library's bytes, batches and consumers. The cases are in test/client.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use Test::More;

serve();
run_cases($_) for qw(bytes batch consumer);

done_testing();
