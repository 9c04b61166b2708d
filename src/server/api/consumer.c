/*
 * consumer.c
 *	  The functions of named consumers, and the rows of their view.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/api.h"
#include "read/consume.h"

PG_FUNCTION_INFO_V1(etcdwatch_consumer_create);
PG_FUNCTION_INFO_V1(etcdwatch_consumer_next);
PG_FUNCTION_INFO_V1(etcdwatch_consumer_next_bytes);
PG_FUNCTION_INFO_V1(etcdwatch_consumer_ack);
PG_FUNCTION_INFO_V1(etcdwatch_consumer_drop);
PG_FUNCTION_INFO_V1(etcdwatch_list_consumers);

#define MAX_NAME_BYTES 200

/* The worker goes through all of them between two expiries. */
#define MAX_PREFIXES_OF_ROLE 10000

static text *
arg_name(FunctionCallInfo fcinfo)
{
	text *name = arg_sought_key(fcinfo, 0, "name");

	(void) space_current();
	store_require_catalog(CATALOG_1_1, "a named consumer");
	if (text_size(name) > MAX_NAME_BYTES)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("consumer name is too long"),
						errdetail("The limit is %d bytes.", MAX_NAME_BYTES)));
	return name;
}

/* A revision and then a key, as in a progress row. */
static Place
arg_place(FunctionCallInfo fcinfo, int n, const char *name)
{
	text *key = arg_given(fcinfo, n + 1) ? arg_prefix(fcinfo, n + 1, "after_key") : NULL;

	return (Place){arg_at_least(fcinfo, n, name, 0) - (key != NULL), key};
}

static Consumer *
require_consumer(Consumer *consumer, const text *name, bool any_owner)
{
	if (consumer == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("consumer \"%.*s\" does not exist", KEY_ARGS(name))));
	if (!any_owner && !has_privs_of_role(GetUserId(), consumer->owner))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied for consumer \"%.*s\"", KEY_ARGS(name)),
						errdetail("Another role has created it.")));
	return consumer;
}

/* Lock a consumer, and return it as it is then.  The name may change hands meanwhile. */
static Consumer *
take_turn(text *name, bool any_owner)
{
	for (int64 locked = 0;;)
	{
		Consumer *consumer = require_consumer(consumer_read(NULL, name), name, any_owner);

		if (consumer->id == locked)
			return consumer;
		consumer_lock(consumer);
		locked = consumer->id;
	}
}

static void
check_quota(const Consumer *new)
{
	int count = list_length(new->prefixes);
	ListCell *cell;

	foreach(cell, consumers_read_all(NULL))
	{
		Consumer *consumer = lfirst(cell);

		if (consumer->owner == new->owner)
			count += list_length(consumer->prefixes);
	}
	if (count > MAX_PREFIXES_OF_ROLE)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many consumers"),
				 errdetail("The consumers of one role can have %d prefixes in all.",
						   MAX_PREFIXES_OF_ROLE),
				 errhint("Drop those that are no longer used.")));
}

/* Start at the revision that was asked for, or else at the one that revision() gives. */
static void
choose_start(Consumer *consumer, int64 after)
{
	KeySet keys = keyset_of_prefixes(consumer->prefixes);
	ReadPoint point;

	if (after == LATEST && IsolationUsesXactSnapshot())
		after = read_current_revision();

	consumers_pause_reclaiming();
	read_begin(&point, after, NEVER);
	if (after == LATEST)
		after = point.head;
	(void) read_rights(&keys, Min(after, point.head));
	read_check_usable(&point, after, after);
	read_end(&point);

	consumer->place.after = after;
	consumer->id = head_draw(point.space, 0);
}

Datum
etcdwatch_consumer_create(PG_FUNCTION_ARGS)
{
	Consumer consumer = {.name = arg_name(fcinfo), .owner = GetUserId()};

	consumer.prefixes = arg_prefixes(fcinfo, 1);
	call_begin_write("etcdwatch.consumer_create()");
	choose_start(&consumer, arg_optional(fcinfo, 2, "after_revision", 0));
	check_quota(&consumer);
	if (!consumer_insert(&consumer))
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("consumer \"%.*s\" already exists", KEY_ARGS(consumer.name))));
	PG_RETURN_INT64(consumer.place.after);
}

static Datum
next_batch(FunctionCallInfo fcinfo, Form form)
{
	EventReader reader = {.consumer = arg_name(fcinfo), .split = true};
	int64 timeout = arg_timeout(fcinfo, 1);
	Place place = {0};
	Consumer *consumer;
	EventResult out;

	reader.max_events = arg_at_least(fcinfo, 2, "max_events", 1);
	reader.max_bytes = arg_at_least(fcinfo, 3, "max_bytes", 1);
	reader.with_prev = arg_bool(fcinfo, 4, "with_prev");
	if (arg_given(fcinfo, 5))
		place = arg_place(fcinfo, 5, "after_revision");
	else if (arg_given(fcinfo, 6))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("after_key cannot be used without after_revision")));
	PreventCommandDuringRecovery("etcdwatch.consumer_next()");

	/* The first use after a restore may give the consumer up. */
	(void) space_ready();
	consumer = take_turn(reader.consumer, false);
	if (place_precedes(&place, &consumer->place))
		place = consumer->place;
	reader.keys = keyset_of_prefixes(consumer->prefixes);
	reader.after = place.after;
	reader.after_key = place.after_key;

	event_result_begin(&out, fcinfo, form, &reader);
	event_result_end(&out, &reader,
					 watch_run(&reader, keyset_hull(&reader.keys).low, timeout));
	return (Datum) 0;
}

Datum
etcdwatch_consumer_next(PG_FUNCTION_ARGS)
{
	return next_batch(fcinfo, AS_TEXT);
}

Datum
etcdwatch_consumer_next_bytes(PG_FUNCTION_ARGS)
{
	return next_batch(fcinfo, AS_BYTES);
}

Datum
etcdwatch_consumer_ack(PG_FUNCTION_ARGS)
{
	text *name = arg_name(fcinfo);
	Place place = arg_place(fcinfo, 1, "revision");
	Consumer *consumer;
	StoreScan row;
	KeySet keys;

	call_begin_write("etcdwatch.consumer_ack()");
	(void) space_ready();
	consumer = take_turn(name, false);
	keys = keyset_of_prefixes(consumer->prefixes);
	(void) read_rights(&keys, consumer->place.after);
	if (!place_precedes(&consumer->place, &place))
		PG_RETURN_VOID();

	/* Only now can the worker no longer mark it as lost. */
	consumer = require_consumer(consumer_claim(&row, name, true), name, false);
	consume_check_ack(consumer, &place);
	consumer->place = place;
	consumer->acked_at = GetCurrentTimestamp();
	consumer->lost = false;
	consumer_update(&row, consumer);
	consumer_release(&row);
	PG_RETURN_VOID();
}

Datum
etcdwatch_consumer_drop(PG_FUNCTION_ARGS)
{
	text *name = arg_name(fcinfo);
	StoreScan row;

	call_begin_write("etcdwatch.consumer_drop()");
	(void) take_turn(name, rights_own_database());
	if (consumer_claim(&row, name, true))
		consumer_delete(&row);
	consumer_release(&row);
	PG_RETURN_VOID();
}

static void
send_consumer(ResultSet *result, const Consumer *consumer, Snapshot snapshot)
{
	text *after_key = consumer->place.after_key;

	result_add_text(result, consumer->name);
	result_add(result, ObjectIdGetDatum(consumer->owner), false);
	result_add(result, texts_array(consumer->prefixes), false);
	result_add(result, Int64GetDatum(consumer->place.after + (after_key != NULL)), false);
	result_add_number(result, consumer->acked_at);
	result_add(result, interval_datum(pending_age(consumer, snapshot)), consumer->lost);
	result_add(result, BoolGetDatum(consumer->lost), false);
	result_add_text(result, after_key ? cstring_to_text(key_shown(after_key)) : NULL);
	result_send(result);
}

/* Like status, this waits for no commit and no worker. */
Datum
etcdwatch_list_consumers(PG_FUNCTION_ARGS)
{
	List *consumers = NIL;
	Snapshot snapshot;
	ResultSet result;
	ListCell *cell;

	(void) space_current();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	foreach(cell, consumers_read_all(snapshot))
	{
		if (may_monitor(((Consumer *) lfirst(cell))->owner) || rights_own_database())
			consumers = lappend(consumers, lfirst(cell));
	}
	pending_find_each(consumers, snapshot, progress_read(snapshot).reclaimed,
					  commit_as_of(snapshot, LATEST).revision);

	result_begin(&result, fcinfo);
	foreach(cell, consumers)
		send_consumer(&result, lfirst(cell), snapshot);
	UnregisterSnapshot(snapshot);
	return (Datum) 0;
}
