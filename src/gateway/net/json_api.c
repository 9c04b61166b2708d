/*
 * json_api.c
 *	  etcd's HTTP API: the same calls as gRPC's, in JSON.
 *
 * A stream of requests is one object after another.  A stream of responses has each on a
 * line, wrapped as {"result": ...} or {"error": ...}.  Errors have the members of both
 * etcd 3.4 and 3.6, since there are clients of each.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <http_parser.h>

#include "net/json_api.h"
#include "net/json_mapping.h"
#include "net/rpc.h"

#define JSON_TYPE "application/json"

/* Base64 and the names of fields make JSON longer than the message that it stands for. */
#define MAX_TEXT_BYTES (2 * max_message_bytes())

/* Jansson cannot resume, so an object that trickles in is parsed again and again. */
#define MAX_PARSED_IN_VAIN (16 * MAX_TEXT_BYTES)

static int
http_status_of(GrpcCode code)
{
	static const short statuses[GRPC_UNAUTHENTICATED + 1] = {
		[GRPC_OK] = 200,
		[GRPC_CANCELLED] = 408,
		[GRPC_INVALID_ARGUMENT] = 400,
		[GRPC_DEADLINE_EXCEEDED] = 504,
		[GRPC_NOT_FOUND] = 404,
		[GRPC_ALREADY_EXISTS] = 409,
		[GRPC_PERMISSION_DENIED] = 403,
		[GRPC_RESOURCE_EXHAUSTED] = 429,
		[GRPC_FAILED_PRECONDITION] = 412,
		[GRPC_ABORTED] = 409,
		[GRPC_OUT_OF_RANGE] = 400,
		[GRPC_UNIMPLEMENTED] = 501,
		[GRPC_UNAVAILABLE] = 503,
		[GRPC_UNAUTHENTICATED] = 401,
	};

	return statuses[code] ? statuses[code] : 500;
}

/*
 * Jansson's tree of a text can be a hundred times its size, so it has a budget too.
 * Its lexer does not survive a failed allocation, so the budget cuts off its input
 * instead.
 */
static struct
{
	Scratch *scratch;
	const uint8_t *bytes;
	size_t length;
} parsing;

static size_t
feed_parser(void *buffer, size_t room, void *argument)
{
	size_t length = parsing.scratch->is_exhausted ? 0 : MIN(room, parsing.length);

	memcpy(buffer, parsing.bytes, length);
	parsing.bytes += length;
	parsing.length -= length;
	return length;
}

static void *
allocate_in_scratch(size_t size)
{
	return scratch_borrow(parsing.scratch, size);
}

static void
leave_in_scratch(void *memory)
{
}

/* The result lasts as long as the scratch, and must not be released. */
static json_t *
parse(const uint8_t *bytes, size_t length, size_t flags, Scratch *scratch,
	  json_error_t *error)
{
	json_t *value;

	parsing.scratch = scratch;
	parsing.bytes = bytes;
	parsing.length = length;
	json_set_alloc_funcs(allocate_in_scratch, leave_in_scratch);
	value = json_load_callback(feed_parser, NULL, flags, error);
	json_set_alloc_funcs(malloc, free);
	parsing.scratch = NULL;
	return value;
}

/*
 * Delivers the first object, or fails the call.  Returns how many bytes that took, which
 * is none if the object is incomplete and more may come.
 */
static size_t
read_request(Rpc *rpc, const uint8_t *bytes, size_t length, bool more_may_come)
{
	const Method *method = rpc->call.method;
	ProtobufCMessage *request = NULL;
	json_error_t error;
	Scratch scratch;
	json_t *value;

	rpc_open_scratch(&scratch);
	value = parse(bytes, length, method->takes_stream ? JSON_DISABLE_EOF_CHECK : 0,
				  &scratch, &error);
	if (value != NULL)
	{
		length = error.position;
		request = message_from_json(value, method->request, &scratch, &error);
	}
	if (scratch.is_exhausted)
		rpc_fail(rpc, GRPC_INVALID_ARGUMENT, REQUEST_TOO_LARGE);
	else if (request != NULL)
	{
		size_t size = protobuf_c_message_get_packed_size(request);

		if (!rpc_refuses_size(rpc, size))
			rpc_deliver(rpc, request, size);
	}
	else if (value == NULL && more_may_come && (size_t) error.position >= length)
		length = 0;
	else
		rpc_fail(rpc, GRPC_INVALID_ARGUMENT, "invalid request: %s", error.text);
	scratch_close(&scratch);
	return length;
}

static size_t
count_spaces(const uint8_t *bytes, size_t length)
{
	size_t count = 0;

	while (count < length && bytes[count] != '\0' && strchr(" \t\r\n", bytes[count]))
		count++;
	return count;
}

static size_t
read_stream(Rpc *rpc, const uint8_t *bytes, size_t length)
{
	size_t used = count_spaces(bytes, length);

	/* An object can end only at a brace, and base64 has none. */
	const uint8_t *brace = memrchr(bytes, '}', length);
	size_t end = brace ? (size_t) (brace - bytes) + 1 : 0;

	while (rpc->is_open && used < end)
	{
		size_t taken = read_request(rpc, bytes + used, end - used, true);

		if (taken == 0)
			break;
		rpc->parsed_in_vain = 0;
		used += taken;
		used += count_spaces(bytes + used, length - used);
	}
	rpc->parsed_in_vain += end > used ? end - used : (length - used) / 64;
	return used;
}

static size_t
read_requests(Rpc *rpc, const uint8_t *bytes, size_t length)
{
	size_t used = rpc->call.method->takes_stream ? read_stream(rpc, bytes, length) : 0;

	if (rpc->is_open &&
		(length - used > MAX_TEXT_BYTES || rpc->parsed_in_vain > MAX_PARSED_IN_VAIN))
		rpc_fail(rpc, GRPC_INVALID_ARGUMENT, REQUEST_TOO_LARGE);
	return used;
}

static void
read_end(Rpc *rpc, const uint8_t *bytes, size_t length)
{
	if (count_spaces(bytes, length) < length)
		read_request(rpc, bytes, length, false);
	else if (!rpc->call.method->takes_stream)
		read_request(rpc, (const uint8_t *) "{}", 2, false);
}

static int
gather(const char *text, size_t length, void *queue)
{
	queue_add(queue, text, length);
	return 0;
}

/* Takes over the value.  Under a name, it is one line of a stream. */
static void
write_value(Exchange *exchange, int status, const char *name, json_t *value)
{
	ByteQueue text = {0};

	if (name != NULL)
		value = json_pack("{so}", name, value);
	json_dump_callback(allocated(value), gather, &text, JSON_COMPACT);
	json_decref(value);
	if (name != NULL)
		queue_add(&text, "\n", 1);
	if (!exchange->has_responded)
		exchange_respond(exchange, status, JSON_TYPE,
						 name ? UNKNOWN_LENGTH : text.length);
	memcpy(exchange_write(exchange, text.length), text.front, text.length);
	queue_clear(&text);
}

static void
send_message(Rpc *rpc, const ProtobufCMessage *message, size_t size,
			 const uint8_t *fields, size_t length)
{
	ProtobufCMessage *whole = NULL;

	if (length > 0)
	{
		uint8_t *encoded = allocated(malloc(size + length));

		protobuf_c_message_pack(message, encoded);
		memcpy(encoded + size, fields, length);
		message = whole = allocated(
			protobuf_c_message_unpack(message->descriptor, NULL, size + length, encoded));
		free(encoded);
	}
	write_value(rpc->exchange, 200, rpc->call.method->gives_stream ? "result" : NULL,
				message_to_json(message));
	protobuf_c_message_free_unpacked(whole, NULL);
}

static void
finish(Rpc *rpc, GrpcCode code, const char *text)
{
	Exchange *exchange = rpc->exchange;
	int status = http_status_of(code);

	if (code != GRPC_OK && rpc->call.method->gives_stream)
		write_value(exchange, status, "error",
					json_pack("{si si so si ss}", "grpc_code", code, "code", code,
							  "message", text_to_json(text), "http_code", status,
							  "http_status", http_status_str(status)));
	else if (code != GRPC_OK && !exchange->has_responded)
		write_value(exchange, status, NULL,
					json_pack("{so so si}", "error", text_to_json(text), "message",
							  text_to_json(text), "code", code));
	else if (!exchange->has_responded)
		exchange_respond(exchange, status, JSON_TYPE, UNKNOWN_LENGTH);
	exchange_finish(exchange);
}

static const Encoding encoding = {read_requests, read_end, send_message, finish, true};

static const Method *
find_method(const char *path)
{
	static const char *const roots[] = {"/v3/", "/v3beta/", "/v3alpha/"};
	const char *rest = NULL;
	size_t length;

	for (size_t i = 0; i < sizeof(roots) / sizeof(roots[0]); i++)
		if (strncmp(path, roots[i], strlen(roots[i])) == 0)
			rest = path + strlen(roots[i]);
	if (rest == NULL)
		return NULL;
	length = strcspn(rest, "?");
	for (size_t i = 0; i < service_method_count; i++)
		for (size_t j = 0; j < 2; j++)
		{
			const char *name = service_methods[i].json_paths[j];

			if (name != NULL && strncmp(name, rest, length) == 0 && name[length] == '\0')
				return &service_methods[i];
		}
	return NULL;
}

bool
json_api_serve(Exchange *exchange, const char *path)
{
	const Method *method = find_method(path);

	if (method == NULL)
		return false;
	if (strcmp(exchange_header(exchange, HEADER_METHOD), "POST") != 0)
		exchange_answer_text(exchange, 405, "Method Not Allowed\n");
	else
		rpc_begin(exchange, method, &encoding, -1);
	return true;
}
