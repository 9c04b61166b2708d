/*
 * shape.c
 *	  Decides whether a table can be tracked, and go on being so.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "store/store.h"

#define UNTRACK_HINT "If the table is tracked, call etcdwatch.untrack() first."

/*
 * A relation and all its partitions.  One that is being detached concurrently
 * is included: older transactions may still write to it through its parent.
 */
List *
table_members(Oid relid, LOCKMODE mode)
{
	List *members = list_make1_oid(relid);

	if (mode != NoLock)
		LockRelationOid(relid, mode);
	for (int i = 0; i < list_length(members); i++)
	{
		Oid member = list_nth_oid(members, i);

		if (get_rel_relkind(member) == RELKIND_PARTITIONED_TABLE)
			members = list_concat(members, find_inheritance_children_extended(
											   member, false, mode, NULL, NULL));
	}
	return members;
}

static String *
column_name(Relation rel, AttrNumber number)
{
	return makeString(
		pstrdup(NameStr(TupleDescAttr(RelationGetDescr(rel), number - 1)->attname)));
}

List *
table_all_columns(Relation rel)
{
	List *names = NIL;

	for (AttrNumber i = 1; i <= RelationGetNumberOfAttributes(rel); i++)
	{
		if (!TupleDescAttr(RelationGetDescr(rel), i - 1)->attisdropped)
			names = lappend(names, column_name(rel, i));
	}
	return names;
}

/* The columns of an index that makes them unique in the whole table; else NIL. */
static List *
unique_columns(Relation rel, Oid index_oid, bool *primary)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index_oid));
	Form_pg_index index;
	List *names = NIL;

	if (!HeapTupleIsValid(tuple))
		return NIL;
	index = (Form_pg_index) GETSTRUCT(tuple);
	*primary = index->indisprimary;
	if (index->indisunique && index->indisvalid &&
		heap_attisnull(tuple, Anum_pg_index_indpred, NULL) &&
		heap_attisnull(tuple, Anum_pg_index_indexprs, NULL))
	{
		for (int i = 0; i < index->indnkeyatts; i++)
			names = lappend(names, column_name(rel, index->indkey.values[i]));
	}
	ReleaseSysCache(tuple);
	return names;
}

List *
table_primary_key(Relation rel)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(rel))
	{
		bool primary;
		List *names = unique_columns(rel, lfirst_oid(cell), &primary);

		if (names && primary)
			return names;
	}
	return NIL;
}

static bool
columns_are_unique(Relation rel, List *columns)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(rel))
	{
		bool primary;
		List *names = unique_columns(rel, lfirst_oid(cell), &primary);

		if (names && list_difference(names, columns) == NIL)
			return true;
	}
	return false;
}

static AttrNumber
column_number(Oid relid, const char *name)
{
	AttrNumber number = get_attnum(relid, name);

	if (number <= 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("column \"%s\" of table \"%s\" does not exist", name,
						get_rel_name(relid)),
				 errhint("Give column names as they are stored: in their own case, "
						 "and without quotes.")));
	return number;
}

/* Is each row sure to have a key, and one of its own? */
void
shape_check_key(const TrackedTable *table)
{
	Relation rel = table_open(table->relid, AccessShareLock);
	const char *problem = NULL;
	ListCell *cell;

	foreach(cell, table->key_columns)
	{
		AttrNumber number = column_number(table->relid, strVal(lfirst(cell)));

		if (!column_is_not_null(RelationGetDescr(rel), number - 1))
			problem = psprintf("Column \"%s\" can be null.", strVal(lfirst(cell)));
	}
	if (!columns_are_unique(rel, table->key_columns))
		problem = "No primary key or unique index covers the key columns.";
	if (problem)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("the key of tracked table \"%s\" must be unique and not null",
					RelationGetRelationName(rel)),
			 errdetail_internal("%s", problem),
			 errhint(
				 "In the same transaction, add the constraint, or call "
				 "etcdwatch.track() with other key_columns, or etcdwatch.untrack().")));
	table_close(rel, NoLock);
}

static const char *
why_not_trackable(Oid root, Oid member)
{
	char kind = get_rel_relkind(member);

	if (kind == RELKIND_FOREIGN_TABLE)
		return "is a foreign table, whose rows change unseen";
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		return "is not a table";
	if (get_rel_persistence(member) != RELPERSISTENCE_PERMANENT)
		return "is unlogged or temporary, so its rows can vanish unseen";
	if (IsCatalogRelationOid(member) || store_contains(member))
		return "is internal";
	if (kind == RELKIND_RELATION && find_inheritance_children(member, NoLock) != NIL)
		return "has inheritance children, among which no key is unique";
	if (member != root && tracked_by_oid(member))
		return "is a partition that is tracked by itself";
	return NULL;
}

/* Check what kind of relation "member" and its partitions are. */
void
shape_check_members(Oid root, Oid member)
{
	ListCell *cell;

	foreach(cell, table_members(member, NoLock))
	{
		const char *reason = why_not_trackable(root, lfirst_oid(cell));

		if (reason)
			ereport(
				ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot track \"%s\"", get_rel_name(root)),
				 errdetail("Relation \"%s\" %s.", get_rel_name(lfirst_oid(cell)), reason),
				 errhint("Only ordinary and partitioned tables that are logged can be "
						 "tracked. " UNTRACK_HINT)));
	}
}

/* These print the names of other objects, which can change at any time. */
static bool
prints_names(Oid type, void *arg)
{
	static const Oid types[] = {ACLITEMOID,		 REGCLASSOID,	   REGCOLLATIONOID,
								REGCONFIGOID,	 REGDICTIONARYOID, REGNAMESPACEOID,
								REGOPERATOROID,	 REGOPEROID,	   REGPROCOID,
								REGPROCEDUREOID, REGROLEOID,	   REGTYPEOID};

	for (size_t i = 0; i < lengthof(types); i++)
	{
		if (type == types[i])
			return true;
	}
	return false;
}

/* The first key or tracked column for some part of whose type the test holds. */
static const char *
column_with_type(const TrackedTable *table, bool (*test)(Oid type, void *arg), void *arg)
{
	ListCell *cell;

	foreach(cell, list_union(table->columns, table->key_columns))
	{
		AttrNumber number = get_attnum(table->relid, strVal(lfirst(cell)));

		if (number > 0 && type_tree_any(get_atttype(table->relid, number), test, arg))
			return strVal(lfirst(cell));
	}
	return NULL;
}

void
shape_check_columns(const TrackedTable *table)
{
	const char *unstable = column_with_type(table, prints_names, NULL);
	ListCell *cell;

	foreach(cell, list_concat_copy(table->columns, table->key_columns))
		(void) column_number(table->relid, strVal(lfirst(cell)));
	if (unstable)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot track column \"%s\" of table \"%s\"", unstable,
						get_rel_name(table->relid)),
				 errdetail("Its text changes when other objects are renamed."),
				 errhint("Leave it out of the \"columns\" of etcdwatch.track().")));

	if (table->lease_column &&
		getBaseType(get_atttype(
			table->relid, column_number(table->relid, table->lease_column))) != INT8OID)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("lease column \"%s\" of table \"%s\" must be of type bigint",
						table->lease_column, get_rel_name(table->relid))));
}

static bool
lock_type(Oid type, void *arg)
{
	if (get_typtype(type) == TYPTYPE_ENUM || get_typtype(type) == TYPTYPE_COMPOSITE)
		LockDatabaseObject(TypeRelationId, type, 0, ShareLock);
	return false;
}

/* Wait for, and hold off, DDL that changes how the columns' types print. */
void
shape_lock_types(const TrackedTable *table)
{
	(void) column_with_type(table, lock_type, NULL);
}

static bool
is_type(Oid type, void *sought)
{
	return type == *(Oid *) sought;
}

/* The tracked tables whose text depends on a type that this transaction has changed. */
List *
shape_users_of_type(Oid type)
{
	List *users = NIL;
	ListCell *cell;

	LockDatabaseObject(TypeRelationId, type, 0, RowExclusiveLock);
	foreach(cell, tracked_cached())
	{
		TrackedTable *table = lfirst(cell);

		if (column_with_type(table, is_type, &type))
			users = lappend_oid(users, table->relid);
	}
	return users;
}
