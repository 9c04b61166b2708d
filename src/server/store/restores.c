/*
 * restores.c
 *	  What a restore leaves for the first use to finish.
 *
 * Each restoring transaction leaves a mark of its own, so that a parallel
 * restore does not wait.  The next epoch takes the marks, and lists the tracked
 * tables as unreconciled until their rows have been compared with their keys.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "storage/lmgr.h"

#include "store/relations.h"

static bool
has_rows(StoreIndex index)
{
	StoreScan scan;
	bool found;

	scan_begin(&scan, index, AccessShareLock, NULL);
	found = scan_next(&scan);
	scan_end(&scan);
	return found;
}

/* Returns false if there is no mark. */
static bool
read_last_mark(int64 *merged_from)
{
	StoreScan scan;
	bool found;

	scan_begin(&scan, RESTORES_BY_XID, AccessShareLock, NULL);
	scan.direction = BackwardScanDirection;
	found = scan_next(&scan);
	*merged_from = found ? scan_int(&scan, RESTORES_MERGED_FROM) : 0;
	scan_end(&scan);
	return found;
}

static void
write_mark(int64 xid, int64 merged_from)
{
	Row row = {0};
	StoreScan scan;

	row_set_int(&row, RESTORES_XID, xid);
	row_set_int(&row, RESTORES_MERGED_FROM, merged_from);
	scan_begin(&scan, RESTORES_BY_XID, RowExclusiveLock, NULL);
	scan_where_int(&scan, 0, BTEqualStrategyNumber, xid);
	if (scan_next(&scan))
		scan_update(&scan, &row);
	else
		row_insert(RESTORES, &row);
	scan_end(&scan);
}

/*
 * Mark this transaction as part of a restore.  Returns zero if the dump's history
 * can become ours.  If we had one already, the two are merged, and the result is
 * a number that tells this dump from any other.
 */
int64
restore_join(bool new_dump)
{
	static int64 marked_xid = 0;
	static int64 merged_from;
	int64 xid = (int64) U64FromFullTransactionId(GetCurrentFullTransactionId());
	bool has_history;

	if (xid == marked_xid && !new_dump)
		return merged_from;

	/* In this order, history that a parallel job commits comes with its mark. */
	has_history = has_rows(HISTORY_BY_TICKET) || has_rows(GENERATIONS_BY_AGE);
	if (!read_last_mark(&merged_from) || new_dump)
		merged_from = has_history ? xid : 0;
	write_mark(xid, merged_from);
	marked_xid = xid;
	return merged_from;
}

/* Has the store gone unused since it was created, or since a dump was loaded? */
bool
restore_is_underway(void)
{
	return has_rows(RESTORES_BY_XID) || progress_read(NULL).first_epoch == 0;
}

/* A parallel restore brings a table's entry twice: in the data, and with the trigger. */
void
restore_lock_tracking(void)
{
	LockDatabaseObject(RelationRelationId, store_table_oid(RESTORES), 0, ExclusiveLock);
}

/* Returns false if no dump was merged.  Call this before restore_take_marks(). */
bool
restore_finish_merge(void)
{
	StoreScan scan;
	bool merged = false;
	ListCell *cell;

	scan_begin(&scan, RESTORES_BY_XID, AccessShareLock, NULL);
	while (!merged && scan_next(&scan))
		merged = !scan_is_null(&scan, RESTORES_MERGED_FROM);
	scan_end(&scan);

	foreach(cell, merged ? tracked_read_all() : NIL)
		intake_mend(((TrackedTable *) lfirst(cell))->at.prefix);
	return merged;
}

/* Was a dump loaded since the last call? */
bool
restore_take_marks(void)
{
	StoreScan scan;
	bool any = false;

	scan_begin(&scan, RESTORES_BY_XID, RowExclusiveLock, NULL);
	for (; scan_next(&scan); any = true)
		scan_delete(&scan);
	scan_end(&scan);
	return any;
}

/* For the first epoch of a store, and the first after a dump was loaded. */
void
restore_begin_epoch(int64 revision)
{
	ListCell *cell;

	if (store_catalog() == CATALOG_1_0)
		return;
	if (has_rows(GENERATIONS_BY_AGE))
		unreconciled_add(InvalidOid);
	foreach(cell, tracked_read_all())
	{
		TrackedTable *table = lfirst(cell);

		unreconciled_add(table->relid);

		/*
		 * A writer can come before the table is reconciled, and its keys need their
		 * rights.
		 */
		if (generation_is_current(table->at.prefix, NULL))
			generation_begin(table->at.prefix, table, revision);
	}
}

/* InvalidOid stands for the prefixes whose tables have not arrived. */
void
unreconciled_add(Oid relid)
{
	Row row = {0};

	row_set(&row, UNRECONCILED_TABLE, ObjectIdGetDatum(relid));

	/* Writers look here when they read the table's entry anew. */
	if (row_try_insert(UNRECONCILED, &row, NULL))
		store_announce_change(TRACKED_TABLES);
}

void
unreconciled_remove(Oid relid)
{
	StoreScan scan;

	scan_begin_dirty(&scan, UNRECONCILED_BY_TABLE, RowExclusiveLock);
	scan_where(&scan, 0, BTEqualStrategyNumber, ObjectIdGetDatum(relid));
	if (scan_claim(&scan, true) == ROW_FOUND)
		scan_delete(&scan);
	scan_end(&scan);
}

List *
unreconciled_read_all(void)
{
	List *tables = NIL;
	StoreScan scan;

	if (store_catalog() == CATALOG_1_0)
		return NIL;
	scan_begin(&scan, UNRECONCILED_BY_TABLE, AccessShareLock, NULL);
	while (scan_next(&scan))
		tables = lappend_oid(tables, scan_oid(&scan, UNRECONCILED_TABLE));
	scan_end(&scan);
	return tables;
}

bool
unreconciled_has(Oid relid)
{
	StoreScan scan;
	bool found;

	if (store_catalog() == CATALOG_1_0)
		return false;
	scan_begin(&scan, UNRECONCILED_BY_TABLE, AccessShareLock, NULL);
	scan_where(&scan, 0, BTEqualStrategyNumber, ObjectIdGetDatum(relid));
	found = scan_next(&scan);
	scan_end(&scan);
	return found;
}

bool
unreconciled_is_empty(void)
{
	return store_catalog() == CATALOG_1_0 || !has_rows(UNRECONCILED_BY_TABLE);
}
