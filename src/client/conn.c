/*
 * conn.c
 *	  A connection that never blocks, notices silence, and comes back after a back-off.
 */
#include <inttypes.h>
#include <sys/param.h>
#include <sys/random.h>

#include "conn.h"
#include "error.h"
#include "options.h"

#define MAX_DOUBLINGS 30

bool
ew_conn_open(Conn *conn, const etcdwatch_options *options, bool primary_only)
{
	*conn = (Conn){
		.primary_only = primary_only,
		.retry_at = INT64_MIN,
		.retry_limit_ms = NEVER,
		.socket = -1,
	};
	return ew_poller_open(&conn->poller) && ew_options_copy(&conn->options, options);
}

void
ew_conn_close(Conn *conn)
{
	ew_conn_disconnect(conn);
	ew_poller_close(&conn->poller);
	ew_options_free(&conn->options);
}

static void
end_dial(Conn *conn)
{
	ew_poller_forget(&conn->poller, ew_dial_fd(conn->dial));
	ew_dial_free(conn->dial);
	conn->dial = NULL;
}

void
ew_conn_disconnect(Conn *conn)
{
	if (conn->dial != NULL)
		end_dial(conn);
	if (conn->socket >= 0)
		ew_poller_forget(&conn->poller, conn->socket);
	PQclear(conn->reply);
	PQfinish(conn->pg);
	conn->reply = NULL;
	conn->pg = NULL;
	conn->socket = -1;
	conn->busy = conn->flushing = false;
}

static etcdwatch_status
advance_dial(Conn *conn)
{
	if (conn->dial == NULL)
	{
		if (ew_now_ms(&conn->options) < conn->retry_at)
			return ETCDWATCH_OK;
		conn->dial = ew_dial_start(&conn->options, conn->primary_only);
		if (conn->dial == NULL ||
			!ew_poller_watch(&conn->poller, ew_dial_fd(conn->dial), false))
			return ew_error_from_errno(&conn->error, "start connecting");
	}
	if (!ew_is_readable(ew_dial_fd(conn->dial)))
		return ETCDWATCH_OK;

	conn->pg = ew_dial_take(conn->dial, &conn->options, &conn->error);
	end_dial(conn);
	if (conn->pg == NULL)
		return conn->error.status;
	if (PQsetnonblocking(conn->pg, true) != 0)
		return ew_error_from_conn(&conn->error, conn->pg);
	conn->socket = PQsocket(conn->pg);
	if (!ew_poller_watch(&conn->poller, conn->socket, false))
		return ew_error_from_errno(&conn->error, "watch the socket");
	return ETCDWATCH_OK;
}

static etcdwatch_status
flush(Conn *conn)
{
	int unsent = PQflush(conn->pg);

	if (unsent < 0)
		return ew_error_from_conn(&conn->error, conn->pg);
	if (conn->flushing != (unsent > 0))
	{
		conn->flushing = unsent > 0;
		if (!ew_poller_watch(&conn->poller, conn->socket, conn->flushing))
			return ew_error_from_errno(&conn->error, "watch the socket");
	}
	return ETCDWATCH_OK;
}

/* Takes what libpq has read.  A statement ends when the server is ready for the next. */
static void
collect(Conn *conn)
{
	PGnotify *notification;

	while (conn->busy && !PQisBusy(conn->pg))
	{
		PGresult *result = PQgetResult(conn->pg);

		if (result == NULL)
			conn->busy = false;
		else if (conn->reply == NULL)
			conn->reply = result;
		else
		{
			/* Its rows came, and then the commit failed. */
			PQclear(conn->reply);
			conn->reply = result;
		}
	}
	while ((notification = PQnotifies(conn->pg)) != NULL)
	{
		conn->notified = true;
		PQfreemem(notification);
	}
}

static etcdwatch_status
receive(Conn *conn)
{
	while (ew_is_readable(conn->socket))
	{
		conn->heard_at = ew_now_ms(&conn->options);
		if (!PQconsumeInput(conn->pg))
			return ew_error_from_conn(&conn->error, conn->pg);
		collect(conn);
		if (PQstatus(conn->pg) != CONNECTION_OK)
			return ew_error_from_conn(&conn->error, conn->pg);
		if (!conn->busy)
			break;
	}
	return ETCDWATCH_OK;
}

static int64_t
give_up_at(const Conn *conn)
{
	return conn->busy && conn->patience_ms != NEVER ? conn->heard_at + conn->patience_ms
													: NEVER;
}

etcdwatch_status
ew_conn_advance(Conn *conn, PGresult **reply)
{
	etcdwatch_status status;

	*reply = NULL;
	if (conn->pg == NULL)
		return advance_dial(conn);
	if ((status = receive(conn)) != ETCDWATCH_OK ||
		(conn->flushing && (status = flush(conn)) != ETCDWATCH_OK))
		return status;
	if (ew_now_ms(&conn->options) >= give_up_at(conn))
		return ew_error(&conn->error, ETCDWATCH_UNAVAILABLE,
						"no answer from the server in %" PRId64 " ms", conn->patience_ms);
	if (conn->busy || conn->reply == NULL)
		return ETCDWATCH_OK;

	status = ew_error_from_result(&conn->error, conn->pg, conn->reply);
	if (status == ETCDWATCH_OK)
		*reply = conn->reply;
	else
		PQclear(conn->reply);
	conn->reply = NULL;

	/* LISTEN, which has no columns, succeeds where the extension does not work. */
	if (PQnfields(*reply) > 0 || status == ETCDWATCH_FUTURE_REVISION)
		conn->has_answered = true;
	return status;
}

bool
ew_conn_is_idle(const Conn *conn)
{
	return conn->pg != NULL && !conn->busy;
}

etcdwatch_status
ew_conn_send(Conn *conn, const Statement *statement, int64_t patience_ms)
{
	if (statement->failed)
		return ew_error_no_memory(&conn->error);
	if (!ew_statement_send(statement, conn->pg))
		return ew_error_from_conn(&conn->error, conn->pg);
	conn->busy = true;
	conn->patience_ms = patience_ms;
	conn->heard_at = ew_now_ms(&conn->options);
	return flush(conn);
}

void
ew_conn_schedule(Conn *conn, int64_t wake_at)
{
	int64_t now = ew_now_ms(&conn->options);

	if (conn->pg == NULL && conn->dial == NULL)
		wake_at = MIN(wake_at, conn->retry_at);
	wake_at = MIN(wake_at, give_up_at(conn));
	ew_poller_set_timer(&conn->poller,
						wake_at == NEVER ? NEVER : MAX(wake_at, now) - now);
}

/*
 * The ceiling doubles up to its bound.  The delay is drawn from the upper half, so that
 * clients which failed together do not return together, and none returns at once.
 */
int
ew_conn_back_off(Conn *conn)
{
	int64_t ceiling = (int64_t) conn->options.retry_min_ms << conn->failures;
	uint32_t chance = 0;
	int delay_ms;

	ceiling = MIN(ceiling, MIN(conn->options.retry_max_ms, conn->retry_limit_ms));
	if (getrandom(&chance, sizeof(chance), GRND_NONBLOCK) < 0)
		chance = (uint32_t) ew_now_ms(&conn->options);
	delay_ms = (int) (ceiling - chance % (ceiling / 2 + 1));

	ew_conn_disconnect(conn);
	conn->failures = MIN(conn->failures + 1, MAX_DOUBLINGS);
	conn->retry_at = ew_now_ms(&conn->options) + delay_ms;
	return delay_ms;
}

void
ew_conn_retry(Conn *conn)
{
	int delay_ms = ew_conn_back_off(conn);

	if (conn->options.on_retry != NULL)
		conn->options.on_retry(conn->options.arg, &conn->error, delay_ms);
}

etcdwatch_status
ew_conn_recover(Conn *conn)
{
	if (ew_error_may_pass(&conn->error) &&
		(conn->has_answered || !conn->options.fail_fast))
	{
		ew_conn_retry(conn);
		return ETCDWATCH_OK;
	}
	ew_conn_back_off(conn);
	return conn->error.status;
}
