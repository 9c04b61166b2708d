/*
 * pins.c
 *	  Keeps reclaiming away from revisions that a backend is about to read.
 *
 * A snapshot does that for an ordinary read.  A batch cannot take one before its
 * own commit, and then needs the revisions on either side of that.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "shmem/internal.h"

static void
set_pin(uint64 space_id, int64 revision)
{
	Process *process = my_process();

	SpinLockAcquire(&process->mutex);
	process->pins_space = space_id;
	process->pinned = revision;
	SpinLockRelease(&process->mutex);
}

/* Keep every head that is read from now on readable, until history_unpin(). */
void
history_pin(Space *space)
{
	set_pin(space->id, atomic_revision(&space->head));
}

/* It has the form of an exit callback, for PG_ENSURE_ERROR_CLEANUP. */
void
history_unpin(int code, Datum arg)
{
	set_pin(0, 0);
}

/* Does anyone need a revision below this floor?  Ask after reading the floor. */
bool
history_is_pinned_below(Space *space, int64 floor)
{
	bool pinned = false;

	for (int i = 0; i < MaxBackends && !pinned; i++)
	{
		Process *process = &shared->processes[i];

		SpinLockAcquire(&process->mutex);
		pinned = process->pins_space == space->id && process->pinned < floor;
		SpinLockRelease(&process->mutex);
	}
	return pinned;
}
