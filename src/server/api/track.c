/*
 * track.c
 *	  track(), untrack(), resync(), and the trigger that they put in place.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "api/ddl.h"
#include "api/seal.h"

PG_FUNCTION_INFO_V1(etcdwatch_track);
PG_FUNCTION_INFO_V1(etcdwatch_untrack);
PG_FUNCTION_INFO_V1(etcdwatch_resync);
PG_FUNCTION_INFO_V1(etcdwatch_prefix_of);
PG_FUNCTION_INFO_V1(etcdwatch_capture);

Datum
etcdwatch_capture(PG_FUNCTION_ARGS)
{
	TriggerData *data = (TriggerData *) fcinfo->context;
	TriggerEvent event;

	shared_require();
	if (!CALLED_AS_TRIGGER(fcinfo) || !trigger_is_as_installed(data->tg_trigger))
		ereport(
			ERROR,
			(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
			 errmsg(
				 "function \"capture\" was not called by a trigger that etcdwatch created")));

	if (adopt_later())
		return PointerGetDatum(NULL);

	/*
	 * A parallel pg_restore can clone the row trigger to a partition before it
	 * loads that.  The partition's own TRUNCATE trigger always comes after its rows.
	 */
	if (data->tg_relation->rd_rel->relispartition &&
		!data->tg_relation->trigdesc->trig_truncate_before_statement)
		return PointerGetDatum(NULL);

	event = data->tg_event;
	if (TRIGGER_FIRED_BY_TRUNCATE(event))
		capture_truncate(data->tg_relation);
	else if (TRIGGER_FIRED_BY_INSERT(event))
		capture_row(data->tg_relation, NULL, data->tg_trigslot);
	else
		capture_row(data->tg_relation, data->tg_trigslot,
					TRIGGER_FIRED_BY_UPDATE(event) ? data->tg_newslot : NULL);
	return PointerGetDatum(NULL);
}

static void
require_existing(Oid relid)
{
	if (get_rel_name(relid) == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
}

void
table_require_owner(Oid relid)
{
	require_existing(relid);
	if (!owns_table(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));
}

/* Lock a table and its partitions, on which no statement may be running unseen. */
List *
table_lock_idle(Oid relid, LOCKMODE mode, const char *action)
{
	List *members = table_members(relid, mode);
	ListCell *cell;

	foreach(cell, members)
	{
		Relation rel = relation_open(lfirst_oid(cell), NoLock);

		CheckTableNotInUse(rel, action);
		relation_close(rel, NoLock);
	}
	return members;
}

/* Lock the caller's table against writers, and return its entry if it has one. */
static TrackedTable *
lock_table(const char *function, Oid relid)
{
	call_begin_write(function);
	table_require_owner(relid);
	(void) space_ready();
	(void) table_lock_idle(relid, ShareRowExclusiveLock,
						   psprintf("call %s on", function));
	table_require_owner(relid);
	return tracked_by_oid(relid);
}

static TrackedTable *
require_tracked(Oid relid, TrackedTable *table)
{
	if (table == NULL)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" is not tracked", get_rel_name(relid))));
	return table;
}

static TrackedTable *
lock_tracked_table(const char *function, Oid relid)
{
	return require_tracked(relid, lock_table(function, relid));
}

static List *
arg_names(FunctionCallInfo fcinfo, int n, const char *name)
{
	List *names = names_from_array(PG_GETARG_DATUM(n));

	if (list_length(names) > MaxHeapAttributeNumber ||
		list_length(list_concat_unique(NIL, names)) < list_length(names))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("argument \"%s\" names a column more than once", name)));
	return names;
}

static TrackedTable *
default_tracking(Oid relid)
{
	TrackedTable *table = palloc0(sizeof(TrackedTable));
	Relation rel = relation_open(relid, NoLock);

	table->at.prefix = table_default_prefix(relid);
	table->relid = relid;
	table->columns = table_all_columns(rel);
	table->key_columns = table_primary_key(rel);
	relation_close(rel, NoLock);
	return table;
}

/* Lay the arguments that are not NULL over what the table has. */
static TrackedTable
apply_arguments(FunctionCallInfo fcinfo, TrackedTable table)
{
	if (!PG_ARGISNULL(1))
		table.at.prefix = arg_key(fcinfo, 1, "prefix");
	if (!PG_ARGISNULL(2))
		table.columns = arg_names(fcinfo, 2, "columns");
	if (!PG_ARGISNULL(3))
		table.key_columns = arg_names(fcinfo, 3, "key_columns");
	if (!PG_ARGISNULL(4))
		table.lease_column = text_size(PG_GETARG_TEXT_PP(4)) > 0
								 ? text_to_cstring(PG_GETARG_TEXT_PP(4))
								 : NULL;

	if (table.key_columns == NIL && !PG_ARGISNULL(3))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("argument \"key_columns\" must not be empty")));
	if (table.key_columns == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("table \"%s\" has no primary key", get_rel_name(table.relid)),
				 errhint("Add one, or pass key_columns that are unique and not null.")));
	return table;
}

static void
refuse_overlap(const TrackedTable *table)
{
	TrackedTable *other = tracked_overlapping_waiting(table->at.prefix, table->relid);
	const char *name = other ? get_rel_name(other->relid) : NULL;

	if (name && key_compare(other->at.prefix, table->at.prefix) == 0)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("prefix \"%s\" belongs to tracked table %s",
							   text_to_cstring(table->at.prefix),
							   table_qualified_name(other->relid)),
						swap_hint(other, table->relid)));
	if (other)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("prefix \"%.*s\" overlaps prefix \"%.*s\" of a tracked table",
						KEY_ARGS(table->at.prefix), KEY_ARGS(other->at.prefix)),
				 name ? errdetail("That table is %s.", table_qualified_name(other->relid))
					  : 0,
				 errhint("Choose another prefix, or untrack that table first.")));
}

/* Insert first and look second, so that no other track() or put() slips past. */
static void
claim_prefix(const TrackedTable *table)
{
	KeyRange range = range_of_prefix(table->at.prefix);

	if (key_compare(table->at.prefix, table_default_prefix(table->relid)) != 0)
		rights_to_write(&range);

	do
		refuse_overlap(table);
	while (!tracked_try_insert(table));
	refuse_overlap(table);

	if (plain_first_key_waiting(&range) != NULL)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("prefix \"%.*s\" overlaps keys that were put",
							   KEY_ARGS(table->at.prefix)),
						errhint("Choose another prefix, or delete those keys first.")));
}

/* Give up a table's prefix, whose keys then go at commit. */
void
table_forget(const TrackedTable *table)
{
	capture_table(table);
	grants_drop_table(table->relid);
	tracked_replace(table->relid, NULL);
}

/* Store the entry of a locked table, in place of the one that it has, if any. */
void
table_enroll(const TrackedTable *table, const TrackedTable *old)
{
	if (old == NULL && tracked_containing(table->relid))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" is a partition of a tracked table",
							   get_rel_name(table->relid)),
						errhint("Its rows already are keys under that table's prefix.")));

	if (old && key_compare(old->at.prefix, table->at.prefix) == 0)
		tracked_replace(table->relid, table);
	else
	{
		if (old)
			table_forget(old);
		claim_prefix(table);
	}
}

Datum
etcdwatch_track(PG_FUNCTION_ARGS)
{
	TrackedTable *old;
	TrackedTable table;
	Oid relid;

	arg_require(fcinfo, 0, "tbl");
	relid = PG_GETARG_OID(0);
	old = lock_table("etcdwatch.track()", relid);
	shape_check_members(relid, relid);

	table = apply_arguments(fcinfo, old ? *old : *default_tracking(relid));
	shape_check_columns(&table);
	shape_check_key(&table);

	table_enroll(&table, old);
	if (old == NULL || !triggers_are_intact(relid))
		triggers_install(relid, relid);
	if (old == NULL || !table_leases_by(old, table.lease_column))
		capture_check_leases(&table, relid);
	capture_table(&table);
	PG_RETURN_TEXT_P(text_copy(table.at.prefix));
}

Datum
etcdwatch_untrack(PG_FUNCTION_ARGS)
{
	TrackedTable *table;
	Oid relid;

	arg_require(fcinfo, 0, "tbl");
	relid = PG_GETARG_OID(0);

	/* A table that was dropped while the library was not loaded has left its entry. */
	if (get_rel_name(relid) == NULL && superuser() && (table = tracked_by_oid(relid)))
		call_begin_write("etcdwatch.untrack()");
	else
	{
		table = lock_tracked_table("etcdwatch.untrack()", relid);
		triggers_remove(relid);
	}
	table_forget(table);
	PG_RETURN_VOID();
}

Datum
etcdwatch_resync(PG_FUNCTION_ARGS)
{
	TrackedTable *table;
	int64 differences;

	arg_require(fcinfo, 0, "tbl");
	table = lock_tracked_table("etcdwatch.resync()", PG_GETARG_OID(0));
	if (!triggers_are_intact(table->relid))
		triggers_install(table->relid, table->relid);

	differences = verify_table(table, NULL);
	capture_table(table);
	PG_RETURN_INT64(differences);
}

Datum
etcdwatch_prefix_of(PG_FUNCTION_ARGS)
{
	Oid relid;

	arg_require(fcinfo, 0, "tbl");
	relid = PG_GETARG_OID(0);
	(void) space_current();
	require_existing(relid);
	PG_RETURN_TEXT_P(require_tracked(relid, tracked_by_oid(relid))->at.prefix);
}
