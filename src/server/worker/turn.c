/*
 * turn.c
 *	  What a reaper does with a group of leases.
 *
 * It tries to end them all in one transaction, under a time limit.  A group that
 * fails is split, until the leases at fault stand alone.  Such a lease is
 * stripped and tried again later; if it is too slow to go whole, in portions.
 */
#include "postgres.h"

#include "worker/worker.h"

/* Time limits: in a lane where others may be waiting, and in the slow one. */
#define SHORT_LIMIT MILLISECONDS(120)
#define LONG_LIMIT SECONDS(1)

/* A limit is stretched to what the leases need without triggers. */
#define TIME_PER_KEY 50 /* microseconds */

/* A portion takes more rows only for this long. */
#define PORTION_TIME MILLISECONDS(30)

/* Halving a small group of slow leases would only repeat their timeouts. */
#define SMALL_GROUP 16

#define TABLE_LOCK_PAUSE MILLISECONDS(100)
#define LONGEST_REST SECONDS(5)

typedef struct Attempt
{
	Turn *turn;
	void (*work)(Space *space, struct Attempt *attempt);
	bool awaits_table;
	bool shrank; /* a portion has gone, and more is left */

	/* If it has failed. */
	const char *reason;
	Trouble trouble;
} Attempt;

static void
limit_lock_waits(const Turn *turn)
{
	setting_for_transaction("lock_timeout", turn->count == 1 ? "40ms" : "5ms");
}

/* A commit is worth a longer wait than an open transaction. */
static void
await_attachers(const Turn *turn, int64 limit)
{
	setting_for_transaction("lock_timeout", psprintf("%lldus", (long long) limit));
	for (int i = 0; i < turn->count; i++)
		(void) guard_await_attachers(turn->leases[i].terms.id, true);
	limit_lock_waits(turn);
}

static void
end_whole(Space *space, Attempt *attempt)
{
	Turn *turn = attempt->turn;
	LeaseTerms *terms = palloc(turn->count * sizeof(LeaseTerms));
	int64 limit = turn->stage == STAGE_SLOW ? LONG_LIMIT : SHORT_LIMIT;
	int64 keys = 0;
	int count = 0;
	List *rows;

	reaper_set_limit(NEVER);
	await_attachers(turn, limit);
	for (int i = 0; i < turn->count; i++)
	{
		terms[i] = turn->leases[i].terms;
		keys += KEYS_PER_LEASE + list_length(plain_keys_of_lease(terms[i].id, ALL_KEYS));
	}
	rows = ending_rows(terms, turn->count);
	keys += list_length(rows);
	if (rows != NIL)
		reaper_set_limit(Max(limit, keys * TIME_PER_KEY));

	attempt->awaits_table = true;
	leased_rows_lock_tables(rows);
	attempt->awaits_table = false;
	injection_point("reaper-attempt");

	for (int i = 0; i < turn->count; i++)
	{
		if (lease_delete(terms[i].id, terms[i].serial, true) == ROW_FOUND)
			terms[count++] = terms[i];
		else
			intent_end_lease(space, &terms[i]);
	}
	ending_finish(space, terms, count, turn->leases[0].terms.owner);
}

/* Delete some plain keys, or else ever more rows while there is time. */
static void
end_portion(Space *space, Attempt *attempt)
{
	LeaseTerms *terms = &attempt->turn->leases[0].terms;
	int64 end = clock_after(PORTION_TIME);
	int portion = 1;
	StoredLease stored;
	List *rows;

	if (!lease_read(terms->id, &stored) || stored.terms.serial != terms->serial)
		return;
	attempt->shrank =
		expiry_strip(space, terms, stored.ended ? stored.ended : REASON_SLOW, ALL_KEYS);
	rows = attempt->shrank ? NIL : ending_first_rows(terms->id, PORTION_KEYS);
	if (list_length(rows) < 2)
		return;

	reaper_set_limit(LONG_LIMIT);
	while (rows != NIL && (!attempt->shrank || clock_now() < end))
	{
		List *rest = list_copy_tail(rows, portion);

		/* A row that others of the lease refer to has to wait for a later turn. */
		bool deleted =
			leased_rows_try_delete(list_truncate(rows, portion), terms->owner) == NULL;

		attempt->shrank |= deleted;
		portion = deleted ? 2 * portion : 1;
		rows = rest;
	}
}

static void
run_limited(Space *space, void *arg)
{
	Attempt *attempt = arg;

	limit_lock_waits(attempt->turn);
	commit_require_flush();
	PG_TRY();
	{
		attempt->work(space, attempt);
	}
	PG_FINALLY();
	{
		reaper_lift_limit();
	}
	PG_END_TRY();
}

static void
run_attempt(Space *space, Attempt *attempt, void (*work)(Space *space, Attempt *attempt))
{
	ErrorData *error;

	attempt->work = work;
	error = worker_try(space, run_limited, attempt);
	if (error == NULL)
		return;

	attempt->shrank = false;
	attempt->reason = error->message;
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		(error->sqlerrcode == ERRCODE_QUERY_CANCELED && attempt->awaits_table))
	{
		attempt->reason = REASON_LOCKED;
		if (attempt->awaits_table)
			attempt->trouble = TROUBLE_LOCKED;
	}
	else if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
	{
		attempt->reason = REASON_SLOW;
		attempt->trouble = TROUBLE_SLOW;
	}
}

static void
strip(Space *space, void *arg)
{
	Attempt *attempt = arg;

	attempt->shrank =
		expiry_strip(space, &attempt->turn->leases[0].terms, attempt->reason, ALL_KEYS);
}

/* The lease is alone at fault.  Until it has ended, it keeps only what it must. */
static void
set_aside(Space *space, Attempt *attempt, int64 spent)
{
	Turn *turn = attempt->turn;
	DueLease *due = &turn->leases[0];
	ErrorData *error = worker_try(space, strip, attempt);
	int64 pause;

	if (error)
		worker_record_error(space, error->message);
	else
		due_mark_stripped(space, due);

	if (attempt->shrank && error == NULL)
	{
		due->trouble = TROUBLE_SLOW;
		lane_requeue(space, turn, STAGE_SLOW, 1, 0);
		return;
	}

	/* A slow lease that gets nowhere may take a tenth of a reaper's time. */
	pause = Max(expiry_retry_pause(due), Min(10 * spent, LONGEST_REST));
	lane_finish(space, turn);
	due_retry(space, due, lease_clock() + pause);
	worker_request(space, clock_after(pause));
}

static void
handle_failure(Space *space, Attempt *attempt, int64 spent)
{
	Turn *turn = attempt->turn;
	bool slow = attempt->trouble == TROUBLE_SLOW;

	/* Only a lease that has had the long limit to itself is known to be too slow. */
	bool undecided = turn->count > 1 || (slow && turn->stage != STAGE_SLOW);

	for (int i = 0; i < turn->count; i++)
		turn->leases[i].trouble = slow && undecided ? TROUBLE_OTHER : attempt->trouble;

	if (!undecided)
		set_aside(space, attempt, spent);
	else if (turn->count == 1)
		lane_requeue(space, turn, STAGE_SLOW, 1, 0);
	else if (attempt->trouble == TROUBLE_LOCKED && !turn->mixed)
		lane_requeue(space, turn, STAGE_SLOW, MAX_GROUP, clock_after(TABLE_LOCK_PAUSE));
	else
		lane_requeue(space, turn, STAGE_SPLIT,
					 slow && turn->count <= SMALL_GROUP ? 1 : (turn->count + 1) / 2, 0);
}

/* Make one attempt at the leases of a turn, and end that turn. */
void
turn_run(Space *space, Turn *turn)
{
	Attempt attempt = {.turn = turn};
	int64 start = clock_now();

	if (turn->abandoned)
		attempt = (Attempt){.turn = turn, .reason = REASON_SLOW, .trouble = TROUBLE_SLOW};
	else if (turn->count == 1 && turn->leases[0].trouble == TROUBLE_SLOW)
		run_attempt(space, &attempt, end_portion);
	if (attempt.reason == NULL && !attempt.shrank)
		run_attempt(space, &attempt, end_whole);

	if (attempt.reason)
		handle_failure(space, &attempt,
					   turn->abandoned ? LONG_LIMIT : clock_now() - start);
	else if (attempt.shrank)
		lane_requeue(space, turn, STAGE_SLOW, 1, 0);
	else
		lane_finish(space, turn);
}
