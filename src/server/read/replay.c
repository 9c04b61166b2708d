/*
 * replay.c
 *	  Waits on a standby for more WAL to be replayed, without holding that up.
 *
 * Before replay removes a row version, it waits for the end of every transaction
 * whose snapshot might still see that version, in whichever table.  A long poll
 * is such a transaction, and it in turn waits for replay.  So a poll gives up
 * its statement's snapshot while it sleeps.  Where it cannot, or where replay
 * caught it awake, it ends as soon as replay waits.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/snapmgr.h"

#include "read/internal.h"

#define FIRST_REPLAY_POLL MILLISECONDS(1)
#define LAST_REPLAY_POLL MILLISECONDS(20)
#define REPLAY_STUCK_AFTER MILLISECONDS(30)

/* How far replay had come when the last read began. */
static XLogRecPtr replayed = InvalidXLogRecPtr;

/* The start of the last transaction that gave the executor a TOAST pointer. */
static TimestampTz lent_toast_in = 0;

/* Call this before taking the snapshot of a read. */
void
replay_note_position(void)
{
	replayed = GetXLogReplayRecPtr(NULL);
}

/* Call this for a result that points into TOAST, where only the snapshot keeps it. */
void
replay_keep_snapshot(void)
{
	lent_toast_in = GetCurrentTransactionStartTimestamp();
}

/*
 * The running query, if it could as well go on with a newer snapshot: it scans
 * no table, and nothing but its own executor uses the snapshot, which is then
 * pushed once, and registered by the query and by the executor's state.
 */
static QueryDesc *
query_without_tables(void)
{
	QueryDesc *query = ActivePortal ? ActivePortal->queryDesc : NULL;
	ListCell *cell;

	if (query == NULL || query->estate == NULL || IsolationUsesXactSnapshot() ||
		CurrentResourceOwner != ActivePortal->resowner || !ActiveSnapshotSet() ||
		query->snapshot != GetActiveSnapshot() || query->snapshot->active_count != 1 ||
		query->snapshot->regd_count != 2 ||
		lent_toast_in == GetCurrentTransactionStartTimestamp())
		return NULL;

	foreach(cell, query->plannedstmt->rtable)
	{
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_RELATION)
			return NULL;
	}
	return query;
}

/* An error may follow: a portal that has failed is not run, nor ended, any more. */
static void
drop_snapshot(QueryDesc *query)
{
	InvalidateCatalogSnapshot();
	UnregisterSnapshot(query->estate->es_snapshot);
	UnregisterSnapshot(query->snapshot);
	query->snapshot = query->estate->es_snapshot = InvalidSnapshot;
	PopActiveSnapshot();
}

static void
take_new_snapshot(QueryDesc *query)
{
	query->snapshot = RegisterSnapshot(GetTransactionSnapshot());
	query->estate->es_snapshot = RegisterSnapshot(query->snapshot);
	PushActiveSnapshot(query->snapshot);
}

/*
 * True once for each record at which replay waits for snapshots.  If it still
 * waits in the next call, it is for somebody else's.
 */
static bool
replay_may_wait_for_us(void)
{
	static XLogRecPtr reported = InvalidXLogRecPtr;
	XLogRecPtr record = GetCurrentReplayRecPtr(NULL);

	for (int i = 0; i < NUM_AUXILIARY_PROCS && record != reported; i++)
	{
		volatile PGPROC *auxiliary = &ProcGlobal->allProcs[MaxBackends + i];

		if (auxiliary->wait_event_info == WAIT_EVENT_RECOVERY_CONFLICT_SNAPSHOT)
		{
			reported = record;
			return true;
		}
	}
	return false;
}

/* Replay tells nobody of its progress. */
static bool
poll_replay(int64 deadline)
{
	int64 start = clock_now();
	int64 last_idle = start;

	do
	{
		int64 now = clock_now();
		int64 pause = Min(Max((now - start) / 16, FIRST_REPLAY_POLL), LAST_REPLAY_POLL);

		if (GetCurrentReplayRecPtr(NULL) == replayed)
			last_idle = now;
		if (replay_may_wait_for_us() || now - last_idle > REPLAY_STUCK_AFTER)
			return false;
		sleep_until(Min(deadline, now + pause), WAIT_EVENTS);
	} while (GetXLogReplayRecPtr(NULL) == replayed && RecoveryInProgress() &&
			 clock_now() < deadline);
	return true;
}

/*
 * Sleep, outside any read, until more is replayed than the last read saw.
 * Returns false if replay is stuck within a record.  It may be waiting for this
 * transaction, so the caller had better end.
 */
bool
replay_await(int64 deadline)
{
	QueryDesc *query = query_without_tables();
	bool moving;

	if (query)
		drop_snapshot(query);
	moving = poll_replay(deadline);
	if (query)
		take_new_snapshot(query);
	return moving;
}
