/*
 * arguments.c
 *	  Reads the command line.
 */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arguments.h"
#include "help.h"
#include "report.h"

/* What getopt_long returns for a word that is no option, and for our options. */
#define PLAIN_WORD 1
#define OPTION_BASE 256

#define MAX_DURATION_MS 1e15

typedef struct Grammar
{
	struct option names[OPTION_IDS];
	char letters[2 * OPTION_IDS];
	int count;
} Grammar;

static void
learn(Grammar *grammar, const Option *options)
{
	for (const Option *option = options; option != NULL && option->id != 0; option++)
	{
		char *end = strchr(grammar->letters, '\0');

		grammar->names[grammar->count++] = (struct option){
			option->name, option->argument ? required_argument : no_argument, NULL,
			OPTION_BASE + (int) option->id};
		if (option->letter != 0)
			*end++ = option->letter;
		if (option->letter != 0 && option->argument != NULL)
			*end = ':';
	}
}

/* By getopt_long's result, which is a letter or an id. */
static const Option *
find_option(const Call *call, int found)
{
	const Option *lists[] = {common_options,
							 call->command ? call->command->options : NULL};

	for (int i = 0; i < 2; i++)
		for (const Option *option = lists[i]; option != NULL && option->id != 0; option++)
			if (found == option->letter || found == OPTION_BASE + (int) option->id)
				return option;
	return NULL;
}

static const char *
name_of(const Call *call, OptionId id)
{
	return find_option(call, OPTION_BASE + (int) id)->name;
}

/* The first word of a two-word name, such as "lease", is a family of commands. */
static void
take_command_word(Call *call, const char **family, const char *word)
{
	char name[64];
	size_t length;

	snprintf(name, sizeof(name), "%s%s%s", *family ? *family : "", *family ? " " : "",
			 word);
	length = strlen(name);
	for (const Command *const *command = commands; *command != NULL; command++)
	{
		if (strncmp((*command)->name, name, length) != 0)
			continue;
		if ((*command)->name[length] == '\0')
			call->command = *command;
		else if ((*command)->name[length] == ' ')
			*family = word;
		else
			continue;
		return;
	}
	if (strcmp(name, "help") != 0)
		usage_error(call, "unknown command \"%s\"", name);
	call->options[OPT_HELP] = "";
}

static void
take_argument(Call *call, const char *word)
{
	int count = (call->arguments[0] != NULL) + (call->arguments[1] != NULL);

	if (count == call->command->max_arguments)
		usage_error(call, "unexpected argument \"%s\"%s", word,
					call->command->takes_program ? "; a command to run goes after --"
												 : "");
	call->arguments[count] = word;
}

static void
take_option(Call *call, int found, const char *word)
{
	const Option *option = find_option(call, found);

	if (found == ':')
		usage_error(call, "option \"%s\" needs a value", word);
	if (found == '?' && optopt >= OPTION_BASE)
		usage_error(call, "option \"--%s\" takes no value",
					find_option(call, optopt)->name);
	if (option == NULL)
		usage_error(call, "unknown option \"%s\"%s", word,
					optopt != 0 ? "; an argument that begins with - goes after --" : "");
	call->options[option->id] = optarg ? optarg : "";
}

/* Reads up to "--".  The grammar grows when the command is known. */
static void
take_words(Call *call, const char **family, int argc, char **argv)
{
	Grammar grammar = {.letters = "-:"};

	learn(&grammar, common_options);
	for (;;)
	{
		const char *word = argv[optind];
		int found = getopt_long(argc, argv, grammar.letters, grammar.names, NULL);

		if (found == -1)
			return;
		if (found != PLAIN_WORD)
			take_option(call, found, word);
		else if (call->command != NULL)
			take_argument(call, word);
		else
		{
			take_command_word(call, family, word);
			if (call->command != NULL)
				learn(&grammar, call->command->options);
		}
	}
}

bool
parse_call(Call *call, int argc, char **argv)
{
	const char *family = NULL;
	const Command *command;

	take_words(call, &family, argc, argv);
	command = call->command;
	if (call->options[OPT_VERSION])
		puts("etcdwatch " ETCDWATCH_VERSION);
	else if (call->options[OPT_HELP] && command != NULL)
		print_command_help(command);
	else if (call->options[OPT_HELP])
		print_overview(family);
	if (call->options[OPT_VERSION] || call->options[OPT_HELP])
		return false;
	if (command == NULL)
		usage_error(call, "no %s%scommand was given", family ? family : "",
					family ? " " : "");

	/* "--" also lets a key or a value begin with a hyphen. */
	while (optind < argc && (!command->takes_program || call->arguments[0] == NULL))
		take_argument(call, argv[optind++]);
	if (optind < argc && strcmp(argv[optind], "--") == 0)
		optind++;
	if (optind < argc)
		call->program = argv + optind;
	if (command->min_arguments > 0 && call->arguments[command->min_arguments - 1] == NULL)
		usage_error(call, "too few arguments; expected %s", command->usage);
	return true;
}

int64_t
parse_number(const Call *call, const char *text, const char *what)
{
	char *end;
	int64_t number;

	if (text == NULL)
		return 0;
	errno = 0;
	number = strtoimax(text, &end, 10);
	if (!isdigit((unsigned char) text[0]) || *end != '\0' || errno != 0)
		usage_error(call, "%s must be a decimal number, 0 or more, not \"%s\"", what,
					text);
	return number;
}

int64_t
parse_duration_ms(const Call *call, const char *text, const char *what)
{
	static const struct
	{
		const char *suffix;
		double milliseconds;
	} units[] = {{"", 1e3}, {"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}};
	char *end;
	double amount;

	if (text == NULL)
		return 0;
	amount = strtod(text, &end);
	for (size_t i = 0; i < sizeof(units) / sizeof(units[0]); i++)
		if (end != text && strcmp(end, units[i].suffix) == 0 && amount >= 0 &&
			amount * units[i].milliseconds < MAX_DURATION_MS)
			return (int64_t) (amount * units[i].milliseconds + 0.5);
	usage_error(call, "%s must be seconds, or a time like 500ms, 5m or 2h, not \"%s\"",
				what, text);
}

int
parse_choice(const Call *call, OptionId id, const char *const *choices)
{
	const char *text = call->options[id];

	for (int i = 0; choices[i] != NULL; i++)
		if (text == NULL || strcmp(text, choices[i]) == 0)
			return i;
	usage_error(call, "\"%s\" is not a choice for --%s", text, name_of(call, id));
}

void
refuse_together(const Call *call, OptionId one, OptionId other)
{
	if (call->options[one] && call->options[other])
		usage_error(call, "--%s and --%s cannot be used together", name_of(call, one),
					name_of(call, other));
}

etcdwatch_keys
parse_keys(const Call *call)
{
	const char *key = call->arguments[0];
	const char *range_end = call->arguments[1];

	refuse_together(call, OPT_PREFIX, OPT_FROM_KEY);
	if (range_end != NULL && (call->options[OPT_PREFIX] || call->options[OPT_FROM_KEY]))
		usage_error(call, "RANGE_END cannot be used with --prefix or --from-key");
	if (range_end != NULL || call->options[OPT_FROM_KEY])
		return (etcdwatch_keys){.from_key = key, .to_key = range_end};
	return (etcdwatch_keys){.prefix = key, .exact = !call->options[OPT_PREFIX]};
}
