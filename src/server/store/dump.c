/*
 * dump.c
 *	  Reads out all that a dump holds, for a role that may read all of it.
 *
 * A dump that silently lacked some keys would restore as a history with holes.
 * So a row that the caller may not read raises an error, and is never skipped.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "store/relations.h"

#define DUMPER_HINT                                                                      \
	"Dump as a superuser, or as a member of pg_read_all_data with BYPASSRLS."

struct DumpCursor
{
	MemoryContext context;
	Snapshot snapshot;
	int64 floor;
	Oid role_type;
	bool checks_rows; /* false if the caller may read any that there is */
	bool sent_header;
	bool at_first_row; /* which is still to be sent, after the header */
	int position;
	StoreTable current;
	Relation table;
	TableScanDesc scan;
	TupleTableSlot *slot;
};

static void
refuse_generation(const Generation *generation)
{
	const char *table = get_rel_name(generation->relid);

	ereport(ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("permission denied to dump the history of prefix \"%.*s\"",
					KEY_ARGS(generation->at.prefix)),
			 table
				 ? errdetail("It holds rows of table \"%s\" that this role may not read.",
							 table)
				 : errdetail(
					   "It holds rows of a dropped table that this role could not read."),
			 errhint(DUMPER_HINT)));
}

/* Rights follow the present, which must still know all that the snapshot shows. */
static void
check_generations(Snapshot snapshot)
{
	StoreScan scan;

	scan_begin(&scan, GENERATIONS_BY_PREFIX, AccessShareLock, snapshot);
	while (scan_next(&scan))
	{
		text *prefix = scan_text(&scan, GENERATION_PREFIX);
		Generation *generation = prefixes_covering(generations_cached(), prefix);

		if (scan_is_null(&scan, GENERATION_COLUMNS))
			continue;
		while (generation && (generation->began != scan_int(&scan, GENERATION_BEGAN) ||
							  key_compare(generation->at.prefix, prefix) != 0))
			generation = (Generation *) generation->at.outer;

		if (generation == NULL)
			ereport(ERROR,
					(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					 errmsg("history of prefix \"%.*s\" was compacted during the dump",
							KEY_ARGS(prefix)),
					 errhint("Try again.")));
		if (!rights_may_read_generation(generation))
			refuse_generation(generation);
	}
	scan_end(&scan);
}

/* dump_close() must follow, unless there is an error. */
DumpCursor *
dump_open(Snapshot snapshot)
{
	DumpCursor *cursor = palloc0(sizeof(DumpCursor));

	cursor->context = CurrentMemoryContext;
	cursor->snapshot = RegisterSnapshot(snapshot);
	cursor->floor = floor_read(NULL).revision;
	cursor->role_type =
		GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum("stored_role"),
						ObjectIdGetDatum(store_schema()));
	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_DATA) ||
		!has_bypassrls_privilege(GetUserId()))
	{
		check_generations(snapshot);
		cursor->checks_rows = !rights_own_database();
	}
	return cursor;
}

static void
check_version(DumpCursor *cursor)
{
	TupleTableSlot *slot = cursor->slot;
	text *key = DatumGetTextPP(slot->tts_values[HISTORY_KEY]);
	KeyRange range = range_of_key(key);
	int64 revision = ticket_revision(cursor->snapshot,
									 DatumGetInt64(slot->tts_values[HISTORY_TICKET]));
	ReadRights rights;

	/* A delete is judged by the revision before. */
	revision = Max(revision - slot->tts_isnull[HISTORY_VERSION], cursor->floor);
	rights = rights_to_read(&range, revision);
	rights_check_version(&rights, key, revision);
}

/*
 * As in the views, a row that names a role is that role's, or else its table's owner's.
 */
static void
check_owner(DumpCursor *cursor)
{
	TupleTableSlot *slot = cursor->slot;
	Oid role = ACL_ID_PUBLIC;
	Oid relid = InvalidOid;

	for (int i = 0; i < slot->tts_nvalid; i++)
	{
		Oid type = TupleDescAttr(slot->tts_tupleDescriptor, i)->atttypid;

		if (!slot->tts_isnull[i] && type == cursor->role_type)
			role = DatumGetObjectId(slot->tts_values[i]);
		else if (!slot->tts_isnull[i] && type == REGCLASSOID)
			relid = DatumGetObjectId(slot->tts_values[i]);
	}
	if (role != ACL_ID_PUBLIC && !has_privs_of_role(GetUserId(), role) &&
		!(get_rel_name(relid) && owns_table(relid, GetUserId())))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to dump the %s of other roles",
							   table_definitions[cursor->current].name),
						errhint(DUMPER_HINT)));
}

static void
close_table(DumpCursor *cursor)
{
	ExecDropSingleTupleTableSlot(cursor->slot);
	table_endscan(cursor->scan);
	table_close(cursor->table, NoLock);
	cursor->table = NULL;
}

/* The generations come first: they tell a restore which keys are those of rows. */
static StoreTable
table_at(int position)
{
	return position == 0 ? GENERATIONS : position - (position <= GENERATIONS);
}

static bool
step(DumpCursor *cursor)
{
	for (; cursor->position < STORE_TABLE_COUNT; cursor->position++)
	{
		cursor->current = table_at(cursor->position);
		if (!table_definitions[cursor->current].dumped)
			continue;
		if (cursor->table == NULL)
		{
			MemoryContext caller = MemoryContextSwitchTo(cursor->context);

			cursor->table = store_open(cursor->current, AccessShareLock);
			cursor->slot = table_slot_create(cursor->table, NULL);
			cursor->scan = table_beginscan(cursor->table, cursor->snapshot, 0, NULL);
			MemoryContextSwitchTo(caller);
		}
		if (table_scan_getnextslot(cursor->scan, ForwardScanDirection, cursor->slot))
			return true;
		close_table(cursor);
	}
	return false;
}

static ArrayType *
print_row(TupleTableSlot *slot)
{
	Datum fields[MAX_COLUMNS];
	int count = slot->tts_nvalid;
	int first = 1;

	for (int i = 0; i < count; i++)
	{
		if (!slot->tts_isnull[i])
			fields[i] = CStringGetTextDatum(
				field_print(TupleDescAttr(slot->tts_tupleDescriptor, i)->atttypid,
							slot->tts_values[i]));
	}
	return construct_md_array(fields, slot->tts_isnull, 1, &count, &first, TEXTOID, -1,
							  false, TYPALIGN_INT);
}

/* Returns false after the last row.  An empty store has no rows, not even the header. */
bool
dump_next(DumpCursor *cursor, const char **relation, ArrayType **fields)
{
	if (!cursor->at_first_row && !step(cursor))
		return false;

	cursor->at_first_row = !cursor->sent_header;
	if (!cursor->sent_header)
	{
		Datum version = CStringGetTextDatum(DUMP_VERSION);

		*relation = DUMP_HEADER;
		*fields = construct_array(&version, 1, TEXTOID, -1, false, TYPALIGN_INT);
		return cursor->sent_header = true;
	}

	slot_getallattrs(cursor->slot);
	if (cursor->checks_rows && cursor->current == HISTORY)
		check_version(cursor);
	else if (cursor->checks_rows)
		check_owner(cursor);
	*relation = table_definitions[cursor->current].name;
	*fields = print_row(cursor->slot);
	return true;
}

void
dump_close(DumpCursor *cursor)
{
	if (cursor->table)
		close_table(cursor);
	UnregisterSnapshot(cursor->snapshot);
}
