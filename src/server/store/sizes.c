/*
 * sizes.c
 *	  Measures history, key by key.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "store/aging.h"
#include "store/relations.h"

/*
 * Add each stored version in a range to the totals that "totals_for" gives for its
 * key.  Keys come in order, and each with its newest version first.
 */
void
history_measure(const KeyRange *range, HistorySize *(*totals_for)(const text *, void *),
				void *arg)
{
	text *last_key = palloc(VARHDRSZ + MAX_KEY_BYTES);
	HistorySize *totals = NULL;
	StoreScan scan;

	scan_begin(&scan, HISTORY_BY_KEY, AccessShareLock, NULL);
	scan_read_entries(&scan);
	scan_where_in(&scan, 0, range);
	while (scan_next_entry(&scan))
	{
		text *key = scan_entry_text(&scan, 0);
		bool is_newest = totals == NULL || key_compare(key, last_key) != 0;
		int64 bytes;

		CHECK_FOR_INTERRUPTS();
		if (!scan_fetch(&scan))
			continue;
		if (is_newest)
		{
			text_set(last_key, key, MAX_KEY_BYTES);
			totals = totals_for(key, arg);
		}

		bytes = text_size(key) + scan_text_size(&scan, HISTORY_VALUE);
		if (is_newest && !scan_is_null(&scan, HISTORY_VERSION))
		{
			totals->keys++;
			totals->current_bytes += bytes;
		}
		else
		{
			totals->old_versions++;
			totals->history_bytes += bytes;
		}
	}
	scan_end(&scan);
}
