/*
 * timeline.c
 *	  Reads history in order of revision, then key.
 *
 * Small transactions lie in that order in the index on (ticket, key).  The
 * others are listed in the commits table, and are merged in.  Keys come from
 * the index, so a reader fetches only the rows that it wants.  A revision that
 * aborted may show up, with keys that cannot be fetched.
 */
#include "postgres.h"

#include "store/relations.h"

enum
{
	BY_TICKET_TICKET,
	BY_TICKET_KEY
};

/* Scans are begun when they are first needed. */
static StoreScan *
restart(Timeline *timeline, StoreScan *scan, StoreIndex index)
{
	if (scan->table == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(timeline->context);

		scan_begin(scan, index, timeline->mode, timeline->snapshot);
		if (scan == &timeline->small || scan == &timeline->lookup)
			scan_read_entries(scan);
		MemoryContextSwitchTo(caller);
	}
	scan_reset(scan);
	return scan;
}

void
timeline_open(Timeline *timeline, Snapshot snapshot, LOCKMODE mode)
{
	timeline->small.table = timeline->listed.table = NULL;
	timeline->lookup.table = timeline->before.table = NULL;
	timeline->context = CurrentMemoryContext;
	timeline->snapshot = snapshot;
	timeline->mode = mode;
}

void
timeline_close(Timeline *timeline)
{
	StoreScan *scans[] = {&timeline->small, &timeline->listed, &timeline->lookup,
						  &timeline->before};

	for (size_t i = 0; i < lengthof(scans); i++)
	{
		if (scans[i]->table)
			scan_end(scans[i]);
	}
}

static void
seek_small(Timeline *timeline, int64 after_ticket)
{
	StoreScan *scan = restart(timeline, &timeline->small, HISTORY_BY_TICKET);

	scan_where_int(scan, BY_TICKET_TICKET, BTGreaterStrategyNumber, after_ticket);
	scan_where_int(scan, BY_TICKET_TICKET, BTLessEqualStrategyNumber,
				   SMALL_TICKET(timeline->up_to));
}

static void
step_small(Timeline *timeline)
{
	timeline->entry_taken = false;
	timeline->next_small = scan_next_entry(&timeline->small)
							   ? scan_entry_int(&timeline->small, BY_TICKET_TICKET)
							   : NEVER;
}

static bool
small_comes_first(Timeline *timeline)
{
	return timeline->next_small != NEVER &&
		   timeline->next_small / 2 < timeline->next_listed;
}

static void
step_listed(Timeline *timeline)
{
	StoreScan *scan = &timeline->listed;

	timeline->next_listed = scan_next(scan) ? scan_int(scan, COMMITS_REVISION) : NEVER;
}

/* Stand before the revisions above "after", up to and including "up_to". */
void
timeline_seek(Timeline *timeline, int64 after, int64 up_to)
{
	StoreScan *listed = restart(timeline, &timeline->listed, COMMITS_BY_REVISION);

	timeline->up_to = up_to;
	timeline->current = NULL;
	scan_where_int(listed, 0, BTGreaterStrategyNumber, after);
	scan_where_int(listed, 0, BTLessEqualStrategyNumber, up_to);
	step_listed(timeline);
	seek_small(timeline, SMALL_TICKET(after));
	step_small(timeline);
}

/* Go to the next revision.  Returns false if there is none. */
bool
timeline_next_revision(Timeline *timeline)
{
	while (timeline->current == &timeline->small && timeline_next_key(timeline, NULL))
		continue;

	/* The rows of large transactions are skipped only as they are reached. */
	while (small_comes_first(timeline) && ticket_is_large(timeline->next_small))
	{
		seek_small(timeline, timeline->next_small);
		step_small(timeline);
	}

	if (small_comes_first(timeline))
	{
		timeline->ticket = timeline->next_small;
		timeline->revision = timeline->ticket / 2;
		timeline->current = &timeline->small;
		return true;
	}
	if (timeline->next_listed == NEVER)
		return false;

	timeline->revision = timeline->next_listed;
	timeline->ticket = scan_int(&timeline->listed, COMMITS_TICKET);
	timeline->current = NULL;
	step_listed(timeline);
	return true;
}

/*
 * The next key of the current revision, or NULL.  It lasts until the next call.
 * "range" must stay the same within a revision.  It narrows down a large one;
 * of a small one, keys outside the range come too.
 */
text *
timeline_next_key(Timeline *timeline, const KeyRange *range)
{
	if (timeline->current == &timeline->small)
	{
		if (timeline->entry_taken)
			step_small(timeline);
		if (timeline->next_small != timeline->ticket)
			return NULL;
		timeline->entry_taken = true;
		return scan_entry_text(&timeline->small, BY_TICKET_KEY);
	}

	if (timeline->ticket == 0)
		return NULL;
	if (timeline->current == NULL)
	{
		timeline->current = restart(timeline, &timeline->lookup, HISTORY_BY_TICKET);
		scan_where_int(timeline->current, BY_TICKET_TICKET, BTEqualStrategyNumber,
					   timeline->ticket);
		scan_where_in(timeline->current, BY_TICKET_KEY, range);
	}
	if (!scan_next_entry(timeline->current))
		return NULL;
	return scan_entry_text(timeline->current, BY_TICKET_KEY);
}

/* Read the event of the key that was just returned, unless it aborted. */
bool
timeline_fetch(Timeline *timeline, text *key, bool with_value, Event *event)
{
	StoreScan *scan = timeline->current;

	if (!scan_fetch(scan))
		return false;
	*event = (Event){
		.key = key,
		.value = with_value ? scan_text(scan, HISTORY_VALUE) : NULL,
		.create_revision = scan_int(scan, HISTORY_CREATE_REVISION),
		.version = scan_int(scan, HISTORY_VERSION),
		.lease = scan_int(scan, HISTORY_LEASE),
		.replaces = scan_int(scan, HISTORY_REPLACES),
	};
	return true;
}

/* Stand the "before" scan on the version that an event replaced, if it is still there. */
bool
timeline_find_replaced(Timeline *timeline, const Event *event)
{
	StoreScan *scan;

	if (event->replaces == 0)
		return false;
	scan = restart(timeline, &timeline->before, HISTORY_BY_TICKET);
	scan_where_int(scan, BY_TICKET_TICKET, BTEqualStrategyNumber, event->replaces);
	scan_where(scan, BY_TICKET_KEY, BTEqualStrategyNumber, PointerGetDatum(event->key));
	return scan_next(scan);
}

text *
timeline_replaced_value(Timeline *timeline, const Event *event)
{
	if (timeline_find_replaced(timeline, event))
		return scan_text(&timeline->before, HISTORY_VALUE);
	if (event->replaces != 0)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("a version of key \"%.*s\" is missing from history",
							   KEY_ARGS(event->key))));
	return NULL;
}
