/*
 * head.c
 *	  Numbers revisions, and moves the head past those that have ended.
 *
 * Only revisions in flight are listed, so the state stays small however many
 * commits pile up behind a stalled one.  A revision that ends hands the
 * highest commit that it knows of to the one in flight before it or, if there
 * is none, to the head:
 *
 *		in flight 7, 8, 9		head 6
 *		9 commits				8 notes 9
 *		8 aborts				7 notes 9
 *		7 commits				head 9
 *
 * A batch takes a block of consecutive revisions.  The block is in flight as one
 * entry, under its last revision, so the head passes all of it or none.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shmem/internal.h"

/* Commits past the last settled mark at which a standby would scan too much. */
#define MAX_UNRECORDED 256

/* This backend's revisions in flight. */
static struct
{
	Space *space;
	const EventSet *sets;
	int count;
	int64 settled;
	StringInfoData records;
	uint64 log_position;
} mine;

static void
raise_to(pg_atomic_uint64 *field, int64 revision)
{
	if (revision > atomic_revision(field))
	{
		pg_write_barrier();
		pg_atomic_write_u64(field, revision);
	}
}

/* A number that is no revision: a ticket, a token, a lease id or an epoch. */
int64
head_draw(Space *space, int64 at_least)
{
	int64 number;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	number = space->counter = Max(space->counter + 1, at_least);
	LWLockRelease(shared->lock);
	return number;
}

/* Is no revision in flight? */
bool
head_is_quiet(Space *space)
{
	bool quiet;

	LWLockAcquire(shared->lock, LW_SHARED);
	quiet = dlist_is_empty(&space->in_flight);
	LWLockRelease(shared->lock);
	return quiet;
}

/* When the oldest revision in flight was numbered; zero if there is none. */
TimestampTz
head_held_since(Space *space)
{
	TimestampTz since = 0;

	LWLockAcquire(shared->lock, LW_SHARED);
	if (!dlist_is_empty(&space->in_flight))
		since = dlist_head_element(Process, in_flight, &space->in_flight)->numbered_at;
	LWLockRelease(shared->lock);
	return since;
}

/* Open the space at a stored epoch, unless a restore has come in between. */
bool
head_begin_epoch(Space *space, uint32 restores, const Commit *epoch, int64 floor,
				 bool uncommitted)
{
	bool current;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	current = space->restores == restores;
	if (current)
	{
		raise_to(&space->epoch, epoch->revision);
		raise_to(&space->outdated, epoch->revision);
		raise_to(&space->floor, floor);
		raise_to(&space->committed, epoch->revision);
		raise_to(&space->head, epoch->revision);
		pg_atomic_write_u64(&space->superseded, epoch->superseded);
		space->last_time = epoch->time;
		space->recorded = epoch->revision;
		space->announced = epoch->previous == 0 ? epoch->revision : 0;
		space->announced_partly = false;
		space->uncommitted = uncommitted;
		log_restart(space, epoch->revision);
		sleepers_notice(space, epoch->revision, NULL);
		pg_write_barrier();
		space->phase = SPACE_READY;
	}
	unlock_and_wake();
	return current;
}

static int64
last_not_void(Space *space)
{
	Process *last;

	if (dlist_is_empty(&space->in_flight))
		return atomic_revision(&space->head);
	last = dlist_tail_element(Process, in_flight, &space->in_flight);
	return Max(last->revision, last->committed_behind);
}

/* The last revision that was given out, whatever has become of it. */
int64
head_last_numbered(Space *space)
{
	int64 revision;

	LWLockAcquire(shared->lock, LW_SHARED);
	revision = space->logged;
	LWLockRelease(shared->lock);
	return revision;
}

/* Is any revision up to this one still in flight? */
bool
head_is_in_flight(Space *space, int64 up_to)
{
	bool any;

	LWLockAcquire(shared->lock, LW_SHARED);
	any = !dlist_is_empty(&space->in_flight) &&
		  dlist_head_element(Process, in_flight, &space->in_flight)->first_revision <=
			  up_to;
	LWLockRelease(shared->lock);
	return any;
}

static void
take_off(Space *space, TimestampTz now, Commit *commits)
{
	Process *process = my_process();
	Commit commit = {.previous = last_not_void(space),
					 .settled = atomic_revision(&space->head),
					 .superseded = atomic_revision(&space->superseded),
					 .time = commit_time_after(space->last_time, now)};

	Assert(commit.settled <= commit.previous && commit.previous <= space->counter);
	for (int i = 0; i < mine.count; i++)
	{
		commit.revision = ++space->counter;
		commit.superseded += mine.sets[i].superseded;
		commits[i] = commit;
	}
	space->last_time = commit.time;
	pg_atomic_write_u64(&space->superseded, commit.superseded);

	process->first_revision = commits->revision;
	process->revision = commit.revision;
	process->numbered_at = now;
	process->committed_behind = 0;
	dlist_push_tail(&space->in_flight, &process->in_flight);

	mine.space = space;
	mine.settled = commit.settled;
	mine.log_position = log_append(space, commits->revision, &mine.records);
	if (mine.sets->events == NULL && mine.sets->count > 0)
		raise_to(&space->outdated, commit.revision);
}

/*
 * Take the next revisions, one for each set, and mark them in flight; unless the
 * result says why not.  "sets" must last until head_finish(), and only a lone one
 * may be large.  "check" may be NULL.
 *
 * The events enter the log now, which keeps it in order of revisions and
 * leaves nothing that could fail for after the commit.  Readers stop at the
 * head, so they do not see them yet.
 */
Numbering
head_number(Space *space, const EventSet *sets, int count, RangeCheck *check,
			bool heed_barrier, Commit *commits)
{
	TimestampTz now = GetCurrentTimestamp();
	Numbering result = NUMBERED;

	Assert(mine.space == NULL && count > 0);
	mine.sets = sets;
	mine.count = count;
	log_build_records(&mine.records, sets, count);
	if (check && !log_check_early(space, check))
		result = NUMBERING_OVERTAKEN;
	else
	{
		LWLockAcquire(shared->lock, LW_EXCLUSIVE);
		if (space->phase != SPACE_READY)
			result = NUMBERING_NEEDS_EPOCH;
		else if (heed_barrier && barrier_stops(space, sets, count))
			result = NUMBERING_HELD_OFF;
		else if (check && !log_check(space, check))
			result = NUMBERING_OVERTAKEN;
		else
			take_off(space, now, commits);
		LWLockRelease(shared->lock);
	}

	if (result != NUMBERED)
		pfree(mine.records.data);
	return result;
}

static void
note_commit(Space *space, const Process *process)
{
	raise_to(&space->committed, process->revision);
	space->recorded = Max(space->recorded, mine.settled);
	pg_atomic_write_u64(&space->commits,
						pg_atomic_read_u64(&space->commits) + mine.count);
	for (int i = 0; i < mine.count; i++)
		queues_notice(space, &mine.sets[i]);
}

static void
note_abort(Space *space, const Process *process)
{
	log_void(mine.log_position, &mine.records);
	if (space->logged > process->revision)
		space->voided = Max(space->voided, process->revision);
	for (int i = 0; space->logged == process->revision && i < mine.count; i++)
		pg_atomic_fetch_sub_u64(&space->superseded, mine.sets[i].superseded);
}

/* End this backend's revisions, if it has any.  Cannot fail. */
void
head_finish(bool committed)
{
	Space *space = mine.space;
	Process *process;
	int64 highest;

	if (space == NULL)
		return;
	mine.space = NULL;
	process = my_process();
	for (int i = 0; !committed && mine.sets->events && i < mine.count; i++)
		key_cache_withdraw(space, process->first_revision + i, &mine.sets[i]);

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	Assert(atomic_revision(&space->head) < process->first_revision);
	highest = Max(process->committed_behind, committed ? process->revision : 0);
	if (committed)
		note_commit(space, process);
	else
		note_abort(space, process);

	if (dlist_has_prev(&space->in_flight, &process->in_flight))
	{
		Process *before = dlist_container(Process, in_flight, process->in_flight.prev);

		before->committed_behind = Max(before->committed_behind, highest);
	}
	else if (highest != 0)
		raise_to(&space->head, highest);
	dlist_delete(&process->in_flight);

	/* Watchers are woken first: the worker's NOTIFY would compete with them. */
	for (int i = 0; committed && i < mine.count; i++)
		sleepers_notice(space, process->first_revision + i, &mine.sets[i]);
	if (!committed)
		sleepers_notice(space, 0, NULL);
	if (space->wake_on_head && atomic_revision(&space->head) == highest)
	{
		space->wake_on_head = false;
		worker_request_locked(space, clock_now());
	}
	unlock_and_wake();
}

/* Publish a compaction that has committed, and have the worker reclaim. */
void
head_raise_floor(Space *space, int64 floor)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	raise_to(&space->floor, floor);
	worker_request_locked(space, clock_now());
	unlock_and_wake();
}

/* The head, if the store cannot cheaply tell that it is settled; else zero. */
int64
head_mark_needed(Space *space)
{
	int64 head;
	bool needed;

	LWLockAcquire(shared->lock, LW_SHARED);
	head = atomic_revision(&space->head);
	needed = (space->recorded < space->voided && space->voided < head) ||
			 head - space->recorded > MAX_UNRECORDED;
	LWLockRelease(shared->lock);
	return needed ? head : 0;
}

/* Tell that a settled mark has been stored. */
void
head_mark_recorded(Space *space, int64 settled)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	space->recorded = Max(space->recorded, settled);
	LWLockRelease(shared->lock);
}
