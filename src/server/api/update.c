/*
 * update.c
 *	  The steps of ALTER EXTENSION UPDATE that SQL cannot take.
 *
 * The script declares each of these only for as long as it needs it.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "api/seal.h"

PG_FUNCTION_INFO_V1(etcdwatch_hand_over_files);

Datum
etcdwatch_hand_over_files(PG_FUNCTION_ARGS)
{
	files_hand_over(get_func_namespace(fcinfo->flinfo->fn_oid));
	PG_RETURN_VOID();
}
