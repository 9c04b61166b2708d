/*
 * shmem.h
 *	  Shared memory: the head, the log, waiters, lease deadlines, workers.
 *
 * Nothing here is durable, and nothing here reads a table.  The store is the
 * truth, from which each epoch rebuilds this state.
 */
#ifndef ETCDWATCH_SHMEM_H
#define ETCDWATCH_SHMEM_H

#include "datatype/timestamp.h"
#include "lib/ilist.h"
#include "lib/stringinfo.h"
#include "port/atomics.h"
#include "storage/proc.h"
#include "utils/dsa.h"

#include "shmem/deadlines.h"
#include "shmem/workers.h"

#define LOG_SAMPLES 256

/* Room for a text of so many bytes. */
#define SHARED_TEXT(size)                                                                \
	union                                                                                \
	{                                                                                    \
		int32 aligned;                                                                   \
		text value;                                                                      \
		char space[VARHDRSZ + (size)];                                                   \
	}

typedef enum SpacePhase
{
	SPACE_COLD,		 /* needs an epoch */
	SPACE_RESTORING, /* needs an epoch, but not before someone asks */
	SPACE_READY
} SpacePhase;

/* The log holds every revision above "after", from "position" on. */
typedef struct LogSample
{
	int64 after;
	uint64 position;
} LogSample;

/* bounds.c.  Longer bounds are cut, which costs idle wake-ups. */
#define BOUND_BYTES 124

typedef struct Bounds
{
	bool has_high;
	SHARED_TEXT(BOUND_BYTES) low;
	SHARED_TEXT(BOUND_BYTES) high;
} Bounds;

typedef struct Barrier
{
	PGPROC *holder; /* NULL if none stands */
	int64 until;
	Bounds bounds;
} Barrier;

/*
 * The key space of one database.  The main lock guards all but its leases.
 * Atomics are written under it too, and may be read without.
 */
struct Space
{
	uint64 id; /* unique since server start; 0 if the slot is free */
	Oid database;
	Oid extension;
	SpacePhase phase;
	uint32 restores;   /* how often a restore has reset the phase */
	bool reconciling;  /* readers wait while the worker sets restored keys right */
	int64 hurry_until; /* an update waits for its locks, so no watch may sleep */
	bool uncommitted;  /* only the creator of the extension can see it */

	/* head.c */
	int64 counter;				 /* the last number given out */
	pg_atomic_uint64 epoch;		 /* revision at which this epoch began */
	pg_atomic_uint64 head;		 /* highest commit with nothing in flight below it */
	pg_atomic_uint64 committed;	 /* highest commit */
	pg_atomic_uint64 floor;		 /* compacted revision */
	pg_atomic_uint64 outdated;	 /* recent versions up to here may not be the newest */
	pg_atomic_uint64 superseded; /* running total, see Commit */
	dlist_head in_flight;		 /* oldest first */
	TimestampTz last_time;
	int64 voided;	/* highest abort that breaks the chain of commits */
	int64 recorded; /* highest settled mark in the store */

	Barrier barrier;

	/* log.c */
	int64 logged;
	uint64 last_record;
	uint64 sample_count;
	LogSample samples[LOG_SAMPLES];

	/* lease_table.c, which has locks of its own */
	pg_atomic_uint32 leases;
	pg_atomic_uint32 claimed_leases;

	/* workers.c */
	PGPROC *worker;
	int64 due;		   /* when a worker is next needed */
	int64 not_before;  /* when one may next be launched */
	int launches;	   /* since a worker last finished a round */
	bool wanted;	   /* a backend is waiting for a worker */
	bool restart;	   /* the worker's settings are out of date */
	bool wake_on_head; /* nobody has told the worker of a new head yet */
	WorkerReport report;

	/* backlogs.c */
	Backlogs backlogs;

	/* reapers.c */
	int64 reaper_not_before;
	int reaper_launches; /* since one last began a turn */

	/* The worker's own, kept here because workers come and go. */
	OwnerCheck owner_check;
	int64 announced;
	bool announced_partly; /* the revision after that, up to this key */
	SHARED_TEXT(MAX_KEY_BYTES) announced_key;

	/* For the status view. */
	pg_atomic_uint64 commits;
	pg_atomic_uint64 expiries;
	pg_atomic_uint64 revisions_gone;
	pg_atomic_uint64 events_scanned;
	pg_atomic_uint64 events_delivered;
	pg_atomic_uint64 events_from_memory;
};

/* What is known of a revision beside its events. */
typedef struct Commit
{
	int64 revision;
	int64 previous;	  /* the revision before it that was not known to be void */
	int64 settled;	  /* the head at the time */
	int64 superseded; /* bytes of all versions ever replaced, up to here */
	TimestampTz time;
} Commit;

/* A time that is off by more than this comes from a clock that was wrong. */
#define CLOCK_TOLERANCE SECONDS(10)

/* Commits' times only grow, but one wrong time must not pass to all that follow. */
static inline TimestampTz
commit_time_after(TimestampTz last, TimestampTz now)
{
	return last > now + CLOCK_TOLERANCE ? now : Max(last, now);
}

/* The events of one transaction, in key order. */
typedef struct EventSet
{
	Event *events; /* NULL if there are too many to keep */
	int64 count;
	text *first_key;
	text *last_key;
	int64 superseded; /* bytes that these events add to history */
} EventSet;

/* The ticket under which a small transaction's events are stored. */
#define SMALL_TICKET(revision) (2 * (revision))

/*
 * Before it is numbered, an event of a block can name an earlier revision of that
 * block only by its distance, which is negative.  This makes it absolute.
 */
static inline Event
event_at(const Event *event, int64 revision)
{
	Event placed = *event;

	placed.create_revision += event->create_revision < 0 ? revision : 0;
	placed.replaces += event->replaces < 0 ? SMALL_TICKET(revision) : 0;
	return placed;
}

/* Keys that must have had no event above a revision. */
typedef struct RangeCheck
{
	KeySet keys;
	int64 after;
} RangeCheck;

typedef enum Numbering
{
	NUMBERED,
	NUMBERING_NEEDS_EPOCH,
	NUMBERING_HELD_OFF, /* by a barrier */
	NUMBERING_OVERTAKEN /* the log does not show that the check holds */
} Numbering;

/* area.c */
extern void shared_request(void);
extern void shared_startup(void);
extern bool shared_available(void);
extern void shared_require(void);

/* spaces.c */
extern Space *space_attach(Oid extension);
extern Space *space_find(Oid extension);
extern void space_release(Oid database, Oid extension);
extern void space_mark_restoring(Space *space);
extern void space_mark_committed(Space *space);
extern int errcode_revision_gone(void);

/* head.c */
static inline int64
atomic_revision(pg_atomic_uint64 *field)
{
	int64 revision = (int64) pg_atomic_read_u64(field);

	pg_read_barrier();
	return revision;
}

extern int64 head_draw(Space *space, int64 at_least);
extern bool head_is_quiet(Space *space);
extern TimestampTz head_held_since(Space *space);
extern bool head_begin_epoch(Space *space, uint32 restores, const Commit *epoch,
							 int64 floor, bool uncommitted);
extern Numbering head_number(Space *space, const EventSet *sets, int count,
							 RangeCheck *check, bool heed_barrier, Commit *commits);
extern int64 head_last_numbered(Space *space);
extern bool head_is_in_flight(Space *space, int64 up_to);
extern void head_finish(bool committed);
extern void head_raise_floor(Space *space, int64 floor);
extern int64 head_mark_needed(Space *space);
extern void head_mark_recorded(Space *space, int64 settled);

/* log.c */
typedef enum LogRecordKind
{
	LOG_EVENTS,
	LOG_OUTLINE, /* just the first and last key: read history for the rest */
	LOG_VOID
} LogRecordKind;

typedef struct LogReader
{
	uint64 position;
	int64 revision;
	LogRecordKind kind;
	StringInfoData record;
} LogReader;

extern bool log_seek(LogReader *reader, Space *space, int64 after);
extern bool log_next_record(LogReader *reader);
extern bool log_next_event(LogReader *reader, Event *event);

/* key_cache.c */
typedef struct CachedVersion
{
	int64 revision; /* always of a small transaction */
	int64 create_revision;
	int64 version; /* zero in a delete */
	int64 lease;
	int32 value_size;
	uint32 checksum;
} CachedVersion;

extern bool key_cache_place(const Space *space, const text *key, ItemPointer place);
extern void key_cache_set_place(const Space *space, const text *key, ItemPointer place);
extern void key_cache_enter(const Space *space, int64 revision, const EventSet *set,
							const ItemPointerData *places);
extern bool key_cache_version(Space *space, const text *key, CachedVersion *version,
							  ItemPointer place);
extern bool key_cache_may_equal(const CachedVersion *version, const text *value);

/* barrier.c */
#define LONGEST_BARRIER MILLISECONDS(100)

extern void barrier_raise(Space *space, const KeyRange *range);
extern void barrier_lower(void);

/* pins.c */
extern void history_pin(Space *space);
extern void history_unpin(int code, Datum arg);
extern bool history_is_pinned_below(Space *space, int64 floor);

/* sleep.c */
typedef enum WaitReason
{
	WAIT_EVENTS,
	WAIT_HEAD,
	WAIT_LOCK,
	WAIT_WORKER,
	WAIT_WORK
} WaitReason;

extern int64 clock_now(void);
extern int64 clock_after(int64 duration);
extern void sleep_until(int64 deadline, WaitReason reason);

/* pace.c */
extern void pace_spend(int64 head);
extern void pace_rest(int64 deadline);

/* waiters.c */
typedef struct WatcherInfo
{
	int pid;
	Oid role;
	int64 after_revision;
	TimestampTz since;
	text *prefix;
} WatcherInfo;

extern void watcher_begin(Space *space, const text *prefix, int64 after_revision);
extern int64 watcher_sleep(Space *space, const KeyRange *range, int64 cursor,
						   int64 deadline);
extern bool watcher_take_hurry(void);
extern bool watcher_hurry(int pid);
extern List *watchers_list(Space *space);
extern bool head_await(Space *space, int64 revision, int64 deadline);
extern void waiter_end(int code, Datum arg);

/* queues.c */
typedef struct LockClaim
{
	text *name;
	int64 lease;
	int64 token;  /* of the holder */
	int pid;	  /* of a waiter */
	int position; /* orders the waiters of a lock; zero in the holder */
} LockClaim;

extern List *queue_waiters(Space *space);
extern void queue_join(Space *space, const text *name, int64 lease);
extern bool queue_is_my_turn(Space *space, const text *name);
extern void queue_sleep(int64 deadline);
extern void queue_leave(int code, Datum acquired);
extern void queue_wake_lease(Space *space, int64 lease);
#endif
