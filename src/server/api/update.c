/*
 * update.c
 *	  The steps of ALTER EXTENSION UPDATE that SQL cannot take.
 *
 * The script declares each of these only for as long as it needs it.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "utils/lsyscache.h"

#include "api/seal.h"

PG_FUNCTION_INFO_V1(etcdwatch_hurry_watchers);
PG_FUNCTION_INFO_V1(etcdwatch_hand_over_files);
PG_FUNCTION_INFO_V1(etcdwatch_write_arguments);

/*
 * A long poll holds a lock that the update needs, and all writers would queue
 * behind the two.  So end the polls that run, and those of the next milliseconds.
 */
Datum
etcdwatch_hurry_watchers(PG_FUNCTION_ARGS)
{
	Space *space = shared_available() ? space_find(CurrentExtensionObject) : NULL;
	ListCell *cell;

	if (space == NULL)
		PG_RETURN_VOID();
	space->hurry_until = clock_after(MILLISECONDS(PG_GETARG_INT32(0)));
	pg_memory_barrier();
	foreach(cell, watchers_list(space))
		(void) watcher_hurry(((WatcherInfo *) lfirst(cell))->pid);
	PG_RETURN_VOID();
}

Datum
etcdwatch_hand_over_files(PG_FUNCTION_ARGS)
{
	files_hand_over(get_func_namespace(fcinfo->flinfo->fn_oid));
	PG_RETURN_VOID();
}

/* The store counts as absent while its script runs, but by now it is complete. */
Datum
etcdwatch_write_arguments(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	creating_extension = false;
	foreach(cell, tracked_read_all())
		tracked_write_arguments(((TrackedTable *) lfirst(cell))->relid);
	creating_extension = true;
	PG_RETURN_VOID();
}
