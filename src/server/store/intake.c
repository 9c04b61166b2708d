/*
 * intake.c
 *	  Stores the rows of a dump.
 *
 * A store without history takes over the dump's.  Any other merges: two
 * histories cannot become one, so only the newest version of each of the dump's
 * plain keys is kept, in place of all that the key had.  The next epoch gives up
 * every earlier revision.  Of leases, grants and the like, those already here stay.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "access/table.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "store/relations.h"

static text *
row_key(const Row *row, int column)
{
	text *key = DatumGetTextPP(row->values[column]);

	/* It may have grown on its way into another encoding. */
	key_check_size(text_size(key));
	return key;
}

static void
delete_plain_row(text *key)
{
	StoreScan scan;

	scan_begin_dirty(&scan, PLAIN_KEYS_BY_KEY, RowExclusiveLock);
	scan_where(&scan, 0, BTEqualStrategyNumber, PointerGetDatum(key));
	if (scan_claim(&scan, true) == ROW_FOUND)
		scan_delete(&scan);
	scan_end(&scan);
}

/*
 * Delete a key's versions, unless this dump has already brought a newer one.
 * Those that it brought are known by "mark", in place of the ticket they replaced.
 */
static bool
make_way(text *key, int64 ticket, int64 mark)
{
	StoreScan scan;
	bool newest = true;

	scan_begin(&scan, HISTORY_BY_KEY, RowExclusiveLock, NULL);
	scan_where(&scan, 0, BTEqualStrategyNumber, PointerGetDatum(key));
	while (newest && scan_next(&scan))
	{
		if (scan_int(&scan, HISTORY_REPLACES) == mark)
			newest = ticket > scan_int(&scan, HISTORY_TICKET);
		if (newest)
			scan_delete(&scan);
	}
	scan_end(&scan);
	return newest;
}

/* A merge takes these from the rows, which another job may be loading right now. */
static bool
is_key_of_row(text *key)
{
	Generation *generation = prefixes_covering(generations_cached(), key);

	while (generation && generation->ended != LATEST)
		generation = (Generation *) generation->at.outer;
	return generation || prefixes_covering(tracked_cached(), key);
}

static bool
prepare_version(Row *row, int64 merged_from)
{
	text *key = row_key(row, HISTORY_KEY);
	int64 ticket = DatumGetInt64(row->values[HISTORY_TICKET]);
	bool is_delete = !row->set[HISTORY_VERSION];

	if (is_delete == row->set[HISTORY_VALUE] || ticket <= 0 || ticket > LATEST / 4)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("dump holds a malformed version of a key")));
	row->expression = Int64GetDatum(STAMP(ticket, is_delete));
	if (merged_from == 0)
		return true;

	if (is_key_of_row(key) || !make_way(key, ticket, -merged_from))
		return false;
	if (is_delete)
		delete_plain_row(key);
	row_set_int(row, HISTORY_REPLACES, -merged_from);
	return true;
}

static bool
prepare_plain_key(Row *row, int64 merged_from)
{
	text *key = row_key(row, PLAIN_KEY);
	TrackedTable *table = prefixes_covering(tracked_cached(), key);

	if (table)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg(
				 "dump holds keys that were put under prefix \"%.*s\" of tracked table \"%s\"",
				 KEY_ARGS(table->at.prefix), get_rel_name(table->relid)),
			 errhint("Untrack the table, and restore again.")));
	if (merged_from != 0)
		delete_plain_row(key);
	return true;
}

/* What this database tracks is part of its schema, and has the last word. */
static bool
may_track(Row *row)
{
	text *prefix = row_key(row, TRACKED_PREFIX);
	KeyRange range = range_of_prefix(prefix);

	if (plain_first_key_waiting(&range))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("prefix \"%s\" of a table in the dump overlaps keys that were put",
					text_to_cstring(prefix)),
			 errhint("Delete those keys, and restore again.")));
	restore_lock_tracking();
	return !tracked_overlapping_waiting(prefix, InvalidOid) &&
		   !tracked_containing(DatumGetObjectId(row->values[TRACKED_TABLE]));
}

/* Returns false if the row is to be left out. */
static bool
prepare(StoreTable table, Row *row, int64 merged_from)
{
	switch (table)
	{
		case HISTORY:
			return prepare_version(row, merged_from);
		case PLAIN_KEYS:
			return prepare_plain_key(row, merged_from);
		case LEASED_ROWS:
			return merged_from == 0;
		case TRACKED_TABLES:
			return may_track(row);
		case GRANTS:
			return DatumGetObjectId(row->values[GRANT_ROLE]) != MISSING_ROLE;
		default:
			return true;
	}
}

static void
store_row(StoreTable table, Row *row)
{
	for (int i = 0; i < MAX_COLUMNS; i++)
	{
		if (!row->set[i] && (table_definitions[table].required & (1U << i)))
			ereport(ERROR, (errcode(ERRCODE_NOT_NULL_VIOLATION),
							errmsg("dump holds a row of \"%s\" that lacks field %d",
								   table_definitions[table].name, i + 1)));
	}

	/* No backend caches what has a row for each key. */
	if (prepare(table, row, restore_join(false)) && row_try_insert(table, row, NULL) &&
		table != HISTORY && table != PLAIN_KEYS && table != LEASED_ROWS)
		store_announce_change(table);
}

static void
refuse_dump(const char *what)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		 errmsg("dump holds a row of \"%s\" that this version of etcdwatch does not know",
				what),
		 errhint("Install the version that made the dump.")));
}

static StoreTable
dumped_table(const char *name)
{
	StoreTable table = store_table_named(name);

	if (table == STORE_TABLE_COUNT || !table_definitions[table].dumped)
		refuse_dump(name);
	return table;
}

/* Returns false if the row is about a table that has not arrived. */
static bool
parse_row(StoreTable table, Datum *fields, const bool *nulls, int count, Row *row)
{
	Relation rel = store_open(table, RowExclusiveLock);
	bool wanted = true;

	if (count > RelationGetNumberOfAttributes(rel))
		refuse_dump(table_definitions[table].name);
	for (int i = 0; i < count; i++)
	{
		if (nulls[i])
			continue;
		row->set[i] = field_parse(TupleDescAttr(RelationGetDescr(rel), i)->atttypid,
								  TextDatumGetCString(fields[i]), &row->values[i]);
		wanted &= row->set[i] || !(table_definitions[table].required & (1U << i));
	}
	table_close(rel, NoLock);
	return wanted;
}

/* Store a row that dump_next() returned. */
void
intake_fields(const char *relation, ArrayType *array)
{
	Row row = {0};
	Datum *fields;
	bool *nulls;
	int count;

	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &fields, &nulls, &count);
	if (strcmp(relation, DUMP_HEADER) == 0)
	{
		if (count != 1 || nulls[0] ||
			strcmp(TextDatumGetCString(fields[0]), DUMP_VERSION) != 0)
			refuse_dump(relation);
		(void) restore_join(true);
	}
	else if (parse_row(dumped_table(relation), fields, nulls, count, &row))
		store_row(dumped_table(relation), &row);
}

/* Store a row of one of 1.0's tables.  Its text has the layout of our bytea. */
void
intake_old_row(const char *relation, TupleTableSlot *slot)
{
	Row row = {0};

	slot_getallattrs(slot);
	for (int i = 0; i < Min(slot->tts_nvalid, MAX_COLUMNS); i++)
	{
		if (!slot->tts_isnull[i])
			row_set(&row, i, slot->tts_values[i]);
	}
	store_row(dumped_table(relation), &row);
}

static void
list_leased_row(text *key, int64 lease)
{
	Row row = {0};

	row_set_int(&row, LEASED_LEASE, lease);
	row_set_pointer(&row, LEASED_KEY, key);
	(void) row_try_insert(LEASED_ROWS, &row, NULL);
}

/*
 * The jobs that restore a dump of 1.0 may bring history before it is known which
 * keys are those of rows.  Fit the versions that were thus merged under a tracked
 * prefix in: list their leases, and delete those that a writer has not seen.
 */
void
intake_mend(text *prefix)
{
	KeyRange range = range_of_prefix(prefix);
	text *last_key = palloc0(VARHDRSZ + MAX_KEY_BYTES);
	int64 replaced = 0;
	StoreScan scan;

	SET_VARSIZE(last_key, VARHDRSZ);
	scan_begin(&scan, HISTORY_BY_KEY, RowExclusiveLock, NULL);
	scan_where_in(&scan, 0, &range);
	while (scan_next(&scan))
	{
		text *key = scan_text(&scan, HISTORY_KEY);
		bool merged = scan_int(&scan, HISTORY_REPLACES) < 0;
		bool newest = key_compare(key, last_key) != 0;

		if (merged && newest && !scan_is_null(&scan, HISTORY_LEASE))
			list_leased_row(key, scan_int(&scan, HISTORY_LEASE));
		if (merged && !newest && scan_int(&scan, HISTORY_TICKET) != replaced)
			scan_delete(&scan);
		replaced = scan_int(&scan, HISTORY_REPLACES);
		text_set(last_key, key, MAX_KEY_BYTES);
	}
	scan_end(&scan);
}
