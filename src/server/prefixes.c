/*
 * prefixes.c
 *	  Finds the prefixes that cover a key, in a sorted list.
 *
 * Take the list /a, /a/b, /a/c and the key /a/d.  Binary search stops at /a/c,
 * which does not cover the key.  But whatever does cover the key also covers
 * everything between itself and the key, so it is on /a/c's chain of "outer"
 * links: here /a.  From a match on, the whole chain matches.
 */
#include "postgres.h"

#include "etcdwatch.h"

static Prefixed *
first_covering(Prefixed *item, const text *key)
{
	while (item && !key_has_prefix(key, item->prefix))
		item = item->outer;
	return item;
}

static int
count_up_to(List *sorted, const text *key)
{
	int low = 0;
	int high = list_length(sorted);

	while (low < high)
	{
		int middle = low + (high - low) / 2;
		Prefixed *item = list_nth(sorted, middle);

		if (key_compare(item->prefix, key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Set the "outer" links, which the searches below need. */
void
prefixes_link(List *sorted)
{
	Prefixed *previous = NULL;
	ListCell *cell;

	foreach(cell, sorted)
	{
		Prefixed *item = lfirst(cell);

		item->outer = first_covering(previous, item->prefix);
		previous = item;
	}
}

/* The last item that covers the key, or NULL.  Its "outer" links give the others. */
void *
prefixes_covering(List *sorted, const text *key)
{
	int count = count_up_to(sorted, key);

	return count > 0 ? first_covering(list_nth(sorted, count - 1), key) : NULL;
}

/* The first item whose prefix sorts after the key, or NULL. */
void *
prefixes_after(List *sorted, const text *key)
{
	int count = count_up_to(sorted, key);

	return count < list_length(sorted) ? list_nth(sorted, count) : NULL;
}

/* An item that covers some key of the range, or NULL. */
void *
prefixes_overlapping(List *sorted, const KeyRange *range)
{
	Prefixed *item = prefixes_covering(sorted, range->low);

	if (item)
		return item;
	item = prefixes_after(sorted, range->low);
	return item && !range_ends_by(range, item->prefix) ? item : NULL;
}
