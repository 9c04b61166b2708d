/*
 * cmd_put.c
 *	  put and del.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "arguments.h"
#include "bytes.h"
#include "deadline.h"
#include "operation.h"
#include "output.h"
#include "report.h"

#define IF_MOD_REVISION_OPTION                                                           \
	{                                                                                    \
		OPT_IF_MOD_REVISION, 0, "if-mod-revision", "REVISION",                           \
			"only if the key was last changed in this revision"                          \
	}

static int
write_text(const Call *call, const etcdwatch_op *op)
{
	etcdwatch_keys keys = keys_of_span(&op->span);
	etcdwatch_result result = {0};
	etcdwatch_status status;

	if (has_zero_byte(op->value))
		return report(EXIT_ERROR,
					  "the value has a zero byte, which needs etcdwatch 1.1 in"
					  " a database whose encoding is UTF-8");
	if (op->kind == ETCDWATCH_OP_PUT)
		status =
			etcdwatch_put(call->client, op->span.key.data, op->value.data, op->lease);
	else
		status = etcdwatch_delete(call->client, &keys, &result.count);
	return status != ETCDWATCH_OK ? report_call(call, status)
								  : print_response(call, op, &result);
}

/* An absent key counts as last changed in revision 0. */
static int
write_if(const Call *call, const etcdwatch_op *op, int64_t mod_revision)
{
	etcdwatch_compare compare = {.span = op->span,
								 .target = ETCDWATCH_TARGET_MOD_REVISION,
								 .number = mod_revision};
	etcdwatch_op look = {.kind = ETCDWATCH_OP_GET, .span = op->span, .keys_only = true};
	etcdwatch_op txn = {
		.kind = ETCDWATCH_OP_TXN,
		.compares = &compare,
		.compare_count = 1,
		.on_success = op,
		.success_count = 1,
		.on_failure = &look,
		.failure_count = 1,
	};
	const etcdwatch_result *result;
	int code = execute(call, &txn, &result);

	if (code != EXIT_OK)
		return code;
	if (result->succeeded)
		return print_response(call, op, result->results);
	if (result->results->kv_count == 0)
		return report_key(EXIT_CONDITION_FAILED, op->span.key, "does not exist");
	return report_key(EXIT_CONDITION_FAILED, op->span.key,
					  "exists with mod_revision %" PRId64,
					  result->results->kvs->mod_revision);
}

/* A request costs the server more than a plain put or delete does. */
static bool
needs_request(const Call *call, const etcdwatch_op *op)
{
	return call->options[OPT_JSON] != NULL || op->span.kind != ETCDWATCH_SPAN_KEY ||
		   !is_text(op->span.key) || (op->value.data != NULL && !is_text(op->value));
}

/* For what the calls for text can do too, if with less to report. */
static int
write_plainly(const Call *call, const etcdwatch_op *op)
{
	const etcdwatch_result *result;
	bool converts;
	etcdwatch_status status = etcdwatch_converts_text(call->client, &converts);

	if (status != ETCDWATCH_OK)
		return report_call(call, status);
	if (converts || !needs_request(call, op))
		return write_text(call, op);
	status = etcdwatch_execute(call->client, op, &result);
	if (failed_on_old_catalog(call, status))
		return write_text(call, op);
	return status != ETCDWATCH_OK ? report_call(call, status)
								  : print_response(call, op, result);
}

static int
write_keys(const Call *call, const etcdwatch_op *op, int64_t mod_revision)
{
	const etcdwatch_result *result;
	int code;

	if (call->options[OPT_IF_MOD_REVISION] || call->options[OPT_IF_ABSENT])
		return write_if(call, op, mod_revision);
	if (!op->with_prev && !op->keep_value && !op->keep_lease)
		return write_plainly(call, op);
	code = execute(call, op, &result);
	return code != EXIT_OK ? code : print_response(call, op, result);
}

static int64_t
parse_condition(const Call *call)
{
	refuse_together(call, OPT_IF_ABSENT, OPT_IF_MOD_REVISION);
	return parse_number(call, call->options[OPT_IF_MOD_REVISION], "--if-mod-revision");
}

/*
 * Takes room for the largest value at once: pages that stay untouched cost nothing.  The
 * caller frees value->data, also on failure.
 */
static int
read_value(etcdwatch_bytes *value)
{
	char *data = malloc(MAX_VALUE_BYTES + 1);

	if ((value->data = data) == NULL)
		return report_errno("read the value");
	value->length = fread(data, 1, MAX_VALUE_BYTES + 1, stdin);
	if (ferror(stdin))
		return report_errno("read the value");
	if (value->length > MAX_VALUE_BYTES)
		return report(EXIT_ERROR, "the value is too large: the limit is %d MB",
					  MAX_VALUE_BYTES >> 20);

	/* That is what a failed command leaves in a pipe. */
	if (value->length == 0)
		return report(EXIT_ERROR,
					  "standard input is empty; for an empty value, give '' as VALUE");
	data[value->length] = '\0';
	return EXIT_OK;
}

static int
run_put(const Call *call)
{
	etcdwatch_op op = parse_operation(call, (etcdwatch_span){.key = call->arguments[0]});
	int64_t mod_revision = parse_condition(call);
	int code;

	if (op.value.data != NULL || op.keep_value)
		return write_keys(call, &op, mod_revision);

	deadline_stop();
	code = read_value(&op.value);
	deadline_start(call, 0);
	if (code == EXIT_OK)
		code = write_keys(call, &op, mod_revision);
	free((char *) op.value.data);
	return code;
}

const Command put_command = {
	.name = "put",
	.usage = "KEY [VALUE]",
	.summary = "set a key",
	.description =
		"Without VALUE, the value is all of standard input, with any final newline.\n"
		"That may be any bytes, from one up to 64 MB.",
	.example = "etcdwatch put /config/color blue",
	.options =
		(const Option[]){
			{OPT_LEASE, 0, "lease", "ID", "delete the key when this lease ends"},
			{OPT_IF_ABSENT, 0, "if-absent", NULL, "only if the key does not exist"},
			IF_MOD_REVISION_OPTION,
			{OPT_PREV_KV, 0, "prev-kv", NULL, "also print what it replaces"},
			{OPT_IGNORE_VALUE, 0, "ignore-value", NULL, "keep the key's value"},
			{OPT_IGNORE_LEASE, 0, "ignore-lease", NULL, "keep the key's lease"},
			{0},
		},
	.min_arguments = 1,
	.max_arguments = 2,
	.run = run_put,
};

static int
run_del(const Call *call)
{
	etcdwatch_op op = parse_operation(call, parse_span(call));

	if (call->options[OPT_IF_MOD_REVISION] && op.span.kind != ETCDWATCH_SPAN_KEY)
		usage_error(call, "--if-mod-revision takes one key");
	return write_keys(call, &op, parse_condition(call));
}

const Command del_command = {
	.name = "del",
	.usage = "KEY [RANGE_END]",
	.summary = "delete keys",
	.description = "Deletes the keys in one revision, and prints how many there were.",
	.example = "etcdwatch del --prefix /config/old/",
	.options =
		(const Option[]){
			PREFIX_OPTION,
			FROM_KEY_OPTION,
			IF_MOD_REVISION_OPTION,
			{OPT_PREV_KV, 0, "prev-kv", NULL, "also print what it deletes"},
			{0},
		},
	.min_arguments = 1,
	.max_arguments = 2,
	.run = run_del,
};
