/*
 * reconcile.c
 *	  After a restore, makes the keys of tracked tables equal their rows.
 *
 * A whole dump leaves no difference.  That is found out before the epoch opens,
 * so that the time it takes is not off any lease.  What a partial dump leaves is
 * emitted right after, while readers still wait.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "api/seal.h"
#include "worker/worker.h"

#define RETRY_INTERVAL SECONDS(1)

/* An earlier worker may have left some. */
static int64 next_round = 0;

static void
list_tables(Space *space, void *tables)
{
	*(List **) tables = unreconciled_read_all();
}

static List *
unreconciled_tables(Space *space)
{
	List *tables;

	worker_run(space, list_tables, &tables);
	return tables;
}

/* Readers wait for this, and must not wait for a synchronous standby that is away. */
static void
act_as_restore(const char *lock_timeout)
{
	setting_for_transaction("synchronous_commit", "local");
	setting_for_transaction("lock_timeout", lock_timeout);
	setting_for_transaction("check_function_bodies", "off");
	setting_for_transaction("row_security", "off");
}

typedef struct Comparison
{
	Oid relid;
	bool unchanged;
} Comparison;

/* A writer that holds the table is itself waiting for the epoch. */
static void
compare(Space *space, void *arg)
{
	Comparison *comparison = arg;

	act_as_restore("1ms");
	comparison->unchanged = adopt_if_unchanged(comparison->relid);
}

/* Call this between recording an epoch and opening it. */
void
reconcile_before_epoch(Space *space)
{
	ListCell *cell;

	foreach(cell, unreconciled_tables(space))
	{
		Comparison comparison = {lfirst_oid(cell)};

		if (worker_try(space, compare, &comparison) == NULL && comparison.unchanged)
			continue;
		space->reconciling = true;
		next_round = 0;

		/* Deleting the keys of a table that has not arrived can take another's too. */
		if (!OidIsValid(comparison.relid))
			break;
	}
}

static void
emit(Space *space, void *relid)
{
	act_as_restore(space->reconciling ? "500ms" : "10ms");
	adopt_with_events(*(Oid *) relid);
}

static void
give_up(Space *space, void *relid)
{
	unreconciled_remove(*(Oid *) relid);
}

/* Returns false if the table was busy. */
static bool
reconcile_table(Space *space, Oid relid)
{
	ErrorData *error = worker_try(space, emit, &relid);

	if (error == NULL)
		return true;
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED)
		return false;

	/*
	 * Another try would fail alike, and each holds up expiry.  verify() lists the keys.
	 */
	error->elevel = WARNING;
	error->hint = "Run etcdwatch.verify(), and etcdwatch.resync() on the table.";
	ThrowErrorData(error);
	worker_run(space, give_up, &relid);
	return true;
}

int64
reconcile_job(Space *space)
{
	bool done = true;
	ListCell *cell;

	if (clock_now() < next_round)
		return next_round;
	foreach(cell, unreconciled_tables(space))
		done &= reconcile_table(space, lfirst_oid(cell));
	space->reconciling = false;
	next_round = done ? NEVER : clock_after(RETRY_INTERVAL);
	return next_round;
}
