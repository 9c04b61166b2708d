/*
 * grants.c
 *	  The prefixes that roles were granted.
 */
#include "postgres.h"

#include "store/relations.h"

static List *
load(void)
{
	List *grants = NIL;
	StoreScan scan;

	scan_begin(&scan, GRANTS_BY_PREFIX, AccessShareLock, NULL);
	while (scan_next(&scan))
	{
		PrefixGrant *grant = palloc(sizeof(PrefixGrant));

		grant->at.prefix = text_copy(scan_text(&scan, GRANT_PREFIX));
		grant->role = scan_oid(&scan, GRANT_ROLE);
		grant->relid = scan_oid(&scan, GRANT_TABLE);
		grant->may_write = DatumGetBool(scan_datum(&scan, GRANT_WRITE));
		grants = lappend(grants, grant);
	}
	scan_end(&scan);
	prefixes_link(grants);
	return grants;
}

List *
grants_cached(void)
{
	static TableCache cache;

	return store_cached(&cache, GRANTS, load);
}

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

void
grants_drop_table(Oid relid)
{
	ListCell *cell;

	foreach(cell, load())
	{
		PrefixGrant *grant = lfirst(cell);

		if (grant->relid == relid)
			grant_delete(grant);
	}
}
