/*
 * help.c
 *	  The text of --help.
 *
 * help-to-man.pl and completion.bash read it.  They rely on headings that end with a
 * colon, indented lines below them, and two spaces between a term and its meaning.
 */
#include <stdio.h>
#include <string.h>

#include "help.h"
#include "report.h"

static const struct
{
	int code;
	const char *meaning;
} exit_codes[] = {
	{EXIT_OK, "success, also when no key matches or the output's reader has gone"},
	{EXIT_ERROR, "refused by the server, bad input, or any other failure"},
	{EXIT_USAGE, "wrong command line"},
	{EXIT_UNAVAILABLE,
	 "no connection, no answer within --command-timeout, or a write in doubt"},
	{EXIT_COMPACTED, "revision compacted or lost (WL001)"},
	{EXIT_FUTURE_REVISION, "revision in the future (WL002)"},
	{EXIT_LEASE_LOST, "lease not found, expired or not renewed in time (WL003)"},
	{EXIT_LOCK_LOST, "lock lost"},
	{EXIT_LOCK_BUSY, "lock still held by another at the timeout"},
	{EXIT_CONDITION_FAILED, "--if-mod-revision or --if-absent did not hold"},
	{EXIT_CANNOT_RUN, "COMMAND could not be run"},
	{EXIT_NOT_FOUND, "COMMAND was not found"},
};

static void
print_options(const char *heading, const Option *options)
{
	if (options == NULL)
		return;
	printf("\n%s:\n", heading);
	for (const Option *option = options; option->id != 0; option++)
	{
		char letter[5] = "    ";
		char term[64];

		if (option->letter != 0)
			snprintf(letter, sizeof(letter), "-%c, ", option->letter);
		snprintf(term, sizeof(term), "--%s%s%s", option->name,
				 option->argument ? "=" : "", option->argument ? option->argument : "");
		printf("  %s%-22s  %s\n", letter, term, option->help);
	}
}

static void
print_example(const char *lines)
{
	fputs("\nExample:\n  ", stdout);
	for (const char *c = lines; *c != '\0'; c++)
		if (*c == '\n')
			fputs("\n  ", stdout);
		else
			putchar(*c);
	putchar('\n');
}

static void
print_exit_codes(void)
{
	puts("\nExit codes:");
	for (size_t i = 0; i < sizeof(exit_codes) / sizeof(exit_codes[0]); i++)
		printf("  %-5d  %s\n", exit_codes[i].code, exit_codes[i].meaning);
	printf("  %d+N  ended by signal N\n", EXIT_SIGNAL);
	puts("  other  COMMAND's own exit code, which may also be one of the above");
}

void
print_overview(const char *family)
{
	const char *example = NULL;

	puts(
		"etcdwatch - keys, watches, leases and locks in PostgreSQL\n"
		"\nUsage:\n  etcdwatch [OPTION]... SUBCOMMAND [ARGUMENT]...\n"
		"\nThe database needs the etcdwatch extension. The connection follows libpq's\n"
		"conventions: PGHOST, PGDATABASE and the other variables, ~/.pgpass and service\n"
		"files. Each subcommand has its own --help.\n"
		"\nCommands:");
	for (const Command *const *command = commands; *command != NULL; command++)
		if (family == NULL || strncmp((*command)->name, family, strlen(family)) == 0)
		{
			printf("  %-16s  %s\n", (*command)->name, (*command)->summary);
			example = example ? example : (*command)->example;
		}
	print_options("Common options", common_options);
	print_exit_codes();
	print_example(example ? example : "");
}

void
print_command_help(const Command *command)
{
	printf("etcdwatch %s - %s\n\nUsage:\n  etcdwatch %s [OPTION]...%s%s\n\n%s\n",
		   command->name, command->summary, command->name, *command->usage ? " " : "",
		   command->usage, command->description);
	print_options("Options", command->options);
	print_options("Common options", common_options);
	print_example(command->example);
}
