/*
 * deadlines.c
 *	  When each lease runs out.
 *
 * Renewal and expiry both compare the deadline with the clock under the
 * entry's lock, and only renewal moves it.  So a lease that either has found
 * past its deadline stays so, and one that was renewed has its full time.
 *
 * Each entry has one valid timer, which fires no later than its deadline.
 * Renewal leaves the timer alone: when it fires early, it is set again.
 */
#include "postgres.h"

#include "shmem/internal.h"

/* How soon a claimed lease comes up again, if its worker never reports back. */
#define CLAIM_TIME SECONDS(1)

/* Timers looked at in one hold of the timer lock. */
#define MAX_TIMERS_AT_ONCE 10000

typedef struct DeadlineKey
{
	uint64 space_id;
	int64 lease;
} DeadlineKey;

typedef struct Deadline
{
	DeadlineKey key;
	int64 serial; /* zero until the first grant of this id commits */
	int64 ttl;
	int64 deadline;
	int64 timer; /* timers set for other times are stale */
	Oid owner;
	uint16 grants;	 /* transactions that are granting this id */
	uint8 attempts;	 /* to expire it */
	bool gone : 1;	 /* kept only for those grants */
	bool ending : 1; /* a revoke may have committed, and not yet said so here */
} Deadline;

dshash_parameters
deadline_table_parameters(int tranche)
{
	return (dshash_parameters){sizeof(DeadlineKey), sizeof(Deadline), DSHASH_BYTEWISE,
							   tranche};
}

int64
lease_clock(void)
{
	InjectionHooks *hooks = *injection_hooks;

	return clock_now() + (unlikely(hooks != NULL) ? hooks->clock_offset() : 0);
}

static Deadline *
lock_entry(Space *space, int64 lease)
{
	DeadlineKey key = {space->id, lease};

	return dshash_find(shared_deadlines(), &key, true);
}

static void
count_out(Space *space)
{
	pg_atomic_fetch_sub_u32(&space->leases, 1);
	pg_atomic_fetch_sub_u32(&shared->leases, 1);
}

static void
unlock_entry(Space *space, Deadline *entry)
{
	if (entry == NULL)
		return;
	if (entry->gone && entry->grants == 0)
	{
		dshash_delete_entry(shared_deadlines(), entry);
		count_out(space);
	}
	else
		dshash_release_lock(shared_deadlines(), entry);
}

static void
set_timer(Space *space, Deadline *entry, int64 at)
{
	entry->timer = at;
	timers_push(space, (Timer){at, entry->key.lease});
}

/* The entry that a timer belongs to, locked; or NULL if the timer is stale. */
static Deadline *
lock_timer_entry(Space *space, Timer timer)
{
	Deadline *entry = lock_entry(space, timer.lease);

	if (entry && entry->timer != timer.at)
	{
		unlock_entry(space, entry);
		return NULL;
	}
	return entry;
}

/* Long leases that were revoked would otherwise leave their timers for years. */
static void
drop_stale_timers(Space *space)
{
	Timer *timers = timers_array(space);
	int count = space->timer_count;

	space->timer_count = 0;
	for (int i = 0; i < count; i++)
	{
		Deadline *entry = lock_timer_entry(space, timers[i]);

		if (entry)
			timers_push(space, timers[i]);
		unlock_entry(space, entry);
	}
}

static void
lock_timers_with_room(Space *space)
{
	(void) shared_deadlines();
	LWLockAcquire(space->timer_lock, LW_EXCLUSIVE);
	if (space->timer_count == space->timer_capacity &&
		(uint32) space->timer_count > 2 * pg_atomic_read_u32(&space->leases))
		drop_stale_timers(space);
	timers_make_room(space);
}

/*
 * Make the entry for a lease that is being granted, so that nothing can fail
 * after the commit.  deadline_start() or deadline_cancel() must follow.
 */
void
deadline_reserve(Space *space, const LeaseTerms *terms, int64 earliest,
				 bool enforce_limit)
{
	DeadlineKey key = {space->id, terms->id};
	Deadline *entry;
	uint32 total = 0;
	bool found;

	lock_timers_with_room(space);
	entry = dshash_find_or_insert(shared_deadlines(), &key, &found);
	if (!found)
	{
		*entry = (Deadline){.key = key, .ttl = terms->ttl, .timer = NEVER, .gone = true};
		pg_atomic_fetch_add_u32(&space->leases, 1);
		total = pg_atomic_add_fetch_u32(&shared->leases, 1);
	}
	if ((enforce_limit && total > (uint32) max_leases) || entry->grants == PG_UINT16_MAX)
	{
		unlock_entry(space, entry);
		LWLockRelease(space->timer_lock);
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many leases"),
				 errdetail("The limit is %d.", max_leases),
				 errhint("Revoke some leases, or increase etcdwatch.max_leases.")));
	}
	entry->grants++;
	if (entry->serial == 0)
		entry->ttl = Min(entry->ttl, terms->ttl);
	if (earliest < entry->timer)
		set_timer(space, entry, earliest);
	unlock_entry(space, entry);
	LWLockRelease(space->timer_lock);
}

static void
set_attempts(Space *space, Deadline *entry, int attempts)
{
	pg_atomic_fetch_add_u32(&space->claimed_leases,
							(attempts > 0) - (entry->attempts > 0));
	entry->attempts = Min(attempts, PG_UINT8_MAX);
}

/* Others see a grant's commit before it gets here, so whoever is first does this. */
static void
start_if_new(Space *space, Deadline *entry, const LeaseTerms *terms, int64 deadline)
{
	if (terms->serial <= entry->serial)
		return;
	entry->serial = terms->serial;
	entry->ttl = terms->ttl;
	entry->owner = terms->owner;
	entry->deadline = deadline;
	entry->gone = false;
	set_attempts(space, entry, 0);
}

void
deadline_start(Space *space, const LeaseTerms *terms, int64 deadline)
{
	Deadline *entry = lock_entry(space, terms->id);

	if (entry == NULL)
		return;
	start_if_new(space, entry, terms, deadline);
	entry->grants--;
	unlock_entry(space, entry);
}

void
deadline_cancel(Space *space, int64 id)
{
	Deadline *entry = lock_entry(space, id);

	if (entry)
		entry->grants--;
	unlock_entry(space, entry);
}

static LeaseState
visit_entry(Space *space, Deadline *entry, LeaseVisit *visit)
{
	if (!visit->confirmed && (entry->grants > 0 || entry->ending))
		return LEASE_UNSURE;
	if (visit->confirmed)
		start_if_new(space, entry, &visit->terms, visit->now + visit->terms.ttl);

	if (entry->gone || entry->deadline <= visit->now)
		return LEASE_GONE;

	visit->terms =
		(LeaseTerms){entry->key.lease, entry->serial, entry->ttl, entry->owner};
	if (visit->renew_for == entry->owner)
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
	Deadline *entry = lock_entry(space, visit->terms.id);
	LeaseState state;

	/* Read under the lock, so that no two visits disagree about the order of time. */
	visit->now = lease_clock();
	state = entry ? visit_entry(space, entry, visit) : LEASE_GONE;
	unlock_entry(space, entry);
	return state;
}

/* The mark is never cleared: after a rollback it only makes visits slower. */
void
deadline_mark_ending(Space *space, int64 id)
{
	Deadline *entry = lock_entry(space, id);

	if (entry)
		entry->ending = true;
	unlock_entry(space, entry);
}

void
deadline_forget(Space *space, int64 id, int64 serial)
{
	Deadline *entry = lock_entry(space, id);

	if (entry && entry->serial == serial)
	{
		entry->gone = true;
		set_attempts(space, entry, 0);
	}
	unlock_entry(space, entry);
}

/* Set the timer that has just fired again.  Returns true if the lease is due. */
static bool
fire(Space *space, Deadline *entry, int64 now)
{
	bool due = !entry->gone && entry->deadline <= now;
	int64 at = entry->gone ? NEVER : due ? now + CLAIM_TIME : entry->deadline;

	/* A grant that commits from now on cannot run out before this. */
	if (entry->grants > 0)
		at = Min(at, now + (entry->serial == 0 ? entry->ttl : MIN_TTL));
	set_timer(space, entry, at);
	return due;
}

/* Fill "due" with leases to expire.  Returns their number. */
int
deadlines_claim(Space *space, int64 now, DueLease *due, int room)
{
	int count = 0;

	(void) shared_deadlines();
	LWLockAcquire(space->timer_lock, LW_EXCLUSIVE);
	for (int i = 0; i < MAX_TIMERS_AT_ONCE && count < room && space->timer_count > 0; i++)
	{
		Timer timer = timers_array(space)[0];
		Deadline *entry;

		if (timer.at > now)
			break;
		entry = lock_timer_entry(space, timer);
		timers_pop(space);
		if (entry && fire(space, entry, now))
		{
			due[count++] =
				(DueLease){timer.lease, entry->serial, entry->deadline, entry->attempts};
			set_attempts(space, entry, entry->attempts + 1);
		}
		unlock_entry(space, entry);
	}
	if (space->timer_count == 0)
		timers_free(space);
	LWLockRelease(space->timer_lock);
	return count;
}

void
deadline_retry(Space *space, const DueLease *lease, int64 at)
{
	Deadline *entry;

	lock_timers_with_room(space);
	entry = lock_entry(space, lease->id);
	if (entry && entry->serial == lease->serial && entry->grants == 0)
		set_timer(space, entry, at);
	unlock_entry(space, entry);
	LWLockRelease(space->timer_lock);
}

/* When the next timer fires, on the lease clock. */
int64
deadlines_next(Space *space)
{
	int64 next;

	LWLockAcquire(space->timer_lock, LW_SHARED);
	next = space->timer_count > 0 ? timers_array(space)[0].at : NEVER;
	LWLockRelease(space->timer_lock);
	return next;
}

static int64
count_unclaimed(Space *space, int node, int64 now)
{
	Deadline *entry;
	bool overdue;

	if (node >= space->timer_count || timers_array(space)[node].at > now)
		return 0;
	entry = lock_timer_entry(space, timers_array(space)[node]);
	overdue = entry && !entry->gone && entry->attempts == 0 && entry->deadline <= now;
	unlock_entry(space, entry);
	return overdue + count_unclaimed(space, 2 * node + 1, now) +
		   count_unclaimed(space, 2 * node + 2, now);
}

int64
deadlines_count_overdue(Space *space, int64 now)
{
	int64 count;

	(void) shared_deadlines();
	LWLockAcquire(space->timer_lock, LW_SHARED);
	count = pg_atomic_read_u32(&space->claimed_leases) + count_unclaimed(space, 0, now);
	LWLockRelease(space->timer_lock);
	return count;
}

void
deadlines_release(Space *space, uint64 space_id)
{
	dshash_seq_status scan;
	Deadline *entry;

	LWLockAcquire(space->timer_lock, LW_EXCLUSIVE);
	if (pg_atomic_read_u32(&space->leases) > 0)
	{
		dshash_seq_init(&scan, shared_deadlines(), true);
		while ((entry = dshash_seq_next(&scan)) != NULL)
		{
			if (entry->key.space_id == space_id)
			{
				dshash_delete_current(&scan);
				count_out(space);
			}
		}
		dshash_seq_term(&scan);
	}
	timers_free(space);
	LWLockRelease(space->timer_lock);
}
