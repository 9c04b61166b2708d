# A library whose pre-commit callback runs after ours cannot change keys unseen.
use strict;
use warnings FATAL => 'all';

use EtcdwatchTest;
use EtcdwatchTest::Faults qw(stop_ok);
use EtcdwatchTest::Follower qw(changes_since);
use EtcdwatchTest::Session qw(session);
use Test::More;

my $node = start_node('main', conf => q{shared_preload_libraries = 'etcdwatch_inject, etcdwatch'});
my $db = session($node);

sub commit_with
{
	my ($early, $late) = @_;

	return $db->outcome("BEGIN; $early; SET LOCAL inject.at_commit = \$\$$late\$\$; COMMIT");
}

$db->query(
	q{CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE untracked (id int);
	  INSERT INTO t VALUES (0); SELECT track('t', '/t/')}
);
my $start = $db->query('SELECT revision()');

for my $early ('', 'INSERT INTO t VALUES (1)')
{
	is(commit_with($early, $_), '55000', "$_ is refused late in a commit")
	  for 'INSERT INTO t VALUES (2)', 'TRUNCATE t', 'ALTER TABLE t RENAME id TO n',
	  q{SELECT put('/k', '')}, q{SELECT lease_grant('1 minute')}, 'SELECT revision()';
}
is($db->query('SELECT id FROM t; ' . changes_since($start)), "0\n", 'nothing of those is left');
is(commit_with('INSERT INTO t VALUES (1)', 'INSERT INTO untracked VALUES (1)'),
	'', 'other tables can be written');
stop_ok($node);

$node->append_conf('postgresql.conf', q{shared_preload_libraries = 'etcdwatch, etcdwatch_inject'});
$node->start;
$db = session($node);
commit_with('', 'INSERT INTO t VALUES (2)');
is($db->query(changes_since($start)), 'put /t/1; put /t/2', 'the order that the hint gives works');
stop_ok($node);

done_testing();
