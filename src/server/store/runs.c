/*
 * runs.c
 *	  Inserts many entries into a B-tree, a leaf at a time where it can.
 *
 * The entries of a large revision come in order, so long runs of them fall between
 * the same two neighbours.  Such a run needs one descent and one WAL record.  All
 * that changes the shape of the tree is left to nbtree: the entry that finds a
 * leaf full goes in the usual way, and splits it.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/nbtree.h"

#include "store/relations.h"

/* Below this, an image of the page is more WAL than a record for each entry. */
#define MIN_RUN_BYTES (BLCKSZ / 3)

/* nbtree judges whether an entry above this is too large for the tree. */
#define MAX_ENTRY_BYTES (BLCKSZ / 4)

static Size
room_for(IndexTuple entry)
{
	return MAXALIGN(IndexTupleSize(entry)) + sizeof(ItemIdData);
}

/* Does the entry belong at this offset, whose left neighbour is no high key? */
static bool
belongs_at(Relation index, IndexTuple entry, Page page, OffsetNumber offset)
{
	BTScanInsert key = _bt_mkscankey(index, entry);
	bool is_last = offset > PageGetMaxOffsetNumber(page);
	bool belongs = _bt_compare(index, key, page, OffsetNumberPrev(offset)) > 0 &&
				   ((is_last && P_RIGHTMOST(BTPageGetOpaque(page))) ||
					_bt_compare(index, key, page, is_last ? P_HIKEY : offset) < 0);

	pfree(key);
	return belongs;
}

/* Add the first entry at an offset, and those that follow it there.  Returns how many. */
static int
fill_gap(Relation index, Page page, OffsetNumber offset, IndexTuple *entries, int count)
{
	int added = 0;

	while (added < count &&
		   room_for(entries[added]) <=
			   Min(PageGetExactFreeSpace(page), MAX_ENTRY_BYTES) &&
		   (added == 0 || belongs_at(index, entries[added], page, offset)))
	{
		if (PageAddItem(page, (Item) entries[added], IndexTupleSize(entries[added]),
						offset++, false, false) == InvalidOffsetNumber)
			elog(ERROR, "could not add an entry to index \"%s\"",
				 RelationGetRelationName(index));
		added++;
	}
	return added;
}

/*
 * Insert the run that the entries begin with, unless it is short.  *length tells how
 * many it has.
 *
 * The page is logged whole.  A delta would be wrong where a standby's copy differs
 * in the hints that mark entries as dead.
 */
static bool
insert_run(Relation index, Relation table, IndexTuple *entries, int count, int *length)
{
	BTInsertStateData place = {.itup = entries[0],
							   .itup_key = _bt_mkscankey(index, entries[0])};
	GenericXLogState *change = GenericXLogStart(index);
	OffsetNumber offset;
	Page copy;
	Size room;
	bool is_long;

	_bt_freestack(btree_lock_leaf(index, table, place.itup_key, &place.buf));
	offset = _bt_binsrch_insert(index, &place);
	copy = GenericXLogRegisterBuffer(change, place.buf, GENERIC_XLOG_FULL_IMAGE);
	room = PageGetExactFreeSpace(copy);

	*length = place.postingoff == 0 ? fill_gap(index, copy, offset, entries, count) : 0;
	is_long = room - PageGetExactFreeSpace(copy) >= MIN_RUN_BYTES;
	if (is_long)
		(void) GenericXLogFinish(change);
	else
		GenericXLogAbort(change);
	_bt_relbuf(index, place.buf);
	pfree(place.itup_key);
	return is_long;
}

/* The entries may be in any order.  Uniqueness is not checked. */
void
runs_insert(Relation index, Relation table, IndexTuple *entries, int count)
{
	Size bytes_left = 0;
	int singly = 0; /* how many go in one by one before the next try */
	int pause = 0;

	for (int i = 0; i < count; i++)
		bytes_left += room_for(entries[i]);

	for (int done = 0, length; done < count; done += length)
	{
		if (singly > 0 || bytes_left < MIN_RUN_BYTES)
		{
			(void) _bt_doinsert(index, entries[done], UNIQUE_CHECK_NO, false, table);
			length = 1;
			singly--;
		}
		else if (insert_run(index, table, entries + done, count - done, &length))
		{
			singly = 1;
			pause = 0;
		}
		else
		{
			/* Scattered entries must not pay for a second descent each. */
			singly = pause = Max(length + 1, 4 * pause);
			length = 0;
		}
		for (int i = 0; i < length; i++)
			bytes_left -= room_for(entries[done + i]);
	}
}
