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
#include <strings.h>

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
		if ((*command)->alias != NULL && strcmp((*command)->alias, name) == 0)
		{
			call->command = *command;
			return;
		}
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

static _Noreturn void
refuse_argument(const Call *call, const char *word)
{
	usage_error(call, "unexpected argument \"%s\"%s", word,
				call->command->takes_program ? "; a command to run goes after --" : "");
}

static void
take_argument(Call *call, char **argv, const size_t *lengths, int index)
{
	const char *word = argv[index];

	if (call->argument_count == call->command->max_arguments)
		refuse_argument(call, word);
	call->arguments[call->argument_count++] =
		(etcdwatch_bytes){word, lengths != NULL ? lengths[index] : strlen(word)};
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

/* Reads up to "--" or a program.  The grammar grows when the command is known. */
static void
take_words(Call *call, const char **family, int argc, char **argv, const size_t *lengths)
{
	Grammar grammar = {.letters = "-:"};

	learn(&grammar, common_options);
	optind = 0; /* makes getopt forget any earlier call */
	for (int index = 1;; index = optind)
	{
		int found = getopt_long(argc, argv, grammar.letters, grammar.names, NULL);
		const Command *command = call->command;

		if (found == -1)
			return;
		if (found != PLAIN_WORD)
			take_option(call, found, argv[index]);
		else if (command == NULL)
		{
			take_command_word(call, family, argv[index]);
			if (call->command != NULL)
				learn(&grammar, call->command->options);
		}
		else if (command->needs_no_dashes &&
				 call->argument_count == command->max_arguments)
		{
			optind = index;
			return;
		}
		else
			take_argument(call, argv, lengths, index);
	}
}

static void
settle_format(Call *call)
{
	refuse_together(call, OPT_JSON, OPT_WRITE_OUT);
	call->as_etcdctl =
		parse_choice(call, OPT_WRITE_OUT, (const char *[]){"simple", "json", NULL}) == 1;
	if (call->as_etcdctl)
		call->options[OPT_JSON] = "";
}

bool
parse_call(Call *call, int argc, char **argv, const size_t *lengths)
{
	const char *family = NULL;
	const Command *command;

	if ((call->arguments = calloc(argc + 2, sizeof(etcdwatch_bytes))) == NULL)
		exit(report_errno("read the arguments"));
	take_words(call, &family, argc, argv, lengths);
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
	while (optind < argc && (!command->takes_program || call->argument_count == 0))
		take_argument(call, argv, lengths, optind++);
	if (optind < argc && strcmp(argv[optind], "--") == 0)
		optind++;
	if (optind < argc)
		call->program = argv + optind;
	if (call->argument_count < command->min_arguments)
		usage_error(call, "too few arguments; expected %s", command->usage);
	settle_format(call);
	return true;
}

static int64_t
parse_integer(const Call *call, const char *text, const char *what, bool is_signed)
{
	char *end;
	int64_t number;

	if (text == NULL)
		return 0;
	errno = 0;
	number = strtoimax(text, &end, 10);
	if (!isdigit((unsigned char) text[is_signed && text[0] == '-']) || *end != '\0' ||
		errno != 0)
		usage_error(call, "%s must be a decimal number%s, not \"%s\"", what,
					is_signed ? "" : ", 0 or more", text);
	return number;
}

int64_t
parse_number(const Call *call, const char *text, const char *what)
{
	return parse_integer(call, text, what, false);
}

int64_t
parse_lease(const Call *call, const char *text, const char *what)
{
	return parse_integer(call, text, what, true);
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
		if (text == NULL || strcasecmp(text, choices[i]) == 0)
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

etcdwatch_span
parse_span(const Call *call)
{
	etcdwatch_span span = {ETCDWATCH_SPAN_KEY, call->arguments[0], call->arguments[1]};

	refuse_together(call, OPT_PREFIX, OPT_FROM_KEY);
	if (span.end.data && (call->options[OPT_PREFIX] || call->options[OPT_FROM_KEY]))
		usage_error(call, "RANGE_END cannot be used with --prefix or --from-key");
	if (call->argument_count > 2)
		refuse_argument(call, call->arguments[2].data);
	if (span.end.data != NULL)
		span.kind = ETCDWATCH_SPAN_RANGE;
	else if (call->options[OPT_FROM_KEY])
		span.kind = ETCDWATCH_SPAN_FROM;
	else if (call->options[OPT_PREFIX])
		span.kind = ETCDWATCH_SPAN_PREFIX;
	return span;
}

etcdwatch_span *
parse_spans(const Call *call, size_t *count)
{
	etcdwatch_span *spans = calloc(call->argument_count, sizeof(etcdwatch_span));

	if (spans == NULL)
		exit(report_errno("read the arguments"));
	*count = 1;
	if (!call->options[OPT_PREFIX] || call->options[OPT_FROM_KEY])
		spans[0] = parse_span(call);
	else
		for (*count = 0; *count < (size_t) call->argument_count; ++*count)
			spans[*count] =
				(etcdwatch_span){ETCDWATCH_SPAN_PREFIX, .key = call->arguments[*count]};
	return spans;
}

etcdwatch_keys
keys_of_span(const etcdwatch_span *span)
{
	if (span->kind == ETCDWATCH_SPAN_RANGE || span->kind == ETCDWATCH_SPAN_FROM)
		return (etcdwatch_keys){.from_key = span->key.data, .to_key = span->end.data};
	return (etcdwatch_keys){.prefix = span->key.data,
							.exact = span->kind == ETCDWATCH_SPAN_KEY};
}
