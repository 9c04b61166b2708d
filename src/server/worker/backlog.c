/*
 * backlog.c
 *	  Brings large tables' keys up to date; see change/lag.c.
 *
 * A row can take any time to print, so a reaper does this, and not the worker.
 * The tables take turns, a portion each.  A pass over a table leaves behind the
 * rows that were locked or failed, and the next one begins after a pause.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "worker/worker.h"

/* More would make a large transaction, which outdates the key cache. */
#define PORTION_ROWS 1000

#define FIRST_PAUSE MILLISECONDS(20)
#define LAST_PAUSE SECONDS(2)

typedef struct Lagging
{
	Portion portion;
	PortionResult result;
	const char *error;
	int64 not_before;
	int64 pause;
} Lagging;

static List *tables = NIL; /* the one whose turn it is first */

static void
find_tables(Space *space, void *arg)
{
	ListCell *cell;

	list_free_deep(tables);
	tables = NIL;
	foreach(cell, tracked_read_all())
	{
		TrackedTable *table = lfirst(cell);
		MemoryContext caller;
		Lagging *lagging;

		if (table->backlog_pages == 0)
			continue;
		caller = MemoryContextSwitchTo(TopMemoryContext);
		lagging = palloc0(sizeof(Lagging));
		lagging->portion =
			(Portion){.next.relid = table->relid, .max_rows = PORTION_ROWS};
		tables = lappend(tables, lagging);
		MemoryContextSwitchTo(caller);
	}
}

/* Watchers see these revisions, so a crash must not lose them. */
static void
follow(Space *space, void *arg)
{
	Lagging *lagging = arg;

	setting_for_transaction("synchronous_commit", "local");
	lagging->result = lag_follow(&lagging->portion);
	if (lagging->portion.rows > 0)
		injection_point("backlog-portion");
}

static void
set_aside(Space *space, void *arg)
{
	Lagging *lagging = arg;

	setting_for_transaction("synchronous_commit", "off");
	lag_set_aside(&lagging->portion, lagging->error);
}

static void
rest(Lagging *lagging)
{
	lagging->pause = Min(Max(2 * lagging->pause, FIRST_PAUSE), LAST_PAUSE);
	lagging->not_before = clock_after(lagging->pause);
}

/* Halve a portion that fails, until the row at fault stands alone. */
static void
recover(Space *space, Lagging *lagging, ErrorData *error)
{
	Portion *portion = &lagging->portion;

	if (portion->rows > 1 && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		portion->max_rows = portion->rows / 2;
	else if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
			 error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		rest(lagging);
	else if (portion->rows == 1)
	{
		/* The message may quote the row, which not all who monitor may read. */
		worker_record_error(space, "a row of a tracked table cannot be made a key; see "
								   "etcdwatch.tracked");
		lagging->error = error->message;
		lagging->not_before = clock_after(FIRST_PAUSE);
		if (worker_try(space, set_aside, lagging) != NULL)
			rest(lagging);
	}
	else
	{
		worker_record_error(space, error->message);
		error->elevel = LOG;
		ThrowErrorData(error);
		rest(lagging);
	}
}

/* Returns false once the table's keys have caught up. */
static bool
take_turn(Space *space, Lagging *lagging)
{
	Portion *portion = &lagging->portion;
	RowSpan from = portion->next;
	ErrorData *error;

	/* No commit here waits for a standby, so it may be cut short too. */
	reaper_set_limit(NEVER);
	error = worker_try(space, follow, lagging);
	reaper_lift_limit();
	if (error)
	{
		portion->next = from;
		recover(space, lagging, error);
		return true;
	}
	if (lagging->result == PORTION_DONE)
		portion->max_rows = Min(2 * portion->max_rows, PORTION_ROWS);
	else if (lagging->result == PORTION_LOCKED)
		lagging->not_before = clock_after(FIRST_PAUSE);
	else if (lagging->result == PORTION_AT_END)
	{
		portion->next = (RowSpan){.relid = from.relid};
		rest(lagging);
	}
	return lagging->result != PORTION_FINISHED;
}

/* Returns when the next turn is due. */
static int64
next_turn(Space *space)
{
	int64 due = NEVER;
	ListCell *cell;

	foreach(cell, tables)
	{
		Lagging *lagging = lfirst(cell);

		if (lagging->not_before > clock_now())
		{
			due = Min(due, lagging->not_before);
			continue;
		}
		injection_point("backlog-turn");
		if (take_turn(space, lagging))
			tables = lappend(tables, lagging);
		else
			pfree(lagging);
		tables = list_delete_nth_cell(tables, foreach_current_index(cell));
		return clock_now();
	}
	return due;
}

/* For a reaper: do one portion, if one is due and no other is at it.  Returns whether. */
bool
backlog_run(Space *space)
{
	static uint64 seen = 0;
	uint64 announced = backlogs_take(space);

	if (announced == 0)
		return false;
	if (announced != seen)
		worker_run(space, find_tables, NULL);
	seen = announced;
	reaper_begin_turn(space);
	backlogs_put_back(space, announced, next_turn(space));
	return true;
}

/* A worker that starts looks for what a crash, a failover or a restore has left. */
int64
backlog_job(Space *space)
{
	static bool looked = false;

	if (!looked)
	{
		worker_run(space, find_tables, NULL);
		if (tables != NIL)
			backlogs_announce(space);
		looked = true;
	}
	return NEVER;
}
