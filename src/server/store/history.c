/*
 * history.c
 *	  Writes versions of keys, and reads keys as of a revision.
 *
 * The index on (key, stamp DESC) shows each key's newest version first.  A stamp
 * is the ticket and one more bit, which marks a delete.  The writers of one key
 * follow each other, so its tickets are in the order of its revisions, although
 * tickets of different keys need not be.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/table.h"

#include "store/relations.h"

enum
{
	BY_KEY_KEY,
	BY_KEY_STAMP
};

#define stamp_ticket(stamp) ((stamp) / 2)
#define stamp_is_delete(stamp) ((stamp) % 2 != 0)

/* A new descent costs about as much as this many steps in the index. */
#define MAX_STEPS 100

#define MISSES_BEFORE_GAP 16

/* Pass LATEST to read the newest version that the snapshot sees. */
void
history_open(HistoryCursor *cursor, Snapshot snapshot, int64 at_revision)
{
	scan_begin(&cursor->scan, HISTORY_BY_KEY, AccessShareLock, snapshot);
	cursor->at_revision = at_revision;
	cursor->done = NULL;
	cursor->keys_suffice = false;
	cursor->misses = 0;
	cursor->gap.low = NULL;
}

void
history_close(HistoryCursor *cursor)
{
	scan_end(&cursor->scan);
}

/* Read all but the key and the value from the row that a scan of history stands on. */
void
history_read_version(StoreScan *scan, Version *version)
{
	bool is_delete;

	(void) slot_getattr(scan->slot, HISTORY_VERSION + 1, &is_delete);
	version->ticket = DatumGetInt64(scan->slot->tts_values[HISTORY_TICKET]);
	version->revision = ticket_revision(scan->snapshot, version->ticket);
	version->event = (Event){0};
	if (is_delete)
		return;

	version->value_size = scan_text_size(scan, HISTORY_VALUE);
	version->event.version = scan_int(scan, HISTORY_VERSION);
	version->event.lease = scan_int(scan, HISTORY_LEASE);
	version->event.create_revision = scan_is_null(scan, HISTORY_CREATE_REVISION)
										 ? version->revision
										 : scan_int(scan, HISTORY_CREATE_REVISION);
}

/* Read the row of the current index entry, if it is visible and old enough. */
static bool
fetch_version(HistoryCursor *cursor, text *key, Version *version)
{
	if (!scan_fetch(&cursor->scan))
		return false;
	history_read_version(&cursor->scan, version);
	version->event.key = key;
	return version->revision <= cursor->at_revision;
}

/* The value of the version that the cursor has just returned. */
text *
history_value(HistoryCursor *cursor)
{
	return scan_text(&cursor->scan, HISTORY_VALUE);
}

/*
 * The same as it is stored, perhaps compressed or out of line.  Like a column
 * that was selected, it may be passed on to the executor, but not looked into.
 */
text *
history_stored_value(HistoryCursor *cursor)
{
	return (text *) DatumGetPointer(scan_datum(&cursor->scan, HISTORY_VALUE));
}

static bool
find_version(HistoryCursor *cursor, text *key, Version *version)
{
	StoreScan *scan = &cursor->scan;

	scan_reset(scan);
	scan_where(scan, BY_KEY_KEY, BTEqualStrategyNumber, PointerGetDatum(key));
	if (cursor->at_revision != LATEST)
		scan_where_int(scan, BY_KEY_STAMP, BTLessEqualStrategyNumber,
					   STAMP(SMALL_TICKET(cursor->at_revision), true));
	while (scan_next_entry(scan))
	{
		if (fetch_version(cursor, key, version))
			return true;
	}
	return false;
}

static void
descend(StoreScan *scan, const KeyRange *range)
{
	scan_reset(scan);
	scan_read_entries(scan);
	scan_where_in(scan, BY_KEY_KEY, range);
}

/* Remember how far the index is empty after a key. */
static void
measure_gap(HistoryCursor *cursor, text *key)
{
	StoreScan *scan = &cursor->scan;
	MemoryContext caller = MemoryContextSwitchTo(scan->slot->tts_mcxt);

	if (cursor->gap.low)
		pfree(cursor->gap.low);
	if (cursor->gap.low && cursor->gap.high)
		pfree(cursor->gap.high);
	cursor->gap = (KeyRange){key_successor(key), NULL};

	descend(scan, &cursor->gap);
	if (scan_next_entry(scan))
		cursor->gap.high = text_copy(scan_entry_text(scan, BY_KEY_KEY));
	MemoryContextSwitchTo(caller);
}

/* Find the version of one key, which may be a delete. */
bool
history_find(HistoryCursor *cursor, text *key, Version *version)
{
	if (cursor->gap.low && range_has_key(&cursor->gap, key))
		return false;
	if (find_version(cursor, key, version))
	{
		cursor->misses = 0;
		return true;
	}

	/* A bulk load asks for new keys in order, and most need no descent. */
	if (++cursor->misses % MISSES_BEFORE_GAP == 0)
		measure_gap(cursor, key);
	return false;
}

/* As history_find(), but for a key that was written lately it needs no index. */
bool
history_find_recent(HistoryCursor *cursor, text *key, Version *version)
{
	StoreScan *scan = &cursor->scan;
	CachedVersion cached;
	ItemPointerData place;

	if (!key_cache_version(space_attach(store_require()), key, &cached, &place) ||
		cached.revision > cursor->at_revision || !scan_probe_at(scan, &place) ||
		scan_int(scan, HISTORY_TICKET) != SMALL_TICKET(cached.revision) ||
		key_compare(scan_text(scan, HISTORY_KEY), key) != 0)
		return history_find(cursor, key, version);

	history_read_version(scan, version);
	version->event.key = key;
	return true;
}

/* Have the last few calls of history_find() all missed? */
bool
history_finds_nothing(const HistoryCursor *cursor)
{
	return cursor->misses >= MISSES_BEFORE_GAP;
}

/* Prepare history_next() to walk a range. */
void
history_seek(HistoryCursor *cursor, const KeyRange *range)
{
	cursor->range = *range;
	if (cursor->done == NULL)
	{
		MemoryContext context = cursor->scan.slot->tts_mcxt;

		cursor->done = MemoryContextAlloc(context, VARHDRSZ + MAX_KEY_BYTES);
		cursor->after_done = MemoryContextAlloc(context, VARHDRSZ + MAX_KEY_BYTES + 1);
	}
	SET_VARSIZE(cursor->done, VARHDRSZ);
	descend(&cursor->scan, range);
}

/* Descend anew, to the key after the one that is done. */
static void
skip_done_key(HistoryCursor *cursor)
{
	int size = text_size(cursor->done);

	text_set(cursor->after_done, cursor->done, MAX_KEY_BYTES);
	VARDATA(cursor->after_done)[size] = '\0';
	SET_VARSIZE(cursor->after_done, VARHDRSZ + size + 1);
	cursor->range.low = cursor->after_done;
	descend(&cursor->scan, &cursor->range);
}

/*
 * Fill in the version from the index alone, if that tells enough and shows that it
 * counts.
 */
static bool
entry_suffices(HistoryCursor *cursor, int64 stamp, Version *version)
{
	if (!(stamp_is_delete(stamp) || cursor->keys_suffice) ||
		!scan_entry_is_visible(&cursor->scan))
		return false;
	version->revision = ticket_revision(cursor->scan.snapshot, stamp_ticket(stamp));
	version->event = (Event){.key = cursor->done, .version = !stamp_is_delete(stamp)};
	return version->revision <= cursor->at_revision;
}

/*
 * The next key that exists at the cursor's revision.  Only its one version is
 * fetched: the others are stepped over in the index or, if there are many,
 * skipped by a new descent.
 */
bool
history_next(HistoryCursor *cursor, Version *version)
{
	StoreScan *scan = &cursor->scan;
	int steps = 0;

	while (scan_next_entry(scan))
	{
		text *key = scan_entry_text(scan, BY_KEY_KEY);
		int64 stamp;
		bool found;

		if (key_compare(key, cursor->done) == 0)
		{
			if (++steps > MAX_STEPS)
			{
				skip_done_key(cursor);
				steps = 0;
			}
			continue;
		}

		stamp = scan_entry_int(scan, BY_KEY_STAMP);
		if (stamp_ticket(stamp) / 2 <= cursor->at_revision)
		{
			if (entry_suffices(cursor, stamp, version))
				found = true;
			else if ((found = fetch_version(cursor, cursor->done, version)))
				scan_prefetch_next_row(scan);
			else
				continue;
			text_set(cursor->done, key, MAX_KEY_BYTES);
		}
		else if (++steps > MAX_STEPS)
		{
			text_set(cursor->done, key, MAX_KEY_BYTES);
			found = find_version(cursor, cursor->done, version);
			skip_done_key(cursor);
		}
		else
			continue;

		if (found && version_is_live(version))
			return true;
		steps = 0;
	}
	return false;
}

static bool
may_be_toasted(const EventSet *set)
{
	for (int64 i = 0; set->events && i < set->count; i++)
	{
		if (text_size(set->events[i].key) + text_size(set->events[i].value) >
			(int) TOAST_TUPLE_THRESHOLD / 2)
			return true;
	}
	return false;
}

/* Call this before opening a cursor that stays open while events are written. */
void
history_expect_writing(void)
{
	/* Later, the cursor's lock on its index could deadlock with a REINDEX. */
	table_close(store_open(HISTORY, RowExclusiveLock), NoLock);
}

/*
 * Take every lock that writing a revision will need.  A wait after numbering
 * would stall the head, where the deadlock detector cannot see it.
 */
RowWriter *
history_begin_writing(const EventSet *sets, int count)
{
	RowWriter *writer = palloc(sizeof(RowWriter));
	bool toasts = false;

	for (int i = 0; i < count && !toasts; i++)
		toasts = may_be_toasted(&sets[i]);
	writer_open(writer, sets->events ? HISTORY : COMMITS);
	if (toasts)
		writer_lock_toast(writer);
	return writer;
}

/* The locks stay. */
void
history_end_writing(RowWriter *writer)
{
	writer_close(writer);
}

static void
form_row(Row *row, int64 ticket, const Event *event)
{
	row_set_int(row, HISTORY_TICKET, ticket);
	row_set_int(row, HISTORY_VERSION, event->version);
	row_set_int(row, HISTORY_CREATE_REVISION, event->create_revision);
	row_set_int(row, HISTORY_LEASE, event->lease);
	row_set_int(row, HISTORY_REPLACES, event->replaces);
	row_set_pointer(row, HISTORY_KEY, event->key);
	row_set_pointer(row, HISTORY_VALUE, event->value);
	row->expression = Int64GetDatum(STAMP(ticket, event->version == 0));
}

/*
 * Write small revisions, and enter them in the key cache.  The first row of each also
 * holds its commit record.
 */
void
history_write(RowWriter *writer, const EventSet *sets, int count, const Commit *commits)
{
	Space *space = space_attach(store_require());
	ItemPointerData *places;
	int64 total = 0;
	Row *rows;
	Row *row;

	for (int i = 0; i < count; i++)
		total += sets[i].count;
	row = rows = palloc0(total * sizeof(Row));

	for (int i = 0; i < count; i++)
	{
		row_set_commit(row, HISTORY_COMMIT, &commits[i]);
		for (int64 j = 0; j < sets[i].count; j++)
		{
			Event event = event_at(&sets[i].events[j], commits[i].revision);

			form_row(row++, SMALL_TICKET(commits[i].revision), &event);
		}
	}

	places = writer_insert(writer, rows, (int) total);
	for (int i = 0; i < count; places += sets[i++].count)
		key_cache_enter(space, commits[i].revision, &sets[i], places);
}

/* Write some events of a large transaction, which has no revision yet. */
void
history_write_large(int64 ticket, const Event *events, int count)
{
	Row *rows = palloc0(count * sizeof(Row));
	RowWriter writer;

	for (int i = 0; i < count; i++)
		form_row(&rows[i], ticket, &events[i]);
	writer_open(&writer, HISTORY);
	(void) writer_insert(&writer, rows, count);
	writer_close(&writer);
}
