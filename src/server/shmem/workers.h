/*
 * workers.h
 *	  What backends, workers and the launcher tell each other.
 */
#ifndef ETCDWATCH_SHMEM_WORKERS_H
#define ETCDWATCH_SHMEM_WORKERS_H

#include "datatype/timestamp.h"
#include "storage/proc.h"

#include "etcdwatch.h"

#define ERROR_TEXT_SIZE 256

/* What the worker of a space tells about itself. */
typedef struct WorkerReport
{
	int pid;
	TimestampTz seen_at;
	TimestampTz failed_at;
	char error[ERROR_TEXT_SIZE];
} WorkerReport;

/* How far a worker has come in looking for leases of dropped roles. */
typedef struct OwnerCheck
{
	bool begun;
	bool running;
	uint32 drops; /* when this pass began */
	int64 next_lease;
} OwnerCheck;

/* The tables of a space whose keys lag.  The main lock guards this. */
typedef struct Backlogs
{
	uint64 announced;
	int64 due; /* if any were announced */
	PGPROC *holder;
} Backlogs;

/* A space with a lane that waits for a reaper. */
typedef struct ReaperDemand
{
	Space *space;
	bool first; /* it has none at all */
	int64 since;
	int64 urgent_since; /* of lanes that are not slow; or NEVER */
} ReaperDemand;

/* workers.c */
extern void worker_request(Space *space, int64 at);
extern void worker_want(Space *space);
extern void worker_restart(Oid database);
extern void worker_report(Space *space, WorkerReport *report);
extern void workers_note_dropped_role(void);
extern uint32 workers_count_dropped_roles(void);
extern bool workers_available(void);
extern bool workers_starved(void);
extern bool workers_suspend(Oid database);
extern void workers_resume(int code, Datum arg);

extern bool worker_attach(Space *space);
extern void worker_detach(Space *space, bool unfinished);
extern bool worker_begin_round(Space *space, uint64 space_id);
extern int64 worker_end_round(Space *space, int64 next, bool on_head, int64 head_seen);
extern bool worker_is_requested(Space *space, int64 due);
extern bool worker_should_yield(void);
extern void worker_record_error(Space *space, const char *message);

extern void launcher_attach(PGPROC *launcher);
extern Space *launcher_choose(List *busy_databases, int *waiting, int64 *next);
extern void launcher_launched(Space *space);
extern void launcher_report(int running, int waiting);
extern void launcher_request_all(void);

/* backlogs.c */
extern void backlogs_announce(Space *space);
extern int64 backlogs_due(Space *space);
extern uint64 backlogs_take(Space *space);
extern void backlogs_put_back(Space *space, uint64 announced, int64 due);

/* reapers.c */
extern void reaper_attach(Space *space);
extern void reaper_detach(Space *space);
extern bool reaper_is_attached(void);
extern bool reaper_may_stay(Space *space);
extern void reaper_begin_turn(Space *space);
extern void reaper_show_attempt(int64 began);
extern bool reaper_is_cut_short(void);
extern void reapers_wake(Space *space);
extern void reapers_preempt(int64 began_before);
extern List *reapers_demanded(int64 *next);
extern int64 reaper_launched(Space *space);

#endif
