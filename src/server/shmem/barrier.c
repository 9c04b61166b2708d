/*
 * barrier.c
 *	  Holds off the commits to one range of a space, for a moment.
 *
 * Nothing relies on a barrier: see change/phantoms.c.  So it needs no queue, the
 * deadlock detector need not know of it, and a second one is simply not raised.
 */
#include "postgres.h"

#include "shmem/internal.h"

static Space *raised_in = NULL;

/* It stands until this backend is numbered or lowers it, and LONGEST_BARRIER at most. */
void
barrier_raise(Space *space, const KeyRange *range)
{
	Barrier barrier = {.holder = MyProc, .until = clock_after(LONGEST_BARRIER)};

	bounds_set(&barrier.bounds, range);
	raised_in = space;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (space->barrier.holder == NULL || space->barrier.holder == MyProc ||
		space->barrier.until <= clock_now())
		space->barrier = barrier;
	LWLockRelease(shared->lock);
}

/* Does nothing unless this backend has raised one. */
void
barrier_lower(void)
{
	if (raised_in == NULL)
		return;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (raised_in->barrier.holder == MyProc)
		raised_in->barrier.holder = NULL;
	LWLockRelease(shared->lock);
	raised_in = NULL;
}

/* Does another backend's barrier stand in the way of these events? */
bool
barrier_stops(Space *space, const EventSet *sets, int count)
{
	Barrier *barrier = &space->barrier;

	Assert(LWLockHeldByMe(shared->lock));
	if (likely(barrier->holder == NULL) || barrier->holder == MyProc ||
		barrier->until <= clock_now())
		return false;

	for (int i = 0; i < count; i++)
	{
		if (sets[i].count > 0 && bounds_touched_by(&barrier->bounds, &sets[i]))
			return true;
	}
	return false;
}
