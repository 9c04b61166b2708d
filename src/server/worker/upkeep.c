/*
 * upkeep.c
 *	  The worker's care of history: settled marks, retention, and freeing space.
 *
 * None of this needs to be flushed.  After a crash it is simply done again.
 */
#include "postgres.h"

#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "store/aging.h"
#include "worker/holds.h"
#include "worker/worker.h"

/* Under load the next commit carries a mark anyway, so wait this long for one. */
#define SETTLE_DELAY MILLISECONDS(10)

/* History is kept a tenth longer than asked, so that it is compacted in steps. */
#define RETENTION_SLACK(retention) Min((retention) / 10, SECONDS(60))
#define COMPACTION_INTERVAL MILLISECONDS(100)

#define RESERVE_INTERVAL SECONDS(1)

#define RECLAIM_BATCH_ROWS 1000

/* Nobody tells the worker of an ack, nor that a hold has reached its limit. */
#define HOLD_POLL SECONDS(1)

/*
 * While it keeps up with compaction, reclaiming rests this many times as long
 * as it works.
 */
#define RECLAIM_REST 4

static void
write_mark(Space *space, void *settled)
{
	Progress progress = progress_read(NULL);

	setting_for_transaction("synchronous_commit", "off");
	progress.settled = *(int64 *) settled;
	progress_write(&progress);
}

/* Tell standbys, and the next epoch, that a hole among the revisions was an abort. */
int64
settle_job(Space *space)
{
	static int64 due = NEVER;
	int64 settled = head_mark_needed(space);

	if (settled == 0)
		return due = NEVER;
	if (due == NEVER)
		due = clock_after(SETTLE_DELAY);
	if (clock_now() < due)
		return due;

	worker_run(space, write_mark, &settled);
	head_mark_recorded(space, settled);
	return due = NEVER;
}

/* What may stay: commits from this time on, and those that superseded the last bytes. */
typedef struct Limits
{
	TimestampTz time;
	int64 superseded;
} Limits;

/* What retention_job() knows, so that most rounds need no transaction. */
static struct
{
	int64 floor;
	int64 floor_superseded;
	TimestampTz oldest_time; /* of the first commit above the floor; zero if unknown */
	int64 not_before;
} known = {.floor = -1};

/*
 * The lowest floor that meets the limits.  Times and running totals only grow
 * with the revision, so this is a binary search.  No time before "earliest" is true.
 */
static int64
find_floor(const Limits *limits, Commit low, int64 high, TimestampTz earliest)
{
	while (low.revision < high)
	{
		int64 middle = high - (high - low.revision) / 2;
		Commit probe;

		if (commit_find(NULL, middle - 1, high, ForwardScanDirection, &probe) &&
			(commit_made_by(NULL, &probe, earliest) < limits->time ||
			 commit_as_of(NULL, probe.revision - 1).superseded < limits->superseded))
			low = probe;
		else
			high = middle - 1;
	}
	return low.revision;
}

static Limits
current_limits(Space *space)
{
	return (Limits){
		retention_seconds > 0 ? GetCurrentTimestamp() - SECONDS(retention_seconds) : 0,
		max_history_size_kb > 0
			? atomic_revision(&space->superseded) - (int64) max_history_size_kb * 1024
			: 0,
	};
}

static void
apply_retention(Space *space, void *arg)
{
	int64 head = atomic_revision(&space->head);
	Limits limits = current_limits(space);
	Commit floor = floor_read(NULL);
	int64 wanted = floor.revision;
	Commit oldest;
	bool any = commit_find(NULL, floor.revision, head, ForwardScanDirection, &oldest);
	TimestampTz oldest_time = any ? commit_made_by(NULL, &oldest, floor.time) : 0;
	const char *reason =
		floor.superseded < limits.superseded ? "max_history_size" : "retention";

	if (any && (oldest_time < limits.time || floor.superseded < limits.superseded))
		wanted = find_floor(&limits, floor, head, oldest_time);
	if (wanted > floor.revision && floor_lock(false) && floor_write(wanted, reason))
	{
		setting_for_transaction("synchronous_commit", "off");
		intent_add((Intent){.kind = INTENT_COMPACT, .space = space, .floor = wanted});
	}

	known.floor = floor.revision;
	known.floor_superseded = floor.superseded;
	known.oldest_time = oldest_time;
}

/* When history next has to be looked at. */
static int64
retention_due(Space *space)
{
	int64 floor = atomic_revision(&space->floor);
	int64 retention = SECONDS(retention_seconds);
	TimestampTz now = GetCurrentTimestamp();

	if (atomic_revision(&space->head) <= floor)
		return NEVER;
	if (floor != known.floor || known.oldest_time == 0 || known.oldest_time > now ||
		known.floor_superseded < current_limits(space).superseded)
		return known.not_before;
	if (retention == 0)
		return NEVER;
	return Max(known.not_before, clock_after(known.oldest_time + retention +
											 RETENTION_SLACK(retention) - now));
}

int64
retention_job(Space *space)
{
	int64 due = retention_due(space);

	if (due > clock_now())
		return due;
	known.not_before = clock_after(COMPACTION_INTERVAL);
	worker_run(space, apply_retention, NULL);
	injection_point("retention-checked");
	return retention_due(space);
}

static void
reserve(Space *space, void *arg)
{
	setting_for_transaction("synchronous_commit", "off");
	reserve_room_to_reclaim();
}

/* History grows only with commits, and those bring a round about anyway. */
int64
reserve_job(Space *space)
{
	static int64 not_before = 0;

	if (clock_now() >= not_before && worker_run_unless_locked(space, reserve, NULL))
		not_before = clock_after(RESERVE_INTERVAL);
	return NEVER;
}

typedef struct Reclaiming
{
	int64 floor;
	int64 up_to;
	bool done; /* up to there */
} Reclaiming;

static void
reclaim(Space *space, void *arg)
{
	Reclaiming *batch = arg;

	setting_for_transaction("synchronous_commit", "off");
	batch->floor = atomic_revision(&space->floor);
	batch->up_to = history_is_pinned_below(space, batch->floor)
					   ? NO_RECLAIMING
					   : holds_limit(space, GetActiveSnapshot(), batch->floor);
	batch->done =
		batch->up_to != NO_RECLAIMING && reclaim_batch(GetActiveSnapshot(), batch->floor,
													   batch->up_to, RECLAIM_BATCH_ROWS);
	injection_point("reclaim-batch");
}

int64
reclaim_job(Space *space)
{
	static int64 finished = 0; /* all up to this floor is reclaimed */
	static int64 aim = 0;	   /* the floor when this stretch of work began */
	static int64 not_before = 0;
	int64 floor = atomic_revision(&space->floor);
	int64 start = clock_now();
	Reclaiming batch;

	if (floor <= finished)
		return NEVER;
	if (start < not_before)
		return not_before;
	if (aim <= finished)
		aim = floor;

	worker_run(space, reclaim, &batch);
	if (batch.up_to == NO_RECLAIMING)
		return not_before = clock_after(HOLD_POLL);
	if (batch.done && batch.up_to == batch.floor)
		finished = batch.floor;
	return not_before =
			   clock_after(floor > aim ? 0 : RECLAIM_REST * (clock_now() - start));
}
