/*
 * conn.h
 *	  A connection that never blocks, notices silence, and comes back after a back-off.
 *
 * A step calls ew_conn_advance and deals with the reply or the failure, sends the next
 * statement if the connection is idle, and ends with ew_conn_schedule.
 */
#ifndef ETCDWATCH_CONN_H
#define ETCDWATCH_CONN_H

#include "dial.h"
#include "poller.h"
#include "statement.h"

typedef struct Conn
{
	etcdwatch_options options;
	etcdwatch_error error;
	Poller poller;
	bool primary_only;
	bool has_answered; /* ever, for fail_fast */

	/* Backing off while both are NULL. */
	Dial *dial;
	PGconn *pg;
	int failures; /* in a row; the owner resets it when it has got somewhere */
	int64_t retry_at;
	int64_t retry_limit_ms;

	/* Of the open connection. */
	int socket;		 /* as the poller knows it, or -1 */
	bool flushing;	 /* the poller waits for room to write */
	bool notified;	 /* a notification has come; the owner resets it */
	bool busy;		 /* a statement awaits its reply */
	PGresult *reply; /* received, but the server is not yet ready again */
	int64_t patience_ms;
	int64_t heard_at;
} Conn;

/* An open that fails sets errno, and can still be closed. */
extern bool ew_conn_open(Conn *conn, const etcdwatch_options *options, bool primary_only);
extern void ew_conn_close(Conn *conn);

/* Sets *reply, which the caller clears, if a statement has just succeeded. */
extern etcdwatch_status ew_conn_advance(Conn *conn, PGresult **reply);
extern bool ew_conn_is_idle(const Conn *conn);

/* The reply is given up after patience_ms, which may be NEVER, without a byte. */
extern etcdwatch_status ew_conn_send(Conn *conn, const Statement *statement,
									 int64_t patience_ms);

/* Makes the descriptor readable by wake_at, or sooner if the connection needs it. */
extern void ew_conn_schedule(Conn *conn, int64_t wake_at);

extern void ew_conn_disconnect(Conn *conn);

/* Disconnects, and returns how long it will stay away. */
extern int ew_conn_back_off(Conn *conn);

/* Backs off because of conn->error, and tells on_retry. */
extern void ew_conn_retry(Conn *conn);

/* The same if the error may pass.  Otherwise backs off silently, and returns it. */
extern etcdwatch_status ew_conn_recover(Conn *conn);

#endif
