/*
 * verify.c
 *	  Compares tracked tables with their keys.
 *
 * A row and its history are written by the same transaction, so one snapshot
 * shows them equal without any lock on writers.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "api/ddl.h"

PG_FUNCTION_INFO_V1(etcdwatch_verify);

typedef struct Comparison
{
	List *members; /* open relations; a note's source is an index into these */
	List *layouts; /* of the same */
	NoteSorter rows;
	HistoryCursor history;
	ResultSet *result;
	int64 problems;
} Comparison;

static void
send_problem(ResultSet *result, const text *key, const char *problem)
{
	result_add_text(result, key);
	result_add_text(result, cstring_to_text(problem));
	result_send(result);
}

/* A key that this transaction has changed differs only until it commits. */
static void
report(Comparison *comparison, text *key, const char *problem)
{
	if (problem == NULL || own_has(key))
		return;
	comparison->problems++;
	if (comparison->result)
		send_problem(comparison->result, key, problem);
}

static void
add_row(Relation rel, const text *key, Note note, void *arg)
{
	Comparison *comparison = arg;

	note.source = list_length(comparison->members) - 1;
	sorter_add(&comparison->rows, key, &note);
}

static const char *
compare_row(Comparison *comparison, Note *note, const Version *version)
{
	Relation rel = list_nth(comparison->members, note->source);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	bool same = table_tuple_fetch_row_version(rel, &note->tid, SnapshotAny, slot) &&
				key_compare(encode_value(list_nth(comparison->layouts, note->source),
										 slot, version->event.key),
							history_value(&comparison->history)) == 0;

	ExecDropSingleTupleTableSlot(slot);
	if (!same)
		return "value differs from the row";
	return note->lease != version->event.lease ? "lease differs from the row" : NULL;
}

static void
merge(Comparison *comparison)
{
	MemoryContext per_key = AllocSetContextCreate(CurrentMemoryContext, "etcdwatch key",
												  ALLOCSET_DEFAULT_SIZES);
	Version version;
	bool has_version = history_next(&comparison->history, &version);
	Note note;
	text *row_key = sorter_next(&comparison->rows, &note);

	while (row_key || has_version)
	{
		int order = !has_version ? -1
					: !row_key	 ? 1
								 : key_compare(row_key, version.event.key);
		MemoryContext caller = MemoryContextSwitchTo(per_key);

		if (order < 0)
			report(comparison, row_key, "row has no key");
		else if (order > 0)
			report(comparison, version.event.key, "key has no row");
		else
			report(comparison, row_key, compare_row(comparison, &note, &version));
		if (order >= 0)
			has_version = history_next(&comparison->history, &version);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);

		if (order <= 0)
		{
			pfree(row_key);
			row_key = sorter_next(&comparison->rows, &note);
		}
	}
}

/* Count the keys that differ, and send them to "result", if any.  The table is locked. */
int64
verify_table(TrackedTable *table, ResultSet *result)
{
	KeyRange range = range_of_prefix(table->at.prefix);
	Comparison comparison = {.result = result};
	List *members;
	ListCell *cell;

	if (capture_table_is_pending(table->relid))
		return 0;
	(void) own_refresh(&range);

	/* Our lock does not hold off ATTACH PARTITION, so see that none came in between. */
	for (;;)
	{
		members = table_members(table->relid, AccessShareLock);
		PushActiveSnapshot(GetLatestSnapshot());
		InvalidateCatalogSnapshot();
		if (equal(members, table_members(table->relid, NoLock)))
			break;
		PopActiveSnapshot();
	}

	sorter_begin(&comparison.rows);
	foreach(cell, members)
	{
		Relation rel = table_open(lfirst_oid(cell), NoLock);

		comparison.members = lappend(comparison.members, rel);
		comparison.layouts = lappend(comparison.layouts, layout_make(rel, table));
		if (rel->rd_rel->relkind == RELKIND_RELATION)
			rows_visit(rel, llast(comparison.layouts), GetActiveSnapshot(), add_row,
					   &comparison);
	}
	sorter_finish(&comparison.rows);

	history_open(&comparison.history, GetActiveSnapshot(), NEVER);
	history_seek(&comparison.history, &range);
	merge(&comparison);
	history_close(&comparison.history);

	sorter_end(&comparison.rows);
	foreach(cell, comparison.members)
		table_close(lfirst(cell), NoLock);
	PopActiveSnapshot();
	return comparison.problems;
}

/* Covers the tables that the caller may read. */
Datum
etcdwatch_verify(PG_FUNCTION_ARGS)
{
	ResultSet result;
	ListCell *cell;

	(void) space_current();
	result_begin(&result, fcinfo);
	foreach(cell, tracked_read_all())
	{
		TrackedTable *table = lfirst(cell);

		if (!rights_may_read_table(table))
			continue;

		/* It may have changed while we waited. */
		(void) table_members(table->relid, AccessShareLock);
		table = tracked_by_oid(table->relid);
		if (table == NULL || !rights_may_read_table(table))
			continue;

		if (get_rel_name(table->relid) == NULL)
			send_problem(&result, table->at.prefix, "table does not exist");
		else
		{
			if (!triggers_are_intact(table->relid))
				send_problem(&result, table->at.prefix,
							 "a trigger is missing or disabled");
			(void) verify_table(table, &result);
		}
	}
	return (Datum) 0;
}
