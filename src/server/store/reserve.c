/*
 * reserve.c
 *	  Takes beforehand the disk space that it takes to free disk space.
 *
 * When history has filled its disk, no file can grow.  But the first compaction
 * needs a page for its row and for the index entry, and VACUUM must write to
 * the maps of free space and of visibility, which are created on demand.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/visibilitymap.h"
#include "storage/bufmgr.h"
#include "storage/freespace.h"

#include "store/aging.h"
#include "store/relations.h"

/*
 * The maps cover twice a relation's size, but this many more blocks at least and at
 * most.
 */
#define LEAST_GROWTH (64 * 1024 * 1024 / BLCKSZ)
#define MOST_GROWTH (1024 * 1024 * 1024 / BLCKSZ)

static void
extend_maps(Relation rel, BlockNumber least_growth)
{
	BlockNumber size = RelationGetNumberOfBlocks(rel);
	BlockNumber beyond = size + Min(Max(size, least_growth), MOST_GROWTH);

	RecordPageWithFreeSpace(rel, beyond, 0);
	if (rel->rd_rel->relkind != RELKIND_INDEX)
	{
		Buffer map = InvalidBuffer;

		visibilitymap_pin(rel, beyond, &map);
		ReleaseBuffer(map);
	}
}

static void
extend_maps_with_indexes(Relation table, BlockNumber least_growth)
{
	ListCell *cell;

	extend_maps(table, least_growth);
	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		extend_maps(index, least_growth);
		index_close(index, NoLock);
	}
}

static void
reserve_for_history(void)
{
	Relation history = store_open(HISTORY, AccessShareLock);
	Relation toast = table_open(history->rd_rel->reltoastrelid, AccessShareLock);

	extend_maps_with_indexes(history, LEAST_GROWTH);
	extend_maps_with_indexes(toast, LEAST_GROWTH);
	table_close(toast, NoLock);
	table_close(history, NoLock);
}

/* A row that nobody ever sees leaves the pages behind. */
static void
reserve_for_compaction(void)
{
	Row row = {0};
	StoreScan scan;

	scan_begin(&scan, COMPACTIONS_BY_REVISION, RowExclusiveLock, NULL);
	if (RelationGetNumberOfBlocks(scan.table) == 0)
	{
		scan_end(&scan);
		row_set_int(&row, COMPACTIONS_REVISION, -1);
		row_insert(COMPACTIONS, &row);
		scan_begin(&scan, COMPACTIONS_BY_REVISION, RowExclusiveLock, NULL);
		if (scan_next(&scan))
			scan_delete(&scan);
	}
	scan_end(&scan);
}

/* Call this now and then while history grows.  It mostly finds nothing to do. */
void
reserve_room_to_reclaim(void)
{
	static const StoreTable small_tables[] = {COMMITS, COMPACTIONS, PROGRESS};

	reserve_for_compaction();
	reserve_for_history();
	for (size_t i = 0; i < lengthof(small_tables); i++)
	{
		Relation table = store_open(small_tables[i], AccessShareLock);

		extend_maps_with_indexes(table, 1);
		table_close(table, NoLock);
	}
}
