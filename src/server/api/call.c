/*
 * call.c
 *	  Checks the arguments of SQL functions.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/timestamp.h"

#include "api/api.h"

#define MAX_RANGES 100000
#define MAX_STORED_PREFIXES 1000

/* Raise if the argument is NULL, or the library is not preloaded. */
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

/* A bound is only compared with keys, so it may have any length. */
text *
arg_bound(FunctionCallInfo fcinfo, int n, const char *name)
{
	arg_require(fcinfo, n, name);
	return PG_GETARG_TEXT_PP(n);
}

/* NULL if it is not given. */
text *
arg_optional_bound(FunctionCallInfo fcinfo, int n)
{
	return arg_given(fcinfo, n) ? PG_GETARG_TEXT_PP(n) : NULL;
}

/* A prefix that is to be stored. */
text *
arg_prefix(FunctionCallInfo fcinfo, int n, const char *name)
{
	arg_require(fcinfo, n, name);
	key_check_size((int) arg_size(fcinfo, n));
	return PG_GETARG_TEXT_PP(n);
}

/* The elements of an array of text or bytea, or none if it is not given. */
static List *
arg_bounds(FunctionCallInfo fcinfo, int n, const char *name, bool may_be_null)
{
	List *bounds = NIL;
	ArrayIterator elements;
	Datum element;
	bool isnull;

	if (!arg_given(fcinfo, n))
		return NIL;
	elements = array_create_iterator(PG_GETARG_ARRAYTYPE_P(n), 0, NULL);
	while (array_iterate(elements, &element, &isnull))
	{
		if (isnull && !may_be_null)
			ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
							errmsg("argument \"%s\" must not contain nulls", name)));
		bounds = lappend(bounds, isnull ? NULL : DatumGetTextPP(element));
	}
	return bounds;
}

/* Prefixes that are to be stored, of which there is at least one. */
List *
arg_prefixes(FunctionCallInfo fcinfo, int n)
{
	List *prefixes;
	ListCell *cell;

	arg_require(fcinfo, n, "prefixes");
	prefixes = arg_bounds(fcinfo, n, "prefixes", false);
	if (prefixes == NIL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("argument \"prefixes\" must not be empty"),
						errhint("The prefix '' covers all keys.")));
	if (list_length(prefixes) > MAX_STORED_PREFIXES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many prefixes"),
				 errdetail("There are %d, and the limit is %d.", list_length(prefixes),
						   MAX_STORED_PREFIXES)));
	foreach(cell, prefixes)
		key_check_size(text_size(lfirst(cell)));
	return prefixes;
}

/* Is any of prefixes, from_keys and to_keys given, which are arguments from "n" on? */
bool
arg_lists_ranges(FunctionCallInfo fcinfo, int n)
{
	return arg_given(fcinfo, n) || arg_given(fcinfo, n + 1) || arg_given(fcinfo, n + 2);
}

/* The part of a range that those arguments list; all of it, if none is given. */
KeySet
arg_key_set(FunctionCallInfo fcinfo, int n, const KeyRange *within)
{
	List *prefixes = arg_bounds(fcinfo, n, "prefixes", false);
	List *lows = arg_bounds(fcinfo, n + 1, "from_keys", false);
	List *highs = arg_bounds(fcinfo, n + 2, "to_keys", true);
	int count = list_length(prefixes) + list_length(lows);
	KeyRange *ranges;

	if (!arg_lists_ranges(fcinfo, n))
		return keyset_of(within, 1);
	if (list_length(lows) != list_length(highs))
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("arguments \"from_keys\" and \"to_keys\" must have the same length"),
			 errhint("A null in \"to_keys\" stands for no end.")));
	if (count > MAX_RANGES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("too many prefixes and ranges"),
				 errdetail("There are %d, and the limit is %d.", count, MAX_RANGES)));

	ranges = palloc(count * sizeof(KeyRange));
	for (int i = 0; i < count; i++)
	{
		ranges[i] = i < list_length(lows)
						? (KeyRange){list_nth(lows, i), list_nth(highs, i)}
						: range_of_prefix(list_nth(prefixes, i - list_length(lows)));
		range_narrow(&ranges[i], within->low, within->high);
	}
	return keyset_of(ranges, count);
}

/* A key that is only looked for.  One that is too long is simply not found. */
text *
arg_sought_key(FunctionCallInfo fcinfo, int n, const char *name)
{
	text *key = arg_bound(fcinfo, n, name);

	if (text_size(key) == 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("argument \"%s\" must not be empty", name)));
	return key;
}

/* A key that may be stored. */
text *
arg_key(FunctionCallInfo fcinfo, int n, const char *name)
{
	(void) arg_prefix(fcinfo, n, name);
	return arg_sought_key(fcinfo, n, name);
}

/* A value that may be stored under this key. */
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

/* The result is below LATEST and NO_LIMIT, which are left to stand for NULL. */
int64
arg_at_least(FunctionCallInfo fcinfo, int n, const char *name, int64 least)
{
	int64 value = arg_int(fcinfo, n, name);

	if (value < least)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("argument \"%s\" must be at least %lld, not %lld", name,
							   (long long) least, (long long) value)));
	return Min(value, PG_INT64_MAX - 1);
}

/* As arg_at_least(), but LATEST, which is also NO_LIMIT, if it is not given. */
int64
arg_optional(FunctionCallInfo fcinfo, int n, const char *name, int64 least)
{
	return arg_given(fcinfo, n) ? arg_at_least(fcinfo, n, name, least) : PG_INT64_MAX;
}

/* In microseconds; NEVER if it is too long to count. */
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

/* Raise on a standby, and in a transaction that is read-only. */
void
call_begin_write(const char *function)
{
	PreventCommandDuringRecovery(function);
	PreventCommandIfReadOnly(function);
	call_keep_heap();
}

/* Raise unless the procedure was called where it may commit. */
void
call_require_own_transaction(FunctionCallInfo fcinfo, const char *procedure,
							 const char *hint)
{
	if (!IsA(fcinfo->context, CallContext) ||
		castNode(CallContext, fcinfo->context)->atomic)
		ereport(ERROR, (errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
						errmsg("%s cannot run inside a transaction block", procedure),
						errdetail("It commits as it goes."), errhint("%s", hint)));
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

/* May the caller see what a role does, as in pg_stat_activity? */
bool
may_monitor(Oid role)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
		   has_privs_of_role(GetUserId(), role);
}

/* An interval without days or months. */
Datum
interval_datum(int64 microseconds)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = microseconds;
	return IntervalPGetDatum(interval);
}
