/*
 * worker.h
 *	  The background processes: one launcher, and a worker for each database
 *	  that has work.
 */
#ifndef ETCDWATCH_WORKER_H
#define ETCDWATCH_WORKER_H

#include "fmgr.h"

#include "write/write.h"

/* launcher.c */
extern void launcher_register(void);
extern PGDLLEXPORT void etcdwatch_launcher_main(Datum arg);

/* worker.c */
typedef void (*Work)(Space *space, void *arg);

extern PGDLLEXPORT void etcdwatch_worker_main(Datum database);
extern ErrorData *worker_try(Space *space, Work work, void *arg);
extern void worker_run(Space *space, Work work, void *arg);
extern bool worker_run_unless_locked(Space *space, Work work, void *arg);
extern void setting_for_transaction(const char *name, const char *value);

/* Notifications are at least this far apart, so that a burst is merged. */
#define NOTIFY_INTERVAL MILLISECONDS(10)

/*
 * The jobs.  Each does a bounded piece of what is due, and returns when it
 * next wants to run.  All are called in every round, so they return at once
 * if shared memory shows that there is nothing to do.
 */
extern int64 expiry_job(Space *space);
extern int64 notify_job(Space *space);
extern int64 settle_job(Space *space);
extern int64 retention_job(Space *space);
extern int64 reserve_job(Space *space);
extern int64 reclaim_job(Space *space);

/* expiry_rows.c */
#define REASON_LOCKED "a key or row is locked by an open transaction"
#define REASON_SLOW "deleting its rows took too long"

typedef struct Expiring
{
	DueLease due;
	LeaseTerms terms;
	int rows;
	bool stripped; /* it has rows, and has failed before */
	bool too_slow; /* for REASON_SLOW */

	/* What this round has come to. */
	bool ended;
	bool shrank;	   /* some of its rows went */
	const char *error; /* why an attempt at this lease alone failed */
	int64 spent;	   /* on that attempt */
} Expiring;

extern void expire_with_rows(Space *space, List *batch);

/* evict.c */
extern Oid evict_target(Node *statement);
extern void evict_worker(Oid database);
extern void evict_if_settings_change(Node *statement);

#endif
