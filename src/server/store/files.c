/*
 * files.c
 *	  Works on the storage's files as a whole: takes over 1.0's, and shrinks them.
 *
 * The update copies no row.  Text and bytea have one layout and, as we index
 * them, one order, so each old table and index trades files with its successor.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "commands/cluster.h"
#include "commands/matview.h"
#include "commands/tablecmds.h"
#include "pgstat.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "store/relations.h"

#define EXCHANGE(type, a, b)                                                             \
	do                                                                                   \
	{                                                                                    \
		type kept = (a);                                                                 \
		(a) = (b);                                                                       \
		(b) = kept;                                                                      \
	} while (0)

static Relation
open_named(Oid schema, const char *name)
{
	Oid relid = get_relname_relid(name, schema);

	if (!OidIsValid(relid))
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_TABLE),
			 errmsg("relation \"%s\" of extension \"etcdwatch\" does not exist", name),
			 errhint("If it was renamed, give it its name back.")));
	return relation_open(relid, AccessExclusiveLock);
}

static bool
fits_into(Relation old, Relation new)
{
	if (old->rd_rel->relam != new->rd_rel->relam || !RelationIsPermanent(old) ||
		RelationGetNumberOfAttributes(old) > RelationGetNumberOfAttributes(new))
		return false;
	for (int i = 0; i < RelationGetNumberOfAttributes(old); i++)
	{
		Form_pg_attribute was = TupleDescAttr(RelationGetDescr(old), i);
		Form_pg_attribute is = TupleDescAttr(RelationGetDescr(new), i);

		if (was->atttypid != is->atttypid &&
			(was->atttypid != TEXTOID || is->atttypid != BYTEAOID))
			return false;
	}
	return true;
}

static void
exchange_catalog_rows(Oid old_id, Oid new_id)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple old_tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(old_id));
	HeapTuple new_tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(new_id));
	Form_pg_class old = (Form_pg_class) GETSTRUCT(old_tuple);
	Form_pg_class new = (Form_pg_class) GETSTRUCT(new_tuple);

	EXCHANGE(Oid, old->relfilenode, new->relfilenode);
	EXCHANGE(Oid, old->reltablespace, new->reltablespace);
	EXCHANGE(int32, old->relpages, new->relpages);
	EXCHANGE(float4, old->reltuples, new->reltuples);
	EXCHANGE(int32, old->relallvisible, new->relallvisible);
	EXCHANGE(TransactionId, old->relfrozenxid, new->relfrozenxid);
	EXCHANGE(TransactionId, old->relminmxid, new->relminmxid);

	/* Rows name their TOAST table by its OID, so that moves as a whole. */
	if (OidIsValid(old->reltoastrelid))
		EXCHANGE(Oid, old->reltoastrelid, new->reltoastrelid);

	CatalogTupleUpdate(catalog, &old_tuple->t_self, old_tuple);
	CatalogTupleUpdate(catalog, &new_tuple->t_self, new_tuple);
	table_close(catalog, RowExclusiveLock);
}

/* pg_upgrade expects a TOAST table and its index to be named after their table. */
static void
name_toast_table(Oid toast, const char *name)
{
	RenameRelationInternal(toast, name, true, false);
	RenameRelationInternal(toast_get_valid_index(toast, AccessExclusiveLock),
						   psprintf("%s_index", name), true, true);
	CommandCounterIncrement();
}

static void
settle_toast_table(Relation owner, Oid former_owner)
{
	Oid toast = owner->rd_rel->reltoastrelid;

	if (changeDependencyFor(RelationRelationId, toast, RelationRelationId, former_owner,
							RelationGetRelid(owner)) != 1)
		elog(ERROR, "could not move TOAST table %u", toast);
	name_toast_table(toast, psprintf("pg_toast_%u", RelationGetRelid(owner)));
}

static void
exchange_files(Oid schema, const char *name)
{
	Relation old = open_named(schema, name);
	Relation new = open_named(schema, psprintf(STORED_PREFIX "%s", name));

	CheckTableNotInUse(old, "ALTER EXTENSION");
	if (!fits_into(old, new))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("relation \"%s\" of extension \"etcdwatch\" has been altered", name),
			 errhint("Dump the database, and restore it into a new one.")));
	exchange_catalog_rows(RelationGetRelid(old), RelationGetRelid(new));

	/* As in CLUSTER: which file is new decides what is written to the WAL. */
	new->rd_createSubid = old->rd_createSubid;
	relation_new_file_subid(new) = relation_new_file_subid(old);
	relation_first_file_subid(new) = relation_first_file_subid(old);
	relation_assume_new_file(old);
	CommandCounterIncrement();

	/* Autovacuum goes by these counts. */
	pgstat_copy_relation_stats(new, old);

	if (OidIsValid(old->rd_rel->reltoastrelid))
	{
		name_toast_table(new->rd_rel->reltoastrelid, "pg_toast_etcdwatch");
		settle_toast_table(old, RelationGetRelid(new));
		settle_toast_table(new, RelationGetRelid(old));
	}
	relation_close(old, NoLock);
	relation_close(new, NoLock);
}

/* For the update script, which has locked 1.0's tables and created their successors. */
void
files_hand_over(Oid schema)
{
	for (int i = 0; i < STORE_TABLE_COUNT; i++)
	{
		if (table_definitions[i].since == CATALOG_1_0)
			exchange_files(schema, table_definitions[i].name);
	}
	for (int i = 0; i < STORE_INDEX_COUNT; i++)
	{
		if (index_definitions[i].since == CATALOG_1_0)
			exchange_files(schema, index_definitions[i].name);
	}
}

/* The storage that has taken the place of one of 1.0's tables; else InvalidOid. */
Oid
files_behind(Oid relid)
{
	StoreTable table;

	if (get_rel_namespace(relid) != store_schema())
		return InvalidOid;
	table = store_table_named(get_rel_name(relid));
	return table < STORE_TABLE_COUNT ? store_table_oid(table) : InvalidOid;
}

static void
set_populated(Oid relid, bool populated)
{
	Relation rel = table_open(relid, NoLock);

	SetMatViewPopulatedState(rel, populated);
	table_close(rel, NoLock);
}

/* Do what VACUUM FULL skips for an unpopulated relation.  The caller has it locked. */
void
files_shrink(Oid relid, bool verbose)
{
	ClusterParams parameters = {.options = verbose ? CLUOPT_VERBOSE : 0};
	Relation rel = table_open(relid, NoLock);
	bool populated = RelationIsPopulated(rel);

	table_close(rel, NoLock);
	set_populated(relid, true);
	relation_rewrite(relid, &parameters);
	CommandCounterIncrement();
	set_populated(relid, populated);
}
