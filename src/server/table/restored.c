/*
 * restored.c
 *	  What a restore may leave undone on a tracked table, and for how long.
 *
 * A restore builds and takes apart a table in separate transactions, so the
 * table can be without its key in between.  It is then listed as unreconciled,
 * and the check moves from the statement that dropped the key to each write.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/rls.h"

#include "table/restored.h"

/*
 * Every dump begins by setting both.  Anyone can, so this must never decide more
 * than when a check is made, and whether a superuser gets an error.
 */
bool
session_loads_dump(void)
{
	return !check_function_bodies && !row_security && store_catalog() != CATALOG_1_0;
}

/* Does the table have all that tracking needs, apart from the triggers? */
bool
restored_is_sound(const TrackedTable *table)
{
	bool can_encode;

	return shape_problems(table, &can_encode) == NIL;
}

/* For the commit of a transaction that has dropped a constraint or an index. */
void
restored_check_key(const TrackedTable *table)
{
	if (!session_loads_dump())
		shape_check_key(table);
	else if (!restored_is_sound(table))
		unreconciled_add(table->relid);
}

static bool
was_tracked(Relation rel)
{
	for (int i = 0; rel->trigdesc && i < rel->trigdesc->numtriggers; i++)
	{
		Trigger *trigger = &rel->trigdesc->triggers[i];

		if (trigger->tgfoid == store_capture_function() && trigger->tgnargs > 0 &&
			!trigger->tgisclone)
			return true;
	}
	return false;
}

/* Raise if a write to this relation, of that table if any, could go without its event. */
void
restored_check_writable(Relation rel, const TrackedTable *table)
{
	if (table && unreconciled_has(table->relid))
		shape_check_key(table);
	if (table == NULL && was_tracked(rel))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("table \"%s\" has an etcdwatch trigger, but is not tracked",
						RelationGetRelationName(rel)),
				 errdetail("It was restored while the library was not loaded, or before "
						   "ALTER EXTENSION etcdwatch UPDATE."),
				 errhint("Call etcdwatch.track(), or drop the trigger.")));
}

/*
 * A row can arrive without its lease, or before the epoch that brings the lease
 * to life.  Its key then has none, until the table is reconciled.
 */
bool
restored_lease_is_missing(int64 id)
{
	StoredLease lease;

	return session_loads_dump() && superuser() &&
		   (!lease_read(id, &lease) || lease.ended || restore_is_underway());
}
