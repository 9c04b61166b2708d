/*
 * concurrently.c
 *	  track_concurrently(), and the progress of keys that follow in the background.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "api/ddl.h"
#include "subtransaction.h"

PG_FUNCTION_INFO_V1(etcdwatch_track_concurrently);
PG_FUNCTION_INFO_V1(etcdwatch_backlog_status);

#define FUNCTION "etcdwatch.track_concurrently()"

/* New writers queue behind our wait for the open ones, so it is short, and repeated. */
#define LOCK_ATTEMPT "50ms"
#define LOCK_PAUSE MILLISECONDS(200)

#define POLL MILLISECONDS(20)
#define REPORT_INTERVAL SECONDS(1)

static void
lock_writers_out(void *relid)
{
	int level = NewGUCNestLevel();

	setting_pin("lock_timeout", LOCK_ATTEMPT);
	(void) table_members(*(Oid *) relid, ShareRowExclusiveLock);
	AtEOXact_GUC(false, level);
}

static void
lock_writers_out_gently(Oid relid)
{
	int64 deadline = clock_after(LockTimeout > 0 ? MILLISECONDS(LockTimeout) : NEVER);
	ErrorData *error;

	/* This one holds up no writer, and lasts long enough for autovacuum to give way. */
	(void) table_members(relid, ShareUpdateExclusiveLock);
	while ((error = subtransaction_try(lock_writers_out, &relid, CurrentMemoryContext)) !=
		   NULL)
	{
		if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE || clock_now() >= deadline)
			ReThrowError(error);
		FreeErrorData(error);
		sleep_until(clock_after(LOCK_PAUSE), WAIT_LOCK);
	}
}

/* How far the table's keys have come.  An error if they cannot arrive. */
static double
look(Oid relid)
{
	TrackedTable *table = table_require_tracked(relid);
	char *error;
	double progress = lag_progress(table, &error);

	if (error)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("a row of table \"%s\" cannot be made a key", get_rel_name(relid)),
			 rights_may_read_table(table) ? errdetail_internal("%s", error) : 0,
			 errhint("The table stays tracked, and its other rows get their keys. "
					 "Correct the row, or call etcdwatch.untrack().")));
	return progress;
}

/* Each look is a transaction.  Between them the call holds no snapshot and no lock. */
static void
await_worker(Oid relid)
{
	int64 next_report = 0;

	for (;;)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
		double progress;

		PushActiveSnapshot(GetLatestSnapshot());
		progress = look(relid);
		if (progress == 1 || clock_now() >= next_report)
		{
			ereport(NOTICE, (errmsg("keys of table \"%s\": %.0f%% done",
									get_rel_name(relid), 100 * progress)));
			next_report = clock_after(REPORT_INTERVAL);
		}
		if (progress < 1)
			space_require_worker(space_ready());
		PopActiveSnapshot();
		MemoryContextSwitchTo(caller);
		SPI_commit();
		if (progress == 1)
			return;
		sleep_until(clock_after(POLL), WAIT_WORKER);
	}
}

Datum
etcdwatch_track_concurrently(PG_FUNCTION_ARGS)
{
	Oid relid;

	arg_require(fcinfo, 0, "tbl");
	relid = PG_GETARG_OID(0);
	call_begin_write(FUNCTION);
	call_require_own_transaction(fcinfo, FUNCTION,
								 "CALL it by itself, or use etcdwatch.track().");
	table_require_owner(relid);
	space_require_worker(space_ready());

	PushActiveSnapshot(GetLatestSnapshot());
	lock_writers_out_gently(relid);
	(void) table_track(fcinfo, FUNCTION, true);
	PopActiveSnapshot();

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	SPI_commit();
	await_worker(relid);
	SPI_finish();
	PG_RETURN_VOID();
}

/* The last columns of the view "tracked".  An error may quote a row. */
Datum
etcdwatch_backlog_status(PG_FUNCTION_ARGS)
{
	TrackedTable *table;
	ResultSet result;
	char *error;

	arg_require(fcinfo, 0, "tbl");
	result_begin(&result, fcinfo);
	table = tracked_by_oid(PG_GETARG_OID(0));
	if (table == NULL)
		return (Datum) 0;
	result_add(&result, Float8GetDatum(lag_progress(table, &error)), false);
	if (error && !rights_may_read_table(table))
		error = "a row cannot be made a key";
	result_add_text(&result, error ? cstring_to_text(error) : NULL);
	result_send(&result);
	return (Datum) 0;
}
