/*
 * reclaim.c
 *	  Deletes the history rows that compaction has made unreachable.
 *
 * Events at or below the floor are visited once, in order.  Each deletes the
 * one version that it replaced, and a delete then deletes itself.  So the work
 * follows the garbage, and no old version outlives the delete that hides it.
 *
 * A watch can start at the floor, so the deletes of that one revision stay.  It
 * is visited a second time when the floor has moved on.  The same goes for the
 * revision at which a consumer's hold stops the work.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "store/relations.h"

/* A batch also ends once it has freed this much. */
#define MAX_BATCH_BYTES ((int64) 8 * 1024 * 1024)

/* How many rows of a large transaction this batch has deleted. */
typedef struct LargeRows
{
	int64 ticket;
	int64 count;
} LargeRows;

typedef struct Reclaimer
{
	RevisionScan revisions;
	Progress progress;
	int64 up_to;
	List *large; /* of LargeRows */
	int rows_left;
	int64 bytes;
} Reclaimer;

static void
count_large_row(Reclaimer *reclaimer, int64 ticket)
{
	LargeRows *rows;
	ListCell *cell;

	foreach(cell, reclaimer->large)
	{
		rows = lfirst(cell);
		if (rows->ticket == ticket)
		{
			rows->count++;
			return;
		}
	}
	rows = palloc(sizeof(LargeRows));
	*rows = (LargeRows){ticket, 1};
	reclaimer->large = lappend(reclaimer->large, rows);
}

static void
delete_row(Reclaimer *reclaimer, StoreScan *scan)
{
	if (ticket_is_large(scan_int(scan, HISTORY_TICKET)))
		count_large_row(reclaimer, scan_int(scan, HISTORY_TICKET));
	reclaimer->bytes +=
		scan_text_size(scan, HISTORY_KEY) + scan_text_size(scan, HISTORY_VALUE);
	simple_heap_delete(scan->table, &scan->slot->tts_tid);
}

static bool
batch_is_full(Reclaimer *reclaimer)
{
	return reclaimer->rows_left <= 0 || reclaimer->bytes >= MAX_BATCH_BYTES;
}

/* Returns false if the batch filled up first. */
static bool
reclaim_revision(Reclaimer *reclaimer)
{
	RevisionScan *revisions = &reclaimer->revisions;
	Progress *progress = &reclaimer->progress;
	KeyRange range = {cstring_to_text(""), NULL};
	KeySet keys = {&range, 1};
	text *key;

	if (progress->reclaimed_key && revisions->revision == progress->reclaimed + 1)
		range.low = key_successor(progress->reclaimed_key);

	while ((key = revisions_next_key(revisions, &keys)) != NULL)
	{
		Event event;

		if (!range_has_key(&range, key) ||
			!revisions_fetch(revisions, key, false, &event))
			continue;
		if (revisions_find_replaced(revisions, &event))
			delete_row(reclaimer, &revisions->before);
		if (event.version == 0 && revisions->revision < reclaimer->up_to)
			delete_row(reclaimer, revisions->current);

		reclaimer->rows_left--;
		if (batch_is_full(reclaimer))
		{
			progress->reclaimed = revisions->revision - 1;
			progress->reclaimed_key = text_copy(key);
			return false;
		}
	}
	return true;
}

/* The bytes that all revisions up to this one have superseded, as far as is known. */
static int64
superseded_through(Snapshot snapshot, const Commit *floor, int64 revision)
{
	Commit last;

	if (revision == floor->revision)
		return floor->superseded;
	(void) commit_find(snapshot, 0, revision, BackwardScanDirection, &last);
	return last.superseded;
}

/*
 * Visit up to "max_rows" events.  Returns true once all are done up to "up_to",
 * which is not above the floor.  Readers go by the floor in shared memory, so
 * nothing is done while the stored one is ahead of that.
 */
bool
reclaim_batch(Snapshot snapshot, int64 published_floor, int64 up_to, int max_rows)
{
	Commit floor = floor_read(snapshot);
	Reclaimer reclaimer = {
		.progress = progress_read(snapshot), .up_to = up_to, .rows_left = max_rows};
	Progress *progress = &reclaimer.progress;
	int64 start = progress->reclaimed;
	bool done = true;
	ListCell *cell;

	if (start >= up_to || floor.revision != published_floor)
		return floor.revision == published_floor;

	revisions_open(&reclaimer.revisions, snapshot, RowExclusiveLock);
	revisions_seek(&reclaimer.revisions, progress->reclaimed_key ? start : start - 1,
				   up_to);
	while (done && revisions_next(&reclaimer.revisions))
		done = reclaim_revision(&reclaimer);
	revisions_close(&reclaimer.revisions);
	foreach(cell, reclaimer.large)
	{
		LargeRows *rows = lfirst(cell);

		commits_release_rows(rows->ticket, rows->count);
	}

	progress->reclaimed_bytes += reclaimer.bytes;
	if (done)
	{
		progress->reclaimed = up_to;
		progress->reclaimed_key = NULL;
		progress->reclaimed_bytes = superseded_through(snapshot, &floor, up_to);
		epochs_forget_through(up_to);
		generations_forget_through(up_to - 1);
	}
	commits_forget(start, progress->reclaimed);
	progress_write(progress);
	return done;
}
