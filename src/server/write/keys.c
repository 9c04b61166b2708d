/*
 * keys.c
 *	  Writes to plain keys.
 *
 * A write locks the key's row, and leaves a note of the value for the commit.
 * It acts on what is committed once it has the lock, at any isolation level.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "write/internal.h"

#define KEYS_AT_ONCE 1000

static void
refuse_tracked(const TrackedTable *table)
{
	if (table)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("keys under \"%.*s\" belong to a tracked table",
							   KEY_ARGS(table->at.prefix)),
						errhint("Write to the table instead.")));
}

/*
 * Call this after inserting a key's row.  track() does the reverse, so at least
 * one of the two sees the other.
 */
void
key_refuse_if_tracked(text *key)
{
	refuse_tracked(tracked_covering_waiting(key));
}

/* The same for a range, as far as tracking is committed. */
void
keys_refuse_if_tracked(const KeyRange *range)
{
	if (!range_ends_by(range, range->low))
		refuse_tracked(prefixes_overlapping(tracked_cached(), range));
}

/* Raise the error for a write to a key that is a held lock. */
void
key_refuse_lock(const text *key)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("key \"%s\" is a lock that is held", key_shown(key)),
					errhint("Use etcdwatch.try_lock() to change its value, and "
							"etcdwatch.unlock() to delete it.")));
}

static bool
refuse_if_lock(const PlainKey *plain, void *arg)
{
	if (plain->token != 0)
		key_refuse_lock(plain->key);
	return true;
}

/* Returns false if the key is absent, and so not locked. */
static bool
lock_existing(PlainKey *plain)
{
	return plain_claim(plain, true, refuse_if_lock, NULL) == ROW_FOUND;
}

/* Lock the key's row, or insert one.  Returns whether it existed. */
static bool
lock_or_insert(PlainKey *plain, int64 lease)
{
	while (!lock_existing(plain))
	{
		if (plain_try_insert(plain, lease))
		{
			key_refuse_if_tracked(plain->key);
			return false;
		}
	}
	return true;
}

/* Has this transaction written the key? */
static bool
is_own(text *key)
{
	KeyRange range = range_of_key(key);

	return own_refresh(&range) && own_has(key);
}

/* The key is locked if it exists.  One that we have written has no mod_revision. */
static bool
compare(text *key, bool exists, int64 mod_revision)
{
	Resolver resolver;
	Version version;

	if (mod_revision == ANY_REVISION)
		return true;
	if (mod_revision == 0 || !exists)
		return mod_revision == 0 && !exists;
	if (is_own(key))
		return false;

	resolver_open(&resolver, NULL);
	exists = resolver_newest(&resolver, key, &version);
	resolver_close(&resolver);
	return exists && version.revision == mod_revision;
}

/* Set a key if it has that mod_revision, and tell whether it had. */
bool
key_put(text *key, const text *value, int64 lease, int64 mod_revision)
{
	bool may_create = mod_revision == ANY_REVISION || mod_revision == 0;
	PlainKey plain;
	bool existed;
	bool matches;

	plain_open(&plain, key, RowExclusiveLock);
	existed = may_create ? lock_or_insert(&plain, lease) : lock_existing(&plain);
	if (!existed && !may_create)
		key_refuse_if_tracked(key);

	matches = compare(key, existed, mod_revision);
	if (matches && existed && plain.lease != lease)
		plain_update(&plain, lease, 0);
	if (matches)
		capture_plain(key, value, lease);
	plain_close(&plain);
	return matches;
}

/* Delete the key whose row the caller has just locked. */
void
key_delete_locked(PlainKey *plain)
{
	plain_delete(plain);
	capture_plain(plain->key, NULL, 0);
}

/* Returns whether the key existed or, with a revision, whether that matched. */
bool
key_delete(text *key, int64 mod_revision)
{
	PlainKey plain;
	bool existed;
	bool matches;

	plain_open(&plain, key, RowExclusiveLock);
	existed = lock_existing(&plain);
	if (!existed)
		key_refuse_if_tracked(key);
	matches = compare(key, existed, mod_revision);
	if (existed && matches)
		key_delete_locked(&plain);
	plain_close(&plain);
	return mod_revision == ANY_REVISION ? existed : matches;
}

/*
 * For a range delete that is committing: delete a key that another transaction has
 * put in the range since, unless this one has written it after that.  Returns
 * whether it did.
 */
bool
key_delete_newcomer(text *key)
{
	PlainKey plain;

	/* Most such keys were committed just before the range delete took them. */
	if (!plain_read(NULL, key, &plain))
	{
		keys_refuse_if_tracked(&(KeyRange){key, key_successor(key)});
		return false;
	}
	return !is_own(key) && key_delete(key, ANY_REVISION);
}

static void
delete_newcomer(text *key, void *arg)
{
	(void) key_delete_newcomer(key);
}

/* Returns how many keys there were.  Those that arrive before the commit go too. */
int64
keys_delete_range(KeyRange range)
{
	Space *space = space_current();
	MemoryContext per_batch = AllocSetContextCreate(
		CurrentMemoryContext, "etcdwatch keys", ALLOCSET_DEFAULT_SIZES);
	int64 deleted = 0;
	bool more = true;

	keys_refuse_if_tracked(&range);
	phantoms_guard(space, &range, atomic_revision(&space->head), delete_newcomer, NULL);

	PushActiveSnapshot(GetLatestSnapshot());
	while (more)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_batch);
		List *keys = plain_keys_in(GetActiveSnapshot(), &range, KEYS_AT_ONCE);
		ListCell *cell;

		foreach(cell, keys)
			deleted += key_delete(lfirst(cell), ANY_REVISION);
		MemoryContextSwitchTo(caller);

		more = list_length(keys) == KEYS_AT_ONCE;
		if (more)
			range.low = key_successor(llast(keys));
		MemoryContextReset(per_batch);
	}
	PopActiveSnapshot();
	return deleted;
}

/* An absent key is locked by a row that is inserted and deleted again. */
void
key_lock_for_update(text *key)
{
	PlainKey plain;

	plain_open(&plain, key, RowExclusiveLock);
	if (!lock_or_insert(&plain, 0))
	{
		plain_return_to(&plain, plain.row);
		plain_delete(&plain);
	}
	plain_close(&plain);
}

static bool
is_any(const PlainKey *plain, void *arg)
{
	return true;
}

/*
 * Lock a key's row, be it a lock's, or else insert one with this lease.  The caller
 * must delete that if the key stays absent.  ROW_BUSY says that the key could not be
 * had without waiting, or belongs to a tracked table.
 */
Probe
key_claim(PlainKey *plain, int64 lease, bool wait)
{
	TrackedTable *table;
	Probe probe;

	while ((probe = plain_claim(plain, wait, is_any, NULL)) == ROW_ABSENT)
	{
		if (!plain_try_insert(plain, lease))
			continue;
		if (tracked_probe_covering(plain->key, wait, &table) == ROW_ABSENT)
			return ROW_FOUND;

		plain_return_to(plain, plain->row);
		plain_delete(plain);
		return ROW_BUSY;
	}
	return probe;
}
