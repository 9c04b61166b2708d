/*
 * batch.c
 *	  The procedures batch(), batch_bytes() and txn(), and read_batch_bytes().
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"

#include "api/api.h"
#include "api/batch_forms.h"

PG_FUNCTION_INFO_V1(etcdwatch_batch);
PG_FUNCTION_INFO_V1(etcdwatch_batch_bytes);
PG_FUNCTION_INFO_V1(etcdwatch_read_batch_bytes);
PG_FUNCTION_INFO_V1(etcdwatch_txn);

#define MAX_OUTPUTS 3

/* A jsonb holds 256 MB, and may take over twice the room of the versions in it. */
#define MAX_PACKED_RESULTS (256 * 1024 * 1024)
#define MAX_JSON_RESULTS (100 * 1024 * 1024)

/* Gives the values of a procedure's INOUT parameters. */
typedef void (*Answerer)(const Batch *batch, Datum *outputs);

static Datum
run(FunctionCallInfo fcinfo, const char *name, Batch *batch, Answerer answer)
{
	Datum outputs[MAX_OUTPUTS];
	bool nulls[MAX_OUTPUTS] = {0};
	TupleDesc descriptor;

	call_keep_heap();
	(void) get_call_result_type(fcinfo, NULL, &descriptor);
	PG_TRY();
	{
		if (batch_check(batch))
		{
			call_begin_write(name);
			call_require_own_transaction(
				fcinfo, name, "Inside one, use etcdwatch.put_if() and its kin.");
			batch_write(batch);
		}
		else
			batch_read(batch);
		answer(batch, outputs);

		/* Left pending, a cancel would be reported as if nothing were committed. */
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		ErrorData *error;

		if (!batch->committed || geterrcode() == ERRCODE_T_R_STATEMENT_COMPLETION_UNKNOWN)
			PG_RE_THROW();
		MemoryContextSwitchTo(batch->context);
		error = CopyErrorData();
		FlushErrorState();
		batch_refuse_after_commit(error);
		ReThrowError(error);
	}
	PG_END_TRY();
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(descriptor), outputs, nulls));
}

static void
answer_in_json(const Batch *batch, Datum *outputs)
{
	outputs[0] = json_answers(batch);
}

Datum
etcdwatch_batch(PG_FUNCTION_ARGS)
{
	Batch batch = {.context = CurrentMemoryContext, .max_result_bytes = MAX_JSON_RESULTS};

	arg_require(fcinfo, 0, "requests");
	json_read_requests(&batch, PG_GETARG_JSONB_P(0));
	return run(fcinfo, "etcdwatch.batch()", &batch, answer_in_json);
}

static void
answer_packed(const Batch *batch, Datum *outputs)
{
	outputs[0] = PointerGetDatum(packed_answers(batch));
}

Datum
etcdwatch_batch_bytes(PG_FUNCTION_ARGS)
{
	Batch batch = {.context = CurrentMemoryContext,
				   .max_result_bytes = MAX_PACKED_RESULTS};

	arg_require(fcinfo, 0, "requests");
	packed_read_requests(&batch, PG_GETARG_BYTEA_PP(0));
	return run(fcinfo, "etcdwatch.batch_bytes()", &batch, answer_packed);
}

/* A procedure's result is copied twice more on its way out, and cannot be corked. */
Datum
etcdwatch_read_batch_bytes(PG_FUNCTION_ARGS)
{
	Batch batch = {.context = CurrentMemoryContext,
				   .max_result_bytes = MAX_PACKED_RESULTS};
	bytea *answers;

	arg_require(fcinfo, 0, "requests");
	call_keep_heap();
	packed_read_requests(&batch, PG_GETARG_BYTEA_PP(0));
	if (batch_check(&batch))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("etcdwatch.read_batch_bytes() cannot write"),
						errhint("CALL etcdwatch.batch_bytes() instead.")));
	batch_read(&batch);

	answers = packed_answers(&batch);
	cork_for_reply_of(VARSIZE(answers));
	PG_RETURN_BYTEA_P(answers);
}

static void
answer_txn(const Batch *batch, Datum *outputs)
{
	const Request *request = batch->requests;

	if (request->error)
		ReThrowError(request->error);
	outputs[0] = BoolGetDatum(request->response->succeeded);
	outputs[1] = Int64GetDatum(request->response->revision);
	outputs[2] = json_responses(request->response);
}

Datum
etcdwatch_txn(PG_FUNCTION_ARGS)
{
	Batch batch = {.context = CurrentMemoryContext, .max_result_bytes = MAX_JSON_RESULTS};

	arg_require(fcinfo, 0, "request");
	json_read_txn(&batch, PG_GETARG_JSONB_P(0));
	return run(fcinfo, "etcdwatch.txn()", &batch, answer_txn);
}
