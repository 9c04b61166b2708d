/*
 * call.c
 *	  Checks the arguments of SQL functions.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "api/api.h"

void
arg_require(FunctionCallInfo fcinfo, int n, const char *name)
{
	shared_require();
	if (PG_ARGISNULL(n))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("argument \"%s\" must not be null", name)));
}

/* Known without reading a huge value in. */
static int64
arg_size(FunctionCallInfo fcinfo, int n)
{
	return (int64) toast_raw_datum_size(PG_GETARG_DATUM(n)) - VARHDRSZ;
}

text *
arg_optional_bound(FunctionCallInfo fcinfo, int n)
{
	if (PG_ARGISNULL(n))
		return NULL;
	key_check_size((int) arg_size(fcinfo, n));
	return PG_GETARG_TEXT_PP(n);
}

text *
arg_prefix(FunctionCallInfo fcinfo, int n, const char *name)
{
	arg_require(fcinfo, n, name);
	return arg_optional_bound(fcinfo, n);
}

text *
arg_key(FunctionCallInfo fcinfo, int n, const char *name)
{
	text *key = arg_prefix(fcinfo, n, name);

	if (text_size(key) == 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("argument \"%s\" must not be empty", name)));
	return key;
}

text *
arg_value(FunctionCallInfo fcinfo, int n, const text *key)
{
	arg_require(fcinfo, n, "value");
	value_check_size(key, arg_size(fcinfo, n));
	return PG_GETARG_TEXT_PP(n);
}

bool
arg_bool(FunctionCallInfo fcinfo, int n, const char *name)
{
	arg_require(fcinfo, n, name);
	return PG_GETARG_BOOL(n);
}

int64
arg_int(FunctionCallInfo fcinfo, int n, const char *name)
{
	arg_require(fcinfo, n, name);
	return PG_GETARG_INT64(n);
}

/* The result is below NEVER, which is left to mean that there is none. */
int64
arg_at_least(FunctionCallInfo fcinfo, int n, const char *name, int64 least)
{
	int64 value = arg_int(fcinfo, n, name);

	if (value < least)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("argument \"%s\" must be at least %lld, not %lld", name,
							   (long long) least, (long long) value)));
	return Min(value, NEVER - 1);
}

int64
arg_optional(FunctionCallInfo fcinfo, int n, const char *name, int64 least)
{
	return PG_ARGISNULL(n) ? NEVER : arg_at_least(fcinfo, n, name, least);
}

int64
arg_timeout(FunctionCallInfo fcinfo, int n)
{
	double timeout;

	arg_require(fcinfo, n, "timeout");
	timeout = interval_microseconds(PG_GETARG_INTERVAL_P(n));
	if (timeout < 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("argument \"timeout\" must not be negative")));
	return timeout < (double) NEVER ? (int64) timeout : NEVER;
}

/*
 * glibc returns freed memory to the kernel above a threshold, which starts low
 * and rises with the largest block that was ever freed.  Left low, it makes each
 * large result and each batch of puts fault its memory in anew.
 */
void
call_keep_heap(void)
{
	static bool raised = false;

	if (!raised)
		pfree(palloc((Size) 4 * 1024 * 1024));
	raised = true;
}

void
call_begin_write(const char *function)
{
	PreventCommandDuringRecovery(function);
	PreventCommandIfReadOnly(function);
	call_keep_heap();
}

/* What every write to plain keys or locks checks first. */
Space *
call_begin_key_write(const char *function, const KeyRange *range)
{
	Space *space;

	call_begin_write(function);
	space = space_ready();
	rights_to_write(range);
	return space;
}

Datum
interval_datum(int64 microseconds)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = microseconds;
	return IntervalPGetDatum(interval);
}
