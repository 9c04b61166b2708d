/*
 * follow.c
 *	  Makes tracking follow a statement's DDL, or refuses what it cannot follow.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "api/ddl.h"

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

/* The functions that follow a change add the tables whose text it affects to a list. */
static List *
follow_renamed_or_dropped_column(const DdlChange *change, List *affected)
{
	TrackedTable *table = tracked_by_oid(change->object);

	generations_follow(change->object, change->column, change->new_name,
					   &change->readers);
	if (!shows_column(table, change->column))
		return affected;
	if (change->new_name == NULL &&
		list_member(table->key_columns, makeString(change->column)))
		refuse_dropping_key(table, "key column", change->column);

	table->columns = names_rename(table->columns, change->column, change->new_name);
	table->key_columns =
		names_rename(table->key_columns, change->column, change->new_name);
	if (table_leases_by(table, change->column))
		table->lease_column = change->new_name;
	tracked_replace(table->relid, table);
	return lappend_oid(affected, table->relid);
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
static List *
follow_rewritten_column(const DdlChange *change, List *affected)
{
	TrackedTable *table = tracked_containing(change->object);

	if (!shows_column(table, change->column))
		return affected;
	shape_check_columns(table);
	if (!text_may_differ(change))
		return affected;
	if (table_leases_by(table, change->column))
		capture_check_leases(table, change->object);
	return list_append_unique_oid(affected, table->relid);
}

static void
explain_added_column(const DdlChange *change)
{
	if (tracked_by_oid(change->object))
		ereport(
			NOTICE,
			(errmsg("new column \"%s\" of table \"%s\" is not tracked by etcdwatch",
					get_attname(change->object, change->number, false),
					get_rel_name(change->object)),
			 errhint(
				 "To include it, call etcdwatch.track() with \"columns\" that list it.")));
}

static List *
follow_column(const DdlChange *change, List *affected)
{
	Oid row_type = get_rel_type_id(change->object);
	ListCell *cell;

	if (change->kind == DDL_COLUMN_REWRITTEN)
		return follow_rewritten_column(change, affected);
	if (change->kind == DDL_COLUMN_ADDED)
		explain_added_column(change);
	else
		affected = follow_renamed_or_dropped_column(change, affected);

	/* Other tables' columns may be of this relation's row type. */
	foreach(cell, OidIsValid(row_type) ? shape_users_of_type(row_type) : NIL)
	{
		TrackedTable *user = tracked_by_oid(lfirst_oid(cell));
		const char *key = user ? shape_key_using_type(user, row_type) : NULL;

		if (key && change->kind == DDL_COLUMN_DROPPED)
			refuse_dropping_key(user, "an attribute of key column", key);
		affected = lappend_oid(affected, lfirst_oid(cell));
	}
	return affected;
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

static List *
follow_change(const DdlChange *change, List *affected)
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
			return exists(change->object) ? follow_column(change, affected) : affected;
		case DDL_TABLE_NAMED:
			swap_check(change->object);
			break;
		case DDL_SCHEMA_NAMED:
			swap_check_schema(change->object);
			break;
		case DDL_TYPE_CHANGED:
			return list_concat(affected, shape_users_of_type(change->object));
		case DDL_ROWS_LOST:
			return lappend_oid(affected, change->object);
		case DDL_TRIGGER_ALTERED:
			/* DISABLE TRIGGER ALL is common in bulk loads, and is not aimed at us. */
			trigger_fire_always(change->object);
			break;
	}
	return affected;
}

void
follow_changes(List *changes)
{
	List *affected = NIL;
	ListCell *cell;

	CommandCounterIncrement();
	if (!OidIsValid(store_extension()))
		return;

	PushActiveSnapshot(GetLatestSnapshot());
	foreach(cell, changes)
		affected = follow_change(lfirst(cell), affected);

	foreach(cell, list_concat_unique_oid(NIL, affected))
	{
		TrackedTable *table;

		(void) table_members(lfirst_oid(cell), ShareRowExclusiveLock);
		table = tracked_by_oid(lfirst_oid(cell));
		if (table)
		{
			shape_check_columns(table);
			tracked_replace(table->relid, table); /* makes writers drop their layouts */
			capture_table(table);
		}
	}
	PopActiveSnapshot();
}
