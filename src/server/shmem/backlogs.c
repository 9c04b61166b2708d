/*
 * backlogs.c
 *	  When a space needs a reaper for keys that lag, and which one is at it.
 */
#include "postgres.h"

#include "shmem/internal.h"

/* Say that some table's keys lag, which is committed.  Cannot fail. */
void
backlogs_announce(Space *space)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	space->backlogs.announced++;
	space->backlogs.due = clock_now();
	LWLockRelease(shared->lock);
	reapers_wake(space);
}

static int64
due_locked(Space *space)
{
	return space->backlogs.announced > 0 && space->backlogs.holder == NULL
			   ? space->backlogs.due
			   : NEVER;
}

/* From when on they wait for a reaper; or NEVER. */
int64
backlogs_due(Space *space)
{
	int64 due;

	LWLockAcquire(shared->lock, LW_SHARED);
	due = due_locked(space);
	LWLockRelease(shared->lock);
	return due;
}

/*
 * Become the one process that works on them, if they are due.  Returns the number
 * of announcements so far, or else zero.  backlogs_put_back() must follow.
 */
uint64
backlogs_take(Space *space)
{
	uint64 announced = 0;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (due_locked(space) <= clock_now())
	{
		space->backlogs.holder = MyProc;
		announced = space->backlogs.announced;
	}
	LWLockRelease(shared->lock);
	return announced;
}

/*
 * Say when they are due again, as far as those announcements go.  Does nothing
 * unless this process has taken them.  Cannot fail.
 */
void
backlogs_put_back(Space *space, uint64 announced, int64 due)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (space->backlogs.holder == MyProc)
	{
		space->backlogs.holder = NULL;
		if (announced == space->backlogs.announced)
			space->backlogs.due = due;
	}
	LWLockRelease(shared->lock);
}
