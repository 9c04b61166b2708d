/*
 * ending.c
 *	  Deletes what hangs on a lease.  Revoking and expiry share this.
 *
 * The caller has seen to it that no further attachment can commit: the lease's
 * row is deleted, or its deadline has passed.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "write/write.h"

#define MAX_DELETE_ATTEMPTS 5

/* The key may have been put with another lease since it was listed. */
static bool
is_attached_to(const PlainKey *plain, void *lease)
{
	return plain->lease == *(int64 *) lease;
}

/* Returns false if the key, or a commit that is fenced by it, is in the way. */
static bool
take_key(int64 lease, text *key, bool wait, bool delete)
{
	PlainKey plain;
	Probe probe;

	plain_open(&plain, key, RowExclusiveLock);
	probe = plain_claim(&plain, wait, is_attached_to, &lease);
	if (probe == ROW_FOUND)
	{
		if (delete)
			key_delete_locked(&plain);

		/*
		 * A revoke fails new fences by the delete, and so waits after that.  For
		 * expiry the deadline fails them, and it looks before it deletes anything.
		 */
		if (plain.token != 0 && delete == wait && !guard_await_fenced(plain.token, wait))
			probe = ROW_BUSY;
	}
	plain_close(&plain);
	return probe != ROW_BUSY;
}

static bool
take_keys(int64 lease, List *keys, bool wait, bool delete)
{
	MemoryContext per_key = AllocSetContextCreate(CurrentMemoryContext, "etcdwatch key",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(per_key);
	bool all = true;
	ListCell *cell;

	foreach(cell, keys)
	{
		all &= take_key(lease, lfirst(cell), wait, delete);
		MemoryContextReset(per_key);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(per_key);
	return all;
}

/* Returns false if some of these plain keys could not be locked. */
bool
ending_lock_keys(int64 lease, List *keys, bool wait)
{
	return take_keys(lease, keys, wait, false);
}

/* Delete plain keys that were locked without waiting. */
void
ending_delete_locked(int64 lease, List *keys)
{
	(void) take_keys(lease, keys, false, true);
}

/* The keys of the table rows on a lease, as this transaction sees them. */
List *
ending_row_keys(int64 lease)
{
	List *committed = leased_rows_of(lease);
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

/* The same for several leases, as LeasedRow. */
List *
ending_rows(const LeaseTerms *leases, int count)
{
	List *rows = NIL;
	ListCell *cell;

	for (const LeaseTerms *lease = leases; lease < leases + count; lease++)
	{
		foreach(cell, ending_row_keys(lease->id))
		{
			LeasedRow *row = palloc(sizeof(LeasedRow));

			*row = (LeasedRow){lease->id, lfirst(cell)};
			rows = lappend(rows, row);
		}
	}
	return rows;
}

/*
 * A delete misses a row that was replaced, or whose prefix moved to another
 * table, while it waited.  And a BEFORE trigger can skip one without an error.
 */
static void
delete_all_rows(const LeaseTerms *leases, int count)
{
	List *rows;

	for (int attempt = 0; (rows = ending_rows(leases, count)) != NIL; attempt++)
	{
		if (attempt == MAX_DELETE_ATTEMPTS)
			ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
							errmsg("a trigger or rule kept a leased row in table \"%s\"",
								   leased_row_table(linitial(rows)))));
		leased_rows_delete(rows);
	}
}

/* Delete all keys and rows of leases whose own rows are deleted, waiting if need be. */
void
ending_finish(Space *space, const LeaseTerms *leases, int count)
{
	for (const LeaseTerms *lease = leases; lease < leases + count; lease++)
	{
		(void) guard_await_attachers(lease->id, true);
		intent_add((Intent){.kind = INTENT_END_LEASE, .space = space, .lease = *lease});
	}
	delete_all_rows(leases, count);
	for (const LeaseTerms *lease = leases; lease < leases + count; lease++)
		(void) take_keys(lease->id, plain_keys_of_lease(lease->id), true, true);
}
