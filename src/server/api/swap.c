/*
 * swap.c
 *	  Warns when a table takes the place of a tracked one.
 *
 * A prefix stays with its table through a rename.  So a migration that builds a
 * new table and swaps the names leaves every watcher on the old one.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "api/ddl.h"

typedef struct FormerName
{
	Oid relid;
	char *name; /* with the schema */
} FormerName;

/* Names that tracked tables gave up in this session, which a swap need not outlast. */
static List *former_names = NIL;

/* Call this while the catalog caches still show the name that a table is giving up. */
void
swap_remember_name(Oid relid)
{
	char *name = table_qualified_name(relid);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	FormerName *former = palloc(sizeof(FormerName));

	*former = (FormerName){relid, pstrdup(name)};
	former_names = lcons(former, former_names);
	MemoryContextSwitchTo(caller);
}

/* The tracked table that last had this table's name; or NULL. */
static TrackedTable *
predecessor(Oid relid)
{
	char *name = table_qualified_name(relid);
	ListCell *cell;

	foreach(cell, former_names)
	{
		FormerName *former = lfirst(cell);

		if (strcmp(former->name, name) == 0)
			return tracked_by_oid(former->relid);
	}
	return tracked_by_prefix(table_default_prefix(relid));
}

/* A relation has got its name, by being created, renamed or moved. */
void
swap_check(Oid relid)
{
	char kind = get_rel_relkind(relid);
	TrackedTable *old;

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		return;
	old = predecessor(relid);
	if (old == NULL || old->relid == relid || get_rel_name(old->relid) == NULL)
		return;
	ereport(
		WARNING,
		(errcode(ERRCODE_WARNING),
		 errmsg("etcdwatch prefix \"%s\" stays with table %s",
				text_to_cstring(old->at.prefix), table_qualified_name(old->relid)),
		 errdetail("Changes of table %s, which has taken its name, do not show there.",
				   table_qualified_name(relid)),
		 swap_hint(old, relid)));
}

/* The same for a schema, in which each table has got a new name. */
void
swap_check_schema(Oid schema)
{
	ListCell *cell;

	foreach(cell, tracked_read_all())
	{
		char *name = get_rel_name(((TrackedTable *) lfirst(cell))->relid);

		if (name)
			swap_check(get_relname_relid(name, schema));
	}
}

/* For use within ereport(). */
int
swap_hint(const TrackedTable *old, Oid heir)
{
	return errhint("To move the prefix, call etcdwatch.untrack(%s) and then "
				   "etcdwatch.track(%s, %s) in one transaction.",
				   quote_literal_cstr(table_qualified_name(old->relid)),
				   quote_literal_cstr(table_qualified_name(heir)),
				   quote_literal_cstr(text_to_cstring(old->at.prefix)));
}
