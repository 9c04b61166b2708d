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
