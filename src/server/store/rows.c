/*
 * rows.c
 *	  Inserts, updates and deletes on the extension's tables.
 *
 * Only row_try_insert() checks uniqueness.  Everywhere else the caller holds
 * the locks that rule a duplicate out.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "store/relations.h"

static bool
is_copy_of(Relation index, StoreIndex original)
{
	Relation ours = index_open(store_index_oid(original), AccessShareLock);
	bool same =
		ours->rd_index->indkey.values[0] == index->rd_index->indkey.values[0] &&
		equal(RelationGetIndexExpressions(index), RelationGetIndexExpressions(ours)) &&
		equal(RelationGetIndexPredicate(index), RelationGetIndexPredicate(ours));

	index_close(ours, AccessShareLock);
	return same;
}

/*
 * index_columns() knows our one expression and our one predicate.  They are also in
 * the copies that REINDEX CONCURRENTLY builds.
 */
static bool
can_maintain(Relation index)
{
	Oid table = index->rd_index->indrelid;
	StoreIndex ours =
		table == store_table_oid(HISTORY) ? HISTORY_BY_KEY : PLAIN_KEYS_BY_LEASE;

	if (index->rd_rel->relam != BTREE_AM_OID)
		return false;
	if (RelationGetRelid(index) == store_index_oid(ours) ||
		(heap_attisnull(index->rd_indextuple, Anum_pg_index_indexprs, NULL) &&
		 heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL)))
		return true;
	return table == store_table_oid(index_definitions[ours].table) &&
		   is_copy_of(index, ours);
}

static void
open_indexes(RowWriter *writer, Relation table)
{
	ListCell *cell;

	writer->table = table;
	writer->descriptor = NULL;
	writer->indexes = NIL;
	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		if (!can_maintain(index))
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("etcdwatch cannot maintain index \"%s\"",
								   RelationGetRelationName(index)),
							errhint("Drop the index.")));
		writer->indexes = lappend(writer->indexes, index);
	}
}

static void
close_indexes(RowWriter *writer)
{
	ListCell *cell;

	foreach(cell, writer->indexes)
		index_close(lfirst(cell), NoLock);
}

/* Lock a table and its indexes until the transaction ends. */
void
writer_open(RowWriter *writer, StoreTable table)
{
	open_indexes(writer, store_open(table, RowExclusiveLock));
}

/* Take now the locks that storing a large value would take later. */
void
writer_lock_toast(RowWriter *writer)
{
	Relation toast = table_open(writer->table->rd_rel->reltoastrelid, RowExclusiveLock);
	RowWriter indexes;

	open_indexes(&indexes, toast);
	writer_close(&indexes);
}

void
writer_close(RowWriter *writer)
{
	close_indexes(writer);
	table_close(writer->table, NoLock);
}

/* The columns of a row's entry in an index.  Returns false if it has none there. */
static bool
index_columns(Relation index, const Row *row, Datum *values, bool *nulls)
{
	Form_pg_index form = index->rd_index;

	for (int i = 0; i < form->indnatts; i++)
	{
		int column = form->indkey.values[i] - 1;

		values[i] = column < 0 ? row->expression : row->values[column];
		nulls[i] = column >= 0 && !row->set[column];
	}

	/* The one partial index, on plain keys' leases, leaves out NULL. */
	return form->indisready && (!nulls[0] || heap_attisnull(index->rd_indextuple,
															Anum_pg_index_indpred, NULL));
}

/* Returns false if "check" is set and another row may have the same unique key. */
static bool
index_row(RowWriter *writer, const Row *row, ItemPointer tid, bool check)
{
	bool unique = true;
	ListCell *cell;

	foreach(cell, writer->indexes)
	{
		Relation index = lfirst(cell);
		bool checked = check && index->rd_index->indisunique;
		Datum values[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS] = {0};

		if (index_columns(index, row, values, nulls) &&
			!index_insert(index, values, nulls, tid, writer->table,
						  checked ? UNIQUE_CHECK_PARTIAL : UNIQUE_CHECK_NO, false,
						  NULL) &&
			checked)
			unique = false;
	}
	return unique;
}

static void
index_rows(RowWriter *writer, const Row *rows, const ItemPointerData *places, int count)
{
	IndexTuple *entries = palloc(count * sizeof(IndexTuple));
	ListCell *cell;

	foreach(cell, writer->indexes)
	{
		Relation index = lfirst(cell);
		Datum values[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS] = {0};
		int formed = 0;

		for (int i = 0; i < count; i++)
		{
			if (!index_columns(index, &rows[i], values, nulls))
				continue;
			entries[formed] = index_form_tuple(RelationGetDescr(index), values, nulls);
			entries[formed++]->t_tid = places[i];
		}
		runs_insert(index, writer->table, entries, formed);
	}
}

static HeapTuple
form_tuple(Relation table, const Row *row)
{
	Row copy = *row;
	bool nulls[MAX_COLUMNS];

	if (RelationGetNumberOfAttributes(table) > MAX_COLUMNS)
		elog(ERROR, "table \"%s\" has too many columns", RelationGetRelationName(table));
	for (int i = 0; i < MAX_COLUMNS; i++)
		nulls[i] = !row->set[i];
	return heap_form_tuple(RelationGetDescr(table), copy.values, nulls);
}

/* The descriptor is a copy, so that slots need no release. */
static TupleTableSlot *
form_slot(RowWriter *writer, const Row *row)
{
	if (writer->descriptor == NULL)
		writer->descriptor = CreateTupleDescCopy(RelationGetDescr(writer->table));
	return ExecStoreHeapTuple(
		form_tuple(writer->table, row),
		MakeSingleTupleTableSlot(writer->descriptor, &TTSOpsHeapTuple), true);
}

/* Returns where the rows went.  This transaction sees them with its next command. */
ItemPointerData *
writer_insert(RowWriter *writer, const Row *rows, int count)
{
	CommandId command = GetCurrentCommandId(true);
	ItemPointerData *places = palloc(count * sizeof(ItemPointerData));
	TupleTableSlot **slots;

	if (count == 1)
	{
		HeapTuple tuple = form_tuple(writer->table, rows);

		heap_insert(writer->table, tuple, command, 0, NULL);
		(void) index_row(writer, rows, &tuple->t_self, false);
		*places = tuple->t_self;
		return places;
	}

	slots = palloc(count * sizeof(TupleTableSlot *));
	for (int i = 0; i < count; i++)
		slots[i] = form_slot(writer, &rows[i]);
	table_multi_insert(writer->table, slots, count, command, 0, NULL);
	for (int i = 0; i < count; i++)
		places[i] = slots[i]->tts_tid;
	index_rows(writer, rows, places, count);
	return places;
}

/* Insert one row, which this transaction sees at once. */
void
row_insert(StoreTable table, const Row *row)
{
	RowWriter writer;

	writer_open(&writer, table);
	(void) writer_insert(&writer, row, 1);
	writer_close(&writer);
	CommandCounterIncrement();
}

/*
 * Insert a row unless a unique key of it is taken, even by an open transaction.
 * Never waits.  As in ON CONFLICT, a row that loses vanishes at once.
 * If "place" is given, it tells where the row went.
 */
bool
row_try_insert(StoreTable table, const Row *row, ItemPointer place)
{
	TransactionId xid = GetCurrentTransactionId();
	TupleTableSlot *slot;
	RowWriter writer;
	uint32 token;
	bool inserted;

	writer_open(&writer, table);
	slot = form_slot(&writer, row);
	token = SpeculativeInsertionLockAcquire(xid);
	table_tuple_insert_speculative(writer.table, slot, GetCurrentCommandId(true), 0, NULL,
								   token);
	inserted = index_row(&writer, row, &slot->tts_tid, true);
	table_tuple_complete_speculative(writer.table, slot, token, inserted);
	SpeculativeInsertionLockRelease(xid);
	if (place)
		*place = slot->tts_tid;
	writer_close(&writer);
	CommandCounterIncrement();
	return inserted;
}

/* The current row, to be changed and passed to scan_update().  It borrows its values. */
Row
scan_row(StoreScan *scan)
{
	Row row = {0};

	for (int i = 0; i < Min(RelationGetNumberOfAttributes(scan->table), MAX_COLUMNS); i++)
	{
		if (!scan_is_null(scan, i))
			row_set(&row, i, scan_datum(scan, i));
	}
	return row;
}

/* Replace the current row, which no other transaction may be able to change. */
void
scan_update(StoreScan *scan, const Row *row)
{
	HeapTuple tuple = form_tuple(scan->table, row);

	heap_replace(scan->table, &scan->slot->tts_tid, tuple);
	if (!HeapTupleIsHeapOnly(tuple))
	{
		RowWriter writer;

		open_indexes(&writer, scan->table);
		(void) index_row(&writer, row, &tuple->t_self, false);
		close_indexes(&writer);
	}
	CommandCounterIncrement();
}

/* Delete it, likewise. */
void
scan_delete(StoreScan *scan)
{
	simple_heap_delete(scan->table, &scan->slot->tts_tid);
	CommandCounterIncrement();
}

/* A text[] of a list of text. */
Datum
texts_array(List *texts)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, texts)
		(void) accumArrayResult(array, PointerGetDatum(lfirst(cell)), false, TEXTOID,
								CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

/* The reverse, for a column of the current row. */
List *
scan_texts(StoreScan *scan, int column)
{
	List *texts = scan_names(scan, column);
	ListCell *cell;

	foreach(cell, texts)
		lfirst(cell) = cstring_to_text(strVal(lfirst(cell)));
	return texts;
}

/* Set a text[] column from a list of String nodes. */
void
row_set_names(Row *row, int column, List *names)
{
	List *texts = NIL;
	ListCell *cell;

	foreach(cell, names)
		texts = lappend(texts, cstring_to_text(strVal(lfirst(cell))));
	row_set(row, column, texts_array(texts));
}
