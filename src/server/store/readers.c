/*
 * readers.c
 *	  Which roles can read a table's rows or keys, as its privileges now stand.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "store/relations.h"

static bool
acts_as(Oid role, Oid other)
{
	return other == ACL_ID_PUBLIC || has_privs_of_role(role, other);
}

bool
caller_acts_as(Oid role)
{
	return acts_as(GetUserId(), role);
}

static bool
may_select_columns(Oid role, Oid relid, List *columns)
{
	Oid schema = get_rel_namespace(relid);
	bool missing = false;
	ListCell *cell;

	if (!OidIsValid(schema) || schema_aclcheck(schema, role, ACL_USAGE) != ACLCHECK_OK)
		return false;
	if (pg_class_aclcheck_ext(relid, role, ACL_SELECT, &missing) == ACLCHECK_OK)
		return true;
	foreach(cell, columns)
	{
		AttrNumber column = get_attnum(relid, strVal(lfirst(cell)));

		if (column == InvalidAttrNumber ||
			pg_attribute_aclcheck_ext(relid, column, role, ACL_SELECT, &missing) !=
				ACLCHECK_OK)
			return false;
	}
	return !missing;
}

/* Could the role SELECT these columns of every row? */
bool
role_may_select(Oid role, Oid relid, List *columns)
{
	return may_select_columns(role, relid, columns) &&
		   check_enable_rls(relid, role, true) != RLS_ENABLED;
}

/*
 * Those who could, other than superusers.  Each role is asked, since it may
 * have its privileges from several groups, and row security has exceptions.
 */
static List *
roles_that_may_select(Oid relid, List *columns)
{
	Relation catalog = table_open(AuthIdRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	List *roles = NIL;
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_authid role = (Form_pg_authid) GETSTRUCT(tuple);

		CHECK_FOR_INTERRUPTS();
		if (!role->rolsuper && role_may_select(role->oid, relid, columns))
			roles = lappend_oid(roles, role->oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	return roles;
}

/* Is the role among those of a generation's readers, if it lists any? */
bool
role_saw_dropped_columns(Oid role, const Generation *generation, List *readers)
{
	ListCell *cell;

	foreach(cell, readers)
	{
		if (acts_as(role, lfirst_oid(cell)))
			return true;
	}
	return !generation->restricted;
}

static List *
add_selectors(List *roles, int cache, HeapTuple tuple, AttrNumber acl_column)
{
	bool isnull;
	Datum datum = SysCacheGetAttr(cache, tuple, acl_column, &isnull);
	Acl *acl = isnull ? NULL : DatumGetAclP(datum);

	for (int i = 0; acl && i < ACL_NUM(acl); i++)
	{
		AclItem *item = ACL_DAT(acl) + i;

		if (ACLITEM_GET_PRIVS(*item) & ACL_SELECT)
			roles = list_append_unique_oid(roles, item->ai_grantee);
	}
	ReleaseSysCache(tuple);
	return roles;
}

/* The roles that were granted some of a table's keys and still exist, each once. */
List *
grantees_of(Oid relid)
{
	List *roles = NIL;
	ListCell *cell;

	foreach(cell, grants_of_table(relid))
	{
		Oid role = ((PrefixGrant *) lfirst(cell))->role;

		if (role == ACL_ID_PUBLIC ||
			SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(role)))
			roles = lappend_oid(roles, role);
	}
	list_sort(roles, list_oid_cmp);
	list_deduplicate_oid(roles);
	return roles;
}

/* The roles that may read a column, which is about to be dropped. */
ColumnReaders
column_readers(Oid relid, AttrNumber column)
{
	HeapTuple table = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	HeapTuple attribute = SearchSysCacheAttNum(relid, column);
	List *roles;

	if (!HeapTupleIsValid(table) || !HeapTupleIsValid(attribute))
		elog(ERROR, "cache lookup failed for column %d of relation %u", column, relid);

	roles = list_make2_oid(((Form_pg_class) GETSTRUCT(table))->relowner,
						   ROLE_PG_READ_ALL_DATA);
	roles = add_selectors(roles, RELOID, table, Anum_pg_class_relacl);
	roles = add_selectors(roles, ATTNUM, attribute, Anum_pg_attribute_attacl);
	return (ColumnReaders){roles, grantees_of(relid)};
}

/*
 * Who may read a generation of a table that is about to be dropped.  Those who may
 * select it come first, with an empty prefix, and then the grants in their order.
 */
List *
generation_last_readers(const Generation *generation)
{
	List *readers = NIL;
	ListCell *cell;

	foreach(cell, roles_that_may_select(generation->relid, generation->columns))
	{
		PrefixGrant *reader = palloc0(sizeof(PrefixGrant));

		reader->at.prefix = cstring_to_text("");
		reader->role = lfirst_oid(cell);
		if (role_saw_dropped_columns(reader->role, generation,
									 generation->readers.selectors))
			readers = lappend(readers, reader);
	}
	foreach(cell, grants_of_table(generation->relid))
	{
		PrefixGrant *grant = lfirst(cell);

		if (role_saw_dropped_columns(grant->role, generation,
									 generation->readers.grantees))
			readers = lappend(readers, grant);
	}
	return readers;
}

/*
 * Find a role that can read a table's keys, which show these columns, but cannot
 * select one more.
 */
bool
find_reader_without(Oid relid, List *columns, const char *column, Oid *role)
{
	List *wanted = list_make1(makeString(pstrdup(column)));
	List *readers =
		list_concat(roles_that_may_select(relid, columns), grantees_of(relid));
	ListCell *cell;

	if (role_may_select(ACL_ID_PUBLIC, relid, columns))
		readers = lcons_oid(ACL_ID_PUBLIC, readers);
	foreach(cell, readers)
	{
		*role = lfirst_oid(cell);
		if (!may_select_columns(*role, relid, wanted))
			return true;
	}
	return false;
}

/* Is some role that can read a table's keys as they will be shut out of a generation? */
bool
generation_shuts_out_reader(const Generation *generation, const TrackedTable *table)
{
	ListCell *cell;

	foreach(cell, roles_that_may_select(table->relid, table->visible_columns))
	{
		if (!may_select_columns(lfirst_oid(cell), table->relid, generation->columns) ||
			!role_saw_dropped_columns(lfirst_oid(cell), generation,
									  generation->readers.selectors))
			return true;
	}
	foreach(cell, grantees_of(table->relid))
	{
		if (!role_saw_dropped_columns(lfirst_oid(cell), generation,
									  generation->readers.grantees))
			return true;
	}
	return false;
}
