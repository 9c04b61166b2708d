/*
 * grpc.c
 *	  gRPC: the framing of messages, deadlines and statuses.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net/grpc.h"
#include "net/rpc.h"

/* Before each message: whether it is compressed, and its length. */
#define PREFIX_BYTES 5

/* Clients limit the size of trailers, some to 8 kB. */
#define MAX_TEXT_BYTES 2000

static void
deliver(Rpc *rpc, const uint8_t *bytes, size_t size)
{
	const ProtobufCMessageDescriptor *type = rpc->call.method->request;
	ProtobufCMessage *request;
	Scratch scratch;

	rpc_open_scratch(&scratch);
	request = protobuf_c_message_unpack(type, &scratch.allocator, size, bytes);
	if (request != NULL)
		rpc_deliver(rpc, request, size);
	else if (scratch.is_exhausted)
		rpc_fail(rpc, GRPC_INVALID_ARGUMENT, REQUEST_TOO_LARGE);
	else
		rpc_fail(rpc, GRPC_INTERNAL, "grpc: error unmarshalling request: not a valid %s",
				 type->name);
	scratch_close(&scratch);
}

static size_t
read_messages(Rpc *rpc, const uint8_t *bytes, size_t length)
{
	size_t used = 0;

	while (rpc->is_open && length - used >= PREFIX_BYTES)
	{
		uint32_t size;

		memcpy(&size, bytes + used + 1, sizeof(size));
		size = ntohl(size);
		if (rpc->has_request && !rpc->call.method->takes_stream)
			rpc_fail(rpc, GRPC_INTERNAL, "grpc: this method takes only one request");
		else if (bytes[used] != 0)
			rpc_fail(rpc, GRPC_UNIMPLEMENTED,
					 "grpc: compressed requests are not supported");
		else if (rpc_refuses_size(rpc, size) || length - used - PREFIX_BYTES < size)
			break;
		else
		{
			deliver(rpc, bytes + used + PREFIX_BYTES, size);
			used += PREFIX_BYTES + size;
		}
	}
	return used;
}

static void
read_end(Rpc *rpc, const uint8_t *bytes, size_t length)
{
	if (length > 0 || (!rpc->has_request && !rpc->call.method->takes_stream))
		rpc_fail(rpc, GRPC_INTERNAL, "grpc: the request ended before its message did");
}

static void
send_message(Rpc *rpc, const ProtobufCMessage *message, size_t size,
			 const uint8_t *fields, size_t length)
{
	uint32_t total = htonl(size + length);
	uint8_t *place;

	if (!rpc->exchange->has_responded)
		exchange_respond(rpc->exchange, 200, GRPC_CONTENT_TYPE, UNKNOWN_LENGTH);
	place = exchange_write(rpc->exchange, PREFIX_BYTES + size + length);
	place[0] = 0;
	memcpy(place + 1, &total, sizeof(total));
	protobuf_c_message_pack(message, place + PREFIX_BYTES);
	if (length > 0)
		memcpy(place + PREFIX_BYTES + size, fields, length);
}

/* A header's value is printable ASCII, and may neither begin nor end with a space. */
static char *
percent_encode(const char *text)
{
	size_t length = strnlen(text, MAX_TEXT_BYTES);
	char *encoded = allocated(malloc(3 * length + 1));
	char *end = encoded;

	for (size_t i = 0; i < length; i++)
	{
		uint8_t byte = text[i];
		bool is_inside = i > 0 && i < length - 1;

		if ((byte > ' ' && byte <= '~' && byte != '%') || (byte == ' ' && is_inside))
			*end++ = byte;
		else
			end += sprintf(end, "%%%02X", byte);
	}
	*end = '\0';
	return encoded;
}

static void
finish_with_status(Exchange *exchange, GrpcCode code, const char *text)
{
	exchange->grpc_status = code;
	exchange->grpc_message = text ? percent_encode(text) : NULL;
	exchange_finish(exchange);
}

static void
finish(Rpc *rpc, GrpcCode code, const char *text)
{
	finish_with_status(rpc->exchange, code, text);
}

static const Encoding encoding = {read_messages, read_end, send_message, finish, false};

/* Up to eight digits and a unit.  Returns -1 for anything else. */
static int64_t
parse_timeout_us(const char *text)
{
	static const char units[] = "numSMH";
	static const int64_t microseconds[] = {0, 1, 1000, 1000000, 60000000, 3600000000};
	size_t digits = strspn(text, "0123456789");
	const char *unit = strchr(units, text[digits]);
	int64_t amount = strtoll(text, NULL, 10);

	if (digits == 0 || digits > 8 || unit == NULL || *unit == '\0' ||
		text[digits + 1] != '\0')
		return -1;
	return *unit == 'n' ? amount / 1000 : amount * microseconds[unit - units];
}

void
grpc_serve(Exchange *exchange, const char *path)
{
	const char *timeout = exchange_header(exchange, HEADER_GRPC_TIMEOUT);
	int64_t timeout_us = timeout ? parse_timeout_us(timeout) : -1;
	char text[256];

	if (timeout != NULL && timeout_us < 0)
	{
		finish_with_status(exchange, GRPC_INTERNAL, "malformed grpc-timeout");
		return;
	}
	for (size_t i = 0; i < service_method_count; i++)
		if (strcmp(path, service_methods[i].name) == 0)
		{
			rpc_begin(exchange, &service_methods[i], &encoding, timeout_us);
			return;
		}
	snprintf(text, sizeof(text), "unknown method %s", path);
	finish_with_status(exchange, GRPC_UNIMPLEMENTED, text);
}
