/*
 * tracked.c
 *	  The list of tracked tables.
 *
 * Columns are stored by name, which survives a dump and is the same in every
 * partition.  Whoever changes a table's entry has its writers locked out.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_type.h"
#include "nodes/value.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "store/relations.h"

/* A text[] as a list of String nodes. */
List *
names_from_array(Datum array)
{
	List *names = NIL;
	Datum *elements;
	int count;

	/* This raises 22004 on a NULL element. */
	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT,
					  &elements, NULL, &count);
	for (int i = 0; i < count; i++)
		names = lappend(names, makeString(TextDatumGetCString(elements[i])));
	return names;
}

/* More names than a table has columns count as repeats, and are not compared. */
bool
names_repeat(List *names)
{
	return list_length(names) > MaxHeapAttributeNumber ||
		   list_length(list_concat_unique(NIL, names)) < list_length(names);
}

/* A copy of the list with one name changed or, if "to" is NULL, left out. */
List *
names_rename(List *names, const char *from, const char *to)
{
	List *result = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		if (strcmp(strVal(lfirst(cell)), from) != 0)
			result = lappend(result, lfirst(cell));
		else if (to)
			result = lappend(result, makeString(pstrdup(to)));
	}
	return result;
}

/* Is this the table's lease column? */
bool
table_leases_by(const TrackedTable *table, const char *column)
{
	return table->lease_column && column && strcmp(table->lease_column, column) == 0;
}

/* The columns that show in a table's keys, values or leases, each once. */
List *
table_visible_columns(const TrackedTable *table)
{
	List *columns = list_union(table->columns, table->key_columns);

	return table->lease_column
			   ? list_append_unique(columns, makeString(table->lease_column))
			   : columns;
}

static const char *const following_names[] = {
	[FOLLOWS_SAFE] = "safe", [FOLLOWS_ALL] = "all"};

static Following
read_following(StoreScan *scan)
{
	if (scan_is_null(scan, TRACKED_FOLLOWS))
		return FOLLOWS_NONE;
	return strcmp(text_to_cstring(scan_text(scan, TRACKED_FOLLOWS)),
				  following_names[FOLLOWS_ALL]) == 0
			   ? FOLLOWS_ALL
			   : FOLLOWS_SAFE;
}

static TrackedTable *
read_table(StoreScan *scan)
{
	TrackedTable *table = palloc0(sizeof(TrackedTable));

	table->at.prefix = text_copy(scan_text(scan, TRACKED_PREFIX));
	table->relid = scan_oid(scan, TRACKED_TABLE);
	table->columns = scan_names(scan, TRACKED_COLUMNS);
	table->key_columns = scan_names(scan, TRACKED_KEY);
	if (!scan_is_null(scan, TRACKED_LEASE))
		table->lease_column = text_to_cstring(scan_text(scan, TRACKED_LEASE));
	table->visible_columns = table_visible_columns(table);
	table->follows = read_following(scan);
	if (!scan_is_null(scan, TRACKED_EXCLUDED))
		table->excluded = scan_names(scan, TRACKED_EXCLUDED);
	table->backlog_pages = scan_int(scan, TRACKED_BACKLOG_PAGES);
	return table;
}

static Row
form_row(const TrackedTable *table)
{
	Row row = {0};

	row_set_pointer(&row, TRACKED_PREFIX, table->at.prefix);
	row_set(&row, TRACKED_TABLE, ObjectIdGetDatum(table->relid));
	row_set_names(&row, TRACKED_COLUMNS, table->columns);
	row_set_names(&row, TRACKED_KEY, table->key_columns);
	if (table->lease_column)
		row_set_pointer(&row, TRACKED_LEASE, cstring_to_text(table->lease_column));
	if (table->follows != FOLLOWS_NONE)
		row_set_pointer(&row, TRACKED_FOLLOWS,
						cstring_to_text(following_names[table->follows]));
	if (table->excluded != NIL)
		row_set_names(&row, TRACKED_EXCLUDED, table->excluded);
	return row;
}

static bool
begin_at(StoreScan *scan, StoreIndex index, Datum value, LOCKMODE mode)
{
	scan_begin(scan, index, mode, NULL);
	scan_where(scan, 0, BTEqualStrategyNumber, value);
	return scan_next(scan);
}

static TrackedTable *
find(StoreIndex index, Datum value)
{
	StoreScan scan;
	TrackedTable *table =
		begin_at(&scan, index, value, AccessShareLock) ? read_table(&scan) : NULL;

	scan_end(&scan);
	return table;
}

/* These two give a copy of the entry as it is now, or NULL. */
TrackedTable *
tracked_by_oid(Oid relid)
{
	return find(TRACKED_BY_TABLE, ObjectIdGetDatum(relid));
}

TrackedTable *
tracked_by_prefix(text *prefix)
{
	return find(TRACKED_BY_PREFIX, PointerGetDatum(prefix));
}

/* The tracked table that a relation is, or is a partition of; or NULL. */
TrackedTable *
tracked_containing(Oid relid)
{
	TrackedTable *table;

	while ((table = tracked_by_oid(relid)) == NULL && get_rel_relispartition(relid))
		relid = get_partition_parent(relid, true);
	return table;
}

/*
 * Find the table whose prefix covers a key.  ROW_BUSY says that an open track() or
 * untrack() leaves that in doubt.  Prefixes do not overlap, so the search stops at
 * the first other one that is not in doubt.
 */
Probe
tracked_probe_covering(text *key, bool wait, TrackedTable **table)
{
	Probe probe = ROW_ABSENT;
	StoreScan scan;

	scan_begin_dirty(&scan, TRACKED_BY_PREFIX, AccessShareLock);
	scan.direction = BackwardScanDirection;
	scan_where(&scan, 0, BTLessEqualStrategyNumber, PointerGetDatum(key));
	while (probe == ROW_ABSENT && scan_next(&scan))
	{
		bool covers = key_has_prefix(key, scan_text(&scan, TRACKED_PREFIX));
		bool in_doubt = scan_row_in_doubt(&scan);

		if (covers && in_doubt && wait)
			scan_wait_for_row(&scan);
		else if (covers)
			probe = in_doubt ? ROW_BUSY : ROW_FOUND;
		else if (!in_doubt)
			break;
	}
	*table = probe == ROW_FOUND ? read_table(&scan) : NULL;
	scan_end(&scan);
	return probe;
}

/* That table or NULL, once the doubt has ended. */
TrackedTable *
tracked_covering_waiting(text *key)
{
	TrackedTable *table;

	(void) tracked_probe_covering(key, true, &table);
	return table;
}

/* Likewise, a table other than "except" whose prefix overlaps this one. */
TrackedTable *
tracked_overlapping_waiting(text *prefix, Oid except)
{
	TrackedTable *other = NULL;
	StoreScan scan;

	scan_begin_dirty(&scan, TRACKED_BY_PREFIX, AccessShareLock);
	while (other == NULL && scan_next(&scan))
	{
		text *theirs = scan_text(&scan, TRACKED_PREFIX);

		if (scan_oid(&scan, TRACKED_TABLE) == except ||
			!(key_has_prefix(prefix, theirs) || key_has_prefix(theirs, prefix)))
			continue;
		if (scan_row_in_doubt(&scan))
			scan_wait_for_row(&scan);
		else
			other = read_table(&scan);
	}
	scan_end(&scan);
	return other;
}

/* In order of prefix. */
List *
tracked_read_all(void)
{
	List *tables = NIL;
	StoreScan scan;

	scan_begin(&scan, TRACKED_BY_PREFIX, AccessShareLock, NULL);
	while (scan_next(&scan))
		tables = lappend(tables, read_table(&scan));
	scan_end(&scan);
	return tables;
}

/* The same, as of the last invalidation.  The list lasts until the next call. */
List *
tracked_cached(void)
{
	static TableCache cache;

	return store_cached(&cache, TRACKED_TABLES, tracked_read_all);
}

/* A number that changes whenever the list may have. */
uint64
tracked_version(void)
{
	return store_version(TRACKED_TABLES);
}

/* False if the prefix or the table has an entry, even an uncommitted one. */
bool
tracked_try_insert(const TrackedTable *table)
{
	Row row = form_row(table);
	bool inserted = row_try_insert(TRACKED_TABLES, &row, NULL);

	if (inserted)
		arguments_write(&row);
	store_announce_change(TRACKED_TABLES);
	return inserted;
}

/* Replace a table's entry with one of the same prefix or, without one, delete it. */
void
tracked_replace(Oid relid, const TrackedTable *table)
{
	StoreScan scan;

	if (!begin_at(&scan, TRACKED_BY_TABLE, ObjectIdGetDatum(relid), RowExclusiveLock))
		elog(ERROR, "table %u is not tracked", relid);
	if (table)
	{
		Row row = form_row(table);

		row_set_int(&row, TRACKED_BACKLOG_PAGES, scan_int(&scan, TRACKED_BACKLOG_PAGES));
		scan_update(&scan, &row);
		arguments_write(&row);
	}
	else
		scan_delete(&scan);
	scan_end(&scan);
	store_announce_change(TRACKED_TABLES);
}

/* Only this changes that field.  A reaper may call it with just a writer's lock. */
void
tracked_set_backlog(Oid relid, int64 pages)
{
	StoreScan scan;

	if (begin_at(&scan, TRACKED_BY_TABLE, ObjectIdGetDatum(relid), RowExclusiveLock))
	{
		Row row = scan_row(&scan);

		row_set_int(&row, TRACKED_BACKLOG_PAGES, pages);
		scan_update(&scan, &row);
	}
	scan_end(&scan);
	store_announce_change(TRACKED_TABLES);
}

/* Give a table's row trigger the arguments that describe its entry, if it has both. */
void
tracked_write_arguments(Oid relid)
{
	TrackedTable *table = tracked_by_oid(relid);

	if (table)
	{
		Row row = form_row(table);

		arguments_write(&row);
	}
}

/* What such arguments describe.  Nothing has checked it against the table yet. */
TrackedTable *
tracked_from_arguments(Oid relid, List *arguments)
{
	return read_table(&(StoreScan){.slot = arguments_parse(relid, arguments)});
}
