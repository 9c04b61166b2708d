/*
 * codec.c
 *	  A client's side of the packed form: it writes requests and reads answers.
 */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "codec.h"

#define NONE (-1)
#define FIRST_CAPACITY 256

/* The least room that an item of a list takes. */
#define MIN_ENTRY_SIZE (2 * sizeof(int32_t) + 4 * sizeof(int64_t))
#define MIN_RESPONSE_SIZE (2 + 2 * sizeof(int64_t) + sizeof(int32_t))

static bool
grow(Packer *packer, size_t more)
{
	size_t capacity = packer->capacity > 0 ? 2 * packer->capacity : FIRST_CAPACITY;
	char *data;

	/* libpq takes a parameter's length as an int. */
	if (more > INT32_MAX - packer->length)
		return false;
	if (capacity < packer->length + more)
		capacity = packer->length + more;
	if (capacity > INT32_MAX)
		capacity = INT32_MAX;

	data = realloc(packer->data, capacity);
	if (data == NULL)
		return false;
	packer->data = data;
	packer->capacity = capacity;
	return true;
}

static inline void
append(Packer *packer, const void *data, size_t length)
{
	if (packer->failed || length == 0)
		return;
	if (length > packer->capacity - packer->length && !grow(packer, length))
	{
		packer->failed = true;
		return;
	}
	memcpy(packer->data + packer->length, data, length);
	packer->length += length;
}

static void
put_int8(Packer *packer, int number)
{
	uint8_t wire = (uint8_t) number;

	append(packer, &wire, sizeof(wire));
}

static void
put_int32(Packer *packer, int32_t number)
{
	uint32_t wire = htobe32((uint32_t) number);

	append(packer, &wire, sizeof(wire));
}

static void
put_int64(Packer *packer, int64_t number)
{
	uint64_t wire = htobe64((uint64_t) number);

	append(packer, &wire, sizeof(wire));
}

static void
put_size(Packer *packer, size_t size)
{
	if (size > INT32_MAX)
		packer->failed = true;
	else
		put_int32(packer, (int32_t) size);
}

static void
put_bytes(Packer *packer, PackedBytes bytes)
{
	size_t length = bytes.data != NULL ? bytes.length : 0;

	put_size(packer, length);
	append(packer, bytes.data, length);
}

static void
put_span(Packer *packer, PackedSpan span)
{
	put_bytes(packer, span.key);
	if (span.end.data == NULL)
		put_int32(packer, NONE);
	else
		put_bytes(packer, span.end);
}

void
ew_pack_get(Packer *packer, const PackedGet *get)
{
	put_int8(packer, PACKED_GET);
	put_span(packer, get->span);
	put_int8(packer, get->flags);
	put_int8(packer, get->sort);
	put_int64(packer, get->revision);
	put_int64(packer, get->max_rows);
	put_int64(packer, get->max_bytes);
	put_int64(packer, get->min_mod);
	put_int64(packer, get->max_mod);
	put_int64(packer, get->min_create);
	put_int64(packer, get->max_create);
}

void
ew_pack_put(Packer *packer, PackedBytes key, PackedBytes value, int64_t lease, int flags)
{
	put_int8(packer, PACKED_PUT);
	put_bytes(packer, key);
	put_bytes(packer, value);
	put_int64(packer, lease);
	put_int8(packer, flags);
}

void
ew_pack_delete(Packer *packer, PackedSpan span, int flags)
{
	put_int8(packer, PACKED_DELETE);
	put_span(packer, span);
	put_int8(packer, flags);
}

void
ew_pack_txn(Packer *packer, size_t compares)
{
	put_int8(packer, PACKED_TXN);
	put_size(packer, compares);
}

void
ew_pack_compare(Packer *packer, const PackedCompare *compare)
{
	put_span(packer, compare->span);
	put_int8(packer, compare->field);
	put_int8(packer, compare->relation);
	if (compare->field == PACKED_VALUE)
		put_bytes(packer, compare->value);
	else
		put_int64(packer, compare->number);
}

void
ew_pack_branch(Packer *packer, size_t operations)
{
	put_size(packer, operations);
}

void
ew_pack_raw(Packer *packer, const void *data, size_t length)
{
	append(packer, data, length);
}

void
ew_pack_reset(Packer *packer)
{
	packer->length = 0;
	packer->failed = false;
}

void
ew_pack_free(Packer *packer)
{
	free(packer->data);
	*packer = (Packer){0};
}

/* With nothing left, every later read fails too. */
static void
fail(Unpacker *unpacker)
{
	unpacker->failed = true;
	unpacker->left = 0;
}

static inline const char *
take(Unpacker *unpacker, size_t length)
{
	const char *start = unpacker->next;

	if (length > unpacker->left)
	{
		fail(unpacker);
		return NULL;
	}
	unpacker->next += length;
	unpacker->left -= length;
	return start;
}

static inline void
take_into(Unpacker *unpacker, void *target, size_t length)
{
	const char *start = take(unpacker, length);

	if (start != NULL)
		memcpy(target, start, length);
}

static int
take_int8(Unpacker *unpacker)
{
	uint8_t wire = 0;

	take_into(unpacker, &wire, sizeof(wire));
	return wire;
}

static int32_t
take_int32(Unpacker *unpacker)
{
	uint32_t wire = 0;

	take_into(unpacker, &wire, sizeof(wire));
	return (int32_t) be32toh(wire);
}

static int64_t
take_int64(Unpacker *unpacker)
{
	uint64_t wire = 0;

	take_into(unpacker, &wire, sizeof(wire));
	return (int64_t) be64toh(wire);
}

static PackedBytes
take_bytes(Unpacker *unpacker)
{
	int32_t length = take_int32(unpacker);
	const char *data;

	if (length < NONE)
		fail(unpacker);
	if (length == NONE || unpacker->failed)
		return (PackedBytes){0};
	data = take(unpacker, (size_t) length);
	return (PackedBytes){data, data != NULL ? (size_t) length : 0};
}

bool
ew_unpack_answer(Unpacker *unpacker, PackedAnswer *answer)
{
	*answer = (PackedAnswer){.status = take_int8(unpacker)};
	if (answer->status == PACKED_FAILED)
	{
		PackedBytes sqlstate = take_bytes(unpacker);

		if (sqlstate.length == sizeof(answer->sqlstate) - 1)
			memcpy(answer->sqlstate, sqlstate.data, sqlstate.length);
		else
			fail(unpacker);
		answer->message = take_bytes(unpacker);
	}
	else if (answer->status != PACKED_WROTE && answer->status != PACKED_READ &&
			 answer->status != PACKED_BUSY)
		fail(unpacker);
	return !unpacker->failed;
}

bool
ew_unpack_response(Unpacker *unpacker, PackedResponse *response)
{
	PackedKind kind = take_int8(unpacker);
	size_t item_size = kind == PACKED_TXN ? MIN_RESPONSE_SIZE : MIN_ENTRY_SIZE;
	int32_t items;

	response->kind = kind;
	response->revision = take_int64(unpacker);
	response->count = take_int64(unpacker);
	response->flag = take_int8(unpacker) != 0;
	items = take_int32(unpacker);

	if (kind != PACKED_GET && kind != PACKED_PUT && kind != PACKED_DELETE &&
		kind != PACKED_TXN)
		fail(unpacker);
	if (items < 0 || (size_t) items > unpacker->left / item_size)
		fail(unpacker);
	response->items = unpacker->failed ? 0 : (size_t) items;
	return !unpacker->failed;
}

bool
ew_unpack_entry(Unpacker *unpacker, PackedEntry *entry)
{
	entry->key = take_bytes(unpacker);
	entry->value = take_bytes(unpacker);
	entry->create_revision = take_int64(unpacker);
	entry->mod_revision = take_int64(unpacker);
	entry->version = take_int64(unpacker);
	entry->lease = take_int64(unpacker);
	if (entry->key.data == NULL)
		fail(unpacker);
	return !unpacker->failed;
}

/* Counts the responses that are still to come, so no input can exhaust the stack. */
bool
ew_unpack_skip_items(Unpacker *unpacker, const PackedResponse *response)
{
	PackedResponse current = *response;
	size_t pending = 0;

	for (;;)
	{
		PackedEntry entry;

		if (current.kind == PACKED_TXN)
			pending += current.items;
		else
			for (size_t i = 0; i < current.items; i++)
				ew_unpack_entry(unpacker, &entry);

		if (pending == 0 || !ew_unpack_response(unpacker, &current))
			return !unpacker->failed;
		pending--;
	}
}

bool
ew_may_follow_commit(const char *sqlstate)
{
	return strcmp(sqlstate, "40003") == 0 || strcmp(sqlstate, "53200") == 0 ||
		   strncmp(sqlstate, "08", 2) == 0 || strncmp(sqlstate, "57", 2) == 0 ||
		   strncmp(sqlstate, "58", 2) == 0 || strncmp(sqlstate, "XX", 2) == 0;
}
