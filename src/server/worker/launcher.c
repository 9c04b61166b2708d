/*
 * launcher.c
 *	  Starts workers and reapers where they are due, and has them share their slots.
 *
 * After a start or a promotion it also sends one to every database, since only
 * a process that is connected there can tell whether it has leases.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "worker/worker.h"

/* Nobody tells us when another extension's worker frees its slot. */
#define SLOT_POLL MILLISECONDS(100)

/* Work that has had no slot for this long takes that of an attempt which is as old. */
#define PREEMPT_AFTER MILLISECONDS(50)
#define PREEMPT_POLL MILLISECONDS(10)

typedef enum ProcessKind
{
	WORKER,
	REAPER
} ProcessKind;

typedef struct Launched
{
	ProcessKind kind;
	Oid database;
	BackgroundWorkerHandle *handle;
} Launched;

static List *launched = NIL;
static List *unvisited = NIL;

static BackgroundWorker
describe_worker(const char *name, const char *function)
{
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = EXTENSION_NAME,
	};

	strlcpy(worker.bgw_name, name, BGW_MAXLEN);
	strlcpy(worker.bgw_type, name, BGW_MAXLEN);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	return worker;
}

/* Have the postmaster start the launcher, and start it again if it fails. */
void
launcher_register(void)
{
	BackgroundWorker launcher =
		describe_worker("etcdwatch launcher", "etcdwatch_launcher_main");

	launcher.bgw_restart_time = 1;
	RegisterBackgroundWorker(&launcher);
}

static void
list_databases(void)
{
	MemoryContext outer = CurrentMemoryContext;
	TableScanDesc scan;
	Relation catalog;
	HeapTuple tuple;

	StartTransactionCommand();
	MemoryContextSwitchTo(outer);
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		/* A limit below -1 marks a database whose DROP was interrupted. */
		if (database->datallowconn && database->datconnlimit >= -1)
			unvisited = lappend_oid(unvisited, database->oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(outer);
}

static bool
launch(ProcessKind kind, Oid database)
{
	BackgroundWorker worker =
		kind == WORKER ? describe_worker("etcdwatch worker", "etcdwatch_worker_main")
					   : describe_worker("etcdwatch reaper", "etcdwatch_reaper_main");
	BackgroundWorkerHandle *handle;
	Launched *entry;

	worker.bgw_main_arg = ObjectIdGetDatum(database);
	worker.bgw_notify_pid = MyProcPid;
	if (list_length(launched) >= max_workers ||
		!RegisterDynamicBackgroundWorker(&worker, &handle))
		return false;

	entry = palloc(sizeof(Launched));
	*entry = (Launched){kind, database, handle};
	launched = lappend(launched, entry);
	return true;
}

/* Returns the databases of the workers that are left. */
static List *
forget_exited(void)
{
	List *busy = NIL;
	ListCell *cell;

	foreach(cell, launched)
	{
		Launched *entry = lfirst(cell);
		pid_t pid;

		if (GetBackgroundWorkerPid(entry->handle, &pid) == BGWH_STOPPED)
		{
			pfree(entry->handle);
			pfree(entry);
			launched = foreach_delete_current(launched, cell);
		}
		else if (entry->kind == WORKER)
			busy = lappend_oid(busy, entry->database);
	}
	return busy;
}

/* One look at what is due. */
typedef struct Pass
{
	List *busy;	   /* databases that have a worker */
	List *demands; /* for reapers, that are not yet met */
	int waiting;   /* processes for which others are to yield */
	int64 oldest;  /* since when anything that is urgent has had no slot */
	int64 next;
} Pass;

static bool
launch_reaper(Pass *pass, const ReaperDemand *demand)
{
	int64 another;

	if (!launch(REAPER, demand->space->database))
		return false;
	another = reaper_launched(demand->space);
	pass->next = Min(pass->next, another);
	return true;
}

static ReaperDemand *
oldest_first_demand(List *demands)
{
	ReaperDemand *oldest = NULL;
	ListCell *cell;

	foreach(cell, demands)
	{
		ReaperDemand *demand = lfirst(cell);

		if (demand->first && (oldest == NULL || demand->since < oldest->since))
			oldest = demand;
	}
	return oldest;
}

/* Workers, and each database's first reaper, get slots in the order of their need. */
static void
launch_needed(Pass *pass)
{
	Space *space;
	int64 next;

	for (;;)
	{
		ReaperDemand *demand = oldest_first_demand(pass->demands);

		space = launcher_choose(pass->busy, &pass->waiting, &next);
		if (demand && (space == NULL || demand->since < space->due))
		{
			if (!launch_reaper(pass, demand))
				break;
			pass->demands = list_delete_ptr(pass->demands, demand);
			pfree(demand);
		}
		else if (space && launch(WORKER, space->database))
		{
			pass->busy = lappend_oid(pass->busy, space->database);
			launcher_launched(space);
		}
		else
			break;
	}
	pass->oldest = space ? space->due : NEVER;
	pass->next = Min(pass->next, next);
}

/* Further reapers take only free slots, and for slow lanes, not the last one. */
static void
launch_further_reapers(Pass *pass)
{
	ListCell *cell;

	foreach(cell, pass->demands)
		pass->waiting += ((ReaperDemand *) lfirst(cell))->first;
	foreach(cell, pass->demands)
	{
		ReaperDemand *demand = lfirst(cell);
		bool urgent = demand->urgent_since != NEVER;

		if (pass->waiting == 0 && (urgent || list_length(launched) + 1 < max_workers) &&
			launch_reaper(pass, demand))
			continue;
		pass->oldest = Min(pass->oldest, demand->urgent_since);
		pass->next = Min(pass->next, clock_after(SLOT_POLL));
	}
}

/* Launch what is due and has a slot.  Returns when to look again. */
static int64
launch_due(void)
{
	Pass pass = {.busy = forget_exited(), .next = NEVER};

	pass.demands = reapers_demanded(&pass.next);
	launch_needed(&pass);
	launch_further_reapers(&pass);
	while (pass.waiting == 0 && unvisited != NIL &&
		   (list_member_oid(pass.busy, linitial_oid(unvisited)) ||
			launch(WORKER, linitial_oid(unvisited))))
		unvisited = list_delete_first(unvisited);
	list_free(pass.busy);
	list_free_deep(pass.demands);

	pass.waiting += unvisited != NIL;
	launcher_report(list_length(launched), pass.waiting);
	if (pass.oldest < clock_now() - PREEMPT_AFTER)
		reapers_preempt(clock_now() - PREEMPT_AFTER);
	if (pass.oldest != NEVER)
		return Min(pass.next, clock_after(PREEMPT_POLL));
	return pass.waiting > 0 ? Min(pass.next, clock_after(SLOT_POLL)) : pass.next;
}

static void
detach(int code, Datum arg)
{
	LWLockReleaseAll(); /* an error may have left one held */
	launcher_attach(NULL);
}

/* The entry point of the process. */
void
etcdwatch_launcher_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	MemoryContextSwitchTo(TopMemoryContext);

	before_shmem_exit(detach, 0);
	launcher_attach(MyProc);
	list_databases();

	for (;;)
	{
		int64 next = launch_due();

		if (!leases_remove_orphans())
			next = Min(next, clock_after(SLOT_POLL));
		sleep_until(next, WAIT_WORK);
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			launcher_request_all();
		}
	}
}
