/*
 * watch.c
 *	  watch(), and the subscriptions of LISTEN channels.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "api/api.h"

PG_FUNCTION_INFO_V1(etcdwatch_watch);
PG_FUNCTION_INFO_V1(etcdwatch_subscribe);
PG_FUNCTION_INFO_V1(etcdwatch_unsubscribe);

typedef struct WatchResult
{
	ResultSet result;
	text *put;
	text *delete;
} WatchResult;

static void
send_row(ResultSet *result, int64 revision, const text *type, const Event *event,
		 const text *prev_value, const bool *more)
{
	bool creates = event->version != 0 && event->create_revision == 0;

	result_add(result, Int64GetDatum(revision), false);
	result_add_text(result, type);
	result_add_text(result, event->key);
	result_add_text(result, event->value);
	result_add_text(result, prev_value);
	result_add_number(result, creates ? revision : event->create_revision);
	result_add_number(result, event->version);
	result_add_number(result, event->lease);
	result_add(result, BoolGetDatum(more && *more), more == NULL);
	result_send(result);
}

static void
send_event(int64 revision, const Event *event, const text *prev_value, void *arg)
{
	WatchResult *out = arg;

	send_row(&out->result, revision, event->version != 0 ? out->put : out->delete, event,
			 prev_value, NULL);
}

Datum
etcdwatch_watch(PG_FUNCTION_ARGS)
{
	WatchResult out = {.put = cstring_to_text("put"),
					   .delete = cstring_to_text("delete")};
	EventReader reader = {.deliver = send_event, .arg = &out};
	text *prefix = arg_prefix(fcinfo, 0, "prefix");
	int64 after_revision = arg_at_least(fcinfo, 1, "after_revision", 0);
	int64 timeout = arg_timeout(fcinfo, 2);
	bool more;

	reader.max_events = arg_at_least(fcinfo, 3, "max_events", 1);
	reader.max_bytes = arg_at_least(fcinfo, 4, "max_bytes", 1);
	reader.range = arg_bool(fcinfo, 5, "exact")
					   ? range_of_key(arg_key(fcinfo, 0, "prefix"))
					   : range_of_prefix(prefix);
	reader.with_prev = arg_bool(fcinfo, 6, "with_prev");
	reader.split = arg_bool(fcinfo, 7, "split");
	reader.after_key = arg_optional_bound(fcinfo, 8);
	range_narrow(&reader.range, arg_optional_bound(fcinfo, 9),
				 arg_optional_bound(fcinfo, 10));

	/* With a key, the revision that was passed is unfinished. */
	reader.after = after_revision - (reader.after_key != NULL);

	result_begin_page(&out.result, fcinfo);
	more = watch_run(&reader, prefix, timeout);
	send_row(&out.result, reader.after + (reader.after_key != NULL),
			 cstring_to_text("progress"), &(Event){.key = reader.after_key}, NULL, &more);
	return (Datum) 0;
}

static text *
arg_channel(FunctionCallInfo fcinfo)
{
	text *channel = arg_key(fcinfo, 0, "channel");

	if (text_size(channel) >= NAMEDATALEN)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("channel name is too long"),
						errdetail("The limit is %d bytes.", NAMEDATALEN - 1)));
	if (strcmp(text_to_cstring(channel), EXTENSION_NAME) == 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("channel \"etcdwatch\" is reserved"),
				 errdetail("It announces every change, and needs no subscription.")));
	return channel;
}

static void
drop_own_channel(text *channel)
{
	Oid owner = channel_delete(channel);

	if (OidIsValid(owner) && !has_privs_of_role(GetUserId(), owner))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied for channel \"%.*s\"", KEY_ARGS(channel)),
				 errdetail("Another role has subscribed it.")));
}

Datum
etcdwatch_subscribe(PG_FUNCTION_ARGS)
{
	text *channel = arg_channel(fcinfo);
	text *prefix = arg_prefix(fcinfo, 1, "prefix");
	KeyRange range = range_of_prefix(prefix);
	ReadPoint point;

	call_begin_write("etcdwatch.subscribe()");
	read_begin(&point, 0, NEVER);
	(void) rights_to_read(&range, point.head);
	read_end(&point);

	do
		drop_own_channel(channel);
	while (!channel_try_insert(channel, prefix, GetUserId()));
	PG_RETURN_VOID();
}

Datum
etcdwatch_unsubscribe(PG_FUNCTION_ARGS)
{
	text *channel = arg_channel(fcinfo);

	call_begin_write("etcdwatch.unsubscribe()");
	drop_own_channel(channel);
	PG_RETURN_VOID();
}
