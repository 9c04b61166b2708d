/*
 * current.c
 *	  Chooses the head that a read is made at, and judges cursors against it.
 *
 * The order is head, snapshot, floor.  The snapshot then holds all up to the
 * head, and lacks only reclaimed rows that lie below the floor.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "read/internal.h"

/* To etcd's clients this is the empty store, so no jump spans it. */
#define FIRST_REVISION 1

static void
take_snapshot(ReadPoint *point)
{
	PushActiveSnapshot(GetLatestSnapshot());
	point->snapshot = GetActiveSnapshot();
}

static void
begin_on_standby(ReadPoint *point)
{
	replay_note_position();
	take_snapshot(point);
	point->head = commits_safe_point(point->snapshot, LATEST);
	point->floor = floor_read(point->snapshot).revision;
	point->epoch = LATEST;
}

/*
 * Wait until the head covers what has been committed, up to "wanted" at most,
 * or until the deadline.  End with read_end().
 */
void
read_begin(ReadPoint *point, int64 wanted, int64 deadline)
{
	Space *space = space_current();

	*point = (ReadPoint){.space = space, .standby = RecoveryInProgress()};
	if (point->standby)
	{
		begin_on_standby(point);
		return;
	}

	space_make_ready(space);
	wanted = Min(wanted, atomic_revision(&space->committed));
	point->behind = !head_await(space, wanted, deadline);
	for (;;)
	{
		point->head = atomic_revision(&space->head);
		point->epoch = atomic_revision(&space->epoch);
		take_snapshot(point);
		point->floor = atomic_revision(&space->floor);
		if (point->floor <= point->head)
			break;
		read_end(point);
	}
}

/* Pop the point's snapshot.  Its numbers stay usable. */
void
read_end(ReadPoint *point)
{
	PopActiveSnapshot();
	point->snapshot = NULL;
}

/* Raise WL002 for a revision above the point's head. */
void
read_check_not_future(const ReadPoint *point, int64 revision)
{
	if (revision > point->head)
		ereport(ERROR,
				(errcode(ERRCODE_FUTURE_REVISION),
				 errmsg("revision %lld is in the future", (long long) revision),
				 errdetail("This server is at revision %lld.", (long long) point->head),
				 errhint("Try again, or use another server.")));
}

/* The revision itself, unless it lies in a jump: then the top of that. */
int64
read_first_not_lost(const ReadPoint *point, int64 revision)
{
	Jump jump;

	if (revision >= point->epoch)
		return revision;
	jump = jump_after(point->snapshot, revision);
	return revision > Max(jump.safe_point, FIRST_REVISION) ? jump.top : revision;
}

/* Raise unless "revision" is a valid cursor, with history from "oldest_needed" on. */
void
read_check_usable(const ReadPoint *point, int64 revision, int64 oldest_needed)
{
	bool compacted = oldest_needed < point->floor;
	int64 usable;

	read_check_not_future(point, revision);
	usable = read_first_not_lost(point, compacted ? point->floor : revision);
	if (compacted || usable != revision)
		ereport(
			ERROR,
			(errcode_revision_gone(),
			 compacted ? errmsg("revision %lld has been compacted", (long long) revision)
					   : errmsg("revision %lld may belong to history that was lost",
								(long long) revision),
			 errdetail("The oldest usable revision is %lld.", (long long) usable),
			 errhint("Load the keys again, and watch from the revision of that load.")));
}

/* Are the events of this revision all there, although it may be the floor? */
static bool
has_events_of(const ReadPoint *point, int64 revision)
{
	return revision > point->floor ||
		   (revision == point->floor && floor_spares(point->snapshot, revision));
}

/*
 * The cursor from which a watch gives the events of revision "start" first.
 * Raises if there is none.  The top of a jump has no events, and the number
 * before it is no cursor.
 */
int64
read_cursor_before(const ReadPoint *point, int64 start)
{
	if (start <= point->epoch && start >= point->floor && start <= point->head &&
		jump_after(point->snapshot, start - 1).top == start)
		return start;
	if (start == point->floor && has_events_of(point, start))
		read_check_usable(point, start, start);
	else
		read_check_usable(point, start - 1, start - 1);
	return start - 1;
}

/* The lowest revision from this one on at which a read works and a watch can start. */
int64
read_oldest_revision(const ReadPoint *point, int64 revision)
{
	revision = Max(revision, point->floor);
	return read_first_not_lost(point, revision + !has_events_of(point, revision));
}

/* As rights_to_read(), for each range of a set. */
ReadRights
read_rights(const KeySet *keys, int64 since)
{
	ReadRights all = {.until = LATEST};

	for (int i = 0; i < keys->count; i++)
	{
		ReadRights rights = rights_to_read(&keys->ranges[i], since);

		CHECK_FOR_INTERRUPTS();
		rights.check_each |= all.check_each;
		rights.until = Min(rights.until, all.until);
		all = rights;
	}
	return all;
}

/* Under REPEATABLE READ, a revision that the transaction's snapshot wholly contains. */
int64
read_current_revision(void)
{
	ReadPoint point;

	read_begin(&point, LATEST, NEVER);
	read_end(&point);

	/* The transaction that created the extension has all of its history. */
	if (IsolationUsesXactSnapshot() && !point.space->uncommitted)
		return Min(point.head, commits_safe_point(GetTransactionSnapshot(), LATEST));
	return point.head;
}
