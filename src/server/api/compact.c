/*
 * compact.c
 *	  compact() and compacted_revision().  The worker frees the space.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "api/api.h"

PG_FUNCTION_INFO_V1(etcdwatch_compact);
PG_FUNCTION_INFO_V1(etcdwatch_compacted_revision);

Datum
etcdwatch_compact(PG_FUNCTION_ARGS)
{
	int64 revision = arg_at_least(fcinfo, 0, "revision", 0);
	ReadPoint point;

	call_begin_write("etcdwatch.compact()");
	if (!rights_own_database())
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_DATABASE,
					   get_database_name(MyDatabaseId));

	read_begin(&point, revision, NEVER);
	read_check_not_future(&point, revision);
	if (revision > point.floor)
		revision =
			read_first_not_lost(&point, revision); /* the floor must be a valid cursor */
	read_end(&point);

	if (revision > point.floor && floor_lock(true) && floor_write(revision, "compact"))
		intent_add(
			(Intent){.kind = INTENT_COMPACT, .space = point.space, .floor = revision});
	PG_RETURN_VOID();
}

Datum
etcdwatch_compacted_revision(PG_FUNCTION_ARGS)
{
	shared_require();
	PG_RETURN_INT64(floor_read(NULL).revision);
}
