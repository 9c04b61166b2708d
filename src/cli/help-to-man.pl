#!/usr/bin/perl
# Usage: help-to-man.pl PROGRAM
#
# Writes the manual page from the program's --help and that of its subcommands.
use strict;
use warnings;

my ($program) = @ARGV or die "usage: $0 PROGRAM\n";

sub output_of
{
	my @arguments = @_;
	open(my $pipe, '-|', $program, @arguments) or die "could not run $program: $!\n";
	my $text = do { local $/ = undef; <$pipe> };
	close($pipe) or die "$program @arguments failed\n";
	chomp $text;
	return $text;
}

sub escape
{
	my ($text) = @_;
	$text =~ s/\\/\\e/g;
	$text =~ s/-/\\-/g;
	$text =~ s/'/\\(aq/g;
	$text =~ s/^[.]/\\&./mg;
	return $text;
}

# Returns the title, the prose, and the indented lines under each heading.
sub read_help
{
	my @command = @_;
	my ($title, @paragraphs) = split /\n\n/, output_of(@command, '--help');
	my %help = (title => $title, prose => []);

	for my $paragraph (@paragraphs)
	{
		if ($paragraph =~ /\A([\w ]+):\n(  .*)\z/s)
		{
			$help{$1} = [ map { s/^\s+//r } split /\n/, $2 ];
		}
		else
		{
			push @{ $help{prose} }, $paragraph;
		}
	}
	return \%help;
}

sub prose
{
	my ($help) = @_;
	return join(".PP\n", map { escape($_) . "\n" } @{ $help->{prose} });
}

sub terms
{
	my ($lines) = @_;
	return map { sprintf ".TP\n\\fB%s\\fR\n%s\n", split /  +/, escape($_), 2 } @{ $lines // [] };
}

sub verbatim
{
	my ($lines) = @_;
	return ".EX\n", (map { escape($_) . "\n" } @$lines), ".EE\n";
}

my $overview = read_help();

printf qq(.TH %s 1 "" "%s" "User Commands"\n), uc($program =~ s{.*/}{}r), output_of('--version');
print ".SH NAME\n", escape($overview->{title}), "\n";
print ".SH SYNOPSIS\n", verbatim($overview->{Usage});
print ".SH DESCRIPTION\n", prose($overview);
print ".SH OPTIONS\n", terms($overview->{'Common options'} // $overview->{Options});
print ".SH COMMANDS\n" if $overview->{Commands};
for my $line (@{ $overview->{Commands} // [] })
{
	my ($name, $summary) = split /  +/, $line;
	my $help = read_help(split / /, $name);

	print '.SS ', escape("$name - $summary"), "\n", verbatim($help->{Usage});
	print ".PP\n", prose($help), terms($help->{Options});
	print ".PP\nExample:\n.RS\n", verbatim($help->{Example}), ".RE\n";
}
print ".SH EXIT STATUS\n", terms($overview->{'Exit codes'});
print ".SH SEE ALSO\n.BR psql (1),\n.BR etcdctl (1)\n";
