/*
 * evict.c
 *	  Gets a worker out of the way of commands on its database.
 *
 * PostgreSQL asks only autovacuum to leave a database that is to be dropped,
 * renamed, moved or copied.  And it tells nobody of ALTER DATABASE SET.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/syscache.h"

#include "worker/worker.h"

/* After this the command goes ahead, and waits a little itself. */
#define PATIENCE SECONDS(5)
#define POLL_INTERVAL MILLISECONDS(2)

static DefElem *
find_option(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return lfirst(cell);
	}
	return NULL;
}

static const char *
name_to_vacate(Node *statement)
{
	DefElem *template;

	switch (nodeTag(statement))
	{
		case T_DropdbStmt:
			return ((DropdbStmt *) statement)->dbname;
		case T_RenameStmt:
			return ((RenameStmt *) statement)->renameType == OBJECT_DATABASE
					   ? ((RenameStmt *) statement)->subname
					   : NULL;
		case T_AlterDatabaseStmt:
			return find_option(((AlterDatabaseStmt *) statement)->options, "tablespace")
					   ? ((AlterDatabaseStmt *) statement)->dbname
					   : NULL;
		case T_CreatedbStmt:
			template = find_option(((CreatedbStmt *) statement)->options, "template");
			return template && template->arg ? defGetString(template) : "template1";
		default:
			return NULL;
	}
}

static bool
is_template(Oid database)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));
	bool result =
		HeapTupleIsValid(tuple) && ((Form_pg_database) GETSTRUCT(tuple))->datistemplate;

	if (HeapTupleIsValid(tuple))
		ReleaseSysCache(tuple);
	return result;
}

/* The database that a statement needs to itself, if the caller has a right to that. */
Oid
evict_target(Node *statement)
{
	const char *name = name_to_vacate(statement);
	Oid database = name ? get_database_oid(name, true) : InvalidOid;

	if (OidIsValid(database) && (owns_database(database, GetUserId()) ||
								 (IsA(statement, CreatedbStmt) && is_template(database))))
		return database;
	return InvalidOid;
}

/* workers_resume() must follow, also on an error. */
void
evict_worker(Oid database)
{
	int64 deadline = clock_after(PATIENCE);

	while (!workers_suspend(database) && clock_now() < deadline)
		sleep_until(clock_after(POLL_INTERVAL), WAIT_WORKER);
}

static bool
may_be_ours(const VariableSetStmt *set)
{
	return set->name == NULL ||
		   pg_strncasecmp(set->name, EXTENSION_NAME ".", strlen(EXTENSION_NAME ".")) == 0;
}

/* Call this after the statement has run. */
void
evict_if_settings_change(Node *statement)
{
	Intent restart = {.kind = INTENT_RESTART_WORKER, .target = {InvalidOid}};

	if (IsA(statement, AlterDatabaseSetStmt) &&
		may_be_ours(((AlterDatabaseSetStmt *) statement)->setstmt))
	{
		restart.target.database =
			get_database_oid(((AlterDatabaseSetStmt *) statement)->dbname, false);
		intent_add(restart);
	}
	else if (IsA(statement, AlterRoleSetStmt) && superuser() &&
			 may_be_ours(((AlterRoleSetStmt *) statement)->setstmt))
		intent_add(restart);
}
