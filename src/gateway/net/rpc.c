/*
 * rpc.c
 *	  What gRPC and the JSON API share: a service's call, carried by an exchange.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <nghttp2/nghttp2.h>

#include "net/metrics.h"
#include "net/rpc.h"

/* A decoded request may be this many times the largest encoded one. */
#define MAX_EXPANSION 16

/* A reply below this size is queued whatever else the client has left unread. */
#define SMALL_REPLY_BYTES 4096

static size_t open_calls;

/* The service has let go of the call, or is about to be told to. */
static void
close_call(Rpc *rpc, GrpcCode code)
{
	open_calls -= rpc->is_open;
	rpc->is_open = false;
	if (rpc->deadline != NULL)
		event_free(rpc->deadline);
	rpc->deadline = NULL;
	method_counters(rpc->call.method)->handled[code]++;
}

static void
cancel_call(Rpc *rpc, GrpcCode code)
{
	bool was_open = rpc->is_open;

	close_call(rpc, code);
	if (was_open)
		call_cancel(&rpc->call);
}

static void
send_response(Call *call, const ProtobufCMessage *message, const uint8_t *fields,
			  size_t length)
{
	Rpc *rpc = (Rpc *) call;
	MethodCounters *counters = method_counters(call->method);
	size_t size = protobuf_c_message_get_packed_size(message);

	if (!call->method->gives_stream && size + length > SMALL_REPLY_BYTES &&
		rpc->exchange->connection->unread_bytes > MAX_UNREAD_BYTES)
	{
		rpc->reply_was_dropped = true;
		return;
	}
	counters->sent++;
	counters->sent_bytes += size + length;
	rpc->encoding->send(rpc, message, size, fields, length);
}

static void
finish_call(Call *call, GrpcCode code, const char *text)
{
	Rpc *rpc = (Rpc *) call;

	/* The request may have written, so the error must be one that leaves that open. */
	if (rpc->reply_was_dropped)
	{
		code = GRPC_UNAVAILABLE;
		text = REQUEST_TIMED_OUT;
	}
	close_call(rpc, code);
	rpc->encoding->finish(rpc, code, text);
}

static size_t
measure_backlog(Call *call)
{
	return ((Rpc *) call)->exchange->output.length;
}

static const Transport transport = {send_response, finish_call, measure_backlog};

static size_t
read_requests(Exchange *exchange, const uint8_t *bytes, size_t length)
{
	Rpc *rpc = exchange->state;

	return rpc->encoding->read(rpc, bytes, length);
}

static void
read_end(Exchange *exchange, const uint8_t *bytes, size_t length)
{
	Rpc *rpc = exchange->state;

	rpc->encoding->read_end(rpc, bytes, length);
	if (rpc->is_open && rpc->call.method->takes_stream)
		call_half_close(&rpc->call);
}

static void
refuse(Exchange *exchange, GrpcCode code, const char *text)
{
	Rpc *rpc = exchange->state;

	cancel_call(rpc, code);
	rpc->encoding->finish(rpc, code, text);
}

static void
drained(Exchange *exchange)
{
	call_drained(exchange->state);
}

static void
abandoned(Exchange *exchange)
{
	cancel_call(exchange->state, GRPC_CANCELLED);
}

static const Handler handler = {read_requests, read_end, refuse, drained, abandoned};

static void
at_deadline(evutil_socket_t fd, short what, void *exchange)
{
	refuse(exchange, GRPC_DEADLINE_EXCEEDED, "context deadline exceeded");
}

/* Releases of clientv3 send a whole URL, or "#initially=[URL;URL]". */
static const char *
usable_authority(const Exchange *exchange)
{
	const char *given = exchange_authority(exchange);

	if (given != NULL && strncmp(given, "http", 4) == 0 && strstr(given, "://") != NULL)
		given = strstr(given, "://") + strlen("://");
	if (given != NULL && *given != '\0' &&
		nghttp2_check_authority((const uint8_t *) given, strlen(given)))
		return given;
	return connection_authority(exchange->connection);
}

static Call
describe_call(const Exchange *exchange, const Method *method, bool is_json)
{
	const char *token = exchange_header(exchange, HEADER_TOKEN);
	const char *has_leader = exchange_header(exchange, HEADER_HAS_LEADER);

	return (Call){
		.transport = &transport,
		.method = method,
		.token = token ? token : exchange_header(exchange, HEADER_AUTHORIZATION),
		.certificate_name = exchange->connection->certificate_name,
		.authority = usable_authority(exchange),
		.is_tls = exchange->connection->tls != NULL,
		.is_json = is_json,
		.needs_leader = has_leader != NULL && strcmp(has_leader, "true") == 0,
	};
}

void
rpc_begin(Exchange *exchange, const Method *method, const Encoding *encoding,
		  int64_t timeout_us)
{
	const Connection *connection = exchange->connection;
	Rpc *rpc = allocated(malloc(sizeof(Rpc)));

	*rpc = (Rpc){
		.call = describe_call(exchange, method, encoding->is_json),
		.exchange = exchange,
		.encoding = encoding,
	};
	exchange->state = rpc;
	exchange->handler = &handler;
	exchange->takes_stream = method->takes_stream;
	method_counters(method)->started++;
	if (connection->is_surplus || open_calls >= settings.max_calls)
	{
		refuse(exchange, GRPC_RESOURCE_EXHAUSTED, TOO_MANY_REQUESTS);
		return;
	}
	if (timeout_us >= 0)
	{
		struct timeval timeout = {timeout_us / 1000000, timeout_us % 1000000};

		rpc->deadline = allocated(evtimer_new(event_loop, at_deadline, exchange));
		evtimer_add(rpc->deadline, &timeout);
	}
	rpc->is_open = true;
	open_calls++;
	call_begin(&rpc->call);
}

void
rpc_open_scratch(Scratch *scratch)
{
	scratch_open(scratch, MAX_EXPANSION * max_message_bytes());
}

void
rpc_deliver(Rpc *rpc, const ProtobufCMessage *request, size_t size)
{
	MethodCounters *counters = method_counters(rpc->call.method);

	counters->received++;
	counters->received_bytes += size;
	rpc->has_request = true;
	call_receive(&rpc->call, request, size);
}

void
rpc_fail(Rpc *rpc, GrpcCode code, const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	refuse(rpc->exchange, code, text);
}

bool
rpc_refuses_size(Rpc *rpc, size_t size)
{
	if (size <= max_message_bytes())
		return false;
	rpc_fail(rpc, GRPC_RESOURCE_EXHAUSTED,
			 "grpc: received message larger than max (%zu vs. %zu)", size,
			 max_message_bytes());
	return true;
}
