/*
 * recipe.c
 *	  What Lock and Election share.
 */
#include <string.h>

#include "service/recipe.h"

static PackedBytes
append_byte(ProtobufCBinaryData name, char last)
{
	char *bytes = allocated(malloc(name.len + 1));

	memcpy(bytes, bytes_from(name).data, name.len);
	bytes[name.len] = last;
	return (PackedBytes){bytes, name.len + 1};
}

KeyRange
recipe_range(ProtobufCBinaryData name)
{
	KeyRange whole = {append_byte(name, '/'), append_byte(name, '/' + 1)};
	KeyRange range = range_of_span((PackedSpan){whole.low, whole.high});

	range_free(&whole);
	return range;
}

void
recipe_pack_oldest(Packer *packer, const KeyRange *range)
{
	ew_pack_get(packer, &(PackedGet){.span = {range->low, range->high},
									 .sort = PACKED_CREATE_REVISION,
									 .max_rows = 1});
}

void
recipe_pack_if_created(Packer *packer, PackedBytes key, int64_t revision)
{
	ew_pack_txn(packer, 1);
	ew_pack_compare(packer, &(PackedCompare){.span.key = key,
											 .field = PACKED_CREATE_REVISION,
											 .relation = PACKED_EQUAL,
											 .number = revision});
}

void
recipe_pack_delete_if_created(Packer *packer, PackedBytes key, int64_t revision)
{
	recipe_pack_if_created(packer, key, revision);
	ew_pack_branch(packer, 1);
	ew_pack_delete(packer, (PackedSpan){.key = key}, 0);
	ew_pack_branch(packer, 0);
}

PackedEntry
recipe_next_entry(Unpacker *items)
{
	PackedEntry entry = {0};
	PackedResponse response;
	Unpacker entries;

	ew_unpack_response(items, &response);
	entries = *items;
	ew_unpack_skip_items(items, &response);
	if (response.kind != PACKED_TXN && response.items > 0)
		ew_unpack_entry(&entries, &entry);
	return entry;
}

/* Unavailable and a stale token keep their codes, since clients act on those. */
bool
recipe_failed(Call *call, const Outcome *outcome)
{
	Refusal refusal;

	if (outcome->failure == FAILURE_NONE)
		return false;
	refusal = refusal_of(outcome->failure, outcome->message);
	if (refusal.code != GRPC_UNAVAILABLE && refusal.code != GRPC_UNAUTHENTICATED)
		refusal.code = GRPC_UNKNOWN;
	call_refuse(call, refusal);
	return true;
}

bool
recipe_lacks_key(Call *call, ProtobufCBinaryData key)
{
	if (key.len == 0)
		call_refuse(call, ETCD_ERROR(GRPC_UNKNOWN, "key is not provided"));
	return key.len == 0;
}

void
recipe_reply(void *owner, const Outcome *outcome)
{
	if (!recipe_failed(owner, outcome))
		call_reply_with_header(owner, outcome->response.revision);
}
