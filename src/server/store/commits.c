/*
 * commits.c
 *	  Commit records, and how much of history they show to be complete.
 *
 * A small transaction carries its record in its first history row, which saves
 * it a row and an index entry.  Others have theirs in the commits table.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "store/relations.h"

#define KNOWN_TICKETS 1024

typedef struct KnownTicket
{
	Oid extension;
	int64 ticket;
	int64 revision;
} KnownTicket;

/* Put a record into a row, from a column on. */
void
row_set_commit(Row *row, int first_column, const Commit *commit)
{
	row_set_int(row, first_column + COMMIT_PREVIOUS, commit->previous);
	row_set_int(row, first_column + COMMIT_SETTLED, commit->settled);
	row_set_int(row, first_column + COMMIT_SUPERSEDED, commit->superseded);
	row_set(row, first_column + COMMIT_TIME, Int64GetDatum(commit->time));
}

/* Read the record that begins at a column of the current row. */
Commit
commit_read(StoreScan *scan, int first_column, int64 revision)
{
	return (Commit){
		.revision = revision,
		.previous = scan_int(scan, first_column + COMMIT_PREVIOUS),
		.settled = scan_int(scan, first_column + COMMIT_SETTLED),
		.superseded = scan_int(scan, first_column + COMMIT_SUPERSEDED),
		.time = scan_int(scan, first_column + COMMIT_TIME),
	};
}

/* Record a large transaction or, with no ticket, a revision without events. */
void
commit_write(const Commit *commit, int64 ticket, int64 rows)
{
	Row row = {0};

	row_set_int(&row, COMMITS_REVISION, commit->revision);
	row_set_int(&row, COMMITS_TICKET, ticket);
	row_set_int(&row, COMMITS_ROWS_LEFT, rows);
	row_set_commit(&row, COMMITS_COMMIT, commit);
	row_insert(COMMITS, &row);
}

/* The revision of a row's ticket.  That never changes, so it is remembered. */
int64
ticket_revision(Snapshot snapshot, int64 ticket)
{
	static KnownTicket known[KNOWN_TICKETS];
	KnownTicket *entry;
	StoreScan scan;

	if (!ticket_is_large(ticket))
		return ticket / 2;
	entry = &known[murmurhash32((uint32) ticket) % KNOWN_TICKETS];
	if (entry->ticket == ticket && entry->extension == store_extension())
		return entry->revision;

	scan_begin(&scan, COMMITS_BY_TICKET, AccessShareLock, snapshot);
	scan_where_int(&scan, 0, BTEqualStrategyNumber, ticket);
	if (!scan_next(&scan))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("history has no commit for ticket %lld", (long long) ticket)));
	*entry = (KnownTicket){store_extension(), ticket, scan_int(&scan, COMMITS_REVISION)};
	scan_end(&scan);
	return entry->revision;
}

/* The first or last commit above "after", up to and including "up_to"; or all zero. */
bool
commit_find(Snapshot snapshot, int64 after, int64 up_to, ScanDirection direction,
			Commit *commit)
{
	RevisionScan revisions;
	bool found;

	*commit = (Commit){0};

	revisions_open(&revisions, snapshot, AccessShareLock);
	revisions.direction = direction;
	revisions_seek(&revisions, after, up_to);
	found = revisions_next_commit(&revisions, commit);
	revisions_close(&revisions);
	return found;
}

/*
 * The newest commit at or below a revision that is not compacted.  The floor
 * stands in for the commits up to itself.  All zero if there is none.
 */
Commit
commit_as_of(Snapshot snapshot, int64 revision)
{
	Commit floor = floor_read(snapshot);
	Commit commit;

	if (commit_find(snapshot, floor.revision, revision, BackwardScanDirection, &commit))
		return commit;
	return floor;
}

/*
 * The highest revision below which the snapshot can be missing nothing, going
 * by the commits up to "up_to".
 *
 * Commits reach the WAL out of order, so a hole may be an abort or a commit
 * that is late or lost.  But nothing is missing up to a settled mark, nor
 * between a commit and its "previous".
 */
int64
commits_safe_point(Snapshot snapshot, int64 up_to)
{
	Commit newest = commit_as_of(snapshot, up_to);
	int64 safe = newest.settled;
	RevisionScan revisions;
	Commit next;

	if (newest.previous <= safe)
		return newest.revision;

	safe = Max(safe, floor_read(snapshot).revision);
	safe = Max(safe, progress_read(snapshot).settled);
	revisions_open(&revisions, snapshot, AccessShareLock);
	revisions_seek(&revisions, safe, up_to);
	while (revisions_next_commit(&revisions, &next) && next.previous <= safe)
		safe = next.revision;
	revisions_close(&revisions);
	return safe;
}

/* A large transaction's record stays for as long as one of its rows needs it. */
void
commits_release_rows(int64 ticket, int64 rows)
{
	StoreScan scan;

	scan_begin(&scan, COMMITS_BY_TICKET, RowExclusiveLock, NULL);
	scan_where_int(&scan, 0, BTEqualStrategyNumber, ticket);
	if (scan_next(&scan))
	{
		Row row = scan_row(&scan);
		int64 left = scan_int(&scan, COMMITS_ROWS_LEFT) - rows;

		row_set_int(&row, COMMITS_ROWS_LEFT, left);
		if (left > 0)
			scan_update(&scan, &row);
		else
			scan_delete(&scan);
	}
	scan_end(&scan);
}

/* Delete the records without rows, above "after" and up to the floor. */
void
commits_forget(int64 after, int64 floor)
{
	StoreScan scan;

	scan_begin(&scan, COMMITS_BY_REVISION, RowExclusiveLock, NULL);
	scan_where_int(&scan, 0, BTGreaterStrategyNumber, after);
	scan_where_int(&scan, 0, BTLessEqualStrategyNumber, floor);
	while (scan_next(&scan))
	{
		if (scan_is_null(&scan, COMMITS_TICKET))
			scan_delete(&scan);
	}
	scan_end(&scan);
}
