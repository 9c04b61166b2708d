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
#include "storage/procarray.h"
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

/* This rules out most sleepers, and spares a look at their processes. */
static bool
stems_agree(const Sleeper *sleeper, const EventSet *set, const Stem *stem)
{
	if (sleeper->stem_size > stem->size)
		return set->count > 1;
	return sleeper->stem_hash == stem->hashes[sleeper->stem_size];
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
		Process *process = sleeper->process;

		if (has_news && sleeper->has_range &&
			(!set || (stems_agree(sleeper, set, &stem) &&
					  bounds_touched_by(&process->bounds, set))) &&
			process->space_id == space->id)
		{
			sleeper->wake_at = Min(sleeper->wake_at, set ? revision : 1);
			process->last_match = Max(process->last_match, revision);
		}
		if (sleeper->wake_at <= head && !sleeper->woken && process->space_id == space->id)
		{
			sleeper->woken = true;
			wake_later(process->proc);
		}
	}
}

static void
set_range(Process *process, Sleeper *sleeper, const KeyRange *range)
{
	Stem stem;

	bounds_set(&process->bounds, range);
	stem_set(&stem, range->low,
			 range->high ? range_stem_size(range->low, range->high) : 0);
	sleeper->has_range = true;
	sleeper->stem_size = stem.size;
	sleeper->stem_hash = stem.hashes[stem.size];
}

/* Leaves the main lock held.  The result lasts until that is released. */
static Sleeper *
lock_and_join(Process *process, Space *space, const KeyRange *range)
{
	/* Of the commits that have already ended, none has looked at this range. */
	Sleeper joining = {.process = process, .wake_at = 0};

	if (range && !listed)
		set_range(process, &joining, range);

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (!listed)
	{
		listed = true;
		process->space_id = space->id;
		process->last_match = atomic_revision(&space->committed);
		process->sleeper = &shared->sleepers[shared->sleeper_count++];
		*process->sleeper = joining;
	}
	process->sleeper->woken = false;
	return process->sleeper;
}

/* The last sleeper fills the gap. */
static void
leave(int code, Datum arg)
{
	Sleeper *gap;

	if (!listed)
		return;
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	gap = my_process()->sleeper;
	*gap = shared->sleepers[--shared->sleeper_count];
	gap->process->sleeper = gap;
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
		lock_and_join(my_process(), space, NULL)->wake_at = revision;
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
	Process *process = my_process();

	for (;;)
	{
		Sleeper *sleeper = lock_and_join(process, space, range);
		int64 wake_at =
			process->last_match <= cursor ? NEVER : Max(sleeper->wake_at, cursor + 1);
		int64 head = atomic_revision(&space->head);

		sleeper->wake_at = wake_at;
		LWLockRelease(shared->lock);

		if (head >= wake_at || clock_now() >= deadline || process->hurried)
			return Min(head, wake_at - 1);

		injection_point("watch-sleep");
		sleep_until(deadline, WAIT_EVENTS);
	}
}

/* Show a call in the watchers view, until waiter_end(). */
void
watcher_begin(Space *space, const text *prefix, int64 after_revision)
{
	Process *process = my_process();
	WatcherInfo info = {MyProcPid, GetUserId(), after_revision, GetCurrentTimestamp(),
						NULL};

	/* Nobody reads the name while watches_space is zero. */
	text_set(&process->name.value, prefix, MAX_KEY_BYTES);
	SpinLockAcquire(&process->mutex);
	process->watch = info;
	process->watches_space = space->id;
	SpinLockRelease(&process->mutex);

	/* An update sets this and then takes our mutex, so one of us sees the other. */
	if (space->hurry_until != 0 && clock_now() < space->hurry_until)
		(void) watcher_hurry(MyProcPid);
}

/* Undo watcher_begin() and watcher_sleep(), whichever were called. */
void
waiter_end(int code, Datum arg)
{
	Process *process = my_process();

	SpinLockAcquire(&process->mutex);
	process->watches_space = 0;
	SpinLockRelease(&process->mutex);
	leave(code, arg);
}

/* Has watcher_hurry() been called for this process since the last time? */
bool
watcher_take_hurry(void)
{
	Process *process = my_process();
	bool hurried;

	SpinLockAcquire(&process->mutex);
	hurried = process->hurried;
	process->hurried = false;
	SpinLockRelease(&process->mutex);
	return hurried;
}

/* Returns false if this database has no such session of one of the caller's roles. */
bool
watcher_hurry(int pid)
{
	PGPROC *proc = BackendPidGetProc(pid);
	Process *process;

	if (proc == NULL || proc->databaseId != MyDatabaseId || !OidIsValid(proc->roleId) ||
		!(proc->roleId == GetAuthenticatedUserId() ||
		  has_privs_of_role(GetUserId(), proc->roleId)))
		return false;

	process = &shared->processes[proc - ProcGlobal->allProcs];
	SpinLockAcquire(&process->mutex);
	process->hurried = true;
	SpinLockRelease(&process->mutex);
	SetLatch(&proc->procLatch);
	return true;
}

/* A WatcherInfo for each call of watch() in the space. */
List *
watchers_list(Space *space)
{
	List *watchers = NIL;

	for (Process *process = shared->processes; process < shared->processes + MaxBackends;
		 process++)
	{
		SHARED_TEXT(MAX_KEY_BYTES) prefix;
		WatcherInfo seen = {0};

		SpinLockAcquire(&process->mutex);
		if (process->watches_space == space->id)
		{
			seen = process->watch;
			text_set(&prefix.value, &process->name.value, MAX_KEY_BYTES);
		}
		SpinLockRelease(&process->mutex);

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
