/*
 * leased_rows.c
 *	  Deletes the table rows of leases that have ended.
 *
 * This is the one place where etcdwatch runs SQL, and with it users' triggers.
 * They run as the table's owner, in a restricted context, and none is deferred
 * to the commit, where it would run as the worker or the revoker.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "api/api.h"

/* The rows to delete from one table. */
typedef struct Doomed
{
	Oid relid;
	List *rows;
} Doomed;

static List *
group_by_table(List *rows)
{
	List *groups = NIL;
	ListCell *row_cell;
	ListCell *cell;

	foreach(row_cell, rows)
	{
		LeasedRow *row = lfirst(row_cell);
		TrackedTable *table = prefixes_covering(tracked_cached(), row->key);
		Doomed *group = NULL;

		if (table == NULL)
			continue;
		foreach(cell, groups)
		{
			if (((Doomed *) lfirst(cell))->relid == table->relid)
				group = lfirst(cell);
		}
		if (group == NULL)
		{
			groups = lappend(groups, group = palloc0(sizeof(Doomed)));
			group->relid = table->relid;
		}
		group->rows = lappend(group->rows, row);
	}
	return groups;
}

/* One text array of leases, and one for each key column. */
static Datum *
build_arrays(const TrackedTable *table, List *rows)
{
	int count = 1 + list_length(table->key_columns);
	ArrayBuildState **arrays = palloc(count * sizeof(ArrayBuildState *));
	Datum *values = palloc(count * sizeof(Datum));
	ListCell *row_cell;
	ListCell *cell;

	for (int i = 0; i < count; i++)
		arrays[i] = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	foreach(row_cell, rows)
	{
		LeasedRow *row = lfirst(row_cell);

		foreach(cell, lcons(psprintf("%lld", (long long) row->lease),
							key_split(table, row->key)))
			accumArrayResult(arrays[foreach_current_index(cell)],
							 CStringGetTextDatum(lfirst(cell)), false, TEXTOID,
							 CurrentMemoryContext);
	}
	for (int i = 0; i < count; i++)
		values[i] = makeMdArrayResult(arrays[i], 1, &arrays[i]->nelems, (int[]){1},
									  CurrentMemoryContext, false);
	return values;
}

/* What follows FROM: the table and the arrays, joined by the key's index. */
static char *
build_join(const TrackedTable *table, const char *connective)
{
	List *columns = lcons(makeString(table->lease_column), list_copy(table->key_columns));
	StringInfoData arrays;
	StringInfoData names;
	StringInfoData match;
	ListCell *cell;

	initStringInfo(&arrays);
	initStringInfo(&names);
	initStringInfo(&match);
	foreach(cell, columns)
	{
		int n = foreach_current_index(cell) + 1;
		char *name = strVal(lfirst(cell));
		Oid type = get_atttype(table->relid, get_attnum(table->relid, name));
		Oid base = getBaseType(type);
		char *cast = format_type_extended(
			base, -1, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);

		appendStringInfo(&arrays, "%spg_catalog.unnest($%d)", n > 1 ? ", " : "", n);
		appendStringInfo(&names, "%sc%d", n > 1 ? ", " : "", n);
		appendStringInfoString(&match, n > 1 ? " AND " : "");
		generate_operator_clause(&match, psprintf("t.%s", quote_identifier(name)), type,
								 lookup_type_cache(base, TYPECACHE_EQ_OPR)->eq_opr,
								 psprintf("gone.c%d::%s", n, cast), base);
	}
	return psprintf(
		"%s t %s ROWS FROM (%s) gone (%s) WHERE %s",
		quote_qualified_identifier(get_namespace_name(get_rel_namespace(table->relid)),
								   get_rel_name(table->relid)),
		connective, arrays.data, names.data, match.data);
}

/* Returns the number of rows.  A new snapshot sees them at any isolation level. */
static uint64
execute(const char *sql, int count, Datum *values)
{
	Oid *types = palloc(count * sizeof(Oid));
	SPIPlanPtr plan;

	for (int i = 0; i < count; i++)
		types[i] = TEXTARRAYOID;
	plan = SPI_prepare(sql, count, types);
	if (plan == NULL || SPI_execute_snapshot(plan, values, NULL, GetLatestSnapshot(),
											 InvalidSnapshot, false, true, 0) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
	return SPI_processed;
}

static void
delete_and_check(const TrackedTable *table, List *rows)
{
	int count = 1 + list_length(table->key_columns);
	Datum *values;

	SPI_connect();
	values = build_arrays(table, rows);

	/* A BEFORE trigger or a rule can skip a delete without an error. */
	(void) execute(psprintf("DELETE FROM %s", build_join(table, "USING")), count, values);
	if (execute(psprintf("SELECT FROM %s LIMIT 1", build_join(table, ",")), count,
				values) > 0)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("a trigger or rule kept a leased row in table \"%s\"",
							   get_rel_name(table->relid))));
	SPI_finish();
}

static Oid
table_owner(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("tracked table with OID %u does not exist", relid)));
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

static void
delete_as_owner(const Doomed *doomed)
{
	TrackedTable *table;
	const char *schema;
	Oid user;
	int context;
	int level;

	LockRelationOid(doomed->relid, RowExclusiveLock);
	table = tracked_by_oid(doomed->relid);
	if (table == NULL || table->lease_column == NULL)
		return;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(table_owner(table->relid),
						   context | SECURITY_LOCAL_USERID_CHANGE |
							   SECURITY_RESTRICTED_OPERATION | SECURITY_NOFORCE_RLS);
	level = input_settings_pin();

	/* Triggers find their tables as they do in an ordinary session of the owner's. */
	schema = quote_identifier(get_namespace_name(get_rel_namespace(table->relid)));
	setting_pin("search_path", psprintf("%s, \"$user\", public, pg_temp", schema));
	setting_pin("row_security", "on");

	delete_and_check(table, doomed->rows);

	AtEOXact_GUC(false, level);
	SetUserIdAndSecContext(user, context);
}

/* Returns the error, if there is one, with nothing changed. */
static ErrorData *
try_delete(const Doomed *doomed)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		delete_as_owner(doomed);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

/* Delete them all, in an order that foreign keys allow, or raise. */
void
leased_rows_delete(List *rows)
{
	List *groups = group_by_table(rows);
	bool immediate = false;
	int next = 0;

	while (groups != NIL)
	{
		ErrorData *error = try_delete(list_nth(groups, next));
		int code = error ? error->sqlerrcode : 0;

		if (error == NULL)
		{
			groups = list_delete_nth_cell(groups, next);
			next = 0;
		}
		else if (code == ERRCODE_INSUFFICIENT_PRIVILEGE && !immediate)
		{
			/*
			 * This is how a restricted context refuses to defer a trigger.  SET
			 * CONSTRAINTS cannot be undone, so it is used only where needed.
			 */
			AfterTriggerSetState(makeNode(ConstraintsSetStmt));
			immediate = true;
		}
		else if ((code != ERRCODE_FOREIGN_KEY_VIOLATION &&
				  code != ERRCODE_RESTRICT_VIOLATION) ||
				 ++next == list_length(groups))
			ReThrowError(error);
	}
}
