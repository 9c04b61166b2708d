/*
 * exchange.c
 *	  One HTTP request and its response, the same for HTTP/1.1 and HTTP/2.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "net/exchange.h"

#define NAME(text)                                                                       \
	{                                                                                    \
		text, sizeof(text) - 1                                                           \
	}

static const struct
{
	const char *text;
	size_t length;
} header_names[HEADERS] = {
	[HEADER_METHOD] = NAME(":method"),
	[HEADER_PATH] = NAME(":path"),
	[HEADER_AUTHORITY] = NAME(":authority"),
	[HEADER_HOST] = NAME("host"),
	[HEADER_CONTENT_TYPE] = NAME("content-type"),
	[HEADER_GRPC_TIMEOUT] = NAME("grpc-timeout"),
	[HEADER_HAS_LEADER] = NAME("hasleader"),
	[HEADER_TOKEN] = NAME("token"),
	[HEADER_AUTHORIZATION] = NAME("authorization"),
	[HEADER_ORIGIN] = NAME("origin"),
	[HEADER_EXPECT] = NAME("expect"),
};

static LIST_HEAD(, Exchange) all;
static size_t partial_bytes; /* in the input of all */

void
exchange_open(Exchange *exchange, const Carrier *carrier, Connection *connection)
{
	*exchange = (Exchange){
		.carrier = carrier,
		.connection = connection,
		.grpc_status = NO_GRPC_STATUS,
		.owing_since = now_ms(),
	};
	LIST_INSERT_HEAD(&all, exchange, among_all);
	connection->unfinished++;
}

bool
exchange_add_header(Exchange *exchange, const char *name, size_t name_length,
					const char *value, size_t value_length)
{
	for (Header header = 0; header < HEADERS; header++)
	{
		uint8_t *copy;

		if (name_length != header_names[header].length ||
			strncasecmp(name, header_names[header].text, name_length) != 0)
			continue;
		if (exchange->head.length + value_length >= MAX_HEAD_BYTES)
			return false;
		if (exchange->header_at[header] != 0)
			break;
		exchange->header_at[header] = exchange->head.length + 1;
		copy = queue_extend(&exchange->head, value_length + 1);
		memcpy(copy, value, value_length);
		copy[value_length] = '\0';
		break;
	}
	return true;
}

const char *
exchange_header(const Exchange *exchange, Header header)
{
	size_t at = exchange->header_at[header];

	return at == 0 ? NULL : (const char *) exchange->head.front + at - 1;
}

const char *
exchange_authority(const Exchange *exchange)
{
	const char *authority = exchange_header(exchange, HEADER_AUTHORITY);

	return authority ? authority : exchange_header(exchange, HEADER_HOST);
}

static void
keep_input(Exchange *exchange, const uint8_t *bytes, size_t length)
{
	queue_add(&exchange->input, bytes, length);
	partial_bytes += length;
}

static void
drop_input(Exchange *exchange, size_t length)
{
	queue_take(&exchange->input, length);
	partial_bytes -= length;
}

void
exchange_receive(Exchange *exchange, const uint8_t *bytes, size_t length)
{
	ByteQueue *input = &exchange->input;
	size_t used;

	if (exchange->handler == NULL || length == 0)
		return;

	/* Most messages come whole, and are decoded where they were read. */
	if (input->length == 0)
	{
		used = exchange->handler->read(exchange, bytes, length);
		keep_input(exchange, bytes + used, length - used);
	}
	else
	{
		keep_input(exchange, bytes, length);
		used = exchange->handler->read(exchange, input->front, input->length);
		drop_input(exchange, used);
	}
	if (exchange->handler != NULL && input->length > 0 &&
		partial_bytes > MAX_PARTIAL_BYTES)
		exchange->handler->refuse(exchange, GRPC_RESOURCE_EXHAUSTED, TOO_MANY_REQUESTS);
	if (exchange->handler == NULL)
		drop_input(exchange, input->length);

	if (exchange->takes_stream && input->length == 0)
		exchange->owing_since = 0;
	else if (exchange->takes_stream && (used > 0 || exchange->owing_since == 0))
		exchange->owing_since = now_ms();
}

void
exchange_receive_end(Exchange *exchange)
{
	exchange->request_ended = true;
	exchange->owing_since = 0;
	if (exchange->handler != NULL)
		exchange->handler->read_end(exchange, exchange->input.front,
									exchange->input.length);
	drop_input(exchange, exchange->input.length);
}

void
exchange_respond(Exchange *exchange, int status, const char *type, size_t length)
{
	size_t before = exchange->output.length;

	exchange->has_responded = true;
	exchange->carrier->respond(exchange, status, type, length);
	exchange->connection->unread_bytes += exchange->output.length - before;
	connection_write_soon(exchange->connection);
}

uint8_t *
exchange_write(Exchange *exchange, size_t length)
{
	size_t before = exchange->output.length;
	uint8_t *place = exchange->carrier->write(exchange, length);

	exchange->connection->unread_bytes += exchange->output.length - before;
	connection_write_soon(exchange->connection);
	return place;
}

void
exchange_finish(Exchange *exchange)
{
	Connection *connection = exchange->connection;
	size_t before = exchange->output.length;

	exchange->is_finished = true;
	exchange->handler = NULL;
	exchange->carrier->finish(exchange);
	connection->unread_bytes += exchange->output.length - before;
	connection->unfinished--;
	connection->used_at = now_ms();
	connection_write_soon(connection);
}

void
exchange_answer(Exchange *exchange, int status, const char *type, const void *body,
				size_t length)
{
	const char *method = exchange_header(exchange, HEADER_METHOD);

	exchange_respond(exchange, status, type, length);
	if (length > 0 && (method == NULL || strcmp(method, "HEAD") != 0))
		memcpy(exchange_write(exchange, length), body, length);
	exchange_finish(exchange);
}

void
exchange_answer_text(Exchange *exchange, int status, const char *format, ...)
{
	va_list arguments;
	char *text;
	int length;

	va_start(arguments, format);
	length = vasprintf(&text, format, arguments);
	va_end(arguments);
	exchange_answer(exchange, status, "text/plain; charset=utf-8",
					allocated(length < 0 ? NULL : text), length);
	free(text);
}

static void
report_drained(evutil_socket_t fd, short what, void *argument)
{
	Exchange *exchange = argument;

	if (exchange->handler != NULL && exchange->handler->drained != NULL)
		exchange->handler->drained(exchange);
}

void
exchange_move_output(Exchange *exchange, ByteQueue *out, size_t length)
{
	bool was_backed_up = exchange->output.length >= CALL_BACKLOG_LOW;

	queue_add(out, exchange->output.front, length);
	queue_take(&exchange->output, length);
	exchange->connection->unread_bytes -= length;
	if (exchange->output.length > 0)
		exchange->connection->used_at = now_ms();
	if (!was_backed_up || exchange->output.length >= CALL_BACKLOG_LOW)
		return;
	if (exchange->drained == NULL)
		exchange->drained =
			allocated(event_new(event_loop, -1, 0, report_drained, exchange));
	event_active(exchange->drained, 0, 0);
}

void
exchange_close(Exchange *exchange)
{
	Connection *connection = exchange->connection;

	if (exchange->handler != NULL)
		exchange->handler->abandoned(exchange);
	if (!exchange->is_finished)
	{
		connection->unfinished--;
		connection->used_at = now_ms();
	}
	connection->unread_bytes -= exchange->output.length;
	LIST_REMOVE(exchange, among_all);
	if (exchange->drained != NULL)
		event_free(exchange->drained);
	drop_input(exchange, exchange->input.length);
	queue_clear(&exchange->output);
	queue_clear(&exchange->head);
	free(exchange->grpc_message);
	free(exchange->state);
}

void
exchanges_sweep(int64_t now)
{
	Exchange *exchange;

	LIST_FOREACH(exchange, &all, among_all)
	{
		if (exchange->takes_stream && exchange->input.length == 0)
			continue;
		if (exchange->owing_since == 0 ||
			now - exchange->owing_since < settings.read_timeout_ms)
			continue;
		exchange->owing_since = 0;

		/* HTTP/2 resets a refused stream.  Otherwise nothing can follow this request. */
		if (exchange->handler == NULL || !exchange->carrier->has_trailers)
			connection_close_by(exchange->connection, now + 1);
		if (exchange->handler != NULL)
			exchange->handler->refuse(exchange, GRPC_UNAVAILABLE, REQUEST_TIMED_OUT);
		drop_input(exchange, exchange->input.length);
	}
}
