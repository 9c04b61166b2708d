/*
 * leased_rows.c
 *	  Deletes the table rows of leases that have ended.
 *
 * This is the one place where etcdwatch runs SQL, and with it users' triggers.
 * The delete runs as the table's owner, in a restricted context, and under the
 * rules of authors.c.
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

#include "subtransaction.h"
#include "write/internal.h"

/* The rows to delete from one table. */
typedef struct Doomed
{
	Oid relid;
	List *rows;
	AuthorScope scope; /* of the last attempt */
} Doomed;

/* The name of a row's table, for a message. */
const char *
leased_row_table(const LeasedRow *row)
{
	TrackedTable *table = prefixes_covering(tracked_cached(), row->key);
	const char *name = table ? get_rel_name(table->relid) : NULL;

	return name ? name : "?";
}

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

/* Wait until the tables of these rows can be written. */
void
leased_rows_lock_tables(List *rows)
{
	ListCell *cell;

	foreach(cell, group_by_table(rows))
		LockRelationOid(((Doomed *) lfirst(cell))->relid, RowExclusiveLock);
}

/* A join of the table with arrays of the values that its doomed rows have. */
typedef struct Match
{
	StringInfoData arrays;
	StringInfoData condition;
	int count;
	Oid types[1 + INDEX_MAX_KEYS];
	Datum values[1 + INDEX_MAX_KEYS];
} Match;

/*
 * Match one column, given each row's parts as text.  These go through the
 * type's input function, since a cast could be another role's code.  The lease
 * alone decides: the key only leads to its index, so a part may be left out.
 */
static void
match_column(Match *match, Oid relid, const char *name, List *rows, int part)
{
	Oid type = get_atttype(relid, get_attnum(relid, name));
	Oid base = getBaseType(type);
	Oid equality = lookup_type_cache(base, TYPECACHE_EQ_OPR)->eq_opr;
	int n = match->count + 1;
	ArrayBuildState *array = NULL;
	Oid input;
	Oid parameter;
	ListCell *cell;

	if (!OidIsValid(get_array_type(base)) || !OidIsValid(equality) ||
		n > (int) lengthof(match->types))
		return;
	getTypeInputInfo(base, &input, &parameter);
	foreach(cell, rows)
		array = accumArrayResult(
			array,
			OidInputFunctionCall(input, list_nth(lfirst(cell), part), parameter, -1),
			false, base, CurrentMemoryContext);
	match->types[match->count] = get_array_type(base);
	match->values[match->count++] = makeArrayResult(array, CurrentMemoryContext);

	appendStringInfo(&match->arrays, "%spg_catalog.unnest($%d) c%d", n > 1 ? ", " : "", n,
					 n);
	appendStringInfoString(&match->condition, n > 1 ? " AND " : "");
	generate_operator_clause(&match->condition, psprintf("t.%s", quote_identifier(name)),
							 type, equality, psprintf("gone.c%d", n), base);
}

static void
match_rows(Match *match, const TrackedTable *table, List *rows)
{
	List *parts = NIL;
	ListCell *cell;

	foreach(cell, rows)
	{
		LeasedRow *row = lfirst(cell);

		parts = lappend(parts, lcons(psprintf("%lld", (long long) row->lease),
									 key_split(table, row->key)));
	}
	match->count = 0;
	initStringInfo(&match->arrays);
	initStringInfo(&match->condition);
	match_column(match, table->relid, table->lease_column, parts, 0);
	foreach(cell, table->key_columns)
		match_column(match, table->relid, strVal(lfirst(cell)), parts,
					 1 + foreach_current_index(cell));
}

/* A new snapshot sees the rows at any isolation level. */
static void
run_delete(const TrackedTable *table, List *rows)
{
	const char *schema = get_namespace_name(get_rel_namespace(table->relid));
	SPIPlanPtr plan;
	Match match;
	char *sql;

	SPI_connect();
	match_rows(&match, table, rows);
	sql = psprintf("DELETE FROM %s t USING (SELECT %s) gone WHERE %s",
				   quote_qualified_identifier(schema, get_rel_name(table->relid)),
				   match.arrays.data, match.condition.data);
	plan = SPI_prepare(sql, match.count, match.types);
	if (plan == NULL ||
		SPI_execute_snapshot(plan, match.values, NULL, GetLatestSnapshot(),
							 InvalidSnapshot, false, true, 0) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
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
delete_as_owner(void *arg)
{
	Doomed *doomed = arg;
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
	setting_pin("search_path", psprintf("\"$user\", public, %s, pg_temp", schema));
	setting_pin("row_security", "on");

	authors_begin(&doomed->scope, GetUserId());
	PG_TRY();
	{
		run_delete(table, doomed->rows);
	}
	PG_FINALLY();
	{
		authors_end(&doomed->scope);
	}
	PG_END_TRY();

	AtEOXact_GUC(false, level);
	SetUserIdAndSecContext(user, context);
}

static bool
role_may_read(Oid role, const TrackedTable *table)
{
	bool may_read;
	Oid user;
	int context;

	if (!OidIsValid(role))
		return false;
	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(role, context | SECURITY_LOCAL_USERID_CHANGE);
	may_read = rights_may_read_table(table);
	SetUserIdAndSecContext(user, context);
	return may_read;
}

/* PostgreSQL's messages for these name objects, and leave values to the detail. */
static bool
message_shows_no_value(const ErrorData *error)
{
	return error->constraint_name || error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
		   error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		   error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;
}

/*
 * The error was worded for the table's owner.  Others do not get its detail,
 * which can show rows of any table, nor its message unless they may read this one.
 */
static ErrorData *
censor(ErrorData *error, Oid relid, Oid shown_to)
{
	TrackedTable *table = tracked_by_oid(relid);

	if (table == NULL || has_privs_of_role(shown_to, table_owner(relid)))
		return error;
	error->detail = error->context = error->internalquery = error->hint = NULL;
	error->internalpos = 0;
	if (!message_shows_no_value(error) && !role_may_read(shown_to, table))
	{
		error->message = psprintf("could not delete a leased row from table \"%s\"",
								  get_rel_name(relid));
		error->hint = pstrdup("The table's owner can delete the row to see the cause.");
	}
	return error;
}

/*
 * A restricted context refuses, with this SQLSTATE, to defer a trigger that
 * authors.c did not get to see: that of a partition to which a row is routed.
 * SET CONSTRAINTS avoids that, but it also fires the caller's pending triggers.
 * So it must not run as any role but the caller's own.
 */
static bool
may_need_set_constraints(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE && !InLocalUserIdChange();
}

/*
 * Delete them, in an order that foreign keys allow.  If there is none, that
 * error is returned.  Others are raised.
 */
ErrorData *
leased_rows_try_delete(List *rows, Oid shown_to)
{
	List *groups = group_by_table(rows);
	bool immediate = false;
	int next = 0;

	while (groups != NIL)
	{
		Doomed *doomed = list_nth(groups, next);
		ErrorData *error;

		doomed->scope.refused = false;
		error = subtransaction_try(delete_as_owner, doomed, CurrentMemoryContext);

		if (error == NULL)
		{
			groups = list_delete_nth_cell(groups, next);
			next = 0;
		}
		else if (doomed->scope.refused &&
				 error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE)
		{
			error->context = NULL;
			ReThrowError(error);
		}
		else if (!immediate && may_need_set_constraints(error))
		{
			AfterTriggerSetState(makeNode(ConstraintsSetStmt));
			immediate = true;
		}
		else if (error->sqlerrcode != ERRCODE_FOREIGN_KEY_VIOLATION &&
				 error->sqlerrcode != ERRCODE_RESTRICT_VIOLATION)
			ReThrowError(censor(error, doomed->relid, shown_to));
		else if (++next == list_length(groups))
			return censor(error, doomed->relid, shown_to);
	}
	return NULL;
}

/* The same, but any error is raised. */
void
leased_rows_delete(List *rows, Oid shown_to)
{
	ErrorData *error = leased_rows_try_delete(rows, shown_to);

	if (error)
		ReThrowError(error);
}
