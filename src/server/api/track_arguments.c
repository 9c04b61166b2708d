/*
 * track_arguments.c
 *	  Turns the arguments of track() into a table's entry.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "api/ddl.h"

/* clang-format off */
enum { ARG_TABLE, ARG_PREFIX, ARG_COLUMNS, ARG_KEY, ARG_LEASE, ARG_EXCLUDED };
/* clang-format on */

static List *
arg_names(FunctionCallInfo fcinfo, int n, const char *name)
{
	List *names = names_from_array(PG_GETARG_DATUM(n));

	if (names_repeat(names))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("argument \"%s\" names a column more than once", name)));
	return names;
}

/* A name need not exist yet, but a typo would publish what it was meant to keep out. */
static List *
arg_excluded(FunctionCallInfo fcinfo, const TrackedTable *table)
{
	List *names = arg_names(fcinfo, ARG_EXCLUDED, "exclude_columns");
	ListCell *cell;

	foreach(cell, list_difference(names, table->excluded))
	{
		const char *name = strVal(lfirst(cell));

		if (strlen(name) >= NAMEDATALEN)
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("argument \"exclude_columns\" has a name that is too long")));
		if (get_attnum(table->relid, name) <= 0)
			ereport(WARNING,
					(errcode(ERRCODE_UNDEFINED_COLUMN),
					 errmsg("excluded column \"%s\" of table \"%s\" does not exist", name,
							get_rel_name(table->relid)),
					 errdetail("It stays out of the values if it is added.")));
	}
	return names;
}

static void
apply_columns(FunctionCallInfo fcinfo, TrackedTable *table, bool is_new)
{
	List *names = arg_names(fcinfo, ARG_COLUMNS, "columns");
	List *both = list_difference(names, list_difference(names, table->excluded));

	if (equal(names, list_make1(makeString("*"))))
	{
		store_require_catalog(CATALOG_1_1, "columns => '{*}'");
		table->follows = FOLLOWS_ALL;
		if (is_new)
			table->columns = NIL;
		return;
	}
	if (both != NIL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("column \"%s\" is both listed and excluded",
							   strVal(linitial(both))),
						errhint("Pass \"exclude_columns\" without it.")));
	table->follows = FOLLOWS_NONE;
	table->columns = names;
}

static void
apply_key(FunctionCallInfo fcinfo, TrackedTable *table)
{
	if (arg_given(fcinfo, ARG_KEY))
		table->key_columns = arg_names(fcinfo, ARG_KEY, "key_columns");
	if (table->key_columns == NIL && arg_given(fcinfo, ARG_KEY))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("argument \"key_columns\" must not be empty")));
	if (table->key_columns == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("table \"%s\" has no primary key", get_rel_name(table->relid)),
				 errhint("Add one, or pass key_columns that are unique and not null.")));
}

static TrackedTable
default_tracking(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	TrackedTable table = {
		.at.prefix = table_default_prefix(relid),
		.relid = relid,
		.columns = table_all_columns(rel),
		.key_columns = table_primary_key(rel),
		.follows = store_catalog() == CATALOG_1_0 ? FOLLOWS_NONE : FOLLOWS_SAFE,
	};

	relation_close(rel, NoLock);
	return table;
}

/* Lay the arguments that are not NULL over the entry that the table has, if any. */
TrackedTable
track_arguments(FunctionCallInfo fcinfo, const TrackedTable *old)
{
	TrackedTable table = old ? *old : default_tracking(PG_GETARG_OID(ARG_TABLE));
	ListCell *cell;

	if (arg_given(fcinfo, ARG_PREFIX))
		table.at.prefix = arg_key(fcinfo, ARG_PREFIX, "prefix");
	if (arg_given(fcinfo, ARG_EXCLUDED))
		table.excluded = arg_excluded(fcinfo, &table);
	if (arg_given(fcinfo, ARG_COLUMNS))
		apply_columns(fcinfo, &table, old == NULL);
	apply_key(fcinfo, &table);
	if (arg_given(fcinfo, ARG_LEASE))
		table.lease_column = text_size(PG_GETARG_TEXT_PP(ARG_LEASE)) > 0
								 ? text_to_cstring(PG_GETARG_TEXT_PP(ARG_LEASE))
								 : NULL;

	table.columns = list_difference(table.columns, table.excluded);
	foreach(cell, columns_left_out(&table))
		(void) columns_admit(&table, strVal(lfirst(cell)));
	return table;
}
