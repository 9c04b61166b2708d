/*
 * span.h
 *	  Bytes, their order, and the bounds of spans of keys.
 */
#ifndef ETCDWATCH_SPAN_H
#define ETCDWATCH_SPAN_H

#include <string.h>

#include "../packed/codec.h"
#include "etcdwatch.h"

#define INVALID_SPAN "a span needs a key, and has an end only if it is a range"

static inline int
ew_bytes_compare(etcdwatch_bytes a, etcdwatch_bytes b)
{
	int order = memcmp(a.data, b.data, a.length < b.length ? a.length : b.length);

	return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

static inline PackedBytes
ew_packed(etcdwatch_bytes bytes)
{
	return (PackedBytes){bytes.data, bytes.length};
}

/* For a kv whose strings are text with a zero byte after it, as libpq's are. */
static inline etcdwatch_entry
ew_entry_of(const etcdwatch_kv *kv)
{
	return (etcdwatch_entry){
		.key = kv->key.data,
		.value = kv->value.data,
		.prev_value = kv->prev_value.data,
		.create_revision = kv->create_revision,
		.mod_revision = kv->mod_revision,
		.version = kv->version,
		.lease = kv->lease,
	};
}

extern bool ew_span_is_valid(const etcdwatch_span *span);

/*
 * Gives the keys of a valid span from "key" up to "end", or to none if that is empty.
 * The end may be written to "room", which has a byte more than the span's key.
 */
extern PackedSpan ew_span_bounds(const etcdwatch_span *span, char *room);

#endif
