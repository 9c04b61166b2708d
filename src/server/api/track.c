/*
 * track.c
 *	  track(), untrack(), resync(), and the trigger that they put in place.
 */
#include "postgres.h"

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

/* Raise unless the relation exists and the caller owns it.  Takes no lock. */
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

/* The table's entry, or an error. */
TrackedTable *
table_require_tracked(Oid relid)
{
	TrackedTable *table = tracked_by_oid(relid);

	require_existing(relid);
	if (table == NULL)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" is not tracked", get_rel_name(relid))));
	return table;
}

static TrackedTable *
lock_tracked_table(const char *function, Oid relid)
{
	(void) lock_table(function, relid);
	return table_require_tracked(relid);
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

static bool
keeps_keys_and_leases(const TrackedTable *table, const TrackedTable *old)
{
	return key_compare(table->at.prefix, old->at.prefix) == 0 &&
		   equal(table->key_columns, old->key_columns) &&
		   (table->lease_column ? table_leases_by(old, table->lease_column)
								: old->lease_column == NULL);
}

static void
refuse_unless_in_portions(const TrackedTable *table, const TrackedTable *old)
{
	const char *problem = NULL;

	if (old && !keeps_keys_and_leases(table, old))
		problem =
			"Its prefix, key columns and lease column can change only in one revision.";
	else if (!lag_is_possible(table))
		problem = "It does not use the access method \"heap\".";
	if (problem)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot track table \"%s\" concurrently", get_rel_name(table->relid)),
			 errdetail_internal("%s", problem), errhint("Call etcdwatch.track().")));
}

/* Do what the arguments of track() ask.  "in_portions" leaves new keys to the worker. */
text *
table_track(FunctionCallInfo fcinfo, const char *function, bool in_portions)
{
	Oid relid = PG_GETARG_OID(0);
	TrackedTable *old = lock_table(function, relid);
	bool intact = old && triggers_are_intact(relid);
	TrackedTable wanted;
	TrackedTable *table;

	shape_check_members(relid, relid);
	wanted = track_arguments(fcinfo, old);
	shape_check_columns(&wanted);
	shape_check_key(&wanted);
	if (in_portions)
		refuse_unless_in_portions(&wanted, old);

	table_enroll(&wanted, old);
	generations_close_to_new_grantees(&wanted);
	table = tracked_by_oid(relid);
	if (!intact)
		triggers_install(relid, relid);

	if (intact && keeps_keys_and_leases(table, old))
		lag_or_capture(table);
	else if (old == NULL && in_portions)
	{
		capture_leased_rows(table);
		lag_begin(table);
	}
	else
	{
		if (old == NULL || !table_leases_by(old, table->lease_column))
			capture_check_leases(table, relid);
		capture_table(table);
	}
	return table->at.prefix;
}

Datum
etcdwatch_track(PG_FUNCTION_ARGS)
{
	arg_require(fcinfo, 0, "tbl");
	PG_RETURN_TEXT_P(table_track(fcinfo, "etcdwatch.track()", false));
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
	PG_RETURN_TEXT_P(table_require_tracked(relid)->at.prefix);
}
