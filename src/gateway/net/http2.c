/*
 * http2.c
 *	  Carries exchanges over HTTP/2, with nghttp2.
 *
 * A response's bytes wait in its exchange until the client's window admits them.  The
 * other way, a stream whose responses back up gets no new window for its requests, since
 * each request could add to the backlog.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <nghttp2/nghttp2.h>

#include "net/http.h"
#include "net/router.h"

#define FRAME_HEAD_BYTES 9
#define STREAM_WINDOW (1024 * 1024)
#define CONNECTION_WINDOW (16 * 1024 * 1024)

/* Clients cancel calls in earnest, far more often than nghttp2 allows by default. */
#define RESET_BURST 100000
#define RESETS_A_SECOND 20000

typedef struct Stream
{
	Exchange exchange; /* must be first */
	int32_t id;
	bool is_deferred; /* nghttp2 waits to hear that there is output */
	size_t withheld;  /* bytes of requests for which no new window was given */
	LIST_ENTRY(Stream) in_session;
} Stream;

typedef struct Session
{
	Connection *connection;
	nghttp2_session *engine;
	ByteQueue *out; /* while it produces */
	bool said_goodbye;
	LIST_HEAD(, Stream) streams;
} Session;

static nghttp2_session *
engine_of(const Stream *stream)
{
	return ((Session *) stream->exchange.connection->session)->engine;
}

/* The name must be a constant.  The value is copied unless it is one too. */
static nghttp2_nv
header(const char *name, const char *value, bool is_constant)
{
	return (nghttp2_nv){(uint8_t *) name, (uint8_t *) value, strlen(name), strlen(value),
						NGHTTP2_NV_FLAG_NO_COPY_NAME |
							(is_constant ? NGHTTP2_NV_FLAG_NO_COPY_VALUE : 0)};
}

/* Fills in one or two headers, and returns how many. */
static size_t
grpc_trailers(const Exchange *exchange, nghttp2_nv *headers)
{
	static const char *const codes[] = {"0", "1",  "2",	 "3",  "4",	 "5",  "6",	 "7", "8",
										"9", "10", "11", "12", "13", "14", "15", "16"};

	headers[0] = header("grpc-status", codes[exchange->grpc_status], true);
	if (exchange->grpc_message == NULL)
		return 1;
	headers[1] = header("grpc-message", exchange->grpc_message, false);
	return 2;
}

static ssize_t
measure_data(nghttp2_session *engine, int32_t id, uint8_t *unused, size_t room,
			 uint32_t *flags, nghttp2_data_source *source, void *session)
{
	Stream *stream = source->ptr;
	Exchange *exchange = &stream->exchange;
	size_t length = MIN(room, exchange->output.length);
	nghttp2_nv trailers[2];

	*flags |= NGHTTP2_DATA_FLAG_NO_COPY;
	if (length == exchange->output.length && exchange->is_finished)
	{
		*flags |= NGHTTP2_DATA_FLAG_EOF;
		if (exchange->grpc_status == NO_GRPC_STATUS)
			return length;
		*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
		if (nghttp2_submit_trailer(engine, id, trailers,
								   grpc_trailers(exchange, trailers)) != 0)
			return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	}
	else if (length == 0)
	{
		stream->is_deferred = true;
		return NGHTTP2_ERR_DEFERRED;
	}
	return length;
}

static void
open_window(Stream *stream)
{
	if (stream->withheld == 0 || stream->exchange.output.length >= CALL_BACKLOG_HIGH)
		return;
	nghttp2_session_consume_stream(engine_of(stream), stream->id, stream->withheld);
	stream->withheld = 0;
}

static int
send_data(nghttp2_session *engine, nghttp2_frame *frame, const uint8_t *frame_head,
		  size_t length, nghttp2_data_source *source, void *argument)
{
	Session *session = argument;
	Stream *stream = source->ptr;

	queue_add(session->out, frame_head, FRAME_HEAD_BYTES);
	exchange_move_output(&stream->exchange, session->out, length);
	open_window(stream);
	return session->out->length >= WRITE_BYTES ? NGHTTP2_ERR_PAUSE : 0;
}

static void
respond(Exchange *exchange, int status, const char *type, size_t length)
{
	Stream *stream = (Stream *) exchange;
	nghttp2_data_provider body = {{.ptr = stream}, measure_data};
	char digits[16] = "200";
	nghttp2_nv headers[2];

	if (status != 200)
		snprintf(digits, sizeof(digits), "%d", status);
	headers[0] = header(":status", digits, false);
	headers[1] = header("content-type", type, true);
	nghttp2_submit_response(engine_of(stream), stream->id, headers, 2, &body);
}

static void
resume(Stream *stream)
{
	if (stream->is_deferred)
		nghttp2_session_resume_data(engine_of(stream), stream->id);
	stream->is_deferred = false;
}

static uint8_t *
write_piece(Exchange *exchange, size_t length)
{
	resume((Stream *) exchange);
	return queue_extend(&exchange->output, length);
}

static void
finish(Exchange *exchange)
{
	Stream *stream = (Stream *) exchange;
	nghttp2_nv headers[4];

	if (exchange->has_responded)
	{
		resume(stream);
		return;
	}
	headers[0] = header(":status", "200", true);
	headers[1] = header("content-type", "application/grpc", true);
	nghttp2_submit_response(engine_of(stream), stream->id, headers,
							2 + grpc_trailers(exchange, headers + 2), NULL);
}

static const Carrier carrier = {true, respond, write_piece, finish};

static bool
opens_request(const nghttp2_frame *frame)
{
	return frame->hd.type == NGHTTP2_HEADERS &&
		   frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static bool
ends_stream(const nghttp2_frame *frame)
{
	return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
		   (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

static int
on_begin_headers(nghttp2_session *engine, const nghttp2_frame *frame, void *argument)
{
	Session *session = argument;
	Stream *stream;

	if (!opens_request(frame))
		return 0;
	stream = allocated(malloc(sizeof(Stream)));
	exchange_open(&stream->exchange, &carrier, session->connection);
	stream->id = frame->hd.stream_id;
	stream->is_deferred = false;
	stream->withheld = 0;
	LIST_INSERT_HEAD(&session->streams, stream, in_session);
	nghttp2_session_set_stream_user_data(engine, stream->id, stream);
	return 0;
}

static int
on_header(nghttp2_session *engine, const nghttp2_frame *frame, const uint8_t *name,
		  size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
		  void *argument)
{
	Session *session = argument;

	/* Nothing comes between the frames of a head, so its stream is the newest. */
	Stream *stream = LIST_FIRST(&session->streams);

	if (!opens_request(frame) || stream == NULL || stream->id != frame->hd.stream_id ||
		exchange_add_header(&stream->exchange, (const char *) name, name_length,
							(const char *) value, value_length))
		return 0;
	return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int
on_frame(nghttp2_session *engine, const nghttp2_frame *frame, void *session)
{
	Stream *stream = nghttp2_session_get_stream_user_data(engine, frame->hd.stream_id);

	if (stream != NULL && opens_request(frame))
		route_request(&stream->exchange);
	if (stream != NULL && ends_stream(frame))
		exchange_receive_end(&stream->exchange);
	return 0;
}

static int
on_data(nghttp2_session *engine, uint8_t flags, int32_t id, const uint8_t *bytes,
		size_t length, void *session)
{
	Stream *stream = nghttp2_session_get_stream_user_data(engine, id);

	nghttp2_session_consume_connection(engine, length);
	if (stream == NULL)
		return 0;
	exchange_receive(&stream->exchange, bytes, length);
	stream->withheld += length;
	open_window(stream);
	return 0;
}

/* A response that ends before its request tells the client to stop sending. */
static int
on_frame_sent(nghttp2_session *engine, const nghttp2_frame *frame, void *session)
{
	int32_t id = frame->hd.stream_id;

	if (ends_stream(frame) && nghttp2_session_get_stream_remote_close(engine, id) == 0)
		nghttp2_submit_rst_stream(engine, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
	return 0;
}

static void
free_stream(Stream *stream)
{
	exchange_close(&stream->exchange);
	LIST_REMOVE(stream, in_session);
	free(stream);
}

static int
on_stream_closed(nghttp2_session *engine, int32_t id, uint32_t error, void *session)
{
	Stream *stream = nghttp2_session_get_stream_user_data(engine, id);

	if (stream != NULL)
		free_stream(stream);
	return 0;
}

static bool
wind_down(Connection *connection)
{
	Session *session = connection->session;

	if (!session->said_goodbye)
		nghttp2_submit_goaway(session->engine, NGHTTP2_FLAG_NONE,
							  nghttp2_session_get_last_proc_stream_id(session->engine),
							  NGHTTP2_NO_ERROR, NULL, 0);
	session->said_goodbye = true;
	return true;
}

static bool
receive(Connection *connection, const uint8_t *bytes, size_t length)
{
	Session *session = connection->session;

	if (nghttp2_session_mem_recv(session->engine, bytes, length) < 0)
		return false;
	if (connection->is_surplus && connection->used_at != 0)
		wind_down(connection);

	/* Most requests get no reply in this turn, and then nothing is written. */
	if (nghttp2_session_want_write(session->engine) ||
		!nghttp2_session_want_read(session->engine))
		connection_write_soon(connection);
	return true;
}

static bool
produce(Connection *connection, ByteQueue *out)
{
	Session *session = connection->session;
	const uint8_t *bytes;
	ssize_t length = 1;

	session->out = out;
	while (length > 0 && out->length < WRITE_BYTES)
	{
		length = nghttp2_session_mem_send(session->engine, &bytes);
		if (length > 0)
			queue_add(out, bytes, length);
	}
	connection->is_closing = !nghttp2_session_want_read(session->engine) &&
							 !nghttp2_session_want_write(session->engine);
	return length >= 0;
}

static void
close_session(Connection *connection)
{
	Session *session = connection->session;

	for (Stream *next, *each = LIST_FIRST(&session->streams); each != NULL; each = next)
	{
		next = LIST_NEXT(each, in_session);
		free_stream(each);
	}
	nghttp2_session_del(session->engine);
	free(session);
}

static const Protocol protocol = {receive, produce, wind_down, close_session};

static nghttp2_session *
new_engine(Session *session)
{
	nghttp2_session_callbacks *callbacks = NULL;
	nghttp2_option *options = NULL;
	nghttp2_session *engine = NULL;

	nghttp2_session_callbacks_new(&callbacks);
	nghttp2_session_callbacks_set_on_begin_headers_callback(allocated(callbacks),
															on_begin_headers);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_send_data_callback(callbacks, send_data);
	nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);

	nghttp2_option_new(&options);
	nghttp2_option_set_no_auto_window_update(allocated(options), true);
	nghttp2_option_set_no_closed_streams(options, true);
	nghttp2_option_set_stream_reset_rate_limit(options, RESET_BURST, RESETS_A_SECOND);

	/* Its checks would turn away clientv3, whose :authority is often not a valid one. */
	nghttp2_option_set_no_http_messaging(options, true);

	nghttp2_session_server_new2(&engine, callbacks, session, options);
	nghttp2_option_del(options);
	nghttp2_session_callbacks_del(callbacks);
	return allocated(engine);
}

void
http2_begin(Connection *connection)
{
	Session *session = allocated(calloc(1, sizeof(Session)));
	const nghttp2_settings_entry ours[] = {
		{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, settings.max_concurrent_streams},
		{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
		{NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MAX_HEAD_BYTES},
		{NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
	};

	session->connection = connection;
	session->engine = new_engine(session);
	nghttp2_submit_settings(session->engine, NGHTTP2_FLAG_NONE, ours,
							sizeof(ours) / sizeof(ours[0]));
	nghttp2_session_set_local_window_size(session->engine, NGHTTP2_FLAG_NONE, 0,
										  CONNECTION_WINDOW);
	connection->protocol = &protocol;
	connection->session = session;
}
