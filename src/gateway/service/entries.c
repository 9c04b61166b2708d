/*
 * entries.c
 *	  Keys, ranges and entries, between etcd's form and the packed one.
 */
#include "service/call.h"

PackedBytes
bytes_from(ProtobufCBinaryData binary)
{
	return (PackedBytes){binary.len > 0 ? (const char *) binary.data : "", binary.len};
}

ProtobufCBinaryData
binary_from(PackedBytes bytes)
{
	return (ProtobufCBinaryData){bytes.length, (uint8_t *) bytes.data};
}

/*
 * To etcd an empty end means one key, and a single zero byte means that there is no
 * end.
 */
PackedSpan
span_from(ProtobufCBinaryData key, ProtobufCBinaryData range_end)
{
	PackedSpan span = {.key = bytes_from(key)};

	if (range_end.len > 0)
		span.end = bytes_from(range_end);
	if (range_end.len == 1 && range_end.data[0] == 0)
		span.end.length = 0;
	return span;
}

Mvccpb__KeyValue
key_value_from(const PackedEntry *entry)
{
	Mvccpb__KeyValue kv = MVCCPB__KEY_VALUE__INIT;

	kv.key = binary_from(entry->key);
	kv.value = binary_from(entry->value);
	kv.create_revision = entry->create_revision;
	kv.mod_revision = entry->mod_revision;
	kv.version = entry->version;
	kv.lease = entry->lease;
	return kv;
}
