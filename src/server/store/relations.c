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
#include "catalog/dependency.h"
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

#define COLUMN(number) (1U << (number))

const TableDefinition table_definitions[STORE_TABLE_COUNT] = {
	[HISTORY] = {"history", CATALOG_1_0, true,
				 COLUMN(HISTORY_TICKET) | COLUMN(HISTORY_KEY)},
	[COMMITS] = {"commits", CATALOG_1_0, true, COLUMN(COMMITS_REVISION)},
	[EPOCHS] = {"epochs", CATALOG_1_0, true, COLUMN(EPOCHS_REVISION)},
	[COMPACTIONS] = {"compactions", CATALOG_1_0, true, COLUMN(COMPACTIONS_REVISION)},
	[PROGRESS] = {"progress", CATALOG_1_0},
	[RESTORES] = {"restores", CATALOG_1_0},
	[PLAIN_KEYS] = {"plain_keys", CATALOG_1_0, true, COLUMN(PLAIN_KEY)},
	[LEASES] = {"granted_leases", CATALOG_1_0, true,
				COLUMN(LEASES_ID) | COLUMN(LEASES_SERIAL) | COLUMN(LEASES_TTL) |
					COLUMN(LEASES_OWNER)},
	[LEASED_ROWS] = {"leased_rows", CATALOG_1_0, true,
					 COLUMN(LEASED_LEASE) | COLUMN(LEASED_KEY)},
	[TRACKED_TABLES] = {"tracked_tables", CATALOG_1_0, true,
						COLUMN(TRACKED_PREFIX) | COLUMN(TRACKED_TABLE) |
							COLUMN(TRACKED_COLUMNS) | COLUMN(TRACKED_KEY)},
	[GENERATIONS] = {"generations", CATALOG_1_0, true,
					 COLUMN(GENERATION_PREFIX) | COLUMN(GENERATION_BEGAN)},
	[GRANTS] = {"prefix_grants", CATALOG_1_0, true,
				COLUMN(GRANT_PREFIX) | COLUMN(GRANT_ROLE) | COLUMN(GRANT_TABLE) |
					COLUMN(GRANT_WRITE)},
	[CHANNELS] = {"channels", CATALOG_1_0, true,
				  COLUMN(CHANNEL_NAME) | COLUMN(CHANNEL_PREFIX) | COLUMN(CHANNEL_OWNER)},
	[UNRECONCILED] = {"unreconciled", CATALOG_1_1},
	[BACKLOG] = {"backlog", CATALOG_1_1},
	[CONSUMERS] = {"consumers", CATALOG_1_1, true,
				   COLUMN(CONSUMER_NAME) | COLUMN(CONSUMER_ID) | COLUMN(CONSUMER_OWNER) |
					   COLUMN(CONSUMER_PREFIXES)},
};

const IndexDefinition index_definitions[STORE_INDEX_COUNT] = {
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
	[UNRECONCILED_BY_TABLE] = {UNRECONCILED, "unreconciled_pkey", CATALOG_1_1},
	[BACKLOG_BY_TABLE] = {BACKLOG, "backlog_pkey", CATALOG_1_1},
	[CONSUMERS_BY_NAME] = {CONSUMERS, "consumers_pkey", CATALOG_1_1},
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

/* Register for invalidations, once in each process. */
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

/* Returns false if the catalog should have the relation, and lacks it. */
static bool
look_up_relation(const char *name, CatalogVersion since, Oid *relid)
{
	char stored[NAMEDATALEN];

	snprintf(stored, sizeof(stored), "%s%s",
			 installed.catalog == CATALOG_1_0 ? "" : STORED_PREFIX, name);
	*relid = since <= installed.catalog ? get_relname_relid(stored, installed.schema)
										: InvalidOid;
	return OidIsValid(*relid) || since > installed.catalog;
}

static bool
look_up_relations(void)
{
	if (!look_up_extension())
		return false;

	for (int i = 0; i < STORE_TABLE_COUNT; i++)
	{
		Oid relid;

		if (!look_up_relation(table_definitions[i].name, table_definitions[i].since,
							  &relid))
			return false;
		if (relid != installed.tables[i])
			versions[i] = ++invalidations;
		installed.tables[i] = relid;
	}
	for (int i = 0; i < STORE_INDEX_COUNT; i++)
	{
		if (!look_up_relation(index_definitions[i].name, index_definitions[i].since,
							  &installed.indexes[i]))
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

		/* An update that commits meanwhile can make it fail. */
		if (!look_up_relations() && before == invalidations)
			return InvalidOid;
		installed.valid = before == invalidations;
	}
	return installed.extension;
}

/* The extension's OID.  Raises if it is not usable. */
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

/* Wait for all who have pinned the extension, and keep others from doing so. */
void
store_await_unpinned(void)
{
	(void) try_lock_table(PROGRESS, AccessExclusiveLock);
}

/* Close it with NoLock: the lock also keeps the extension from being dropped. */
Relation
store_open(StoreTable table, LOCKMODE mode)
{
	/* The update locks the pin first, and all else after it. */
	if (store_catalog() == CATALOG_1_0)
	{
		(void) store_try_pin();
		store_require_catalog(table_definitions[table].since, "this feature");
	}
	(void) try_lock_table(table, mode);
	return table_open(store_table_oid(table), NoLock);
}

Relation
store_open_table_of(StoreIndex index, LOCKMODE mode)
{
	return store_open(index_definitions[index].table, mode);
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

Oid
store_schema(void)
{
	(void) store_require();
	return installed.schema;
}

/* Is this any relation of the extension? */
bool
store_contains(Oid relid)
{
	return getExtensionOfObject(RelationRelationId, relid) == store_require();
}

/* Is this a relation that holds our rows, or an index that we need? */
bool
store_is_storage(Oid relid)
{
	if (!OidIsValid(relid) || !OidIsValid(store_extension()))
		return false;
	for (int i = 0; i < STORE_TABLE_COUNT; i++)
	{
		if (relid == installed.tables[i])
			return true;
	}
	for (int i = 0; i < STORE_INDEX_COUNT; i++)
	{
		if (relid == installed.indexes[i])
			return true;
	}
	return false;
}

/* Does this relation hold the large values of one of ours? */
bool
store_is_toast(Oid relid)
{
	bool found = false;

	for (int i = 0; i < STORE_TABLE_COUNT && !found && OidIsValid(store_extension()); i++)
	{
		HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(installed.tables[i]));

		if (!HeapTupleIsValid(tuple))
			continue;
		found = ((Form_pg_class) GETSTRUCT(tuple))->reltoastrelid == relid;
		ReleaseSysCache(tuple);
	}
	return found;
}

/* The relations that hold our rows, from zero; invalid after the last. */
Oid
store_storage(int number)
{
	return number < STORE_TABLE_COUNT ? store_table_oid(number) : InvalidOid;
}

/* STORE_TABLE_COUNT if there is none of that name. */
StoreTable
store_table_named(const char *name)
{
	StoreTable table = 0;

	while (table < STORE_TABLE_COUNT && strcmp(table_definitions[table].name, name) != 0)
		table++;
	return table;
}

/* Make all backends, this one too, drop what they have cached of a table. */
void
store_announce_change(StoreTable table)
{
	CacheInvalidateRelcacheByRelid(store_table_oid(table));
	CommandCounterIncrement();
}

/* A number that changes with each store_announce_change() of the table. */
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
