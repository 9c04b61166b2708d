/*
 * get.c
 *	  revision() and its kin, get(), range() and page().
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "api/api.h"

PG_FUNCTION_INFO_V1(etcdwatch_revision);
PG_FUNCTION_INFO_V1(etcdwatch_revision_time);
PG_FUNCTION_INFO_V1(etcdwatch_oldest_revision);
PG_FUNCTION_INFO_V1(etcdwatch_last_commit_revision);
PG_FUNCTION_INFO_V1(etcdwatch_get);
PG_FUNCTION_INFO_V1(etcdwatch_get_bytes);
PG_FUNCTION_INFO_V1(etcdwatch_range);
PG_FUNCTION_INFO_V1(etcdwatch_range_bytes);
PG_FUNCTION_INFO_V1(etcdwatch_page);
PG_FUNCTION_INFO_V1(etcdwatch_page_bytes);

typedef struct EntryResult
{
	ResultSet result;
	Form form;
} EntryResult;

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

Datum
etcdwatch_oldest_revision(PG_FUNCTION_ARGS)
{
	int64 revision = arg_at_least(fcinfo, 0, "revision", 0);
	ReadPoint point;

	read_begin(&point, 0, NEVER);
	revision = read_oldest_revision(&point, revision);
	read_end(&point);
	PG_RETURN_INT64(revision);
}

Datum
etcdwatch_last_commit_revision(PG_FUNCTION_ARGS)
{
	shared_require();
	if (commit_last_numbers().last == 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(commit_last_numbers().last);
}

static void
add_entry(EntryResult *out, const Version *version)
{
	const Event *event = &version->event;
	ResultSet *result = &out->result;

	result_add_stored(result, out->form, event->key, event->key, version->revision);
	result_add_stored(result, out->form, event->value, event->key, version->revision);
	result_add_number(result, event->create_revision);
	result_add_number(result, version->revision);
	result_add_number(result, event->version);
	result_add_number(result, event->lease);
}

static void
send_entry(const Version *version, void *arg)
{
	EntryResult *out = arg;

	add_entry(out, version);
	result_send(&out->result);
}

static Datum
get(FunctionCallInfo fcinfo, Form form)
{
	text *key = arg_sought_key(fcinfo, 0, "key");
	int64 at_revision = arg_optional(fcinfo, 1, "at_revision", 0);
	EntryResult out = {.form = form};
	Version version;

	if (arg_bool(fcinfo, 2, "for_update"))
	{
		KeyRange range = range_of_key(key);

		if (at_revision != LATEST)
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("for_update cannot be used with at_revision")));
		key_check_size(text_size(key));
		(void) call_begin_key_write("etcdwatch.get() with for_update", &range);
		key_lock_for_update(key);
	}

	result_begin(&out.result, fcinfo);
	if (key_read(key, at_revision, &version, NULL))
		send_entry(&version, &out);
	return (Datum) 0;
}

Datum
etcdwatch_get(PG_FUNCTION_ARGS)
{
	return get(fcinfo, AS_TEXT);
}

Datum
etcdwatch_get_bytes(PG_FUNCTION_ARGS)
{
	return get(fcinfo, AS_BYTES);
}

/* The arguments that range() and page() share. */
static RangeRead
arg_range_read(FunctionCallInfo fcinfo)
{
	KeyRange range = range_of_prefix(arg_bound(fcinfo, 0, "prefix"));
	text *after_key = arg_optional_bound(fcinfo, 2);
	RangeRead request = {.at_revision = arg_optional(fcinfo, 1, "at_revision", 0)};

	request.page.max_rows = arg_optional(fcinfo, 3, "max_rows", 1);
	request.page.max_bytes = arg_optional(fcinfo, 4, "max_bytes", 1);
	request.page.keys_only = arg_bool(fcinfo, 5, "keys_only");
	range_narrow(&range, arg_optional_bound(fcinfo, 6), arg_optional_bound(fcinfo, 7));
	if (after_key)
		range_narrow(&range, key_successor(after_key), NULL);
	request.keys = arg_key_set(fcinfo, 8, &range);
	return request;
}

static Datum
range(FunctionCallInfo fcinfo, Form form)
{
	RangeRead request = arg_range_read(fcinfo);
	EntryResult out = {.form = form};

	request.page.deliver = send_entry;
	request.page.arg = &out;
	result_begin_page(&out.result, fcinfo);
	range_read(&request);
	return (Datum) 0;
}

Datum
etcdwatch_range(PG_FUNCTION_ARGS)
{
	return range(fcinfo, AS_TEXT);
}

Datum
etcdwatch_range_bytes(PG_FUNCTION_ARGS)
{
	return range(fcinfo, AS_BYTES);
}

/* An entry without a request, and the closing row with one. */
static void
send_page_row(EntryResult *out, const Version *version, const RangeRead *request)
{
	add_entry(out, version);
	result_add_number(&out->result, request ? request->head : 0);
	result_add(&out->result, Int64GetDatum(request ? request->count : 0),
			   !request || !request->with_count);
	result_add(&out->result, BoolGetDatum(request && request->page.more), !request);
	result_send(&out->result);
}

static void
send_page_entry(const Version *version, void *out)
{
	send_page_row(out, version, NULL);
}

static Datum
page(FunctionCallInfo fcinfo, Form form)
{
	RangeRead request = arg_range_read(fcinfo);
	EntryResult out = {.form = form};

	request.with_count = arg_bool(fcinfo, 11, "with_count");
	request.page.looks_ahead = true;
	request.page.deliver = send_page_entry;
	request.page.arg = &out;
	result_begin_page(&out.result, fcinfo);
	range_read(&request);
	send_page_row(&out, &(Version){0}, &request);
	return (Datum) 0;
}

Datum
etcdwatch_page(PG_FUNCTION_ARGS)
{
	return page(fcinfo, AS_TEXT);
}

Datum
etcdwatch_page_bytes(PG_FUNCTION_ARGS)
{
	return page(fcinfo, AS_BYTES);
}
