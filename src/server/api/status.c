/*
 * status.c
 *	  The rows of the status and watchers views.
 *
 * Monitoring must work when things are stuck, so nothing here waits for the
 * head, or raises because there is no worker.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/api.h"
#include "store/aging.h"

PG_FUNCTION_INFO_V1(etcdwatch_read_status);
PG_FUNCTION_INFO_V1(etcdwatch_list_watchers);

static void
add_count(ResultSet *result, int64 count)
{
	result_add(result, Int64GetDatum(count), false);
}

static void
add_history(ResultSet *result, Space *space, bool ready)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	int64 superseded = commit_as_of(snapshot, LATEST).superseded;

	add_count(result, ready ? atomic_revision(&space->head)
							: commits_safe_point(snapshot, LATEST));
	add_count(result, floor_read(snapshot).revision);
	add_count(result, Max(0, superseded - progress_read(snapshot).reclaimed_bytes));
	UnregisterSnapshot(snapshot);
}

static void
add_worker(ResultSet *result, Space *space)
{
	WorkerReport report;

	worker_report(space, &report);
	result_add(result, Int32GetDatum(report.pid), report.pid == 0);
	result_add_number(result, report.seen_at);
	result_add_text(result, report.failed_at != 0 ? cstring_to_text(report.error) : NULL);
	result_add_number(result, report.failed_at);
}

/* NULL for a time of zero. */
static void
add_age(ResultSet *result, TimestampTz since)
{
	result_add(result, interval_datum(Max(0, GetCurrentTimestamp() - since)), since == 0);
}

static TimestampTz
oldest_commit_time(void)
{
	Commit floor = floor_read(NULL);
	Commit oldest;

	if (!commit_find(NULL, floor.revision, LATEST, ForwardScanDirection, &oldest))
		return 0;
	return commit_made_by(NULL, &oldest, floor.time);
}

static void
add_activity(ResultSet *result, Space *space)
{
	add_age(result, oldest_commit_time());
	add_age(result, head_held_since(space));
	result_add_text(result, floor_reason(NULL));
	add_count(result, atomic_revision(&space->commits));
	add_count(result, atomic_revision(&space->expiries));
	add_count(result, atomic_revision(&space->revisions_gone));
}

Datum
etcdwatch_read_status(PG_FUNCTION_ARGS)
{
	Space *space = space_current();
	ResultSet result;

	/* A monitor that polls must not open a half-restored database. */
	bool ready = !RecoveryInProgress() && space->phase != SPACE_RESTORING &&
				 space_try_ready(space) == NULL;

	result_begin(&result, fcinfo);
	add_history(&result, space, ready);
	add_count(&result, list_length(watchers_list(space)));
	add_count(&result, ready ? (int64) pg_atomic_read_u32(&space->leases)
							 : list_length(leases_read_all()));
	add_count(&result, ready ? deadlines_count_overdue(space, lease_clock()) : 0);
	add_worker(&result, space);
	add_count(&result, atomic_revision(&space->events_scanned));
	add_count(&result, atomic_revision(&space->events_delivered));
	add_count(&result, atomic_revision(&space->events_from_memory));
	if (store_catalog() != CATALOG_1_0)
		add_activity(&result, space);
	result_send(&result);
	return (Datum) 0;
}

/* A prefix is shown to those who could see the query in pg_stat_activity. */
Datum
etcdwatch_list_watchers(PG_FUNCTION_ARGS)
{
	Space *space = space_current();
	ResultSet result;
	ListCell *cell;

	result_begin(&result, fcinfo);
	foreach(cell, watchers_list(space))
	{
		WatcherInfo *watcher = lfirst(cell);

		if (!may_monitor(watcher->role))
			continue;
		result_add(&result, Int32GetDatum(watcher->pid), false);
		result_add_text(&result, cstring_to_text(key_shown(watcher->prefix)));
		add_count(&result, watcher->after_revision);
		result_add_number(&result, watcher->since);
		result_send(&result);
	}
	return (Datum) 0;
}
