/*
 * seal.c
 *	  Refuses what PostgreSQL would still let a command do to the storage.
 *
 * As materialized views, its relations are closed to writes, TRUNCATE and
 * triggers.  What remains is REFRESH, DDL, and reading those that views need.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "api/seal.h"

PG_FUNCTION_INFO_V1(etcdwatch_sealed);

static ExecutorCheckPerms_hook_type next_check_permissions;

Datum
etcdwatch_sealed(PG_FUNCTION_ARGS)
{
	ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("cannot refresh the storage of etcdwatch")));
}

static void
refuse_on(RangeVar *relation, const char *action)
{
	if (store_is_storage(RangeVarGetRelid(relation, NoLock, true)))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot %s \"%s\"", action, relation->relname),
						errdetail("It is part of the storage of etcdwatch.")));
}

/* These change where and how rows are kept, and neither the rows nor who sees them. */
static bool
only_tunes(List *commands)
{
	ListCell *cell;

	foreach(cell, commands)
	{
		AlterTableType type = lfirst_node(AlterTableCmd, cell)->subtype;

		if (type != AT_SetRelOptions && type != AT_ResetRelOptions &&
			type != AT_SetTableSpace && type != AT_SetCompression &&
			type != AT_ChangeOwner)
			return false;
	}
	return true;
}

static void
check_alter(AlterTableStmt *statement)
{
	/* pg_restore --disable-triggers alters the tables of 1.0. */
	if (!only_tunes(statement->cmds) && OidIsValid(store_extension()) &&
		store_catalog() != CATALOG_1_0)
		refuse_on(statement->relation, "alter");
}

static void
check_rename(RenameStmt *statement)
{
	if (statement->relation)
		refuse_on(statement->relation, "rename");
	else if (statement->renameType == OBJECT_SCHEMA && OidIsValid(store_extension()) &&
			 get_namespace_oid(statement->subname, true) == store_schema())
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot rename schema \"%s\"", statement->subname),
			 errdetail("Clients and dumps find extension \"etcdwatch\" by that name.")));
}

/* Outside the extension, pg_dump would take it for a user's. */
static void
check_membership(AlterExtensionContentsStmt *statement)
{
	if (statement->objtype == OBJECT_MATVIEW && statement->action < 0)
		refuse_on(makeRangeVarFromNameList((List *) statement->object), "release");
}

static void
check_drop(DropStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->objects)
	{
		if (statement->removeType == OBJECT_INDEX)
			refuse_on(makeRangeVarFromNameList(lfirst(cell)), "drop");

		/* In the order that DROP takes its locks, it could deadlock with our worker. */
		if ((statement->removeType == OBJECT_EXTENSION ||
			 statement->removeType == OBJECT_SCHEMA) &&
			strcmp(strVal(lfirst(cell)), EXTENSION_NAME) == 0 && superuser() &&
			!XactReadOnly)
			store_await_unpinned();
	}
}

static void
check_statistics(CreateStatsStmt *statement)
{
	if (IsA(linitial(statement->relations), RangeVar))
		refuse_on(linitial(statement->relations), "create statistics on");
}

/*
 * A pg_dump that began before ALTER EXTENSION UPDATE still asks for the tables of
 * 1.0, which it does not lock.  It must not take them for an empty store.
 */
static void
check_dump_of(Oid relid)
{
	HeapTuple successor;
	bool too_old;

	if (!IsolationUsesXactSnapshot() || !OidIsValid(store_extension()) ||
		store_catalog() == CATALOG_1_0 || !OidIsValid(files_behind(relid)))
		return;

	/* Nothing updates the row of a relation's type. */
	successor =
		SearchSysCache1(TYPEOID, ObjectIdGetDatum(get_rel_type_id(files_behind(relid))));
	if (!HeapTupleIsValid(successor))
		return;
	too_old = XidInMVCCSnapshot(HeapTupleHeaderGetXmin(successor->t_data),
								GetTransactionSnapshot());
	ReleaseSysCache(successor);
	if (too_old)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("extension \"etcdwatch\" was updated during this dump"),
						errhint("Try again.")));
}

/* The lock makes an update that is under way end first. */
static void
check_copy(CopyStmt *statement)
{
	RangeVar *table = statement->relation;

	if (!statement->is_from && table && table->schemaname &&
		strcmp(table->schemaname, EXTENSION_NAME) == 0)
		check_dump_of(RangeVarGetRelid(table, AccessShareLock, true));
}

/* This is how pg_dump --inserts reads. */
static void
check_cursor(DeclareCursorStmt *statement)
{
	List *tables = castNode(Query, statement->query)->rtable;

	if (list_length(tables) == 1)
		check_dump_of(linitial_node(RangeTblEntry, tables)->relid);
}

/* Call this before a utility statement runs. */
void
seal_check(Node *parsed)
{
	if (IsA(parsed, RefreshMatViewStmt))
		refuse_on(((RefreshMatViewStmt *) parsed)->relation, "refresh");
	else if (IsA(parsed, IndexStmt))
		refuse_on(((IndexStmt *) parsed)->relation, "create an index on");
	else if (IsA(parsed, CreateTrigStmt))
		refuse_on(((CreateTrigStmt *) parsed)->relation, "create a trigger on");
	else if (IsA(parsed, CreateStatsStmt))
		check_statistics((CreateStatsStmt *) parsed);
	else if (IsA(parsed, AlterTableStmt))
		check_alter((AlterTableStmt *) parsed);
	else if (IsA(parsed, RenameStmt))
		check_rename((RenameStmt *) parsed);
	else if (IsA(parsed, AlterObjectSchemaStmt) &&
			 ((AlterObjectSchemaStmt *) parsed)->relation)
		refuse_on(((AlterObjectSchemaStmt *) parsed)->relation, "move");
	else if (IsA(parsed, AlterExtensionContentsStmt))
		check_membership((AlterExtensionContentsStmt *) parsed);
	else if (IsA(parsed, DropStmt))
		check_drop((DropStmt *) parsed);
	else if (IsA(parsed, CopyStmt))
		check_copy((CopyStmt *) parsed);
	else if (IsA(parsed, DeclareCursorStmt))
		check_cursor((DeclareCursorStmt *) parsed);
}

static bool
holds_stored_rows(const RangeTblEntry *entry)
{
	if (entry->rtekind != RTE_RELATION)
		return false;
	if (entry->relkind == RELKIND_TOASTVALUE)
		return store_is_toast(entry->relid);
	return entry->relkind == RELKIND_MATVIEW && store_is_storage(entry->relid);
}

/* pg_read_all_data would read past the views, which read as the storage's owner. */
static bool
check_permissions(CHECK_PERMISSIONS_PARAMETERS)
{
	ListCell *cell;

	foreach(cell, range_table)
	{
		RangeTblEntry *entry = lfirst(cell);
		Oid reader;

		if (!holds_stored_rows(entry))
			continue;
		reader = entry_checked_as(entry);
		if (owns_table(entry->relid, OidIsValid(reader) ? reader : GetUserId()))
			continue;
		if (report)
			aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(entry->relkind),
						   get_rel_name(entry->relid));
		return false;
	}
	return next_check_permissions == NULL ||
		   next_check_permissions(CHECK_PERMISSIONS_ARGUMENTS);
}

void
seal_init(void)
{
	next_check_permissions = ExecutorCheckPerms_hook;
	ExecutorCheckPerms_hook = check_permissions;
}
