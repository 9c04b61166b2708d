/*
 * etcdwatch_inject.c
 *	  Test module that acts at the points of inject.h and moves the lease clock.
 *
 * All state is in shared memory: it ignores transactions, and a crash clears it.
 */
#include "postgres.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <unistd.h>

#include "access/xact.h"
#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "libpq/libpq-be.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "inject.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

PG_FUNCTION_INFO_V1(etcdwatch_inject_attach);
PG_FUNCTION_INFO_V1(etcdwatch_inject_detach);
PG_FUNCTION_INFO_V1(etcdwatch_inject_waiting);
PG_FUNCTION_INFO_V1(etcdwatch_inject_advance_clock);
PG_FUNCTION_INFO_V1(etcdwatch_inject_corked);
PG_FUNCTION_INFO_V1(etcdwatch_inject_alarm_at_exit);
PG_FUNCTION_INFO_V1(etcdwatch_inject_run_without_socket);

#define MODULE_NAME "etcdwatch_inject"
#define MAX_ATTACHMENTS 64
#define MAX_WAITERS 256
#define MAX_CLOCKS 256
#define MAX_DELAY_US 5000
#define WAIT_POLL_MS 2

typedef enum Action
{
	ACTION_WAIT,
	ACTION_LOCK,
	ACTION_ERROR,
	ACTION_KILL,
	ACTION_KILL_POSTMASTER,
	ACTION_DELAY
} Action;

static const char *const action_names[] = {
	[ACTION_WAIT] = "wait",
	[ACTION_LOCK] = "lock",
	[ACTION_ERROR] = "error",
	[ACTION_KILL] = "kill",
	[ACTION_KILL_POSTMASTER] = "kill-postmaster",
	[ACTION_DELAY] = "delay",
};

typedef struct Attachment
{
	Oid database; /* InvalidOid in a free slot */
	NameData point;
	Action action;
	int pid;   /* 0 for every process in the database */
	int times; /* firings left, or -1 for no limit */
} Attachment;

typedef struct Waiter
{
	int pid;			 /* 0 in a free slot */
	Attachment *held_by; /* NULL once released */
} Waiter;

typedef struct Clock
{
	pg_atomic_uint32 database;
	pg_atomic_uint64 offset;
} Clock;

typedef struct SharedState
{
	LWLock *lock; /* guards attachments and waiters */
	Attachment attachments[MAX_ATTACHMENTS];
	Waiter waiters[MAX_WAITERS];
	Clock clocks[MAX_CLOCKS]; /* lock-free, as etcdwatch reads them under its locks */
} SharedState;

static SharedState *shared;
static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;

static bool
attached_here(Attachment *attachment, const char *point)
{
	return attachment->database == MyDatabaseId &&
		   namestrcmp(&attachment->point, point) == 0;
}

/* The caller holds the lock. */
static Attachment *
find_due_attachment(const char *point)
{
	for (int i = 0; i < MAX_ATTACHMENTS; i++)
	{
		Attachment *attachment = &shared->attachments[i];

		if (attached_here(attachment, point) && attachment->times != 0 &&
			(attachment->pid == 0 || attachment->pid == MyProcPid))
			return attachment;
	}
	return NULL;
}

/* The caller holds the lock. */
static Waiter *
add_waiter(Attachment *attachment)
{
	for (int i = 0; i < MAX_WAITERS; i++)
	{
		if (shared->waiters[i].pid == 0)
		{
			shared->waiters[i] = (Waiter){.pid = MyProcPid, .held_by = attachment};
			return &shared->waiters[i];
		}
	}
	elog(ERROR, "too many processes wait at injection points");
}

static void
remove_waiter(int code, Datum waiter)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	memset(DatumGetPointer(waiter), 0, sizeof(Waiter));
	LWLockRelease(shared->lock);
}

static bool
is_held(const Waiter *waiter)
{
	bool held;

	LWLockAcquire(shared->lock, LW_SHARED);
	held = waiter->held_by != NULL;
	LWLockRelease(shared->lock);
	return held;
}

/* Polls, because resetting the latch would swallow a wake-up meant for etcdwatch. */
static void
wait_until_detached(Waiter *waiter)
{
	PG_ENSURE_ERROR_CLEANUP(remove_waiter, PointerGetDatum(waiter));
	while (is_held(waiter))
	{
		int woken_by = WaitLatch(NULL, WL_TIMEOUT | WL_POSTMASTER_DEATH, WAIT_POLL_MS,
								 PG_WAIT_EXTENSION);

		/* An orderly exit would try to abort a transaction that may have committed. */
		if (woken_by & WL_POSTMASTER_DEATH)
			_exit(2);
		CHECK_FOR_INTERRUPTS();
	}
	PG_END_ENSURE_ERROR_CLEANUP(remove_waiter, PointerGetDatum(waiter));
	remove_waiter(0, PointerGetDatum(waiter));
}

/* Waits for whoever holds pg_advisory_lock(hashtext(point)). */
static void
pass_advisory_lock(const char *point)
{
	int64 key = (int32) hash_bytes((const unsigned char *) point, (int) strlen(point));
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (key >> 32), (uint32) key, 1);
	(void) LockAcquire(&tag, ShareLock, true, false);
	LockRelease(&tag, ShareLock, true);
}

static void
perform(Action action, const char *point, Waiter *waiter)
{
	switch (action)
	{
		case ACTION_WAIT:
			wait_until_detached(waiter);
			break;
		case ACTION_LOCK:
			pass_advisory_lock(point);
			break;
		case ACTION_ERROR:
			elog(ERROR, "injected error at %s", point);
			break;
		case ACTION_KILL_POSTMASTER:
		case ACTION_KILL:
			elog(LOG, "injected %s at %s", action_names[action], point);
			if (action == ACTION_KILL_POSTMASTER)
				kill(PostmasterPid, SIGKILL);
			/* An orphaned backend would go on past the point, so it dies too. */
			kill(MyProcPid, SIGKILL);
			break;
		case ACTION_DELAY:
			pg_usleep(
				(long) pg_prng_uint64_range(&pg_global_prng_state, 0, MAX_DELAY_US));
			break;
	}
}

static void
reached(const char *point)
{
	Attachment *attachment;
	Action action;
	Waiter *waiter = NULL;

	if (!OidIsValid(MyDatabaseId))
		return;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	attachment = find_due_attachment(point);
	if (attachment == NULL)
	{
		LWLockRelease(shared->lock);
		return;
	}
	action = attachment->action;
	if (attachment->times > 0)
		attachment->times--;
	if (action == ACTION_WAIT)
		waiter = add_waiter(attachment);
	else if (attachment->times == 0)
		attachment->database = InvalidOid;
	LWLockRelease(shared->lock);

	perform(action, point, waiter);
}

/* Clocks are taken from the front and never given back. */
static Clock *
find_clock(bool create)
{
	for (int i = 0; i < MAX_CLOCKS; i++)
	{
		Clock *clock = &shared->clocks[i];
		uint32 owner = pg_atomic_read_u32(&clock->database);

		if (owner == InvalidOid && !create)
			break;
		if (owner == InvalidOid &&
			pg_atomic_compare_exchange_u32(&clock->database, &owner, MyDatabaseId))
			return clock;
		if (owner == MyDatabaseId)
			return clock;
	}
	return NULL;
}

static int64
clock_offset(void)
{
	Clock *clock = find_clock(false);

	return clock ? (int64) pg_atomic_read_u64(&clock->offset) : 0;
}

static Action
parse_action(const char *name, const char *point)
{
	if (strcmp(name, "error") == 0 &&
		(strcmp(point, "commit-visible") == 0 || strcmp(point, "commit-published") == 0 ||
		 strcmp(point, "abort-visible") == 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot raise an error at \"%s\"", point),
				errdetail("The transaction has ended by then."));

	for (size_t i = 0; i < lengthof(action_names); i++)
	{
		if (strcmp(name, action_names[i]) == 0)
			return (Action) i;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown injection action \"%s\"", name));
}

Datum
etcdwatch_inject_attach(PG_FUNCTION_ARGS)
{
	Attachment attachment = {.database = MyDatabaseId};
	const char *point;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("point and action must not be null"));
	if ((!PG_ARGISNULL(2) && PG_GETARG_INT32(2) <= 0) ||
		(!PG_ARGISNULL(3) && PG_GETARG_INT32(3) <= 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("pid and times must be positive"));

	point = text_to_cstring(PG_GETARG_TEXT_PP(0));
	namestrcpy(&attachment.point, point);
	attachment.action = parse_action(text_to_cstring(PG_GETARG_TEXT_PP(1)), point);
	attachment.pid = PG_ARGISNULL(2) ? 0 : PG_GETARG_INT32(2);
	attachment.times = PG_ARGISNULL(3) ? -1 : PG_GETARG_INT32(3);

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	for (int i = 0; i < MAX_ATTACHMENTS; i++)
	{
		if (!OidIsValid(shared->attachments[i].database))
		{
			shared->attachments[i] = attachment;
			LWLockRelease(shared->lock);
			PG_RETURN_VOID();
		}
	}
	elog(ERROR, "too many attached injection points");
	PG_RETURN_VOID();
}

Datum
etcdwatch_inject_detach(PG_FUNCTION_ARGS)
{
	const char *point = text_to_cstring(PG_GETARG_TEXT_PP(0));

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	for (int i = 0; i < MAX_WAITERS; i++)
	{
		Waiter *waiter = &shared->waiters[i];

		if (waiter->held_by && attached_here(waiter->held_by, point))
			waiter->held_by = NULL;
	}
	for (int i = 0; i < MAX_ATTACHMENTS; i++)
	{
		if (attached_here(&shared->attachments[i], point))
			shared->attachments[i].database = InvalidOid;
	}
	LWLockRelease(shared->lock);
	PG_RETURN_VOID();
}

Datum
etcdwatch_inject_waiting(PG_FUNCTION_ARGS)
{
	const char *point = text_to_cstring(PG_GETARG_TEXT_PP(0));
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	LWLockAcquire(shared->lock, LW_SHARED);
	for (int i = 0; i < MAX_WAITERS; i++)
	{
		const Waiter *waiter = &shared->waiters[i];
		Datum pid = Int32GetDatum(waiter->pid);
		bool isnull = false;

		if (waiter->held_by && attached_here(waiter->held_by, point))
			tuplestore_putvalues(result->setResult, result->setDesc, &pid, &isnull);
	}
	LWLockRelease(shared->lock);
	return (Datum) 0;
}

static void
wake_etcdwatch_workers(void)
{
	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		PGPROC *proc = &ProcGlobal->allProcs[i];
		const char *type = proc->pid ? GetBackgroundWorkerTypeByPid(proc->pid) : NULL;

		if (type && strncmp(type, "etcdwatch", strlen("etcdwatch")) == 0)
			SetLatch(&proc->procLatch);
	}
}

Datum
etcdwatch_inject_advance_clock(PG_FUNCTION_ARGS)
{
	const Interval *amount = PG_GETARG_INTERVAL_P(0);
	int64 days = (int64) amount->month * DAYS_PER_MONTH + amount->day;
	int64 microseconds = days * USECS_PER_DAY + amount->time;
	Clock *clock = find_clock(true);

	if (microseconds < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the lease clock cannot go back"));
	if (clock == NULL)
		elog(ERROR, "too many databases have moved their clocks");

	pg_atomic_fetch_add_u64(&clock->offset, microseconds);
	wake_etcdwatch_workers();
	PG_RETURN_VOID();
}

Datum
etcdwatch_inject_corked(PG_FUNCTION_ARGS)
{
	int corked;
	socklen_t size = sizeof(corked);

	if (getsockopt(MyProcPort->sock, IPPROTO_TCP, TCP_CORK, &corked, &size) != 0)
		elog(ERROR, "could not ask the client's socket: %m");
	PG_RETURN_BOOL(corked != 0);
}

static void
await_alarm(int code, Datum arg)
{
	if (!get_timeout_active(USER_TIMEOUT))
		return;
	(void) get_timeout_indicator(USER_TIMEOUT, true);
	while (!get_timeout_indicator(USER_TIMEOUT, false))
		pg_usleep(1000);
}

Datum
etcdwatch_inject_alarm_at_exit(PG_FUNCTION_ARGS)
{
	on_proc_exit(await_alarm, 0);
	PG_RETURN_VOID();
}

/* As in a background worker whose rows go to a queue.  The query must not fail. */
Datum
etcdwatch_inject_run_without_socket(PG_FUNCTION_ARGS)
{
	DestReceiver remote = *None_Receiver;
	struct Port *port = MyProcPort;
	uint64 rows;

	remote.mydest = DestRemote;
	SPI_connect();
	MyProcPort = NULL;
	(void) SPI_execute_extended(text_to_cstring(PG_GETARG_TEXT_PP(0)),
								&(SPIExecuteOptions){.dest = &remote});
	MyProcPort = port;
	rows = SPI_processed;
	SPI_finish();
	PG_RETURN_INT64((int64) rows);
}

/* As a library does that keeps an audit log or a materialized view. */
static void
run_query_at_commit(XactEvent event, void *arg)
{
	const char *query;

	if (event != XACT_EVENT_PRE_COMMIT)
		return;
	query = GetConfigOption("inject.at_commit", true, false);
	if (query == NULL || query[0] == '\0')
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	(void) SPI_execute(query, false, 0);
	SPI_finish();
	PopActiveSnapshot();
}

static void
request_shared_state(void)
{
	if (next_shmem_request)
		next_shmem_request();
	RequestAddinShmemSpace(sizeof(SharedState));
	RequestNamedLWLockTranche(MODULE_NAME, 1);
}

static void
create_shared_state(void)
{
	bool found;

	if (next_shmem_startup)
		next_shmem_startup();
	shared = ShmemInitStruct(MODULE_NAME, sizeof(SharedState), &found);
	if (found)
		return;

	memset(shared, 0, sizeof(SharedState));
	shared->lock = &GetNamedLWLockTranche(MODULE_NAME)->lock;
	for (int i = 0; i < MAX_CLOCKS; i++)
	{
		pg_atomic_init_u32(&shared->clocks[i].database, InvalidOid);
		pg_atomic_init_u64(&shared->clocks[i].offset, 0);
	}
}

void
_PG_init(void)
{
	static InjectionHooks hooks = {.reached = reached, .clock_offset = clock_offset};

	if (!process_shared_preload_libraries_in_progress)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s must be loaded via shared_preload_libraries", MODULE_NAME));

	next_shmem_request = shmem_request_hook;
	shmem_request_hook = request_shared_state;
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = create_shared_state;
	RegisterXactCallback(run_query_at_commit, NULL);
	*find_rendezvous_variable(INJECTION_RENDEZVOUS) = &hooks;
}
