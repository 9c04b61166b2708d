/*
 * lag.c
 *	  Lets the keys of a large table follow a change in portions.
 *
 * A change that alters values but no keys need not rewrite them all under its
 * lock.  It lists the table's pages as a backlog, and from its commit on writers
 * give the new shape.  A reaper then does for each listed row what an UPDATE
 * that changes nothing would do: it locks the row, notes it, and commits, which
 * emits the difference.  A row that is not in a listed place has been written
 * since, so none is missed.  The same loop fills a table that has no keys yet.
 *
 * Meanwhile values show old columns and new ones, and the prefix's generation
 * asks for the rights to both.  The last portion begins the exact one.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "change/internal.h"

/* Up to this many rows, a change is one revision. */
#define MAX_ROWS_AT_ONCE 10000

#define MAX_PORTION_BYTES (1024 * 1024)
#define MAX_PORTION_PAGES 512

/* Stops counting above "enough". */
static int64
count_rows(Relation rel, int64 enough)
{
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	int64 rows = 0;

	while (rows <= enough && table_scan_getnextslot(scan, ForwardScanDirection, slot))
		rows++;
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	return rows;
}

/* Do some of the table's rows lie in a file for which the test holds? */
static bool
any_file(const TrackedTable *table, bool (*test)(Relation rel, void *arg), void *arg)
{
	ListCell *cell;

	foreach(cell, table_members(table->relid, NoLock))
	{
		Relation rel = table_open(lfirst_oid(cell), AccessShareLock);
		bool found = rel->rd_rel->relkind == RELKIND_RELATION && test(rel, arg);

		table_close(rel, NoLock);
		if (found)
			return true;
	}
	return false;
}

static bool
has_no_places(Relation rel, void *arg)
{
	return rel->rd_tableam != GetHeapamTableAmRoutine();
}

static bool
was_rewritten(Relation rel, void *arg)
{
	return relation_has_new_file(rel);
}

static bool
uses_up(Relation rel, void *arg)
{
	int64 *room = arg;

	*room -= count_rows(rel, *room);
	return *room < 0;
}

static bool
could_use_up(Relation rel, void *arg)
{
	int64 *room = arg;

	*room -= (int64) RelationGetNumberOfBlocks(rel) * MaxHeapTuplesPerPage;
	return *room < 0;
}

static bool
is_large(const TrackedTable *table)
{
	int64 room = MAX_ROWS_AT_ONCE;
	bool large;

	if (!any_file(table, could_use_up, &room))
		return false;
	room = MAX_ROWS_AT_ONCE;
	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	large = any_file(table, uses_up, &room);
	PopActiveSnapshot();
	return large;
}

/* Can a reaper walk the table's rows? */
bool
lag_is_possible(const TrackedTable *table)
{
	return store_catalog() >= CATALOG_1_1 && !any_file(table, has_no_places, NULL);
}

/* Returns the number of its pages. */
static int64
list_member_whole(Oid relid, Relation rel)
{
	int64 pages =
		rel->rd_rel->relkind == RELKIND_RELATION ? RelationGetNumberOfBlocks(rel) : 0;

	backlog_clear(relid, RelationGetRelid(rel));
	backlog_add((RowSpan){relid, RelationGetRelid(rel), relation_file(rel), FIRST_PLACE,
						  pages * PLACES_PER_PAGE});
	return pages;
}

static void
list_whole(Oid relid)
{
	int64 pages = 0;
	ListCell *cell;

	foreach(cell, table_members(relid, NoLock))
	{
		Relation rel = table_open(lfirst_oid(cell), AccessShareLock);

		pages += list_member_whole(relid, rel);
		table_close(rel, NoLock);
	}
	tracked_set_backlog(relid, pages);
}

/* Leave all of a table's rows to a reaper.  Its writers are locked out. */
void
lag_begin(const TrackedTable *table)
{
	list_whole(table->relid);
	capture_generation(table);
	intent_add((Intent){.kind = INTENT_BACKLOG, .space = space_ready()});
}

/*
 * A table's values have changed, and its keys and leases have not.  Its writers
 * are locked out from now on.  A rewrite has paid for each row already.
 */
void
lag_or_capture(const TrackedTable *table)
{
	(void) table_members(table->relid, ShareRowExclusiveLock);
	if (!capture_has_whole(table->relid) && lag_is_possible(table) &&
		!any_file(table, was_rewritten, NULL) && is_large(table))
		lag_begin(table);
	else
		capture_table(table);
}

/* Widen a span so that it covers a place, which lies above all that it does. */
static void
extend(RowSpan *span, int64 place)
{
	if (span->first == span->past)
		span->first = place;
	span->past = place + 1;
}

/* Whoever has replaced or deleted the row since our snapshot has emitted it. */
static void
follow_row(Portion *portion, Relation rel, TupleTableSlot *row, RowSpan *skipped)
{
	ItemPointerData tid = row->tts_tid;
	TM_FailureData failure;
	TM_Result result =
		table_tuple_lock(rel, &tid, GetActiveSnapshot(), row, GetCurrentCommandId(true),
						 LockTupleShare, LockWaitSkip, 0, &failure);

	extend(&portion->tried, place_of(&tid));
	portion->rows++;
	if (result == TM_Ok)
		capture_unchanged_row(rel, row);
	else if (result != TM_Updated && result != TM_Deleted)
		extend(skipped, place_of(&tid));
}

/* Note the first rows of a span, and list anew what is left of it. */
static void
follow_span(Portion *portion, Relation rel, RowSpan span)
{
	int64 past = Min(span.past, span.first + MAX_PORTION_PAGES * PLACES_PER_PAGE);
	ItemPointerData first = place_tid(span.first);
	ItemPointerData last = place_tid(past - 1);
	TableScanDesc scan =
		table_beginscan_tidrange(rel, GetActiveSnapshot(), &first, &last);
	TupleTableSlot *row = table_slot_create(rel, NULL);
	RowSpan skipped = {span.relid, span.member, span.file};
	int64 bytes = 0;

	portion->tried = skipped;
	while (table_scan_getnextslot_tidrange(scan, ForwardScanDirection, row))
	{
		CHECK_FOR_INTERRUPTS();
		bytes += layout_row_size(layout_for(rel), row);
		if (portion->rows == portion->max_rows ||
			(portion->rows > 0 && bytes > MAX_PORTION_BYTES))
		{
			past = place_of(&row->tts_tid);
			break;
		}
		follow_row(portion, rel, row, &skipped);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);

	portion->next.first = past;
	if (skipped.first == span.first && skipped.past == span.past)
		return;
	backlog_remove(&span);
	backlog_add(skipped);
	span.first = past;
	backlog_add(span);
}

/* Returns false if the member is locked. */
static bool
follow_member(Portion *portion, const RowSpan *span)
{
	TrackedTable *table;
	Relation rel;

	if (!ConditionalLockRelationOid(span->member, RowExclusiveLock))
		return false;
	portion->next = (RowSpan){span->relid, span->member};
	table = tracked_containing(span->member);
	if (table == NULL || table->relid != span->relid)
	{
		backlog_clear(span->relid, span->member);
		return true;
	}

	/* VACUUM FULL and its like move the rows. */
	rel = table_open(span->member, NoLock);
	if (relation_file(rel) != span->file)
		(void) list_member_whole(span->relid, rel);
	else
		follow_span(portion, rel, *span);
	table_close(rel, NoLock);
	return true;
}

static bool
has_spans(Oid relid)
{
	RowSpan any;

	return backlog_find(&(RowSpan){.relid = relid}, &any);
}

/*
 * Do one portion of a table's backlog, from portion->next on, and move that.  This
 * never waits for the table or for a row.  The caller commits.
 */
PortionResult
lag_follow(Portion *portion)
{
	Oid relid = portion->next.relid;
	TrackedTable *table;
	RowSpan span;
	bool locked = false;

	portion->rows = 0;
	if (!ConditionalLockRelationOid(relid, RowExclusiveLock))
		return PORTION_LOCKED;
	table = tracked_by_oid(relid);
	if (table == NULL || table->backlog_pages == 0 || get_rel_name(relid) == NULL)
		return PORTION_FINISHED;

	/* A dump has no places. */
	if (!has_spans(relid))
		list_whole(relid);
	else if (!backlog_find(&portion->next, &span))
		return PORTION_AT_END;
	else
	{
		/* The migration may have committed since the transaction's snapshot. */
		PushActiveSnapshot(GetLatestSnapshot());
		locked = !follow_member(portion, &span);
		PopActiveSnapshot();
	}

	if (locked)
		portion->next = (RowSpan){relid, span.member, .first = NEVER};
	if (has_spans(relid))
		return PORTION_DONE;
	tracked_set_backlog(relid, 0);
	capture_generation(table);
	return PORTION_DONE;
}

/* Take the one row of a portion that has failed out of the way of the others. */
void
lag_set_aside(Portion *portion, const char *error)
{
	RowSpan failed = portion->tried;
	RowSpan span;

	if (!ConditionalLockRelationOid(failed.relid, RowExclusiveLock) ||
		!backlog_find(&portion->next, &span) || span.member != failed.member ||
		span.file != failed.file || span.first > failed.first || span.past < failed.past)
		return;
	portion->next = (RowSpan){failed.relid, failed.member, .first = failed.past};
	if (span.error && strcmp(span.error, error) == 0)
		return;

	ereport(LOG,
			(errmsg("etcdwatch cannot make a key and a value of row (%u,%u) of table "
					"\"%s\": %s",
					(unsigned) (failed.first / PLACES_PER_PAGE),
					(unsigned) (failed.first % PLACES_PER_PAGE),
					get_rel_name(failed.member), error)));
	backlog_remove(&span);
	failed.error = pstrdup(error);
	backlog_add(failed);
	backlog_add((RowSpan){span.relid, span.member, span.file, span.first, failed.first});
	backlog_add((RowSpan){span.relid, span.member, span.file, failed.past, span.past});
}

/* How far a table's keys have come: 1 if they do not lag, and otherwise less. */
double
lag_progress(const TrackedTable *table, char **error)
{
	double pages_left = 0;
	ListCell *cell;

	*error = NULL;
	if (table->backlog_pages == 0)
		return 1;
	foreach(cell, backlog_of(table->relid))
	{
		RowSpan *span = lfirst(cell);

		pages_left += (double) (span->past - span->first) / PLACES_PER_PAGE;
		if (*error == NULL)
			*error = span->error;
	}
	if (pages_left == 0)
		return 0;
	return Max(0,
			   Min(floor(100 * (1 - pages_left / (double) table->backlog_pages)), 99)) /
		   100;
}
