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

/* Walks the records of both kinds, in either direction. */
typedef struct CommitScan
{
	StoreScan small;
	StoreScan listed;
	int64 low_ticket; /* both exclusive */
	int64 high_ticket;
	Commit next_small; /* revision zero if there is none */
	bool at_large;	   /* that is only how far the scan has come */
	Commit next_listed;
} CommitScan;

void
row_set_commit(Row *row, int first_column, const Commit *commit)
{
	row_set_int(row, first_column + COMMIT_PREVIOUS, commit->previous);
	row_set_int(row, first_column + COMMIT_SETTLED, commit->settled);
	row_set_int(row, first_column + COMMIT_SUPERSEDED, commit->superseded);
	row_set(row, first_column + COMMIT_TIME, Int64GetDatum(commit->time));
}

static Commit
read_commit(StoreScan *scan, int first_column, int64 revision)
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

static void
seek_small(CommitScan *commits)
{
	scan_reset(&commits->small);
	scan_where_int(&commits->small, 0, BTGreaterStrategyNumber, commits->low_ticket);
	if (commits->high_ticket != NEVER)
		scan_where_int(&commits->small, 0, BTLessStrategyNumber, commits->high_ticket);
}

static Commit
step_small(CommitScan *commits)
{
	StoreScan *scan = &commits->small;

	commits->at_large = false;
	while (scan_next_entry(scan))
	{
		int64 ticket = scan_entry_int(scan, 0);

		if (ticket_is_large(ticket))
		{
			*(ScanDirectionIsForward(scan->direction) ? &commits->low_ticket
													  : &commits->high_ticket) = ticket;
			seek_small(commits);
			commits->at_large = true;
			return (Commit){.revision = ticket / 2};
		}
		if (scan_fetch(scan) && !scan_is_null(scan, HISTORY_COMMIT + COMMIT_TIME))
			return read_commit(scan, HISTORY_COMMIT, ticket / 2);
	}
	return (Commit){0};
}

static Commit
step_listed(CommitScan *commits)
{
	StoreScan *scan = &commits->listed;

	if (!scan_next(scan))
		return (Commit){0};
	return read_commit(scan, COMMITS_COMMIT, scan_int(scan, COMMITS_REVISION));
}

static void
commits_begin(CommitScan *commits, Snapshot snapshot, int64 after, int64 up_to,
			  ScanDirection direction)
{
	scan_begin(&commits->small, HISTORY_BY_TICKET, AccessShareLock, snapshot);
	commits->small.direction = direction;
	scan_read_entries(&commits->small);
	commits->low_ticket = SMALL_TICKET(after);
	commits->high_ticket = up_to == NEVER ? NEVER : SMALL_TICKET(up_to) + 1;
	seek_small(commits);
	commits->next_small = step_small(commits);

	scan_begin(&commits->listed, COMMITS_BY_REVISION, AccessShareLock, snapshot);
	commits->listed.direction = direction;
	scan_where_int(&commits->listed, 0, BTGreaterStrategyNumber, after);
	scan_where_int(&commits->listed, 0, BTLessEqualStrategyNumber, up_to);
	commits->next_listed = step_listed(commits);
}

static bool
small_comes_first(CommitScan *commits)
{
	int64 small = commits->next_small.revision;
	int64 listed = commits->next_listed.revision;

	if (small == 0 || listed == 0)
		return small != 0;
	return (small < listed) == ScanDirectionIsForward(commits->small.direction);
}

/* The record that comes next, with revision zero at the end. */
static Commit *
commits_peek(CommitScan *commits)
{
	/* The rows of large transactions are skipped only as they are reached. */
	while (commits->at_large && small_comes_first(commits))
		commits->next_small = step_small(commits);
	return small_comes_first(commits) ? &commits->next_small : &commits->next_listed;
}

static void
commits_step(CommitScan *commits)
{
	Commit *taken = commits_peek(commits);

	*taken = taken == &commits->next_small ? step_small(commits) : step_listed(commits);
}

static void
commits_end(CommitScan *commits)
{
	scan_end(&commits->small);
	scan_end(&commits->listed);
}

/* The first or last commit above "after", up to and including "up_to". */
bool
commit_find(Snapshot snapshot, int64 after, int64 up_to, ScanDirection direction,
			Commit *commit)
{
	CommitScan commits;

	commits_begin(&commits, snapshot, after, up_to, direction);
	*commit = *commits_peek(&commits);
	commits_end(&commits);
	return commit->revision != 0;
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
	CommitScan commits;
	Commit *next;

	if (newest.previous <= safe)
		return newest.revision;

	safe = Max(safe, floor_read(snapshot).revision);
	safe = Max(safe, progress_read(snapshot).settled);
	commits_begin(&commits, snapshot, safe, up_to, ForwardScanDirection);
	while ((next = commits_peek(&commits))->revision != 0 && next->previous <= safe)
	{
		safe = next->revision;
		commits_step(&commits);
	}
	commits_end(&commits);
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
