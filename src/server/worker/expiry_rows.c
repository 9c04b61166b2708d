/*
 * expiry_rows.c
 *	  Ends leases that have table rows, without letting one hold up the others.
 *
 * Deleting rows runs users' triggers and meets users' locks, so every attempt
 * has a time limit.  Leases are tried together, and a group that fails is split
 * until those at fault stand alone.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "worker/worker.h"

/* Time limits: of a fresh group, of its parts, and of a lease that has the turn. */
#define GROUP_TIME_MS 250
#define PART_TIME_MS 50
#define FULL_TIME_MS 700

/*
 * Until a lease has failed, a limit is stretched to what its rows need without
 * triggers.
 */
#define ROWS_PER_MS 40
#define ROWS_PER_LEASE 4 /* the cost of the lease itself */

/* A round stops making attempts after this long, to let fresh leases through. */
#define SPLIT_BUDGET MILLISECONDS(500)
#define TURNS_BUDGET MILLISECONDS(20)

/* Halving a small group of slow leases would only repeat their timeouts. */
#define SMALL_GROUP 16

typedef struct Attempt
{
	List *group;
	int time_limit_ms;
} Attempt;

static void
start_timer(int milliseconds)
{
	/* It repeats, since a trigger can catch a cancel. */
	enable_timeout_every(STATEMENT_TIMEOUT,
						 TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds),
						 10);
}

static void
stop_timer(void)
{
	disable_timeout(STATEMENT_TIMEOUT, true);
	CHECK_FOR_INTERRUPTS();
}

static void
end_group(Space *space, void *arg)
{
	Attempt *attempt = arg;
	LeaseTerms *terms = palloc(list_length(attempt->group) * sizeof(LeaseTerms));
	int64 rows = 0;
	int count = 0;
	ListCell *cell;

	foreach(cell, attempt->group)
	{
		Expiring *expiring = lfirst(cell);

		rows += expiring->stripped ? 0 : expiring->rows + ROWS_PER_LEASE;
	}
	setting_for_transaction("lock_timeout",
							list_length(attempt->group) == 1 ? "40ms" : "5ms");
	start_timer((int) Max(attempt->time_limit_ms, rows / ROWS_PER_MS));

	foreach(cell, attempt->group)
	{
		Expiring *expiring = lfirst(cell);

		if (lease_delete(expiring->terms.id, expiring->terms.serial, true) == ROW_FOUND)
			terms[count++] = expiring->terms;
	}
	ending_finish(space, terms, count);
	stop_timer();
	commit_require_flush();
}

static const char *
reason_for(const ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
		return REASON_LOCKED;
	return error->sqlerrcode == ERRCODE_QUERY_CANCELED ? REASON_SLOW : error->message;
}

/* Returns the SQLSTATE of the failure, or zero. */
static int
try_group(Space *space, List *group, int time_limit_ms)
{
	int64 start = clock_now();
	ErrorData *error = worker_try(space, end_group, &(Attempt){group, time_limit_ms});
	Expiring *first = linitial(group);
	ListCell *cell;

	foreach(cell, group)
		((Expiring *) lfirst(cell))->ended = error == NULL;
	if (error && list_length(group) == 1)
	{
		first->spent = clock_now() - start;
		first->error = reason_for(error);
	}
	return error ? error->sqlerrcode : 0;
}

/* The first part is always tried, so that each round settles at least one lease. */
static void
try_and_split(Space *space, List *group, int time_limit_ms, int64 budget_end)
{
	int failure = try_group(space, group, time_limit_ms);
	int count = list_length(group);
	int part =
		failure == ERRCODE_QUERY_CANCELED && count <= SMALL_GROUP ? 1 : (count + 1) / 2;

	if (failure == 0 || count == 1)
		return;
	for (int from = 0; from < count && (from == 0 || clock_now() < budget_end);
		 from += part)
		try_and_split(space, list_truncate(list_copy_tail(group, from), part),
					  PART_TIME_MS, budget_end);
}

/* Delete ever larger portions of a lease's rows, while there is time for another. */
static void
nibble(Space *space, void *arg)
{
	Expiring *expiring = arg;
	List *rows = ending_rows(&expiring->terms, 1);
	int64 end = clock_after(MILLISECONDS(FULL_TIME_MS / 3));
	int portion = 1;

	start_timer(FULL_TIME_MS);
	while (rows != NIL && clock_now() < end)
	{
		List *rest = list_copy_tail(rows, portion);

		/* A row that others of the lease refer to has to wait for a later turn. */
		bool deleted = leased_rows_try_delete(list_truncate(rows, portion)) == NULL;

		expiring->shrank |= deleted;
		portion = deleted ? 2 * portion : 1;
		rows = rest;
	}
	stop_timer();
	intent_add(
		(Intent){.kind = INTENT_STRIP_LEASE, .space = space, .lease = expiring->terms});
}

/* Rows too slow to go all at once go in portions, and so in several revisions. */
static void
take_turn(Space *space, Expiring *expiring)
{
	if (expiring->too_slow && expiring->rows > 1)
	{
		int64 start = clock_now();
		ErrorData *error = worker_try(space, nibble, expiring);

		expiring->shrank &= error == NULL;
		if (error || expiring->shrank)
		{
			expiring->error = error ? reason_for(error) : REASON_SLOW;
			expiring->spent = clock_now() - start;
			return;
		}
	}
	(void) try_group(space, list_make1(expiring), FULL_TIME_MS);
}

/* Fresh leases come first, and last those that have failed before. */
void
expire_with_rows(Space *space, List *batch)
{
	int64 start = clock_now();
	List *untried = NIL;
	List *stripped = NIL;
	ListCell *cell;

	foreach(cell, batch)
	{
		Expiring *expiring = lfirst(cell);

		if (expiring->stripped)
			stripped = lappend(stripped, expiring);
		else if (expiring->rows > 0)
			untried = lappend(untried, expiring);
	}

	if (untried != NIL)
	{
		bool fresh = ((Expiring *) linitial(untried))->due.attempts == 0;
		int first_limit = list_length(untried) == 1 ? FULL_TIME_MS : GROUP_TIME_MS;

		try_and_split(space, untried, fresh ? first_limit : PART_TIME_MS,
					  start + SPLIT_BUDGET);
	}
	foreach(cell, stripped)
	{
		if (clock_now() < start + TURNS_BUDGET)
			take_turn(space, lfirst(cell));
	}
}
