/*
 * span.c
 *	  Bytes, their order, and the bounds of spans of keys.
 */
#include "span.h"

etcdwatch_bytes
etcdwatch_text(const char *text)
{
	return (etcdwatch_bytes){text, text != NULL ? strlen(text) : 0};
}

etcdwatch_span
etcdwatch_key(const char *key)
{
	return (etcdwatch_span){.kind = ETCDWATCH_SPAN_KEY, .key = etcdwatch_text(key)};
}

etcdwatch_span
etcdwatch_prefix(const char *prefix)
{
	return (etcdwatch_span){.kind = ETCDWATCH_SPAN_PREFIX, .key = etcdwatch_text(prefix)};
}

etcdwatch_kv
etcdwatch_entry_kv(const etcdwatch_entry *entry)
{
	return (etcdwatch_kv){
		.key = etcdwatch_text(entry->key),
		.value = etcdwatch_text(entry->value),
		.prev_value = etcdwatch_text(entry->prev_value),
		.create_revision = entry->create_revision,
		.mod_revision = entry->mod_revision,
		.version = entry->version,
		.lease = entry->lease,
	};
}

/* A prefix that was left out must not come to mean every key. */
bool
ew_span_is_valid(const etcdwatch_span *span)
{
	return (unsigned) span->kind <= ETCDWATCH_SPAN_FROM && span->key.data != NULL &&
		   (span->end.data != NULL) == (span->kind == ETCDWATCH_SPAN_RANGE);
}

/* No key is empty, so as a bound the lowest key does what the empty string would. */
static PackedBytes
nonempty(etcdwatch_bytes bound)
{
	return bound.length > 0 ? ew_packed(bound) : (PackedBytes){"", 1};
}

static PackedBytes
end_of_prefix(etcdwatch_bytes prefix, char *room)
{
	size_t length = prefix.length;

	memcpy(room, prefix.data, length);
	while (length > 0 && (unsigned char) room[length - 1] == UINT8_MAX)
		length--;
	if (length > 0)
		((unsigned char *) room)[length - 1]++;
	return (PackedBytes){room, length};
}

PackedSpan
ew_span_bounds(const etcdwatch_span *span, char *room)
{
	PackedSpan bounds = {nonempty(span->key), {"", 0}};

	if (span->kind == ETCDWATCH_SPAN_KEY)
	{
		memcpy(room, span->key.data, span->key.length);
		room[span->key.length] = '\0';
		bounds.end = (PackedBytes){room, span->key.length + 1};
	}
	else if (span->kind == ETCDWATCH_SPAN_PREFIX)
		bounds.end = end_of_prefix(span->key, room);
	else if (span->kind == ETCDWATCH_SPAN_RANGE)
		bounds.end = nonempty(span->end);
	return bounds;
}
