/*
 * restore.c
 *	  Triggers on the extension's own tables, which only SQL from outside fires.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "utils/inval.h"

#include "api/api.h"

PG_FUNCTION_INFO_V1(etcdwatch_notice_restore);
PG_FUNCTION_INFO_V1(etcdwatch_skip_replicated);

static TriggerData *
trigger_data(FunctionCallInfo fcinfo)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, (errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
						errmsg("function was not called by the trigger manager")));
	return (TriggerData *) fcinfo->context;
}

/*
 * A dump is being loaded.  The worker rests, so that no lease expires in a
 * half-restored database, until the next use begins an epoch.
 */
Datum
etcdwatch_notice_restore(PG_FUNCTION_ARGS)
{
	CacheInvalidateRelcache(trigger_data(fcinfo)->tg_relation);
	if (shared_available() && !IsLogicalWorker() && !store_is_uncommitted())
	{
		Space *space = space_current();

		/* Again at commit, in case an epoch begins before these rows are visible. */
		space_mark_restoring(space);
		intent_add((Intent){.kind = INTENT_RESTORE, .space = space});
	}
	return PointerGetDatum(NULL);
}

/* FOR ALL TABLES publishes our tables too, but a subscriber has a history of its own. */
Datum
etcdwatch_skip_replicated(PG_FUNCTION_ARGS)
{
	TriggerData *data = trigger_data(fcinfo);

	if (IsLogicalWorker())
		return PointerGetDatum(NULL);
	return PointerGetDatum(TRIGGER_FIRED_BY_UPDATE(data->tg_event) ? data->tg_newtuple
																   : data->tg_trigtuple);
}
