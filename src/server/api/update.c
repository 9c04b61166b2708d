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

PG_FUNCTION_INFO_V1(etcdwatch_hand_over_files);
PG_FUNCTION_INFO_V1(etcdwatch_write_arguments);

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
