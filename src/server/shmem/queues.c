/*
 * queues.c
 *	  The order in which waiting calls get a lock.
 *
 * A place in a queue belongs to a running call, so nothing is left to clean up
 * after a crash.  Only the first in line is woken when the lock's key changes.
 */
#include "postgres.h"

#include "shmem/internal.h"

static bool queued = false;

static Process *
first_in_line(uint64 space_id, const text *name)
{
	dlist_iter iter;

	Assert(LWLockHeldByMe(shared->lock));
	dlist_foreach(iter, &shared->contenders)
	{
		Process *process = dlist_container(Process, waiting, iter.cur);

		if (process->space_id == space_id && key_compare(&process->name.value, name) == 0)
			return process;
	}
	return NULL;
}

static void
wake(Process *process)
{
	if (process && !process->woken)
	{
		process->woken = true;
		wake_later(process->proc);
	}
}

/* The caller must end with queue_leave(), also on an error. */
void
queue_join(Space *space, const text *name, int64 lease)
{
	Process *process = my_process();

	Assert(!queued);
	text_set(&process->name.value, name, MAX_KEY_BYTES);
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	process->space_id = space->id;
	process->queue_lease = lease;
	process->woken = false;
	dlist_push_tail(&shared->contenders, &process->waiting);
	queued = true;
	LWLockRelease(shared->lock);
}

/* Is nobody ahead of this backend, whether it is in the queue or not? */
bool
queue_is_my_turn(Space *space, const text *name)
{
	Process *first;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	first = first_in_line(space->id, name);
	if (queued)
		my_process()->woken = false;
	LWLockRelease(shared->lock);
	return first == NULL || first == my_process();
}

/*
 * Sleep until woken, or until the deadline.  The attempt before may have waited
 * for something else, and so used up the latch.
 */
void
queue_sleep(int64 deadline)
{
	if (!my_process()->woken)
		sleep_until(deadline, WAIT_LOCK);
}

/*
 * "acquired" says that this backend has committed the lock, so that the next
 * in line can sleep on, unless the key has changed again since.
 */
void
queue_leave(int code, Datum acquired)
{
	Process *process = my_process();
	bool was_first;

	if (!queued)
		return;
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	was_first = first_in_line(process->space_id, &process->name.value) == process;
	dlist_delete(&process->waiting);
	queued = false;
	if (was_first && (process->woken || !DatumGetBool(acquired)))
		wake(first_in_line(process->space_id, &process->name.value));
	unlock_and_wake();
}

static bool
may_release(const EventSet *set, const text *name)
{
	if (set->count == 0 || key_compare(name, set->first_key) < 0 ||
		key_compare(name, set->last_key) > 0)
		return false;
	if (set->events == NULL)
		return true;
	for (const Event *event = set->events; event < set->events + set->count; event++)
	{
		if (event->value == NULL && key_compare(event->key, name) == 0)
			return true;
	}
	return false;
}

/* Wake the first in line for each lock that a commit may have released. */
void
queues_notice(Space *space, const EventSet *set)
{
	dlist_iter iter;

	dlist_foreach(iter, &shared->contenders)
	{
		Process *process = dlist_container(Process, waiting, iter.cur);

		if (process->space_id == space->id && may_release(set, &process->name.value))
			wake(first_in_line(space->id, &process->name.value));
	}
}

/* Wake whoever waits with a lease that has ended, wherever they are in line. */
void
queue_wake_lease(Space *space, int64 lease)
{
	dlist_iter iter;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	dlist_foreach(iter, &shared->contenders)
	{
		Process *process = dlist_container(Process, waiting, iter.cur);

		if (process->space_id == space->id && process->queue_lease == lease)
			wake(process);
	}
	unlock_and_wake();
}

/* A LockClaim for each call that waits in this space. */
List *
queue_waiters(Space *space)
{
	List *claims = NIL;
	dlist_iter iter;

	LWLockAcquire(shared->lock, LW_SHARED);
	dlist_foreach(iter, &shared->contenders)
	{
		Process *process = dlist_container(Process, waiting, iter.cur);
		LockClaim *claim;

		if (process->space_id != space->id)
			continue;
		claim = palloc(sizeof(LockClaim));
		*claim = (LockClaim){.name = text_copy(&process->name.value),
							 .lease = process->queue_lease,
							 .pid = process->proc->pid,
							 .position = list_length(claims) + 1};
		claims = lappend(claims, claim);
	}
	LWLockRelease(shared->lock);
	return claims;
}
