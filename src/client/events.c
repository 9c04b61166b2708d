/*
 * events.c
 *	  One batch of changes: the statements of a watch or a consumer, and their rows.
 */
#include "events.h"
#include "page.h"

/* One row, once the consumer $1 is gone. */
#define AFTER_DROP                                                                       \
	" FROM (SELECT pg_catalog.count(etcdwatch.consumer_drop(name))"                      \
	" FROM etcdwatch.consumers WHERE name = $1) AS old (dropped)"

enum Column
{
	COLUMN_KEY,
	COLUMN_VALUE,
	COLUMN_CREATE_REVISION,
	COLUMN_REVISION,
	COLUMN_VERSION,
	COLUMN_LEASE,
	COLUMN_MORE,
	COLUMN_PREV_VALUE,
	COLUMN_PREV_CREATE_REVISION,
	COLUMN_PREV_MOD_REVISION,
	COLUMN_PREV_VERSION,
	COLUMN_PREV_LEASE
};

static void
call_watch(Statement *statement, const EventRequest *request)
{
	const Selection *selection = request->selection;
	const Position *after = &request->after;

	ew_compose(statement, selection->is_bytes ? " FROM etcdwatch.watch_bytes("
											  : " FROM etcdwatch.watch(");
	ew_bind_selection(statement, selection);
	ew_bind_flag(ew_argument(statement, "exact"), selection->exact);
	if (after->revision < request->start_revision)
		ew_bind_number(ew_argument(statement, "start_revision"), request->start_revision);
	else
		ew_bind_number(ew_argument(statement, "after_revision"), after->revision);
	ew_compose(statement, ", split => true");
}

static void
call_consumer(Statement *statement, const EventRequest *request)
{
	ew_compose(statement, request->selection->is_bytes
							  ? " FROM etcdwatch.consumer_next_bytes("
							  : " FROM etcdwatch.consumer_next(");
	ew_bind_text(ew_argument(statement, "name"), request->consumer);
	ew_bind_unless_zero(ew_argument(statement, "after_revision"),
						request->after.revision);
}

void
ew_statement_events(Statement *statement, const EventRequest *request)
{
	ew_compose(statement,
			   "SELECT key, value, create_revision, revision, version, lease, more");
	if (request->with_prev)
		ew_compose(statement, ", prev_value");
	if (request->with_prev && request->selection->is_bytes)
		ew_compose(statement,
				   ", prev_create_revision, prev_mod_revision, prev_version, prev_lease");

	if (request->consumer != NULL)
		call_consumer(statement, request);
	else
		call_watch(statement, request);
	ew_bind_bytes(ew_argument(statement, "after_key"), request->after.key);
	ew_bind_flag(ew_argument(statement, "with_prev"), request->with_prev);
	ew_bind_interval(ew_argument(statement, "timeout"), request->wait_ms);
	ew_bind_number(ew_argument(statement, "max_events"), request->max_events);
	ew_bind_number(ew_argument(statement, "max_bytes"), PAGE_BYTES);
	ew_compose(statement, ")");
}

etcdwatch_kv
ew_read_event(const PGresult *batch, int row)
{
	etcdwatch_kv event = {
		.key = ew_read_bytes(batch, row, COLUMN_KEY),
		.value = ew_read_bytes(batch, row, COLUMN_VALUE),
		.create_revision = ew_read_number(batch, row, COLUMN_CREATE_REVISION),
		.mod_revision = ew_read_number(batch, row, COLUMN_REVISION),
		.version = ew_read_number(batch, row, COLUMN_VERSION),
		.lease = ew_read_number(batch, row, COLUMN_LEASE),
		.prev_value = ew_read_bytes(batch, row, COLUMN_PREV_VALUE),
	};

	if (event.prev_value.data != NULL)
	{
		event.prev_create_revision =
			ew_read_number(batch, row, COLUMN_PREV_CREATE_REVISION);
		event.prev_mod_revision = ew_read_number(batch, row, COLUMN_PREV_MOD_REVISION);
		event.prev_version = ew_read_number(batch, row, COLUMN_PREV_VERSION);
		event.prev_lease = ew_read_number(batch, row, COLUMN_PREV_LEASE);
	}
	return event;
}

bool
ew_read_more(const PGresult *batch, int row)
{
	return ew_read_flag(batch, row, COLUMN_MORE);
}

void
ew_statement_find_consumer(Statement *statement, const char *name,
						   const Selection *selection)
{
	statement->sql = "SELECT prefixes @> $2::text[] AND prefixes <@ $2::text[]"
					 " FROM etcdwatch.consumers WHERE name = $1";
	ew_bind_text(statement, name);
	ew_bind_packed(statement, &selection->prefixes);
}

void
ew_statement_withdraw(Statement *statement, const char *name)
{
	statement->sql = "SELECT etcdwatch.revision(), dropped" AFTER_DROP;
	ew_bind_text(statement, name);
}

void
ew_statement_enlist(Statement *statement, const char *name, const Selection *selection,
					int64_t after_revision)
{
	statement->sql = "SELECT etcdwatch.consumer_create($1, $2, $3), dropped" AFTER_DROP;
	ew_bind_text(statement, name);
	ew_bind_packed(statement, &selection->prefixes);
	ew_bind_number(statement, after_revision);
}

void
ew_statement_ack(Statement *statement, const char *name, int64_t revision)
{
	statement->sql = "SELECT etcdwatch.consumer_ack($1, $2)";
	ew_bind_text(statement, name);
	ew_bind_number(statement, revision);
}
