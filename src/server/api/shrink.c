/*
 * shrink.c
 *	  Makes VACUUM FULL shrink the storage, which PostgreSQL would silently skip.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "api/seal.h"

static bool
has_option(VacuumStmt *statement, const char *name)
{
	bool chosen = false;
	ListCell *cell;

	foreach(cell, statement->options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			chosen = defGetBoolean(lfirst(cell));
	}
	return chosen;
}

/* The name of a table of 1.0 stands for its successor. */
static bool
is_named(VacuumStmt *statement, Oid storage)
{
	ListCell *cell;

	foreach(cell, statement->rels)
	{
		Oid relid =
			RangeVarGetRelid(lfirst_node(VacuumRelation, cell)->relation, NoLock, true);

		if (relid == storage || files_behind(relid) == storage)
			return true;
	}
	return statement->rels == NIL;
}

static bool
lock_for_shrinking(VacuumStmt *statement, Oid storage)
{
	if (has_option(statement, "skip_locked"))
		return ConditionalLockRelationOid(storage, AccessExclusiveLock);
	LockRelationOid(storage, AccessExclusiveLock);
	return true;
}

/* Call this after a utility statement.  Like VACUUM, it commits after each relation. */
void
shrink_after(Node *parsed)
{
	VacuumStmt *statement = (VacuumStmt *) parsed;
	Oid storage;

	if (!IsA(parsed, VacuumStmt) || !has_option(statement, "full"))
		return;
	for (int i = 0; OidIsValid(store_extension()) && store_catalog() != CATALOG_1_0 &&
					OidIsValid(storage = store_storage(i));
		 i++)
	{
		if (!is_named(statement, storage) ||
			!(rights_own_database() || may_maintain(storage, GetUserId())) ||
			!lock_for_shrinking(statement, storage) || !store_is_storage(storage))
			continue;

		PushActiveSnapshot(GetTransactionSnapshot());
		files_shrink(storage, has_option(statement, "verbose"));
		PopActiveSnapshot();
		CommitTransactionCommand();
		StartTransactionCommand();
	}
}
