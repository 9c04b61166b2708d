/*
 * ending.c
 *	  Deletes what hangs on a lease.  Revoking and expiry share this.
 *
 * The caller has seen to it that no further attachment can commit: the lease's
 * row is deleted, or its deadline has passed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "write/internal.h"

#define MAX_DELETE_ATTEMPTS 5

/* The key may have been put with another lease since it was listed. */
static bool
is_attached_to(const PlainKey *plain, void *lease)
{
	return plain->lease == *(int64 *) lease;
}

/*
 * What to do with a plain key.  For a lock, one step must also outlast the commits
 * that it fences, once no new one can pass.  A revoke fails new ones by its delete,
 * and so waits after that.  In an expiry the deadline has failed them already.
 */
typedef enum KeyStep
{
	KEY_AWAIT,		   /* lock it, waiting if need be */
	KEY_DELETE,		   /* the same, then delete it and wait for fenced commits */
	KEY_TRY_LOCK,	   /* lock it, unless it or a fenced commit is in the way */
	KEY_DELETE_LOCKED, /* delete it after that */
} KeyStep;

/* Returns false if the step would have had to wait. */
static bool
take_key(int64 lease, text *key, KeyStep step)
{
	bool wait = step == KEY_AWAIT || step == KEY_DELETE;
	PlainKey plain;
	Probe probe;

	plain_open(&plain, key, RowExclusiveLock);
	probe = plain_claim(&plain, wait, is_attached_to, &lease);
	Assert(probe != ROW_BUSY || step == KEY_TRY_LOCK);
	if (probe == ROW_FOUND && (step == KEY_DELETE || step == KEY_DELETE_LOCKED))
		key_delete_locked(&plain);
	if (probe == ROW_FOUND && (step == KEY_DELETE || step == KEY_TRY_LOCK) &&
		plain.token != 0 && !guard_await_fenced(&plain, wait))
		probe = ROW_BUSY;
	plain_close(&plain);
	return probe != ROW_BUSY;
}

/* Returns the keys for which the step was taken. */
static List *
take_keys(int64 lease, List *keys, KeyStep step)
{
	MemoryContext per_key = AllocSetContextCreate(CurrentMemoryContext, "etcdwatch key",
												  ALLOCSET_DEFAULT_SIZES);
	List *taken = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);
		bool done = take_key(lease, lfirst(cell), step);

		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
		if (done)
			taken = lappend(taken, lfirst(cell));
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextDelete(per_key);
	return taken;
}

/* Lock a lease's plain keys, waiting for their writers. */
void
ending_await_keys(int64 lease)
{
	(void) take_keys(lease, plain_keys_of_lease(lease, ALL_KEYS), KEY_AWAIT);
}

/* Lock keys of a lease that has run out, without waiting.  Tells if all were had. */
bool
ending_try_lock_keys(int64 lease, List *keys)
{
	return list_length(take_keys(lease, keys, KEY_TRY_LOCK)) == list_length(keys);
}

/* Delete the keys after that. */
void
ending_delete_locked(int64 lease, List *keys)
{
	(void) take_keys(lease, keys, KEY_DELETE_LOCKED);
}

/*
 * Both steps, for whichever keys of a portion are free.  If none is, the portion
 * grows up to "most".  Returns true if some were deleted and others not looked at.
 */
bool
ending_delete_free_keys(int64 lease, int portion, int most)
{
	for (int64 limit = portion; limit <= most; limit *= 2)
	{
		List *keys = plain_keys_of_lease(lease, (int) limit);
		List *locked = take_keys(lease, keys, KEY_TRY_LOCK);

		ending_delete_locked(lease, locked);
		if (locked != NIL || list_length(keys) < limit)
			return list_length(keys) == limit;
	}
	return false;
}

/* The keys of the table rows on a lease, as this transaction sees them. */
List *
ending_row_keys(int64 lease)
{
	List *committed = leased_rows_of(lease, ALL_KEYS);
	List *keys = NIL;
	ListCell *cell;

	if (!capture_has_leased_rows() ||
		!own_refresh(&(KeyRange){cstring_to_text(""), NULL}))
		return committed;

	foreach(cell, keys_sort_unique(list_concat(committed, own_row_keys_of_lease(lease))))
	{
		Version version;

		if (!own_has(lfirst(cell)) ||
			(key_peek(lfirst(cell), &version) && version.event.lease == lease))
			keys = lappend(keys, lfirst(cell));
	}
	return keys;
}

static List *
add_rows(List *rows, int64 lease, List *keys)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		LeasedRow *row = palloc(sizeof(LeasedRow));

		*row = (LeasedRow){lease, lfirst(cell)};
		rows = lappend(rows, row);
	}
	return rows;
}

/* The same for several leases, as LeasedRow. */
List *
ending_rows(const LeaseTerms *leases, int count)
{
	List *rows = NIL;

	for (const LeaseTerms *lease = leases; lease < leases + count; lease++)
		rows = add_rows(rows, lease->id, ending_row_keys(lease->id));
	return rows;
}

/* The first so many of a lease's committed rows, as LeasedRow. */
List *
ending_first_rows(int64 lease, int limit)
{
	return add_rows(NIL, lease, leased_rows_of(lease, limit));
}

/*
 * A delete misses a row that was replaced, or whose prefix moved to another
 * table, while it waited.  And a BEFORE trigger can skip one without an error.
 */
static void
delete_all_rows(const LeaseTerms *leases, int count, Oid shown_to)
{
	List *rows;

	for (int attempt = 0; (rows = ending_rows(leases, count)) != NIL; attempt++)
	{
		if (attempt == MAX_DELETE_ATTEMPTS)
			ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
							errmsg("a trigger or rule kept a leased row in table \"%s\"",
								   leased_row_table(linitial(rows)))));
		leased_rows_delete(rows, shown_to);
	}
}

/* Delete all keys and rows of leases whose own rows are deleted, waiting if need be. */
void
ending_finish(Space *space, const LeaseTerms *leases, int count, Oid shown_to)
{
	for (const LeaseTerms *lease = leases; lease < leases + count; lease++)
	{
		intent_end_lease(space, lease);
		Assert(!lease_is_alive(space, lease->id));
		(void) guard_await_attachers(lease->id, true);
	}
	delete_all_rows(leases, count, shown_to);
	for (const LeaseTerms *lease = leases; lease < leases + count; lease++)
		(void) take_keys(lease->id, plain_keys_of_lease(lease->id, ALL_KEYS), KEY_DELETE);
}
