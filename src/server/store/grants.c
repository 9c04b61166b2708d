/*
 * grants.c
 *	  The prefixes that roles were granted.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "store/relations.h"

/* A session that goes through many roles keeps their grants up to this size. */
#define MAX_CACHED_BYTES (16 * 1024 * 1024)

typedef struct RoleGrants
{
	Oid role; /* hash key */
	List *grants;
} RoleGrants;

/* The grants of the roles that this backend has acted as.  Others cost it nothing. */
static struct
{
	uint64 version; /* zero after a change of any role's memberships */
	MemoryContext context;
	HTAB *roles;
} cache;

static PrefixGrant *
read_grant(StoreScan *scan)
{
	PrefixGrant *grant = palloc(sizeof(PrefixGrant));

	grant->at.prefix = text_copy(scan_text(scan, GRANT_PREFIX));
	grant->role = scan_oid(scan, GRANT_ROLE);
	grant->relid = scan_oid(scan, GRANT_TABLE);
	grant->may_write = DatumGetBool(scan_datum(scan, GRANT_WRITE));
	return grant;
}

static List *
load_callers(void)
{
	List *grants = NIL;
	StoreScan scan;

	scan_begin(&scan, GRANTS_BY_PREFIX, AccessShareLock, NULL);
	while (scan_next(&scan))
	{
		MemoryContext caller;

		if (!caller_acts_as(scan_oid(&scan, GRANT_ROLE)))
			continue;
		caller = MemoryContextSwitchTo(cache.context);
		grants = lappend(grants, read_grant(&scan));
		MemoryContextSwitchTo(caller);
	}
	scan_end(&scan);
	prefixes_link(grants);
	return grants;
}

static void
forget_memberships(Datum arg, int catalog, uint32 hash)
{
	cache.version = 0;
}

/* What was cached goes with the caller's memory, since a request may still use it. */
static void
empty_cache(void)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(RoleGrants)};
	HTAB *roles;

	control.hcxt = AllocSetContextCreate(CurrentMemoryContext, "etcdwatch grants",
										 ALLOCSET_SMALL_SIZES);
	roles = hash_create("etcdwatch grants", 8, &control,
						HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	if (cache.context)
		MemoryContextSetParent(cache.context, CurrentMemoryContext);
	else
	{
		CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, forget_memberships, 0);
		CacheRegisterSyscacheCallback(AUTHOID, forget_memberships, 0);
		CacheRegisterSyscacheCallback(DATABASEOID, forget_memberships, 0);
	}
	MemoryContextSetParent(control.hcxt, CacheMemoryContext);
	cache.context = control.hcxt;
	cache.roles = roles;
	cache.version = store_version(GRANTS);
}

/* The grants that hold for the current role, in order of prefix. */
List *
grants_of_caller(void)
{
	Oid role = GetUserId();
	bool fresh = cache.version == store_version(GRANTS);
	RoleGrants *entry = fresh ? hash_search(cache.roles, &role, HASH_FIND, NULL) : NULL;

	if (entry == NULL)
	{
		List *grants;

		if (!fresh || MemoryContextMemAllocated(cache.context, true) > MAX_CACHED_BYTES)
			empty_cache();
		grants = load_callers();
		entry = hash_search(cache.roles, &role, HASH_ENTER, NULL);
		entry->grants = grants;
	}
	return entry->grants;
}

/* The grants on a table's keys, in order of prefix; none if it is not tracked. */
List *
grants_of_table(Oid relid)
{
	TrackedTable *table = tracked_by_oid(relid);
	List *grants = NIL;
	KeyRange range;
	StoreScan scan;

	if (table == NULL)
		return NIL;
	range = range_of_prefix(table->at.prefix);
	scan_begin(&scan, GRANTS_BY_PREFIX, AccessShareLock, NULL);
	scan_where_in(&scan, 0, &range);
	while (scan_next(&scan))
	{
		if (scan_oid(&scan, GRANT_TABLE) == relid)
			grants = lappend(grants, read_grant(&scan));
	}
	scan_end(&scan);
	return grants;
}

/* Delete a grant if it exists, waiting for any transaction that is changing it. */
void
grant_delete(const PrefixGrant *grant)
{
	StoreScan scan;

	scan_begin_dirty(&scan, GRANTS_BY_PREFIX, RowExclusiveLock);
	scan_where(&scan, 0, BTEqualStrategyNumber, PointerGetDatum(grant->at.prefix));
	scan_where(&scan, 1, BTEqualStrategyNumber, ObjectIdGetDatum(grant->role));
	scan_where(&scan, 2, BTEqualStrategyNumber, ObjectIdGetDatum(grant->relid));
	if (scan_claim(&scan, true) == ROW_FOUND)
		scan_delete(&scan);
	scan_end(&scan);
	store_announce_change(GRANTS);
}

/* Replaces what the role had on that prefix. */
void
grant_write(const PrefixGrant *grant)
{
	Row row = {0};

	row_set_pointer(&row, GRANT_PREFIX, grant->at.prefix);
	row_set(&row, GRANT_ROLE, ObjectIdGetDatum(grant->role));
	row_set(&row, GRANT_TABLE, ObjectIdGetDatum(grant->relid));
	row_set(&row, GRANT_WRITE, BoolGetDatum(grant->may_write));
	do
		grant_delete(grant);
	while (!row_try_insert(GRANTS, &row, NULL));
	store_announce_change(GRANTS);
}

/* Call this while the table is still tracked. */
void
grants_drop_table(Oid relid)
{
	ListCell *cell;

	foreach(cell, grants_of_table(relid))
		grant_delete(lfirst(cell));
}
