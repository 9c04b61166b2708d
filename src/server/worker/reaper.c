/*
 * reaper.c
 *	  A process that ends expired leases which have table rows or many keys, and
 *	  brings large tables' keys up to date.
 *
 * That can take long, and it runs users' triggers.  So it happens apart from the
 * database's worker, in processes that the launcher starts as lanes need them.
 * All that a successor needs is in the lanes, so a reaper can be terminated at
 * any time.  That is also the only way to stop a trigger which catches cancels.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "worker/worker.h"

/* A reaper leaves after this long with nothing to do. */
#define IDLE_LIMIT SECONDS(10)

/* An attempt that is out of time is cancelled at each tick, and then terminated. */
#define TICK_MS 10
#define MAX_CANCELS 3

static Space *my_space = NULL;
static TimeoutId ticker;
static volatile sig_atomic_t ticks_left;

static void
tick(void)
{
	if (reaper_is_cut_short())
		ticks_left = Min(ticks_left, 1);
	if (--ticks_left <= 0)
		kill(MyProcPid, ticks_left > -MAX_CANCELS ? SIGINT : SIGTERM);
}

/*
 * Raise a cancel once this time has passed, or the slot is needed.  The limit
 * must be lifted before the commit, whose wait for a standby a cancel would end.
 */
void
reaper_set_limit(int64 duration)
{
	reaper_show_attempt(clock_now());
	ticks_left = (int) Min(duration / MILLISECONDS(TICK_MS), PG_INT32_MAX);
	enable_timeout_every(
		ticker, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TICK_MS), TICK_MS);
}

/* Call this also on an error. */
void
reaper_lift_limit(void)
{
	disable_timeout(ticker, false);
	QueryCancelPending = false;
	reaper_show_attempt(NEVER);
}

static void
detach(int code, Datum arg)
{
	/* A FATAL leaves the limit in force, and no tick may outlive our PGPROC. */
	disable_all_timeouts(false);
	if (my_space)
		reaper_detach(my_space);
}

static void
serve(Space *space)
{
	MemoryContext per_turn =
		AllocSetContextCreate(TopMemoryContext, "etcdwatch turn", ALLOCSET_DEFAULT_SIZES);
	Turn *turn = MemoryContextAlloc(TopMemoryContext, sizeof(Turn));
	int64 slice_end = clock_after(TIME_SLICE);
	int64 idle_end = clock_after(IDLE_LIMIT);

	while (reaper_may_stay(space))
	{
		bool worked;
		int64 next;
		int64 backlog;

		worker_handle_signals();
		MemoryContextSwitchTo(per_turn);
		next = lane_take(space, turn);
		if (turn->count > 0)
		{
			reaper_begin_turn(space);
			turn_run(space, turn);
		}
		worked = turn->count > 0 || backlog_run(space);
		if (worked)
		{
			MemoryContextReset(per_turn);
			idle_end = clock_after(IDLE_LIMIT);
			if (clock_now() > slice_end && worker_should_yield())
				return;
			continue;
		}

		backlog = backlogs_due(space);
		next = Min(next, backlog);
		(void) pgstat_report_stat(next == NEVER);
		if (clock_now() >= idle_end || worker_should_yield())
			return;
		sleep_until(Min(next, idle_end), WAIT_WORK);
	}
}

/* The entry point of the process. */
void
etcdwatch_reaper_main(Datum database)
{
	Space *space = NULL;

	worker_connect(DatumGetObjectId(database), detach);
	pqsignal(SIGINT, StatementCancelHandler);
	ticker = RegisterTimeout(USER_TIMEOUT, tick);

	StartTransactionCommand();
	if (OidIsValid(store_try_pin()))
		space = space_find(store_extension());
	CommitTransactionCommand();

	SetConfigOption("lock_timeout", "100ms", PGC_SUSET, PGC_S_OVERRIDE);
	if (space)
	{
		reaper_attach(space);
		my_space = space;
		serve(space);
	}
	proc_exit(0);
}
