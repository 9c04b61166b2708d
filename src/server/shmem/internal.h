/*
 * internal.h
 *	  The layout of shared memory, for the files of this layer alone.
 */
#ifndef ETCDWATCH_SHMEM_INTERNAL_H
#define ETCDWATCH_SHMEM_INTERNAL_H

#include "storage/spin.h"

#include "shmem/shmem.h"

typedef struct Reaper
{
	struct Process *next;
	uint64 space_id;
	Oid database;
	int64 attempt_began; /* or NEVER */
	volatile bool cut_short;
} Reaper;

/* One for each process.  The main lock guards all but the last group. */
typedef struct Process
{
	PGPROC *proc;

	uint64 space_id; /* in which it sleeps or queues */

	/* Among the sleepers. */
	struct Sleeper *sleeper;
	int64 last_match; /* highest revision that may have touched the range */
	Bounds bounds;

	/* In a lock queue. */
	dlist_node waiting;
	bool woken;		   /* its latch was set, and it has not looked yet */
	int64 queue_lease; /* the lease with which it asks */

	/* In a space's list of revisions in flight. */
	dlist_node in_flight;
	int64 first_revision;
	int64 revision; /* the last of its block */
	TimestampTz numbered_at;
	int64 committed_behind; /* highest commit between this one and the next */

	Reaper reaper;
	Oid suspends; /* no worker may connect to this database */

	/*
	 * A pin, and the running call to watch(), under "mutex".  Lock queues borrow
	 * "name".
	 */
	slock_t mutex;
	uint64 pins_space;
	int64 pinned;
	uint64 watches_space;
	bool hurried; /* that call, or else the next, is to return at once */
	WatcherInfo watch;
	SHARED_TEXT(MAX_KEY_BYTES) name;
} Process;

/* What every commit reads of every sleeper, kept dense and so out of the processes. */
typedef struct Sleeper
{
	Process *process;
	int64 wake_at;	  /* wake when the head gets here; or NEVER */
	uint32 stem_hash; /* of the prefix that all keys of its range have */
	uint16 stem_size;
	bool has_range; /* is it waiting for events, or just for the head? */
	bool woken;		/* its latch was set, and it has not looked yet */
} Sleeper;

typedef struct Shared
{
	LWLock *lock; /* the main lock */
	uint64 last_space_id;
	Space *spaces;
	Process *processes;
	Sleeper *sleepers;
	int sleeper_count;
	dlist_head contenders; /* every lock queue, in order of arrival */

	char *log;
	pg_atomic_uint64 log_end; /* bytes before log_end - size may be overwritten */

	char *key_cache;

	/* pace.c */
	pg_atomic_uint64 batches;
	pg_atomic_uint64 paced_until;

	void *area;
	dshash_table_handle deadlines;
	struct LeaseTable *lease_table;

	PGPROC *launcher;
	Process *reapers;
	uint32 dropped_roles;
	int running_workers;
	int yields_wanted;
	bool starved; /* no worker runs, and none can be had */
} Shared;

extern Shared *shared;

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared here */
#define for_each_space(space)                                                            \
	for (Space *space = shared->spaces; space < shared->spaces + max_databases; space++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline Process *
my_process(void)
{
	return &shared->processes[MyProc - ProcGlobal->allProcs];
}

/* area.c */
extern dsa_area *shared_area(void);
extern dshash_table *shared_deadlines(void);
extern void wake_later(PGPROC *proc);
extern void unlock_and_wake(void);

/* bounds.c */
extern void bounds_set(Bounds *bounds, const KeyRange *range);
extern bool bounds_touched_by(Bounds *bounds, const EventSet *set);

/* barrier.c; the caller holds the main lock */
extern bool barrier_stops(Space *space, const EventSet *sets, int count);

/* log.c; the caller holds the main lock, except to build and to check early */
extern uint64 log_size(void);
extern void log_build_records(StringInfo records, const EventSet *sets, int count);
extern bool log_check_early(Space *space, RangeCheck *check);
extern bool log_check(Space *space, const RangeCheck *check);
extern uint64 log_append(Space *space, int64 revision, StringInfo records);
extern void log_void(uint64 position, const StringInfoData *records);
extern void log_restart(Space *space, int64 after);

/* key_cache.c */
extern Size key_cache_bytes(void);
extern void key_cache_initialize(void);
extern void key_cache_withdraw(const Space *space, int64 revision, const EventSet *set);

/* waiters.c and queues.c; the caller holds the main lock */
extern void sleepers_notice(Space *space, int64 revision, const EventSet *set);
extern void queues_notice(Space *space, const EventSet *set);

/* workers.c; the caller holds the main lock */
extern void worker_request_locked(Space *space, int64 at);
extern bool workers_are_suspended(Oid database);

/* reapers.c; the caller holds the main lock */
extern void reapers_wake_locked(Space *space);
extern bool reapers_evict(Oid database);

/* lease_table.c and lanes.c */
#define ENTRY_LOCKS 32

extern Size lease_table_bytes(void);
extern void lease_table_initialize(LWLockPadded *locks);
extern dshash_parameters deadline_table_parameters(int tranche);
extern void leases_release(Space *space);
extern void lanes_waiting(Space *space, int64 *any, int64 *urgent);

/* lanes.c */
extern void lanes_abandon(Space *space);

#endif
