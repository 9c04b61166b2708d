/*
 * reapers.c
 *	  What reapers, workers and the launcher tell each other.
 *
 * An idle reaper looks at the lanes when it is woken.  The launcher starts
 * another if a lane stays without one all the same.
 */
#include "postgres.h"

#include "shmem/internal.h"

/* A lane waits this long for the reapers that its database has. */
#define PATIENCE MILLISECONDS(20)

/* Reapers that keep failing are launched ever more rarely. */
#define FIRST_RELAUNCH_DELAY MILLISECONDS(50)
#define MAX_RELAUNCH_DOUBLINGS 7

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared here */
#define for_each_reaper(process)                                                         \
	for (Process *process = shared->reapers; process != NULL;                            \
		 process = process->reaper.next)
/* NOLINTEND(bugprone-macro-parentheses) */

static bool attached = false;

/* Become one of the space's reapers.  reaper_detach() must follow. */
void
reaper_attach(Space *space)
{
	Process *process = my_process();

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	process->reaper = (Reaper){.next = shared->reapers,
							   .space_id = space->id,
							   .database = space->database,
							   .attempt_began = NEVER};
	shared->reapers = process;
	attached = true;
	LWLockRelease(shared->lock);
}

/* Is this process a reaper? */
bool
reaper_is_attached(void)
{
	return attached;
}

/* Cannot fail. */
void
reaper_detach(Space *space)
{
	Process **link = &shared->reapers;

	lanes_abandon(space);
	backlogs_put_back(space, 0, 0);
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	while (*link != my_process())
		link = &(*link)->reaper.next;
	*link = my_process()->reaper.next;
	reapers_wake_locked(space);
	wake_later(shared->launcher);
	unlock_and_wake();
}

/* Returns false if this reaper must leave. */
bool
reaper_may_stay(Space *space)
{
	bool stay;

	LWLockAcquire(shared->lock, LW_SHARED);
	stay = space->id == my_process()->reaper.space_id && space->phase == SPACE_READY &&
		   !workers_are_suspended(space->database);
	LWLockRelease(shared->lock);
	return stay;
}

/* Show that a turn has begun, so that the launcher attends to the other lanes. */
void
reaper_begin_turn(Space *space)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	space->reaper_launches = 0;
	space->reaper_not_before = Min(space->reaper_not_before, clock_after(PATIENCE));
	wake_later(shared->launcher);
	unlock_and_wake();
}

/* Show since when this reaper has been in an attempt that can be cut short; or NEVER. */
void
reaper_show_attempt(int64 began)
{
	Reaper *reaper = &my_process()->reaper;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	reaper->attempt_began = began;
	reaper->cut_short = false;
	LWLockRelease(shared->lock);
}

/* May be called from a signal handler. */
bool
reaper_is_cut_short(void)
{
	return my_process()->reaper.cut_short;
}

/* The caller holds the main lock.  Without a space, all reapers are woken. */
void
reapers_wake_locked(Space *space)
{
	for_each_reaper(process)
	{
		if (space == NULL || process->reaper.database == space->database)
			wake_later(process->proc);
	}
}

/* Tell whom it concerns that the lanes have new leases. */
void
reapers_wake(Space *space)
{
	LWLockAcquire(shared->lock, LW_SHARED);
	reapers_wake_locked(space);
	wake_later(shared->launcher);
	unlock_and_wake();
}

/* Hurry a database's reapers.  Returns whether it has any.  Needs the main lock. */
bool
reapers_evict(Oid database)
{
	bool any = false;

	for_each_reaper(process)
	{
		if (process->reaper.database == database)
		{
			process->reaper.cut_short = any = true;
			wake_later(process->proc);
		}
	}
	return any;
}

/* Cut short the oldest attempt, if it began before this time. */
void
reapers_preempt(int64 began_before)
{
	Reaper *oldest = NULL;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	for_each_reaper(process)
	{
		if (process->reaper.attempt_began < began_before)
		{
			oldest = &process->reaper;
			began_before = oldest->attempt_began;
		}
	}
	if (oldest)
		oldest->cut_short = true;
	LWLockRelease(shared->lock);
}

/* Fill in whether the demand is for a first reaper, and return when to meet it. */
static int64
launch_time(ReaperDemand *demand)
{
	Space *space = demand->space;
	int64 at = NEVER;

	LWLockAcquire(shared->lock, LW_SHARED);
	demand->first = true;
	for_each_reaper(process) demand->first &= process->reaper.space_id != space->id;
	if (space->id != 0 && !workers_are_suspended(space->database))
		at =
			Max(demand->since + (demand->first ? 0 : PATIENCE), space->reaper_not_before);
	LWLockRelease(shared->lock);
	return at;
}

/* A list of what the spaces need now.  Lowers "next" to when another one will. */
List *
reapers_demanded(int64 *next)
{
	int64 now = clock_now();
	List *demands = NIL;

	for_each_space(space)
	{
		ReaperDemand demand = {.space = space};
		int64 at;

		if (space->id == 0 || space->phase != SPACE_READY)
			continue;
		lanes_waiting(space, &demand.since, &demand.urgent_since);
		at = backlogs_due(space);
		demand.since = Min(demand.since, at);
		at = demand.since == NEVER ? NEVER : launch_time(&demand);
		if (at > now)
			*next = Min(*next, at);
		else
			demands =
				lappend(demands, memcpy(palloc(sizeof(demand)), &demand, sizeof(demand)));
	}
	return demands;
}

/* Returns when the space may get the next one. */
int64
reaper_launched(Space *space)
{
	int64 next;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	next = clock_after(FIRST_RELAUNCH_DELAY << space->reaper_launches);
	space->reaper_not_before = next;
	space->reaper_launches = Min(space->reaper_launches + 1, MAX_RELAUNCH_DOUBLINGS);
	LWLockRelease(shared->lock);
	return next;
}
