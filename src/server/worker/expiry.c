/*
 * expiry.c
 *	  Ends the leases that have run out, many in one transaction.
 *
 * Leases with only plain keys go first, and without waiting for anything.
 * Those with table rows run users' triggers, and so get a time limit: first all
 * together, and after a failure each by itself.  A lease that cannot end whole
 * gives up what plain keys it can, its locks above all, and is tried again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "worker/worker.h"

#define MAX_BATCH 1000

/*
 * Time limits.  After a group has failed, each of its leases gets a quick
 * attempt, which lets the innocent go.  The others get full ones, in turn.
 */
#define GROUP_TIME_MS 250
#define QUICK_TIME_MS 50
#define FULL_TIME_MS 700
#define ROWS_PER_EXTRA_MS 10

/* Single attempts stop for the round after this long, to let fresh leases through. */
#define SINGLES_BUDGET MILLISECONDS(20)

/* How long a lease is kept whole for a short transaction, or for its turn. */
#define PATIENCE_FOR_KEYS MILLISECONDS(100)
#define PATIENCE_FOR_ROWS SECONDS(1)

#define LONGEST_RETRY_PAUSE SECONDS(1)

typedef struct Expiring
{
	DueLease lease;
	int rows;
	bool failed_alone; /* in an earlier round */
	bool ended;
	const char *error; /* why an attempt at this lease alone failed */
	int64 spent;	   /* on that attempt */
} Expiring;

static LeaseTerms
terms_of(const Expiring *expiring)
{
	return (LeaseTerms){.id = expiring->lease.id, .serial = expiring->lease.serial};
}

static void
end_if_plain(Space *space, Expiring *expiring)
{
	int64 id = expiring->lease.id;
	StoredLease stored;
	List *keys;
	Probe probe;

	if (!guard_await_attachers(id, false))
		return;
	expiring->rows = list_length(leased_rows_of(id));
	expiring->failed_alone =
		expiring->lease.attempts > 0 && lease_read(id, &stored) && stored.ended;
	keys = plain_keys_of_lease(id);
	if (expiring->rows > 0 || !ending_lock_keys(id, keys, false))
		return;

	/* If the row is absent, a revoke came first, and the id may be another lease's. */
	probe = lease_delete(id, expiring->lease.serial, false);
	if (probe == ROW_BUSY)
		return;
	if (probe == ROW_FOUND)
		(void) ending_delete_keys(id, keys, true);
	intent_add(
		(Intent){.kind = INTENT_END_LEASE, .space = space, .lease = terms_of(expiring)});
	expiring->ended = true;
}

static void
end_plain_leases(Space *space, void *batch)
{
	MemoryContext per_lease = AllocSetContextCreate(
		CurrentMemoryContext, "etcdwatch lease", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(per_lease);
	ListCell *cell;

	injection_point("expiry-claimed");
	foreach(cell, (List *) batch)
	{
		end_if_plain(space, lfirst(cell));
		MemoryContextReset(per_lease);
	}
	MemoryContextSwitchTo(caller);
	ForceSyncCommit();
}

/* Was it in a group that failed, and has had no attempt of its own? */
static bool
is_suspect(const Expiring *expiring)
{
	return expiring->rows > 0 && expiring->lease.attempts > 0 && !expiring->failed_alone;
}

static void
end_leases_with_rows(Space *space, void *arg)
{
	List *group = arg;
	LeaseTerms *terms = palloc(list_length(group) * sizeof(LeaseTerms));
	bool single = list_length(group) == 1;
	int time_limit = !single					   ? GROUP_TIME_MS
					 : is_suspect(linitial(group)) ? QUICK_TIME_MS
												   : FULL_TIME_MS;
	int count = 0;
	ListCell *cell;

	foreach(cell, group)
		time_limit += ((Expiring *) lfirst(cell))->rows / ROWS_PER_EXTRA_MS;
	setting_for_transaction("lock_timeout", single ? "50ms" : "5ms");
	/* It repeats, since a trigger can catch a cancel. */
	enable_timeout_every(STATEMENT_TIMEOUT,
						 TimestampTzPlusMilliseconds(GetCurrentTimestamp(), time_limit),
						 10);

	foreach(cell, group)
	{
		LeaseTerms lease = terms_of(lfirst(cell));

		if (lease_delete(lease.id, lease.serial, true) == ROW_FOUND)
			terms[count++] = lease;
	}
	ending_finish(space, terms, count);

	disable_timeout(STATEMENT_TIMEOUT, true);
	CHECK_FOR_INTERRUPTS();
	ForceSyncCommit();
}

static void
attempt_with_rows(Space *space, List *group)
{
	int64 start = clock_now();
	ErrorData *error = worker_try(space, end_leases_with_rows, group);
	ListCell *cell;

	foreach(cell, group)
	{
		Expiring *expiring = lfirst(cell);

		expiring->ended = error == NULL;
		if (error && list_length(group) == 1)
		{
			expiring->spent = clock_now() - start;
			expiring->error = error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE
								  ? "a key or row is locked by an open transaction"
							  : error->sqlerrcode == ERRCODE_QUERY_CANCELED
								  ? "deleting its rows took too long"
								  : error->message;
		}
	}
}

/* Fresh leases come first, then suspects, and last those that are known to be hard. */
static void
end_those_with_rows(Space *space, List *batch)
{
	int64 budget_end = clock_after(SINGLES_BUDGET);
	List *fresh = NIL;
	List *suspects = NIL;
	List *hard = NIL;
	ListCell *cell;

	foreach(cell, batch)
	{
		Expiring *expiring = lfirst(cell);
		List **list = is_suspect(expiring)	   ? &suspects
					  : expiring->failed_alone ? &hard
											   : &fresh;

		if (expiring->rows > 0)
			*list = lappend(*list, expiring);
	}
	if (fresh != NIL)
		attempt_with_rows(space, fresh);
	foreach(cell, suspects != NIL ? suspects : hard)
	{
		if (clock_now() < budget_end)
			attempt_with_rows(space, list_make1(lfirst(cell)));
	}
}

static bool
is_out_of_patience(const Expiring *expiring)
{
	int64 late = lease_clock() - expiring->lease.deadline;

	if (expiring->ended || expiring->error)
		return !expiring->ended;
	return expiring->lease.attempts >= 3 &&
		   !(expiring->failed_alone && expiring->rows > 0) &&
		   late > (expiring->rows > 0 ? PATIENCE_FOR_ROWS : PATIENCE_FOR_KEYS);
}

static void
strip_leases(Space *space, void *stuck)
{
	ListCell *cell;

	foreach(cell, (List *) stuck)
	{
		Expiring *expiring = lfirst(cell);
		LeaseTerms terms = terms_of(expiring);
		const char *reason = expiring->error;
		StoredLease stored;

		if (!lease_read(terms.id, &stored) || stored.terms.serial != terms.serial)
			continue;
		if (reason == NULL && !stored.ended)
			reason = expiring->rows > 0 ? "its rows are waiting for their turn"
										: "a key or row is locked by an open transaction";
		if (reason)
			lease_mark_ended(terms.id, terms.serial, reason);
		(void) ending_delete_keys(terms.id, plain_keys_of_lease(terms.id), false);
		intent_add((Intent){.kind = INTENT_STRIP_LEASE, .space = space, .lease = terms});
	}
	ForceSyncCommit();
}

/* A slow lease may take a tenth of the worker's time. */
static int64
retry_pause(const Expiring *expiring)
{
	int64 backoff = MILLISECONDS(1) << Min(expiring->lease.attempts, 20);

	if (expiring->rows > 0 && expiring->error == NULL)
		return expiring->failed_alone ? SINGLES_BUDGET : 0; /* it has not had its turn */
	return Max(Min(backoff, LONGEST_RETRY_PAUSE), Min(10 * expiring->spent, SECONDS(5)));
}

static void
expire(Space *space, List *batch)
{
	List *stuck = NIL;
	ListCell *cell;

	worker_run(space, end_plain_leases, batch);
	end_those_with_rows(space, batch);

	foreach(cell, batch)
	{
		Expiring *expiring = lfirst(cell);

		if (is_out_of_patience(expiring))
			stuck = lappend(stuck, expiring);
		if (!expiring->ended)
			deadline_retry(space, &expiring->lease,
						   lease_clock() + retry_pause(expiring));
	}
	if (stuck != NIL)
		worker_run(space, strip_leases, stuck);
}

int64
expiry_job(Space *space)
{
	int64 next = deadlines_next(space);

	if (next <= lease_clock())
	{
		DueLease *due = palloc(MAX_BATCH * sizeof(DueLease));
		int count = deadlines_claim(space, lease_clock(), due, MAX_BATCH);
		Expiring *expiring = palloc0(count * sizeof(Expiring));
		List *batch = NIL;

		for (int i = 0; i < count; i++)
		{
			expiring[i].lease = due[i];
			batch = lappend(batch, &expiring[i]);
		}
		if (batch != NIL)
			expire(space, batch);
		next = deadlines_next(space);
	}
	return next == NEVER ? NEVER : clock_after(next - lease_clock());
}
