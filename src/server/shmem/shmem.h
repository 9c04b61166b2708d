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

#include "etcdwatch.h"

#define LOG_SAMPLES 256
#define ERROR_TEXT_SIZE 256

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

/* What the worker of a space tells about itself. */
typedef struct WorkerReport
{
	int pid;
	TimestampTz seen_at;
	TimestampTz failed_at;
	char error[ERROR_TEXT_SIZE];
} WorkerReport;

/*
 * The key space of one database.  The main lock guards all but the timers.
 * Atomics are written under it too, and may be read without.
 *
 * Lock order: a space's timer lock, then a partition of the deadline table.
 * The main lock is never held together with either.
 */
typedef struct Space
{
	uint64 id; /* unique since server start; 0 if the slot is free */
	Oid database;
	Oid extension;
	SpacePhase phase;
	uint32 restores;  /* how often a restore has reset the phase */
	bool uncommitted; /* only the creator of the extension can see it */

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

	/* log.c */
	int64 logged;
	uint64 last_record;
	uint64 sample_count;
	LogSample samples[LOG_SAMPLES];

	/* timers.c and deadlines.c */
	LWLock *timer_lock;
	dsa_pointer timers;
	int timer_count;
	int timer_capacity;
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

	/* The worker's own, kept here because workers come and go. */
	int64 announced;
	bool announced_partly; /* the revision after that, up to this key */
	SHARED_TEXT(MAX_KEY_BYTES) announced_key;

	pg_atomic_uint64 events_scanned;
	pg_atomic_uint64 events_delivered;
	pg_atomic_uint64 events_from_memory;
} Space;

/* What is known of a revision beside its events. */
typedef struct Commit
{
	int64 revision;
	int64 previous;	  /* the revision before it that was not known to be void */
	int64 settled;	  /* the head at the time */
	int64 superseded; /* bytes of all versions ever replaced, up to here */
	TimestampTz time;
} Commit;

/* The events of one transaction, in key order. */
typedef struct EventSet
{
	Event *events; /* NULL if there are too many to keep */
	int64 count;
	text *first_key;
	text *last_key;
	int64 superseded; /* bytes that these events add to history */
} EventSet;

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
extern bool head_begin_epoch(Space *space, uint32 restores, const Commit *epoch,
							 int64 floor, bool uncommitted);
extern bool head_number(Space *space, const EventSet *set, Commit *commit);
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

/* recent.c */
typedef struct RecentVersion
{
	int64 revision; /* always of a small transaction */
	int64 create_revision;
	int64 version; /* zero in a delete */
	int64 lease;
	int32 value_size;
	uint32 checksum;
} RecentVersion;

extern bool recent_place(const Space *space, const text *key, ItemPointer place);
extern void recent_set_place(const Space *space, const text *key, ItemPointer place);
extern bool recent_version(Space *space, const text *key, RecentVersion *version);
extern bool recent_may_equal(const RecentVersion *version, const text *value);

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
extern List *watchers_list(Space *space);
extern bool head_await(Space *space, int64 revision, int64 deadline);
extern void waiter_end(int code, Datum arg);

/* queues.c */
extern void queue_join(Space *space, const text *name, int64 lease);
extern bool queue_is_my_turn(Space *space, const text *name);
extern void queue_sleep(int64 deadline);
extern void queue_leave(int code, Datum acquired);
extern void queue_wake_lease(Space *space, int64 lease);

/* deadlines.c */
typedef struct LeaseTerms
{
	int64 id;
	int64 serial; /* tells apart leases that had the same chosen id */
	int64 ttl;
	Oid owner;
} LeaseTerms;

typedef enum LeaseState
{
	LEASE_GONE,
	LEASE_ALIVE,
	LEASE_UNSURE, /* being granted or revoked: ask the store */
	LEASE_FOREIGN /* alive, but not renewed: its owner is not the one expected */
} LeaseState;

typedef struct LeaseVisit
{
	int64 now;
	Oid renew_for;	  /* renew the lease if this role owns it */
	bool confirmed;	  /* "terms" come from a committed row */
	LeaseTerms terms; /* in: at least the id; out: all */
	int64 deadline;	  /* out */
} LeaseVisit;

typedef struct DueLease
{
	int64 id;
	int64 serial;
	int64 deadline;
	int attempts; /* before this one */
} DueLease;

extern int64 lease_clock(void);
extern void deadline_reserve(Space *space, const LeaseTerms *terms, int64 earliest,
							 bool enforce_limit);
extern void deadline_start(Space *space, const LeaseTerms *terms, int64 deadline);
extern void deadline_cancel(Space *space, int64 id);
extern LeaseState deadline_visit(Space *space, LeaseVisit *visit);
extern void deadline_mark_ending(Space *space, int64 id);
extern void deadline_forget(Space *space, int64 id, int64 serial);
extern int deadlines_claim(Space *space, int64 now, DueLease *due, int room);
extern void deadline_retry(Space *space, const DueLease *lease, int64 at);
extern int64 deadlines_next(Space *space);
extern int64 deadlines_count_overdue(Space *space, int64 now);

/* workers.c */
extern void worker_request(Space *space, int64 at);
extern void worker_want(Space *space);
extern void worker_restart(Oid database);
extern void worker_report(Space *space, WorkerReport *report);
extern bool workers_available(void);
extern bool workers_starved(void);
extern bool workers_suspend(Oid database);
extern void workers_resume(int code, Datum arg);

extern bool worker_attach(Space *space);
extern void worker_detach(Space *space, bool unfinished);
extern bool worker_begin_round(Space *space, uint64 space_id);
extern int64 worker_end_round(Space *space, int64 next, int64 head_seen);
extern bool worker_is_requested(Space *space, int64 due);
extern bool worker_should_yield(void);
extern void worker_record_error(Space *space, const char *message);

extern void launcher_attach(PGPROC *launcher);
extern Space *launcher_choose(List *busy_databases, int *waiting, int64 *next);
extern void launcher_launched(Space *space);
extern void launcher_report(int running, int waiting);
extern void launcher_request_all(void);

#endif
