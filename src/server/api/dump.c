/*
 * dump.c
 *	  dump_rows(), which pg_dump calls.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "api/seal.h"

PG_FUNCTION_INFO_V1(etcdwatch_dump_rows);

static void
close_cursor(Datum cursor)
{
	dump_close((DumpCursor *) DatumGetPointer(cursor));
}

/* Returns a row for each call, so that no history has to fit in memory or in a file. */
Datum
etcdwatch_dump_rows(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	FuncCallContext *call;
	const char *relation;
	ArrayType *fields;

	if (SRF_IS_FIRSTCALL())
	{
		MemoryContext caller;

		call = SRF_FIRSTCALL_INIT();
		caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
		(void) get_call_result_type(fcinfo, NULL, &call->tuple_desc);
		call->user_fctx = dump_open(GetActiveSnapshot());
		RegisterExprContextCallback(set->econtext, close_cursor,
									PointerGetDatum(call->user_fctx));
		MemoryContextSwitchTo(caller);
	}

	call = SRF_PERCALL_SETUP();
	if (dump_next(call->user_fctx, &relation, &fields))
	{
		Datum values[] = {CStringGetTextDatum(relation), PointerGetDatum(fields)};
		bool nulls[] = {false, false};

		SRF_RETURN_NEXT(
			call, HeapTupleGetDatum(heap_form_tuple(call->tuple_desc, values, nulls)));
	}
	UnregisterExprContextCallback(set->econtext, close_cursor,
								  PointerGetDatum(call->user_fctx));
	dump_close(call->user_fctx);
	SRF_RETURN_DONE(call);
}
