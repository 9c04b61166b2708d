/*
 * mirror.c
 *	  Follows a set of keys: load, watch, and load again when history is gone.
 *
 * The mirror has two places in history.  "position" is where the next request starts: it
 * can lie inside a load or a revision, and it survives a lost connection, so nothing is
 * repeated then.  "cursor" is the last revision that the callbacks accepted whole.  When
 * one of them fails, the position falls back to the cursor.
 *
 * The next request goes out before a reply is handed to the callbacks, so that the server
 * and the application work at the same time.
 *
 * A named consumer has a third place, on the server, which follows the cursor.  It is
 * dropped before each load and created after it, so one that exists has no load half
 * done.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "conn.h"
#include "delivery.h"
#include "error.h"
#include "events.h"
#include "options.h"

/* The server ends a longer wait early. */
#define LONG_POLL_MS 5000

#define SQLSTATE_READ_ONLY "25006"
#define SQLSTATE_NO_PRIVILEGE "42501"

typedef enum Phase
{
	PHASE_FINDING,	/* the consumer */
	PHASE_CHOOSING, /* the revision to load at, or to follow from */
	PHASE_LOADING,
	PHASE_ENLISTING, /* as a consumer, at the cursor */
	PHASE_WATCHING
} Phase;

/* How this connection learns of changes. */
typedef enum Wakeup
{
	WAKEUP_UNDECIDED,
	WAKEUP_LISTEN_SENT,
	WAKEUP_LISTEN,
	WAKEUP_LONG_POLL
} Wakeup;

struct etcdwatch_mirror
{
	Conn conn;
	Selection selection;
	Delivery delivery;
	int64_t start_revision;
	bool configured;
	bool started;

	Phase phase;
	Position position;
	PGresult *position_reply; /* which position.key points into */
	bool has_loaded;

	char *consumer;	  /* its name, or NULL */
	int64_t acked;	  /* what the server is known to have */
	int64_t ack_sent; /* or 0, if the statement under way is no ack */

	Wakeup wakeup;
	int64_t watch_at; /* under LISTEN, when to call watch if no notification comes */
};

etcdwatch_mirror *
etcdwatch_mirror_new(const etcdwatch_options *options)
{
	etcdwatch_mirror *mirror = calloc(1, sizeof(etcdwatch_mirror));

	if (mirror != NULL && !ew_conn_open(&mirror->conn, options, false))
	{
		etcdwatch_mirror_free(mirror);
		return NULL;
	}
	return mirror;
}

void
etcdwatch_mirror_free(etcdwatch_mirror *mirror)
{
	if (mirror == NULL)
		return;
	ew_conn_close(&mirror->conn);
	ew_selection_free(&mirror->selection);
	ew_keyset_clear(&mirror->delivery.reported);
	free(mirror->consumer);
	PQclear(mirror->position_reply);
	free(mirror);
}

static void
start_over(etcdwatch_mirror *mirror, Phase phase)
{
	mirror->position = (Position){.revision = mirror->delivery.cursor};
	mirror->phase = phase;
}

/* With a cursor that is known to be good. */
static void
start_following(etcdwatch_mirror *mirror)
{
	start_over(mirror, mirror->consumer != NULL ? PHASE_ENLISTING : PHASE_WATCHING);
}

/* For a mirror that has no place on the server to resume from. */
static void
start_afresh(etcdwatch_mirror *mirror)
{
	const etcdwatch_mirror_config *config = &mirror->delivery.config;

	if (config->changes_only && config->after_revision != ETCDWATCH_NOW)
	{
		mirror->delivery.cursor = config->after_revision;
		start_following(mirror);
	}
	else
		start_over(mirror, PHASE_CHOOSING);
}

static const char *
fault_in(const etcdwatch_mirror_config *config, const etcdwatch_mirror_extras *extras)
{
	const etcdwatch_keys *keys = &config->keys;
	bool has_keys = keys->prefix || keys->exact || keys->from_key || keys->to_key;

	if (!config->changes_only && config->after_revision != 0)
		return "after_revision needs changes_only";
	if (extras->start_revision < 0 ||
		(extras->start_revision > 0 &&
		 (!config->changes_only || config->after_revision != 0)))
		return "start_revision needs changes_only, and no after_revision";
	if (extras->span_count > 0 && has_keys)
		return "a mirror takes keys or spans, not both";
	if (extras->span_count == 0 && (extras->on_kv != NULL || extras->consumer != NULL))
		return "on_kv and consumer need spans";
	if (extras->on_kv != NULL && (config->on_put != NULL || config->on_delete != NULL))
		return "on_kv takes the place of on_put and on_delete";
	for (size_t i = 0; extras->consumer != NULL && i < extras->span_count; i++)
		if (extras->spans[i].kind != ETCDWATCH_SPAN_PREFIX)
			return "a consumer follows only prefixes";
	return NULL;
}

static etcdwatch_status
copy_settings(etcdwatch_mirror *mirror, const etcdwatch_keys *keys,
			  const etcdwatch_mirror_extras *extras)
{
	etcdwatch_error *error = &mirror->conn.error;

	ew_selection_free(&mirror->selection);
	free(mirror->consumer);
	mirror->consumer = NULL;
	if (extras->consumer != NULL && (mirror->consumer = strdup(extras->consumer)) == NULL)
		return ew_error_no_memory(error);
	if (extras->span_count == 0)
		return ew_select_keys(&mirror->selection, keys, error);
	return ew_select_spans(&mirror->selection, extras->spans, extras->span_count,
						   extras->on_kv != NULL, error);
}

etcdwatch_status
etcdwatch_mirror_configure(etcdwatch_mirror *mirror,
						   const etcdwatch_mirror_config *config)
{
	return etcdwatch_mirror_configure_with(mirror, config, &(etcdwatch_mirror_extras){0});
}

etcdwatch_status
etcdwatch_mirror_configure_with(etcdwatch_mirror *mirror,
								const etcdwatch_mirror_config *config,
								const etcdwatch_mirror_extras *extras)
{
	Delivery *delivery = &mirror->delivery;
	etcdwatch_error *error = &mirror->conn.error;
	const char *fault = mirror->started
							? "a mirror cannot be configured once it has started"
							: fault_in(config, extras);

	if (fault != NULL)
		return ew_error(error, ETCDWATCH_MISUSE, "%s", fault);
	mirror->configured = copy_settings(mirror, &config->keys, extras) == ETCDWATCH_OK;
	if (!mirror->configured)
		return error->status;

	*delivery = (Delivery){.config = *config, .on_kv = extras->on_kv, .error = error};
	delivery->config.keys = (etcdwatch_keys){0};
	delivery->config.no_key_set |= config->changes_only;
	mirror->start_revision = extras->start_revision;
	if (extras->start_revision > 0)
		delivery->config.after_revision = extras->start_revision - 1;

	mirror->conn.primary_only = mirror->consumer != NULL;
	if (mirror->consumer != NULL)
		start_over(mirror, PHASE_FINDING);
	else
		start_afresh(mirror);
	return ETCDWATCH_OK;
}

/*
 * Progress past other keys is not worth a write: with nothing pending, nothing is held.
 */
static bool
owes_ack(const etcdwatch_mirror *mirror)
{
	return mirror->consumer != NULL && mirror->phase == PHASE_WATCHING &&
		   mirror->delivery.changed_at > mirror->acked;
}

static bool
is_resting(const etcdwatch_mirror *mirror)
{
	return mirror->phase == PHASE_WATCHING && mirror->wakeup == WAKEUP_LISTEN &&
		   !mirror->conn.notified && !owes_ack(mirror) &&
		   ew_now_ms(&mirror->conn.options) < mirror->watch_at;
}

/* Returns how long the server may take to answer, beyond the usual. */
static int64_t
ask_for_events(etcdwatch_mirror *mirror, Statement *statement)
{
	EventRequest request = {
		.selection = &mirror->selection,
		.consumer = mirror->consumer,
		.after = mirror->position,
		.start_revision = mirror->start_revision,
		.with_prev = mirror->delivery.config.with_prev,
		.wait_ms = mirror->wakeup == WAKEUP_LONG_POLL ? LONG_POLL_MS : 0,
		.max_events = mirror->conn.options.page_rows,
	};

	ew_statement_events(statement, &request);
	mirror->conn.notified = false;
	return request.wait_ms;
}

/* LISTEN comes first on each connection, so that no change slips in before it. */
static etcdwatch_status
request(etcdwatch_mirror *mirror)
{
	Conn *conn = &mirror->conn;
	const Selection *selection = &mirror->selection;
	int64_t cursor = mirror->delivery.cursor;
	Statement statement = {0};
	Packer scratch = {0};
	int64_t wait_ms = 0;
	etcdwatch_status status;

	if (!ew_conn_is_idle(conn) || is_resting(mirror))
		return ETCDWATCH_OK;
	if (mirror->wakeup == WAKEUP_UNDECIDED)
		mirror->wakeup = conn->options.long_poll ? WAKEUP_LONG_POLL : WAKEUP_LISTEN_SENT;

	mirror->ack_sent = 0;
	if (mirror->wakeup == WAKEUP_LISTEN_SENT)
		statement.sql = "LISTEN etcdwatch";
	else if (mirror->phase == PHASE_FINDING)
		ew_statement_find_consumer(&statement, mirror->consumer, selection);
	else if (mirror->phase == PHASE_CHOOSING && mirror->consumer != NULL)
		ew_statement_withdraw(&statement, mirror->consumer);
	else if (mirror->phase == PHASE_CHOOSING)
		ew_statement_revision(&statement);
	else if (mirror->phase == PHASE_LOADING)
		ew_statement_page(&statement,
						  &(PageRequest){.selection = selection,
										 .after = mirror->position,
										 .max_rows = conn->options.page_rows},
						  &scratch);
	else if (mirror->phase == PHASE_ENLISTING)
		ew_statement_enlist(&statement, mirror->consumer, selection, cursor);
	else if (owes_ack(mirror))
	{
		mirror->ack_sent = cursor;
		ew_statement_ack(&statement, mirror->consumer, cursor);
	}
	else
		wait_ms = ask_for_events(mirror, &statement);
	status = ew_conn_send(conn, &statement, wait_ms + conn->options.timeout_ms);
	ew_pack_free(&scratch);
	return status;
}

static etcdwatch_status
resume_consumer(etcdwatch_mirror *mirror, const PGresult *found)
{
	if (PQntuples(found) == 0)
		start_afresh(mirror);
	else if (ew_read_flag(found, 0, 0))
		start_over(mirror, PHASE_WATCHING);
	else
		return ew_error(&mirror->conn.error, ETCDWATCH_REFUSED,
						"consumer \"%s\" exists with other prefixes", mirror->consumer);
	return ETCDWATCH_OK;
}

static etcdwatch_status
begin_load(etcdwatch_mirror *mirror, int64_t revision)
{
	Delivery *delivery = &mirror->delivery;

	/* A standby that lags must not take the application back in time. */
	if (revision < delivery->cursor)
		return ew_error(&mirror->conn.error, ETCDWATCH_FUTURE_REVISION,
						"the server is at revision %" PRId64
						", behind the mirror at %" PRId64,
						revision, delivery->cursor);

	if (ew_deliver_load_begin(delivery, revision) != ETCDWATCH_OK)
		return mirror->conn.error.status;
	if (delivery->config.changes_only)
		start_following(mirror);
	else
	{
		mirror->phase = PHASE_LOADING;
		mirror->position.revision = revision;
	}
	return ETCDWATCH_OK;
}

/*
 * A send that fails is not reported yet, here or for events: the reply in hand is still
 * to be applied, and the next request fails in the same way.
 */
static etcdwatch_status
apply_page(etcdwatch_mirror *mirror, const PGresult *reply)
{
	Page page;
	etcdwatch_status status = ew_page_open(&page, reply, &mirror->selection,
										   &mirror->position, &mirror->conn.error);

	if (status != ETCDWATCH_OK)
		return status;
	if (!page.is_last)
	{
		mirror->position = page.end;
		request(mirror);
	}
	status = ew_deliver_page(&mirror->delivery, &page);
	if (status != ETCDWATCH_OK)
		start_over(mirror, PHASE_CHOOSING);
	else if (page.is_last)
	{
		mirror->has_loaded = true;
		start_following(mirror);
	}
	return status;
}

/* A consumer asks for nothing ahead: its ack would have to wait behind a long poll. */
static etcdwatch_status
apply_batch(etcdwatch_mirror *mirror, const PGresult *batch)
{
	const etcdwatch_options *options = &mirror->conn.options;
	int last = PQntuples(batch) - 1;
	etcdwatch_kv progress = ew_read_event(batch, last);
	Position from = mirror->position;
	etcdwatch_status status = ETCDWATCH_OK;

	/* Even a quiet connection is used now and then, to learn whether it is alive. */
	mirror->watch_at = ew_now_ms(options);
	if (!ew_read_more(batch, last))
		mirror->watch_at += options->timeout_ms / 3;

	if (ew_is_news(&progress, &from))
	{
		mirror->position =
			(Position){.revision = progress.mod_revision, .key = progress.key};
		if (mirror->consumer == NULL)
			request(mirror);
		status = ew_deliver_events(&mirror->delivery, batch, &from);
	}
	if (status == ETCDWATCH_OK && mirror->delivery.first_failure == 0)
		mirror->conn.failures = 0;
	if (status != ETCDWATCH_OK)
		start_over(mirror, PHASE_WATCHING);
	return status;
}

/*
 * An application that gives up at a failure must not meet the same earlier changes at
 * each start.  The server acts on the ack even though nobody waits for its answer.
 */
static void
ack_before_failing(etcdwatch_mirror *mirror)
{
	etcdwatch_error failure = mirror->conn.error;

	if (owes_ack(mirror))
		request(mirror);
	mirror->conn.error = failure;
}

static etcdwatch_status
apply(etcdwatch_mirror *mirror, const PGresult *reply)
{
	etcdwatch_status status = ETCDWATCH_OK;

	if (mirror->wakeup == WAKEUP_LISTEN_SENT)
	{
		mirror->wakeup = WAKEUP_LISTEN;
		mirror->conn.notified = true; /* of whatever came before the LISTEN */
	}
	else if (mirror->phase == PHASE_FINDING)
		status = resume_consumer(mirror, reply);
	else if (mirror->phase == PHASE_CHOOSING)
		status = begin_load(mirror, ew_read_number(reply, 0, 0));
	else if (mirror->phase == PHASE_LOADING)
		status = apply_page(mirror, reply);
	else if (mirror->phase == PHASE_ENLISTING)
	{
		mirror->acked = mirror->delivery.cursor;
		start_over(mirror, PHASE_WATCHING);
	}
	else if (mirror->ack_sent != 0)
		mirror->acked = mirror->ack_sent;
	else if ((status = apply_batch(mirror, reply)) != ETCDWATCH_OK)
		ack_before_failing(mirror);
	return status;
}

static etcdwatch_status
take_reply(etcdwatch_mirror *mirror, PGresult *reply)
{
	const char *old_key = mirror->position.key.data;
	etcdwatch_status status = apply(mirror, reply);

	if (mirror->position.key.data == old_key)
		PQclear(reply);
	else
	{
		PQclear(mirror->position_reply);
		mirror->position_reply = reply;
	}
	return status;
}

/*
 * A refusal may concern only history, such as that of a table which had the prefix
 * before.  The first page of a new load tells.
 *
 * Between untrack and track the load is refused too.  But then the mirror has seen all
 * its keys deleted, so its copy is true, and it can wait for the table to come back.
 */
static bool
needs_load(const etcdwatch_mirror *mirror)
{
	const etcdwatch_error *error = &mirror->conn.error;
	bool is_denied = strcmp(error->sqlstate, SQLSTATE_NO_PRIVILEGE) == 0;
	bool has_read = mirror->phase == PHASE_WATCHING || mirror->position.key.data != NULL;
	bool is_empty = mirror->has_loaded && mirror->delivery.keys_at_cursor == 0;

	if (mirror->delivery.config.changes_only)
		return false;
	return error->status == ETCDWATCH_COMPACTED ||
		   (is_denied && mirror->consumer == NULL && (has_read || is_empty));
}

static etcdwatch_status
recover(etcdwatch_mirror *mirror)
{
	Conn *conn = &mirror->conn;

	mirror->wakeup = WAKEUP_UNDECIDED;
	if (needs_load(mirror))
	{
		start_over(mirror, PHASE_CHOOSING);
		ew_conn_retry(conn);
		return ETCDWATCH_OK;
	}

	/* Rights that come later may not reach back to the revision of this load. */
	if (mirror->phase == PHASE_LOADING && !ew_error_may_pass(&conn->error))
		start_over(mirror, PHASE_CHOOSING);
	return ew_conn_recover(conn);
}

etcdwatch_status
etcdwatch_mirror_step(etcdwatch_mirror *mirror)
{
	Conn *conn = &mirror->conn;
	etcdwatch_status status;
	PGresult *reply;

	if (!mirror->configured)
		return ew_error(&conn->error, ETCDWATCH_MISUSE, "the mirror is not configured");
	mirror->started = true;
	if (!ew_poller_proceed(&conn->poller))
		return ETCDWATCH_STOPPED;

	status = ew_conn_advance(conn, &reply);
	if (reply != NULL)
		status = take_reply(mirror, reply);
	else if (status != ETCDWATCH_OK && mirror->wakeup == WAKEUP_LISTEN_SENT &&
			 strcmp(conn->error.sqlstate, SQLSTATE_READ_ONLY) == 0)
	{
		/* A standby has no LISTEN. */
		mirror->wakeup = WAKEUP_LONG_POLL;
		status = ETCDWATCH_OK;
	}
	if (status == ETCDWATCH_OK)
		status = request(mirror);
	if (status != ETCDWATCH_OK)
		status = recover(mirror);
	ew_conn_schedule(conn, ew_conn_is_idle(conn) ? mirror->watch_at : NEVER);
	return status;
}

etcdwatch_status
etcdwatch_mirror_run(etcdwatch_mirror *mirror)
{
	etcdwatch_status status;

	while ((status = etcdwatch_mirror_step(mirror)) == ETCDWATCH_OK)
		ew_await_readable(etcdwatch_mirror_fd(mirror));
	return status;
}

int
etcdwatch_mirror_fd(const etcdwatch_mirror *mirror)
{
	return mirror->conn.poller.fd;
}

void
etcdwatch_mirror_stop(etcdwatch_mirror *mirror)
{
	ew_poller_stop(&mirror->conn.poller);
}

const etcdwatch_error *
etcdwatch_mirror_error(const etcdwatch_mirror *mirror)
{
	return &mirror->conn.error;
}

int64_t
etcdwatch_mirror_revision(const etcdwatch_mirror *mirror)
{
	return mirror->delivery.cursor;
}
