/*
 * bounds.c
 *	  A range of keys in a fixed amount of shared memory.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "shmem/internal.h"

/* Long bounds are cut so that the range can only grow. */
void
bounds_set(Bounds *bounds, const KeyRange *range)
{
	text *high = range->high;

	if (text_size(high) > BOUND_BYTES)
		high = range_of_prefix(cstring_to_text_with_len(VARDATA_ANY(high), BOUND_BYTES))
				   .high;

	text_set(&bounds->low.value, range->low, BOUND_BYTES);
	if (high)
		text_set(&bounds->high.value, high, BOUND_BYTES);
	bounds->has_high = high != NULL;
}

/* May one of these events, of which there are some, lie within? */
bool
bounds_touched_by(Bounds *bounds, const EventSet *set)
{
	KeyRange range = {&bounds->low.value, bounds->has_high ? &bounds->high.value : NULL};
	int64 low = 0;
	int64 high = set->count;

	if (!range_touches(&range, set->first_key, set->last_key))
		return false;
	if (set->events == NULL)
		return true;

	while (low < high)
	{
		int64 middle = low + (high - low) / 2;

		if (key_compare(set->events[middle].key, range.low) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return !range_ends_by(&range, set->events[low].key);
}
