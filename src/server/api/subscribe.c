/*
 * subscribe.c
 *	  The subscriptions of LISTEN channels.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "api/api.h"

PG_FUNCTION_INFO_V1(etcdwatch_subscribe);
PG_FUNCTION_INFO_V1(etcdwatch_unsubscribe);

/* The worker may have to load and notify all of them between two expiries. */
#define MAX_PREFIXES_OF_ROLE 10000

/* A transaction counts them again once it has added so many. */
#define PREFIXES_PER_COUNT 100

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

static List *
arg_subscribed(FunctionCallInfo fcinfo)
{
	if (!arg_given(fcinfo, 2))
		return list_make1(arg_prefix(fcinfo, 1, "prefix"));
	if (arg_given(fcinfo, 1))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("prefix cannot be used with prefixes")));
	return keys_sort_unique(arg_prefixes(fcinfo, 2));
}

/* Call this after the insert, so that two transactions cannot both miss the other's. */
static void
check_limit(Oid owner, int added)
{
	static TransactionId counted_in = InvalidTransactionId;
	static Oid counted_for = InvalidOid;
	static int room = 0;

	room -= added;
	if (room >= 0 && counted_in == GetTopTransactionId() && counted_for == owner)
		return;

	room = MAX_PREFIXES_OF_ROLE - channels_count_prefixes(owner);
	room = Min(room, PREFIXES_PER_COUNT);
	counted_in = GetTopTransactionId();
	counted_for = owner;
	if (room < 0)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("too many subscriptions"),
				 errdetail("The channels of one role can have %d prefixes in all.",
						   MAX_PREFIXES_OF_ROLE),
				 errhint("Unsubscribe those that are no longer used. Any number of "
						 "sessions can listen on one channel.")));
}

Datum
etcdwatch_subscribe(PG_FUNCTION_ARGS)
{
	text *channel = arg_channel(fcinfo);
	List *prefixes = arg_subscribed(fcinfo);
	KeySet keys = keyset_of_prefixes(prefixes);
	ReadPoint point;

	call_begin_write("etcdwatch.subscribe()");
	read_begin(&point, 0, NEVER);
	(void) read_rights(&keys, point.head);
	read_end(&point);

	do
		drop_own_channel(channel);
	while (!channel_try_insert(channel, prefixes, GetUserId()));
	check_limit(GetUserId(), list_length(prefixes));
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
