/*
 * revisions.c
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
restart(RevisionScan *revisions, StoreScan *scan, StoreIndex index)
{
	if (scan->table == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(revisions->context);

		scan_begin(scan, index, revisions->mode, revisions->snapshot);
		if (scan == &revisions->small || scan == &revisions->listed)
			scan->direction = revisions->direction;
		if (scan == &revisions->small || scan == &revisions->lookup)
			scan_read_entries(scan);
		MemoryContextSwitchTo(caller);
	}
	scan_reset(scan);
	return scan;
}

/* The scan goes forward, unless the caller sets "direction" before the first seek. */
void
revisions_open(RevisionScan *revisions, Snapshot snapshot, LOCKMODE mode)
{
	revisions->small.table = revisions->listed.table = NULL;
	revisions->lookup.table = revisions->before.table = NULL;
	revisions->context = CurrentMemoryContext;
	revisions->snapshot = snapshot;
	revisions->mode = mode;
	revisions->direction = ForwardScanDirection;
}

void
revisions_close(RevisionScan *revisions)
{
	StoreScan *scans[] = {&revisions->small, &revisions->listed, &revisions->lookup,
						  &revisions->before};

	for (size_t i = 0; i < lengthof(scans); i++)
	{
		if (scans[i]->table)
			scan_end(scans[i]);
	}
}

static void
step_small(RevisionScan *revisions)
{
	revisions->entry_taken = false;
	revisions->next_small = scan_next_entry(&revisions->small)
								? scan_entry_int(&revisions->small, BY_TICKET_TICKET)
								: 0;
}

/* Step to the next index entry of the current revision, which is a small one. */
static bool
next_small_entry(RevisionScan *revisions)
{
	if (revisions->entry_taken)
		step_small(revisions);
	revisions->entry_taken = revisions->next_small == revisions->ticket;
	return revisions->entry_taken;
}

static void
seek_small(RevisionScan *revisions)
{
	StoreScan *scan = restart(revisions, &revisions->small, HISTORY_BY_TICKET);

	scan_where_int(scan, BY_TICKET_TICKET, BTGreaterStrategyNumber,
				   revisions->low_ticket);
	scan_where_int(scan, BY_TICKET_TICKET, BTLessStrategyNumber, revisions->high_ticket);
	step_small(revisions);
}

static void
step_listed(RevisionScan *revisions)
{
	StoreScan *scan = &revisions->listed;

	revisions->next_listed =
		scan_next(scan)
			? commit_read(scan, COMMITS_COMMIT, scan_int(scan, COMMITS_REVISION))
			: (Commit){0};
}

static bool
small_comes_first(RevisionScan *revisions)
{
	int64 small = revisions->next_small / 2;
	int64 listed = revisions->next_listed.revision;

	if (small == 0 || listed == 0)
		return small != 0;
	return (small < listed) == ScanDirectionIsForward(revisions->direction);
}

/* Stand before the revisions above "after", up to and including "up_to". */
void
revisions_seek(RevisionScan *revisions, int64 after, int64 up_to)
{
	StoreScan *listed = restart(revisions, &revisions->listed, COMMITS_BY_REVISION);

	revisions->current = NULL;
	scan_where_int(listed, 0, BTGreaterStrategyNumber, after);
	scan_where_int(listed, 0, BTLessEqualStrategyNumber, up_to);
	step_listed(revisions);

	revisions->low_ticket = SMALL_TICKET(after);
	revisions->high_ticket = up_to == LATEST ? LATEST : SMALL_TICKET(up_to) + 1;
	seek_small(revisions);
}

/* Go to the next revision.  Returns false if there is none. */
bool
revisions_next(RevisionScan *revisions)
{
	while (revisions->current == &revisions->small && next_small_entry(revisions))
		continue;

	/* The rows of large transactions are skipped only as they are reached. */
	while (small_comes_first(revisions) && ticket_is_large(revisions->next_small))
	{
		if (ScanDirectionIsForward(revisions->direction))
			revisions->low_ticket = revisions->next_small;
		else
			revisions->high_ticket = revisions->next_small;
		seek_small(revisions);
	}

	if (small_comes_first(revisions))
	{
		revisions->ticket = revisions->next_small;
		revisions->revision = revisions->ticket / 2;
		revisions->current = &revisions->small;
		return true;
	}
	if (revisions->next_listed.revision == 0)
		return false;

	revisions->commit = revisions->next_listed;
	revisions->revision = revisions->commit.revision;
	revisions->ticket = scan_int(&revisions->listed, COMMITS_TICKET);
	revisions->current = NULL;
	revisions->next_range = 0;
	step_listed(revisions);
	return true;
}

/* Go to the next revision that committed, and read its record. */
bool
revisions_next_commit(RevisionScan *revisions, Commit *commit)
{
	StoreScan *small = &revisions->small;

	while (revisions_next(revisions))
	{
		if (revisions->current != small)
		{
			*commit = revisions->commit;
			return true;
		}
		while (next_small_entry(revisions))
		{
			if (scan_fetch(small) && !scan_is_null(small, HISTORY_COMMIT + COMMIT_TIME))
			{
				*commit = commit_read(small, HISTORY_COMMIT, revisions->revision);
				return true;
			}
		}
	}
	return false;
}

static void
look_up_next_range(RevisionScan *revisions, const KeySet *keys)
{
	revisions->current = restart(revisions, &revisions->lookup, HISTORY_BY_TICKET);
	scan_where_int(revisions->current, BY_TICKET_TICKET, BTEqualStrategyNumber,
				   revisions->ticket);
	scan_where_in(revisions->current, BY_TICKET_KEY,
				  &keys->ranges[revisions->next_range++]);
}

/*
 * The next key of the current revision, or NULL.  It lasts until the next call.
 * "keys" must stay the same within a revision.  They narrow down a large one;
 * of a small one, other keys come too.
 */
text *
revisions_next_key(RevisionScan *revisions, const KeySet *keys)
{
	if (revisions->current == &revisions->small)
		return next_small_entry(revisions)
				   ? scan_entry_text(&revisions->small, BY_TICKET_KEY)
				   : NULL;

	while (revisions->current == NULL || !scan_next_entry(revisions->current))
	{
		if (revisions->ticket == 0 || revisions->next_range == keys->count)
			return NULL;
		look_up_next_range(revisions, keys);
	}
	return scan_entry_text(revisions->current, BY_TICKET_KEY);
}

/* Read the event of the key that was just returned, unless it aborted. */
bool
revisions_fetch(RevisionScan *revisions, text *key, bool with_value, Event *event)
{
	StoreScan *scan = revisions->current;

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
revisions_find_replaced(RevisionScan *revisions, const Event *event)
{
	StoreScan *scan;

	if (event->replaces == 0)
		return false;
	scan = restart(revisions, &revisions->before, HISTORY_BY_TICKET);
	scan_where_int(scan, BY_TICKET_TICKET, BTEqualStrategyNumber, event->replaces);
	scan_where(scan, BY_TICKET_KEY, BTEqualStrategyNumber, PointerGetDatum(event->key));
	return scan_next(scan);
}

/* Read that version, with its value.  Returns false if the key did not exist. */
bool
revisions_replaced(RevisionScan *revisions, const Event *event, Version *version)
{
	if (event->replaces == 0)
		return false;
	if (!revisions_find_replaced(revisions, event))
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("a version of key \"%s\" is missing from history",
							   key_shown(event->key))));
	history_read_version(&revisions->before, version);
	version->event.key = event->key;
	version->event.value = scan_text(&revisions->before, HISTORY_VALUE);
	return true;
}
