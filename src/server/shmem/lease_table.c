/*
 * lease_table.c
 *	  The hash table that has an entry for each lease, and the counts of them.
 *
 * Any search of the table may have to map a segment, which can fail, and
 * nothing may fail after a commit.  So a transaction finds its entries before
 * that and keeps pointers to them, an entry has a lock of its own, and one that
 * is no longer needed is left for others to remove.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"

#include "shmem/lease_table.h"

#define KEY_SIZE offsetof(Deadline, owner)

/*
 * A role's leases are counted twice, in two rows of counters that it shares with
 * different roles, and the lower count is taken.  That needs no allocation.
 */
#define FIRST_ROW 4093
#define SECOND_ROW 4099

/*
 * A role with this many leases, and an eighth of all, leaves dynamic memory free:
 * more than the hash table needs to double its buckets, without which it would
 * take no new entry.
 */
#define MANY_LEASES 1024
#define HEADROOM_PER_LEASE 32
#define LEAST_HEADROOM ((Size) 512 * 1024)

#define KNOWN_ENTRIES 2048

/*
 * An entry that this backend has found before.  The pointer holds for as long as
 * no entry under the same lock is removed, and spares a renewal the search.
 */
typedef struct KnownEntry
{
	int64 id;
	uint32 space_id;
	uint64 removals;
	Deadline *entry;
} KnownEntry;

typedef struct LeaseTable
{
	LWLockPadded *entry_locks;
	uint64 removals[ENTRY_LOCKS]; /* each under its lock */
	pg_atomic_uint32 total;
	pg_atomic_uint32 had_headroom_at; /* the total at which that was last checked */
	pg_atomic_uint32 has_orphans;
	pg_atomic_uint32 by_role[FIRST_ROW + SECOND_ROW];
	Schedule schedules[FLEXIBLE_ARRAY_MEMBER];
} LeaseTable;

/* The size of the part that is in fixed memory. */
Size
lease_table_bytes(void)
{
	return add_size(offsetof(LeaseTable, schedules),
					mul_size(max_databases, sizeof(Schedule)));
}

/* Takes ENTRY_LOCKS locks, and one for each space. */
void
lease_table_initialize(LWLockPadded *locks)
{
	LeaseTable *table = shared->lease_table;

	table->entry_locks = locks;
	pg_atomic_init_u32(&table->total, 0);
	pg_atomic_init_u32(&table->had_headroom_at, 0);
	pg_atomic_init_u32(&table->has_orphans, false);
	for (size_t i = 0; i < lengthof(table->by_role); i++)
		pg_atomic_init_u32(&table->by_role[i], 0);
	for (int i = 0; i < max_databases; i++)
		table->schedules[i].lock = &locks[ENTRY_LOCKS + i].lock;
}

/* The generic ones, which go byte by byte, take an eighth of a renewal. */
static int
compare_keys(const void *a, const void *b, size_t size, void *arg)
{
	return memcmp(a, b, KEY_SIZE);
}

static dshash_hash
hash_key(const void *key, size_t size, void *arg)
{
	const Deadline *entry = key;

	return murmurhash32((uint32) entry->id +
						murmurhash32((uint32) (entry->id >> 32) + entry->space_id));
}

/* To create the hash table, or attach to it. */
dshash_parameters
deadline_table_parameters(int tranche)
{
	return (dshash_parameters){KEY_SIZE, sizeof(Deadline),
							   DSHASH_FUNCTIONS(compare_keys, hash_key), tranche};
}

/* Without its lock. */
Schedule *
schedule_of(const Space *space)
{
	return &shared->lease_table->schedules[space - shared->spaces];
}

/* The caller releases schedule->lock. */
Schedule *
schedule_lock(const Space *space, LWLockMode mode)
{
	Schedule *schedule = schedule_of(space);

	Assert(!LWLockHeldByMe(shared->lock));
	Assert(!LWLockAnyHeldByMe(&shared->lease_table->entry_locks->lock, ENTRY_LOCKS,
							  sizeof(LWLockPadded)));
	LWLockAcquire(schedule->lock, mode);
	return schedule;
}

static LWLock *
lock_of(int64 id)
{
	return &shared->lease_table->entry_locks[(uint64) id % ENTRY_LOCKS].lock;
}

static uint64 *
removals_of(int64 id)
{
	return &shared->lease_table->removals[(uint64) id % ENTRY_LOCKS];
}

/* Lock an entry that the caller keeps from being removed.  Cannot fail. */
void
entry_lock(Deadline *entry)
{
	Assert(!LWLockHeldByMe(shared->lock));
	LWLockAcquire(lock_of(entry->id), LW_EXCLUSIVE);
}

/* Does nothing with NULL. */
void
entry_unlock(Deadline *entry)
{
	if (entry)
		LWLockRelease(lock_of(entry->id));
}

static Deadline *
keep_only_own_lock(Deadline *entry)
{
	if (entry)
	{
		entry_lock(entry);
		dshash_release_lock(shared_deadlines(), entry);
	}
	return entry;
}

/* A lease's entry, locked; or NULL. */
Deadline *
entry_find(Space *space, int64 id)
{
	static KnownEntry all_known[KNOWN_ENTRIES];
	Deadline key = {.id = id, .space_id = (uint32) space->id};
	KnownEntry *known = &all_known[(uint64) id % KNOWN_ENTRIES];
	Deadline *entry;

	if (known->entry && known->id == id && known->space_id == key.space_id)
	{
		LWLockAcquire(lock_of(id), LW_EXCLUSIVE);
		if (known->removals == *removals_of(id))
			return known->entry;
		LWLockRelease(lock_of(id));
	}

	entry = keep_only_own_lock(dshash_find(shared_deadlines(), &key, false));
	*known = (KnownEntry){id, key.space_id, entry ? *removals_of(id) : 0, entry};
	return entry;
}

/* The same, but one is made if need be.  The caller must give that a timer. */
Deadline *
entry_find_or_insert(Space *space, int64 id)
{
	Deadline blank = {.id = id, .space_id = (uint32) space->id, .gone = true};
	bool found;
	Deadline *entry = dshash_find_or_insert(shared_deadlines(), &blank, &found);

	Assert(id != 0 && LWLockHeldByMeInMode(schedule_of(space)->lock, LW_EXCLUSIVE));
	if (!found)
		*entry = blank;
	return keep_only_own_lock(entry);
}

/* Remove an entry that was found dead under the schedule's lock. */
void
entry_remove(Space *space, int64 id)
{
	Deadline key = {.id = id, .space_id = (uint32) space->id};
	Deadline *entry = dshash_find(shared_deadlines(), &key, true);

	Assert(LWLockHeldByMeInMode(schedule_of(space)->lock, LW_EXCLUSIVE));
	if (entry == NULL)
		return;

	/* Wait for whoever has found it. */
	entry_lock(entry);
	Assert(entry_is_dead(entry) && !entry->counted);
	++*removals_of(id);
	entry_unlock(entry);
	dshash_delete_entry(shared_deadlines(), entry);
}

static void
count_for_role(Oid role, int change)
{
	pg_atomic_uint32 *counters = shared->lease_table->by_role;

	pg_atomic_fetch_add_u32(&counters[role % FIRST_ROW], change);
	pg_atomic_fetch_add_u32(&counters[FIRST_ROW + role % SECOND_ROW], change);
}

/* A role's leases in all databases, committed or not.  Never too low. */
uint32
role_lease_count(Oid role)
{
	pg_atomic_uint32 *counters = shared->lease_table->by_role;
	uint32 first = pg_atomic_read_u32(&counters[role % FIRST_ROW]);
	uint32 second = pg_atomic_read_u32(&counters[FIRST_ROW + role % SECOND_ROW]);

	return Min(first, second);
}

/* False only if the role has no lease in any database that has been opened. */
bool
role_may_hold_leases(Oid role)
{
	return role_lease_count(role) > 0;
}

/* The extension can be dropped between a commit and its step 4. */
static bool
is_orphan(Space *space, const Deadline *entry)
{
	return entry->space_id != (uint32) space->id ||
		   entry->space_id == (uint32) schedule_of(space)->released;
}

/* Call this after a change of "gone" or "grants", and to change the owner. */
void
entry_recount(Space *space, Deadline *entry, Oid owner)
{
	bool counts = !entry->gone || entry->grants > 0;
	int change = counts - entry->counted;

	Assert(LWLockHeldByMe(lock_of(entry->id)));
	if (change == 0 && owner == entry->owner)
		return;
	if (entry->counted)
		count_for_role(entry->owner, -1);
	if (counts)
		count_for_role(owner, 1);
	if (!is_orphan(space, entry))
	{
		pg_atomic_fetch_add_u32(&space->leases, change);
		pg_atomic_fetch_add_u32(&shared->lease_table->total, change);
	}
	entry->owner = owner;
	entry->counted = counts;
}

/* Also keeps the space's count of leases that have been claimed. */
void
entry_set_attempts(Space *space, Deadline *entry, int attempts)
{
	if (!is_orphan(space, entry))
		pg_atomic_fetch_add_u32(&space->claimed_leases,
								(attempts > 0) - (entry->attempts > 0));
	entry->attempts = Min(attempts, MAX_ATTEMPTS);
}

/*
 * Nothing tells how much dynamic memory can be had, but asking for it.  That can
 * make a segment, so it is done only when the number of leases has moved by 3%.
 */
static void
require_headroom(int64 total)
{
	pg_atomic_uint32 *checked_at = &shared->lease_table->had_headroom_at;
	int64 moved = total - pg_atomic_read_u32(checked_at);
	Size size = LEAST_HEADROOM + total * HEADROOM_PER_LEASE;

	if (Max(moved, -moved) <= total / 32)
		return;
	dsa_free(shared_area(), dsa_allocate_extended(shared_area(), size, DSA_ALLOC_HUGE));
	pg_atomic_write_u32(checked_at, (uint32) total);
}

/*
 * Raise unless there is room for this lease.  With "fair_share", its owner must
 * hold fewer leases than are free, and so leaves half of what it found.  If
 * memory ends before that, it leaves some of the memory.
 */
void
leases_check_limit(Space *space, const LeaseTerms *terms, bool fair_share)
{
	int64 total = pg_atomic_read_u32(&shared->lease_table->total);
	int64 left = max_leases - total;
	int64 held = fair_share ? role_lease_count(terms->owner) : 0;
	Deadline *entry;
	bool counted;

	if (held >= MANY_LEASES && held >= total / 8 && held < left)
		require_headroom(total);
	if (held < left)
		return;

	/* An id that this transaction has revoked takes no more room. */
	entry = entry_find(space, terms->id);
	counted = entry && entry->counted;
	entry_unlock(entry);
	if (!counted)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many leases"),
				 left > 0
					 ? errdetail("This role holds %lld, and the %lld that are left are "
								 "kept for other roles.",
								 (long long) held, (long long) left)
					 : errdetail("The limit is %d.", max_leases),
				 errhint("Revoke some leases, or increase etcdwatch.max_leases.")));
}

/* Give up a space's leases.  Cannot fail, as the launcher frees their memory. */
void
leases_release(Space *space)
{
	LeaseTable *table = shared->lease_table;
	Schedule *schedule = schedule_lock(space, LW_EXCLUSIVE);

	for (int i = 0; i < ENTRY_LOCKS; i++)
		LWLockAcquire(&table->entry_locks[i].lock, LW_EXCLUSIVE);
	schedule->released = space->id;
	pg_atomic_fetch_sub_u32(&table->total,
							(int32) pg_atomic_exchange_u32(&space->leases, 0));
	for (int i = 0; i < ENTRY_LOCKS; i++)
		LWLockRelease(&table->entry_locks[i].lock);

	for (int i = 0; i < TIMER_HEAPS; i++)
		schedule->heaps[i].count = 0;
	memset(schedule->lanes, 0, sizeof(schedule->lanes));
	LWLockRelease(schedule->lock);
	pg_atomic_write_u32(&table->has_orphans, true);
}

static int
compare_space_ids(const void *a, const void *b)
{
	return (*(const uint32 *) a > *(const uint32 *) b) -
		   (*(const uint32 *) a < *(const uint32 *) b);
}

/* Fill in the sorted ids of the spaces that live, and return the last one given out. */
static uint32
list_spaces(uint32 *ids)
{
	uint32 last;

	LWLockAcquire(shared->lock, LW_SHARED);
	last = (uint32) shared->last_space_id;
	for (int i = 0; i < max_databases; i++)
		ids[i] = (uint32) shared->spaces[i].id;
	LWLockRelease(shared->lock);

	for (int i = 0; i < max_databases; i++)
	{
		Schedule *schedule = schedule_lock(&shared->spaces[i], LW_EXCLUSIVE);

		if (ids[i] == (uint32) schedule->released)
			ids[i] = 0;
		for (int heap = 0; heap < TIMER_HEAPS; heap++)
			timers_free_if_empty(&schedule->heaps[heap]);
		LWLockRelease(schedule->lock);
	}
	qsort(ids, max_databases, sizeof(uint32), compare_space_ids);
	return last;
}

/* Returns false if a transaction has yet to let go of it. */
static bool
remove_orphan(dshash_seq_status *scan, Deadline *entry)
{
	bool unused;

	entry_lock(entry);
	unused = !entry_is_pinned(entry);
	*removals_of(entry->id) += unused;
	if (unused && entry->counted)
		count_for_role(entry->owner, -1);
	entry_unlock(entry);
	if (unused)
		dshash_delete_current(scan);
	return unused;
}

/* Free what released spaces have left.  Returns false if some of it has to wait. */
bool
leases_remove_orphans(void)
{
	pg_atomic_uint32 *has_orphans = &shared->lease_table->has_orphans;
	dshash_seq_status scan;
	Deadline *entry;
	uint32 *ids;
	uint32 last;
	bool all = true;

	if (!pg_atomic_exchange_u32(has_orphans, false))
		return true;

	ids = palloc(max_databases * sizeof(uint32));
	last = list_spaces(ids);
	dshash_seq_init(&scan, shared_deadlines(), true);
	while ((entry = dshash_seq_next(&scan)) != NULL)
	{
		if (entry->space_id <= last && !bsearch(&entry->space_id, ids, max_databases,
												sizeof(uint32), compare_space_ids))
			all &= remove_orphan(&scan, entry);
	}
	dshash_seq_term(&scan);
	pfree(ids);

	if (!all)
		pg_atomic_write_u32(has_orphans, true);
	return all;
}
