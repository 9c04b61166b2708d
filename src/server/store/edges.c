/*
 * edges.c
 *	  The edges of usable history: epochs, the compaction floor, and how far
 *	  the worker has settled and reclaimed.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"

#include "store/relations.h"

/* Store a jump from the safe point to the epoch, and its commit record. */
void
epoch_write(const Commit *epoch, int64 safe_point)
{
	Row row = {0};

	row_set_int(&row, EPOCHS_REVISION, epoch->revision);
	row_set_int(&row, EPOCHS_SAFE_POINT, safe_point);
	row_insert(EPOCHS, &row);
	commit_write(epoch, 0, 0);
}

/* The first jump that ends above a revision; at LATEST if there is none. */
Jump
jump_after(Snapshot snapshot, int64 revision)
{
	Jump jump = {LATEST, LATEST};
	StoreScan scan;

	scan_begin(&scan, EPOCHS_BY_REVISION, AccessShareLock, snapshot);
	scan_where_int(&scan, 0, BTGreaterStrategyNumber, revision);
	if (scan_next(&scan))
		jump =
			(Jump){scan_int(&scan, EPOCHS_SAFE_POINT), scan_int(&scan, EPOCHS_REVISION)};
	scan_end(&scan);
	return jump;
}

/* Returns whether there was any such row. */
static bool
delete_where(StoreIndex index, StrategyNumber strategy, int64 bound)
{
	StoreScan scan;
	bool any = false;

	scan_begin(&scan, index, RowExclusiveLock, NULL);
	scan_where_int(&scan, 0, strategy, bound);
	for (; scan_next(&scan); any = true)
		scan_delete(&scan);
	scan_end(&scan);
	return any;
}

/* Delete the jumps that no cursor can lie in any more. */
void
epochs_forget_through(int64 floor)
{
	(void) delete_where(EPOCHS_BY_REVISION, BTLessEqualStrategyNumber, floor);
}

/* The next epoch's jump will span these. */
void
epochs_forget_from(int64 revision)
{
	(void) delete_where(EPOCHS_BY_REVISION, BTGreaterEqualStrategyNumber, revision);
}

/* Begin a scan that stands on the floor's row.  Returns false if there is none. */
static bool
find_floor(StoreScan *scan, Snapshot snapshot)
{
	scan_begin(scan, COMPACTIONS_BY_REVISION, AccessShareLock, snapshot);
	scan->direction = BackwardScanDirection;
	return scan_next(scan);
}

/* The compacted revision, as a settled commit with the time of the last real one. */
Commit
floor_read(Snapshot snapshot)
{
	Commit floor = {0};
	StoreScan scan;

	if (find_floor(&scan, snapshot))
	{
		floor.revision = floor.settled = scan_int(&scan, COMPACTIONS_REVISION);
		floor.superseded = scan_int(&scan, COMPACTIONS_SUPERSEDED);
		floor.time = scan_int(&scan, COMPACTIONS_TIME);
	}
	scan_end(&scan);
	return floor;
}

/*
 * Does the snapshot hold all events of a revision that is not below the floor?
 * Release 1.0 reclaimed the deletes of the floor itself.
 */
bool
floor_spares(Snapshot snapshot, int64 revision)
{
	StoreScan scan;
	bool spared = true;

	if (find_floor(&scan, snapshot))
	{
		int64 floor = scan_int(&scan, COMPACTIONS_REVISION);

		spared = floor < revision ||
				 (floor == revision && !scan_is_null(&scan, COMPACTIONS_EVENTS_KEPT));
	}
	scan_end(&scan);
	return spared;
}

/* Why the floor was last raised; NULL if that is not known. */
text *
floor_reason(Snapshot snapshot)
{
	text *reason = NULL;
	StoreScan scan;

	if (find_floor(&scan, snapshot))
		reason = text_copy(scan_text(&scan, COMPACTIONS_REASON));
	scan_end(&scan);
	return reason;
}

/*
 * Compactions take turns.  The lock is on no relation, so that VACUUM is not in
 * the way.
 */
bool
floor_lock(bool wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId,
					   store_table_oid(COMPACTIONS), 0);
	return LockAcquire(&tag, ExclusiveLock, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

/* Raise the floor, under floor_lock().  Returns false if it is that high already. */
bool
floor_write(int64 revision, const char *reason)
{
	Row row = {0};
	Commit last;

	if (floor_read(NULL).revision >= revision)
		return false;

	last = commit_as_of(NULL, revision);
	row_set_int(&row, COMPACTIONS_REVISION, revision);
	row_set_int(&row, COMPACTIONS_SUPERSEDED, last.superseded);
	row_set_int(&row, COMPACTIONS_TIME, last.time);
	row_set(&row, COMPACTIONS_EVENTS_KEPT, BoolGetDatum(true));
	row_set(&row, COMPACTIONS_REASON, CStringGetTextDatum(reason));
	(void) delete_where(COMPACTIONS_BY_REVISION, BTLessStrategyNumber, revision);
	row_insert(COMPACTIONS, &row);
	return true;
}

/* All zero before the worker has first written it. */
Progress
progress_read(Snapshot snapshot)
{
	Progress progress = {0};
	StoreScan scan;

	scan_begin(&scan, PROGRESS_BY_ID, AccessShareLock, snapshot);
	if (scan_next(&scan))
		progress = (Progress){
			.settled = scan_int(&scan, PROGRESS_SETTLED),
			.reclaimed = scan_int(&scan, PROGRESS_RECLAIMED),
			.reclaimed_key = text_copy(scan_text(&scan, PROGRESS_KEY)),
			.reclaimed_bytes = scan_int(&scan, PROGRESS_BYTES),
			.first_epoch = scan_int(&scan, PROGRESS_FIRST_EPOCH),
		};
	scan_end(&scan);
	return progress;
}

/*
 * Only the worker writes the one row.  It is not dumped: without it, work is
 * just redone.
 */
void
progress_write(const Progress *progress)
{
	Row row = {0};
	StoreScan scan;

	row_set_int(&row, PROGRESS_ID, 1);
	row_set_int(&row, PROGRESS_SETTLED, progress->settled);
	row_set_int(&row, PROGRESS_RECLAIMED, progress->reclaimed);
	row_set_pointer(&row, PROGRESS_KEY, progress->reclaimed_key);
	row_set_int(&row, PROGRESS_BYTES, progress->reclaimed_bytes);
	row_set_int(&row, PROGRESS_FIRST_EPOCH, progress->first_epoch);

	scan_begin(&scan, PROGRESS_BY_ID, RowExclusiveLock, NULL);
	if (scan_next(&scan))
		scan_update(&scan, &row);
	else
		row_insert(PROGRESS, &row);
	scan_end(&scan);
}
