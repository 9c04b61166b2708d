/*
 * worker.h
 *	  The background processes: one launcher, a worker for each database that
 *	  has work, and reapers for the leases that would hold a worker up.
 */
#ifndef ETCDWATCH_WORKER_H
#define ETCDWATCH_WORKER_H

#include "catalog/objectaccess.h"
#include "fmgr.h"
#include "storage/ipc.h"

#include "write/write.h"

/* launcher.c */
extern void launcher_register(void);
extern PGDLLEXPORT void etcdwatch_launcher_main(Datum arg);

/* worker.c */
typedef void (*Work)(Space *space, void *arg);

extern PGDLLEXPORT void etcdwatch_worker_main(Datum database);
extern void worker_connect(Oid database, pg_on_exit_callback on_exit);
extern void worker_handle_signals(void);
extern ErrorData *worker_try(Space *space, Work work, void *arg);
extern void worker_run(Space *space, Work work, void *arg);
extern bool worker_run_unless_locked(Space *space, Work work, void *arg);
extern void setting_for_transaction(const char *name, const char *value);

/* A busy process keeps its slot this long while another waits. */
#define TIME_SLICE MILLISECONDS(50)

/* Notifications are at least this far apart, so that a burst is merged. */
#define NOTIFY_INTERVAL MILLISECONDS(10)

/*
 * The jobs.  Each does a bounded piece of what is due, and returns when it
 * next wants to run.  All are called in every round, so they return at once
 * if shared memory shows that there is nothing to do.  Each delays all expiry,
 * so a piece takes some 20 ms, waits for no user's lock and fires no trigger.
 */
extern int64 reconcile_job(Space *space);
extern int64 expiry_job(Space *space);
extern int64 owners_job(Space *space);
extern int64 notify_job(Space *space);
extern int64 settle_job(Space *space);
extern int64 retention_job(Space *space);
extern int64 reserve_job(Space *space);
extern int64 reclaim_job(Space *space);
extern int64 backlog_job(Space *space);

/* expiry.c */
#define REASON_LOCKED "a key or row is locked by an open transaction"
#define REASON_SLOW "deleting its rows took too long"
#define REASON_QUEUED "it is waiting for its turn"

#define KEYS_PER_LEASE 4 /* what ending the lease itself costs */
#define PORTION_KEYS 5000

extern bool expiry_strip(Space *space, const LeaseTerms *terms, const char *reason,
						 int most);
extern int64 expiry_retry_pause(const DueLease *due);

/* backlog.c */
extern bool backlog_run(Space *space);

/* owners.c */
extern void owners_notice(ObjectAccessType access, Oid class, Oid object);

/* reaper.c and turn.c */
extern PGDLLEXPORT void etcdwatch_reaper_main(Datum database);
extern void reaper_set_limit(int64 duration);
extern void reaper_lift_limit(void);
extern void turn_run(Space *space, Turn *turn);

/* reconcile.c */
extern void reconcile_before_epoch(Space *space);

/* evict.c */
extern Oid evict_target(Node *statement);
extern void evict_worker(Oid database);
extern void evict_if_settings_change(Node *statement);

#endif
