/*
 * connection.h
 *	  A client's socket: reads for its protocol, and writes once in each turn of the loop.
 */
#ifndef GATEWAY_NET_CONNECTION_H
#define GATEWAY_NET_CONNECTION_H

#include <stdbool.h>
#include <sys/queue.h>

#include "net/queue.h"
#include "net/tls.h"

/* A protocol stops producing at this size, so that other connections get their turn. */
#define WRITE_BYTES (256 * 1024)

typedef struct Connection Connection;

typedef struct Protocol
{
	/* Takes all the bytes.  Returns false to have the connection closed at once. */
	bool (*receive)(Connection *connection, const uint8_t *bytes, size_t length);

	/* Adds what there is to send, until "out" has WRITE_BYTES.  False as above. */
	bool (*produce)(Connection *connection, ByteQueue *out);

	/* Takes no new requests, and sets is_closing after the last.  False as above. */
	bool (*wind_down)(Connection *connection);

	/* Frees the session, and with it the exchanges. */
	void (*close)(Connection *connection);
} Protocol;

struct Connection
{
	const Protocol *protocol; /* NULL once only the client's hang-up is awaited */
	void *session;			  /* the protocol's own */
	SSL *tls;
	char *certificate_name;
	bool is_surplus; /* it is beyond the limit, and open only to be told so */
	bool is_closing; /* the protocol sets this: close when all is sent */

	/* Kept by exchange.c. */
	size_t unfinished; /* exchanges without the end of their response */
	size_t unread_bytes;
	int64_t used_at; /* when a response last advanced; 0 before the first request */

	/* The rest is private. */
	int fd;
	char *authority;
	int64_t opened_at;
	int64_t close_at; /* or 0 */
	struct event *readable;
	struct event *writable;
	bool is_reading;
	bool is_blocked; /* it waits for "writable" */
	bool is_due;	 /* it is in the list of those to write */
	bool is_identified;
	ByteQueue unsent;
	LIST_ENTRY(Connection) among_all;
	LIST_ENTRY(Connection) among_due;
};

/* Takes over an accepted socket, which must not block. */
extern void connection_open(int fd, bool is_tls, const Protocol *protocol);

/* Has the protocol asked for its output at the end of this turn of the loop. */
extern void connection_write_soon(Connection *connection);
extern void connection_set_reading(Connection *connection, bool is_reading);

/* Closes it at the next sweep after that time, whatever it is doing. */
extern void connection_close_by(Connection *connection, int64_t time);

/*
 * The address and port that the client reached, or NULL.  It lasts as the connection
 * does.
 */
extern const char *connection_authority(Connection *connection);

extern size_t connection_count(void);

/* Ends the connections that have been silent or idle for too long. */
extern void connections_sweep(int64_t now);
extern void connections_wind_down(void);
extern void connections_close(void);

#endif
