/*
 * batch_to_json.c
 *	  Writes the answers of a batch as JSON.
 */
#include "postgres.h"

#include "common/base64.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/json.h"

#include "api/batch_forms.h"

/* The writes are committed by now, so what is not text is encoded, and not refused. */
static void
append_bytes(StringInfo out, const char *name, const text *bytes)
{
	int room = pg_b64_enc_len(text_size(bytes));

	appendStringInfo(out, "\"%s\": ", name);
	if (bytes_are_text(bytes))
	{
		escape_json(out, text_to_cstring(bytes));
		return;
	}
	appendStringInfoString(out, "{\"base64\": \"");
	enlargeStringInfo(out, room);
	out->len += pg_b64_encode((const void *) VARDATA_ANY(bytes), text_size(bytes),
							  out->data + out->len, room);
	appendStringInfoString(out, "\"}");
}

static void
append_number(StringInfo out, const char *name, int64 number)
{
	appendStringInfo(out, ", \"%s\": %lld", name, (long long) number);
}

static void
append_flag(StringInfo out, const char *name, bool flag)
{
	appendStringInfo(out, ", \"%s\": %s", name, flag ? "true" : "false");
}

static void
append_entry(StringInfo out, const void *item)
{
	const Version *entry = item;

	appendStringInfoChar(out, '{');
	append_bytes(out, "key", entry->event.key);
	if (entry->event.value)
	{
		appendStringInfoString(out, ", ");
		append_bytes(out, "value", entry->event.value);
	}
	append_number(out, "create_revision", entry->event.create_revision);
	append_number(out, "mod_revision", entry->revision);
	append_number(out, "version", entry->event.version);
	if (entry->event.lease != 0)
		append_number(out, "lease", entry->event.lease);
	appendStringInfoChar(out, '}');
}

static void
append_list(StringInfo out, const char *name, List *items,
			void (*append_item)(StringInfo out, const void *item))
{
	ListCell *cell;

	if (name)
		appendStringInfo(out, ", \"%s\": ", name);
	appendStringInfoChar(out, '[');
	foreach(cell, items)
	{
		CHECK_FOR_INTERRUPTS();
		if (foreach_current_index(cell) > 0)
			appendStringInfoString(out, ", ");
		append_item(out, lfirst(cell));
	}
	appendStringInfoChar(out, ']');
}

static void
append_response(StringInfo out, const void *item)
{
	const Response *response = item;
	int flags = response->operation->flags;

	appendStringInfo(out, "{\"revision\": %lld", (long long) response->revision);
	switch (response->operation->kind)
	{
		case PACKED_GET:
			append_list(out, "entries", response->items, append_entry);
			append_flag(out, "more", response->more);
			if (flags & PACKED_COUNT)
				append_number(out, "count", response->count);
			break;
		case PACKED_PUT:
			if (response->items != NIL)
			{
				appendStringInfoString(out, ", \"prev_kv\": ");
				append_entry(out, linitial(response->items));
			}
			break;
		case PACKED_DELETE:
			append_number(out, "deleted", response->count);
			if (flags & PACKED_PREVIOUS)
				append_list(out, "prev_kvs", response->items, append_entry);
			break;
		case PACKED_TXN:
			append_flag(out, "succeeded", response->succeeded);
			append_list(out, "responses", response->items, append_response);
			break;
	}
	appendStringInfoChar(out, '}');
}

static void
append_answer(StringInfo out, const void *item)
{
	const Request *request = item;

	if (request->status == PACKED_BUSY)
		appendStringInfoString(out, "{\"busy\": true}");
	else if (request->status == PACKED_FAILED)
	{
		appendStringInfo(out, "{\"error\": {\"code\": \"%s\", \"message\": ",
						 unpack_sql_state(request->error->sqlerrcode));
		escape_json(out, request->error->message);
		appendStringInfoString(out, "}}");
	}
	else
		append_response(out, request->response);
}

static Datum
array_of(List *items, void (*append_item)(StringInfo out, const void *item))
{
	StringInfoData out;

	initStringInfo(&out);
	append_list(&out, NULL, items, append_item);
	return DirectFunctionCall1(jsonb_in, CStringGetDatum(out.data));
}

/* A jsonb array with an answer for each request. */
Datum
json_answers(const Batch *batch)
{
	List *requests = NIL;

	for (int i = 0; i < batch->count; i++)
		requests = lappend(requests, &batch->requests[i]);
	return array_of(requests, append_answer);
}

/* A jsonb array with a response for each operation that a txn ran. */
Datum
json_responses(const Response *txn)
{
	return array_of(txn->items, append_response);
}
