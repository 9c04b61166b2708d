/*
 * shape.c
 *	  Decides whether a table can be tracked, and go on being so.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "table/internal.h"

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

/* As SQL would name it, whatever the search path. */
char *
table_qualified_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

static String *
column_name(Relation rel, AttrNumber number)
{
	return makeString(
		pstrdup(NameStr(TupleDescAttr(RelationGetDescr(rel), number - 1)->attname)));
}

/* Their names, as String nodes. */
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

/* The names of its columns; NIL if there is none. */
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

		if (names && list_difference(names, columns) == NIL &&
			!hangs_on_temporary(lfirst_oid(cell), 0))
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

static const char *
why_no_key(const TrackedTable *table)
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
	table_close(rel, NoLock);
	return problem;
}

/* Is each row sure to have a key, and one of its own? */
void
shape_check_key(const TrackedTable *table)
{
	const char *problem = why_no_key(table);

	if (problem)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("key of tracked table \"%s\" must be unique and not null",
					get_rel_name(table->relid)),
			 errdetail_internal("%s", problem),
			 errhint(
				 "In the same transaction, add the constraint, or call "
				 "etcdwatch.track() with other key_columns, or etcdwatch.untrack().")));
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
	if (hangs_on_temporary(member, 0))
		return "depends on a temporary object, and would go with it";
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
is_unstable(Oid type, void *arg)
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

/* A sentence that says why a column cannot be followed; NULL if it can. */
const char *
shape_column_problem(Oid relid, AttrNumber column)
{
	if (type_tree_any(get_atttype(relid, column), is_unstable, NULL))
		return "Its type prints the names of other objects.";
	if (hangs_on_temporary(relid, column))
		return "It depends on a temporary object, and would go with it.";
	return NULL;
}

/* The first of the columns for some part of whose type the test holds. */
static const char *
column_with_type(Oid relid, List *columns, bool (*test)(Oid type, void *arg), void *arg)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		AttrNumber number = get_attnum(relid, strVal(lfirst(cell)));

		if (number > 0 && type_tree_any(get_atttype(relid, number), test, arg))
			return strVal(lfirst(cell));
	}
	return NULL;
}

static bool
lock_type(Oid type, void *arg)
{
	if (get_typtype(type) == TYPTYPE_ENUM || get_typtype(type) == TYPTYPE_COMPOSITE)
		LockDatabaseObject(TypeRelationId, type, 0, ShareLock);
	return false;
}

/* This also waits for, and holds off, DDL that changes how the columns' types print. */
void
shape_check_columns(const TrackedTable *table)
{
	List *columns = table_visible_columns(table);
	ListCell *cell;

	(void) column_with_type(table->relid, columns, lock_type, NULL);
	foreach(cell, columns)
	{
		const char *name = strVal(lfirst(cell));
		const char *problem =
			shape_column_problem(table->relid, column_number(table->relid, name));

		if (problem)
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("cannot track column \"%s\" of table \"%s\"", name,
							get_rel_name(table->relid)),
					 errdetail_internal("%s", problem),
					 errhint("Leave it out of the \"columns\" of etcdwatch.track().")));
	}

	if (table->lease_column &&
		getBaseType(get_atttype(
			table->relid, column_number(table->relid, table->lease_column))) != INT8OID)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("lease column \"%s\" of table \"%s\" must be of type bigint",
						table->lease_column, get_rel_name(table->relid))));
}

/*
 * What the checks above would refuse now, as a list of phrases.  It may have come
 * about while the library was not loaded, or under an earlier release.
 */
List *
shape_problems(const TrackedTable *table, bool *can_encode)
{
	List *problems = NIL;
	ListCell *cell;

	*can_encode = true;
	foreach(cell, table->visible_columns)
	{
		const char *name = strVal(lfirst(cell));
		AttrNumber number = get_attnum(table->relid, name);

		*can_encode &= number > 0;
		if (number <= 0 || shape_column_problem(table->relid, number))
			problems =
				lappend(problems, psprintf(number > 0 ? "column \"%s\" cannot be followed"
													  : "column \"%s\" does not exist",
										   name));
	}
	if (*can_encode && why_no_key(table))
		problems = lappend(problems, "the key is not unique and not null");
	foreach(cell, table_members(table->relid, NoLock))
	{
		const char *reason = why_not_trackable(table->relid, lfirst_oid(cell));

		if (reason)
			problems =
				lappend(problems, psprintf("relation \"%s\" %s",
										   get_rel_name(lfirst_oid(cell)), reason));
	}
	return problems;
}

static bool
is_type(Oid type, void *sought)
{
	return type == *(Oid *) sought;
}

/* Scan pg_depend for what depends on an object. */
SysScanDesc
dependents_scan(Relation catalog, Oid class, Oid object)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(class));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object));
	return systable_beginscan(catalog, DependReferenceIndexId, true, NULL, 2, keys);
}

static bool
has_dependents(Oid type)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	SysScanDesc scan = dependents_scan(catalog, TypeRelationId, type);
	HeapTuple tuple;

	do
		tuple = systable_getnext(scan);
	while (tuple && ((Form_pg_depend) GETSTRUCT(tuple))->deptype != DEPENDENCY_NORMAL);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return tuple != NULL;
}

/* The tracked tables whose text depends on a type that this transaction has changed. */
List *
shape_users_of_type(Oid type)
{
	List *users = NIL;
	ListCell *cell;

	/* Every table has a row type, and hardly any is used. */
	if (type_is_rowtype(type) && !has_dependents(type) &&
		!has_dependents(get_array_type(type)))
		return NIL;

	LockDatabaseObject(TypeRelationId, type, 0, RowExclusiveLock);
	foreach(cell, tracked_cached())
	{
		TrackedTable *table = lfirst(cell);

		if (column_with_type(table->relid, table->visible_columns, is_type, &type))
			users = lappend_oid(users, table->relid);
	}
	return users;
}

/* The first key column that is made of a type, or NULL. */
const char *
shape_key_using_type(const TrackedTable *table, Oid type)
{
	return column_with_type(table->relid, table->key_columns, is_type, &type);
}
