/*
 * scan.c
 *	  Index scans on the extension's tables.
 *
 * A scan sees either one snapshot or, if it is "dirty", also the rows that
 * open transactions are adding.  Dirty scans settle races: two transactions
 * that each write first and then look for the other cannot both miss.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "store/relations.h"

#define CACHE_LINE_BYTES 64
#define MAX_PREFETCH_BYTES 512

static void
open_relations(StoreScan *scan, StoreIndex index, LOCKMODE mode)
{
	scan->table = store_open_table_of(index, mode);
	scan->index_id = index;
	scan->index = NULL;

	/*
	 * Kept, the lock would deadlock a later write to this table with a REINDEX that
	 * waits for it.  Where none is to be feared, keeping it spares the next scan work.
	 */
	scan->keeps_index_lock = mode == RowExclusiveLock || index == TRACKED_BY_PREFIX;
	scan->slot = table_slot_create(scan->table, NULL);
	scan->descriptor = NULL;
	scan->visibility_map = InvalidBuffer;
	scan->snapshot = NULL;
	scan->direction = ForwardScanDirection;
	scan->reads_entries = false;
	scan_reset(scan);
}

static Relation
scan_index(StoreScan *scan)
{
	if (scan->index == NULL)
		scan->index = index_open(store_index_oid(scan->index_id), AccessShareLock);
	return scan->index;
}

/* Without a snapshot, the scan takes the latest. */
void
scan_begin(StoreScan *scan, StoreIndex index, LOCKMODE mode, Snapshot snapshot)
{
	open_relations(scan, index, mode);
	scan->snapshot = RegisterSnapshot(snapshot ? snapshot : GetLatestSnapshot());
}

/* A scan that also sees what open transactions are adding. */
void
scan_begin_dirty(StoreScan *scan, StoreIndex index, LOCKMODE mode)
{
	open_relations(scan, index, mode);
	InitDirtySnapshot(scan->special);
}

/* Drop the conditions, to start over with others. */
void
scan_reset(StoreScan *scan)
{
	scan->key_count = 0;
	scan->positioned = false;
}

/* Call this before a scan starts, to use scan_entry_int() and scan_entry_text(). */
void
scan_read_entries(StoreScan *scan)
{
	scan->reads_entries = true;
}

/* The pattern operators compare bytes, as the collation "C" does, only faster. */
static RegProcedure
comparison(Oid type, StrategyNumber strategy)
{
	static const RegProcedure of_int8[] = {F_INT8LT, F_INT8LE, F_INT8EQ, F_INT8GE,
										   F_INT8GT};
	static const RegProcedure of_oid[] = {F_OIDLT, F_OIDLE, F_OIDEQ, F_OIDGE, F_OIDGT};
	static const RegProcedure of_text[] = {F_TEXT_PATTERN_LT, F_TEXT_PATTERN_LE, F_TEXTEQ,
										   F_TEXT_PATTERN_GE, F_TEXT_PATTERN_GT};
	static const RegProcedure of_bytea[] = {F_BYTEALT, F_BYTEALE, F_BYTEAEQ, F_BYTEAGE,
											F_BYTEAGT};

	if (type == BYTEAOID)
		return of_bytea[strategy - 1];
	if (type == OIDOID)
		return of_oid[strategy - 1];
	return (type == TEXTOID ? of_text : of_int8)[strategy - 1];
}

/* Conditions come in the order of the index's columns, which count from zero. */
void
scan_where(StoreScan *scan, int index_column, StrategyNumber strategy, Datum value)
{
	Assert(scan->key_count < (int) lengthof(scan->keys));
	ScanKeyInit(&scan->keys[scan->key_count++], index_column + 1, strategy,
				comparison(scan_index(scan)->rd_opcintype[index_column], strategy),
				value);
}

void
scan_where_int(StoreScan *scan, int index_column, StrategyNumber strategy, int64 value)
{
	scan_where(scan, index_column, strategy, Int64GetDatum(value));
}

static Datum
always_true(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(true);
}

/*
 * For a forward scan, in which any columns before this one are fixed.  The
 * descent finds the low end, so no entry after it needs to be compared with it.
 */
void
scan_where_in(StoreScan *scan, int index_column, const KeyRange *range)
{
	scan_where(scan, index_column, BTGreaterEqualStrategyNumber,
			   PointerGetDatum(range->low));
	scan->keys[scan->key_count - 1].sk_func.fn_addr = always_true;
	if (range->high)
		scan_where(scan, index_column, BTLessStrategyNumber,
				   PointerGetDatum(range->high));
}

/*
 * An MVCC scan under SERIALIZABLE would take predicate locks, and so make
 * unrelated writers conflict over our indexes.  There the scan fetches all that
 * is not dead, and scan_fetch() applies the snapshot.
 */
static Snapshot
fetch_snapshot(StoreScan *scan)
{
	if (scan->snapshot == NULL)
		return &scan->special;
	if (!IsolationIsSerializable())
		return scan->snapshot;
	InitNonVacuumableSnapshot(scan->special, GlobalVisTestFor(scan->table));
	return &scan->special;
}

static void
position(StoreScan *scan)
{
	if (scan->descriptor && scan->descriptor->numberOfKeys != scan->key_count)
	{
		index_endscan(scan->descriptor);
		scan->descriptor = NULL;
	}
	if (scan->descriptor == NULL)
	{
		scan->descriptor = index_scan_open(scan->table, scan_index(scan),
										   fetch_snapshot(scan), scan->key_count);
	}
	scan->descriptor->xs_want_itup = scan->reads_entries;
	index_rescan(scan->descriptor, scan->keys, scan->key_count, NULL, 0);
	scan->positioned = true;
}

/* Step to the next index entry, without looking at its row. */
bool
scan_next_entry(StoreScan *scan)
{
	/* The caller's context may be one that is reset between rows. */
	MemoryContext caller = MemoryContextSwitchTo(scan->slot->tts_mcxt);
	bool found;

	CHECK_FOR_INTERRUPTS();
	if (!scan->positioned)
		position(scan);
	found = index_getnext_tid(scan->descriptor, scan->direction) != NULL;
	MemoryContextSwitchTo(caller);
	return found;
}

/*
 * Is the entry's row known to be visible without a look at it?  As in an
 * index-only scan, this needs scan_read_entries(), which keeps VACUUM away.
 */
bool
scan_entry_is_visible(StoreScan *scan)
{
	return VM_ALL_VISIBLE(scan->table,
						  ItemPointerGetBlockNumber(&scan->descriptor->xs_heaptid),
						  &scan->visibility_map);
}

static bool
snapshot_sees_row(StoreScan *scan)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) scan->slot)->buffer;
	bool visible;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	visible = HeapTupleSatisfiesVisibility(
		ExecFetchSlotHeapTuple(scan->slot, false, NULL), scan->snapshot, buffer);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return visible;
}

/* Fetch the entry's row, if the scan can see it. */
bool
scan_fetch(StoreScan *scan)
{
	IndexScanDesc descriptor = scan->descriptor;
	bool filter = scan->snapshot && descriptor->xs_snapshot != scan->snapshot;

	while (index_fetch_heap(descriptor, scan->slot))
	{
		bool visible = !filter || snapshot_sees_row(scan);

		if (visible || !descriptor->xs_heap_continue)
		{
			descriptor->xs_heap_continue = false;
			return visible;
		}
	}
	return false;
}

/*
 * Rows that were written in order of their keys lie one below the other in a
 * page, and that is not a direction in which the CPU looks ahead by itself.
 */
void
scan_prefetch_next_row(StoreScan *scan)
{
	HeapTuple row = ((BufferHeapTupleTableSlot *) scan->slot)->base.tuple;
	int size = (int) Min(row->t_len, MAX_PREFETCH_BYTES);

	for (int below = size; below < 2 * size + CACHE_LINE_BYTES; below += CACHE_LINE_BYTES)
		prefetch_memory((char *) row->t_data - below);
}

/* Step to the next row that the scan can see. */
bool
scan_next(StoreScan *scan)
{
	while (scan_next_entry(scan))
	{
		if (scan_fetch(scan))
			return true;
	}
	return false;
}

/* In a dirty scan: is another transaction adding, changing or deleting this row? */
bool
scan_row_in_doubt(StoreScan *scan)
{
	return TransactionIdIsValid(scan->special.xmin) ||
		   TransactionIdIsValid(scan->special.xmax);
}

/* Wait for that transaction, and then start the scan over. */
void
scan_wait_for_row(StoreScan *scan)
{
	SnapshotData *dirty = &scan->special;
	TransactionId xid = TransactionIdIsValid(dirty->xmin) ? dirty->xmin : dirty->xmax;

	ExecClearTuple(scan->slot);
	if (dirty->speculativeToken != 0)
		SpeculativeInsertionWait(dirty->xmin, dirty->speculativeToken);
	else
		XactLockTableWait(xid, NULL, NULL, XLTW_None);
	scan->positioned = false;
}

/* Does the latest snapshot see a row that matches this dirty scan? */
static bool
is_visible_now(StoreScan *scan)
{
	StoreScan recheck = *scan;
	bool found;

	recheck.snapshot = RegisterSnapshot(GetLatestSnapshot());
	recheck.descriptor = NULL;
	recheck.positioned = false;
	found = scan_next(&recheck);
	index_endscan(recheck.descriptor);
	UnregisterSnapshot(recheck.snapshot);
	return found;
}

/* Find, in a dirty scan, the first row that is committed or this transaction's. */
Probe
scan_probe(StoreScan *scan, bool wait)
{
	for (;;)
	{
		bool met_dead = false;
		bool found = false;

		scan->positioned = false;
		while (!found && scan_next_entry(scan))
		{
			found = scan_fetch(scan);
			met_dead |= !found;
		}
		if (found && !scan_row_in_doubt(scan))
			return ROW_FOUND;
		if (found && !wait)
			return ROW_BUSY;
		if (found)
			scan_wait_for_row(scan);

		/* An update can commit between reading the index and reading the row. */
		else if (!met_dead || !is_visible_now(scan))
			return ROW_ABSENT;
	}
}

/* Asks the file only if the block is beyond what this backend knows of it. */
static bool
has_block(Relation table, BlockNumber block)
{
	BlockNumber known = RelationGetSmgr(table)->smgr_cached_nblocks[MAIN_FORKNUM];

	return (known != InvalidBlockNumber && block < known) ||
		   block < RelationGetNumberOfBlocks(table);
}

/* Stand on whichever row is at a place, if the scan sees it and it is not in doubt. */
bool
scan_probe_at(StoreScan *scan, ItemPointer place)
{
	return has_block(scan->table, ItemPointerGetBlockNumber(place)) &&
		   table_tuple_fetch_row_version(scan->table, place,
										 scan->snapshot ? SnapshotAny : &scan->special,
										 scan->slot) &&
		   (scan->snapshot ? snapshot_sees_row(scan) : !scan_row_in_doubt(scan));
}

/* Lock the current row.  ROW_ABSENT says that it has changed meanwhile. */
Probe
scan_lock(StoreScan *scan, bool wait)
{
	ItemPointerData tid = scan->slot->tts_tid;
	TM_FailureData failure;

	switch (table_tuple_lock(scan->table, &tid, SnapshotAny, scan->slot,
							 GetCurrentCommandId(true), LockTupleExclusive,
							 wait ? LockWaitBlock : LockWaitSkip, 0, &failure))
	{
		case TM_Ok:
			return ROW_FOUND;
		case TM_WouldBlock:
			return ROW_BUSY;
		case TM_Updated:
		case TM_Deleted:
			return ROW_ABSENT;
		default:
			elog(ERROR, "could not lock a row of \"%s\"",
				 RelationGetRelationName(scan->table));
	}
	pg_unreachable();
}

/* Find and lock a row, in a dirty scan. */
Probe
scan_claim(StoreScan *scan, bool wait)
{
	for (;;)
	{
		Probe probe = scan_probe(scan, wait);

		if (probe != ROW_FOUND || (probe = scan_lock(scan, wait)) != ROW_ABSENT)
			return probe;
	}
}

/* The table stays locked. */
void
scan_end(StoreScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	if (scan->descriptor)
		index_endscan(scan->descriptor);
	if (BufferIsValid(scan->visibility_map))
		ReleaseBuffer(scan->visibility_map);
	if (scan->snapshot)
		UnregisterSnapshot(scan->snapshot);
	if (scan->index)
		index_close(scan->index, scan->keeps_index_lock ? NoLock : AccessShareLock);
	table_close(scan->table, NoLock);
}

/* The result may point into the row, and so lasts until the scan moves. */
text *
scan_text(StoreScan *scan, int column)
{
	return scan_is_null(scan, column) ? NULL : DatumGetTextPP(scan_datum(scan, column));
}

/* The size of a value as it would be detoasted, without doing so. */
int64
scan_text_size(StoreScan *scan, int column)
{
	if (scan_is_null(scan, column))
		return 0;
	return (int64) toast_raw_datum_size(scan_datum(scan, column)) - VARHDRSZ;
}

/* A text[] column as a list of String nodes. */
List *
scan_names(StoreScan *scan, int column)
{
	return scan_is_null(scan, column) ? NIL : names_from_array(scan_datum(scan, column));
}
