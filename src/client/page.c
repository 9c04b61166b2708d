/*
 * page.c
 *	  One page of a load: the statement that asks for it, and the keys that come back.
 *
 * Text comes as rows, which the server checks and converts.  Bytes come packed into one
 * value, range by range, with the revision and with word of whether more will follow.
 */
#include "page.h"
#include "error.h"
#include "span.h"

/* The server copies a packed page several times, and keeps only 8 MB of free heap. */
#define PACKED_PAGE_BYTES (PAGE_BYTES / 2)

enum Column
{
	COLUMN_KEY,
	COLUMN_VALUE,
	COLUMN_CREATE_REVISION,
	COLUMN_MOD_REVISION,
	COLUMN_VERSION,
	COLUMN_LEASE
};

static void
ask_packed(Statement *statement, const PageRequest *request, Packer *scratch)
{
	const Selection *selection = request->selection;
	const Position *after = &request->after;
	Packer successor = {0};
	PackedGet get = {
		.span = selection->ranges[after->range],
		.flags = request->keys_only ? PACKED_KEYS_ONLY : 0,
		.revision = after->revision,
		.max_rows = request->max_rows,
		.max_bytes = PACKED_PAGE_BYTES,
	};

	if (selection->exact)
		get.span = (PackedSpan){.key = ew_packed(selection->prefix)};
	else if (after->key.data != NULL)
	{
		ew_pack_raw(&successor, after->key.data, after->key.length);
		ew_pack_raw(&successor, "", 1);
		get.span.key = (PackedBytes){successor.data, successor.length};
	}
	ew_pack_get(scratch, &get);
	scratch->failed |= successor.failed;
	ew_pack_free(&successor);
	ew_statement_read_batch(statement, scratch);
}

static void
ask_rows(Statement *statement, const PageRequest *request)
{
	const Selection *selection = request->selection;

	/* The server writes text columns with less work in the text format. */
	statement->text_result = request->no_metadata;
	ew_compose(statement,
			   request->keys_only ? "SELECT key, NULL::text" : "SELECT key, value");
	if (!request->no_metadata)
		ew_compose(statement, ", create_revision, mod_revision, version, lease");

	if (selection->exact)
	{
		ew_compose(statement, " FROM etcdwatch.get(");
		ew_bind_bytes(ew_argument(statement, "key"), selection->prefix);
	}
	else
	{
		ew_compose(statement, " FROM etcdwatch.range(");
		ew_bind_selection(statement, selection);
		ew_bind_bytes(ew_argument(statement, "after_key"), request->after.key);
		ew_bind_number(ew_argument(statement, "max_rows"), request->max_rows);
		ew_bind_number(ew_argument(statement, "max_bytes"), PAGE_BYTES);
		ew_bind_flag(ew_argument(statement, "keys_only"), request->keys_only);
	}
	ew_bind_unless_zero(ew_argument(statement, "at_revision"), request->after.revision);
	ew_compose(statement, ")");
}

void
ew_statement_page(Statement *statement, const PageRequest *request, Packer *scratch)
{
	if (request->selection->is_bytes)
		ask_packed(statement, request, scratch);
	else
		ask_rows(statement, request);
}

etcdwatch_status
ew_read_get(Unpacker *answers, PackedResponse *response, etcdwatch_error *error)
{
	PackedAnswer answer;

	*response = (PackedResponse){0};
	if (!ew_unpack_answer(answers, &answer))
		return ew_error_malformed(error);
	if (ew_error_from_answer(error, &answer) != ETCDWATCH_OK)
		return error->status;
	if (answer.status != PACKED_READ || !ew_unpack_response(answers, response) ||
		response->kind != PACKED_GET)
		return ew_error_malformed(error);
	return ETCDWATCH_OK;
}

static etcdwatch_status
open_packed(Page *page, const PGresult *reply, const Selection *selection,
			etcdwatch_error *error)
{
	Unpacker answers = ew_read_answers(reply);
	PackedResponse response;
	PackedEntry last = {0};

	if (ew_read_get(&answers, &response, error) != ETCDWATCH_OK)
		return error->status;
	page->packed = answers;
	page->count = response.items;
	for (size_t i = 0; i < response.items; i++)
		ew_unpack_entry(&answers, &last);
	if (answers.failed || (response.flag && response.items == 0))
		return ew_error_malformed(error);

	if (page->end.revision == 0)
		page->end.revision = response.revision;
	if (response.flag)
		page->end.key = (etcdwatch_bytes){last.key.data, last.key.length};
	else
		page->is_last = ++page->end.range == selection->range_count;
	return ETCDWATCH_OK;
}

etcdwatch_status
ew_page_open(Page *page, const PGresult *reply, const Selection *selection,
			 const Position *after, etcdwatch_error *error)
{
	*page = (Page){.end = {.revision = after->revision, .range = after->range}};
	if (selection->is_bytes)
		return open_packed(page, reply, selection, error);

	page->rows = reply;
	page->count = PQntuples(reply);
	page->is_last = page->count == 0 || selection->exact;
	if (!page->is_last)
		page->end.key = ew_read_bytes(reply, PQntuples(reply) - 1, COLUMN_KEY);
	return ETCDWATCH_OK;
}

etcdwatch_kv
ew_page_next(Page *page)
{
	int row = page->next_row++;

	if (page->rows == NULL)
		return ew_read_packed_kv(&page->packed);
	return (etcdwatch_kv){
		.key = ew_read_bytes(page->rows, row, COLUMN_KEY),
		.value = ew_read_bytes(page->rows, row, COLUMN_VALUE),
		.create_revision = ew_read_number(page->rows, row, COLUMN_CREATE_REVISION),
		.mod_revision = ew_read_number(page->rows, row, COLUMN_MOD_REVISION),
		.version = ew_read_number(page->rows, row, COLUMN_VERSION),
		.lease = ew_read_number(page->rows, row, COLUMN_LEASE),
	};
}
