/*
 * keyset.c
 *	  Unions of ranges, for reads and watches of several at once.
 *
 * A set borrows the bounds of the ranges that it was made from.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "etcdwatch.h"

static int
compare_lows(const void *a, const void *b)
{
	return key_compare(((const KeyRange *) a)->low, ((const KeyRange *) b)->low);
}

/* Add a range that begins no lower than the last one. */
static void
append_range(KeySet *keys, KeyRange range)
{
	KeyRange *last = keys->count > 0 ? &keys->ranges[keys->count - 1] : NULL;

	if (range_ends_by(&range, range.low))
		return;
	if (last == NULL || (last->high && key_compare(last->high, range.low) < 0))
		keys->ranges[keys->count++] = range;
	else if (last->high && !range_ends_by(&range, last->high))
		last->high = range.high;
}

/* The union of any ranges. */
KeySet
keyset_of(const KeyRange *ranges, int count)
{
	KeySet keys = {.ranges = palloc(count * sizeof(KeyRange))};

	for (int i = 0; i < count; i++)
		keys.ranges[i] = ranges[i];
	qsort(keys.ranges, count, sizeof(KeyRange), compare_lows);
	for (int i = 0; i < count; i++)
		append_range(&keys, keys.ranges[i]);
	return keys;
}

/* The keys that have any of a list of prefixes. */
KeySet
keyset_of_prefixes(List *prefixes)
{
	KeyRange *ranges = palloc(list_length(prefixes) * sizeof(KeyRange));
	ListCell *cell;

	foreach(cell, prefixes)
		ranges[foreach_current_index(cell)] = range_of_prefix(lfirst(cell));
	return keyset_of(ranges, list_length(prefixes));
}

/* A copy, intersected with [low, high).  Either bound may be NULL. */
KeySet
keyset_narrow(const KeySet *keys, text *low, text *high)
{
	KeySet narrowed = {.ranges = palloc(keys->count * sizeof(KeyRange))};

	for (int i = 0; i < keys->count; i++)
	{
		KeyRange range = keys->ranges[i];

		range_narrow(&range, low, high);
		append_range(&narrowed, range);
	}
	return narrowed;
}

/* The smallest range that holds the whole set. */
KeyRange
keyset_hull(const KeySet *keys)
{
	if (keys->count == 0)
		return (KeyRange){cstring_to_text(""), cstring_to_text("")};
	return (KeyRange){keys->ranges[0].low, keys->ranges[keys->count - 1].high};
}

/* The index of the first range that is not wholly below a key; or the count. */
int
keyset_search(const KeySet *keys, const text *key)
{
	int low = 0;
	int high = keys->count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (range_ends_by(&keys->ranges[middle], key))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool
keyset_has_key(const KeySet *keys, const text *key)
{
	return keyset_touches(keys, key, key);
}

/* Could one of the keys from "first" to "last", both included, be in the set? */
bool
keyset_touches(const KeySet *keys, const text *first, const text *last)
{
	int index = keyset_search(keys, first);

	return index < keys->count && key_compare(last, keys->ranges[index].low) >= 0;
}
