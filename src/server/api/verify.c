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
#include "access/xlog.h"
#include "catalog/pg_inherits.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "api/ddl.h"
#include "api/seal.h"

PG_FUNCTION_INFO_V1(etcdwatch_verify);

typedef struct Comparison
{
	List *members; /* open relations; a note's source is an index into these */
	List *layouts; /* of the same */
	List *leaving; /* the OIDs of those whose rows a SELECT no longer shows */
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
	bool same =
		table_tuple_fetch_row_version(rel, &note->tid, SnapshotAny, slot) &&
		key_compare(encode_value(list_nth(comparison->layouts, note->source), slot),
					history_value(&comparison->history)) == 0;

	ExecDropSingleTupleTableSlot(slot);
	if (list_member_oid(comparison->leaving, RelationGetRelid(rel)))
		return "row is in a partition that is being detached";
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

/* The members that a DETACH PARTITION CONCURRENTLY has hidden but not yet let go. */
static List *
members_leaving(List *members)
{
	List *leaving = NIL;
	ListCell *cell;

	for_each_from(cell, members, 1)
	{
		if (PartitionHasPendingDetach(lfirst_oid(cell)))
			leaving = list_concat(leaving, table_members(lfirst_oid(cell), NoLock));
	}
	return leaving;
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

	/* resync() counts what it can mend. */
	comparison.leaving = result ? members_leaving(members) : NIL;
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

	history_open(&comparison.history, GetActiveSnapshot(), LATEST);
	history_seek(&comparison.history, &range);
	merge(&comparison);
	history_close(&comparison.history);

	sorter_end(&comparison.rows);
	foreach(cell, comparison.members)
		table_close(lfirst(cell), NoLock);
	PopActiveSnapshot();
	return comparison.problems;
}

static void
check_grants(const TrackedTable *table, ResultSet *result)
{
	ListCell *cell;

	foreach(cell, grants_of_table(table->relid))
	{
		PrefixGrant *grant = lfirst(cell);

		if (key_prefix_cuts_part(table, grant->at.prefix))
			send_problem(result, grant->at.prefix, "a grant ends inside a key column");
	}
}

static void
check_table(TrackedTable *table, ResultSet *result)
{
	bool can_encode;
	ListCell *cell;

	if (get_rel_name(table->relid) == NULL)
	{
		send_problem(result, table->at.prefix, "table does not exist");
		return;
	}
	if (!triggers_are_intact(table->relid))
		send_problem(result, table->at.prefix, "a trigger is missing or disabled");
	foreach(cell, shape_problems(table, &can_encode))
		send_problem(result, table->at.prefix, lfirst(cell));
	foreach(cell, columns_left_out(table))
		send_problem(
			result, table->at.prefix,
			psprintf("column \"%s\" is left out of the values", strVal(lfirst(cell))));
	check_grants(table, result);
	if (table->backlog_pages > 0)
		send_problem(result, table->at.prefix,
					 "the keys have not caught up with the table yet");
	else if (can_encode)
		(void) verify_table(table, result);
}

/* Covers the tables that the caller may read, and gives no all-clear if that is none. */
Datum
etcdwatch_verify(PG_FUNCTION_ARGS)
{
	Space *space = space_current();
	int checked = 0;
	int closed = 0;
	ResultSet result;
	ListCell *cell;

	/* After a restore, this is a first use like any other. */
	if (!RecoveryInProgress() && tracked_cached() != NIL)
		(void) space_try_ready(space);
	result_begin(&result, fcinfo);
	adopt_report_strays(&result);
	foreach(cell, tracked_read_all())
	{
		TrackedTable *table = lfirst(cell);

		/* It may change while we wait. */
		if (rights_may_read_table(table))
		{
			(void) table_members(table->relid, AccessShareLock);
			table = tracked_by_oid(table->relid);
		}
		if (table && rights_may_read_table(table))
		{
			check_table(table, &result);
			checked++;
		}
		else
			closed += table != NULL;
	}

	if (closed > 0 && checked == 0)
		send_problem(&result, NULL,
					 "nothing was checked: this role may read no tracked table");
	else if (closed > 0)
		ereport(NOTICE,
				(errmsg_plural("left out %d tracked table that this role may not read",
							   "left out %d tracked tables that this role may not read",
							   closed, closed)));
	return (Datum) 0;
}
