/*
 * workers.c
 *	  What backends, workers and the launcher tell each other.
 *
 * A space's "due" is the one request for work.  Anyone may lower it.  The
 * worker takes it at the start of a round, so a request that arrives during
 * the round is not lost, and the launcher honours it while there is no worker.
 * A request that does not lower it wakes nobody, so whoever lowers it must.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "shmem/internal.h"

/* A worker is launched this long before it is due, to be there on time. */
#define LAUNCH_LEAD MILLISECONDS(20)

/* Workers that keep failing are launched ever more rarely. */
#define FIRST_RELAUNCH_DELAY MILLISECONDS(50)
#define MAX_RELAUNCH_DOUBLINGS 9

/* As worker_request().  The caller holds the main lock, and then unlock_and_wake()s. */
void
worker_request_locked(Space *space, int64 at)
{
	if (at < space->due)
	{
		space->due = at;
		wake_later(space->worker ? space->worker : shared->launcher);
	}
}

/* Ask for a round of the worker's jobs at this time, or before.  Cannot fail. */
void
worker_request(Space *space, int64 at)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	worker_request_locked(space, at);
	unlock_and_wake();
}

/* Ask for a worker now, whatever the phase of the space. */
void
worker_want(Space *space)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (space->phase == SPACE_RESTORING)
		space->phase = SPACE_COLD;
	space->wanted = true;
	space->due = Min(space->due, clock_now());
	wake_later(space->worker ? space->worker : shared->launcher);
	unlock_and_wake();
}

/* Have a database's worker read its settings anew; of all, if none is given. */
void
worker_restart(Oid database)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	for_each_space(space)
	{
		if (space->id != 0 && (space->database == database || !OidIsValid(database)))
		{
			space->restart = true; /* a worker may be starting with the old ones */
			worker_request_locked(space, clock_now());
		}
	}
	unlock_and_wake();
}

/* A role that may have had leases has been dropped.  Cannot fail. */
void
workers_note_dropped_role(void)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	shared->dropped_roles++;
	for_each_space(space)
		worker_request_locked(space, clock_now());
	unlock_and_wake();
}

/* How often that has happened. */
uint32
workers_count_dropped_roles(void)
{
	return shared->dropped_roles;
}

/* Copy what the space's workers have told about themselves. */
void
worker_report(Space *space, WorkerReport *report)
{
	LWLockAcquire(shared->lock, LW_SHARED);
	*report = space->report;
	LWLockRelease(shared->lock);
}

/* Does etcdwatch hold a worker slot, which databases can share? */
bool
workers_available(void)
{
	return shared->launcher != NULL && shared->running_workers > 0;
}

/* Is there no slot at all, or nobody to hand one out? */
bool
workers_starved(void)
{
	return shared->launcher == NULL || shared->starved;
}

/* The caller holds the main lock. */
bool
workers_are_suspended(Oid database)
{
	for (Process *process = shared->processes; process < shared->processes + MaxBackends;
		 process++)
	{
		if (process->suspends == database)
			return true;
	}
	return false;
}

/*
 * Keep workers away from a database until workers_resume().  Returns true once
 * none is left there.
 */
bool
workers_suspend(Oid database)
{
	bool vacant;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	my_process()->suspends = database;
	vacant = !reapers_evict(database);
	for_each_space(space)
	{
		if (space->database == database && space->worker)
		{
			space->restart = true;
			wake_later(space->worker);
			vacant = false;
		}
	}
	unlock_and_wake();
	return vacant;
}

/* Has the signature of an exit callback. */
void
workers_resume(int code, Datum arg)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	my_process()->suspends = InvalidOid;
	wake_later(shared->launcher);
	unlock_and_wake();
}

/* Become the space's worker, unless it has one. */
bool
worker_attach(Space *space)
{
	bool attached;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	attached = space->worker == NULL;
	if (attached)
	{
		space->worker = MyProc;
		space->report.pid = MyProcPid;
		if (workers_are_suspended(space->database))
			space->restart = true;
	}
	LWLockRelease(shared->lock);
	return attached;
}

/* "unfinished" asks for a successor at once. */
void
worker_detach(Space *space, bool unfinished)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	space->worker = NULL;
	space->report.pid = 0;
	space->restart = false;
	space->wake_on_head = true;
	if (unfinished)
	{
		space->due = Min(space->due, clock_now());
		space->wanted |= space->phase == SPACE_COLD;
	}
	wake_later(shared->launcher);
	unlock_and_wake();
}

/* Take the request for work.  Returns false if this worker must leave. */
bool
worker_begin_round(Space *space, uint64 space_id)
{
	TimestampTz now = GetCurrentTimestamp();
	bool stay;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	stay = space->id == space_id && !space->restart;
	space->launches = 0;
	space->not_before = 0;
	if (stay)
	{
		space->due = NEVER;
		space->wanted = false;
		space->report.seen_at = now;
	}
	LWLockRelease(shared->lock);
	return stay;
}

/*
 * Ask for the next round at "next", and with "on_head" also as soon as the head
 * passes "head_seen".  Returns when that round is due.
 */
int64
worker_end_round(Space *space, int64 next, bool on_head, int64 head_seen)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (on_head && atomic_revision(&space->head) > head_seen)
		next = clock_now();
	space->wake_on_head = on_head;
	next = space->due = Min(space->due, next);
	LWLockRelease(shared->lock);
	return next;
}

/* Has anything been asked of the worker since its round ended with this "due"? */
bool
worker_is_requested(Space *space, int64 due)
{
	return space->due < due || space->restart || space->id == 0;
}

/* Does another database wait for this worker's slot? */
bool
worker_should_yield(void)
{
	bool yield;

	if (shared->yields_wanted == 0)
		return false;
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	yield = shared->yields_wanted > 0;
	shared->yields_wanted -= yield;
	LWLockRelease(shared->lock);
	return yield;
}

/* Keep a message for the status view. */
void
worker_record_error(Space *space, const char *message)
{
	int size = pg_mbcliplen(message, (int) strlen(message), ERROR_TEXT_SIZE - 1);
	TimestampTz now = GetCurrentTimestamp();

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	strlcpy(space->report.error, message, size + 1);
	space->report.failed_at = now;
	LWLockRelease(shared->lock);
}

/* Register the launcher, or with NULL, that it has gone. */
void
launcher_attach(PGPROC *launcher)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	shared->launcher = launcher;
	shared->yields_wanted = 0;
	LWLockRelease(shared->lock);
}

static int64
launch_time(Space *space, List *busy_databases)
{
	bool open = space->phase == SPACE_READY && !space->uncommitted;

	if (space->id == 0 || space->worker || space->due == NEVER ||
		!(open || space->wanted) || list_member_oid(busy_databases, space->database) ||
		workers_are_suspended(space->database))
		return NEVER;
	return Max(space->due - LAUNCH_LEAD, space->not_before);
}

/*
 * The space that has waited longest for a worker, or NULL.  Also tells how
 * many are waiting, and when the next of the others will be.
 */
Space *
launcher_choose(List *busy_databases, int *waiting, int64 *next)
{
	int64 now = clock_now();
	Space *chosen = NULL;

	*waiting = 0;
	*next = NEVER;
	LWLockAcquire(shared->lock, LW_SHARED);
	for_each_space(space)
	{
		int64 at = launch_time(space, busy_databases);

		if (at > now)
			*next = Min(*next, at);
		else
		{
			(*waiting)++;
			if (chosen == NULL || space->due < chosen->due)
				chosen = space;
		}
	}
	LWLockRelease(shared->lock);
	return chosen;
}

/* A worker is on its way.  If it does not arrive, the next one is put off. */
void
launcher_launched(Space *space)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (space->uncommitted)
		space->wanted = false; /* its creator only wanted to know that a slot exists */
	else if (space->worker == NULL)
	{
		space->not_before = clock_after(FIRST_RELAUNCH_DELAY << space->launches);
		space->launches = Min(space->launches + 1, MAX_RELAUNCH_DOUBLINGS);
	}
	LWLockRelease(shared->lock);
}

/* "waiting" databases found no slot: as many workers are asked to yield theirs. */
void
launcher_report(int running, int waiting)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	for_each_space(space)
	{
		if (waiting > 0)
			wake_later(space->worker);
		else if (running == 0 && space->worker)
			running = 1; /* an earlier launcher's */
	}
	if (waiting > 0)
		reapers_wake_locked(NULL);
	shared->running_workers = running;
	shared->yields_wanted = waiting;
	shared->starved = running == 0 && waiting > 0;
	unlock_and_wake();
}

/* The settings have changed, and with them what is due. */
void
launcher_request_all(void)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	for_each_space(space)
		worker_request_locked(space, clock_now());
	unlock_and_wake();
}
