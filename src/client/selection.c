/*
 * selection.c
 *	  The keys that a read or a mirror is about, in the forms that statements take.
 */
#include <stdlib.h>

#include "error.h"
#include "selection.h"
#include "span.h"

/* Copies the bytes to *room, and moves that past them. */
static etcdwatch_bytes
keep(char **room, etcdwatch_bytes bytes)
{
	if (bytes.data != NULL)
	{
		bytes.data = memcpy(*room, bytes.data, bytes.length);
		*room += bytes.length;
	}
	return bytes;
}

etcdwatch_status
ew_select_keys(Selection *selection, const etcdwatch_keys *keys, etcdwatch_error *error)
{
	etcdwatch_bytes prefix = etcdwatch_text(keys->prefix ? keys->prefix : "");
	etcdwatch_bytes from_key = etcdwatch_text(keys->from_key);
	etcdwatch_bytes to_key = etcdwatch_text(keys->to_key);
	char *room = malloc(prefix.length + from_key.length + to_key.length + 1);

	if ((selection->strings = room) == NULL)
		return ew_error_no_memory(error);
	selection->prefix = keep(&room, prefix);
	selection->exact = keys->exact;
	selection->from_key = keep(&room, from_key);
	selection->to_key = keep(&room, to_key);
	return ETCDWATCH_OK;
}

static void
select_only(Selection *selection, const etcdwatch_span *span)
{
	selection->exact = span->kind == ETCDWATCH_SPAN_KEY;
	if (selection->exact || span->kind == ETCDWATCH_SPAN_PREFIX)
		selection->prefix = span->key;
	else
	{
		selection->prefix = etcdwatch_text("");
		selection->from_key = span->key;
		selection->to_key = span->end;
	}
}

static etcdwatch_bytes
plain(PackedBytes bytes)
{
	return (etcdwatch_bytes){bytes.data, bytes.length};
}

static int
compare_starts(const void *a, const void *b)
{
	return ew_bytes_compare(plain(((const PackedSpan *) a)->key),
							plain(((const PackedSpan *) b)->key));
}

static bool
ends_before(const PackedSpan *range, PackedBytes bound)
{
	return range->end.length > 0 &&
		   (bound.length == 0 || ew_bytes_compare(plain(range->end), plain(bound)) < 0);
}

static void
merge_ranges(Selection *selection)
{
	PackedSpan *ranges = selection->ranges;
	size_t last = 0;

	qsort(ranges, selection->range_count, sizeof(PackedSpan), compare_starts);
	for (size_t i = 1; i < selection->range_count; i++)
		if (ends_before(&ranges[last], ranges[i].key))
			ranges[++last] = ranges[i];
		else if (ends_before(&ranges[last], ranges[i].end))
			ranges[last].end = ranges[i].end;
	selection->range_count = last + 1;
}

static void
list_ranges(Selection *selection)
{
	ew_array_begin(&selection->from_keys, BYTEA_OID, selection->range_count);
	ew_array_begin(&selection->to_keys, BYTEA_OID, selection->range_count);
	for (size_t i = 0; i < selection->range_count; i++)
	{
		const PackedSpan *range = &selection->ranges[i];

		ew_array_add(&selection->from_keys, plain(range->key));
		ew_array_add(&selection->to_keys,
					 range->end.length > 0 ? plain(range->end) : (etcdwatch_bytes){0});
	}
}

static void
copy_spans(Selection *selection, const etcdwatch_span *spans)
{
	char *room = selection->strings;

	for (size_t i = 0; i < selection->range_count; i++)
	{
		etcdwatch_span span = spans[i];

		span.key = keep(&room, span.key);
		span.end = keep(&room, span.end);
		selection->ranges[i] = ew_span_bounds(&span, room);
		room += span.key.length + 1;
		if (!selection->is_union)
			select_only(selection, &span);
	}
}

etcdwatch_status
ew_select_spans(Selection *selection, const etcdwatch_span *spans, size_t count,
				bool is_bytes, etcdwatch_error *error)
{
	bool are_prefixes = true;
	size_t size = 0;

	if (count == 0)
		return ew_error(error, ETCDWATCH_MISUSE, "no span of keys was given");
	for (size_t i = 0; i < count; i++)
	{
		if (!ew_span_is_valid(&spans[i]))
			return ew_error(error, ETCDWATCH_MISUSE, INVALID_SPAN);
		are_prefixes &= spans[i].kind == ETCDWATCH_SPAN_PREFIX;
		size += 2 * spans[i].key.length + spans[i].end.length + 1;
	}
	if (count > 1 && !is_bytes && !are_prefixes)
		return ew_error(error, ETCDWATCH_MISUSE,
						"several spans in text must be prefixes");

	selection->is_bytes = is_bytes;
	selection->is_union = count > 1;
	selection->strings = malloc(size);
	selection->ranges = calloc(count, sizeof(PackedSpan));
	selection->range_count = count;
	if (selection->strings == NULL || selection->ranges == NULL)
		return ew_error_no_memory(error);
	copy_spans(selection, spans);
	merge_ranges(selection);

	if (is_bytes && selection->is_union)
		list_ranges(selection);
	if (are_prefixes)
		ew_array_begin(&selection->prefixes, TEXT_OID, count);
	for (size_t i = 0; are_prefixes && i < count; i++)
		ew_array_add(&selection->prefixes, spans[i].key);
	if (selection->prefixes.failed || selection->from_keys.failed ||
		selection->to_keys.failed)
		return ew_error_no_memory(error);
	return ETCDWATCH_OK;
}

void
ew_selection_free(Selection *selection)
{
	ew_pack_free(&selection->prefixes);
	ew_pack_free(&selection->from_keys);
	ew_pack_free(&selection->to_keys);
	free(selection->ranges);
	free(selection->strings);
	*selection = (Selection){0};
}

void
ew_bind_selection(Statement *statement, const Selection *selection)
{
	if (!selection->is_union)
	{
		ew_bind_bytes(ew_argument(statement, "prefix"), selection->prefix);
		ew_bind_bytes(ew_argument(statement, "from_key"), selection->from_key);
		ew_bind_bytes(ew_argument(statement, "to_key"), selection->to_key);
	}
	else if (selection->is_bytes)
	{
		ew_bind_packed(ew_argument(statement, "from_keys"), &selection->from_keys);
		ew_bind_packed(ew_argument(statement, "to_keys"), &selection->to_keys);
	}
	else
		ew_bind_packed(ew_argument(statement, "prefixes"), &selection->prefixes);
}
