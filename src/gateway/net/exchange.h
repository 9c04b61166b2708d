/*
 * exchange.h
 *	  One HTTP request and its response, the same for HTTP/1.1 and HTTP/2.
 *
 * The carrier, which is the version of HTTP, owns the exchange and gives it the request.
 * The handler, which the router chooses, writes the response.  Once the response is
 * finished, or "abandoned" has been called, the handler hears nothing more.
 */
#ifndef GATEWAY_NET_EXCHANGE_H
#define GATEWAY_NET_EXCHANGE_H

#include "net/connection.h"
#include "net/settings.h"

#define UNKNOWN_LENGTH SIZE_MAX
#define NO_GRPC_STATUS (-1)

#define TOO_MANY_REQUESTS "etcdserver: too many requests"
#define REQUEST_TOO_LARGE "etcdserver: request is too large"
#define REQUEST_TIMED_OUT "etcdserver: request timed out"

/* The parts of a request's head that matter here. */
typedef enum Header
{
	HEADER_METHOD,
	HEADER_PATH,
	HEADER_AUTHORITY,
	HEADER_HOST,
	HEADER_CONTENT_TYPE,
	HEADER_GRPC_TIMEOUT,
	HEADER_HAS_LEADER,
	HEADER_TOKEN,
	HEADER_AUTHORIZATION,
	HEADER_ORIGIN,
	HEADER_EXPECT,
	HEADERS
} Header;

typedef struct Exchange Exchange;

typedef struct Carrier
{
	bool has_trailers;

	/* Queues the status and the headers.  The type is a constant. */
	void (*respond)(Exchange *exchange, int status, const char *type, size_t length);

	/* Adds a piece to the output, and returns the place for its bytes. */
	uint8_t *(*write)(Exchange *exchange, size_t length);
	void (*finish)(Exchange *exchange);
} Carrier;

typedef struct Handler
{
	/* Returns how many bytes it has used.  It gets the others again, with more. */
	size_t (*read)(Exchange *exchange, const uint8_t *bytes, size_t length);

	/* The request has ended, and these bytes of it are unused. */
	void (*read_end)(Exchange *exchange, const uint8_t *bytes, size_t length);

	/* Must finish the response with this failure. */
	void (*refuse)(Exchange *exchange, GrpcCode code, const char *text);

	/* The output has fallen below CALL_BACKLOG_LOW.  Called from the loop. */
	void (*drained)(Exchange *exchange);

	/* The client has gone before the response was finished. */
	void (*abandoned)(Exchange *exchange);
} Handler;

struct Exchange
{
	const Carrier *carrier;
	Connection *connection;
	const Handler *handler; /* NULL while there is no use for the request's body */
	void *state;			/* the handler's; freed with the exchange */

	bool
		takes_stream; /* the handler sets this if the client may pause between messages */
	bool request_ended;
	bool has_responded;
	bool is_finished;

	ByteQueue output;
	int grpc_status;	/* for the trailers */
	char *grpc_message; /* likewise, or NULL; freed with the exchange */

	/* The rest is private. */
	ByteQueue head;
	uint16_t header_at[HEADERS]; /* one more than the offset in "head", or 0 */
	ByteQueue input;
	int64_t owing_since; /* when the client began what it has not completed, or 0 */
	struct event *drained;
	LIST_ENTRY(Exchange) among_all;
};

/* For carriers. */

extern void exchange_open(Exchange *exchange, const Carrier *carrier,
						  Connection *connection);

/* Keeps the first header of each name that matters.  False if they are too large. */
extern bool exchange_add_header(Exchange *exchange, const char *name, size_t name_length,
								const char *value, size_t value_length);
extern void exchange_receive(Exchange *exchange, const uint8_t *bytes, size_t length);
extern void exchange_receive_end(Exchange *exchange);

/* Moves bytes from the exchange's output to the connection's. */
extern void exchange_move_output(Exchange *exchange, ByteQueue *out, size_t length);
extern void exchange_close(Exchange *exchange);

/* For handlers. */

/* NULL if the request has none.  It lasts as long as the exchange. */
extern const char *exchange_header(const Exchange *exchange, Header header);
extern const char *exchange_authority(const Exchange *exchange);

/* These three come in this order.  A failed gRPC call needs only the last. */
extern void exchange_respond(Exchange *exchange, int status, const char *type,
							 size_t length);
extern uint8_t *exchange_write(Exchange *exchange, size_t length);
extern void exchange_finish(Exchange *exchange);

/* All three at once. */
extern void exchange_answer(Exchange *exchange, int status, const char *type,
							const void *body, size_t length);
extern void exchange_answer_text(Exchange *exchange, int status, const char *format, ...)
	PRINTF_LIKE(3);

/* Refuses the requests that have been half sent for too long. */
extern void exchanges_sweep(int64_t now);

#endif
