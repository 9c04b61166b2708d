/*
 * batch_packed.c
 *	  Reads requests and writes answers in the form of packed/format.h.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "api/batch_forms.h"

#define GET_FLAGS (PACKED_KEYS_ONLY | PACKED_COUNT | PACKED_NO_ROWS | PACKED_DESCENDING)
#define PUT_FLAGS (PACKED_PREVIOUS | PACKED_KEEP_VALUE | PACKED_KEEP_LEASE)

/* What an entry and a response take beside keys and values. */
#define ANSWER_OVERHEAD 32

static void
require(StringInfo in, bool condition)
{
	if (unlikely(!condition))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				 errmsg("invalid packed batch"),
				 errdetail("It is malformed or cut short near byte %d.", in->cursor)));
}

/*
 * pq_getmsgint() would report a violation of the wire protocol, which ends some
 * sessions.
 */
static int64
read_number(StringInfo in, int size)
{
	require(in, size <= in->len - in->cursor);
	if (size == sizeof(int64))
		return pq_getmsgint64(in);
	return (int32) pq_getmsgint(in, size);
}

static text *
read_optional_bytes(StringInfo in)
{
	int size = (int) read_number(in, sizeof(int32));

	require(in, size >= -1 && size <= in->len - in->cursor);
	return size < 0 ? NULL : cstring_to_text_with_len(pq_getmsgbytes(in, size), size);
}

static text *
read_bytes(StringInfo in)
{
	text *bytes = read_optional_bytes(in);

	return bytes ? bytes : cstring_to_text("");
}

static KeyRange
read_span(StringInfo in)
{
	text *key = read_bytes(in);

	return span_range(key, read_optional_bytes(in));
}

static int
read_flags(StringInfo in, int known)
{
	int flags = (int) read_number(in, 1);

	require(in, (flags & ~known) == 0);
	return flags;
}

static PackedField
read_field(StringInfo in)
{
	int64 field = read_number(in, 1);

	require(in, field <= PACKED_LEASE);
	return (PackedField) field;
}

static void *
read_compare(StringInfo in, int depth)
{
	Compare *compare = palloc0(sizeof(Compare));

	compare->range = read_span(in);
	compare->field = read_field(in);
	compare->relation = (PackedRelation) read_number(in, 1);
	require(in, compare->field != PACKED_KEY && (compare->relation == PACKED_EQUAL ||
												 compare->relation == PACKED_NOT_EQUAL ||
												 compare->relation == PACKED_LESS ||
												 compare->relation == PACKED_GREATER));
	if (compare->field == PACKED_VALUE)
		compare->value = read_bytes(in);
	else
		compare->number = read_number(in, sizeof(int64));
	return compare;
}

static List *
read_list(StringInfo in, void *(*read_item)(StringInfo in, int depth), int depth)
{
	int64 count = read_number(in, sizeof(int32));
	List *items = NIL;

	require(in, count >= 0);
	while (list_length(items) < count)
	{
		CHECK_FOR_INTERRUPTS();
		items = lappend(items, read_item(in, depth));
	}
	return items;
}

static void
read_get(StringInfo in, GetOptions *get)
{
	int64 *numbers[] = {&get->revision, &get->max_rows,	  &get->max_bytes, &get->min_mod,
						&get->max_mod,	&get->min_create, &get->max_create};

	get->sort = read_field(in);
	for (size_t i = 0; i < lengthof(numbers); i++)
		*numbers[i] = read_number(in, sizeof(int64));
}

static void *
read_operation(StringInfo in, int depth)
{
	Operation *operation = palloc0(sizeof(Operation));

	operation->kind = (PackedKind) read_number(in, 1);
	switch (operation->kind)
	{
		case PACKED_GET:
			operation->range = read_span(in);
			operation->flags = read_flags(in, GET_FLAGS);
			read_get(in, &operation->get);
			break;
		case PACKED_PUT:
			operation->range = range_of_key(read_bytes(in));
			operation->put.value = read_optional_bytes(in);
			operation->put.lease = read_number(in, sizeof(int64));
			operation->flags = read_flags(in, PUT_FLAGS);
			break;
		case PACKED_DELETE:
			operation->range = read_span(in);
			operation->flags = read_flags(in, PACKED_PREVIOUS);
			break;
		case PACKED_TXN:
			operation_check_depth(depth + 1);
			operation->txn.compares = read_list(in, read_compare, depth + 1);
			operation->txn.success = read_list(in, read_operation, depth + 1);
			operation->txn.failure = read_list(in, read_operation, depth + 1);
			break;
		default:
			require(in, false);
	}
	return operation;
}

/* Anything malformed fails the whole batch, since the next request cannot be found. */
void
packed_read_requests(Batch *batch, bytea *packed)
{
	StringInfoData in = {.data = VARDATA_ANY(packed), .len = text_size(packed)};
	List *operations = NIL;

	while (in.cursor < in.len)
	{
		batch_check_count(list_length(operations) + 1);
		operations = lappend(operations, read_operation(&in, 0));
	}

	batch->count = list_length(operations);
	batch->requests = palloc0(batch->count * sizeof(Request));
	for (int i = 0; i < batch->count; i++)
		batch->requests[i].operation = list_nth(operations, i);
}

static void
send_bytes(StringInfo out, const text *bytes)
{
	pq_sendint32(out, bytes ? text_size(bytes) : -1);
	if (bytes)
		pq_sendbytes(out, VARDATA_ANY(bytes), text_size(bytes));
}

static void
send_entry(StringInfo out, const Version *entry)
{
	send_bytes(out, entry->event.key);
	send_bytes(out, entry->event.value);
	pq_sendint64(out, entry->event.create_revision);
	pq_sendint64(out, entry->revision);
	pq_sendint64(out, entry->event.version);
	pq_sendint64(out, entry->event.lease);
}

static void
send_response(StringInfo out, const Response *response)
{
	ListCell *cell;

	pq_sendbyte(out, response->operation->kind);
	pq_sendint64(out, response->revision);
	pq_sendint64(out, response->count);
	pq_sendbyte(out, response->more || response->succeeded);
	pq_sendint32(out, list_length(response->items));
	foreach(cell, response->items)
	{
		if (response->operation->kind == PACKED_TXN)
			send_response(out, lfirst(cell));
		else
			send_entry(out, lfirst(cell));
	}
}

/* An answer for each request, all of which are settled. */
bytea *
packed_answers(const Batch *batch)
{
	StringInfoData out;

	pq_begintypsend(&out);
	enlargeStringInfo(&out, (int) batch->result_bytes + batch->count * ANSWER_OVERHEAD);
	for (int i = 0; i < batch->count; i++)
	{
		const Request *request = &batch->requests[i];

		pq_sendbyte(&out, request->status);
		if (request->status == PACKED_FAILED)
		{
			send_bytes(&out,
					   cstring_to_text(unpack_sql_state(request->error->sqlerrcode)));
			send_bytes(&out, cstring_to_text(request->error->message));
		}
		else if (request->status != PACKED_BUSY)
			send_response(&out, request->response);
	}
	return pq_endtypsend(&out);
}
