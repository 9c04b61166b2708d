/*
 * relations.c
 *	  Finds the extension's tables in the current database, and keeps what
 *	  backends cache of them fresh.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "store/relations.h"

static const char *const catalog_names[] = {[CATALOG_1_0] = "1.0", [CATALOG_1_1] = "1.1"};

static const char *const table_names[STORE_TABLE_COUNT] = {
	[HISTORY] = "history",		   [COMMITS] = "commits",
	[EPOCHS] = "epochs",		   [COMPACTIONS] = "compactions",
	[PROGRESS] = "progress",	   [RESTORES] = "restores",
	[PLAIN_KEYS] = "plain_keys",   [LEASES] = "granted_leases",
	[LEASED_ROWS] = "leased_rows", [TRACKED_TABLES] = "tracked_tables",
	[GENERATIONS] = "generations", [GRANTS] = "prefix_grants",
	[CHANNELS] = "channels",
};

static const struct
{
	StoreTable table;
	const char *name;
} index_list[STORE_INDEX_COUNT] = {
	[HISTORY_BY_TICKET] = {HISTORY, "history_pkey"},
	[HISTORY_BY_KEY] = {HISTORY, "history_versions"},
	[COMMITS_BY_REVISION] = {COMMITS, "commits_pkey"},
	[COMMITS_BY_TICKET] = {COMMITS, "commits_ticket_key"},
	[EPOCHS_BY_REVISION] = {EPOCHS, "epochs_pkey"},
	[COMPACTIONS_BY_REVISION] = {COMPACTIONS, "compactions_pkey"},
	[PROGRESS_BY_ID] = {PROGRESS, "progress_pkey"},
	[RESTORES_BY_XID] = {RESTORES, "restores_pkey"},
	[PLAIN_KEYS_BY_KEY] = {PLAIN_KEYS, "plain_keys_pkey"},
	[PLAIN_KEYS_BY_LEASE] = {PLAIN_KEYS, "plain_keys_by_lease"},
	[LEASES_BY_ID] = {LEASES, "granted_leases_pkey"},
	[LEASED_ROWS_BY_LEASE] = {LEASED_ROWS, "leased_rows_pkey"},
	[TRACKED_BY_PREFIX] = {TRACKED_TABLES, "tracked_tables_pkey"},
	[TRACKED_BY_TABLE] = {TRACKED_TABLES, "tracked_tables_tbl_key"},
	[GENERATIONS_BY_PREFIX] = {GENERATIONS, "generations_pkey"},
	[GENERATIONS_BY_TABLE] = {GENERATIONS, "generations_by_table"},
	[GENERATIONS_BY_AGE] = {GENERATIONS, "generations_by_age"},
	[GRANTS_BY_PREFIX] = {GRANTS, "prefix_grants_pkey"},
	[CHANNELS_BY_NAME] = {CHANNELS, "channels_pkey"},
};

static struct
{
	bool valid;
	Oid extension;
	CatalogVersion catalog;
	Oid schema;
	Oid tables[STORE_TABLE_COUNT];
	Oid indexes[STORE_INDEX_COUNT];
} installed;

/* Each table's version is the value of this counter at its last invalidation. */
static uint64 invalidations = 0;
static uint64 versions[STORE_TABLE_COUNT];

static void
invalidate(Datum arg, Oid relid)
{
	for (int i = 0; i < STORE_TABLE_COUNT; i++)
	{
		if (!OidIsValid(relid) || relid == installed.tables[i])
		{
			versions[i] = ++invalidations;
			installed.valid = false;
		}
	}
}

void
store_init(void)
{
	CacheRegisterRelcacheCallback(invalidate, 0);
}

static CatalogVersion
catalog_named(const char *name)
{
	for (int i = 0; i < (int) lengthof(catalog_names); i++)
	{
		if (strcmp(name, catalog_names[i]) == 0)
			return i;
	}
	ereport(
		ERROR,
		(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		 errmsg("the loaded etcdwatch library does not know version %s of the extension",
				name),
		 errhint("Install that version, and restart the server.")));
}

static bool
look_up_extension(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	char *version = NULL;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(EXTENSION_NAME));
	scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
	{
		Form_pg_extension extension = (Form_pg_extension) GETSTRUCT(tuple);
		bool isnull;

		installed.extension = extension->oid;
		installed.schema = extension->extnamespace;
		version = TextDatumGetCString(heap_getattr(
			tuple, Anum_pg_extension_extversion, RelationGetDescr(extensions), &isnull));
	}
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);

	if (version == NULL ||
		(creating_extension && CurrentExtensionObject == installed.extension))
		return false;
	installed.catalog = catalog_named(version);
	pfree(version);
	return true;
}

static bool
look_up_relations(void)
{
	if (!look_up_extension())
		return false;

	for (int i = 0; i < STORE_TABLE_COUNT; i++)
	{
		Oid relid = get_relname_relid(table_names[i], installed.schema);

		if (!OidIsValid(relid))
			return false;
		if (relid != installed.tables[i])
			versions[i] = ++invalidations;
		installed.tables[i] = relid;
	}
	for (int i = 0; i < STORE_INDEX_COUNT; i++)
	{
		installed.indexes[i] = get_relname_relid(index_list[i].name, installed.schema);
		if (!OidIsValid(installed.indexes[i]))
			return false;
	}
	return true;
}

/* The extension's OID; invalid if it is absent, half created or half dropped. */
Oid
store_extension(void)
{
	while (!installed.valid)
	{
		uint64 before = invalidations;

		if (!look_up_relations())
			return InvalidOid;
		installed.valid = before == invalidations;
	}
	return installed.extension;
}

Oid
store_require(void)
{
	if (!OidIsValid(store_extension()))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("extension \"etcdwatch\" is not installed in this database"),
				 errdetail("It was dropped, or one of its tables or indexes was "
						   "renamed.")));
	return installed.extension;
}

/* The version can rise until this transaction has locked one of the tables. */
CatalogVersion
store_catalog(void)
{
	(void) store_require();
	return installed.catalog;
}

/* The feature is the subject of the error's message. */
void
store_require_catalog(CatalogVersion least, const char *feature)
{
	if (store_catalog() < least)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("%s needs version %s of extension \"etcdwatch\"", feature,
							   catalog_names[least]),
						errhint("Run ALTER EXTENSION etcdwatch UPDATE.")));
}

Oid
store_table_oid(StoreTable table)
{
	(void) store_require();
	return installed.tables[table];
}

/* Returns false if the extension is absent, or was dropped during the wait. */
static bool
try_lock_table(StoreTable table, LOCKMODE mode)
{
	while (OidIsValid(store_extension()))
	{
		Oid relid = installed.tables[table];

		LockRelationOid(relid, mode);
		if (OidIsValid(store_extension()) && relid == installed.tables[table])
			return true;
	}
	return false;
}

/*
 * Keep the extension from being dropped in this transaction, and return its OID,
 * if it has one.  Nobody has a reason to lock the table chosen for this strongly.
 */
Oid
store_try_pin(void)
{
	return try_lock_table(PROGRESS, AccessShareLock) ? installed.extension : InvalidOid;
}

Relation
store_open(StoreTable table, LOCKMODE mode)
{
	(void) try_lock_table(table, mode);
	return table_open(store_table_oid(table), NoLock);
}

Relation
store_open_table_of(StoreIndex index, LOCKMODE mode)
{
	return store_open(index_list[index].table, mode);
}

/* The index's table must be locked. */
Oid
store_index_oid(StoreIndex index)
{
	(void) store_require();
	return installed.indexes[index];
}

/* Did this transaction create the extension? */
bool
store_is_uncommitted(void)
{
	Relation table = store_open(PROGRESS, AccessShareLock);
	bool created = table->rd_createSubid != InvalidSubTransactionId;

	table_close(table, NoLock);
	return created;
}

Oid
store_capture_function(void)
{
	(void) store_require();
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum("capture"),
						   PointerGetDatum(buildoidvector(NULL, 0)),
						   ObjectIdGetDatum(installed.schema));
}

bool
store_contains(Oid relid)
{
	for (int i = 0; i < STORE_TABLE_COUNT; i++)
	{
		if (relid == store_table_oid(i))
			return true;
	}
	return false;
}

/* Make all backends, this one too, drop what they have cached of a table. */
void
store_announce_change(StoreTable table)
{
	CacheInvalidateRelcacheByRelid(store_table_oid(table));
	CommandCounterIncrement();
}

uint64
store_version(StoreTable table)
{
	(void) store_require();
	return versions[table];
}

/* The list lasts until the next call for the same cache. */
List *
store_cached(TableCache *cache, StoreTable table, List *(*load)(void) )
{
	uint64 version = store_version(table);
	MemoryContext caller;

	if (cache->version == version)
		return cache->items;

	if (cache->context == NULL)
		cache->context = AllocSetContextCreate(CacheMemoryContext, "etcdwatch cache",
											   ALLOCSET_DEFAULT_SIZES);
	cache->version = 0;
	MemoryContextReset(cache->context);
	caller = MemoryContextSwitchTo(cache->context);
	cache->items = load();
	MemoryContextSwitchTo(caller);
	cache->version = version;
	return cache->items;
}
