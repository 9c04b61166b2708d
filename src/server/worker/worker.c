/*
 * worker.c
 *	  A database's worker: begins the epoch, then runs its jobs in rounds.
 *
 * All that a successor needs is in shared memory or in the store, so a worker
 * can leave after any round, and be terminated at any time.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/sinval.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "worker/worker.h"

/* A worker without leases leaves after this long with nothing to do. */
#define IDLE_LIMIT SECONDS(60)

#define FIRST_ERROR_PAUSE MILLISECONDS(100)
#define LAST_ERROR_PAUSE SECONDS(30)
#define LAST_URGENT_PAUSE SECONDS(1)

typedef struct Job
{
	int64 (*run)(Space *space);
	bool urgent; /* callers or leases are waiting for it */
	int64 not_before;
	int64 error_pause;
} Job;

static int64 epoch_job(Space *space);

static Job jobs[] = {{epoch_job, true}, {reconcile_job, true}, {expiry_job, true},
					 {owners_job},		{notify_job, true},	   {settle_job},
					 {reserve_job},		{retention_job},	   {reclaim_job},
					 {backlog_job}};

static Space *my_space = NULL;
static uint64 my_space_id;
static bool unfinished = true;

static ErrorData *
recover_from_error(MemoryContext context)
{
	ErrorData *error;

	HOLD_INTERRUPTS();
	QueryCancelPending = false;

	/* An abort releases these, but the error may have come outside a transaction. */
	LWLockReleaseAll();
	pgstat_report_wait_end();

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	FlushErrorState();
	AbortOutOfAnyTransaction();
	MemoryContextSwitchTo(context);
	RESUME_INTERRUPTS();
	return error;
}

/* Do some work in a transaction of its own.  What it allocates lasts for the round. */
void
worker_run(Space *space, Work work, void *arg)
{
	MemoryContext context = CurrentMemoryContext;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	MemoryContextSwitchTo(context);

	/* The extension may have been dropped since the round began. */
	if (store_try_pin() != space->extension)
		proc_exit(0);

	PushActiveSnapshot(GetTransactionSnapshot());
	work(space, arg);
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);
}

/* The same, but an error is returned. */
ErrorData *
worker_try(Space *space, Work work, void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		worker_run(space, work, arg);
	}
	PG_CATCH();
	{
		error = recover_from_error(context);
	}
	PG_END_TRY();
	return error;
}

/* The same, but only a lock timeout is caught.  Returns false on that. */
bool
worker_run_unless_locked(Space *space, Work work, void *arg)
{
	ErrorData *error = worker_try(space, work, arg);

	if (error && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		ReThrowError(error);
	return error == NULL;
}

/* As SET LOCAL. */
void
setting_for_transaction(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
							 true, 0, false);
}

static void
record_epoch(Space *space, void *start)
{
	/* Reads must not wait for a synchronous standby that is away. */
	setting_for_transaction("synchronous_commit", "local");
	setting_for_transaction("lock_timeout", "5s");
	*(EpochStart *) start = epoch_record(space);
}

static int64
epoch_job(Space *space)
{
	EpochStart start;

	if (space->phase == SPACE_COLD)
	{
		worker_run(space, record_epoch, &start);
		reconcile_before_epoch(space);
		(void) epoch_open(space, &start, false);
	}
	return NEVER;
}

/* A job that fails is reported, and left alone for ever longer.  The others go on. */
static int64
run_job(Space *space, Job *job)
{
	MemoryContext context = CurrentMemoryContext;
	volatile int64 next = job->not_before;

	if (clock_now() < job->not_before)
		return next;

	PG_TRY();
	{
		next = job->run(space);
		job->error_pause = 0;
	}
	PG_CATCH();
	{
		ErrorData *error = recover_from_error(context);

		worker_record_error(space, error->message);
		error->elevel = LOG;
		ThrowErrorData(error);
		job->error_pause = Min(Max(2 * job->error_pause, FIRST_ERROR_PAUSE),
							   job->urgent ? LAST_URGENT_PAUSE : LAST_ERROR_PAUSE);
		next = job->not_before = clock_after(job->error_pause);
	}
	PG_END_TRY();
	return next;
}

/* Returns when the next round is due. */
static int64
run_round(Space *space)
{
	int64 head = atomic_revision(&space->head);
	int64 next = NEVER;

	for (size_t i = 0; i < lengthof(jobs) && (i == 0 || space->phase == SPACE_READY); i++)
	{
		int64 wanted = run_job(space, &jobs[i]);

		next = Min(next, wanted);
	}

	/* With a round this near, committers need not spend a system call on waking us. */
	return worker_end_round(space, next, next >= clock_after(NOTIFY_INTERVAL), head);
}

static void
detach(int code, Datum arg)
{
	if (my_space)
		worker_detach(my_space, unfinished);
}

/* Whatever the database or the role has set, these are what the jobs count on. */
static void
override_settings(void)
{
	static const char *const settings[][2] = {
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"exit_on_error", "off"},
		{"jit", "off"},
		{"lock_timeout", "0"},
		{"search_path", "pg_catalog, pg_temp"},
		{"session_replication_role", "origin"},
		{"transaction_timeout", "0"},
	};

	for (size_t i = 0; i < lengthof(settings); i++)
	{
		if (GetConfigOption(settings[i][0], true, false))
			SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	}
}

/* NULL if there is nothing for a worker in this database. */
static Space *
find_space(void)
{
	Space *space = NULL;

	StartTransactionCommand();
	if (OidIsValid(store_try_pin()))
	{
		space = space_find(store_extension());

		/*
		 * Unasked, leave alone one that was never used: it may be about to be
		 * restored.
		 */
		if (space == NULL || (space->phase != SPACE_READY && !space->wanted))
			space = commit_as_of(NULL, LATEST).revision != 0 ? space_current() : NULL;
		my_space_id = space ? space->id : 0;
	}
	CommitTransactionCommand();
	return space;
}

/* Call this between transactions. */
void
worker_handle_signals(void)
{
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	if (catchupInterruptPending)
		ProcessCatchupInterrupt();
}

static void
serve(Space *space)
{
	MemoryContext per_round = AllocSetContextCreate(TopMemoryContext, "etcdwatch round",
													ALLOCSET_DEFAULT_SIZES);
	int64 slice_end = clock_after(TIME_SLICE);

	while (worker_begin_round(space, my_space_id))
	{
		int64 idle_end = clock_after(IDLE_LIMIT);
		bool has_leases;
		int64 due;

		worker_handle_signals();
		MemoryContextSwitchTo(per_round);
		due = run_round(space);
		MemoryContextReset(per_round);

		/* Autovacuum learns of our deletes only from these statistics. */
		(void) pgstat_report_stat(due > clock_after(SECONDS(1)));

		has_leases = pg_atomic_read_u32(&space->leases) > 0;
		unfinished = space->phase == SPACE_COLD;
		if (space->phase == SPACE_RESTORING ||
			((due > slice_end || clock_now() > slice_end) && worker_should_yield()))
			return;
		unfinished = true;

		/* A job may have waited for something, and so used up the latch. */
		if (worker_is_requested(space, due) || ConfigReloadPending)
			continue;
		sleep_until(has_leases ? due : Min(due, idle_end), WAIT_WORK);
		if (!has_leases && clock_now() >= idle_end && due > clock_after(IDLE_LIMIT))
		{
			unfinished = false;
			return;
		}
	}
}

static void
release_locks(int code, Datum arg)
{
	LWLockReleaseAll();
}

/* Begin a worker or a reaper.  "on_exit" runs when the database no longer counts it. */
void
worker_connect(Oid database, pg_on_exit_callback on_exit)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	/* Callbacks run newest first.  The others take locks that an error may have left. */
	on_shmem_exit(on_exit, 0);
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);
	before_shmem_exit(release_locks, 0);
	override_settings();
}

/* The entry point of the process. */
void
etcdwatch_worker_main(Datum database)
{
	Space *space;

	worker_connect(DatumGetObjectId(database), detach);
	space = find_space();
	SetConfigOption("lock_timeout", "100ms", PGC_SUSET, PGC_S_OVERRIDE);
	if (space && worker_attach(space))
	{
		my_space = space;
		serve(space);
	}
	proc_exit(0);
}
