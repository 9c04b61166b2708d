/*
 * unannounced.c
 *	  Changes tables the way TimescaleDB does: from C, past the utility hook.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"

#include "compat.h"

PG_FUNCTION_INFO_V1(etcdwatch_inject_run_unannounced);

Datum
etcdwatch_inject_run_unannounced(PG_FUNCTION_ARGS)
{
	char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	PlannedStmt *statement = makeNode(PlannedStmt);

	statement->commandType = CMD_UTILITY;
	statement->utilityStmt = linitial_node(RawStmt, pg_parse_query(sql))->stmt;
	standard_ProcessUtility(statement, sql, false, PROCESS_UTILITY_QUERY, NULL, NULL,
							None_Receiver, NULL);
	CommandCounterIncrement();
	PG_RETURN_VOID();
}
