/*
 * A client has at most one request under way, and unless told otherwise a connection
 * of its own. Workloads see only
 * this interface, so both stores get the same requests from the same event loop.
 * A request that fails ends the process.
 */
#ifndef CLIENT_H
#define CLIENT_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "clock.h"

typedef enum Operation
{
	OP_REVISION,	 /* the current revision */
	OP_PUT,			 /* key "number", with "lease" if set */
	OP_PUT_MANY,	 /* keys "numbers" in one transaction */
	OP_PUT_IF,		 /* key "number", whose mod_revision must be "revision" */
	OP_UPDATE,		 /* the same, as Kubernetes sends it: a failure would read the key */
	OP_BATCH,		 /* keys "numbers", each in a request of its own, in one call */
	OP_CLEAR,		 /* deletes the prefix */
	OP_GET,			 /* key "number", at "revision" if set */
	OP_RANGE,		 /* "count" keys from key "number" on, at "revision" if set */
	OP_PACKED_RANGE, /* the same, as one value */
	OP_WATCH,		 /* events after "revision"; ends after "count" of them, if set */
	OP_COMPACT,		 /* up to "revision" */
	OP_GRANT,		 /* a lease of "count" seconds; its id is "lease", if set */
	OP_RENEW,		 /* "lease" */
	OP_RENEW_MANY,	 /* leases "numbers" */
	OP_LOCK,		 /* the lock named by the prefix, for "lease" */
	OP_UNLOCK,
	OP_SQL, /* options.statements["count"], given "number" and a value */
} Operation;

typedef struct Request
{
	Operation operation;
	const char *prefix; /* NULL for options.prefix */
	int64_t number;
	const int64_t *numbers; /* "count" of them */
	int64_t count;
	int64_t revision;
	int64_t lease;
} Request;

/* A key that was read, or an event. */
typedef struct Row
{
	int64_t number;
	int64_t revision;
	int64_t version;
	int64_t value_size;
	bool deleted;
} Row;

typedef struct Client Client;
typedef void (*RowCallback)(Client *client, const Row *row);
typedef void (*DoneCallback)(Client *client);

typedef struct Store
{
	/* Sets client->connection and returns its socket, or -1 if that is another's. */
	int (*connect)(Client *client, const char *conninfo);
	void (*send)(Client *client);
	/* Reads what has arrived, and calls client_row and client_done. */
	void (*receive)(Client *client);
} Store;

extern const Store postgres_store;
extern const Store etcd_store;
extern const Store json_store;

struct Client
{
	const Store *store;
	void *connection;
	int index; /* among the clients that were opened together */

	Request request;
	double sent_at;
	bool busy;
	int64_t rows;	/* of this request, so far */
	Row last_row;	/* the one before, while on_row runs */
	int64_t result; /* a revision, lease id or lock token; of etcd's range, its count */

	RowCallback on_row;
	DoneCallback on_done;
};

extern Client *clients_open(int64_t count, RowCallback on_row, DoneCallback on_done);
extern Client *watchers_open(int64_t count, RowCallback on_row, DoneCallback on_done);

extern void client_send(Client *client, Request request);

/* Sends, waits and returns the result. */
extern int64_t client_call(Client *client, Request request);

/* These three serve every open client meanwhile. */
extern void clients_step(void);
extern void clients_await(const Client *clients, int64_t count);
extern void clients_pause(double seconds);

/* For the stores. */
extern struct sockaddr_in loopback_address(int64_t port);
extern void client_row(Client *client, const Row *row);
extern void client_done(Client *client);
extern bool client_watch_ended(const Client *client);

#endif
