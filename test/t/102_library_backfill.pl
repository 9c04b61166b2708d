# A mirror takes a revision of a million rows.
use strict;
use warnings;

use lib 'test/client';
use ClientTest;
use Test::More;

serve(conf => 'max_wal_size = 1GB');
run_cases('backfill');

done_testing();
