/*
 * result.c
 *	  Builds the results of set-returning functions.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "api/api.h"

/* About what a row takes in a reply, beside its text. */
#define ROW_OVERHEAD 64

/* The default work_mem would not hold the default batch of watch(). */
#define MIN_PAGE_KB (6 * 1024)
#define PAGE_BLOCK_BYTES ((Size) 256 * 1024)

/* The rows go to a tuplestore, so that a large result spills to disk. */
void
result_begin(ResultSet *result, FunctionCallInfo fcinfo)
{
	call_keep_heap();
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	result->set = (ReturnSetInfo *) fcinfo->resultinfo;
	result->count = 0;
	result->bytes = 0;
}

/*
 * The same for pages of keys and batches of events, which should not spill.  Before
 * PostgreSQL 18 a tuplestore would round each row's memory up to a power of two.
 */
void
result_begin_page(ResultSet *result, FunctionCallInfo fcinfo)
{
	FmgrInfo *call = fcinfo->flinfo;
	MemoryContext caller;

	result_begin(result, fcinfo);
	if (call->fn_extra == NULL)
		call->fn_extra =
			GenerationContextCreate(call->fn_mcxt, "etcdwatch page", 0,
									ALLOCSET_DEFAULT_INITSIZE, PAGE_BLOCK_BYTES);
	tuplestore_end(result->set->setResult);
	caller = MemoryContextSwitchTo(call->fn_extra);
	result->set->setResult =
		tuplestore_begin_heap((result->set->allowedModes & SFRM_Materialize_Random) != 0,
							  false, Max(work_mem, MIN_PAGE_KB));
	MemoryContextSwitchTo(caller);
}

/*
 * Add a key or a value from the store, which may be toasted or NULL.  It belongs
 * to that version of "key"; revision zero is the transaction's own.
 */
void
result_add_stored(ResultSet *result, Form form, text *bytes, const text *key,
				  int64 revision)
{
	text *whole = bytes && form == AS_TEXT ? pg_detoast_datum_packed(bytes) : NULL;

	if (whole && !bytes_are_text(whole))
		ereport(
			ERROR,
			(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
			 revision != 0
				 ? errmsg("key \"%s\" at revision %lld holds bytes that are not text",
						  key_shown(key), (long long) revision)
				 : errmsg("key \"%s\" holds bytes that are not text", key_shown(key)),
			 errhint("Call the form of this function whose name ends in \"_bytes\".")));

	/* To read a large value again costs less than to hold a page of them. */
	if (whole && VARATT_IS_EXTERNAL(bytes))
		pfree(whole);
	else if (whole)
		bytes = whole;
	if (bytes && VARATT_IS_EXTERNAL(bytes))
		replay_keep_snapshot();
	result_add_text(result, bytes);
}

/* Finish a row, once all its columns are added. */
void
result_send(ResultSet *result)
{
	if (result->count != result->set->setDesc->natts)
		elog(ERROR, "the etcdwatch library does not match its SQL definitions");
	tuplestore_putvalues(result->set->setResult, result->set->setDesc, result->values,
						 result->nulls);
	result->count = 0;
	result->bytes += ROW_OVERHEAD;
	cork_for_reply_of(result->bytes);
}
