/*
 * backend.c
 *	  One session with PostgreSQL, which runs one prepared statement at a time.
 *
 * Only primary.c searches the hosts of the connection string.  Every other session goes
 * to the address that it found, so the gateway never talks to two servers, and never
 * waits for a name to be looked up.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "database/backend.h"
#include "log.h"

#define MAX_ARGUMENTS 8
#define MAX_OPTIONS 128
#define OPENING_TIMEOUT_MS 10000

/*
 * Undoes whatever settings of the role or the database would get in the way.  The role is
 * looked up by its whole name, since SET ROLE cuts a long one short and gives "none" a
 * meaning.  With lock_timeout, a write that waits gives its session up now and then.
 * work_mem holds any batch's result, since a temporary file could fail after the commit.
 */
static const char set_up[] =
	"SELECT (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::int8,"
	" (SELECT oid::int8 FROM pg_roles"
	"  WHERE rolname::text = coalesce($1::text, session_user::text)),"
	" pg_backend_pid()::int8," /* a pooler gives libpq a made-up one */
	" count(set_config(name, setting, false)) "
	"FROM (VALUES ('role', coalesce($1::text, current_setting('role'))),"
	" ('search_path', 'pg_catalog, pg_temp'),"
	" ('default_transaction_isolation', 'read committed'),"
	" ('default_transaction_read_only',"
	"  ($2::bool OR current_setting('default_transaction_read_only')::bool)::text),"
	" ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'local')),"
	" ('statement_timeout', '0'), ('idle_session_timeout', '0'), ('lock_timeout', '2s'),"
	" ('work_mem', '512MB'),"
	" ('plan_cache_mode', 'force_generic_plan'), ('jit', 'off')) AS s (name, setting)";

struct event_base *database_loop;
DatabaseState database_figures;

/* The options of the adopted connection, and where they led. */
static struct
{
	PQconninfoOption *options;
	char *host;
	char *address;
	char *port;
} server;

static void on_ready(evutil_socket_t socket, short what, void *argument);

const char *
result_sqlstate(const PGresult *result)
{
	const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);

	if (PQresultStatus(result) != PGRES_FATAL_ERROR)
		return "";
	return sqlstate != NULL ? sqlstate : "XX000";
}

const char *
result_message(const PGresult *result)
{
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

	return message != NULL ? message : PQresultErrorMessage(result);
}

static void
enter(Backend *backend, BackendState state)
{
	backend->state = state;
	backend->since = now_ms();
}

static void
forget_socket(Backend *backend)
{
	if (backend->readable == NULL)
		return;
	event_free(backend->readable);
	event_free(backend->writable);
	backend->readable = backend->writable = NULL;
}

static void
follow_socket(Backend *backend)
{
	int socket = PQsocket(backend->pg);

	backend->readable = allocated(
		event_new(database_loop, socket, EV_READ | EV_PERSIST, on_ready, backend));
	backend->writable =
		allocated(event_new(database_loop, socket, EV_WRITE, on_ready, backend));
}

void
backend_close(Backend *backend)
{
	if (backend->state != BACKEND_CLOSED)
		database_figures.connections--;
	forget_socket(backend);
	PQclear(backend->result);
	PQfinish(backend->pg);
	ew_pack_free(&backend->arguments);
	*backend = (Backend){.hooks = backend->hooks,
						 .owner = backend->owner,
						 .is_read_only = backend->is_read_only};
}

static void
lose(Backend *backend, const char *reason, bool is_refusal)
{
	char line[512];

	snprintf(line, sizeof(line), "%.*s", (int) strcspn(reason, "\n"), reason);
	backend_close(backend);
	backend->hooks->lost(backend->owner, line, is_refusal);
}

/* Hooks must not run inside their owner's call, so the loop reports the loss. */
static void
lose_soon(Backend *backend)
{
	backend->is_broken = true;
	event_active(backend->readable, EV_READ, 0);
}

static void
flush(Backend *backend)
{
	int pending = PQflush(backend->pg);

	if (pending < 0)
		lose_soon(backend);
	else if (pending > 0)
		event_add(backend->writable, NULL);
}

static bool
send_prepared(Backend *backend, const char *name)
{
	const char *values[MAX_ARGUMENTS];
	int lengths[MAX_ARGUMENTS];
	int formats[MAX_ARGUMENTS];
	int count = 0;
	bool is_sent;

	for (size_t offset = 0; offset < backend->arguments.length; count++)
	{
		PackedBytes argument = argument_next(backend->arguments.data, &offset);

		values[count] = argument.data;
		lengths[count] = (int) argument.length;
		formats[count] = 1;
	}
	is_sent = PQsendQueryPrepared(backend->pg, name, count, values, lengths, formats, 1);
	arguments_clear(&backend->arguments);
	return is_sent;
}

/* The statement's place among the prepared ones, or the first free place. */
static int
find_prepared(const Backend *backend)
{
	int i = 0;

	while (backend->prepared[i] != NULL && backend->prepared[i] != backend->sql)
		i++;
	return i;
}

static void
send_statement(Backend *backend)
{
	int place = find_prepared(backend);
	char name[] = {(char) ('A' + place), '\0'};

	backend->is_preparing = backend->prepared[place] == NULL;
	if (backend->is_preparing ? PQsendPrepare(backend->pg, name, backend->sql, 0, NULL)
							  : send_prepared(backend, name))
		flush(backend);
	else
		lose_soon(backend);
}

void
backend_run(Backend *backend, const char *sql)
{
	enter(backend, BACKEND_RUNNING);
	backend->sql = sql;
	send_statement(backend);
}

static void
log_notice(void *argument, const PGresult *notice)
{
	log_debug("PostgreSQL says: %s", result_message(notice));
}

/* The arguments are in place. */
static void
begin_setting_up(Backend *backend)
{
	PQsetnonblocking(backend->pg, true);
	PQsetNoticeReceiver(backend->pg, log_notice, NULL);
	event_add(backend->readable, NULL);
	enter(backend, BACKEND_SETTING_UP);
	backend->sql = set_up;
	send_statement(backend);
}

static void
finish_setting_up(Backend *backend, const PGresult *result)
{
	const char *sqlstate = result_sqlstate(result);

	if (*sqlstate != '\0')
		lose(backend, result_message(result),
			 strncmp(sqlstate, "22", 2) == 0 || strncmp(sqlstate, "42", 2) == 0);
	else if (PQgetisnull(result, 0, 1))
		lose(backend, "there is no such role", true);
	else
	{
		backend->server_started = column_int64(result, 0, 0);
		backend->role_oid = column_int64(result, 0, 1);
		backend->pid = (int) column_int64(result, 0, 2);
		enter(backend, BACKEND_IDLE);
		backend->hooks->opened(backend->owner);
	}
}

static void
finish_statement(Backend *backend)
{
	PGresult *result = backend->result;

	backend->result = NULL;
	if (backend->is_preparing && PQresultStatus(result) == PGRES_COMMAND_OK)
	{
		backend->prepared[find_prepared(backend)] = backend->sql;
		send_statement(backend);
	}
	else if (backend->state == BACKEND_SETTING_UP)
		finish_setting_up(backend, result);
	else
	{
		arguments_clear(&backend->arguments);
		enter(backend, BACKEND_IDLE);
		backend->hooks->answered(backend->owner, result);
	}
	PQclear(result);
}

/* An error that ends the session, or is libpq's own, says nothing about the commit. */
static bool
ends_session(const PGresult *result)
{
	const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);

	return PQresultStatus(result) == PGRES_FATAL_ERROR &&
		   (severity == NULL || strcmp(severity, "ERROR") != 0);
}

static void
read_results(Backend *backend)
{
	if (!PQconsumeInput(backend->pg))
	{
		lose(backend, PQerrorMessage(backend->pg), false);
		return;
	}
	while (!PQisBusy(backend->pg) && backend->state != BACKEND_IDLE)
	{
		PGresult *result = PQgetResult(backend->pg);

		if (result == NULL)
		{
			finish_statement(backend);
			return;
		}
		PQclear(backend->result);
		backend->result = result;
		if (ends_session(result))
		{
			lose(backend, result_message(result), false);
			return;
		}
	}
}

/*
 * libpq gives the SQLSTATE of a failed attempt only within a verbose message.  Class 28
 * is a failed login, and 42501 a missing right to connect.
 */
static bool
login_was_refused(const Backend *backend)
{
	const char *sqlstate = strstr(PQerrorMessage(backend->pg), ":  ");

	return backend->needs_password && sqlstate != NULL &&
		   (strncmp(sqlstate, ":  28", 5) == 0 || strncmp(sqlstate, ":  42501", 8) == 0);
}

static void
continue_dialing(Backend *backend)
{
	PostgresPollingStatusType status;

	/* Each step may replace the socket. */
	forget_socket(backend);
	status = PQconnectPoll(backend->pg);
	follow_socket(backend);

	if (status == PGRES_POLLING_READING)
		event_add(backend->readable, NULL);
	else if (status == PGRES_POLLING_WRITING)
		event_add(backend->writable, NULL);
	else if (status != PGRES_POLLING_OK)
		lose(backend, PQerrorMessage(backend->pg), login_was_refused(backend));
	else if (backend->needs_password && !PQconnectionUsedPassword(backend->pg))
		lose(backend, "pg_hba.conf lets the role in without checking its password", true);
	else
		begin_setting_up(backend);
}

static void
on_ready(evutil_socket_t socket, short what, void *argument)
{
	Backend *backend = argument;

	if (backend->is_broken)
		lose(backend, PQerrorMessage(backend->pg), false);
	else if (backend->state == BACKEND_DIALING)
		continue_dialing(backend);
	else if (what & EV_WRITE)
		flush(backend);
	else
		read_results(backend);
}

static void
begin(Backend *backend, PGconn *pg, const char *role)
{
	backend->pg = allocated(pg);
	database_figures.connections++;
	follow_socket(backend);
	argument_bytes(&backend->arguments, (PackedBytes){role, role ? strlen(role) : 0});
	argument_bool(&backend->arguments, backend->is_read_only);
}

void
backend_forget_server(void)
{
	PQconninfoFree(server.options);
	free(server.host);
	free(server.address);
	free(server.port);
	memset(&server, 0, sizeof(server));
}

void
backend_adopt(Backend *backend, PGconn *pg)
{
	backend_forget_server();
	server.options = allocated(PQconninfo(pg));
	server.host = allocated(strdup(PQhost(pg)));
	server.address = allocated(strdup(PQhostaddr(pg)));
	server.port = allocated(strdup(PQport(pg)));
	begin(backend, pg, NULL);
	begin_setting_up(backend);
}

static const char *
option_value(const PQconninfoOption *option, const Identity *identity)
{
	if (strcmp(option->keyword, "host") == 0)
		return server.host;
	if (strcmp(option->keyword, "hostaddr") == 0)
		return server.address;
	if (strcmp(option->keyword, "port") == 0)
		return server.port;
	if (identity->password != NULL && strcmp(option->keyword, "user") == 0)
		return identity->name;
	if (identity->password != NULL && strcmp(option->keyword, "password") == 0)
		return identity->password;
	return option->val;
}

void
backend_open(Backend *backend, const Identity *identity)
{
	const char *keywords[MAX_OPTIONS + 1] = {0};
	const char *values[MAX_OPTIONS + 1] = {0};

	for (int i = 0; i < MAX_OPTIONS && server.options[i].keyword != NULL; i++)
	{
		keywords[i] = server.options[i].keyword;
		values[i] = option_value(&server.options[i], identity);
	}
	begin(backend, PQconnectStartParams(keywords, values, false), identity->name);
	backend->needs_password = identity->password != NULL;
	PQsetErrorVerbosity(backend->pg, PQERRORS_VERBOSE);
	enter(backend, BACKEND_DIALING);
	if (PQstatus(backend->pg) == CONNECTION_BAD)
		lose_soon(backend);
	else
		event_add(backend->writable, NULL);
}

void
backend_tick(Backend *backend, int64_t now)
{
	if ((backend->state == BACKEND_DIALING || backend->state == BACKEND_SETTING_UP) &&
		now - backend->since > OPENING_TIMEOUT_MS)
		lose(backend, "the server did not finish opening a session", false);
}
