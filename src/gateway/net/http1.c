/*
 * http1.c
 *	  Carries exchanges over HTTP/1.1, one at a time, with http-parser.
 *
 * A response may begin before its request has ended.  If its length is unknown, each
 * piece of it is one chunk, because some clients parse each chunk alone.  The parser
 * pauses after a request until the response has gone; the socket is still read
 * meanwhile, to notice a client that hangs up on its watch.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <http_parser.h>

#include "net/http.h"
#include "net/router.h"

/* Reading stops when so much waits behind the current request. */
#define MAX_PIPELINED_BYTES (64 * 1024)

typedef struct Session
{
	Exchange exchange; /* must be first */
	bool has_exchange;
	bool is_last; /* the connection closes after this exchange */
	bool is_chunked;

	Connection *connection;
	http_parser parser;
	ByteQueue pipelined;

	/* The header that is being read.  The parser gives it in pieces. */
	ByteQueue name;
	ByteQueue value;
	bool has_value;
	bool head_ended;
} Session;

static void
respond(Exchange *exchange, int status, const char *type, size_t length)
{
	Session *session = (Session *) exchange;
	bool is_old = session->parser.http_major == 1 && session->parser.http_minor == 0;

	session->is_last |= is_old;
	session->is_chunked = length == UNKNOWN_LENGTH && !is_old;
	queue_print(&exchange->output, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\n%s%s", status,
				http_status_str(status), type,
				session->is_last ? "Connection: close\r\n" : "",
				session->is_chunked ? "Transfer-Encoding: chunked\r\n" : "");
	if (length != UNKNOWN_LENGTH)
		queue_print(&exchange->output, "Content-Length: %zu\r\n", length);
	queue_add(&exchange->output, "\r\n", 2);
}

static uint8_t *
write_piece(Exchange *exchange, size_t length)
{
	uint8_t *place;

	if (!((Session *) exchange)->is_chunked)
		return queue_extend(&exchange->output, length);
	queue_print(&exchange->output, "%zx\r\n", length);
	place = queue_extend(&exchange->output, length + 2);
	place[length] = '\r';
	place[length + 1] = '\n';
	return place;
}

static void
finish(Exchange *exchange)
{
	if (((Session *) exchange)->is_chunked)
		queue_print(&exchange->output, "0\r\n\r\n");
}

static const Carrier carrier = {false, respond, write_piece, finish};

static int
on_message_begin(http_parser *parser)
{
	Session *session = parser->data;

	exchange_open(&session->exchange, &carrier, session->connection);
	session->has_exchange = true;
	session->head_ended = false;
	session->has_value = false;
	queue_print(&session->name, ":path");
	return 0;
}

static bool
end_header(Session *session)
{
	const char *value = session->value.length ? (char *) session->value.front : "";
	size_t length = session->value.length;
	bool fits;

	while (length > 0 && (value[length - 1] == ' ' || value[length - 1] == '\t'))
		length--;
	fits = exchange_add_header(&session->exchange, (char *) session->name.front,
							   session->name.length, value, length);
	queue_clear(&session->name);
	queue_clear(&session->value);
	session->has_value = false;
	return fits;
}

static int
on_name(http_parser *parser, const char *text, size_t length)
{
	Session *session = parser->data;

	if (session->head_ended)
		return 0;
	if (session->has_value && !end_header(session))
		return -1;
	queue_add(&session->name, text, length);
	return 0;
}

static int
on_value(http_parser *parser, const char *text, size_t length)
{
	Session *session = parser->data;

	if (!session->head_ended)
		queue_add(&session->value, text, length);
	session->has_value = true;
	return 0;
}

static int
on_headers_complete(http_parser *parser)
{
	Session *session = parser->data;
	Exchange *exchange = &session->exchange;
	const char *method = http_method_str(parser->method);
	const char *expect;

	if (!end_header(session) ||
		!exchange_add_header(exchange, ":method", 7, method, strlen(method)))
		return -1;
	session->head_ended = true;
	session->is_last |=
		!http_should_keep_alive(parser) || session->connection->is_surplus;

	/* An offer to change protocols is declined by answering in this one. */
	parser->upgrade = false;
	expect = exchange_header(exchange, HEADER_EXPECT);
	if (expect != NULL && strcasecmp(expect, "100-continue") == 0)
	{
		static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";

		session->is_chunked = false;
		memcpy(exchange_write(exchange, sizeof(go_on) - 1), go_on, sizeof(go_on) - 1);
	}
	route_request(exchange);
	return 0;
}

static int
on_body(http_parser *parser, const char *bytes, size_t length)
{
	exchange_receive(parser->data, (const uint8_t *) bytes, length);
	return 0;
}

static int
on_message_complete(http_parser *parser)
{
	Session *session = parser->data;

	exchange_receive_end(&session->exchange);
	http_parser_pause(parser, true);
	connection_write_soon(session->connection);
	return 0;
}

/* Returns false if the client cannot be told what is wrong. */
static bool
refuse_syntax(Session *session)
{
	Exchange *exchange = &session->exchange;
	enum http_errno error = HTTP_PARSER_ERRNO(&session->parser);

	if (!session->has_exchange)
		on_message_begin(&session->parser);
	if (exchange->has_responded)
		return false;
	session->is_last = true;
	if (exchange->handler != NULL)
		exchange->handler->refuse(exchange, GRPC_INVALID_ARGUMENT,
								  http_errno_description(error));
	else
		exchange_answer_text(exchange, error == HPE_HEADER_OVERFLOW ? 431 : 400, "%s\n",
							 http_errno_description(error));
	return true;
}

/* Parses up to the end of one request.  Returns how much it used, or -1 to close. */
static ssize_t
parse(Session *session, const uint8_t *bytes, size_t length)
{
	static const http_parser_settings callbacks = {
		.on_message_begin = on_message_begin,
		.on_url = on_value,
		.on_header_field = on_name,
		.on_header_value = on_value,
		.on_headers_complete = on_headers_complete,
		.on_body = on_body,
		.on_message_complete = on_message_complete,
	};
	http_parser *parser = &session->parser;
	size_t used;

	if (length == 0 || HTTP_PARSER_ERRNO(parser) != HPE_OK)
		return 0;
	used = http_parser_execute(parser, &callbacks, (const char *) bytes, length);
	if (HTTP_PARSER_ERRNO(parser) == HPE_OK || HTTP_PARSER_ERRNO(parser) == HPE_PAUSED)
		return used;
	return refuse_syntax(session) ? (ssize_t) length : -1;
}

static void
throttle(Session *session)
{
	const Exchange *exchange = &session->exchange;
	bool is_backed_up = session->has_exchange && !exchange->request_ended &&
						exchange->output.length >= CALL_BACKLOG_HIGH;

	connection_set_reading(session->connection,
						   !is_backed_up &&
							   session->pipelined.length < MAX_PIPELINED_BYTES);
}

static bool
receive(Connection *connection, const uint8_t *bytes, size_t length)
{
	Session *session = connection->session;
	ssize_t used =
		connection->is_closing ? (ssize_t) length : parse(session, bytes, length);

	if (used < 0)
		return false;
	queue_add(&session->pipelined, bytes + used, length - used);
	throttle(session);
	return true;
}

static void
end_exchange(Session *session)
{
	if (session->has_exchange)
		exchange_close(&session->exchange);
	session->has_exchange = false;
}

static bool
begin_next(Session *session)
{
	ssize_t used;

	end_exchange(session);
	http_parser_init(&session->parser, HTTP_REQUEST);
	used = parse(session, session->pipelined.front, session->pipelined.length);
	if (used > 0)
		queue_take(&session->pipelined, used);
	return used >= 0;
}

static bool
produce(Connection *connection, ByteQueue *out)
{
	Session *session = connection->session;
	Exchange *exchange = &session->exchange;

	if (!session->has_exchange)
		return true;
	exchange_move_output(exchange, out, MIN(exchange->output.length, WRITE_BYTES));
	if (exchange->is_finished && exchange->output.length == 0)
	{
		/* The rest of a refused request is read and dropped, but a stream has no end. */
		if (session->is_last || (exchange->takes_stream && !exchange->request_ended))
			connection->is_closing = true;
		else if (exchange->request_ended && !begin_next(session))
			return false;
	}
	throttle(session);
	return true;
}

static bool
wind_down(Connection *connection)
{
	Session *session = connection->session;

	session->is_last = true;
	connection->is_closing |= !session->has_exchange;
	return true;
}

static void
close_session(Connection *connection)
{
	Session *session = connection->session;

	end_exchange(session);
	queue_clear(&session->pipelined);
	queue_clear(&session->name);
	queue_clear(&session->value);
	free(session);
}

static const Protocol protocol = {receive, produce, wind_down, close_session};

void
http1_begin(Connection *connection)
{
	Session *session = allocated(calloc(1, sizeof(Session)));

	http_parser_set_max_header_size(MAX_HEAD_BYTES);
	http_parser_init(&session->parser, HTTP_REQUEST);
	session->parser.data = session;
	session->connection = connection;
	connection->protocol = &protocol;
	connection->session = session;
}
