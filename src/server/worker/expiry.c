/*
 * expiry.c
 *	  Ends the leases that have run out, many in one transaction.
 *
 * Leases with only plain keys go first, and wait for no row.  Those with table
 * rows are left to expiry_rows.c.  A lease that cannot end whole gives up what
 * plain keys it can, its locks above all, and is tried again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "worker/worker.h"

#define MAX_BATCH 1000

/* How long a lease is kept whole for a short transaction, or for its turn. */
#define PATIENCE_FOR_KEYS MILLISECONDS(100)
#define PATIENCE_FOR_ROWS SECONDS(1)
#define PATIENCE_IN_ATTEMPTS 3

#define LONGEST_RETRY_PAUSE SECONDS(1)
#define LONGEST_REST SECONDS(5)
#define PAUSE_FOR_TURN MILLISECONDS(20)

static void
end_if_plain(Space *space, Expiring *expiring)
{
	int64 id = expiring->terms.id;
	StoredLease stored;
	List *keys;
	Probe probe;

	if (!guard_await_attachers(id, false))
		return;
	expiring->rows = list_length(leased_rows_of(id));
	if (expiring->rows > 0)
	{
		expiring->stripped =
			expiring->due.attempts > 0 && lease_read(id, &stored) && stored.ended;
		expiring->too_slow = expiring->stripped && strcmp(stored.ended, REASON_SLOW) == 0;
		return;
	}

	keys = plain_keys_of_lease(id);
	if (!ending_lock_keys(id, keys, false))
		return;

	/* If the row is absent, a revoke came first, and the id may be another lease's. */
	probe = lease_delete(id, expiring->terms.serial, false);
	if (probe == ROW_BUSY)
		return;
	if (probe == ROW_FOUND)
		ending_delete_locked(id, keys);
	intent_add(
		(Intent){.kind = INTENT_END_LEASE, .space = space, .lease = expiring->terms});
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
	guard_await_wide_commits();
	foreach(cell, (List *) batch)
	{
		end_if_plain(space, lfirst(cell));
		MemoryContextReset(per_lease);
	}
	MemoryContextSwitchTo(caller);
	commit_require_flush();
}

static bool
must_strip(const Expiring *expiring)
{
	int64 late = lease_clock() - expiring->due.deadline;

	if (expiring->ended || expiring->error)
		return !expiring->ended;
	return expiring->due.attempts >= PATIENCE_IN_ATTEMPTS && !expiring->stripped &&
		   late > (expiring->rows > 0 ? PATIENCE_FOR_ROWS : PATIENCE_FOR_KEYS);
}

static void
strip_lease(Space *space, const Expiring *expiring)
{
	const LeaseTerms *terms = &expiring->terms;
	const char *reason = expiring->error;
	StoredLease stored;
	ListCell *cell;

	if (!lease_read(terms->id, &stored) || stored.terms.serial != terms->serial)
		return;
	if (reason == NULL && !stored.ended)
		reason =
			expiring->rows > 0 ? "its rows are waiting for their turn" : REASON_LOCKED;
	if (reason)
		lease_mark_ended(terms->id, terms->serial, reason);

	foreach(cell, plain_keys_of_lease(terms->id))
	{
		List *key = list_make1(lfirst(cell));

		if (ending_lock_keys(terms->id, key, false))
			ending_delete_locked(terms->id, key);
	}
	intent_add((Intent){.kind = INTENT_STRIP_LEASE, .space = space, .lease = *terms});
}

static void
strip_leases(Space *space, void *stuck)
{
	ListCell *cell;

	foreach(cell, (List *) stuck)
		strip_lease(space, lfirst(cell));
	commit_require_flush();
}

static int64
retry_pause(const Expiring *expiring)
{
	int64 backoff = MILLISECONDS(1) << Min(expiring->due.attempts, 20);

	if (expiring->rows > 0 && expiring->error == NULL)
		return expiring->stripped ? PAUSE_FOR_TURN : 0;
	if (expiring->shrank)
		return expiring->spent;

	/* A slow lease that gets nowhere may take a tenth of the worker's time. */
	return Max(Min(backoff, LONGEST_RETRY_PAUSE),
			   Min(10 * expiring->spent, LONGEST_REST));
}

static void
expire(Space *space, List *batch)
{
	/*
	 * Only a stalled commit with many leases, or a lock on our tables, can time
	 * this out.
	 */
	bool begun = worker_run_unless_locked(space, end_plain_leases, batch);
	List *stuck = NIL;
	ListCell *cell;

	if (begun)
		expire_with_rows(space, batch);
	foreach(cell, batch)
	{
		Expiring *expiring = lfirst(cell);

		if (begun && must_strip(expiring))
			stuck = lappend(stuck, expiring);
		if (!begun || !expiring->ended)
			deadline_retry(space, &expiring->due, lease_clock() + retry_pause(expiring));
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
		Expiring *expiring = palloc(count * sizeof(Expiring));
		List *batch = NIL;

		for (int i = 0; i < count; i++)
		{
			expiring[i] = (Expiring){.due = due[i], .terms = {due[i].id, due[i].serial}};
			batch = lappend(batch, &expiring[i]);
		}
		if (batch != NIL)
			expire(space, batch);
		next = deadlines_next(space);
	}
	return next == NEVER ? NEVER : clock_after(next - lease_clock());
}
