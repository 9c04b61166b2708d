#include "grpc.h"

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <obstack.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

/* A flag byte and a length come before each message. */
#define MESSAGE_HEADER 5

/* Large enough that flow control never holds the server back. */
#define RECEIVE_WINDOW (1 << 30)
#define READ_BYTES (256 * 1024)

struct GrpcChannel
{
	int socket;
	SSL *tls;
	nghttp2_session *session;
	const char *token;
	struct obstack arena; /* holds the response that is being delivered */
	Buffer frames;
	bool in_session; /* nghttp2 is running callbacks, and must not be entered again */
};

static void
check(ssize_t code)
{
	if (code < 0)
		errx(2, "HTTP/2: %s", nghttp2_strerror((int) code));
}

static ssize_t
provide_body(nghttp2_session *session, int32_t stream, uint8_t *to, size_t room,
			 uint32_t *flags, nghttp2_data_source *source, void *channel)
{
	GrpcCall *call = nghttp2_session_get_stream_user_data(session, stream);
	size_t length = call ? MIN(room, call->outgoing.length - call->written) : 0;

	(void) source, (void) channel;
	if (length == 0)
		return NGHTTP2_ERR_DEFERRED;
	memcpy(to, call->outgoing.data + call->written, length);
	call->written += length;
	if (call->written == call->outgoing.length)
	{
		call->written = call->outgoing.length = 0;
		if (!call->method->streaming)
			*flags |= NGHTTP2_DATA_FLAG_EOF;
	}
	return (ssize_t) length;
}

static void *
take_from_arena(void *arena, size_t size)
{
	return obstack_alloc((struct obstack *) arena, size);
}

static void
leave_in_arena(void *arena, void *memory)
{
	(void) arena, (void) memory;
}

/* A malloc for each field would make a benchmark measure its client. */
static void
deliver(GrpcCall *call, const char *data, size_t length)
{
	struct obstack *arena = &call->channel->arena;
	ProtobufCAllocator allocator = {take_from_arena, leave_in_arena, arena};
	void *response;

	response = protobuf_c_message_unpack(call->method->response, &allocator, length,
										 (const uint8_t *) data);
	if (response == NULL)
		errx(2, "%s gave a malformed response", call->method->path);
	call->on_message(call, response);

	/* The response is the first thing in the arena. */
	obstack_free(arena, response);
}

static int
on_body(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
		size_t size, void *channel)
{
	GrpcCall *call = nghttp2_session_get_stream_user_data(session, stream);
	Buffer *incoming;
	size_t used = 0;

	(void) flags, (void) channel;
	if (call == NULL)
		return 0;
	incoming = &call->incoming;
	buffer_append(incoming, data, size);
	while (incoming->length - used >= MESSAGE_HEADER)
	{
		uint32_t length;

		memcpy(&length, incoming->data + used + 1, sizeof length);
		length = ntohl(length);
		if (incoming->length - used - MESSAGE_HEADER < length)
			break;
		deliver(call, incoming->data + used + MESSAGE_HEADER, length);

		/* The owner may have cancelled the call, or begun it anew. */
		if (call->stream != stream)
			return 0;
		used += MESSAGE_HEADER + length;
	}
	if (used > 0)
	{
		incoming->length -= used;
		memmove(incoming->data, incoming->data + used, incoming->length);
	}
	return 0;
}

static int
on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		  size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
		  void *channel)
{
	GrpcCall *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);

	(void) name_length, (void) value_length, (void) flags, (void) channel;
	if (call && strcmp((const char *) name, "grpc-status") == 0)
		call->status = strtol((const char *) value, NULL, 10);
	else if (call && strcmp((const char *) name, "grpc-message") == 0)
		snprintf(call->complaint, sizeof call->complaint, "%s", (const char *) value);
	return 0;
}

/* A server may end a stream whose other direction is still open. */
static int
on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *channel)
{
	int32_t stream = frame->hd.stream_id;

	(void) channel;
	if (frame->hd.type == NGHTTP2_HEADERS &&
		(frame->hd.flags & NGHTTP2_FLAG_END_STREAM) &&
		nghttp2_session_get_stream_local_close(session, stream) == 0)
		check(nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream,
										NGHTTP2_NO_ERROR));
	return 0;
}

static int
on_close(nghttp2_session *session, int32_t stream, uint32_t code, void *channel)
{
	GrpcCall *call = nghttp2_session_get_stream_user_data(session, stream);

	(void) channel;
	if (call == NULL)
		return 0;
	if (call->status == GRPC_NO_STATUS)
		snprintf(call->complaint, sizeof call->complaint, "%s",
				 nghttp2_http2_strerror(code));
	call->stream = 0;
	if (call->on_end != NULL)
		call->on_end(call);
	return 0;
}

static bool
start_tls(GrpcChannel *channel)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());

	channel->tls = SSL_new(context);
	SSL_CTX_free(context);
	if (channel->tls == NULL)
		return false;

	/* A read that finds only a session ticket must not wait for more. */
	SSL_clear_mode(channel->tls, SSL_MODE_AUTO_RETRY);
	SSL_set_alpn_protos(channel->tls, (const unsigned char *) "\2h2", 3);
	SSL_set_fd(channel->tls, channel->socket);
	return SSL_connect(channel->tls) == 1;
}

static void
start_session(GrpcChannel *channel)
{
	nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
									 RECEIVE_WINDOW};
	nghttp2_session_callbacks *callbacks;

	check(nghttp2_session_callbacks_new(&callbacks));
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_body);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
	check(nghttp2_session_client_new(&channel->session, callbacks, channel));
	nghttp2_session_callbacks_del(callbacks);
	check(nghttp2_submit_settings(channel->session, NGHTTP2_FLAG_NONE, &window, 1));
	check(nghttp2_session_set_local_window_size(channel->session, NGHTTP2_FLAG_NONE, 0,
												RECEIVE_WINDOW));
}

GrpcChannel *
grpc_connect(const struct sockaddr *address, socklen_t size, bool tls)
{
	GrpcChannel *channel = allocate(1, sizeof(GrpcChannel));
	int on = 1;

	obstack_begin(&channel->arena, READ_BYTES);
	start_session(channel);
	channel->socket = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (address->sa_family != AF_UNIX)
		setsockopt(channel->socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
	if (connect(channel->socket, address, size) == 0 && (!tls || start_tls(channel)) &&
		grpc_flush(channel))
		return channel;
	grpc_close(channel);
	return NULL;
}

int
grpc_socket(const GrpcChannel *channel)
{
	return channel->socket;
}

void
grpc_set_token(GrpcChannel *channel, const char *token)
{
	channel->token = token;
}

void
grpc_forget(GrpcCall *call)
{
	grpc_cancel(call);
	free(call->outgoing.data);
	free(call->incoming.data);
	call->outgoing = call->incoming = (Buffer){0};
}

void
grpc_close(GrpcChannel *channel)
{
	nghttp2_session_del(channel->session);
	SSL_free(channel->tls);
	close(channel->socket);
	obstack_free(&channel->arena, NULL);
	free(channel->frames.data);
	free(channel);
}

static nghttp2_nv
header(const char *name, const char *value)
{
	return (nghttp2_nv){(uint8_t *) name, (uint8_t *) value, strlen(name), strlen(value),
						NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE};
}

void
grpc_begin(GrpcCall *call, GrpcChannel *channel, const GrpcMethod *method)
{
	nghttp2_data_provider body = {.read_callback = provide_body};
	nghttp2_nv headers[] = {
		header(":method", "POST"),
		header(":scheme", channel->tls ? "https" : "http"),
		header(":authority", "localhost"),
		header(":path", method->path),
		header("content-type", "application/grpc"),
		header("te", "trailers"),
		header("token", channel->token ? channel->token : ""),
	};
	size_t count = sizeof headers / sizeof *headers - (channel->token == NULL);

	grpc_cancel(call);
	call->channel = channel;
	call->method = method;
	call->status = GRPC_NO_STATUS;
	call->complaint[0] = '\0';
	call->written = call->outgoing.length = call->incoming.length = 0;
	call->stream =
		nghttp2_submit_request(channel->session, NULL, headers, count, &body, call);
	check(call->stream);
}

void
grpc_cancel(GrpcCall *call)
{
	if (call->stream == 0)
		return;
	nghttp2_session_set_stream_user_data(call->channel->session, call->stream, NULL);
	check(nghttp2_submit_rst_stream(call->channel->session, NGHTTP2_FLAG_NONE,
									call->stream, NGHTTP2_CANCEL));
	call->stream = 0;
}

void
grpc_write(GrpcCall *call, const void *request)
{
	size_t length = protobuf_c_message_get_packed_size(request);

	buffer_append(&call->outgoing, "", 1); /* not compressed */
	buffer_append_int32(&call->outgoing, length);
	protobuf_c_message_pack(request, (uint8_t *) buffer_extend(&call->outgoing, length));

	/* Fails, harmlessly, unless the stream was waiting for a message. */
	(void) nghttp2_session_resume_data(call->channel->session, call->stream);
}

static bool
send_all(GrpcChannel *channel, const Buffer *frames)
{
	ssize_t length;

	for (size_t sent = 0; sent < frames->length; sent += length)
	{
		length = channel->tls ? SSL_write(channel->tls, frames->data + sent,
										  (int) (frames->length - sent))
							  : send(channel->socket, frames->data + sent,
									 frames->length - sent, MSG_NOSIGNAL);
		if (length <= 0)
			return false;
	}
	return true;
}

/* Gathers the frames, so that a request costs one system call, as it does in libpq. */
bool
grpc_flush(GrpcChannel *channel)
{
	const uint8_t *frame;
	ssize_t length;

	if (channel->in_session)
		return true;

	channel->in_session = true;
	channel->frames.length = 0;
	while ((length = nghttp2_session_mem_send(channel->session, &frame)) > 0)
		buffer_append(&channel->frames, frame, length);
	channel->in_session = false;
	check(length);
	return send_all(channel, &channel->frames);
}

bool
grpc_receive(GrpcChannel *channel)
{
	static _Thread_local uint8_t arrived[READ_BYTES];
	ssize_t length = channel->tls ? SSL_read(channel->tls, arrived, sizeof arrived)
								  : read(channel->socket, arrived, sizeof arrived);

	if (length <= 0)
		return channel->tls &&
			   SSL_get_error(channel->tls, (int) length) == SSL_ERROR_WANT_READ;
	channel->in_session = true;
	check(nghttp2_session_mem_recv(channel->session, arrived, length));
	channel->in_session = false;

	/* After a GOAWAY, the session ends with its last call. */
	return grpc_flush(channel) && nghttp2_session_want_read(channel->session);
}
