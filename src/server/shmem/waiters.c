/*
 * waiters.c
 *	  Backends that wait for the head, or for an event in a range of keys.
 *
 * A sleeper names the revision at which it wants the head to wake it.  For a
 * watcher that is the lowest commit that touched its range, which committers
 * fill in.  Until then the watcher knows, without reading, that nothing below
 * the head concerns it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "shmem/internal.h"

static bool listed = false;

static bool
events_touch(const EventSet *set, const KeyRange *range)
{
	int64 low = 0;
	int64 high = set->count;

	if (set->count == 0 || !range_touches(range, set->first_key, set->last_key))
		return false;
	if (set->events == NULL)
		return true;

	while (low < high)
	{
		int64 middle = low + (high - low) / 2;

		if (key_compare(set->events[middle].key, range->low) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return !range_ends_by(range, set->events[low].key);
}

/*
 * Tell the sleepers of a commit, unless "revision" is zero, and wake those
 * that the head has reached.  Without a set, anything may have changed.
 */
void
sleepers_notice(Space *space, int64 revision, const EventSet *set)
{
	int64 head = atomic_revision(&space->head);
	dlist_iter iter;

	dlist_foreach(iter, &shared->sleepers)
	{
		Slot *slot = dlist_container(Slot, waiting, iter.cur);
		KeyRange range = {&slot->low.value, slot->has_high ? &slot->high.value : NULL};

		if (slot->space_id != space->id)
			continue;
		if (revision != 0 && slot->has_range && (!set || events_touch(set, &range)))
		{
			slot->wake_at = Min(slot->wake_at, set ? revision : 1);
			slot->last_match = Max(slot->last_match, revision);
		}
		if (slot->wake_at <= head && !slot->woken)
		{
			slot->woken = true;
			wake_later(slot->proc);
		}
	}
}

/* The bounds are cut so that the range can only grow. */
static void
set_range(Slot *slot, const KeyRange *range)
{
	text *high = range->high;

	if (text_size(high) > BOUND_BYTES)
		high = range_of_prefix(cstring_to_text_with_len(VARDATA_ANY(high), BOUND_BYTES))
				   .high;
	text_set(&slot->low.value, range->low, BOUND_BYTES);
	if (high)
		text_set(&slot->high.value, high, BOUND_BYTES);
	slot->has_high = high != NULL;
}

/* Leaves the main lock held. */
static void
lock_and_join(Slot *slot, Space *space, const KeyRange *range)
{
	if (range && !listed)
		set_range(slot, range);

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	slot->woken = false;
	if (listed)
		return;
	listed = true;
	dlist_push_tail(&shared->sleepers, &slot->waiting);
	slot->space_id = space->id;
	slot->has_range = range != NULL;

	/* Of the commits that have already ended, none has looked at this range. */
	slot->wake_at = 0;
	slot->last_match = atomic_revision(&space->committed);
}

static void
leave(int code, Datum arg)
{
	if (!listed)
		return;
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	dlist_delete(&my_slot()->waiting);
	listed = false;
	LWLockRelease(shared->lock);
}

/* Wait for the head to reach a revision.  Returns false at the deadline. */
bool
head_await(Space *space, int64 revision, int64 deadline)
{
	Slot *slot = my_slot();

	if (atomic_revision(&space->head) >= revision)
		return true;

	leave(0, 0);
	PG_ENSURE_ERROR_CLEANUP(leave, 0);
	{
		lock_and_join(slot, space, NULL);
		slot->wake_at = revision;
		LWLockRelease(shared->lock);

		while (atomic_revision(&space->head) < revision && clock_now() < deadline)
			sleep_until(deadline, WAIT_HEAD);
	}
	PG_END_ENSURE_ERROR_CLEANUP(leave, 0);
	leave(0, 0);
	return atomic_revision(&space->head) >= revision;
}

/*
 * Sleep until there may be an event in the range above "cursor", or until the
 * deadline.  Returns a cursor, no lower, up to which there is none.  The
 * caller must end with waiter_end(), also on an error.
 */
int64
watcher_sleep(Space *space, const KeyRange *range, int64 cursor, int64 deadline)
{
	Slot *slot = my_slot();

	for (;;)
	{
		int64 head;
		int64 wake_at;

		lock_and_join(slot, space, range);
		wake_at = slot->last_match <= cursor ? NEVER : Max(slot->wake_at, cursor + 1);
		slot->wake_at = wake_at;
		head = atomic_revision(&space->head);
		LWLockRelease(shared->lock);

		if (head >= wake_at || clock_now() >= deadline)
			return Min(head, wake_at - 1);

		injection_point("watch-sleep");
		sleep_until(deadline, WAIT_EVENTS);
	}
}

/* Show a call in the watchers view, until waiter_end(). */
void
watcher_begin(Space *space, const text *prefix, int64 after_revision)
{
	Slot *slot = my_slot();
	WatcherInfo info = {MyProcPid, GetUserId(), after_revision, GetCurrentTimestamp(),
						NULL};

	/* Nobody reads the name while watches_space is zero. */
	text_set(&slot->name.value, prefix, MAX_KEY_BYTES);
	SpinLockAcquire(&slot->mutex);
	slot->watch = info;
	slot->watches_space = space->id;
	SpinLockRelease(&slot->mutex);
}

void
waiter_end(int code, Datum arg)
{
	Slot *slot = my_slot();

	SpinLockAcquire(&slot->mutex);
	slot->watches_space = 0;
	SpinLockRelease(&slot->mutex);
	leave(code, arg);
}

List *
watchers_list(Space *space)
{
	List *watchers = NIL;

	for (Slot *slot = shared->slots; slot < shared->slots + MaxBackends; slot++)
	{
		SHARED_TEXT(MAX_KEY_BYTES) prefix;
		WatcherInfo seen = {0};

		SpinLockAcquire(&slot->mutex);
		if (slot->watches_space == space->id)
		{
			seen = slot->watch;
			text_set(&prefix.value, &slot->name.value, MAX_KEY_BYTES);
		}
		SpinLockRelease(&slot->mutex);

		if (seen.pid != 0)
		{
			WatcherInfo *info = palloc(sizeof(WatcherInfo));

			*info = seen;
			info->prefix = text_copy(&prefix.value);
			watchers = lappend(watchers, info);
		}
	}
	return watchers;
}
