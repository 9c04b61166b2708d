/*
 * cmd_txn.c
 *	  txn.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arguments.h"
#include "deadline.h"
#include "input.h"
#include "operation.h"
#include "output.h"
#include "report.h"
#include "words.h"

#define MAX_INPUT_BYTES (128 << 20)
#define MAX_LINES 10000
#define MAX_WORDS 32

typedef enum Section
{
	SECTION_COMPARES,
	SECTION_SUCCESS,
	SECTION_FAILURE,
	SECTION_END
} Section;

/* Takes room for the limits at once: pages that stay untouched cost nothing. */
typedef struct Script
{
	const Call *call;
	FILE *input;
	char *text; /* the lines so far, which all else points into */
	size_t length;
	long lines;

	etcdwatch_compare *compares;
	etcdwatch_op *ops; /* of both branches */
	Call *calls;	   /* that they come from */
	size_t op_count;
	etcdwatch_op txn;
} Script;

/* Sets *line to NULL at the end of the input. */
static int
read_line(Script *script, char **line)
{
	char *start = script->text + script->length;
	int next;

	report_line(++script->lines);
	while ((next = getc_unlocked(script->input)) != EOF && next != '\n' && next != '\0' &&
		   script->length < MAX_INPUT_BYTES)
		script->text[script->length++] = (char) next;
	if (ferror(script->input))
		return report_errno("read the input");
	if (script->length >= MAX_INPUT_BYTES || (script->lines > MAX_LINES && next != EOF))
		return report(EXIT_ERROR,
					  "the input is too large: the limits are %d MB and %d lines",
					  MAX_INPUT_BYTES >> 20, MAX_LINES);
	if (next == '\0')
		return report(EXIT_ERROR,
					  "there is a zero byte; write \"\\x00\" for one, and give"
					  " UTF-16 a byte-order mark");
	script->text[script->length++] = '\0';
	*line = next == EOF && *start == '\0' ? NULL : start;
	return EXIT_OK;
}

static etcdwatch_op
operation_of(const Script *script, Call *call)
{
	etcdwatch_op op;

	for (OptionId id = OPT_DBNAME; id <= OPT_VERSION; id++)
		if (call->options[id] != NULL)
			usage_error(call, "common options go on the command line");
	if (call->options[OPT_IF_ABSENT] || call->options[OPT_IF_MOD_REVISION])
		usage_error(call, "conditions go among the compares");
	call->options[OPT_JSON] = script->call->options[OPT_JSON];
	call->options[OPT_HEX] = script->call->options[OPT_HEX];

	op = parse_operation(call, call->command == &put_command
								   ? (etcdwatch_span){.key = call->arguments[0]}
								   : parse_span(call));
	if (op.kind == ETCDWATCH_OP_PUT && op.value.data == NULL && !op.keep_value)
		usage_error(call, "put needs a VALUE");
	return op;
}

static int
add_request(Script *script, char *line)
{
	Call *call = &script->calls[script->op_count];
	char *words[MAX_WORDS + 2] = {"etcdwatch"};
	size_t lengths[MAX_WORDS + 1] = {0};
	int count = 1;

	for (; skip_spaces(&line) != '\0'; count++)
	{
		etcdwatch_bytes word = take_word(&line);

		if (word.data == NULL)
			return EXIT_ERROR;
		if (count > MAX_WORDS)
			return report(EXIT_ERROR,
						  "too many words; put a value with spaces in quotes");
		words[count] = (char *) word.data;
		lengths[count] = word.length;
	}
	if (count == 1 || (strcmp(words[1], "get") != 0 && strcmp(words[1], "put") != 0 &&
					   strcmp(words[1], "del") != 0))
		return report(EXIT_ERROR, "expected get, put, del or an empty line");

	parse_call(call, count, words, lengths);
	script->ops[script->op_count++] = operation_of(script, call);
	return EXIT_OK;
}

static int
add_line(Script *script, Section section, char *line)
{
	etcdwatch_op *txn = &script->txn;

	if (section == SECTION_END)
		return report(EXIT_ERROR,
					  "the third empty line has ended the txn, but more follows");
	if (section == SECTION_COMPARES)
		return parse_compare(line, &script->compares[txn->compare_count++]) ? EXIT_OK
																			: EXIT_ERROR;
	++*(section == SECTION_SUCCESS ? &txn->success_count : &txn->failure_count);
	return add_request(script, line);
}

static void
prompt(const Call *call, Section section)
{
	static const char *const prompts[] = {
		"compares:\n",
		"success requests (get, put, del):\n",
		"failure requests (get, put, del):\n",
	};

	if (call->options[OPT_INTERACTIVE] && section < SECTION_END)
	{
		print_raw(prompts[section]);
		output_flush();
	}
}

/* Somebody who types, or a program that waits for our answer, sends no end of input. */
static int
read_script(Script *script)
{
	bool awaits_answer = script->call->options[OPT_INTERACTIVE] || isatty(STDIN_FILENO);
	Section section = SECTION_COMPARES;
	int code = EXIT_OK;
	char *line = NULL;

	while (code == EXIT_OK && !(awaits_answer && section == SECTION_END) &&
		   (code = read_line(script, &line)) == EXIT_OK && line != NULL)
	{
		if (skip_spaces(&line) != '\0')
			code = add_line(script, section, line);
		else if (section < SECTION_END)
			prompt(script->call, ++section);
	}
	report_line(0);
	if (code == EXIT_OK && section == SECTION_COMPARES)
		return report(EXIT_ERROR,
					  "the input ends before the empty line that ends the compares");
	script->txn.compares = script->compares;
	script->txn.on_success = script->ops;
	script->txn.on_failure = script->ops + script->txn.success_count;
	return code;
}

static int
run_script(const Script *script)
{
	const Call *call = script->call;
	const etcdwatch_result *result;
	int code = execute(call, &script->txn, &result);

	if (code != EXIT_OK)
		return code;
	code = print_response(call, &script->txn, result);
	for (size_t i = 0;
		 code == EXIT_OK && !call->options[OPT_JSON] && i < result->result_count; i++)
	{
		size_t index = result->succeeded ? i : script->txn.success_count + i;

		print_raw("\n");
		code = print_response(&script->calls[index], &script->ops[index],
							  &result->results[i]);
	}
	return code;
}

static int
run_txn(const Call *call)
{
	Script script = {
		.call = call,
		.text = malloc(MAX_INPUT_BYTES + 1),
		.compares = calloc(MAX_LINES + 1, sizeof(etcdwatch_compare)),
		.ops = calloc(MAX_LINES + 1, sizeof(etcdwatch_op)),
		.calls = calloc(MAX_LINES + 1, sizeof(Call)),
		.txn.kind = ETCDWATCH_OP_TXN,
	};
	int code;

	deadline_stop();
	prompt(call, SECTION_COMPARES);
	if (!script.text || !script.compares || !script.ops || !script.calls ||
		(script.input = input_open(STDIN_FILENO)) == NULL)
		code = report_errno("read the input");
	else
	{
		code = read_script(&script);
		fclose(script.input);
		deadline_start(call, 0);
		if (code == EXIT_OK)
			code = run_script(&script);
	}
	for (size_t i = 0; i < script.op_count; i++)
		free(script.calls[i].arguments);
	free(script.calls);
	free(script.ops);
	free(script.compares);
	free(script.text);
	return code;
}

const Command txn_command = {
	.name = "txn",
	.usage = "",
	.summary = "compare keys, then read and write them, all at once",
	.description =
		"Reads three lists from standard input, with an empty line after each: compares,\n"
		"the requests to run if they all hold, and those to run otherwise. A compare is\n"
		"value, version, create, mod or lease of a key, then =, !=, < or >, and a value.\n"
		"A request is a get, put or del. Prints SUCCESS or FAILURE and the responses,\n"
		"and exits with 0 either way.",
	.example =
		"printf '%s\\n' 'version(\"/mode\") = \"0\"' '' 'put /mode slow' '' 'get /mode' |\n"
		"  etcdwatch txn",
	.options =
		(const Option[]){
			{OPT_INTERACTIVE, 'i', "interactive", NULL, "ask for each list"},
			{0},
		},
	.run = run_txn,
};
