/*
 * epoch.c
 *	  Opens a database's key space: at its first use, and at the first after a
 *	  start, a promotion, a copy or a restore.
 *
 * Any of these may have lost revisions that clients have seen.  So the counter
 * jumps to the clock, which is beyond them all, and the stretch from the safe
 * point to there is recorded as lost.  A clean restart takes the same path,
 * and simply loses nothing.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "change/internal.h"
#include "store/consumers.h"
#include "store/dump.h"

#define POLL_INTERVAL MILLISECONDS(2)
#define PATIENCE_WITHOUT_SLOT SECONDS(3)
#define PATIENCE_WITHOUT_WORKER SECONDS(30)

/* Revisions stay below 2^53, which as microseconds of Unix time is in 2255. */
#define LAST_CREDIBLE_CLOCK ((INT64CONST(1) << 53) - (INT64CONST(1) << 50))

/* A little over two years. */
#define CLOCK_OFFSET_STEP (INT64CONST(1) << 46)

/*
 * Where the counter jumps to: the clock, in microseconds of Unix time.
 *
 * If the clock was once ahead, it is behind the stored revisions.  A jump to
 * just above those would not clear the lost ones.  So the fewest steps that
 * take it past them are added.  Later starts and restored copies arrive at the
 * same number of steps, and so have a common clock again, without storing it.
 */
static int64
jump_target(TimestampTz now, int64 highest, TimestampTz last_commit)
{
	int64 clock = now + (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY;

	if (clock > LAST_CREDIBLE_CLOCK)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("the system clock is too far ahead for etcdwatch"),
						errdetail("It shows %s.", timestamptz_to_str(now)),
						errhint("Set the clock right.")));
	if (clock > highest)
		return clock;

	if (last_commit > now)
		ereport(WARNING,
				(errmsg("the system clock is behind etcdwatch's newest revision"),
				 errdetail("That revision is dated %s. Revisions now run ahead of the "
						   "clock.",
						   timestamptz_to_str(last_commit)),
				 errhint("Check the clock, and take a new backup.")));
	return clock + ((highest - clock) / CLOCK_OFFSET_STEP + 1) * CLOCK_OFFSET_STEP;
}

/*
 * The highest revision that can be trusted.  If the database was used before a
 * dump was wholly loaded, keys have since appeared below the revisions of that
 * use, so those are given up.
 */
static int64
last_trusted(int64 epoch)
{
	Progress progress = progress_read(NULL);
	int64 first_epoch = progress.first_epoch;

	if (!restore_take_marks() && first_epoch != 0)
		return LATEST;
	restore_begin_epoch(epoch);
	progress_write(&(Progress){.first_epoch = first_epoch != 0 ? first_epoch : epoch});
	if (first_epoch == 0)
		return LATEST;
	epochs_forget_from(first_epoch);
	return first_epoch - 1;
}

/* Write the epoch.  Nobody may learn its revision before that is flushed. */
EpochStart
epoch_record(Space *space)
{
	EpochStart start = {.restores = space->restores};
	TimestampTz now = GetCurrentTimestamp();
	Commit newest;
	int64 highest;
	int64 trusted;
	bool merged;
	ListCell *cell;

	while (!head_is_quiet(space))
		sleep_until(clock_after(POLL_INTERVAL), WAIT_HEAD);

	PushActiveSnapshot(GetLatestSnapshot());
	newest = commit_as_of(GetActiveSnapshot(), LATEST);
	start.floor = floor_read(GetActiveSnapshot()).revision;
	start.leases = leases_read_all();

	highest = Max(newest.revision, space->counter);
	foreach(cell, start.leases)
		highest = Max(highest, ((StoredLease *) lfirst(cell))->terms.serial);

	start.commit.revision = head_draw(space, jump_target(now, highest, newest.time));
	merged = restore_finish_merge();
	trusted = last_trusted(start.commit.revision);
	start.commit.previous = commits_safe_point(NULL, trusted);
	start.commit.settled = start.commit.revision;
	start.commit.superseded =
		Max(newest.superseded, commit_as_of(NULL, trusted).superseded);
	start.commit.time = commit_time_after(newest.time, now);
	epoch_write(&start.commit, start.commit.previous);
	if (merged || trusted != LATEST)
		consumers_lose_from(merged ? 0 : trusted + 1);
	if (merged)
	{
		(void) floor_lock(true);
		(void) floor_write(start.commit.revision, "restore");
		start.floor = start.commit.revision;
	}
	PopActiveSnapshot();

	injection_point("epoch-written");
	return start;
}

/* Each holder gets up to a minute to come back, and no more than it had beyond that. */
static int64
time_left_after_restart(const StoredLease *lease, TimestampTz now)
{
	int64 stored = lease->expires_by != 0 ? lease->expires_by - now : 0;

	return lease->ended ? 0 : Min(lease->terms.ttl, Max(stored, MAX_VOLATILE_TTL));
}

/* Returns false if a restore has come in between. */
bool
epoch_open(Space *space, const EpochStart *start, bool uncommitted)
{
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	foreach(cell, start->leases)
	{
		StoredLease *lease = lfirst(cell);
		int64 deadline = lease_clock() + time_left_after_restart(lease, now);
		Deadline *entry;

		CHECK_FOR_INTERRUPTS();
		HOLD_INTERRUPTS();
		entry = deadline_reserve(space, &lease->terms, deadline, true);
		deadline_start(space, entry, &lease->terms, deadline);
		RESUME_INTERRUPTS();
	}
	return head_begin_epoch(space, start->restores, &start->commit, start->floor,
							uncommitted);
}

/* A writer may hold the very table that the worker has to reconcile. */
static bool
is_ready(Space *space)
{
	return space->phase == SPACE_READY &&
		   (likely(!space->reconciling) || space->worker == MyProc || capture_any());
}

static bool
has_worker_slot(Space *space)
{
	return space->worker != NULL || workers_available() || !space->wanted;
}

/* Ask for a worker and wait for "done".  Returns NULL, or what is in the way. */
static const char *
await_worker(Space *space, bool (*done)(Space *space))
{
	int64 last_slot = clock_now();
	int64 last_worker = last_slot;
	WorkerReport before;
	WorkerReport report;

	worker_report(space, &before);
	worker_want(space);
	while (!done(space))
	{
		int64 now = clock_now();

		worker_report(space, &report);
		if (report.failed_at != before.failed_at)
			return psprintf("it failed with \"%s\"", report.error);
		if (report.pid != 0)
			last_worker = now;
		if (report.pid != 0 || !workers_starved())
			last_slot = now;
		if (now - last_slot > PATIENCE_WITHOUT_SLOT)
			return "all of max_worker_processes are in use";
		if (now - last_worker > PATIENCE_WITHOUT_WORKER)
			return "none has connected to this database";

		if (space->phase == SPACE_RESTORING)
			worker_want(space);
		sleep_until(now + POLL_INTERVAL, WAIT_WORKER);
	}
	pg_read_barrier();
	return NULL;
}

static void
report_no_worker(const char *problem)
{
	if (problem)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("could not get an etcdwatch background worker: %s", problem),
				 errhint("Increase max_worker_processes, or see the server log.")));
}

/* On a primary: see to it that an epoch has begun.  Returns NULL, or why none has. */
const char *
space_try_ready(Space *space)
{
	EpochStart start;

	if (likely(is_ready(space)))
		return NULL;
	if (space->worker == MyProc || reaper_is_attached())
		return "the database is being restored";
	if (IsUnderPostmaster && !store_is_uncommitted())
		return await_worker(space, is_ready);

	/* No worker can see this extension.  Nor can anyone else, until we commit. */
	intent_add((Intent){.kind = INTENT_FIRST_EPOCH, .space = space});
	start = epoch_record(space);
	(void) epoch_open(space, &start, true);
	return NULL;
}

/* The same, but raises 55000 if no epoch can begin. */
void
space_make_ready(Space *space)
{
	report_no_worker(space_try_ready(space));
}

/* A lease that no worker could expire must not be granted. */
void
space_require_worker(Space *space)
{
	if (space->worker == NULL && !workers_available())
		report_no_worker(await_worker(space, has_worker_slot));
}

/* This database's space, which stays for the rest of the transaction. */
Space *
space_current(void)
{
	shared_require();
	notes_require_open();
	(void) store_try_pin();
	return space_attach(store_require());
}

/* space_current() on a primary, once its epoch has begun.  This may wait for a worker. */
Space *
space_ready(void)
{
	Space *space = space_current();

	space_make_ready(space);
	return space;
}
