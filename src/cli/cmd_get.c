/*
 * cmd_get.c
 *	  get.
 */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "arguments.h"
#include "bytes.h"
#include "etcdctl_json.h"
#include "operation.h"
#include "output.h"
#include "report.h"

/* etcdctl's one object, written as the pages come. */
typedef struct Document
{
	int64_t revision;
	int64_t count;
} Document;

static int
print_text_entry(void *arg, const etcdwatch_entry *entry)
{
	etcdwatch_kv kv = etcdwatch_entry_kv(entry);

	return print_kv(arg, &kv);
}

static bool
has_text_form(const Call *call, const etcdwatch_query_bytes *query)
{
	return query->span_count == 1 && !call->as_etcdctl;
}

static int
get_text(const Call *call, const etcdwatch_op *op)
{
	etcdwatch_query query = {
		.keys = keys_of_span(&op->span),
		.revision = op->revision,
		.limit = op->count_only ? 0 : op->limit,
		.keys_only = op->keys_only,
		.no_metadata = call->options[OPT_JSON] == NULL,
	};
	etcdwatch_result result = {0};
	int code;

	if (!op->count_only)
		return report_call(
			call, etcdwatch_range(call->client, &query, print_text_entry, (void *) call));
	code = report_call(call, etcdwatch_count(call->client, &query, &result.count));
	return code != EXIT_OK ? code : print_response(call, op, &result);
}

static int
open_document(const Document *document)
{
	print_raw("{\"header\":");
	return print_json_piece(etcdctl_json_header(document->revision));
}

static int
add_to_document(void *arg, const etcdwatch_kv *kv)
{
	Document *document = arg;
	int code = document->count == 0 ? open_document(document) : EXIT_OK;

	print_raw(document->count++ == 0 ? ",\"kvs\":[" : ",");
	return code != EXIT_OK ? code : print_json_piece(etcdctl_json_kv(kv));
}

static int
get_document(const Call *call, etcdwatch_query_bytes *query)
{
	Document document = {0};
	etcdwatch_status status = etcdwatch_range_bytes(call->client, query, add_to_document,
													&document, &document.revision);
	int64_t total = document.count;

	query->revision = document.revision;
	if (status == ETCDWATCH_OK && query->limit != 0 && total == query->limit)
		status = etcdwatch_count_bytes(call->client, query, &total);
	if (status != ETCDWATCH_OK)
		return report_call(call, status);
	if (total == 0)
		return open_document(&document) != EXIT_OK ? EXIT_ERROR : print_raw("}\n");
	printf("]%s,\"count\":%" PRId64, total > document.count ? ",\"more\":true" : "",
		   total);
	return print_raw("}\n");
}

static int
get_bytes(const Call *call, const etcdwatch_op *op, etcdwatch_query_bytes *query)
{
	etcdwatch_result result = {.revision = op->revision};
	etcdwatch_status status = ETCDWATCH_OK;

	query->revision = op->revision;
	query->limit = op->limit;
	query->keys_only = op->keys_only;
	if (!op->count_only && call->as_etcdctl)
		return get_document(call, query);

	if (op->count_only && call->as_etcdctl && op->revision == 0)
		status = etcdwatch_revision(call->client, &result.revision);
	query->revision = result.revision;
	if (status == ETCDWATCH_OK && op->count_only)
		status = etcdwatch_count_bytes(call->client, query, &result.count);
	else if (status == ETCDWATCH_OK)
		status =
			etcdwatch_range_bytes(call->client, query, print_kv, (void *) call, NULL);

	if (failed_on_old_catalog(call, status) && has_text_form(call, query))
		return get_text(call, op);
	if (status != ETCDWATCH_OK || !op->count_only)
		return report_call(call, status);
	return print_response(call, op, &result);
}

static int
get(const Call *call, const etcdwatch_span *spans, size_t count)
{
	etcdwatch_op op = parse_operation(call, spans[0]);
	etcdwatch_query_bytes query = {.spans = spans, .span_count = count};
	bool is_sorted = op.sort_by != ETCDWATCH_TARGET_KEY || op.descending;
	const etcdwatch_result *result;
	bool converts;
	int code;

	if (is_sorted && count > 1)
		usage_error(call, "several prefixes come only in ascending order of keys");
	if (is_sorted)
	{
		code = execute(call, &op, &result);
		return code != EXIT_OK ? code : print_response(call, &op, result);
	}
	code = report_call(call, etcdwatch_converts_text(call->client, &converts));
	if (code == EXIT_OK && converts && has_text_form(call, &query))
		return get_text(call, &op);

	for (size_t i = 0; code == EXIT_OK && i < count; i++)
		code = check_encoding(call, &(etcdwatch_op){.span = spans[i]});
	return code != EXIT_OK ? code : get_bytes(call, &op, &query);
}

static int
run_get(const Call *call)
{
	size_t count;
	etcdwatch_span *spans = parse_spans(call, &count);
	int code = get(call, spans, count);

	free(spans);
	return code;
}

const Command get_command = {
	.name = "get",
	.usage = "KEY [RANGE_END]",
	.summary = "print keys and their values",
	.description =
		"Prints each key and its value on two lines, in key order and all as of one\n"
		"revision. With RANGE_END, prints the keys from KEY up to but not including\n"
		"it. With --prefix, each argument is a prefix.",
	.example = "etcdwatch get --prefix /config/",
	.options =
		(const Option[]){
			PREFIX_OPTION,
			FROM_KEY_OPTION,
			{OPT_REV, 0, "rev", "REVISION", "read as of this revision"},
			{OPT_LIMIT, 0, "limit", "COUNT", "print at most this many keys"},
			{OPT_SORT_BY, 0, "sort-by", "FIELD", "KEY, VERSION, CREATE, MODIFY or VALUE"},
			{OPT_ORDER, 0, "order", "ORDER", "ASCEND or DESCEND"},
			{OPT_KEYS_ONLY, 0, "keys-only", NULL, "leave the values out"},
			{OPT_COUNT_ONLY, 0, "count-only", NULL, "print only how many keys there are"},
			{OPT_VALUE_ONLY, 0, "print-value-only", NULL, "leave the keys out"},
			{0},
		},
	.min_arguments = 1,
	.max_arguments = INT_MAX,
	.run = run_get,
};
