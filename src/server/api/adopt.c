/*
 * adopt.c
 *	  Tracks the tables whose triggers a restore creates, and reconciles their keys.
 *
 * While a store is still unused, the rest of the dump may yet bring the table's
 * history, and any event of ours would displace that.  So the keys then wait for
 * the first use.  In a store that is in use they follow at once, as in track().
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "api/ddl.h"
#include "api/seal.h"

/* Is this transaction part of a restore, whose keys are left to the first use? */
bool
adopt_later(void)
{
	static FullTransactionId decided_in;
	static bool later;

	if (!session_loads_dump())
		return false;
	if (!FullTransactionIdEquals(decided_in, GetCurrentFullTransactionId()))
	{
		later = restore_is_underway();
		if (later)
		{
			(void) restore_join(false);
			restore_announce();
		}
		decided_in = GetCurrentFullTransactionId();
	}
	return later;
}

/* Make a table's keys equal its rows, if it has its key by now.  It is locked. */
static void
reconcile_now(TrackedTable *table)
{
	if (!restored_is_sound(table))
		return;
	if (!triggers_are_intact(table->relid))
		triggers_install(table->relid, table->relid);
	tracked_write_arguments(table->relid);
	intake_mend(table->at.prefix);
	capture_table(table);
	unreconciled_remove(table->relid);
}

/* The prefixes that show a table which has not arrived. */
static List *
orphaned_prefixes(void)
{
	List *current = NIL;
	List *orphans = NIL;
	ListCell *cell;

	foreach(cell, generations_cached())
	{
		Generation *generation = lfirst(cell);

		if (generation->ended == LATEST)
			current = lappend(current, text_copy(generation->at.prefix));
	}
	foreach(cell, current)
	{
		KeyRange range = range_of_prefix(lfirst(cell));

		if (tracked_by_prefix(lfirst(cell)) == NULL &&
			plain_keys_in(NULL, &range, 1) == NIL)
			orphans = lappend(orphans, lfirst(cell));
	}
	return orphans;
}

/* Strike an unreconciled table off the list if that takes no event.  Returns whether. */
bool
adopt_if_unchanged(Oid relid)
{
	TrackedTable *table;

	if (!OidIsValid(relid) && orphaned_prefixes() != NIL)
		return false;
	(void) table_members(relid, ShareRowExclusiveLock);
	table = get_rel_name(relid) ? tracked_by_oid(relid) : NULL;
	if (table && !(restored_is_sound(table) && triggers_are_intact(relid) &&
				   generation_is_current(table->at.prefix, table) &&
				   verify_table(table, NULL) == 0))
		return false;
	tracked_write_arguments(relid);
	unreconciled_remove(relid);
	return true;
}

/* Have the commit emit what sets an unreconciled table's keys right. */
void
adopt_with_events(Oid relid)
{
	TrackedTable *table;
	ListCell *cell;

	foreach(cell, OidIsValid(relid) ? NIL : orphaned_prefixes())
		capture_table(&(TrackedTable){.at.prefix = lfirst(cell)});
	(void) table_members(relid, ShareRowExclusiveLock);
	table = get_rel_name(relid) ? tracked_by_oid(relid) : NULL;
	if (table)
		reconcile_now(table);
	else
		unreconciled_remove(relid);
}

static void
check_arguments(const TrackedTable *table)
{
	key_check_size(text_size(table->at.prefix));
	if (text_size(table->at.prefix) == 0 || table->key_columns == NIL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("arguments prefix and key_columns must not be empty")));
	if (names_repeat(table->columns) || names_repeat(table->key_columns))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("an argument names a column more than once")));
}

static void
adopt(Oid relid, List *arguments)
{
	TrackedTable *table = tracked_from_arguments(relid, arguments);
	bool later = adopt_later();

	if (!later)
		(void) space_ready();
	check_arguments(table);
	shape_check_members(relid, relid);
	shape_check_columns(table);
	if (!session_loads_dump())
		shape_check_key(table);

	restore_lock_tracking();
	table_enroll(table, tracked_by_oid(relid));

	/* Made anew, the trigger cannot be one that only looks like ours. */
	triggers_install(relid, relid);
	unreconciled_add(relid);
	if (later)
		return;
	capture_check_leases(table, relid);
	reconcile_now(tracked_by_oid(relid));
}

/* The table on which a statement creates one of our triggers, if it does. */
static Oid
table_getting_trigger(CreateTrigStmt *statement)
{
	if (!trigger_name_is_ours(statement->trigname) || statement->replace ||
		!OidIsValid(store_extension()) || store_catalog() == CATALOG_1_0 ||
		LookupFuncName(statement->funcname, 0, NULL, true) != store_capture_function())
		return InvalidOid;
	return RangeVarGetRelid(statement->relation, NoLock, true);
}

static bool
is_row_trigger(CreateTrigStmt *statement)
{
	return strcmp(statement->trigname, ROW_TRIGGER_NAME) == 0;
}

/* pg_dump --exclude-schema=etcdwatch still asks for the extension in that schema. */
static void
provide_schema(CreateExtensionStmt *statement)
{
	if (strcmp(statement->extname, EXTENSION_NAME) == 0 && superuser() && !XactReadOnly &&
		!OidIsValid(get_namespace_oid(EXTENSION_NAME, true)))
	{
		(void) NamespaceCreate(EXTENSION_NAME, GetUserId(), false);
		CommandCounterIncrement();
	}
}

/* Call this before a utility statement runs.  A trigger may be in its dump's way. */
void
adopt_before(Node *parsed)
{
	CreateTrigStmt *create = (CreateTrigStmt *) parsed;
	Oid relid = IsA(parsed, CreateTrigStmt) ? table_getting_trigger(create) : InvalidOid;

	if (IsA(parsed, CreateExtensionStmt))
		provide_schema((CreateExtensionStmt *) parsed);
	if (!OidIsValid(relid) || (create->args == NIL && !owns_table(relid, GetUserId())))
		return;

	call_begin_write("CREATE TRIGGER");
	table_require_owner(relid);

	/*
	 * The dump's ALTER TRIGGER ... DEPENDS follows in this transaction, and takes
	 * this lock.  Two jobs that first shared it, for our own triggers, would deadlock.
	 */
	if (session_loads_dump())
		LockDatabaseObject(ExtensionRelationId, store_extension(), 0,
						   AccessExclusiveLock);
	(void) table_lock_idle(relid, ShareRowExclusiveLock,
						   "create an etcdwatch trigger on");
	table_require_owner(relid);
	if (tracked_containing(relid) && (session_loads_dump() || !is_row_trigger(create)))
		trigger_drop(relid, create->trigname);
}

static void
follow_new_trigger(CreateTrigStmt *statement)
{
	Oid relid = table_getting_trigger(statement);
	TrackedTable *table = OidIsValid(relid) ? tracked_containing(relid) : NULL;

	if (OidIsValid(relid) && is_row_trigger(statement) && statement->args != NIL)
	{
		table_require_owner(relid);
		adopt(relid, statement->args);
	}
	else if (table && is_row_trigger(statement))
		triggers_install(table->relid, table->relid);
	else if (table)
		triggers_install(table->relid, relid);
}

/* The statement may have given a table the key that it was waiting for. */
static void
follow_new_index(RangeVar *relation)
{
	Oid relid;
	TrackedTable *table;

	if (!OidIsValid(store_extension()) || unreconciled_is_empty())
		return;
	relid = RangeVarGetRelid(relation, NoLock, true);
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_INDEX)
		relid = IndexGetRelation(relid, false);
	table = OidIsValid(relid) ? tracked_containing(relid) : NULL;
	if (table && unreconciled_has(table->relid) && restored_is_sound(table) &&
		!restore_is_underway())
		adopt_with_events(table->relid);
}

/* Call this after a utility statement has run. */
void
adopt_after(Node *parsed)
{
	if (!IsA(parsed, CreateTrigStmt) && !IsA(parsed, AlterTableStmt) &&
		!IsA(parsed, IndexStmt))
		return;

	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	if (IsA(parsed, CreateTrigStmt))
		follow_new_trigger((CreateTrigStmt *) parsed);
	else if (IsA(parsed, AlterTableStmt))
		follow_new_index(((AlterTableStmt *) parsed)->relation);
	else
		follow_new_index(((IndexStmt *) parsed)->relation);
	PopActiveSnapshot();
}

/* For verify(): send a row for each table with a row trigger that does nothing. */
void
adopt_report_strays(ResultSet *result)
{
	ListCell *cell;

	foreach(cell, triggers_without_tracking())
	{
		TrackedTable stray = {.relid = lfirst_oid(cell)};

		if (!rights_may_read_table(&stray))
			continue;
		result_add_text(result, table_default_prefix(stray.relid));
		result_add_text(
			result, cstring_to_text(psprintf("table %s has a trigger, but is not tracked",
											 table_qualified_name(stray.relid))));
		result_send(result);
	}
}
