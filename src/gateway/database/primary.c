/*
 * primary.c
 *	  Finds the primary, and notices when it is gone.
 *
 * One session, the sentinel, searches the hosts and then asks for the revision each
 * second. When it fails or falls silent, all sessions are closed.  So no answer from
 * one run of a server can arrive after an answer from the next.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "database/primary.h"
#include "dial.h"
#include "log.h"

#define HEARTBEAT_MS 1000
#define SILENCE_MS 10000
#define FIRST_RETRY_MS 50
#define LAST_RETRY_MS 500

/* Ids stay below 2^53, for clients that hold them in a double. */
#define ID_MASK ((UINT64_C(1) << 52) - 1)

/* This fails on a standby, which has no WAL position to insert at. */
static const char examine[] =
	"SELECT current_setting('server_encoding') = 'UTF8',"
	" to_regnamespace('etcdwatch') IS NOT NULL,"
	" EXISTS (SELECT FROM pg_proc WHERE proname = 'batch_bytes'),"
	" system_identifier # (SELECT oid::int8 << 20 FROM pg_database"
	"  WHERE datname = current_database()),"
	" ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int8,"
	" set_config('statement_timeout', '3s', false) "
	"FROM pg_control_system()";

static const char heartbeat[] = "SELECT etcdwatch.revision()";

static struct
{
	etcdwatch_options options;
	char *reordered; /* the connection string, once its hosts have been rotated */
	void (*changed)(void);
	Dial *dial;
	struct event *dialed;
	Backend sentinel;
	int64_t retry_at;
	int64_t retry_ms;
	uint64_t cluster_id; /* of the server under examination, as is the next */
	int64_t timeline;
	int64_t admitted_timeline;
	char problem[512];
} primary;

void
primary_note_revision(int64_t revision)
{
	if (revision > database_figures.revision)
		database_figures.revision = revision;
}

static void
give_up(const char *reason)
{
	bool was_serving = database_figures.problem == NULL;
	int length = (int) strcspn(reason, "\n");
	char problem[sizeof(primary.problem)];

	snprintf(problem, sizeof(problem), "%.*s", length, reason);
	if (was_serving || strcmp(problem, primary.problem) != 0)
		log_warning("not ready: %s", problem);
	memcpy(primary.problem, problem, sizeof(problem));
	database_figures.problem = primary.problem;
	backend_close(&primary.sentinel);

	primary.retry_at = now_ms() + primary.retry_ms;
	if (primary.retry_ms < LAST_RETRY_MS)
		primary.retry_ms *= 2;
	if (was_serving)
	{
		database_figures.lost_at = now_ms();
		primary.changed();
	}
}

static void
write_escaped(FILE *out, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		fprintf(out, text[i] == '\'' || text[i] == '\\' ? "\\%c" : "%c", text[i]);
}

/*
 * Moves the first host to the end, since libpq would stop at the same server each time.
 */
static void
rotate_hosts(void)
{
	PQconninfoOption *options = allocated(PQconninfo(primary.sentinel.pg));
	size_t size;
	FILE *out;

	free(primary.reordered);
	out = allocated(open_memstream(&primary.reordered, &size));
	for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
	{
		const char *comma = option->val != NULL ? strchr(option->val, ',') : NULL;
		bool rotates = comma != NULL && (strncmp(option->keyword, "host", 4) == 0 ||
										 strcmp(option->keyword, "port") == 0);

		if (option->val == NULL)
			continue;
		fprintf(out, "%s='", option->keyword);
		if (rotates)
		{
			write_escaped(out, comma + 1, strlen(comma + 1));
			fputc(',', out);
		}
		write_escaped(out, option->val,
					  rotates ? (size_t) (comma - option->val) : strlen(option->val));
		fputs("' ", out);
	}
	fclose(out);
	PQconninfoFree(options);
	primary.options.conninfo = allocated(primary.reordered);
}

static void
reject(const char *reason)
{
	rotate_hosts();
	give_up(reason);
}

static void
judge_examination(const PGresult *result)
{
	primary.cluster_id = ((uint64_t) column_int64(result, 0, 3) & ID_MASK) | 1;
	primary.timeline = column_int64(result, 0, 4);

	if (!column_bool(result, 0, 0))
		reject("the gateway needs a database with the encoding UTF8");
	else if (!column_bool(result, 0, 1))
		reject(
			"the extension is missing: run CREATE EXTENSION etcdwatch in the database");
	else if (!column_bool(result, 0, 2))
		reject("the extension is too old: run ALTER EXTENSION etcdwatch UPDATE");
	else if (primary.cluster_id == database_figures.cluster_id &&
			 primary.timeline < primary.admitted_timeline)
		reject(
			"the server is a former primary, on an earlier timeline than its successor; "
			"restart the gateway to serve from it");
	else
		backend_run(&primary.sentinel, heartbeat);
}

static void
admit(int64_t revision)
{
	const PGconn *pg = primary.sentinel.pg;

	if (revision < database_figures.revision)
	{
		reject(
			"the server's revision is below one that clients have seen; check its clock");
		return;
	}
	log_info("serving database \"%s\" on %s, port %s, at revision %" PRId64, PQdb(pg),
			 PQhost(pg), PQport(pg), revision);
	primary.admitted_timeline = primary.timeline;
	primary.retry_ms = FIRST_RETRY_MS;
	database_figures.cluster_id = primary.cluster_id;
	database_figures.revision = revision;
	database_figures.problem = NULL;
	database_figures.admissions++;
	primary.changed();
}

static void
on_opened(void *owner)
{
	backend_run(owner, examine);
}

static void
on_answered(void *owner, const PGresult *result)
{
	Backend *sentinel = owner;
	const char *sqlstate = result_sqlstate(result);

	/* A stalled commit can hold the revision up, but leases must still be renewed. */
	if (strcmp(sqlstate, "57014") == 0 || strcmp(sqlstate, "55P03") == 0)
		backend_run(sentinel, sentinel->sql);
	else if (*sqlstate != '\0')
		reject(result_message(result));
	else if (sentinel->sql == examine)
		judge_examination(result);
	else if (database_figures.problem != NULL)
		admit(column_int64(result, 0, 0));
	else
		primary_note_revision(column_int64(result, 0, 0));
}

static void
on_lost(void *owner, const char *reason, bool is_refusal)
{
	give_up(reason);
}

static void
end_dial(void)
{
	event_free(primary.dialed);
	ew_dial_free(primary.dial);
	primary.dial = NULL;
}

static void
on_dialed(evutil_socket_t socket, short what, void *argument)
{
	etcdwatch_error error;
	PGconn *pg = ew_dial_take(primary.dial, &primary.options, &error);

	end_dial();
	if (pg == NULL)
		give_up(error.message);
	else
		backend_adopt(&primary.sentinel, pg);
}

static void
begin_dial(void)
{
	primary.dial = ew_dial_start(&primary.options, true);
	if (primary.dial == NULL)
	{
		give_up("could not start a thread to connect");
		return;
	}
	primary.dialed = allocated(
		event_new(database_loop, ew_dial_fd(primary.dial), EV_READ, on_dialed, NULL));
	event_add(primary.dialed, NULL);
}

bool
primary_confirm(const Backend *backend)
{
	if (backend->server_started == primary.sentinel.server_started)
		return true;
	give_up("the primary's address now leads to another server");
	return false;
}

void
primary_tick(int64_t now)
{
	Backend *sentinel = &primary.sentinel;

	backend_tick(sentinel, now);
	if (sentinel->state == BACKEND_RUNNING && now - sentinel->since > SILENCE_MS)
		give_up("the server has stopped answering");
	else if (sentinel->state == BACKEND_IDLE && now - sentinel->since >= HEARTBEAT_MS)
		backend_run(sentinel, heartbeat);
	else if (sentinel->state == BACKEND_CLOSED && primary.dial == NULL &&
			 now >= primary.retry_at)
		begin_dial();
}

void
primary_start(const etcdwatch_options *options, void (*changed)(void))
{
	static const BackendHooks hooks = {on_opened, on_answered, on_lost};

	primary.options = *options;
	primary.changed = changed;
	primary.retry_ms = FIRST_RETRY_MS;
	primary.sentinel = (Backend){.hooks = &hooks, .owner = &primary.sentinel};
	database_figures.problem = "connecting to the database";
	database_figures.lost_at = now_ms();
	begin_dial();
}

void
primary_free(void)
{
	if (primary.dial != NULL)
		end_dial();
	backend_close(&primary.sentinel);
	backend_forget_server();
	free(primary.reordered);
	memset(&primary, 0, sizeof(primary));
}
