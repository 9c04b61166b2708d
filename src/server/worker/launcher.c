/*
 * launcher.c
 *	  Starts a worker wherever one is due, and has them share their slots.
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

typedef struct Launched
{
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
launch(Oid database)
{
	BackgroundWorker worker =
		describe_worker("etcdwatch worker", "etcdwatch_worker_main");
	BackgroundWorkerHandle *handle;
	Launched *entry;

	worker.bgw_main_arg = ObjectIdGetDatum(database);
	worker.bgw_notify_pid = MyProcPid;
	if (list_length(launched) >= max_workers ||
		!RegisterDynamicBackgroundWorker(&worker, &handle))
		return false;

	entry = palloc(sizeof(Launched));
	*entry = (Launched){database, handle};
	launched = lappend(launched, entry);
	return true;
}

/* The databases of the workers that have not yet exited. */
static List *
reap(void)
{
	List *busy = NIL;
	ListCell *cell;

	foreach(cell, launched)
	{
		Launched *entry = lfirst(cell);
		pid_t pid;

		if (GetBackgroundWorkerPid(entry->handle, &pid) != BGWH_STOPPED)
			busy = lappend_oid(busy, entry->database);
		else
		{
			pfree(entry->handle);
			pfree(entry);
			launched = foreach_delete_current(launched, cell);
		}
	}
	return busy;
}

/* Launch what is due and has a slot.  Returns when to look again. */
static int64
launch_due(void)
{
	List *busy = reap();
	Space *space;
	int waiting;
	int64 next;

	while ((space = launcher_choose(busy, &waiting, &next)) && launch(space->database))
	{
		busy = lappend_oid(busy, space->database);
		launcher_launched(space);
	}
	while (waiting == 0 && unvisited != NIL &&
		   (list_member_oid(busy, linitial_oid(unvisited)) ||
			launch(linitial_oid(unvisited))))
		unvisited = list_delete_first(unvisited);
	list_free(busy);

	waiting += unvisited != NIL;
	launcher_report(list_length(launched), waiting);
	return waiting > 0 ? Min(next, clock_after(SLOT_POLL)) : next;
}

static void
detach(int code, Datum arg)
{
	launcher_attach(NULL);
}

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
		sleep_until(launch_due(), WAIT_WORK);
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			launcher_request_all();
		}
	}
}
