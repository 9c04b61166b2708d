/*
 * expiry.c
 *	  Ends the leases that have run out, many in one transaction.
 *
 * This process serves a whole database, so it waits for no row, runs no user's
 * code, and does little for any one lease.  It ends those that have only a few
 * plain keys, and passes the others on to reapers.  A lease that cannot end
 * whole in time is stripped: it gives up what plain keys it can, its locks above
 * all.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"

#include "worker/worker.h"

/* The work of one transaction. */
#define BATCH_KEYS 5000

/* A lease with more keys goes to a reaper, and with many more, to a lane of its own. */
#define FEW_KEYS 32
#define MANY_KEYS 1000

/* How long a lease is kept whole for a short transaction. */
#define PATIENCE MILLISECONDS(100)
#define PATIENCE_IN_ATTEMPTS 3

#define LONGEST_RETRY_PAUSE SECONDS(1)
#define SWEEP_PAUSE MILLISECONDS(5)

typedef enum Fate
{
	FATE_RETRY,
	FATE_ENDED,
	FATE_STRIPPED,
	FATE_PASSED_ON
} Fate;

typedef struct Expiring
{
	DueLease due;
	Fate fate;
	int size;		 /* keys and rows, as far as they were counted */
	uint64 lane_key; /* if it is passed on */
} Expiring;

/*
 * Store that a lease has ended and why it is still here, and delete a portion of
 * its plain keys, looking at "most" of them and waiting for none.  Returns true if
 * another portion could follow.
 */
bool
expiry_strip(Space *space, const LeaseTerms *terms, const char *reason, int most)
{
	StoredLease stored;

	if (!lease_read(terms->id, &stored) || stored.terms.serial != terms->serial)
		return false;
	Assert(!lease_is_alive(space, terms->id));
	lease_mark_ended(terms->id, terms->serial, reason);
	intent_add((Intent){.kind = INTENT_STRIP_LEASE, .space = space, .lease = *terms});
	commit_require_flush();
	return ending_delete_free_keys(terms->id, Min(most, PORTION_KEYS), most);
}

/* How long a lease rests after an attempt that has failed. */
int64
expiry_retry_pause(const DueLease *due)
{
	return Min(MILLISECONDS(1) << Min(due->attempts, 20), LONGEST_RETRY_PAUSE);
}

/* Leases share a lane if they have rows in the same tables, or none and one owner. */
static uint64
lane_key(const Expiring *expiring, List *rows)
{
	const LeaseTerms *terms = &expiring->due.terms;
	TrackedTable *previous = NULL;
	uint64 key = 0;
	ListCell *cell;

	if (expiring->size > MANY_KEYS)
		return (uint64) terms->serial;
	foreach(cell, rows)
	{
		TrackedTable *table = prefixes_covering(tracked_cached(), lfirst(cell));

		if (table && table != previous)
			key = hash_combine64(key, table->relid);
		previous = table;
	}
	return rows != NIL ? key : terms->owner;
}

/* Returns false if something is in the way. */
static bool
end_with_keys(Space *space, const LeaseTerms *terms, List *keys)
{
	Probe probe;

	if (!ending_try_lock_keys(terms->id, keys))
		return false;

	/* If the row is absent, a revoke came first, and the id may be another lease's. */
	probe = lease_delete(terms->id, terms->serial, false);
	if (probe == ROW_BUSY)
		return false;
	if (probe == ROW_FOUND)
		ending_delete_locked(terms->id, keys);
	intent_end_lease(space, terms);
	return true;
}

static Fate
try_to_end(Space *space, Expiring *expiring)
{
	const DueLease *due = &expiring->due;
	int64 id = due->terms.id;
	bool quiet = guard_await_attachers(id, false);
	LeaseGlance found = lease_glance(id, MANY_KEYS + 1);

	/* A stream of commits lets only those through who queue, which a reaper does. */
	expiring->size = found.size;
	if (due->stripped || found.rows != NIL || found.size > FEW_KEYS ||
		(!quiet && due->attempts >= PATIENCE_IN_ATTEMPTS))
	{
		expiring->lane_key = lane_key(expiring, found.rows);
		return FATE_PASSED_ON;
	}
	if (quiet && end_with_keys(space, &due->terms, found.keys))
		return FATE_ENDED;
	if (due->attempts < PATIENCE_IN_ATTEMPTS || lease_clock() - due->deadline < PATIENCE)
		return FATE_RETRY;
	(void) expiry_strip(space, &due->terms, REASON_LOCKED, FEW_KEYS);
	return FATE_STRIPPED;
}

static Fate
strip_queued(Space *space, Expiring *expiring)
{
	const DueLease *due = &expiring->due;
	const char *reason = due->trouble == TROUBLE_LOCKED ? REASON_LOCKED : REASON_QUEUED;

	/* A large one is left whole for its reaper. */
	expiring->size = lease_glance(due->terms.id, MANY_KEYS + 1).size;
	if (expiring->size > MANY_KEYS)
		return FATE_RETRY;
	(void) expiry_strip(space, &due->terms, reason, MANY_KEYS);
	return FATE_STRIPPED;
}

static bool
claim(Space *space, List **batch)
{
	Expiring expiring = {.fate = FATE_RETRY};

	if (!due_claim(space, &expiring.due))
		return false;
	*batch =
		lappend(*batch, memcpy(palloc(sizeof(Expiring)), &expiring, sizeof(Expiring)));
	return true;
}

/* Begin with the one lease that the list has, and add more while there is room. */
static void
work_through(Space *space, void *arg)
{
	MemoryContext per_lease = AllocSetContextCreate(
		CurrentMemoryContext, "etcdwatch lease", ALLOCSET_DEFAULT_SIZES);
	List **batch = arg;
	int work = 0;

	injection_point("expiry-claimed");
	do
	{
		MemoryContext caller = MemoryContextSwitchTo(per_lease);
		Expiring *expiring = llast(*batch);

		expiring->fate = expiring->due.queued ? strip_queued(space, expiring)
											  : try_to_end(space, expiring);
		work += KEYS_PER_LEASE + expiring->size;
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_lease);
	} while (work < BATCH_KEYS && claim(space, batch));
	commit_require_flush();
}

static void
pass_on(Space *space, const Expiring *expiring)
{
	if (expiring->due.stripped || expiring->size > MANY_KEYS)
		lane_add(space, &expiring->due, expiring->lane_key, STAGE_SLOW, 1);
	else
		lane_add(space, &expiring->due, expiring->lane_key, STAGE_FRESH,
				 BATCH_KEYS / (KEYS_PER_LEASE + expiring->size));
}

static void
expire(Space *space, List *batch)
{
	/* Only a lock on our tables can time this out. */
	bool committed = worker_run_unless_locked(space, work_through, &batch);
	bool any_passed_on = false;
	ListCell *cell;

	foreach(cell, batch)
	{
		Expiring *expiring = lfirst(cell);
		DueLease *due = &expiring->due;
		Fate fate = committed ? expiring->fate : FATE_RETRY;

		if (fate == FATE_STRIPPED)
			due_mark_stripped(space, due);
		if (fate == FATE_PASSED_ON)
			pass_on(space, expiring);
		else if (fate != FATE_ENDED && !due->queued)
			due_retry(space, due, lease_clock() + expiry_retry_pause(due));
		any_passed_on |= fate == FATE_PASSED_ON;
	}
	if (any_passed_on)
		reapers_wake(space);
}

/* Deal with one batch of the leases that have run out. */
int64
expiry_job(Space *space)
{
	List *batch = NIL;
	int64 sweep_at;
	int64 next;

	if (claim(space, &batch))
		expire(space, batch);
	sweep_at = due_sweep(space) ? clock_after(SWEEP_PAUSE) : NEVER;
	next = due_next(space);
	if (next != NEVER)
		next = clock_after(next - lease_clock());
	return Min(next, sweep_at);
}
