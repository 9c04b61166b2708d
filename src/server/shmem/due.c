/*
 * due.c
 *	  Finds the leases that have run out.
 *
 * Each entry has one valid timer, which fires no later than its deadline.
 * Renewal leaves the timer alone: when it fires early, it is set again.  Nothing
 * here allocates, so leases end even when shared memory is full.
 */
#include "postgres.h"

#include "shmem/lease_table.h"

/* How soon a claimed lease comes up again, if nobody reports back. */
#define CLAIM_TIME SECONDS(1)

/* The same for one that a reaper is working on, and one that is safe with them. */
#define TURN_TIME MILLISECONDS(70)
#define LANE_TIME SECONDS(10)

/* Timers looked at in one hold of the lock. */
#define TIMERS_AT_ONCE 2000

/* Stale timers and dead entries are left alone up to this many, and a quarter. */
#define TOLERATED_TIMERS 128

/* Replace an entry's timer.  Its heap must have room. */
void
timer_set(Schedule *schedule, Deadline *entry, int64 at)
{
	Assert(LWLockHeldByMeInMode(schedule->lock, LW_EXCLUSIVE));
	timers_push(&schedule->heaps[entry->heap], (Timer){at, entry->id});
	entry->timer = at;
}

/* The entry that a timer belongs to, locked; or NULL if the timer is stale. */
static Deadline *
find_timer_entry(Space *space, int heap, int index)
{
	Timer timer = timers_array(&schedule_of(space)->heaps[heap])[index];
	Deadline *entry = entry_find(space, timer.lease);

	if (entry && (entry->timer != timer.at || entry->heap != heap))
	{
		entry_unlock(entry);
		return NULL;
	}
	return entry;
}

/* The same, but a timer that is no longer needed is removed, with its dead entry. */
static Deadline *
find_entry_or_remove(Space *space, int heap, int index)
{
	Deadline *entry = find_timer_entry(space, heap, index);

	if (entry && !entry_is_dead(entry))
		return entry;
	if (entry)
	{
		entry_unlock(entry);
		entry_remove(space, entry->id);
	}
	timers_remove(&schedule_of(space)->heaps[heap], index);
	return NULL;
}

/*
 * Long leases that were revoked would stay until their timers fire.  So if there
 * are many, look at some timers, in rotation.  Returns whether there were many.
 */
bool
timers_sweep(Space *space, int looks)
{
	Schedule *schedule = schedule_of(space);
	int64 leases = pg_atomic_read_u32(&space->leases);
	int64 timers = 0;

	for (int i = 0; i < TIMER_HEAPS; i++)
		timers += schedule->heaps[i].count;
	if (timers <= leases + leases / 4 + TOLERATED_TIMERS)
		return false;

	for (int i = 0; i < Min(looks, timers); i++)
	{
		Deadline *entry;

		while (schedule->swept_timer >= schedule->heaps[schedule->swept_heap].count)
		{
			schedule->swept_heap = (schedule->swept_heap + 1) % TIMER_HEAPS;
			schedule->swept_timer = 0;
		}
		entry = find_entry_or_remove(space, schedule->swept_heap, schedule->swept_timer);
		schedule->swept_timer += entry != NULL;
		entry_unlock(entry);
	}
	return true;
}

/* Free some of what ended leases have left.  Returns whether there may be more. */
bool
due_sweep(Space *space)
{
	Schedule *schedule = schedule_lock(space, LW_EXCLUSIVE);
	bool more = timers_sweep(space, TIMERS_AT_ONCE);

	for (int i = 0; i < TIMER_HEAPS; i++)
		timers_free_if_empty(&schedule->heaps[i]);
	LWLockRelease(schedule->lock);
	return more;
}

/* The entry must be locked. */
DueLease
entry_describe(const Deadline *entry)
{
	return (DueLease){
		.terms = {entry->id, entry->serial, entry->ttl, entry->owner},
		.deadline = entry->deadline,
		.attempts = entry->attempts,
		.trouble = entry->trouble,
		.stripped = entry->stripped,
		.queued = entry->queued,
	};
}

/* Set the timer that has just fired again.  Returns true if the worker is to act. */
static bool
fire(Schedule *schedule, Deadline *entry, int64 now)
{
	bool due = entry_is_due(entry, now);
	int64 at = due || entry->gone ? now + CLAIM_TIME : entry->deadline;

	if (due && entry->queued && (entry->stripped || entry->in_turn))
	{
		at = now + (entry->stripped ? LANE_TIME : TURN_TIME);
		due = false;
	}

	/* A grant that commits from now on cannot run out before this. */
	if (entry->grants > 0)
		at = entry->serial == 0 ? now + entry->ttl : Min(at, now + MIN_TTL);
	timer_set(schedule, entry, at);
	return due;
}

static int64
first_timer(const TimerHeap *heap)
{
	return heap->count > 0 ? timers_array(heap)[0].at : NEVER;
}

/* The next heap, in rotation, that has a timer to fire; or -1. */
static int
next_heap(Schedule *schedule, int64 now)
{
	for (int i = 0; i < TIMER_HEAPS; i++)
	{
		schedule->next_heap = (schedule->next_heap + 1) % TIMER_HEAPS;
		if (first_timer(&schedule->heaps[schedule->next_heap]) <= now)
			return schedule->next_heap;
	}
	return -1;
}

/*
 * Take a lease that has run out, or has waited long in a lane.  It comes up
 * again unless it ends.  Returns false if none was found in a bounded search.
 */
bool
due_claim(Space *space, DueLease *due)
{
	Schedule *schedule = schedule_lock(space, LW_EXCLUSIVE);
	int64 now = lease_clock();
	bool found = false;
	int heap;

	for (int i = 0; i < TIMERS_AT_ONCE && !found; i++)
	{
		Deadline *entry;

		if ((heap = next_heap(schedule, now)) < 0)
			break;
		if ((entry = find_entry_or_remove(space, heap, 0)) == NULL)
			continue;
		timers_remove(&schedule->heaps[heap], 0);
		found = fire(schedule, entry, now);
		if (found)
		{
			*due = entry_describe(entry);
			entry_set_attempts(space, entry, entry->attempts + 1);
		}
		entry_unlock(entry);
	}
	LWLockRelease(schedule->lock);
	return found;
}

/* Have a lease come up at this time of the lease clock, if its heap has room. */
void
due_retry(Space *space, const DueLease *due, int64 at)
{
	Schedule *schedule = schedule_lock(space, LW_EXCLUSIVE);
	Deadline *entry = entry_find(space, due->terms.id);

	if (entry && entry->serial == due->terms.serial && entry->grants == 0 &&
		schedule->heaps[entry->heap].count < schedule->heaps[entry->heap].capacity)
		timer_set(schedule, entry, at);
	entry_unlock(entry);
	LWLockRelease(schedule->lock);
}

/* Call this once the transaction that stripped the lease has committed. */
void
due_mark_stripped(Space *space, const DueLease *due)
{
	Deadline *entry = entry_find(space, due->terms.id);

	if (entry && entry->serial == due->terms.serial)
		entry->stripped = true;
	entry_unlock(entry);
}

/* When the next timer fires, on the lease clock. */
int64
due_next(Space *space)
{
	Schedule *schedule = schedule_lock(space, LW_SHARED);
	int64 next = NEVER;

	for (int i = 0; i < TIMER_HEAPS; i++)
		next = Min(next, first_timer(&schedule->heaps[i]));
	LWLockRelease(schedule->lock);
	return next;
}

static int64
count_unclaimed(Space *space, int heap, int index, int64 now)
{
	TimerHeap *timers = &schedule_of(space)->heaps[heap];
	Deadline *entry;
	bool overdue;

	if (index >= timers->count || timers_array(timers)[index].at > now)
		return 0;
	entry = find_timer_entry(space, heap, index);
	overdue = entry && entry->attempts == 0 && entry_is_due(entry, now);
	entry_unlock(entry);
	return overdue + count_unclaimed(space, heap, 2 * index + 1, now) +
		   count_unclaimed(space, heap, 2 * index + 2, now);
}

/* The leases that are past their deadline at this time of the lease clock. */
int64
deadlines_count_overdue(Space *space, int64 now)
{
	Schedule *schedule = schedule_lock(space, LW_SHARED);
	int64 count = pg_atomic_read_u32(&space->claimed_leases);

	for (int i = 0; i < TIMER_HEAPS; i++)
		count += count_unclaimed(space, i, 0, now);
	LWLockRelease(schedule->lock);
	return count;
}
