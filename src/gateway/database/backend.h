/*
 * backend.h
 *	  One session with PostgreSQL, which runs one prepared statement at a time.
 */
#ifndef GATEWAY_BACKEND_H
#define GATEWAY_BACKEND_H

#include "database/values.h"

#define MAX_PREPARED 32

/* Whom a session runs as. */
typedef struct Identity
{
	char *name;		/* NULL for the gateway's own role */
	char *password; /* NULL to log in as the gateway, and then become the role */
} Identity;

typedef enum BackendState
{
	BACKEND_CLOSED,
	BACKEND_DIALING,
	BACKEND_SETTING_UP,
	BACKEND_IDLE,
	BACKEND_RUNNING
} BackendState;

/* They run from the event loop, and may close the connection and free its owner. */
typedef struct BackendHooks
{
	void (*opened)(void *owner);
	void (*answered)(void *owner, const PGresult *result);

	/* It is closed by now.  "is_refusal" says that the identity is at fault. */
	void (*lost)(void *owner, const char *reason, bool is_refusal);
} BackendHooks;

typedef struct Backend
{
	/* The owner zeroes the struct and sets these. */
	const BackendHooks *hooks;
	void *owner;
	bool is_read_only;

	BackendState state;
	int64_t since;			/* when the state began */
	int64_t server_started; /* tells one run of one server from any other */
	int64_t role_oid;
	int pid;
	Packer arguments; /* of the next statement */

	PGconn *pg;
	bool needs_password;
	bool is_broken; /* and the loop has yet to say so */
	struct event *readable;
	struct event *writable;
	const char *sql; /* that is running */
	bool is_preparing;
	PGresult *result;
	const char *prepared[MAX_PREPARED];
} Backend;

/* The event loop of this floor, and what it reports. */
extern struct event_base *database_loop;
extern DatabaseState database_figures;

/* Takes over an open connection, to whose server all later ones will go. */
extern void backend_adopt(Backend *backend, PGconn *pg);
extern void backend_forget_server(void);

extern void backend_open(Backend *backend, const Identity *identity);
extern void backend_close(Backend *backend);

/* Runs a statement, known by its address, on the arguments.  The session must be idle. */
extern void backend_run(Backend *backend, const char *sql);

/* Loses a connection that has been opening for too long. */
extern void backend_tick(Backend *backend, int64_t now);

/* The SQLSTATE and message of a failed statement; "" and "" for one that succeeded. */
extern const char *result_sqlstate(const PGresult *result);
extern const char *result_message(const PGresult *result);

#endif
