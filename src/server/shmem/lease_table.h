/*
 * lease_table.h
 *	  The shared state of leases, for the files of this layer that keep it.
 *
 * Lock order: a schedule's lock, a partition of the hash table, an entry's lock.
 * The main lock is never held together with any of them.
 */
#ifndef ETCDWATCH_SHMEM_LEASE_TABLE_H
#define ETCDWATCH_SHMEM_LEASE_TABLE_H

#include "shmem/internal.h"

#define TIMER_HEAPS 17
#define LANES_PER_STAGE 10

/* What the fields of an entry can hold. */
#define MAX_ATTEMPTS 31
#define MAX_WIDE_COMMITS 2047

/*
 * An entry does not move, and is removed only under its schedule's lock, once
 * entry_is_dead().  That lock guards "timer" and "next", and the entry's own lock
 * the rest.
 */
struct Deadline
{
	int64 id;
	uint32 space_id; /* the hash key ends here */
	Oid owner;
	int64 serial; /* zero until the first grant of this id commits */
	int64 ttl;
	int64 deadline;
	int64 timer;   /* timers set for other times are stale */
	int64 next;	   /* the id of the next lease in its lane */
	uint16 grants; /* transactions that are granting this id */
	uint16 enders; /* those that are ending it, and may have committed */
	uint16 attempts : 5;
	uint16 wide_commits : 11; /* commits with many leases that depend on this one */
	uint8 heap : 5;
	uint8 trouble : 2;
	bool gone : 1;
	uint8 group_bits : 4; /* it is tried with 2^n leases at most */
	bool counted : 1;	  /* towards the limits */
	bool stripped : 1;
	bool queued : 1;  /* in a lane */
	bool in_turn : 1; /* and a reaper has taken it */
};

typedef struct Timer
{
	int64 at;
	int64 lease;
} Timer;

typedef struct TimerHeap
{
	dsa_pointer timers;
	int count;
	int capacity;
} TimerHeap;

typedef struct Lane
{
	uint64 key;
	int64 first; /* lease ids; zero if it is empty */
	int64 last;
	int64 ready_at;
	PGPROC *reaper;
	bool mixed; /* it has had to take leases of another key */
} Lane;

/* What is to become of a space's leases.  It outlasts the space, to keep its memory. */
typedef struct Schedule
{
	LWLock *lock;
	uint64 released; /* the last space that was; all entry locks guard this */
	TimerHeap heaps[TIMER_HEAPS];
	int next_heap; /* to fire */
	int swept_heap;
	int swept_timer;
	Lane lanes[STAGE_COUNT][LANES_PER_STAGE];
} Schedule;

static inline bool
entry_is_due(const Deadline *entry, int64 now)
{
	return !entry->gone && entry->deadline <= now;
}

/* Does a transaction keep a pointer to it? */
static inline bool
entry_is_pinned(const Deadline *entry)
{
	return entry->grants > 0 || entry->enders > 0 || entry->wide_commits > 0;
}

static inline bool
entry_is_dead(const Deadline *entry)
{
	return entry->gone && !entry_is_pinned(entry) && !entry->queued;
}

/* lease_table.c */
extern Schedule *schedule_of(const Space *space);
extern Schedule *schedule_lock(const Space *space, LWLockMode mode);
extern Deadline *entry_find(Space *space, int64 id);
extern Deadline *entry_find_or_insert(Space *space, int64 id);
extern void entry_lock(Deadline *entry);
extern void entry_unlock(Deadline *entry);
extern void entry_remove(Space *space, int64 id);
extern void entry_recount(Space *space, Deadline *entry, Oid owner);
extern void entry_set_attempts(Space *space, Deadline *entry, int attempts);
extern uint32 role_lease_count(Oid role);

/* timers.c; the caller holds the schedule's lock */
extern Timer *timers_array(const TimerHeap *heap);
extern void timers_make_room(TimerHeap *heap);
extern void timers_push(TimerHeap *heap, Timer timer);
extern void timers_remove(TimerHeap *heap, int index);
extern void timers_free_if_empty(TimerHeap *heap);

/* due.c; the caller holds the schedule's lock */
extern void timer_set(Schedule *schedule, Deadline *entry, int64 at);
extern bool timers_sweep(Space *space, int looks);
extern DueLease entry_describe(const Deadline *entry);

#endif
