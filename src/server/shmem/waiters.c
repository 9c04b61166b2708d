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

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "shmem/internal.h"

/* The prefix that some keys share, as the hash of each of its own prefixes. */
typedef struct Stem
{
	int size;
	uint32 hashes[BOUND_BYTES + 1];
} Stem;

static bool listed = false;

static int
common_size(const text *a, const text *b)
{
	int most = Min(Min(text_size(a), text_size(b)), BOUND_BYTES);
	int size = 0;

	while (size < most && VARDATA_ANY(a)[size] == VARDATA_ANY(b)[size])
		size++;
	return size;
}

static void
stem_set(Stem *stem, const text *key, int size)
{
	stem->size = size;
	stem->hashes[0] = 0;
	for (int i = 0; i < size; i++)
		stem->hashes[i + 1] = hash_combine(stem->hashes[i], (uint8) VARDATA_ANY(key)[i]);
}

/* The range of the prefix "ab" ends at "ac": its keys share more than its ends do. */
static int
range_stem_size(const text *low, const text *high)
{
	int size = common_size(low, high);

	if (size < Min(text_size(low), BOUND_BYTES) && text_size(high) == size + 1 &&
		(uint8) VARDATA_ANY(high)[size] == (uint8) VARDATA_ANY(low)[size] + 1)
		size++;
	return size;
}

/* This rules out most sleepers, and spares a look at their slots. */
static bool
stems_agree(const Sleeper *sleeper, const EventSet *set, const Stem *stem)
{
	if (sleeper->stem_size > stem->size)
		return set->count > 1;
	return sleeper->stem_hash == stem->hashes[sleeper->stem_size];
}

static bool
events_touch(const EventSet *set, Slot *slot)
{
	KeyRange range = {&slot->low.value, slot->has_high ? &slot->high.value : NULL};
	int64 low = 0;
	int64 high = set->count;

	if (!range_touches(&range, set->first_key, set->last_key))
		return false;
	if (set->events == NULL)
		return true;

	while (low < high)
	{
		int64 middle = low + (high - low) / 2;

		if (key_compare(set->events[middle].key, range.low) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return !range_ends_by(&range, set->events[low].key);
}

/*
 * Tell the sleepers of a commit, unless "revision" is zero, and wake those
 * that the head has reached.  Without a set, anything may have changed.
 */
void
sleepers_notice(Space *space, int64 revision, const EventSet *set)
{
	Sleeper *end = shared->sleepers + shared->sleeper_count;
	int64 head = atomic_revision(&space->head);
	bool has_news = revision != 0 && (!set || set->count > 0);
	Stem stem;

	if (shared->sleeper_count == 0)
		return;
	if (has_news && set)
		stem_set(&stem, set->first_key, common_size(set->first_key, set->last_key));

	for (Sleeper *sleeper = shared->sleepers; sleeper < end; sleeper++)
	{
		Slot *slot = sleeper->slot;

		if (has_news && sleeper->has_range &&
			(!set || (stems_agree(sleeper, set, &stem) && events_touch(set, slot))) &&
			slot->space_id == space->id)
		{
			sleeper->wake_at = Min(sleeper->wake_at, set ? revision : 1);
			slot->last_match = Max(slot->last_match, revision);
		}
		if (sleeper->wake_at <= head && !sleeper->woken && slot->space_id == space->id)
		{
			sleeper->woken = true;
			wake_later(slot->proc);
		}
	}
}

/* The bounds are cut so that the range can only grow. */
static void
set_range(Slot *slot, Sleeper *sleeper, const KeyRange *range)
{
	text *high = range->high;
	Stem stem;

	if (text_size(high) > BOUND_BYTES)
		high = range_of_prefix(cstring_to_text_with_len(VARDATA_ANY(high), BOUND_BYTES))
				   .high;
	text_set(&slot->low.value, range->low, BOUND_BYTES);
	if (high)
		text_set(&slot->high.value, high, BOUND_BYTES);
	slot->has_high = high != NULL;

	stem_set(&stem, range->low,
			 range->high ? range_stem_size(range->low, range->high) : 0);
	sleeper->has_range = true;
	sleeper->stem_size = stem.size;
	sleeper->stem_hash = stem.hashes[stem.size];
}

/* Leaves the main lock held.  The result lasts until that is released. */
static Sleeper *
lock_and_join(Slot *slot, Space *space, const KeyRange *range)
{
	/* Of the commits that have already ended, none has looked at this range. */
	Sleeper joining = {.slot = slot, .wake_at = 0};

	if (range && !listed)
		set_range(slot, &joining, range);

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (!listed)
	{
		listed = true;
		slot->space_id = space->id;
		slot->last_match = atomic_revision(&space->committed);
		slot->sleeper = &shared->sleepers[shared->sleeper_count++];
		*slot->sleeper = joining;
	}
	slot->sleeper->woken = false;
	return slot->sleeper;
}

/* The last sleeper fills the gap. */
static void
leave(int code, Datum arg)
{
	Sleeper *gap;

	if (!listed)
		return;
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	gap = my_slot()->sleeper;
	*gap = shared->sleepers[--shared->sleeper_count];
	gap->slot->sleeper = gap;
	listed = false;
	LWLockRelease(shared->lock);
}

/* Wait for the head to reach a revision.  Returns false at the deadline. */
bool
head_await(Space *space, int64 revision, int64 deadline)
{
	if (atomic_revision(&space->head) >= revision)
		return true;

	leave(0, 0);
	PG_ENSURE_ERROR_CLEANUP(leave, 0);
	{
		lock_and_join(my_slot(), space, NULL)->wake_at = revision;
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
		Sleeper *sleeper = lock_and_join(slot, space, range);
		int64 wake_at =
			slot->last_match <= cursor ? NEVER : Max(sleeper->wake_at, cursor + 1);
		int64 head = atomic_revision(&space->head);

		sleeper->wake_at = wake_at;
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
