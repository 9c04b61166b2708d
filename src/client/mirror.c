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
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "conn.h"
#include "error.h"
#include "keyset.h"
#include "options.h"

/* The server ends a longer wait early. */
#define LONG_POLL_MS 5000

#define SQLSTATE_READ_ONLY "25006"
#define SQLSTATE_NO_PRIVILEGE "42501"

typedef enum Phase
{
	PHASE_CHOOSING, /* the revision to load at, or to follow from */
	PHASE_LOADING,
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
	etcdwatch_mirror_config config;
	bool configured;
	bool started;

	Phase phase;
	Position position;
	PGresult *position_reply; /* which position.key points into */
	int64_t cursor;
	KeySet reported;
	int first_failure; /* a callback's code, until the cursor moves again */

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
	ew_keys_free(&mirror->config.keys);
	ew_keyset_clear(&mirror->reported);
	PQclear(mirror->position_reply);
	free(mirror);
}

static void
start_over(etcdwatch_mirror *mirror, Phase phase)
{
	mirror->position = (Position){.revision = mirror->cursor};
	mirror->phase = phase;
}

etcdwatch_status
etcdwatch_mirror_configure(etcdwatch_mirror *mirror,
						   const etcdwatch_mirror_config *config)
{
	bool resumes = config->changes_only && config->after_revision != ETCDWATCH_NOW;

	if (mirror->started)
		return ew_error(&mirror->conn.error, ETCDWATCH_MISUSE,
						"a mirror cannot be configured once it has started");
	if (!config->changes_only && config->after_revision != 0)
		return ew_error(&mirror->conn.error, ETCDWATCH_MISUSE,
						"after_revision needs changes_only");

	ew_keys_free(&mirror->config.keys);
	mirror->config = *config;
	mirror->config.no_key_set |= config->changes_only;
	mirror->cursor = resumes ? config->after_revision : 0;
	start_over(mirror, resumes ? PHASE_WATCHING : PHASE_CHOOSING);
	mirror->configured = ew_keys_copy(&mirror->config.keys, &config->keys);
	return mirror->configured ? ETCDWATCH_OK : ew_error_no_memory(&mirror->conn.error);
}

static bool
is_resting(const etcdwatch_mirror *mirror)
{
	return mirror->phase == PHASE_WATCHING && mirror->wakeup == WAKEUP_LISTEN &&
		   !mirror->conn.notified && ew_now_ms(&mirror->conn.options) < mirror->watch_at;
}

/* LISTEN comes first on each connection, so that no change slips in before it. */
static etcdwatch_status
request(etcdwatch_mirror *mirror)
{
	Conn *conn = &mirror->conn;
	Statement statement = {0};
	int64_t wait_ms = 0;

	if (!ew_conn_is_idle(conn) || is_resting(mirror))
		return ETCDWATCH_OK;
	if (mirror->wakeup == WAKEUP_UNDECIDED)
		mirror->wakeup = conn->options.long_poll ? WAKEUP_LONG_POLL : WAKEUP_LISTEN_SENT;

	if (mirror->wakeup == WAKEUP_LISTEN_SENT)
		statement.sql = "LISTEN etcdwatch";
	else if (mirror->phase == PHASE_CHOOSING)
		ew_statement_revision(&statement);
	else if (mirror->phase == PHASE_LOADING)
		ew_statement_page(&statement,
						  &(etcdwatch_query){.keys = mirror->config.keys,
											 .revision = mirror->position.revision},
						  mirror->position.key, conn->options.page_rows);
	else
	{
		wait_ms = mirror->wakeup == WAKEUP_LONG_POLL ? LONG_POLL_MS : 0;
		ew_statement_watch(&statement, &mirror->config, &mirror->position, wait_ms,
						   conn->options.page_rows);
		conn->notified = false;
	}
	return ew_conn_send(conn, &statement, wait_ms + conn->options.timeout_ms);
}

/*
 * A send that fails is not reported yet: the reply in hand is still to be applied, and
 * the next request fails in the same way.
 */
static void
move_and_request(etcdwatch_mirror *mirror, int64_t revision, const char *key)
{
	mirror->position = (Position){revision, key};
	request(mirror);
}

static etcdwatch_status
judge_callback(etcdwatch_mirror *mirror, int code)
{
	if (code == 0)
		return ETCDWATCH_OK;
	if (mirror->first_failure == 0)
		mirror->first_failure = code;
	return ew_error_from_callback(&mirror->conn.error, mirror->first_failure);
}

static etcdwatch_status
announce(etcdwatch_mirror *mirror, etcdwatch_revision_fn hook, int64_t revision)
{
	return judge_callback(mirror, hook ? hook(mirror->config.arg, revision) : 0);
}

/* The only place where the cursor moves. */
static etcdwatch_status
complete(etcdwatch_mirror *mirror, etcdwatch_revision_fn hook, int64_t revision)
{
	etcdwatch_status status = announce(mirror, hook, revision);

	if (status == ETCDWATCH_OK)
	{
		mirror->cursor = revision;
		mirror->first_failure = 0;
	}
	return status;
}

/*
 * The key set errs on the side of holding a key: one whose put failed may have been
 * stored all the same, and one whose delete failed must be reported again.
 */
static etcdwatch_status
deliver(etcdwatch_mirror *mirror, const etcdwatch_entry *entry)
{
	const etcdwatch_mirror_config *config = &mirror->config;
	etcdwatch_entry_fn callback = entry->value ? config->on_put : config->on_delete;
	etcdwatch_status status;

	if (entry->value && !config->no_key_set &&
		!ew_keyset_add(&mirror->reported, entry->key))
		return ew_error_no_memory(&mirror->conn.error);
	status = judge_callback(mirror, callback ? callback(config->arg, entry) : 0);
	if (status == ETCDWATCH_OK && entry->value == NULL)
		ew_keyset_remove(&mirror->reported, entry->key);
	return status;
}

static etcdwatch_status
deliver_vanished(void *arg, const char *key)
{
	etcdwatch_mirror *mirror = arg;

	return deliver(mirror, &(etcdwatch_entry){.key = key,
											  .mod_revision = mirror->position.revision});
}

static etcdwatch_status
begin_load(etcdwatch_mirror *mirror, int64_t revision)
{
	etcdwatch_status status;

	/* A standby that lags must not take the application back in time. */
	if (revision < mirror->cursor)
		return ew_error(&mirror->conn.error, ETCDWATCH_FUTURE_REVISION,
						"the server is at revision %" PRId64
						", behind the mirror at %" PRId64,
						revision, mirror->cursor);

	if (mirror->config.changes_only)
		status = complete(mirror, mirror->config.on_progress, revision);
	else
		status = announce(mirror, mirror->config.before_load, revision);
	if (status != ETCDWATCH_OK)
		return status;
	mirror->phase = mirror->config.changes_only ? PHASE_WATCHING : PHASE_LOADING;
	mirror->position.revision = revision;
	mirror->reported.load++;
	return ETCDWATCH_OK;
}

static etcdwatch_status
finish_load(etcdwatch_mirror *mirror)
{
	etcdwatch_status status =
		ew_keyset_visit_vanished(&mirror->reported, deliver_vanished, mirror);

	if (status == ETCDWATCH_OK)
		status = complete(mirror, mirror->config.after_load, mirror->position.revision);
	if (status == ETCDWATCH_OK)
		start_over(mirror, PHASE_WATCHING);
	return status;
}

static etcdwatch_status
apply_page(etcdwatch_mirror *mirror, const PGresult *page)
{
	int rows = PQntuples(page);
	bool is_last = rows == 0 || mirror->config.keys.exact;
	etcdwatch_status status = ETCDWATCH_OK;

	if (!is_last)
		move_and_request(mirror, mirror->position.revision,
						 ew_read_entry(page, rows - 1).key);
	for (int row = 0; status == ETCDWATCH_OK && row < rows; row++)
	{
		etcdwatch_entry entry = ew_read_entry(page, row);

		status = deliver(mirror, &entry);
	}
	return status == ETCDWATCH_OK && is_last ? finish_load(mirror) : status;
}

/* Whether an event, or a progress row, lies beyond the position. */
static bool
is_news(const etcdwatch_entry *entry, const Position *position)
{
	if (entry->mod_revision != position->revision)
		return entry->mod_revision > position->revision;
	return position->key != NULL &&
		   (entry->key == NULL || strcmp(entry->key, position->key) > 0);
}

/* A revision is whole once a later one begins, or the progress row has no key. */
static etcdwatch_status
deliver_events(etcdwatch_mirror *mirror, const PGresult *batch, const Position *from)
{
	etcdwatch_revision_fn on_progress = mirror->config.on_progress;
	int64_t unfinished = from->key ? from->revision : 0;
	etcdwatch_status status = ETCDWATCH_OK;

	for (int row = 0; status == ETCDWATCH_OK && row < PQntuples(batch); row++)
	{
		etcdwatch_entry entry = ew_read_entry(batch, row);

		if (!is_news(&entry, from))
			continue;
		if (unfinished != 0 && unfinished != entry.mod_revision)
			status = complete(mirror, on_progress, unfinished);
		unfinished = entry.mod_revision;
		if (status != ETCDWATCH_OK)
			break;
		if (row < PQntuples(batch) - 1)
			status = deliver(mirror, &entry);
		else if (entry.key == NULL)
			status = complete(mirror, on_progress, entry.mod_revision);
	}
	return status;
}

static etcdwatch_status
apply_batch(etcdwatch_mirror *mirror, const PGresult *batch)
{
	const etcdwatch_options *options = &mirror->conn.options;
	int last = PQntuples(batch) - 1;
	etcdwatch_entry progress = ew_read_entry(batch, last);
	Position from = mirror->position;
	etcdwatch_status status = ETCDWATCH_OK;

	/* Even a quiet connection is used now and then, to learn whether it is alive. */
	mirror->watch_at = ew_now_ms(options);
	if (!ew_read_more(batch, last))
		mirror->watch_at += options->timeout_ms / 3;

	if (is_news(&progress, &from))
	{
		move_and_request(mirror, progress.mod_revision, progress.key);
		status = deliver_events(mirror, batch, &from);
	}
	if (status == ETCDWATCH_OK && mirror->first_failure == 0)
		mirror->conn.failures = 0;
	return status;
}

/* Takes over the reply. */
static etcdwatch_status
apply(etcdwatch_mirror *mirror, PGresult *reply)
{
	const char *old_key = mirror->position.key;
	etcdwatch_status status = ETCDWATCH_OK;

	if (mirror->wakeup == WAKEUP_LISTEN_SENT)
	{
		mirror->wakeup = WAKEUP_LISTEN;
		mirror->conn.notified = true; /* of whatever came before the LISTEN */
	}
	else if (mirror->phase == PHASE_CHOOSING)
		status = begin_load(mirror, ew_read_number(reply, 0, 0));
	else if (mirror->phase == PHASE_LOADING)
		status = apply_page(mirror, reply);
	else
		status = apply_batch(mirror, reply);

	if (status != ETCDWATCH_OK)
		start_over(mirror,
				   mirror->phase == PHASE_WATCHING ? PHASE_WATCHING : PHASE_CHOOSING);
	if (mirror->position.key == old_key)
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
 */
static etcdwatch_status
recover(etcdwatch_mirror *mirror)
{
	Conn *conn = &mirror->conn;
	bool is_denied = strcmp(conn->error.sqlstate, SQLSTATE_NO_PRIVILEGE) == 0;
	bool has_read = mirror->phase == PHASE_WATCHING || mirror->position.key != NULL;

	mirror->wakeup = WAKEUP_UNDECIDED;
	if (mirror->config.changes_only ||
		(conn->error.status != ETCDWATCH_COMPACTED && !is_denied))
		return ew_conn_recover(conn);
	start_over(mirror, PHASE_CHOOSING);
	if (is_denied && !has_read)
		return ew_conn_recover(conn);
	ew_conn_retry(conn);
	return ETCDWATCH_OK;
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
		status = apply(mirror, reply);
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
	return mirror->cursor;
}
