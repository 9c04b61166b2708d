/*
 * follow.c
 *	  Makes tracking follow a statement's DDL, or refuses what it cannot follow.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "api/ddl.h"

/* The tracked tables whose text a statement has changed. */
typedef struct Affected
{
	List *tables;
	List *beyond_values; /* those whose keys or leases may differ too */
} Affected;

void
follow_refuse_trigger_change(const char *table)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		 errmsg("cannot rename or replace an etcdwatch trigger of table \"%s\"", table),
		 errhint("Call etcdwatch.untrack() to stop tracking the table.")));
}

static bool
exists(Oid relid)
{
	return get_rel_relkind(relid) != '\0';
}

static bool
shows_column(const TrackedTable *table, char *column)
{
	return table && list_member(table->visible_columns, makeString(column));
}

static void
refuse_dropping_key(const TrackedTable *table, const char *what, const char *column)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot drop %s \"%s\" of tracked table \"%s\"", what, column,
						   get_rel_name(table->relid)),
					errhint("First call etcdwatch.track() with other key_columns, or "
							"etcdwatch.untrack().")));
}

static bool
makes_key_or_lease(const TrackedTable *table, char *column)
{
	return list_member(table->key_columns, makeString(column)) ||
		   table_leases_by(table, column);
}

static void
affect(Affected *affected, Oid relid, bool keys_or_leases)
{
	affected->tables = list_append_unique_oid(affected->tables, relid);
	if (keys_or_leases)
		affected->beyond_values = list_append_unique_oid(affected->beyond_values, relid);
}

static void
follow_renamed_or_dropped_column(const DdlChange *change, Affected *affected)
{
	TrackedTable *table = tracked_by_oid(change->object);
	bool dropped = change->new_name == NULL;

	generations_follow(change->object, change->column, change->new_name,
					   &change->readers);
	if (table == NULL)
		return;
	if (dropped && list_member(table->key_columns, makeString(change->column)))
		refuse_dropping_key(table, "key column", change->column);
	if (shows_column(table, change->column))
		affect(affected, table->relid, dropped && table_leases_by(table, change->column));
	else if (!list_member(table->excluded, makeString(change->column)))
		return;
	columns_rename(table, change->column, change->new_name);
	tracked_replace(table->relid, table);
	generations_close_to_new_grantees(table);
}

/* Types that print the same bytes alike have the same class. */
static Oid
printing_class(Oid type)
{
	Oid base = getBaseType(type);

	return base == VARCHAROID ? TEXTOID : base;
}

/*
 * Where PostgreSQL rewrites nothing, as in widening a varchar, we mostly need
 * not either.
 */
static bool
text_may_differ(const DdlChange *change)
{
	Relation rel = relation_open(change->object, NoLock);
	Form_pg_attribute attribute =
		TupleDescAttr(RelationGetDescr(rel), change->number - 1);
	bool differs =
		column_is_virtual(attribute) ||
		(rel->rd_rel->relkind == RELKIND_RELATION &&
		 (relation_file(rel) != change->old_file ||
		  printing_class(attribute->atttypid) != printing_class(change->old_type)));

	relation_close(rel, NoLock);
	return differs;
}

/* Each partition has a change of its own, and may be the only one. */
static void
follow_rewritten_column(const DdlChange *change, Affected *affected)
{
	TrackedTable *table = tracked_containing(change->object);

	if (!shows_column(table, change->column))
		return;
	shape_check_columns(table);
	if (!text_may_differ(change))
		return;
	if (table_leases_by(table, change->column))
		capture_check_leases(table, change->object);
	affect(affected, table->relid, makes_key_or_lease(table, change->column));
}

static void
follow_added_column(const DdlChange *change, Affected *affected)
{
	TrackedTable *table = tracked_by_oid(change->object);
	char *column = get_attname(change->object, change->number, false);

	if (table == NULL || list_member(table->excluded, makeString(column)))
		return;
	if (table->follows == FOLLOWS_NONE)
		ereport(
			NOTICE,
			(errmsg("new column \"%s\" of table \"%s\" is not tracked by etcdwatch",
					column, get_rel_name(change->object)),
			 errhint("To include it, call etcdwatch.track() with \"columns\" that list "
					 "it, or with '{*}'.")));
	else if (columns_admit(table, column))
	{
		tracked_replace(table->relid, table);
		affect(affected, table->relid, false);
	}
}

static void
follow_settled_columns(const DdlChange *change, Affected *affected)
{
	TrackedTable *table = tracked_by_oid(change->object);

	if (table && columns_reconsider(table, change->number))
	{
		tracked_replace(table->relid, table);
		affect(affected, table->relid, false);
	}
}

static void
follow_type(Oid type, bool lost_attribute, Affected *affected)
{
	ListCell *cell;

	foreach(cell, shape_users_of_type(type))
	{
		TrackedTable *user = tracked_by_oid(lfirst_oid(cell));
		const char *key = user ? shape_key_using_type(user, type) : NULL;

		if (key && lost_attribute)
			refuse_dropping_key(user, "an attribute of key column", key);
		affect(affected, lfirst_oid(cell), key != NULL);
	}
}

static void
follow_column(const DdlChange *change, Affected *affected)
{
	Oid row_type = get_rel_type_id(change->object);

	if (change->kind == DDL_COLUMN_REWRITTEN)
	{
		follow_rewritten_column(change, affected);
		return;
	}
	if (change->kind == DDL_COLUMN_ADDED)
		follow_added_column(change, affected);
	else
		follow_renamed_or_dropped_column(change, affected);

	/* Other tables' columns may be of this relation's row type. */
	if (OidIsValid(row_type))
		follow_type(row_type, change->kind == DDL_COLUMN_DROPPED, affected);
}

static void
follow_linked_child(const DdlChange *change)
{
	TrackedTable *table = tracked_containing(change->parent);
	ListCell *cell;

	if (table == NULL)
		return;
	if (get_rel_relkind(change->parent) == RELKIND_RELATION)
		shape_check_members(table->relid, change->parent);
	if (!get_rel_relispartition(change->object))
		return;

	shape_check_members(table->relid, change->object);
	triggers_install(table->relid, change->object);
	capture_check_leases(table, change->object);
	foreach(cell, table_lock_idle(change->object, ShareRowExclusiveLock, "attach"))
		capture_partition(table, lfirst_oid(cell), false);
}

/* Refusing would fail pg_restore --clean, which drops triggers before their table. */
static void
keep_triggers(const TrackedTable *table, Oid member)
{
	triggers_install(table->relid, member);
	ereport(NOTICE, (errmsg("etcdwatch keeps its triggers on tracked table \"%s\"",
							get_rel_name(member)),
					 errhint("Call etcdwatch.untrack() to stop tracking the table.")));
}

static void
follow_relation(const DdlChange *change)
{
	TrackedTable *table = tracked_containing(change->object);

	if (change->kind == DDL_CHILD_LINKED)
		follow_linked_child(change);
	else if (change->kind == DDL_TABLE_UNLOGGED && table)
		shape_check_members(table->relid, change->object);
	else if (change->kind == DDL_TABLE_TRUNCATED && table &&
			 capture_points_into(change->object))
		capture_table(table); /* a trigger wrote to it after ours had run */
	else if (change->kind == DDL_TRIGGER_DROPPED && table)
		keep_triggers(table, change->object);
	else if (change->kind == DDL_TRIGGER_DROPPED)
		triggers_remove(change->object);
}

static void
follow_dropped_table(Oid relid)
{
	TrackedTable *table = tracked_by_oid(relid);

	if (table)
		table_forget(table);
	generations_follow(relid, NULL, NULL, NULL);
}

static void
follow_change(const DdlChange *change, Affected *affected)
{
	switch (change->kind)
	{
		case DDL_TABLE_DROPPED:
			follow_dropped_table(change->object);
			break;
		case DDL_TABLE_TRUNCATED:
		case DDL_TABLE_UNLOGGED:
		case DDL_CHILD_LINKED:
		case DDL_TRIGGER_DROPPED:
			if (exists(change->object))
				follow_relation(change);
			break;
		case DDL_COLUMN_ADDED:
		case DDL_COLUMN_RENAMED:
		case DDL_COLUMN_REWRITTEN:
		case DDL_COLUMN_DROPPED:
			if (exists(change->object))
				follow_column(change, affected);
			break;
		case DDL_COLUMNS_SETTLED:
			follow_settled_columns(change, affected);
			break;
		case DDL_DOMAIN_ALTERED:
			temporary_check_users(TypeRelationId, change->object);
			break;
		case DDL_FUNCTION_REPLACED:
			temporary_check_users(ProcedureRelationId, change->object);
			break;
		case DDL_TABLE_NAMED:
			swap_check(change->object);
			break;
		case DDL_SCHEMA_NAMED:
			swap_check_schema(change->object);
			break;
		case DDL_TYPE_CHANGED:
			follow_type(change->object, false, affected);
			break;
		case DDL_ROWS_LOST:
			affect(affected, change->object, true);
			break;
		case DDL_TRIGGER_ALTERED:
			/* DISABLE TRIGGER ALL is common in bulk loads, and is not aimed at us. */
			trigger_fire_always(change->object);
			break;
	}
}

/*
 * Act on the DdlChanges of a statement that has run.  Raises if one cannot be followed.
 */
void
follow_changes(List *changes)
{
	Affected affected = {0};
	ListCell *cell;

	CommandCounterIncrement();
	if (!OidIsValid(store_extension()))
		return;

	PushActiveSnapshot(GetLatestSnapshot());
	foreach(cell, changes)
		follow_change(lfirst(cell), &affected);

	foreach(cell, affected.tables)
	{
		TrackedTable *table;

		(void) table_members(lfirst_oid(cell), ShareRowExclusiveLock);
		table = tracked_by_oid(lfirst_oid(cell));
		if (table)
		{
			shape_check_columns(table);
			tracked_replace(table->relid, table); /* makes writers drop their layouts */
			if (list_member_oid(affected.beyond_values, table->relid))
				capture_table(table);
			else
				lag_or_capture(table);
		}
	}
	PopActiveSnapshot();
}
