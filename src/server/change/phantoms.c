/*
 * phantoms.c
 *	  Keeps keys that a transaction could not lock, because they did not exist,
 *	  from slipping into a range between its read and its commit.
 *
 * The transaction says from which revision on it relies on a range.  It is then
 * numbered only if the log has no event there since, revisions in flight included.
 * Other writers pay nothing for this.  If there is one, the range's owner either
 * deals with that key, as a delete does, or the commit fails with 40001.
 *
 * Under a stream of writers that would never end.  So from the second try on, the
 * writers of the range are held off before they are numbered.  That is only for
 * progress: it ends by itself after a moment, and the check still decides.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "change/internal.h"

/* The head never reaches a revision that aborts, so we wait for it in slices. */
#define FLIGHT_POLL MILLISECONDS(10)

typedef struct RangeGuard
{
	Space *space;
	KeyRange range;
	int64 after;
	NewcomerHandler handle;
	void *arg;
	SubTransactionId subxact;
} RangeGuard;

static List *guards = NIL;

/*
 * Rely on a range to have no event above "after" and below this transaction's
 * revision.  If there is a handler, it is called instead for the key of each,
 * during the commit, and may note a delete.
 */
void
phantoms_guard(Space *space, const KeyRange *range, int64 after, NewcomerHandler handle,
			   void *arg)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	RangeGuard *guard = palloc(sizeof(RangeGuard));

	*guard = (RangeGuard){space, {text_copy(range->low), text_copy(range->high)},
						  after, handle,
						  arg,	 GetCurrentSubTransactionId()};
	guards = lappend(guards, guard);
	MemoryContextSwitchTo(caller);
}

/* What numbering must check; NULL if nothing. */
RangeCheck *
phantoms_check(Space *space)
{
	RangeCheck *check;
	KeyRange *ranges;
	ListCell *cell;
	int count = 0;

	if (guards == NIL)
		return NULL;

	check = palloc(sizeof(RangeCheck));
	check->after = LATEST;
	ranges = palloc(list_length(guards) * sizeof(KeyRange));
	foreach(cell, guards)
	{
		RangeGuard *guard = lfirst(cell);

		if (guard->space != space)
			continue;
		ranges[count++] = guard->range;
		check->after = Min(check->after, guard->after);
	}
	check->keys = keyset_of(ranges, count);
	return check;
}

/* Returns a revision up to which all have ended. */
static int64
await_those_numbered(Space *space)
{
	int64 numbered = head_last_numbered(space);

	while (head_is_in_flight(space, numbered))
		(void) head_await(space, numbered, clock_after(FLIGHT_POLL));
	return Max(numbered, atomic_revision(&space->head));
}

/* Hold off new commits to these keys for a moment, and wait for those in flight. */
void
phantoms_hold_off(Space *space, const KeySet *keys)
{
	KeyRange hull = keyset_hull(keys);

	barrier_raise(space, &hull);
	(void) await_those_numbered(space);
}

static void
refuse_commit(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			 errmsg("could not serialize access due to concurrent writes"),
			 errdetail("Other transactions keep writing in a range that it reads."),
			 errhint("Send the request again.")));
}

/* The keys of the set that have events above "after", up to and including "up_to". */
static List *
keys_changed(const KeySet *keys, int64 after, int64 up_to)
{
	List *changed = NIL;
	RevisionScan revisions;

	revisions_open(&revisions, GetActiveSnapshot(), AccessShareLock);
	revisions_seek(&revisions, after, up_to);
	while (revisions_next(&revisions))
	{
		text *key;
		Event event;

		while ((key = revisions_next_key(&revisions, keys)) != NULL)
		{
			if (keyset_has_key(keys, key) &&
				revisions_fetch(&revisions, key, false, &event))
				changed = lappend(changed, text_copy(key));
		}
	}
	revisions_close(&revisions);
	return keys_sort_unique(changed);
}

/* The index of the first of some sorted keys that is not below "key". */
static int
first_from(List *keys, const text *key)
{
	int low = 0;
	int high = list_length(keys);

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (key_compare(list_nth(keys, middle), key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/*
 * "changed" are the keys with events in any guard's range, some perhaps older than
 * this guard.  Its owner has dealt with those, so a handler finds nothing to do.
 */
static void
settle_guard(RangeGuard *guard, List *changed, int64 ended)
{
	ListCell *cell;

	/* History may be incomplete below the floor.  Then any key that exists may be new. */
	if (guard->after < atomic_revision(&guard->space->floor))
	{
		if (guard->handle == NULL)
			refuse_commit();
		changed = plain_keys_in(NULL, &guard->range, PG_INT32_MAX);
	}

	for_each_from(cell, changed, first_from(changed, guard->range.low))
	{
		CHECK_FOR_INTERRUPTS();
		if (range_ends_by(&guard->range, lfirst(cell)))
			break;
		if (guard->handle)
			guard->handle(lfirst(cell), guard->arg);
		else if (keys_changed(&(KeySet){&guard->range, 1}, guard->after, ended) != NIL)
			refuse_commit();
		else
			break;
	}
	guard->after = ended;
}

/*
 * The log did not clear the ranges, so go through history instead.  Raises 40001 if a
 * guard without a handler is broken, or if the commit may not wait.
 */
void
phantoms_settle(Space *space, const RangeCheck *check, bool wait, bool hold_off)
{
	List *changed;
	ListCell *cell;
	int64 ended;

	if (!wait)
		refuse_commit();
	if (hold_off)
		phantoms_hold_off(space, &check->keys);

	ended = await_those_numbered(space);
	PushActiveSnapshot(GetLatestSnapshot());
	changed = keys_changed(&check->keys, check->after, ended);
	foreach(cell, guards)
	{
		if (((RangeGuard *) lfirst(cell))->space == space)
			settle_guard(lfirst(cell), changed, ended);
	}
	PopActiveSnapshot();
}

/* Drop the guards of a subtransaction that aborts. */
void
phantoms_roll_back(SubTransactionId subxact)
{
	while (guards != NIL && ((RangeGuard *) llast(guards))->subxact >= subxact)
		guards = list_delete_last(guards);
}

void
phantoms_reset(void)
{
	guards = NIL;
	barrier_lower();
}
