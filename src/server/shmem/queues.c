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

static Slot *
first_in_line(uint64 space_id, const text *name)
{
	dlist_iter iter;

	dlist_foreach(iter, &shared->contenders)
	{
		Slot *slot = dlist_container(Slot, waiting, iter.cur);

		if (slot->space_id == space_id && key_compare(&slot->name.value, name) == 0)
			return slot;
	}
	return NULL;
}

static void
wake(Slot *slot)
{
	if (slot && !slot->woken)
	{
		slot->woken = true;
		wake_later(slot->proc);
	}
}

/* The caller must end with queue_leave(), also on an error. */
void
queue_join(Space *space, const text *name, int64 lease)
{
	Slot *slot = my_slot();

	text_set(&slot->name.value, name, MAX_KEY_BYTES);
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	slot->space_id = space->id;
	slot->queue_lease = lease;
	slot->woken = false;
	dlist_push_tail(&shared->contenders, &slot->waiting);
	queued = true;
	LWLockRelease(shared->lock);
}

/* Is nobody ahead of this backend, whether it is in the queue or not? */
bool
queue_is_my_turn(Space *space, const text *name)
{
	Slot *first;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	first = first_in_line(space->id, name);
	if (queued)
		my_slot()->woken = false;
	LWLockRelease(shared->lock);
	return first == NULL || first == my_slot();
}

/* The attempt before may have waited for something else, and so used up the latch. */
void
queue_sleep(int64 deadline)
{
	if (!my_slot()->woken)
		sleep_until(deadline, WAIT_LOCK);
}

/*
 * "acquired" says that this backend has committed the lock, so that the next
 * in line can sleep on, unless the key has changed again since.
 */
void
queue_leave(int code, Datum acquired)
{
	Slot *slot = my_slot();
	bool was_first;

	if (!queued)
		return;
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	was_first = first_in_line(slot->space_id, &slot->name.value) == slot;
	dlist_delete(&slot->waiting);
	queued = false;
	if (was_first && (slot->woken || !DatumGetBool(acquired)))
		wake(first_in_line(slot->space_id, &slot->name.value));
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

void
queues_notice(Space *space, const EventSet *set)
{
	dlist_iter iter;

	dlist_foreach(iter, &shared->contenders)
	{
		Slot *slot = dlist_container(Slot, waiting, iter.cur);

		if (slot->space_id == space->id && may_release(set, &slot->name.value))
			wake(first_in_line(space->id, &slot->name.value));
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
		Slot *slot = dlist_container(Slot, waiting, iter.cur);

		if (slot->space_id == space->id && slot->queue_lease == lease)
			wake(slot);
	}
	unlock_and_wake();
}
