/*
 * module.c
 *	  Loads etcdwatch into the server, and hooks it in.
 *
 * src/README.md explains the whole.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "tcop/utility.h"

#include "api/ddl.h"
#include "api/seal.h"
#include "worker/worker.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void); /* NOLINT(readability-redundant-declaration) */

InjectionHooks **injection_hooks;

static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;
static object_access_hook_type next_object_access;
static ProcessUtility_hook_type next_process_utility;

/* The arguments of ProcessUtility(). */
typedef struct Utility
{
	PlannedStmt *statement;
	const char *query;
	bool read_only_tree;
	ProcessUtilityContext context;
	ParamListInfo parameters;
	QueryEnvironment *environment;
	DestReceiver *destination;
	QueryCompletion *completion;
} Utility;

static void
on_shmem_request(void)
{
	if (next_shmem_request)
		next_shmem_request();
	shared_request();
}

static void
on_shmem_startup(void)
{
	if (next_shmem_startup)
		next_shmem_startup();
	shared_startup();
}

static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int column, void *arg)
{
	if (next_object_access)
		next_object_access(access, class, object, column, arg);
	owners_notice(access, class, object);
	ddl_notice(access, class, object, column, arg);
}

static void
run_utility(const Utility *u)
{
	next_process_utility(u->statement, u->query, u->read_only_tree, u->context,
						 u->parameters, u->environment, u->destination, u->completion);
}

static void
run_without_worker(const Utility *utility, Oid database)
{
	PG_ENSURE_ERROR_CLEANUP(workers_resume, 0);
	{
		evict_worker(database);
		run_utility(utility);
	}
	PG_END_ENSURE_ERROR_CLEANUP(workers_resume, 0);
	workers_resume(0, 0);
}

static void
run_and_follow(const Utility *utility, Node *parsed)
{
	Oid vacate = evict_target(parsed);
	DdlStatement ddl;

	seal_check(parsed);
	adopt_before(parsed);
	ddl_begin(&ddl, parsed);
	PG_TRY();
	{
		if (OidIsValid(vacate))
			run_without_worker(utility, vacate);
		else
			run_utility(utility);
	}
	PG_FINALLY();
	{
		ddl_end(&ddl);
	}
	PG_END_TRY();

	if (ddl.changes != NIL)
		follow_changes(ddl.changes);
	adopt_after(parsed);
	evict_if_settings_change(parsed);
	shrink_after(parsed);
}

static void
on_utility(PlannedStmt *statement, const char *query, bool read_only_tree,
		   ProcessUtilityContext context, ParamListInfo parameters,
		   QueryEnvironment *environment, DestReceiver *destination,
		   QueryCompletion *completion)
{
	Utility utility = {statement,  query,		read_only_tree, context,
					   parameters, environment, destination,	completion};
	Node *parsed = statement->utilityStmt;

	/*
	 * A subcommand is part of the statement around it.  The others change no
	 * table themselves, and some run while the transaction is aborted.
	 */
	if (context == PROCESS_UTILITY_SUBCOMMAND || IsA(parsed, TransactionStmt) ||
		IsA(parsed, CallStmt) || IsA(parsed, DoStmt) || IsA(parsed, DeallocateStmt) ||
		IsA(parsed, DiscardStmt))
		run_utility(&utility);
	else
		run_and_follow(&utility, parsed);
}

void
_PG_init(void)
{
	injection_hooks = (InjectionHooks **) find_rendezvous_variable(INJECTION_RENDEZVOUS);

	store_init();

	/* Each use then raises an error.  pg_upgrade only moves the tables. */
	if (!process_shared_preload_libraries_in_progress)
		return;
	settings_define();
	if (IsBinaryUpgrade)
		return;

	commit_init();
	ddl_init();
	cork_init();
	authors_init();
	seal_init();
	launcher_register();

	next_shmem_request = shmem_request_hook;
	shmem_request_hook = on_shmem_request;
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = on_shmem_startup;
	next_object_access = object_access_hook;
	object_access_hook = on_object_access;
	next_process_utility =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
}
