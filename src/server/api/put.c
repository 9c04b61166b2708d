/*
 * put.c
 *	  put(), delete() and their kin.
 *
 * They return no key, and all text is bytes, so each serves its bytea form too.
 */
#include "postgres.h"

#include "api/api.h"

PG_FUNCTION_INFO_V1(etcdwatch_put);
PG_FUNCTION_INFO_V1(etcdwatch_put_if);
PG_FUNCTION_INFO_V1(etcdwatch_delete);
PG_FUNCTION_INFO_V1(etcdwatch_delete_if);
PG_FUNCTION_INFO_V1(etcdwatch_delete_prefix);

static bool
put(FunctionCallInfo fcinfo, int64 mod_revision, int lease_arg)
{
	text *key = arg_key(fcinfo, 0, "key");
	text *value = arg_value(fcinfo, 1, key);
	KeyRange range = range_of_key(key);
	Space *space = call_begin_key_write("etcdwatch.put()", &range);
	int64 lease = 0;

	if (!PG_ARGISNULL(lease_arg))
		lease = lease_require(space, PG_GETARG_INT64(lease_arg)).terms.id;
	return key_put(key, value, lease, mod_revision);
}

Datum
etcdwatch_put(PG_FUNCTION_ARGS)
{
	(void) put(fcinfo, ANY_REVISION, 2);
	PG_RETURN_VOID();
}

Datum
etcdwatch_put_if(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(put(fcinfo, arg_at_least(fcinfo, 2, "mod_revision", 0), 3));
}

static bool
delete_argument(FunctionCallInfo fcinfo, int64 mod_revision)
{
	text *key = arg_key(fcinfo, 0, "key");
	KeyRange range = range_of_key(key);

	(void) call_begin_key_write("etcdwatch.delete()", &range);
	return key_delete(key, mod_revision);
}

Datum
etcdwatch_delete(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(delete_argument(fcinfo, ANY_REVISION));
}

Datum
etcdwatch_delete_if(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(delete_argument(fcinfo, arg_at_least(fcinfo, 1, "mod_revision", 0)));
}

Datum
etcdwatch_delete_prefix(PG_FUNCTION_ARGS)
{
	KeyRange range = range_of_prefix(arg_bound(fcinfo, 0, "prefix"));

	(void) call_begin_key_write("etcdwatch.delete_prefix()", &range);
	PG_RETURN_INT64(keys_delete_range(range));
}
