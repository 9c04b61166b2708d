/*
 * columns.c
 *	  Which columns join the values of a table that follows its columns.
 *
 * A migration's author does not think of the keys' readers.  So a column that
 * would show one of them a secret, shut one of them out, or fail the migration,
 * stays out, and verify() lists it until the owner decides.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "table/internal.h"

/* The columns that are neither in the values nor excluded, if the table follows. */
List *
columns_left_out(const TrackedTable *table)
{
	Relation rel;
	List *all;

	if (table->follows == FOLLOWS_NONE)
		return NIL;
	rel = table_open(table->relid, AccessShareLock);
	all = table_all_columns(rel);
	table_close(rel, NoLock);
	return list_difference(list_difference(all, table->columns), table->excluded);
}

/* A sentence that says why a column may not join; NULL if it may. */
static const char *
why_left_out(const TrackedTable *table, const char *column)
{
	const char *problem =
		shape_column_problem(table->relid, get_attnum(table->relid, column));
	Oid role;

	if (problem || table->follows == FOLLOWS_ALL ||
		!find_reader_without(table->relid, table_visible_columns(table), column, &role))
		return problem;
	return psprintf("Role \"%s\" can read the keys, but cannot select this column.",
					role == ACL_ID_PUBLIC ? "public" : GetUserNameFromId(role, false));
}

static void
warn_left_out(const TrackedTable *table, const char *column, const char *reason)
{
	char *name = quote_literal_cstr(table_qualified_name(table->relid));

	ereport(WARNING,
			(errcode(ERRCODE_WARNING),
			 errmsg("column \"%s\" of table \"%s\" is left out of its etcdwatch values",
					column, get_rel_name(table->relid)),
			 errdetail_internal("%s", reason),
			 errhint("To include it, remove the cause and call etcdwatch.track(%s). To "
					 "keep it out, list it in that function's \"exclude_columns\".",
					 name)));
}

/*
 * Add a column to the table's values, unless it is excluded; or warn of why not.
 * Returns whether it was added.  The caller stores the table.
 */
bool
columns_admit(TrackedTable *table, char *column)
{
	const char *reason;

	if (table->follows == FOLLOWS_NONE || get_attnum(table->relid, column) <= 0 ||
		list_member(table->columns, makeString(column)) ||
		list_member(table->excluded, makeString(column)))
		return false;
	reason = why_left_out(table, column);
	if (reason)
		warn_left_out(table, column, reason);
	else
		table->columns = lappend(list_copy(table->columns), makeString(column));
	return reason == NULL;
}

/*
 * Admit anew the columns that have joined, from this number on.  Returns whether
 * any has left again.  The caller stores the table.
 */
bool
columns_reconsider(TrackedTable *table, AttrNumber first)
{
	int before = list_length(table->columns);
	List *joined = NIL;
	ListCell *cell;

	if (table->follows != FOLLOWS_SAFE)
		return false;
	foreach(cell, table->columns)
	{
		if (get_attnum(table->relid, strVal(lfirst(cell))) >= first)
			joined = lappend(joined, lfirst(cell));
	}
	table->columns = list_difference(table->columns, joined);
	foreach(cell, joined)
		(void) columns_admit(table, strVal(lfirst(cell)));
	return list_length(table->columns) < before;
}

/*
 * Follow a rename or, without "to", a drop.  The caller stores the table.  An
 * excluded column's old name stays excluded, since a migration that moves a secret
 * aside commonly makes a new one in its place.
 */
void
columns_rename(TrackedTable *table, char *from, char *to)
{
	if (to && list_member(table->excluded, makeString(from)))
		table->excluded = list_append_unique(list_copy(table->excluded), makeString(to));
	table->columns =
		list_difference(names_rename(table->columns, from, to), table->excluded);
	table->key_columns = names_rename(table->key_columns, from, to);
	if (table_leases_by(table, from))
		table->lease_column = to;
}
