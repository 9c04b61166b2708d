/*
 * run.c
 *	  The way of a batch.
 *
 *	check.c		judges shapes and rights, before anything is locked
 *	claims.c	locks the keys of all requests
 *	plan.c		runs the requests in memory, which gives a block of event sets
 *	(commit)	numbers the block, and writes and flushes it once
 *	answer.c	fills in the revisions, and reads the gets
 *
 * Among several requests nothing waits for another transaction, so nothing
 * deadlocks, and one open transaction stalls no batch: a request that would have
 * to wait is answered as busy.  A request that comes alone is tried again, and
 * then waits for its keys.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "batch/internal.h"

#define MAX_ATTEMPTS 20

typedef struct Attempt
{
	BatchPlan plan;
	Claims claims;
	ReadPoint point;
	bool waits;
} Attempt;

/* Answer a batch in which no request can write.  This needs no transaction of its own. */
void
batch_read(Batch *batch)
{
	ReadPoint point;

	read_begin(&point, LATEST, NEVER);
	batch_answer(batch, &point, &(Numbers){.previous = point.head});
	read_end(&point);
}

static void
take_claims(void *arg)
{
	Attempt *attempt = arg;

	claims_take(&attempt->claims, attempt->plan.batch, attempt->waits);
}

/* Keep other writers from overtaking a request that they have overtaken before. */
static void
hold_off_writers(const BatchPlan *plan, const Request *request)
{
	KeyRange *ranges =
		palloc((list_length(request->compares) + list_length(request->writes)) *
			   sizeof(KeyRange));
	int count = 0;
	ListCell *cell;
	KeySet keys;

	foreach(cell, request->compares)
		ranges[count++] = ((Compare *) lfirst(cell))->range;
	foreach(cell, request->writes)
		ranges[count++] = ((Operation *) lfirst(cell))->range;
	keys = keyset_of(ranges, count);
	phantoms_hold_off(plan->space, &keys);
}

/* The view's revision has every claimed key as it is, since those are locked. */
static void
open_view(Attempt *attempt)
{
	View *view = &attempt->plan.view;

	(void) head_await(attempt->plan.space, attempt->claims.newest, NEVER);
	read_begin(&attempt->point, LATEST, NEVER);
	view->point = &attempt->point;
	view->revision = attempt->point.head;
}

static void
plan_all(Attempt *attempt)
{
	BatchPlan *plan = &attempt->plan;
	bool reads_history = false;

	for_each_request(request, plan->batch)
	{
		if (request->status == 0 && request->writes && request->reads_history)
			reads_history = true;
	}
	if (reads_history && attempt->waits)
		hold_off_writers(plan, plan->batch->requests);
	if (reads_history)
		open_view(attempt);

	plan->block.sets = palloc(plan->batch->count * sizeof(EventSet));
	plan->block.waits = plan->batch->count == 1;
	plan_requests(plan);

	/* Without a commit, the requests still need a revision at which they are true. */
	if (plan->block.count == 0 && !reads_history)
		open_view(attempt);
	if (plan->view.point)
		read_end(&attempt->point);
}

/* SPI_commit() has aborted, and begun a new transaction, by the time it raises. */
static ErrorData *
try_commit(Batch *batch)
{
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		SPI_commit();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(batch->context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	return error;
}

/* One transaction.  Returns the error that undid it, if any. */
static ErrorData *
run_attempt(Batch *batch, bool waits, Numbers *numbers)
{
	Attempt attempt = {.plan = {batch, space_ready(), {&attempt.claims}}, .waits = waits};
	RevisionBlock *block = &attempt.plan.block;
	ErrorData *error = NULL;

	MemoryContextSwitchTo(TopTransactionContext);
	PushActiveSnapshot(GetLatestSnapshot());
	if (waits)
		error = subtransaction_try(take_claims, &attempt, batch->context);
	else
		take_claims(&attempt);
	if (error == NULL)
		plan_all(&attempt);
	if (block->count > 0)
	{
		claims_store(&attempt.claims);
		commit_submit_block(block);
	}
	PopActiveSnapshot();
	MemoryContextSwitchTo(batch->context);

	/* A rollback gives the claims back without a flush. */
	*numbers = (Numbers){.previous = attempt.plan.view.revision};
	if (block->count == 0)
		SPI_rollback();
	else if ((error = try_commit(batch)) == NULL)
	{
		batch->committed = true;
		*numbers = commit_last_numbers();
	}
	return error;
}

/* Open a request again, with nothing left of what the last attempt made of it. */
static void
reopen(Batch *batch, Request *request)
{
	request_drop_results(batch, request);
	request->status = 0;
	request->response = NULL;
	request->error = NULL;
	request->guards_range = false;
}

/* Returns whether to try again.  "error" is that of the attempt as a whole, if any. */
static bool
retry_alone(Batch *batch, ErrorData *error, bool last)
{
	Request *request = batch->requests;

	if (error == NULL && (error = request->error) == NULL)
		return false;

	reopen(batch, request);
	if (error_is_transient(error) && !last)
		return true;
	request->status = PACKED_FAILED;
	request->error = error;
	return false;
}

/*
 * The same for several.  A lease that has ended is found by the next attempt, but a
 * conflict in a range may only recur.  Requests that failed are tried again too,
 * since the cause may have been a write that is now undone.
 */
static bool
retry_several(Batch *batch, ErrorData *error, bool last)
{
	if (error == NULL)
		return false;

	for_each_request(request, batch)
	{
		bool is_busy = last || (request->guards_range && error_is_transient(error));

		if (!request->attempted)
			continue;
		reopen(batch, request);
		if (is_busy)
			request->status = PACKED_BUSY;
	}
	return !last;
}

static Numbers
write_all(Batch *batch)
{
	bool alone = batch->count == 1;

	for (int attempts = 1;; attempts++)
	{
		bool last = attempts == MAX_ATTEMPTS;
		Numbers numbers;
		ErrorData *error;

		for_each_request(request, batch)
		{
			request->attempted = request->status == 0;
		}
		error = run_attempt(batch, alone && attempts > 1, &numbers);
		if (error && !error_is_requests_own(error))
			ReThrowError(error);
		if (!(alone ? retry_alone(batch, error, last)
					: retry_several(batch, error, last)))
			return numbers;
	}
}

static void
write_and_answer(Batch *batch)
{
	Space *space = space_ready();
	Numbers numbers;
	ReadPoint point;

	/* The gets need versions that compaction may give up before they are read. */
	history_pin(space);
	numbers = write_all(batch);
	injection_point("batch-committed");

	if (!batch_reads_after_commit(batch))
	{
		batch_answer(batch, NULL, &numbers);
		return;
	}
	(void) head_await(space, numbers.last, NEVER);
	read_begin(&point, 0, NEVER);
	batch_answer(batch, &point, &numbers);
	read_end(&point);
}

/* Run a batch that may write.  The caller is a procedure that may commit. */
void
batch_write(Batch *batch)
{
	Oid caller = GetUserId();

	/* The caller's earlier work must not share the fate of an attempt. */
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	MemoryContextSwitchTo(batch->context);
	SPI_commit();

	/* Gets and leases are yet to be judged, and not by the rights of another role. */
	if (GetUserId() != caller)
		ereport(ERROR, (errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
						errmsg("a batch that writes cannot run under SET LOCAL ROLE"),
						errdetail("It commits as it goes, which ends that setting."),
						errhint("Use SET ROLE.")));

	PG_ENSURE_ERROR_CLEANUP(history_unpin, 0);
	{
		write_and_answer(batch);
	}
	PG_END_ENSURE_ERROR_CLEANUP(history_unpin, 0);
	history_unpin(0, 0);
	SPI_finish();
}
