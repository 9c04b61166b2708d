/*
 * cmd_keys.c
 *	  get, put and del.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "arguments.h"
#include "output.h"
#include "report.h"

static int
print_count(const Call *call, const char *name, int64_t count)
{
	return print_result(call, json_pack("{sI}", name, (json_int_t) count), "%" PRId64,
						count);
}

static int
run_get(const Call *call)
{
	etcdwatch_query query = {
		.keys = parse_keys(call),
		.revision = parse_number(call, call->options[OPT_REV], "--rev"),
		.limit = parse_number(call, call->options[OPT_LIMIT], "--limit"),
		.keys_only = call->options[OPT_KEYS_ONLY] != NULL,
		.no_metadata = call->options[OPT_JSON] == NULL,
	};
	int64_t count;
	int code;

	refuse_together(call, OPT_KEYS_ONLY, OPT_COUNT_ONLY);
	refuse_together(call, OPT_VALUE_ONLY, OPT_KEYS_ONLY);
	refuse_together(call, OPT_VALUE_ONLY, OPT_COUNT_ONLY);
	refuse_together(call, OPT_VALUE_ONLY, OPT_JSON);
	if (!call->options[OPT_COUNT_ONLY])
		return report_call(
			call, etcdwatch_range(call->client, &query, print_entry, (void *) call));

	query.limit = 0; /* as in etcd, the count is of the whole range */
	code = report_call(call, etcdwatch_count(call->client, &query, &count));
	return code != EXIT_OK ? code : print_count(call, "count", count);
}

const Command get_command = {
	.name = "get",
	.usage = "KEY [RANGE_END]",
	.summary = "print keys and their values",
	.description =
		"Prints each key and its value on two lines, in key order and all as of one\n"
		"revision. With RANGE_END, prints the keys from KEY up to but not including\n"
		"it.",
	.example = "etcdwatch get --prefix /config/",
	.options =
		(const Option[]){
			PREFIX_OPTION,
			FROM_KEY_OPTION,
			{OPT_REV, 0, "rev", "REVISION", "read as of this revision"},
			{OPT_LIMIT, 0, "limit", "COUNT", "print at most this many keys"},
			{OPT_KEYS_ONLY, 0, "keys-only", NULL, "leave the values out"},
			{OPT_COUNT_ONLY, 0, "count-only", NULL, "print only how many keys there are"},
			{OPT_VALUE_ONLY, 0, "print-value-only", NULL, "leave the keys out"},
			{0},
		},
	.min_arguments = 1,
	.max_arguments = 2,
	.run = run_get,
};

/* The caller frees *value, also on failure. */
static int
read_value(char **value)
{
	size_t capacity = 0;
	ssize_t length = getdelim(value, &capacity, '\0', stdin);

	if (length < 0 && !feof(stdin))
		return report_errno("read the value");
	if (length > 0 && (*value)[length - 1] == '\0')
		return report(EXIT_ERROR,
					  "the value has a zero byte at offset %zd; values are"
					  " text, so encode binary data, with base64 for one",
					  length - 1);
	if (length < 0)
	{
		free(*value);
		*value = NULL;
	}
	return EXIT_OK;
}

static int
run_put(const Call *call)
{
	int64_t lease = parse_number(call, call->options[OPT_LEASE], "--lease");
	const char *value = call->arguments[1];
	char *input = NULL;
	int code = EXIT_OK;

	if (value == NULL)
	{
		code = read_value(&input);
		value = input ? input : "";
	}
	if (code == EXIT_OK)
		code = report_call(call,
						   etcdwatch_put(call->client, call->arguments[0], value, lease));
	free(input);
	return code != EXIT_OK
			   ? code
			   : print_result(call, json_pack("{ss}", "key", call->arguments[0]), "OK");
}

const Command put_command = {
	.name = "put",
	.usage = "KEY [VALUE]",
	.summary = "set a key",
	.description =
		"Without VALUE, the value is all of standard input, with any final newline.\n"
		"Keys and values are UTF-8 text.",
	.example = "etcdwatch put /config/color blue",
	.options =
		(const Option[]){
			{OPT_LEASE, 0, "lease", "ID", "delete the key when this lease ends"},
			{0},
		},
	.min_arguments = 1,
	.max_arguments = 2,
	.run = run_put,
};

static int
run_del(const Call *call)
{
	etcdwatch_keys keys = parse_keys(call);
	int64_t deleted;
	int code = report_call(call, etcdwatch_delete(call->client, &keys, &deleted));

	return code != EXIT_OK ? code : print_count(call, "deleted", deleted);
}

const Command del_command = {
	.name = "del",
	.usage = "KEY [RANGE_END]",
	.summary = "delete keys",
	.description = "Deletes the keys in one revision, and prints how many there were.",
	.example = "etcdwatch del --prefix /config/old/",
	.options = (const Option[]){PREFIX_OPTION, FROM_KEY_OPTION, {0}},
	.min_arguments = 1,
	.max_arguments = 2,
	.run = run_del,
};
