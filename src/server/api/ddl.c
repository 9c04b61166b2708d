/*
 * ddl.c
 *	  Notices, while a statement runs, what it does to tables and their types.
 *
 * The object access hook sees every way in: cascades, DROP OWNED, subcommands.
 * But it is called with the catalogs half changed.  So it only takes notes, and
 * follow.c acts on them when the statement is done.  Nothing that pg_restore
 * does to a table counts as a change, as history may not be loaded by then.
 *
 * Other extensions change tables from C, with no statement around it: TimescaleDB
 * adds an inheritance child in the midst of an INSERT.  That is followed, or
 * refused, as the transaction commits.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "api/ddl.h"

static Node no_statement = {T_Invalid};
static DdlStatement unannounced = {.parsed = &no_statement};
static DdlStatement *running = &unannounced;

/* ddl_end() must follow, also on an error. */
void
ddl_begin(DdlStatement *statement, Node *parsed)
{
	CreateTrigStmt *create =
		IsA(parsed, CreateTrigStmt) ? (CreateTrigStmt *) parsed : NULL;

	if (create && create->replace && trigger_name_is_ours(create->trigname) &&
		OidIsValid(store_extension()))
		follow_refuse_trigger_change(create->relation->relname);

	*statement = (DdlStatement){
		.parsed = parsed, .context = CurrentMemoryContext, .outer = running};
	running = statement;
}

void
ddl_end(DdlStatement *statement)
{
	running = statement->outer;
}

static DdlChange *
note_in(DdlStatement *statement, DdlChangeKind kind, Oid object)
{
	DdlChange *change = palloc0(sizeof(DdlChange));

	change->kind = kind;
	change->object = object;
	change->subxact = GetCurrentSubTransactionId();
	statement->changes = lappend(statement->changes, change);
	return change;
}

static DdlChange *
note(DdlChangeKind kind, Oid object)
{
	return note_in(running, kind, object);
}

static bool
has_subcommand(bool (*test)(AlterTableType type))
{
	ListCell *cell;

	if (!IsA(running->parsed, AlterTableStmt))
		return false;
	foreach(cell, ((AlterTableStmt *) running->parsed)->cmds)
	{
		if (test(lfirst_node(AlterTableCmd, cell)->subtype))
			return true;
	}
	return false;
}

static bool
rewrites_column(AlterTableType type)
{
	return subcommand_rewrites_column(type);
}

static bool
drops_not_null(AlterTableType type)
{
	return type == AT_DropNotNull;
}

static bool
may_end_permanence(AlterTableType type)
{
	return type == AT_SetUnLogged || type == AT_AddOf;
}

/* The check waits for the commit, so that a migration can replace a primary key. */
static void
check_key_at_commit(Oid relid)
{
	if (tracked_by_oid(relid))
		intent_add((Intent){.kind = INTENT_CHECK_KEY, .relid = relid});
}

static DdlChange *
note_column(DdlChangeKind kind, Oid relid, int column)
{
	DdlChange *change = note(kind, relid);

	change->number = (AttrNumber) column;
	change->column = get_attname(relid, change->number, true);
	return change;
}

/* The catalog caches still show the column as it was. */
static void
notice_altered_column(Oid relid, int column)
{
	if (IsA(running->parsed, RenameStmt))
		note_column(DDL_COLUMN_RENAMED, relid, column)->new_name =
			((RenameStmt *) running->parsed)->newname;
	else if (has_subcommand(rewrites_column))
	{
		DdlChange *change = note_column(DDL_COLUMN_REWRITTEN, relid, column);
		Relation rel = relation_open(relid, NoLock);

		change->old_type = get_atttype(relid, change->number);
		change->old_file = relation_file(rel);
		relation_close(rel, NoLock);
	}
	if (has_subcommand(drops_not_null))
		check_key_at_commit(relid);
}

/* Who may select a new column is judged again at commit, after a migration's REVOKE. */
static void
notice_added_column(Oid relid, int column)
{
	MemoryContext caller;
	ListCell *cell;

	note(DDL_COLUMN_ADDED, relid)->number = (AttrNumber) column;
	if (tracked_by_oid(relid) == NULL)
		return;
	foreach(cell, unannounced.changes)
	{
		DdlChange *earlier = lfirst(cell);

		if (earlier->kind == DDL_COLUMNS_SETTLED && earlier->object == relid)
			return;
	}
	caller = MemoryContextSwitchTo(TopTransactionContext);
	note_in(&unannounced, DDL_COLUMNS_SETTLED, relid)->number = (AttrNumber) column;
	MemoryContextSwitchTo(caller);
}

static void
notice_linked_child(Oid child, Oid parent)
{
	TrackedTable *table = tracked_containing(parent);

	/* Refuse a tracked partition now, before its trigger collides with the parent's. */
	if (table && IsA(running->parsed, AlterTableStmt))
		shape_check_members(table->relid, child);
	if (table)
		note(DDL_CHILD_LINKED, child)->parent = parent;
}

static bool
is_renaming(void)
{
	return IsA(running->parsed, RenameStmt) ||
		   IsA(running->parsed, AlterObjectSchemaStmt);
}

static void
notice_renamed_relation(Oid relid)
{
	if (tracked_by_oid(relid))
		swap_remember_name(relid);
	note(DDL_TABLE_NAMED, relid);
}

/* The tables in it all get new names. */
static void
notice_renamed_schema(Oid schema)
{
	ListCell *cell;

	foreach(cell, tracked_read_all())
	{
		TrackedTable *table = lfirst(cell);

		if (get_rel_namespace(table->relid) == schema)
			swap_remember_name(table->relid);
	}
	note(DDL_SCHEMA_NAMED, schema);
}

static void
notice_altered(Oid class, Oid object, int column, ObjectAccessPostAlter *details)
{
	CaptureTrigger trigger;

	if (class == RelationRelationId && column > 0)
		notice_altered_column(object, column);
	else if (class == RelationRelationId && has_subcommand(may_end_permanence))
		note(DDL_TABLE_UNLOGGED, object);
	else if (class == RelationRelationId && is_renaming())
		notice_renamed_relation(object);
	else if (class == NamespaceRelationId && is_renaming())
		notice_renamed_schema(object);
	else if (class == InheritsRelationId)
		notice_linked_child(object, details->auxiliary_id);
	else if (class == TypeRelationId && IsA(running->parsed, AlterEnumStmt) &&
			 ((AlterEnumStmt *) running->parsed)->oldVal)
		note(DDL_TYPE_CHANGED, object);
	else if (class == TypeRelationId && IsA(running->parsed, AlterDomainStmt))
		note(DDL_DOMAIN_ALTERED, object);
	else if (class == TriggerRelationId)
	{
		if (IsA(running->parsed, RenameStmt) && trigger_describe(object, &trigger) &&
			tracked_containing(trigger.relid))
			follow_refuse_trigger_change(get_rel_name(trigger.relid));
		note(DDL_TRIGGER_ALTERED, object);
	}
}

static bool
is_drop_table(void)
{
	return IsA(running->parsed, DropStmt) &&
		   ((DropStmt *) running->parsed)->removeType == OBJECT_TABLE;
}

/*
 * Read the partitions that DROP TABLE names, now that all is locked and nothing
 * is gone.
 */
static void
notice_first_drop(void)
{
	ListCell *name;
	ListCell *member;

	foreach(name, ((DropStmt *) running->parsed)->objects)
	{
		Oid relid =
			RangeVarGetRelid(makeRangeVarFromNameList(lfirst(name)), NoLock, true);
		TrackedTable *table = OidIsValid(relid) ? tracked_containing(relid) : NULL;

		if (table == NULL || table->relid == relid)
			continue;
		foreach(member, table_members(relid, NoLock))
			capture_partition(table, lfirst_oid(member), true);
	}
}

/* A partition loses its clone of the row trigger when it is detached or dropped. */
static void
notice_dropped_trigger(Oid object)
{
	CaptureTrigger trigger;
	TrackedTable *table;

	if (!trigger_describe(object, &trigger))
		return;
	note(DDL_TRIGGER_DROPPED, trigger.relid);
	if (trigger.root == trigger.relid || is_drop_table())
		return;

	/* In a wider cascade, its columns or its TOAST table may be gone already. */
	if (!IsA(running->parsed, AlterTableStmt))
		note(DDL_ROWS_LOST, trigger.root);
	else if ((table = tracked_by_oid(trigger.root)) != NULL)
		capture_partition(table, trigger.relid, true);
}

static void
notice_dropped_constraint(Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));

	if (HeapTupleIsValid(tuple))
	{
		Oid relid = ((Form_pg_constraint) GETSTRUCT(tuple))->conrelid;

		ReleaseSysCache(tuple);
		check_key_at_commit(relid);
	}
}

static void
notice_dropped_relation(Oid relid, int column)
{
	char kind = get_rel_relkind(relid);

	if (column > 0)
		note_column(DDL_COLUMN_DROPPED, relid, column)->readers =
			column_readers(relid, (AttrNumber) column);
	else if (kind == RELKIND_INDEX || kind == RELKIND_PARTITIONED_INDEX)
		check_key_at_commit(IndexGetRelation(relid, true));
	else if (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE)
	{
		generations_keep_readers(relid);
		note(DDL_TABLE_DROPPED, relid);
	}
}

static void
notice_object(ObjectAccessType access, Oid class, Oid object, int column, void *arg)
{
	if (access == OAT_DROP && !running->has_dropped && is_drop_table())
		notice_first_drop();
	running->has_dropped |= access == OAT_DROP;

	if (access == OAT_POST_ALTER)
		notice_altered(class, object, column, arg);
	else if (access == OAT_POST_CREATE && class == RelationRelationId && column > 0)
		notice_added_column(object, column);
	else if (access == OAT_POST_CREATE && class == ProcedureRelationId &&
			 IsA(running->parsed, CreateFunctionStmt) &&
			 ((CreateFunctionStmt *) running->parsed)->replace)
		note(DDL_FUNCTION_REPLACED, object);
	else if (access == OAT_POST_CREATE && class == RelationRelationId &&
			 !((ObjectAccessPostCreate *) arg)->is_internal)
		note(DDL_TABLE_NAMED, object);
	else if (access == OAT_TRUNCATE)
		note(DDL_TABLE_TRUNCATED, object);
	else if (access == OAT_DROP && class == RelationRelationId)
		notice_dropped_relation(object, column);
	else if (access == OAT_DROP && class == ConstraintRelationId)
		notice_dropped_constraint(object);
	else if (access == OAT_DROP && class == TriggerRelationId)
		notice_dropped_trigger(object);
}

/*
 * Nothing tracked hangs on the temporary objects that a process drops as it exits.
 * A subscription's TRUNCATE fires our trigger.
 */
static bool
is_routine(ObjectAccessType access)
{
	return running == &unannounced && (proc_exit_inprogress || access == OAT_TRUNCATE);
}

/* The object access hook. */
void
ddl_notice(ObjectAccessType access, Oid class, Oid object, int column, void *arg)
{
	/* These two also come from within name lookups, such as our own. */
	if (is_routine(access) || triggers_being_changed || access == OAT_NAMESPACE_SEARCH ||
		access == OAT_FUNCTION_EXECUTE)
		return;

	if (access == OAT_DROP && class == DatabaseRelationId)
		intent_add((Intent){.kind = INTENT_DROP_SPACE, .target = {object, InvalidOid}});
	else if (access == OAT_DROP && class == ExtensionRelationId && space_find(object))
		intent_add((Intent){.kind = INTENT_DROP_SPACE, .target = {MyDatabaseId, object}});
	else if (OidIsValid(store_extension()))
	{
		MemoryContext caller = MemoryContextSwitchTo(
			running->context ? running->context : TopTransactionContext);

		notice_object(access, class, object, column, arg);
		MemoryContextSwitchTo(caller);
	}
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	List *changes = unannounced.changes;

	unannounced.changes = NIL;
	if (changes && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE))
		follow_changes(changes);
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId subxact,
						SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && unannounced.changes != NIL &&
		   ((DdlChange *) llast(unannounced.changes))->subxact >= subxact)
		unannounced.changes = list_delete_last(unannounced.changes);
}

/* Call this after commit_init(), so that these run before the changes are committed. */
void
ddl_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
