/*
 * intents.c
 *	  What a transaction has to do as it commits, beside writing its events.
 *
 * Shared memory knows no rollback.  So a change to it is listed here, and is
 * made once the commit is certain.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/memutils.h"

#include "change/internal.h"
#include "table/restored.h"

/* A long lease's grant is stored anew at commit only if it is older than this. */
#define GRANT_TOLERANCE MILLISECONDS(100)

/* From this many intents on, a transaction grants in bulk. */
#define BULK_INTENTS 16

Intent *intents = NULL;
int intent_count = 0;
static int intent_capacity = 0;

/* After this, one intent_add() cannot fail. */
static void
intents_make_room(void)
{
	int capacity = Max(8, 2 * intent_capacity);

	notes_require_open();
	if (intent_count < intent_capacity)
		return;
	intents = intents
				  ? repalloc_huge(intents, capacity * sizeof(Intent))
				  : MemoryContextAlloc(TopTransactionContext, capacity * sizeof(Intent));
	intent_capacity = capacity;
}

/* List an intent, which goes if the current subtransaction aborts. */
void
intent_add(Intent intent)
{
	intents_make_room();
	intent.subxact = GetCurrentSubTransactionId();
	intents[intent_count++] = intent;
}

/* Reserve shared memory for a lease whose time begins when this transaction commits. */
void
intent_grant_lease(Space *space, const LeaseTerms *terms)
{
	Intent grant = {.kind = INTENT_GRANT, .space = space, .lease = *terms};

	intents_make_room();
	grant.entry = deadline_reserve(space, terms, lease_clock() + terms->ttl,
								   intent_count >= BULK_INTENTS);
	intent_add(grant);
}

/* Call this after deleting a lease's row, and before waiting at its gate. */
void
intent_end_lease(Space *space, const LeaseTerms *terms)
{
	Intent end = {.kind = INTENT_END_LEASE, .space = space, .lease = *terms};

	intents_make_room();
	end.entry = deadline_begin_ending(space, terms->id);
	intent_add(end);
}

/* By id and serial.  Of one lease's intents, a renewal comes last. */
static int
compare_leases(const ListCell *a, const ListCell *b)
{
	const Intent *first = lfirst(a);
	const Intent *second = lfirst(b);

	if (first->lease.id != second->lease.id)
		return first->lease.id < second->lease.id ? -1 : 1;
	if (first->lease.serial != second->lease.serial)
		return first->lease.serial < second->lease.serial ? -1 : 1;
	return (first->kind == INTENT_EXTEND) - (second->kind == INTENT_EXTEND);
}

/* One intent for each id.  Only the last lease that had it can still have a row. */
static List *
last_for_each_id(List *all)
{
	List *last = NIL;
	ListCell *cell;

	list_sort(all, compare_leases);
	foreach(cell, all)
	{
		Intent *intent = lfirst(cell);

		if (last != NIL && ((Intent *) llast(last))->lease.id == intent->lease.id)
			llast(last) = intent;
		else
			last = lappend(last, intent);
	}
	return last;
}

/*
 * The part that can wait, or refuse the commit.  A long lease's row is locked
 * only now, so that an open transaction does not hold it, and in order of id,
 * so that two commits cannot deadlock.  Returns the intents of those leases.
 */
List *
intents_before_guard(void)
{
	List *long_leases = NIL;
	TrackedTable *table;
	ListCell *cell;

	for_each_intent(intent)
	{
		if (intent->kind == INTENT_CHECK_KEY && (table = tracked_by_oid(intent->relid)))
			restored_check_key(table);
		if ((intent->kind == INTENT_GRANT || intent->kind == INTENT_EXTEND) &&
			intent->lease.ttl > MAX_VOLATILE_TTL)
			long_leases = lappend(long_leases, intent);
	}

	long_leases = last_for_each_id(long_leases);
	foreach(cell, long_leases)
	{
		Intent *intent = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (intent->kind == INTENT_EXTEND)
			lease_lock(&intent->lease);
	}
	return long_leases;
}

/* The guard would take a row that we had updated for a grant of our own. */
void
intents_after_guard(List *long_leases)
{
	ListCell *cell;

	foreach(cell, long_leases)
	{
		Intent *intent = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		lease_extend(&intent->lease, intent->kind == INTENT_GRANT ? GRANT_TOLERANCE : 0);
	}
}

/* These end only leases that have run out. */
static bool
in_our_worker(void)
{
	return MyBgworkerEntry &&
		   strcmp(MyBgworkerEntry->bgw_library_name, EXTENSION_NAME) == 0;
}

static void
carry_out(const Intent *intent)
{
	Space *space = intent->space;

	switch (intent->kind)
	{
		case INTENT_GRANT:
			deadline_start(space, intent->entry, &intent->lease,
						   lease_clock() + intent->lease.ttl);
			break;
		case INTENT_END_LEASE:
			deadline_finish_ending(space, intent->entry, intent->lease.serial, true);
			queue_wake_lease(space, intent->lease.id);
			if (in_our_worker())
				pg_atomic_fetch_add_u64(&space->expiries, 1);
			break;
		case INTENT_COMPACT:
			head_raise_floor(space, intent->floor);
			break;
		case INTENT_BACKLOG:
			backlogs_announce(space);
			break;
		case INTENT_FIRST_EPOCH:
			space_mark_committed(space);
			break;
		case INTENT_RESTORE:
			space_mark_restoring(space);
			break;
		case INTENT_DROP_SPACE:
			space_release(intent->target.database, intent->target.extension);
			break;
		case INTENT_DROP_ROLE:
			workers_note_dropped_role();
			break;
		case INTENT_RESTART_WORKER:
			worker_restart(intent->target.database);
			break;
		case INTENT_EXTEND:
		case INTENT_STRIP_LEASE:
		case INTENT_FENCE:
		case INTENT_CHECK_KEY:
			break;
	}
}

/* Change shared memory, after the commit.  Cannot fail. */
void
intents_carry_out(void)
{
	for_each_intent(intent)
		carry_out(intent);
}

/* Drop the intents of a subtransaction, and give back what they had reserved. */
void
intents_roll_back(SubTransactionId subxact)
{
	while (intent_count > 0 && intents[intent_count - 1].subxact >= subxact)
	{
		Intent *intent = &intents[--intent_count];

		if (intent->kind == INTENT_GRANT)
			deadline_cancel(intent->space, intent->entry);
		else if (intent->kind == INTENT_END_LEASE)
			deadline_finish_ending(intent->space, intent->entry, intent->lease.serial,
								   false);
		else if (intent->kind == INTENT_FIRST_EPOCH)
			space_release(MyDatabaseId, intent->space->extension);
	}
}

void
intents_reset(void)
{
	intents = NULL;
	intent_count = intent_capacity = 0;
}
