# A consumer that keeps a copy of a prefix, and dies on any event that is out
# of order, repeated, or does not continue its key's history.
package EtcdwatchTest::Follower;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter qw(import);

our @EXPORT_OK = qw(follower changes_since keys_of);

# Loads the prefix in pages, at one revision.
sub follower
{
	my ($session, $prefix, $page_size) = @_;
	my $self = bless {
		session => $session,
		prefix => $prefix,
		revision => $session->query('SELECT etcdwatch.revision()'),
		copy => {},
		events => [],
	  },
	  __PACKAGE__;
	my $after_key = 'NULL';

	$page_size //= 1000;
	while (
		my @page = $session->rows(
			"SELECT key, value, version FROM etcdwatch.range('$prefix',
			   $self->{revision}, $after_key, max_rows => $page_size)"
		)
	  )
	{
		$self->{copy}{ $_->[0] } = { value => $_->[1], version => $_->[2] } for @page;
		$after_key = "'$page[-1][0]'";
	}
	return $self;
}

# Goes on from the same cursor through another connection.
sub move_to
{
	my ($self, $session) = @_;

	$self->{session} = $session;
	return $self;
}

sub revision
{
	my ($self) = @_;
	return $self->{revision};
}

# Every event applied so far, as "revision|type|key|value".
sub events
{
	my ($self) = @_;
	return @{ $self->{events} };
}

# The copy, in the form of keys_of.
sub contents
{
	my ($self) = @_;
	return join "\n", map { "$_|$self->{copy}{$_}{value}" } sort keys %{ $self->{copy} };
}

sub _apply
{
	my ($self, $row) = @_;
	my ($revision, $type, $key, $value, $prev_value, $version) = @{$row};
	my $old = delete $self->{copy}{$key} // { value => '', version => 0 };

	croak "event @{$row} does not follow version $old->{version}, $old->{value}"
	  if $prev_value ne $old->{value}
	  || ($type eq 'put' ? $version != $old->{version} + 1 : !$old->{version});
	$self->{copy}{$key} = { value => $value, version => $version }
	  if $type eq 'put';
	push @{ $self->{events} }, "$revision|$type|$key|$value";
	return;
}

# Applies one batch; $arguments go to watch. Returns whether there is more.
sub step
{
	my ($self, $arguments) = @_;
	my @rows = $self->{session}->rows(
		"SELECT revision, type, key, value, prev_value, version, more
		 FROM etcdwatch.watch('$self->{prefix}', $self->{revision},
		   with_prev => true" . ($arguments ? ", $arguments)" : ')')
	);
	my $progress = pop @rows;
	my ($revision, $key) = ($self->{revision} + 1, '');

	for my $row (@rows)
	{
		croak "event @{$row} is out of order after $revision $key"
		  if ($row->[0] <=> $revision || $row->[2] cmp $key) <= 0;
		($revision, $key) = @{$row}[ 0, 2 ];
		$self->_apply($row);
	}
	croak "batch after $self->{revision} ends with @{$progress}"
	  if $progress->[1] ne 'progress'
	  || $progress->[0] < (@rows ? $revision : $self->{revision});
	$self->{revision} = $progress->[0];
	return $progress->[-1] eq 't';
}

sub catch_up
{
	my ($self, $arguments) = @_;

	1 while $self->step($arguments);
	return $self;
}

# The current keys of a prefix, as lines of "key|value".
sub keys_of
{
	my ($session, $prefix) = @_;
	return $session->query("SELECT key, value FROM etcdwatch.range('$prefix')");
}

# A query for all events after a revision, as "put /a, delete /b; put /c" with
# a semicolon between revisions.
sub changes_since
{
	my ($revision, $prefix) = @_;

	$prefix //= '';
	return "SELECT string_agg(events, '; ' ORDER BY revision) FROM (
		SELECT revision, string_agg(type || ' ' || key, ', ' ORDER BY key) AS events
		FROM etcdwatch.watch('$prefix', $revision)
		WHERE type <> 'progress' GROUP BY revision) AS revisions";
}

1;
