/*
 * watch.c
 *	  watch() and wake_watcher().
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/api.h"

PG_FUNCTION_INFO_V1(etcdwatch_watch);
PG_FUNCTION_INFO_V1(etcdwatch_watch_bytes);
PG_FUNCTION_INFO_V1(etcdwatch_wake_watcher);

enum
{
	ARG_PREFIX,
	ARG_AFTER_REVISION,
	ARG_TIMEOUT,
	ARG_MAX_EVENTS,
	ARG_MAX_BYTES,
	ARG_EXACT,
	ARG_WITH_PREV,
	ARG_SPLIT,
	ARG_AFTER_KEY,
	ARG_FROM_KEY,
	ARG_TO_KEY,
	ARG_PREFIXES, /* then from_keys and to_keys */
	ARG_START_REVISION = ARG_PREFIXES + 3
};

static KeyRange
arg_range(FunctionCallInfo fcinfo)
{
	KeyRange range;

	if (arg_bool(fcinfo, ARG_EXACT, "exact"))
		range = range_of_key(arg_sought_key(fcinfo, ARG_PREFIX, "prefix"));
	else if (!arg_given(fcinfo, ARG_PREFIX) && arg_lists_ranges(fcinfo, ARG_PREFIXES))
		range = (KeyRange){cstring_to_text(""), NULL};
	else
		range = range_of_prefix(arg_bound(fcinfo, ARG_PREFIX, "prefix"));

	range_narrow(&range, arg_optional_bound(fcinfo, ARG_FROM_KEY),
				 arg_optional_bound(fcinfo, ARG_TO_KEY));
	return range;
}

static void
arg_cursor(FunctionCallInfo fcinfo, EventReader *reader)
{
	reader->after_key = arg_optional_bound(fcinfo, ARG_AFTER_KEY);
	reader->starts = arg_given(fcinfo, ARG_START_REVISION);
	if (reader->starts && (arg_given(fcinfo, ARG_AFTER_REVISION) || reader->after_key))
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("start_revision cannot be used with after_revision or after_key")));

	/* With a key, the revision that was passed is unfinished. */
	if (reader->starts)
		reader->after = arg_at_least(fcinfo, ARG_START_REVISION, "start_revision", 1) - 1;
	else
		reader->after = arg_at_least(fcinfo, ARG_AFTER_REVISION, "after_revision", 0) -
						(reader->after_key != NULL);
}

static Datum
watch(FunctionCallInfo fcinfo, Form form)
{
	KeyRange range = arg_range(fcinfo);
	EventReader reader = {.keys = arg_key_set(fcinfo, ARG_PREFIXES, &range)};
	text *shown = arg_optional_bound(fcinfo, ARG_PREFIX);
	int64 timeout = arg_timeout(fcinfo, ARG_TIMEOUT);
	EventResult out;

	arg_cursor(fcinfo, &reader);
	reader.max_events = arg_at_least(fcinfo, ARG_MAX_EVENTS, "max_events", 1);
	reader.max_bytes = arg_at_least(fcinfo, ARG_MAX_BYTES, "max_bytes", 1);
	reader.with_prev = arg_bool(fcinfo, ARG_WITH_PREV, "with_prev");
	reader.split = arg_bool(fcinfo, ARG_SPLIT, "split");

	event_result_begin(&out, fcinfo, form, &reader);
	event_result_end(
		&out, &reader,
		watch_run(&reader, shown ? shown : keyset_hull(&reader.keys).low, timeout));
	return (Datum) 0;
}

Datum
etcdwatch_watch(PG_FUNCTION_ARGS)
{
	return watch(fcinfo, AS_TEXT);
}

Datum
etcdwatch_watch_bytes(PG_FUNCTION_ARGS)
{
	return watch(fcinfo, AS_BYTES);
}

Datum
etcdwatch_wake_watcher(PG_FUNCTION_ARGS)
{
	arg_require(fcinfo, 0, "pid");
	PG_RETURN_BOOL(watcher_hurry(PG_GETARG_INT32(0)));
}
