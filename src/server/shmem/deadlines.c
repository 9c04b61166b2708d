/*
 * deadlines.c
 *	  When each lease runs out.
 *
 * Renewal and expiry both compare the deadline with the clock under the
 * entry's lock, and only renewal moves it on.  So a lease that either has found
 * past its deadline stays so, and one that was renewed has its full time.
 */
#include "postgres.h"

#include "shmem/lease_table.h"

/* A role's first so many leases share a heap with those of other roles. */
#define FEW_LEASES 256

/* Each grant clears away more than it can leave behind. */
#define LOOKS_PER_GRANT 8

/* The monotonic clock, which tests can move. */
int64
lease_clock(void)
{
	InjectionHooks *hooks = *injection_hooks;

	return clock_now() + (unlikely(hooks != NULL) ? hooks->clock_offset() : 0);
}

/*
 * Heaps take turns to fire.  So leases that may run out in a crowd are kept
 * apart from the rest: those of a role that has many, and again those that it
 * got in one transaction.
 */
static int
choose_heap(Oid owner, bool in_bulk)
{
	if (role_lease_count(owner) < FEW_LEASES)
		return 0;
	return 1 + 2 * (int) (owner % (TIMER_HEAPS / 2)) + in_bulk;
}

/*
 * Make the entry for a lease that is being granted, and cannot run out before
 * "earliest".  deadline_start() or deadline_cancel() must follow.
 */
Deadline *
deadline_reserve(Space *space, const LeaseTerms *terms, int64 earliest, bool in_bulk)
{
	int heap = choose_heap(terms->owner, in_bulk);
	Schedule *schedule = schedule_lock(space, LW_EXCLUSIVE);
	Deadline *entry;
	bool refused;

	(void) timers_sweep(space, LOOKS_PER_GRANT);
	timers_make_room(&schedule->heaps[heap]);
	entry = entry_find_or_insert(space, terms->id);
	if (entry_is_dead(entry))
		entry->serial = 0;
	refused = entry->grants == PG_INT16_MAX;
	if (!refused)
	{
		if (!entry->counted || earliest < entry->timer)
		{
			entry->heap = heap;
			timer_set(schedule, entry, earliest);
		}
		if (entry->serial == 0)
			entry->ttl = entry->counted ? Min(entry->ttl, terms->ttl) : terms->ttl;
		entry->grants++;
		entry_recount(space, entry, entry->counted ? entry->owner : terms->owner);
	}
	entry_unlock(entry);
	LWLockRelease(schedule->lock);

	if (refused)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("lease %lld was granted too often in one transaction",
							   (long long) terms->id)));
	return entry;
}

/* Others see a grant's commit before it gets here, so whoever is first does this. */
static void
start_if_new(Space *space, Deadline *entry, const LeaseTerms *terms, int64 deadline)
{
	if (terms->serial <= entry->serial || entry->grants == 0)
		return;
	entry->serial = terms->serial;
	entry->ttl = terms->ttl;
	entry->deadline = deadline;
	entry->gone = entry->stripped = false;
	entry->trouble = TROUBLE_OTHER;
	entry_set_attempts(space, entry, 0);
	entry_recount(space, entry, terms->owner);
}

static void
leave_grant(Space *space, Deadline *entry)
{
	Assert(entry->grants > 0);
	entry->grants--;
	entry_recount(space, entry, entry->owner);
	entry_unlock(entry);
}

/* The grant has committed.  Cannot fail. */
void
deadline_start(Space *space, Deadline *entry, const LeaseTerms *terms, int64 deadline)
{
	entry_lock(entry);
	start_if_new(space, entry, terms, deadline);
	leave_grant(space, entry);
}

/* The grant was rolled back.  Cannot fail. */
void
deadline_cancel(Space *space, Deadline *entry)
{
	entry_lock(entry);
	leave_grant(space, entry);
}

static LeaseState
visit_entry(Space *space, Deadline *entry, LeaseVisit *visit)
{
	if (!visit->confirmed && entry->grants > 0)
		return LEASE_UNSURE;
	if (visit->confirmed)
		start_if_new(space, entry, &visit->terms, visit->now + visit->terms.ttl);

	if (entry->gone || entry_is_due(entry, visit->now))
		return LEASE_GONE;
	if (!visit->confirmed && entry->enders > 0)
		return LEASE_UNSURE;

	/* What the worker has claimed is never found alive again. */
	Assert(entry->attempts == 0);
	visit->terms = (LeaseTerms){entry->id, entry->serial, entry->ttl, entry->owner};
	if (visit->renew_for == entry->owner && OidIsValid(entry->owner))
		entry->deadline = Max(entry->deadline, visit->now + entry->ttl);
	visit->deadline = entry->deadline;
	return OidIsValid(visit->renew_for) && visit->renew_for != entry->owner
			   ? LEASE_FOREIGN
			   : LEASE_ALIVE;
}

/* Look at a lease, and renew it if asked. */
LeaseState
deadline_visit(Space *space, LeaseVisit *visit)
{
	Deadline *entry = entry_find(space, visit->terms.id);
	LeaseState state;

	/* Read under the lock, so that no two visits disagree about the order of time. */
	visit->now = lease_clock();
	state = entry ? visit_entry(space, entry, visit) : LEASE_GONE;
	entry_unlock(entry);
	return state;
}

/*
 * Show that a commit with many leases depends on this one.  Returns NULL if it is
 * gone.  Otherwise deadline_unmark() must follow.
 */
Deadline *
deadline_mark(Space *space, int64 id)
{
	Deadline *entry = entry_find(space, id);
	bool counted = entry && entry->counted;
	bool full = counted && entry->wide_commits == MAX_WIDE_COMMITS;

	if (counted && !full)
		entry->wide_commits++;
	entry_unlock(entry);
	if (full)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("too many transactions are committing with lease %lld",
							   (long long) id)));
	return counted ? entry : NULL;
}

/* Cannot fail. */
void
deadline_unmark(Deadline *entry)
{
	entry_lock(entry);
	Assert(entry->wide_commits > 0);
	entry->wide_commits--;
	entry_unlock(entry);
}

/* May a commit with many leases depend on this one? */
bool
deadline_is_marked(Space *space, int64 id)
{
	Deadline *entry = entry_find(space, id);
	bool marked = entry && entry->wide_commits > 0;

	entry_unlock(entry);
	return marked;
}

/*
 * Send visitors to the store, where this transaction has deleted the lease.
 * deadline_finish_ending() must follow, with the result, which may be NULL.
 */
Deadline *
deadline_begin_ending(Space *space, int64 id)
{
	Deadline *entry = entry_find(space, id);
	bool counted = entry && entry->counted;

	if (counted)
		entry->enders++;
	entry_unlock(entry);
	return counted ? entry : NULL;
}

/* Cannot fail. */
void
deadline_finish_ending(Space *space, Deadline *entry, int64 serial, bool committed)
{
	if (entry == NULL)
		return;
	entry_lock(entry);
	Assert(entry->enders > 0);
	entry->enders--;
	if (committed && entry->serial == serial)
	{
		entry->gone = true;
		entry_set_attempts(space, entry, 0);
		entry_recount(space, entry, entry->owner);
	}
	entry_unlock(entry);
}

/* Have a lease run out now.  If there is no memory for its timer, it stays as it was. */
void
deadline_cut_short(Space *space, const LeaseTerms *terms)
{
	Schedule *schedule = schedule_lock(space, LW_EXCLUSIVE);
	Deadline *entry = entry_find(space, terms->id);

	if (entry)
	{
		int heap = entry->heap;
		int64 now;

		entry_unlock(entry);
		timers_make_room(&schedule->heaps[heap]);
		entry_lock(entry);
		now = lease_clock();
		if (entry->serial == terms->serial && entry->deadline > now)
		{
			entry->deadline = now;
			timer_set(schedule, entry, now);
		}
		entry_unlock(entry);
	}
	LWLockRelease(schedule->lock);
}
