/*
 * get.c
 *	  revision(), revision_time(), get() and range().
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "api/api.h"

PG_FUNCTION_INFO_V1(etcdwatch_revision);
PG_FUNCTION_INFO_V1(etcdwatch_revision_time);
PG_FUNCTION_INFO_V1(etcdwatch_get);
PG_FUNCTION_INFO_V1(etcdwatch_range);

Datum
etcdwatch_revision(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(read_current_revision());
}

Datum
etcdwatch_revision_time(PG_FUNCTION_ARGS)
{
	int64 revision = arg_at_least(fcinfo, 0, "revision", 0);
	ReadPoint point;
	Commit commit;

	read_begin(&point, revision, NEVER);
	read_check_usable(&point, revision, revision);
	commit = commit_as_of(point.snapshot, revision);
	read_end(&point);

	if (commit.time == 0)
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(commit.time);
}

static void
send_entry(const Version *version, void *result)
{
	result_add_text(result, version->event.key);
	result_add_text(result, version->event.value);
	result_add_number(result, version->event.create_revision);
	result_add_number(result, version->revision);
	result_add_number(result, version->event.version);
	result_add_number(result, version->event.lease);
	result_send(result);
}

Datum
etcdwatch_get(PG_FUNCTION_ARGS)
{
	text *key = arg_key(fcinfo, 0, "key");
	int64 at_revision = arg_optional(fcinfo, 1, "at_revision", 0);
	Version version;
	ResultSet result;

	if (arg_bool(fcinfo, 2, "for_update"))
	{
		KeyRange range = range_of_key(key);

		if (at_revision != LATEST)
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("for_update cannot be used with at_revision")));
		(void) call_begin_key_write("etcdwatch.get() with for_update", &range);
		key_lock_for_update(key);
	}
	result_begin(&result, fcinfo);
	if (key_read(key, at_revision, &version, NULL))
		send_entry(&version, &result);
	return (Datum) 0;
}

Datum
etcdwatch_range(PG_FUNCTION_ARGS)
{
	ResultSet result;
	RangeRequest request = {.deliver = send_entry, .arg = &result};
	text *after_key;

	request.range = range_of_prefix(arg_prefix(fcinfo, 0, "prefix"));
	request.at_revision = arg_optional(fcinfo, 1, "at_revision", 0);
	after_key = arg_optional_bound(fcinfo, 2);
	request.max_rows = arg_optional(fcinfo, 3, "max_rows", 1);
	request.max_bytes = arg_optional(fcinfo, 4, "max_bytes", 1);
	request.keys_only = arg_bool(fcinfo, 5, "keys_only");
	range_narrow(&request.range, arg_optional_bound(fcinfo, 6),
				 arg_optional_bound(fcinfo, 7));
	if (after_key)
		range_narrow(&request.range, key_successor(after_key), NULL);

	result_begin_page(&result, fcinfo);
	range_read(&request);
	return (Datum) 0;
}
