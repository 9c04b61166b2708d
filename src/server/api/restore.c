/*
 * restore.c
 *	  The triggers that receive a dump, and the type that carries roles in one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "api/seal.h"

PG_FUNCTION_INFO_V1(etcdwatch_restore_row);
PG_FUNCTION_INFO_V1(etcdwatch_notice_restore);
PG_FUNCTION_INFO_V1(etcdwatch_filter_row);
PG_FUNCTION_INFO_V1(etcdwatch_stored_role_in);
PG_FUNCTION_INFO_V1(etcdwatch_stored_role_out);

/* No name prints like this. */
#define MISSING_ROLE_TEXT "?"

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
void
restore_announce(void)
{
	static FullTransactionId announced_in;
	Space *space;

	if (!shared_available() ||
		FullTransactionIdEquals(announced_in, GetCurrentFullTransactionId()))
		return;
	space = store_is_uncommitted() ? space_find(store_require()) : space_current();

	/* Again at commit, in case an epoch begins before these rows are visible. */
	if (space)
	{
		space_mark_restoring(space);
		intent_add((Intent){.kind = INTENT_RESTORE, .space = space});
		announced_in = GetCurrentFullTransactionId();
	}
}

static void
take_in(Relation rel, TupleTableSlot *row)
{
	if (strcmp(RelationGetRelationName(rel), "dump") != 0)
	{
		intake_old_row(RelationGetRelationName(rel), row);
		return;
	}

	slot_getallattrs(row);
	if (row->tts_isnull[0] || row->tts_isnull[1])
		ereport(ERROR, (errcode(ERRCODE_NOT_NULL_VIOLATION),
						errmsg("dump holds a row without a relation or without fields")));
	intake_fields(TextDatumGetCString(row->tts_values[0]),
				  DatumGetArrayTypeP(row->tts_values[1]));
}

/* The table that the row was meant for stays empty. */
Datum
etcdwatch_restore_row(PG_FUNCTION_ARGS)
{
	TriggerData *data = trigger_data(fcinfo);

	/* A publisher on 1.0 sends its storage, but a subscriber has a history of its own. */
	if (IsLogicalWorker())
		return PointerGetDatum(NULL);
	if (!superuser() || !store_contains(RelationGetRelid(data->tg_relation)))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to restore the keys of etcdwatch"),
						errhint("Restore as a superuser.")));

	restore_announce();
	take_in(data->tg_relation, data->tg_trigslot);
	return PointerGetDatum(NULL);
}

/*
 * The catalog of 1.0 restores straight into its tables, past this trigger and the next.
 */
Datum
etcdwatch_notice_restore(PG_FUNCTION_ARGS)
{
	CacheInvalidateRelcache(trigger_data(fcinfo)->tg_relation);
	if (!IsLogicalWorker() && superuser())
	{
		(void) restore_join(false);
		restore_announce();
	}
	return PointerGetDatum(NULL);
}

static bool
is_grant_to_missing_role(TriggerData *data)
{
	TupleDesc descriptor = RelationGetDescr(data->tg_relation);
	int column = SPI_fnumber(descriptor, "grantee");
	bool isnull;

	return column > 0 && TRIGGER_FIRED_FOR_ROW(data->tg_event) &&
		   TRIGGER_FIRED_BY_INSERT(data->tg_event) &&
		   DatumGetObjectId(SPI_getbinval(data->tg_trigtuple, descriptor, column,
										  &isnull)) == MISSING_ROLE;
}

/* FOR ALL TABLES publishes our tables too, but a subscriber has a history of its own. */
Datum
etcdwatch_filter_row(PG_FUNCTION_ARGS)
{
	TriggerData *data = trigger_data(fcinfo);

	if (IsLogicalWorker() || is_grant_to_missing_role(data))
		return PointerGetDatum(NULL);
	return PointerGetDatum(TRIGGER_FIRED_BY_UPDATE(data->tg_event) ? data->tg_newtuple
																   : data->tg_trigtuple);
}

/*
 * regrole would fail the COPY of all leases over one missing role, whose keys
 * would then never expire.  And it dumps a dropped role as a number, which may
 * be another role's where the dump is loaded.
 */
Datum
etcdwatch_stored_role_in(PG_FUNCTION_ARGS)
{
	char *input = pstrdup(PG_GETARG_CSTRING(0));
	Oid role = InvalidOid;
	List *names;

	if (strcmp(input, "-") == 0)
		PG_RETURN_OID(ACL_ID_PUBLIC);
	if (strcmp(input, MISSING_ROLE_TEXT) != 0 &&
		SplitIdentifierString(input, '.', &names) && list_length(names) == 1)
		role = get_role_oid(linitial(names), true);
	PG_RETURN_OID(OidIsValid(role) ? role : MISSING_ROLE);
}

Datum
etcdwatch_stored_role_out(PG_FUNCTION_ARGS)
{
	if (PG_GETARG_OID(0) != ACL_ID_PUBLIC &&
		!SearchSysCacheExists1(AUTHOID, PG_GETARG_DATUM(0)))
		PG_RETURN_CSTRING(pstrdup(MISSING_ROLE_TEXT));
	return regroleout(fcinfo);
}
