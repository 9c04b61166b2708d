/*
 * lock.c
 *	  try_lock(), lock(), unlock(), holder() and fence().
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "api/api.h"

PG_FUNCTION_INFO_V1(etcdwatch_try_lock);
PG_FUNCTION_INFO_V1(etcdwatch_lock);
PG_FUNCTION_INFO_V1(etcdwatch_unlock);
PG_FUNCTION_INFO_V1(etcdwatch_holder);
PG_FUNCTION_INFO_V1(etcdwatch_fence);

/* An open transaction may roll back without a word, so the first in line polls it. */
#define FIRST_POLL MILLISECONDS(1)
#define LAST_POLL MILLISECONDS(20)

/* Any waiter looks this often, in case its rights or the extension are gone. */
#define LONGEST_SLEEP SECONDS(1)

static LockRequest
arg_request(FunctionCallInfo fcinfo, int value_arg)
{
	LockRequest request = {.name = arg_key(fcinfo, 0, "name")};

	request.lease = arg_int(fcinfo, 1, "lease");
	request.value = arg_value(fcinfo, value_arg, request.name);
	return request;
}

static Space *
begin_write(const char *function, text *name)
{
	KeyRange range = range_of_key(name);

	return call_begin_key_write(function, &range);
}

Datum
etcdwatch_try_lock(PG_FUNCTION_ARGS)
{
	LockRequest request = arg_request(fcinfo, 2);

	lock_attempt(begin_write("etcdwatch.try_lock()", request.name), &request);
	if (request.token == 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(request.token);
}

/* Each attempt is a transaction.  Between them the call holds no snapshot and no lock. */
static void
wait_in_line(LockRequest *request, int64 deadline)
{
	int64 poll = FIRST_POLL;

	for (;;)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
		int64 pause;

		PushActiveSnapshot(GetLatestSnapshot());
		lock_attempt(begin_write("etcdwatch.lock()", request->name), request);
		PopActiveSnapshot();
		MemoryContextSwitchTo(caller);
		SPI_commit();
		if (request->token != 0 || clock_now() >= deadline)
			return;

		pause = Min(request->in_doubt ? poll : LONGEST_SLEEP, request->lease_left);
		poll = request->in_doubt ? Min(2 * poll, LAST_POLL) : FIRST_POLL;
		injection_point("lock-sleep");
		queue_sleep(Min(deadline, clock_after(pause)));
	}
}

Datum
etcdwatch_lock(PG_FUNCTION_ARGS)
{
	LockRequest request = arg_request(fcinfo, 3);
	int64 deadline = clock_after(PG_ARGISNULL(2) ? NEVER : arg_timeout(fcinfo, 2));
	Space *space = begin_write("etcdwatch.lock()", request.name);
	TupleDesc descriptor;
	Datum token;
	bool isnull;

	call_require_own_transaction(fcinfo, "etcdwatch.lock()",
								 "CALL it by itself, or use etcdwatch.try_lock().");
	(void) lease_require(space, request.lease);
	(void) get_call_result_type(fcinfo, NULL, &descriptor);

	/* Commit the caller's earlier work first, since that may register exit callbacks. */
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	SPI_commit();
	PG_ENSURE_ERROR_CLEANUP(queue_leave, BoolGetDatum(false));
	{
		queue_join(space, request.name, request.lease);
		wait_in_line(&request, deadline);
	}
	PG_END_ENSURE_ERROR_CLEANUP(queue_leave, BoolGetDatum(false));
	queue_leave(0, BoolGetDatum(request.token != 0));
	SPI_finish();

	token = Int64GetDatum(request.token);
	isnull = request.token == 0;
	PG_RETURN_DATUM(
		HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(descriptor), &token, &isnull)));
}

Datum
etcdwatch_unlock(PG_FUNCTION_ARGS)
{
	text *name = arg_key(fcinfo, 0, "name");
	int64 lease = arg_int(fcinfo, 1, "lease");

	PG_RETURN_BOOL(lock_release(begin_write("etcdwatch.unlock()", name), name, lease));
}

Datum
etcdwatch_holder(PG_FUNCTION_ARGS)
{
	text *name = arg_key(fcinfo, 0, "name");
	Version version;
	PlainKey lock;
	ResultSet result;

	result_begin(&result, fcinfo);
	if (key_read(name, LATEST, &version, &lock) && lock.token != 0)
	{
		result_add_number(&result, lock.token);
		result_add_number(&result, lock.lease);
		result_add_text(&result, version.event.value);
		result_send(&result);
	}
	return (Datum) 0;
}

Datum
etcdwatch_fence(PG_FUNCTION_ARGS)
{
	text *name = arg_key(fcinfo, 0, "name");
	int64 token = arg_int(fcinfo, 1, "token");
	KeyRange range = range_of_key(name);
	Space *space;

	PreventCommandDuringRecovery("etcdwatch.fence()");
	space = space_ready();
	(void) rights_to_read(&range, atomic_revision(&space->head));
	guard_add_fence(space, name, token);
	PG_RETURN_BOOL(true);
}
