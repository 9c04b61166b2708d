/*
 * pass.c
 *	  Takes the requests through one step, so that an error ends that request alone.
 *
 * All requests share one subtransaction, and the next begins only after an error.
 * Rolling it back releases what the failed request held, and must undo nothing of
 * the others: so a step changes only memory.  It then takes no transaction id.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/internal.h"

/* Give up on a request that may well succeed if it is tried again, alone. */
void
request_again(const char *reason)
{
	ereport(ERROR,
			(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			 errmsg("could not serialize access due to concurrent writes"),
			 errdetail_internal("%s", reason), errhint("Send the request again.")));
}

/* Free the versions in a request's responses, and leave their room to the others. */
void
request_drop_results(Batch *batch, Request *request)
{
	if (request->results)
		MemoryContextReset(request->results);
	batch->result_bytes -= request->result_bytes;
	request->result_bytes = 0;
}

/* Is another transaction the cause, so that a second try may succeed? */
bool
error_is_transient(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE ||
		   error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;
}

/* Is the request itself the cause, and not a cancel or the state of the server? */
bool
error_is_requests_own(const ErrorData *error)
{
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_CARDINALITY_VIOLATION:
		case ERRCODE_DATA_EXCEPTION:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
		case ERRCODE_PROGRAM_LIMIT_EXCEEDED:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_PLPGSQL_ERROR:
		case ERRCODE_TO_CATEGORY(ERRCODE_REVISION_GONE):
			return true;
		default:
			return false;
	}
}

/* For a pass: the next open request, to which any error from now on is charged. */
Request *
batch_next(Batch *batch)
{
	CHECK_FOR_INTERRUPTS();
	while (++batch->current < batch->count)
	{
		if (batch->requests[batch->current].status == 0)
			return &batch->requests[batch->current];
	}
	return NULL;
}

/*
 * Run "pass", which takes requests from batch_next() until there is none.  If it
 * raises, that request is failed or busy, and it is called again for the rest.
 */
void
batch_pass(Batch *batch, void (*pass)(void *arg), void *arg)
{
	int failed = batch->current = -1;
	ErrorData *error;

	while ((error = subtransaction_try(pass, arg, batch->context)) != NULL)
	{
		Request *request;

		if (batch->current == failed || batch->current >= batch->count ||
			!error_is_requests_own(error))
			ReThrowError(error);

		request = &batch->requests[failed = batch->current];
		request_drop_results(batch, request);
		request->error = error;
		request->status =
			error_is_transient(error) && batch->count > 1 ? PACKED_BUSY : PACKED_FAILED;
	}
}
