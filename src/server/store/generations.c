/*
 * generations.c
 *	  Which table and columns each prefix showed, at which revisions.
 *
 * History outlives columns and tables, and must go on being judged by their
 * privileges.  A row begins a generation, and ends the one before it with the
 * same prefix.  A row without columns only ends one.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "nodes/value.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "store/relations.h"

static int64 newest_loaded;

static List *
scan_roles(StoreScan *scan, int column)
{
	List *roles = NIL;
	ArrayType *array = DatumGetArrayTypeP(scan_datum(scan, column));
	Datum *elements;
	int count;

	deconstruct_array(array, ARR_ELEMTYPE(array), sizeof(Oid), true, TYPALIGN_INT,
					  &elements, NULL, &count);
	for (int i = 0; i < count; i++)
		roles = lappend_oid(roles, DatumGetObjectId(elements[i]));
	return roles;
}

static void
row_set_roles(Row *row, StoreScan *scan, int column, List *roles)
{
	Oid array_type = TupleDescAttr(RelationGetDescr(scan->table), column)->atttypid;
	Datum *elements = palloc(list_length(roles) * sizeof(Datum));
	ListCell *cell;

	foreach(cell, roles)
		elements[foreach_current_index(cell)] = ObjectIdGetDatum(lfirst_oid(cell));
	row_set_pointer(row, column,
					construct_array(elements, list_length(roles),
									get_element_type(array_type), sizeof(Oid), true,
									TYPALIGN_INT));
}

/* Set a column to the roles that are also in it already, if it is not NULL. */
static void
row_narrow_roles(Row *row, StoreScan *scan, int column, List *roles)
{
	List *before = scan_is_null(scan, column) ? roles : scan_roles(scan, column);

	row_set_roles(row, scan, column,
				  list_difference_oid(roles, list_difference_oid(roles, before)));
}

/* All but the columns and their readers. */
static Generation *
read_outline(StoreScan *scan)
{
	Generation *generation = palloc0(sizeof(Generation));

	generation->at.prefix = text_copy(scan_text(scan, GENERATION_PREFIX));
	generation->began = scan_int(scan, GENERATION_BEGAN);
	generation->ended = LATEST;
	generation->relid = scan_oid(scan, GENERATION_TABLE);
	return generation;
}

static void
read_details(StoreScan *scan, Generation *generation)
{
	generation->columns = scan_names(scan, GENERATION_COLUMNS);
	generation->restricted = !scan_is_null(scan, GENERATION_GRANTEES);
	if (generation->restricted)
		generation->readers =
			(ColumnReaders){scan_is_null(scan, GENERATION_SELECTORS)
								? list_make1_oid(ACL_ID_PUBLIC)
								: scan_roles(scan, GENERATION_SELECTORS),
							scan_roles(scan, GENERATION_GRANTEES)};
	generation->has_details = true;
}

static Generation *
read_generation(StoreScan *scan)
{
	Generation *generation = read_outline(scan);

	read_details(scan, generation);
	return generation;
}

static bool
begin_at(StoreScan *scan, const Generation *generation)
{
	scan_begin(scan, GENERATIONS_BY_PREFIX, AccessShareLock, NULL);
	scan_where(scan, 0, BTEqualStrategyNumber, PointerGetDatum(generation->at.prefix));
	scan_where_int(scan, 1, BTEqualStrategyNumber, generation->began);
	return scan_next(scan);
}

/* Complete a cached generation.  One that has been compacted is closed to all. */
void
generation_load_details(Generation *generation)
{
	StoreScan scan;

	if (generation->has_details)
		return;
	if (begin_at(&scan, generation))
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(generation));

		read_details(&scan, generation);
		MemoryContextSwitchTo(caller);
	}
	else
		generation->restricted = true;
	scan_end(&scan);
}

static List *
load(void)
{
	List *generations = NIL;
	StoreScan scan;

	newest_loaded = 0;
	scan_begin(&scan, GENERATIONS_BY_PREFIX, AccessShareLock, NULL);
	while (scan_next(&scan))
	{
		Generation *next = read_outline(&scan);
		Generation *last = generations ? llast(generations) : NULL;

		if (last && last->ended == LATEST &&
			key_compare(last->at.prefix, next->at.prefix) == 0)
			last->ended = next->began;
		if (!scan_is_null(&scan, GENERATION_COLUMNS))
			generations = lappend(generations, next);
		newest_loaded = Max(newest_loaded, next->began);
	}
	scan_end(&scan);
	prefixes_link(generations);
	return generations;
}

static bool
newer_is_stored(void)
{
	StoreScan scan;
	bool found;

	scan_begin(&scan, GENERATIONS_BY_AGE, AccessShareLock, NULL);
	scan_where_int(&scan, 0, BTGreaterStrategyNumber, newest_loaded);
	found = scan_next(&scan);
	scan_end(&scan);
	return found;
}

/*
 * All generations, by prefix and then age.  They cover whatever head the caller
 * has read: on a primary the head moves only after the invalidation is sent.
 * Replay shows a commit a moment before that, so a standby has to look.
 *
 * Any owner can make many, with long lists of columns.  So these are left out
 * until a request needs them.
 */
List *
generations_cached(void)
{
	static TableCache cache;

	if (RecoveryInProgress() && newer_is_stored())
		cache.version = 0;
	return store_cached(&cache, GENERATIONS, load);
}

/* Ends at the prefix's newest row.  Returns false unless that begins a generation. */
static bool
begin_at_newest(StoreScan *scan, text *prefix)
{
	scan_begin(scan, GENERATIONS_BY_PREFIX, AccessShareLock, NULL);
	scan->direction = BackwardScanDirection;
	scan_where(scan, 0, BTEqualStrategyNumber, PointerGetDatum(prefix));
	return scan_next(scan) && !scan_is_null(scan, GENERATION_COLUMNS);
}

/* The generation of a prefix that has not ended; or NULL. */
Generation *
generation_newest(text *prefix)
{
	StoreScan scan;
	Generation *newest = begin_at_newest(&scan, prefix) ? read_generation(&scan) : NULL;

	scan_end(&scan);
	return newest;
}

/*
 * Does the prefix's newest generation describe this table, or its absence?  Keys
 * that lag may also show what they showed before.
 */
bool
generation_is_current(text *prefix, const TrackedTable *table)
{
	Generation *newest = generation_newest(prefix);

	if (newest == NULL || table == NULL || newest->relid != table->relid)
		return newest == NULL && table == NULL;
	if (table->backlog_pages > 0)
		return list_difference(table->visible_columns, newest->columns) == NIL;
	return !newest->restricted && equal(newest->columns, table->visible_columns);
}

/* Take the locks of generation_begin(), which runs in flight and must not wait. */
void
generations_lock_for_writing(void)
{
	RowWriter writer;

	writer_open(&writer, GENERATIONS);
	writer_lock_toast(&writer);
	writer_close(&writer);
}

/* While keys lag, the new generation also asks for the rights that the last one did. */
void
generation_begin(text *prefix, const TrackedTable *table, int64 revision)
{
	bool lags = table && table->backlog_pages > 0;
	List *columns = table ? table->visible_columns : NIL;
	Row row = {0};
	StoreScan scan;

	if (lags && begin_at_newest(&scan, prefix) &&
		scan_oid(&scan, GENERATION_TABLE) == table->relid)
	{
		row = scan_row(&scan);
		columns = list_union(scan_names(&scan, GENERATION_COLUMNS), columns);
	}
	row_set_pointer(&row, GENERATION_PREFIX, prefix);
	row_set_int(&row, GENERATION_BEGAN, revision);
	if (table)
	{
		row_set(&row, GENERATION_TABLE, ObjectIdGetDatum(table->relid));
		row_set_names(&row, GENERATION_COLUMNS, columns);
	}
	row_insert(GENERATIONS, &row);
	if (lags)
		scan_end(&scan);
	store_announce_change(GENERATIONS);
}

/*
 * Follow DDL on a table, which the caller has locked.  Without "from" the table
 * is gone.  Without "to" the column is, and "readers" could read it.
 */
void
generations_follow(Oid relid, const char *from, const char *to,
				   const ColumnReaders *readers)
{
	StoreScan scan;

	scan_begin(&scan, GENERATIONS_BY_TABLE, RowExclusiveLock, NULL);
	scan_where(&scan, 0, BTEqualStrategyNumber, ObjectIdGetDatum(relid));
	while (scan_next(&scan))
	{
		Generation *old = read_generation(&scan);
		Row row;

		if ((from && !list_member(old->columns, makeString(pstrdup(from)))) ||
			scan_lock(&scan, true) != ROW_FOUND)
			continue;

		row = scan_row(&scan);
		if (from)
			row_set_names(&row, GENERATION_COLUMNS, names_rename(old->columns, from, to));
		else
			row.set[GENERATION_TABLE] = false;
		if (from && !to)
		{
			row_narrow_roles(&row, &scan, GENERATION_SELECTORS, readers->selectors);
			row_narrow_roles(&row, &scan, GENERATION_GRANTEES, readers->grantees);
		}
		scan_update(&scan, &row);
		store_announce_change(GENERATIONS);
	}
	scan_end(&scan);
}

/*
 * A grant of a prefix opens the columns that are tracked.  So the generations that
 * show others are closed to all but those who hold a grant by now.
 */
void
generations_close_to_new_grantees(const TrackedTable *table)
{
	List *columns = table_visible_columns(table);
	StoreScan scan;

	scan_begin(&scan, GENERATIONS_BY_TABLE, RowExclusiveLock, NULL);
	scan_where(&scan, 0, BTEqualStrategyNumber, ObjectIdGetDatum(table->relid));
	while (scan_next(&scan))
	{
		Row row;

		if (list_difference(scan_names(&scan, GENERATION_COLUMNS), columns) == NIL ||
			scan_lock(&scan, true) != ROW_FOUND)
			continue;
		row = scan_row(&scan);
		row_narrow_roles(&row, &scan, GENERATION_GRANTEES, grantees_of(table->relid));
		scan_update(&scan, &row);
		store_announce_change(GENERATIONS);
	}
	scan_end(&scan);
}

/* Keep who can read a table's generations, before it goes with its privileges. */
void
generations_keep_readers(Oid relid)
{
	StoreScan scan;

	if (store_catalog() == CATALOG_1_0)
		return;
	scan_begin(&scan, GENERATIONS_BY_TABLE, RowExclusiveLock, NULL);
	scan_where(&scan, 0, BTEqualStrategyNumber, ObjectIdGetDatum(relid));
	while (scan_next(&scan))
	{
		List *roles = NIL;
		List *prefixes = NIL;
		ListCell *cell;
		Row row;

		if (scan_lock(&scan, true) != ROW_FOUND)
			continue;
		foreach(cell, generation_last_readers(read_generation(&scan)))
		{
			PrefixGrant *reader = lfirst(cell);

			roles = lappend_oid(roles, reader->role);
			prefixes = lappend(prefixes, makeString(text_to_cstring(reader->at.prefix)));
		}
		row = scan_row(&scan);
		row_set_roles(&row, &scan, GENERATION_READERS, roles);
		row_set_names(&row, GENERATION_READER_PREFIXES, prefixes);
		scan_update(&scan, &row);
	}
	scan_end(&scan);
}

/* Those of a dropped table's readers that the caller acts as.  They are not cached. */
List *
generation_callers_readers(const Generation *generation)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "etcdwatch readers", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	List *roles = NIL;
	List *prefixes = NIL;
	List *readers = NIL;
	ListCell *role;
	ListCell *prefix;
	StoreScan scan;

	if (begin_at(&scan, generation) && !scan_is_null(&scan, GENERATION_READERS))
	{
		roles = scan_roles(&scan, GENERATION_READERS);
		prefixes = scan_names(&scan, GENERATION_READER_PREFIXES);
	}
	scan_end(&scan);

	MemoryContextSwitchTo(caller);
	forboth(role, roles, prefix, prefixes)
	{
		PrefixGrant *reader;

		if (!caller_acts_as(lfirst_oid(role)))
			continue;
		reader = palloc0(sizeof(PrefixGrant));
		reader->at.prefix = cstring_to_text(strVal(lfirst(prefix)));
		reader->role = lfirst_oid(role);
		readers = lappend(readers, reader);
	}
	MemoryContextDelete(scratch);
	return readers;
}

static bool
has_row(text *prefix, int64 after, int64 up_to)
{
	StoreScan scan;
	bool found;

	scan_begin(&scan, GENERATIONS_BY_PREFIX, AccessShareLock, NULL);
	scan_where(&scan, 0, BTEqualStrategyNumber, PointerGetDatum(prefix));
	scan_where_int(&scan, 1, BTGreaterStrategyNumber, after);
	scan_where_int(&scan, 1, BTLessEqualStrategyNumber, up_to);
	found = scan_next(&scan);
	scan_end(&scan);
	return found;
}

/* Delete the rows that matter only to compacted revisions, unless they are locked. */
void
generations_forget_through(int64 floor)
{
	StoreScan scan;

	scan_begin(&scan, GENERATIONS_BY_AGE, RowExclusiveLock, NULL);
	scan_where_int(&scan, 0, BTLessEqualStrategyNumber, floor);
	while (scan_next(&scan))
	{
		text *prefix = scan_text(&scan, GENERATION_PREFIX);
		int64 began = scan_int(&scan, GENERATION_BEGAN);
		bool needed = scan_is_null(&scan, GENERATION_COLUMNS)
						  ? has_row(prefix, 0, began - 1)
						  : !has_row(prefix, began, floor);

		if (!needed && scan_lock(&scan, false) == ROW_FOUND)
		{
			scan_delete(&scan);
			store_announce_change(GENERATIONS);
		}
	}
	scan_end(&scan);
}
