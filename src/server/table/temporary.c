/*
 * temporary.c
 *	  Finds what would be dropped along with a session's temporary objects.
 *
 * A permanent column can hang on a temporary type, collation or function, and
 * through any number of domains, ranges and composite types.  It then goes as
 * the session ends, when nothing can be refused and nobody hears an error.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "table/internal.h"

/* In place of a column's number. */
#define ALL_COLUMNS (-1)

static bool is_fleeting(ObjectAddress object, ObjectAddresses *seen);

static bool
refers_to_fleeting(ObjectAddress object, ObjectAddresses *seen)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	bool found = false;
	ScanKeyData keys[3];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object.classId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object.objectId));
	ScanKeyInit(&keys[2], Anum_pg_depend_objsubid, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(object.objectSubId));
	scan = systable_beginscan(catalog, DependDependerIndexId, true, NULL,
							  object.objectSubId == ALL_COLUMNS ? 2 : 3, keys);
	while (!found && (tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend link = (Form_pg_depend) GETSTRUCT(tuple);

		found = is_fleeting(
			(ObjectAddress){link->refclassid, link->refobjid, link->refobjsubid}, seen);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* What an object cannot do without, although pg_depend has the link the other way. */
static ObjectAddress
vital_part(ObjectAddress object)
{
	if (object.classId == TypeRelationId)
		return (ObjectAddress){RelationRelationId, get_typ_typrelid(object.objectId),
							   ALL_COLUMNS};
	if (object.classId == RelationRelationId && object.objectSubId > 0 &&
		get_attgenerated(object.objectId, (AttrNumber) object.objectSubId))
		return (ObjectAddress){
			AttrDefaultRelationId,
			GetAttrDefaultOid(object.objectId, (AttrNumber) object.objectSubId), 0};
	return InvalidObjectAddress;
}

static bool
is_fleeting(ObjectAddress object, ObjectAddresses *seen)
{
	/* This keeps apart a relation and its columns, which the list would take as one. */
	ObjectAddress mark = {object.classId, object.objectId,
						  object.objectSubId != 0 ? object.objectSubId : ALL_COLUMNS - 1};

	check_stack_depth();
	if (object.classId == NamespaceRelationId)
		return isAnyTempNamespace(object.objectId);
	if (!OidIsValid(object.objectId) || object_address_present(&mark, seen))
		return false;
	add_exact_object_address(&mark, seen);
	return refers_to_fleeting(object, seen) || is_fleeting(vital_part(object), seen);
}

static bool
object_is_fleeting(ObjectAddress object)
{
	ObjectAddresses *seen = new_object_addresses();
	bool found = is_fleeting(object, seen);

	free_object_addresses(seen);
	return found;
}

/* Would some session's end drop or change this column, or with zero, this relation? */
bool
hangs_on_temporary(Oid relid, AttrNumber column)
{
	return object_is_fleeting((ObjectAddress){RelationRelationId, relid, column});
}

static void
check_columns_of(const TrackedTable *table)
{
	ListCell *cell;

	foreach(cell, table->visible_columns)
	{
		const char *name = strVal(lfirst(cell));
		AttrNumber column = get_attnum(table->relid, name);

		if (column > 0 && hangs_on_temporary(table->relid, column))
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("tracked column \"%s\" of table \"%s\" cannot depend on a "
							"temporary object",
							name, get_rel_name(table->relid)),
					 errdetail("It would be dropped when the session ends.")));
	}
}

/*
 * Refuse the change of an object if it has made a tracked column hang on a temporary
 * one.
 */
void
temporary_check_users(Oid class, Oid object)
{
	ObjectAddress address = {class, object, 0};
	ListCell *cell;

	if (!object_is_fleeting(address) ||
		isAnyTempNamespace(get_object_namespace(&address)))
		return;
	foreach(cell, tracked_read_all())
		check_columns_of(lfirst(cell));
}
