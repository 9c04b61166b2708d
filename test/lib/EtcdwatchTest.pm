# Starts the servers of the TAP tests.
package EtcdwatchTest;

use strict;
use warnings;

use Exporter qw(import);
use PostgreSQL::Test::Cluster;

our @EXPORT = qw(start_node start_standby);

# Returns a running PostgreSQL::Test::Cluster that has etcdwatch and the test
# module preloaded, and both extensions in the database postgres.
#
#   conf           lines for postgresql.conf
#   init           arguments for the node's init method
#   install_path   another staged PostgreSQL: the folder that holds its bin
#   version        of the catalog, such as 1.0
sub start_node
{
	my ($name, %options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => $options{install_path});

	$node->init(%{ $options{init} // {} });

	# The framework logs every statement, and gives a primary ten connections.
	$node->append_conf('postgresql.conf', <<~'CONF');
		shared_preload_libraries = 'etcdwatch, etcdwatch_inject'
		log_statement = none
		max_connections = 100
		shared_buffers = 32MB
		CONF
	$node->append_conf('postgresql.conf', $options{conf} // '');
	$node->start;
	my $version = $options{version} ? "VERSION '$options{version}'" : '';
	$node->safe_psql('postgres',
		"CREATE EXTENSION etcdwatch $version; CREATE EXTENSION etcdwatch_inject");
	return $node;
}

# Returns a running streaming standby of a node that allows it.
sub start_standby
{
	my ($primary) = @_;
	my $standby = PostgreSQL::Test::Cluster->new('standby');

	$primary->backup('base');
	$standby->init_from_backup($primary, 'base', has_streaming => 1);
	$standby->start;
	return $standby;
}

1;
