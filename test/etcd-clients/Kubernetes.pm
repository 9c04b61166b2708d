# A control plane without nodes: kube-apiserver, and on request its controllers.
package Kubernetes;

use strict;
use warnings;

use lib 'test/client';
use Carp qw(croak);
use EtcdwatchTest::Gateway;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Process;
use Programs;

my $token = 'token-of-the-test';
my $json = JSON::PP->new->canonical;

sub new
{
	my ($class) = @_;
	my $folder = PostgreSQL::Test::Utils::tempdir();

	output_of('openssl', 'genrsa', '-out', "$folder/accounts.key", 2048);
	append_to_file("$folder/tokens", "$token,admin,admin,system:masters\n");
	return bless { folder => $folder, port => free_port() }, $class;
}

sub url { my ($self) = @_; return "https://127.0.0.1:$self->{port}" }

# Secrets bypass the watch cache, so that their lists and watches reach the store.
sub start
{
	my ($self, $store, @options) = @_;
	my $folder = $self->{folder};

	$self->{server} = start_program(
		'kube-apiserver',
		'kube-apiserver',
		"--etcd-servers=$store",
		"--secure-port=$self->{port}",
		'--bind-address=127.0.0.1',
		'--advertise-address=127.0.0.1',
		'--endpoint-reconciler-type=none',
		'--service-cluster-ip-range=10.0.0.0/24',
		"--cert-dir=$folder",
		"--token-auth-file=$folder/tokens",
		"--service-account-key-file=$folder/accounts.key",
		"--service-account-signing-key-file=$folder/accounts.key",
		'--service-account-issuer=' . $self->url,
		'--watch-cache-sizes=secrets#0',
		'--shutdown-watch-termination-grace-period=1s',
		@options
	);
	return $self->await_ready;
}

sub await_ready
{
	my ($self) = @_;

	wait_until('kube-apiserver', sub { output_of($self->curl('/readyz')) eq 'ok' });
	return $self;
}

sub start_controllers
{
	my ($self, @options) = @_;
	my $file = "$self->{folder}/kubeconfig";
	my $cluster =
	  { server => $self->url, 'certificate-authority' => "$self->{folder}/apiserver.crt" };

	append_to_file(
		$file,
		$json->encode(
			{
				clusters => [ { name => 'test', cluster => $cluster } ],
				users => [ { name => 'test', user => { token => $token } } ],
				contexts =>
				  [ { name => 'test', context => { cluster => 'test', user => 'test' } } ],
				'current-context' => 'test'
			}
		)
	) if !-e $file;
	$self->{controllers} = start_program(
		'kube-controller-manager',
		'kube-controller-manager',
		"--kubeconfig=$file",
		'--secure-port=0',
		'--leader-elect-lease-duration=120s',
		'--leader-elect-renew-deadline=100s',
		'--controllers=deployment,replicaset,serviceaccount,garbagecollector',
		@options
	);
	return $self;
}

sub stop
{
	my ($self) = @_;

	$_->signal('TERM')->finish for grep { defined } delete @$self{qw(controllers server)};
	return;
}

sub curl
{
	my ($self, $path, @options) = @_;

	return (
		qw(curl --silent --no-buffer --cacert),
		"$self->{folder}/apiserver.crt",
		'--header', "Authorization: Bearer $token",
		@options, $self->url . $path
	);
}

# Returns the decoded answer, which for a failure is a Status.
sub try_request
{
	my ($self, $method, $path, $object) = @_;
	my $type = $method eq 'PATCH' ? 'application/merge-patch+json' : 'application/json';
	my @body = $object ? ('-H', "Content-Type: $type", '-d', $json->encode($object)) : ();
	my $answer;

	# While a watch cache fills, the server asks its clients to come again.
	wait_until(
		$path,
		sub {
			$answer = $json->decode(output_of($self->curl($path, '-X', $method, @body)));
			return ($answer->{code} // 0) != 429;
		}
	);
	return $answer;
}

sub request
{
	my ($self, @request) = @_;
	my $answer = $self->try_request(@request);

	croak "@request[0, 1]: $answer->{message}" if ($answer->{status} // '') eq 'Failure';
	return $answer;
}

sub create
{
	my ($self, $path, $name, %fields) = @_;
	return $self->request('POST', $path, { metadata => { name => $name }, %fields });
}

sub items
{
	my ($self, $path) = @_;
	return @{ $self->request('GET', $path)->{items} };
}

# Returns a sub that gives the next event's type and name.
sub watch
{
	my ($self, $path) = @_;
	my $version = $self->request('GET', $path)->{metadata}{resourceVersion};
	my $curl = Process->start([ $self->curl("$path?watch=1&resourceVersion=$version") ]);

	return sub {
		my $event = $json->decode($curl->read_until(qr/\n/));
		return "$event->{type} " . ($event->{object}{metadata}{name} // $event->{object}{message});
	};
}

sub create_deployment
{
	my ($self, $name, $replicas) = @_;
	my $template = {
		metadata => { labels => { app => $name } },
		spec => { containers => [ { name => $name, image => 'never-pulled' } ] }
	};

	return $self->create(
		'/apis/apps/v1/namespaces/default/deployments',
		$name,
		spec => {
			replicas => $replicas,
			selector => { matchLabels => { app => $name } },
			template => $template
		}
	);
}

sub await_pods
{
	my ($self, $count) = @_;
	return wait_until("$count pods",
		sub { $self->items('/api/v1/namespaces/default/pods') == $count });
}

# Defines the kind Widget, and returns the path of its objects.
sub define_widgets
{
	my ($self) = @_;
	my $path = '/apis/example.test/v1/namespaces/default/widgets';
	my $schema = { type => 'object', 'x-kubernetes-preserve-unknown-fields' => \1 };
	my $version =
	  { name => 'v1', served => \1, storage => \1, schema => { openAPIV3Schema => $schema } };

	$self->create(
		'/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
		'widgets.example.test',
		spec => {
			group => 'example.test',
			scope => 'Namespaced',
			names => { plural => 'widgets', kind => 'Widget' },
			versions => [$version]
		}
	);
	wait_until('widgets', sub { output_of($self->curl($path)) =~ /WidgetList/ });
	return $path;
}

1;
