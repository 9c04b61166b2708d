/*
 * operation.c
 *	  A get, put or del as a request to the server, alone or in a txn.
 */
#include <inttypes.h>
#include <string.h>

#include "arguments.h"
#include "bytes.h"
#include "etcdctl_json.h"
#include "operation.h"
#include "output.h"
#include "own_json.h"
#include "report.h"

#define SQLSTATE_NO_SUCH_FUNCTION "42883"

static etcdwatch_op
parse_get(const Call *call)
{
	static const char *const targets[] = {
		[ETCDWATCH_TARGET_KEY] = "KEY",
		[ETCDWATCH_TARGET_VERSION] = "VERSION",
		[ETCDWATCH_TARGET_CREATE_REVISION] = "CREATE",
		[ETCDWATCH_TARGET_MOD_REVISION] = "MODIFY",
		[ETCDWATCH_TARGET_VALUE] = "VALUE",
		NULL,
	};

	refuse_together(call, OPT_KEYS_ONLY, OPT_COUNT_ONLY);
	refuse_together(call, OPT_VALUE_ONLY, OPT_KEYS_ONLY);
	refuse_together(call, OPT_VALUE_ONLY, OPT_COUNT_ONLY);
	refuse_together(call, OPT_VALUE_ONLY, OPT_JSON);
	return (etcdwatch_op){
		.kind = ETCDWATCH_OP_GET,
		.revision = parse_number(call, call->options[OPT_REV], "--rev"),
		.limit = parse_number(call, call->options[OPT_LIMIT], "--limit"),
		.sort_by = parse_choice(call, OPT_SORT_BY, targets),
		.descending = parse_choice(call, OPT_ORDER,
								   (const char *[]){"ASCEND", "DESCEND", NULL}) == 1,
		.keys_only = call->options[OPT_KEYS_ONLY] != NULL,
		.with_count = call->options[OPT_JSON] != NULL,
		.count_only = call->options[OPT_COUNT_ONLY] != NULL,
	};
}

static etcdwatch_op
parse_put(const Call *call)
{
	refuse_together(call, OPT_LEASE, OPT_IGNORE_LEASE);
	if (call->options[OPT_IGNORE_VALUE] && call->argument_count > 1)
		usage_error(call, "--ignore-value takes no VALUE");
	return (etcdwatch_op){
		.kind = ETCDWATCH_OP_PUT,
		.value = call->arguments[1],
		.lease = parse_lease(call, call->options[OPT_LEASE], "--lease"),
		.keep_value = call->options[OPT_IGNORE_VALUE] != NULL,
		.keep_lease = call->options[OPT_IGNORE_LEASE] != NULL,
	};
}

etcdwatch_op
parse_operation(const Call *call, etcdwatch_span span)
{
	etcdwatch_op op = {.kind = ETCDWATCH_OP_DELETE};

	if (call->command == &get_command)
		op = parse_get(call);
	else if (call->command == &put_command)
		op = parse_put(call);
	op.span = span;
	op.with_prev = call->options[OPT_PREV_KV] != NULL;
	return op;
}

static bool
is_all_ascii(const etcdwatch_op *op)
{
	bool ascii = is_ascii(op->span.key) && is_ascii(op->span.end) && is_ascii(op->value);

	for (size_t i = 0; ascii && i < op->compare_count; i++)
		ascii = is_ascii(op->compares[i].span.key) && is_ascii(op->compares[i].value);
	for (size_t i = 0; ascii && i < op->success_count; i++)
		ascii = is_all_ascii(&op->on_success[i]);
	for (size_t i = 0; ascii && i < op->failure_count; i++)
		ascii = is_all_ascii(&op->on_failure[i]);
	return ascii;
}

int
check_encoding(const Call *call, const etcdwatch_op *op)
{
	bool converts;
	int code = report_call(call, etcdwatch_converts_text(call->client, &converts));

	if (code != EXIT_OK || !converts || is_all_ascii(op))
		return code;
	return report(EXIT_ERROR, "this request takes only ASCII, because the database's"
							  " encoding is not UTF-8");
}

int
execute(const Call *call, const etcdwatch_op *op, const etcdwatch_result **result)
{
	int code = check_encoding(call, op);

	return code != EXIT_OK
			   ? code
			   : report_call(call, etcdwatch_execute(call->client, op, result));
}

bool
failed_on_old_catalog(const Call *call, etcdwatch_status status)
{
	return status == ETCDWATCH_REFUSED &&
		   strcmp(etcdwatch_client_error(call->client)->sqlstate,
				  SQLSTATE_NO_SUCH_FUNCTION) == 0;
}

int
print_response(const Call *call, const etcdwatch_op *op, const etcdwatch_result *result)
{
	int code = EXIT_OK;

	if (call->as_etcdctl)
		return print_json(etcdctl_json_result(op, result));
	if (call->options[OPT_JSON] && op->kind != ETCDWATCH_OP_GET)
		return print_json(own_json_result(op, result));

	if (op->kind == ETCDWATCH_OP_TXN)
		code = print_raw(result->succeeded ? "SUCCESS\n" : "FAILURE\n");
	else if (op->kind == ETCDWATCH_OP_PUT)
		code = print_raw("OK\n");
	else if (op->kind == ETCDWATCH_OP_DELETE || op->count_only)
		code = print_result(call, json_pack("{sI}", "count", (json_int_t) result->count),
							"%" PRId64, result->count);
	for (size_t i = 0; code == EXIT_OK && i < result->kv_count; i++)
		code = print_kv((void *) call, &result->kvs[i]);
	return code;
}
