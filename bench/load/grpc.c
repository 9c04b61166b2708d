#include "grpc.h"

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* A flag byte and a length come before each message. */
#define MESSAGE_HEADER 5

/* Large enough that flow control never holds etcd back. */
#define RECEIVE_WINDOW (1 << 30)

#define NO_STATUS (-1)

struct Grpc
{
	int socket;
	nghttp2_session *session;
	GrpcCallback on_message;
	void *owner;

	/* The current call; "stream" is zero if there is none. */
	int32_t stream;
	const char *method;
	bool streaming;
	long status;
	char complaint[256];

	Buffer outgoing;
	size_t written;
	Buffer incoming; /* ends with a message that is not yet whole */
};

static void
check(ssize_t code)
{
	if (code < 0)
		errx(1, "HTTP/2: %s", nghttp2_strerror((int) code));
}

static ssize_t
provide_body(nghttp2_session *session, int32_t stream, uint8_t *to, size_t room,
			 uint32_t *flags, nghttp2_data_source *source, void *user_data)
{
	Grpc *grpc = user_data;
	size_t length = MIN(room, grpc->outgoing.length - grpc->written);

	(void) session;
	(void) source;
	if (stream != grpc->stream || length == 0)
		return NGHTTP2_ERR_DEFERRED;
	memcpy(to, grpc->outgoing.data + grpc->written, length);
	grpc->written += length;
	if (grpc->written == grpc->outgoing.length)
	{
		grpc->written = grpc->outgoing.length = 0;
		if (!grpc->streaming)
			*flags |= NGHTTP2_DATA_FLAG_EOF;
	}
	return (ssize_t) length;
}

static int
on_body(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
		size_t length, void *user_data)
{
	Grpc *grpc = user_data;

	(void) session;
	(void) flags;
	if (stream == grpc->stream)
		buffer_append(&grpc->incoming, data, length);
	return 0;
}

static int
on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		  size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
		  void *user_data)
{
	Grpc *grpc = user_data;

	(void) session;
	(void) name_length;
	(void) value_length;
	(void) flags;
	if (frame->hd.stream_id != grpc->stream)
		return 0;
	if (strcmp((const char *) name, "grpc-status") == 0)
		grpc->status = strtol((const char *) value, NULL, 10);
	else if (strcmp((const char *) name, "grpc-message") == 0)
		snprintf(grpc->complaint, sizeof grpc->complaint, "%s", (const char *) value);
	return 0;
}

static int
on_close(nghttp2_session *session, int32_t stream, uint32_t code, void *user_data)
{
	Grpc *grpc = user_data;

	(void) session;
	if (stream != grpc->stream)
		return 0;
	if (grpc->status != 0 || grpc->streaming)
		errx(1, "%s ended with status %ld (%s): %s", grpc->method, grpc->status,
			 nghttp2_http2_strerror(code), grpc->complaint);
	grpc->stream = 0;
	return 0;
}

Grpc *
grpc_connect(int port, GrpcCallback on_message, void *owner)
{
	Grpc *grpc = allocate(1, sizeof(Grpc));
	struct sockaddr_in address = {.sin_family = AF_INET,
								  .sin_port = htons(port),
								  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
									 RECEIVE_WINDOW};
	nghttp2_session_callbacks *callbacks;
	int on = 1;

	grpc->on_message = on_message;
	grpc->owner = owner;
	grpc->socket = socket(AF_INET, SOCK_STREAM, 0);
	if (grpc->socket < 0 ||
		connect(grpc->socket, (struct sockaddr *) &address, sizeof address) < 0 ||
		setsockopt(grpc->socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0)
		err(1, "could not connect to etcd");

	check(nghttp2_session_callbacks_new(&callbacks));
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_body);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
	check(nghttp2_session_client_new(&grpc->session, callbacks, grpc));
	nghttp2_session_callbacks_del(callbacks);
	check(nghttp2_submit_settings(grpc->session, NGHTTP2_FLAG_NONE, &window, 1));
	check(nghttp2_session_set_local_window_size(grpc->session, NGHTTP2_FLAG_NONE, 0,
												RECEIVE_WINDOW));
	grpc_flush(grpc);
	return grpc;
}

int
grpc_socket(const Grpc *grpc)
{
	return grpc->socket;
}

static nghttp2_nv
header(const char *name, const char *value)
{
	return (nghttp2_nv){(uint8_t *) name, (uint8_t *) value, strlen(name), strlen(value),
						NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE};
}

void
grpc_begin(Grpc *grpc, const char *method, bool streaming)
{
	nghttp2_data_provider body = {.read_callback = provide_body};
	nghttp2_nv headers[] = {
		header(":method", "POST"),
		header(":scheme", "http"),
		header(":authority", "localhost"),
		header(":path", method),
		header("content-type", "application/grpc"),
		header("te", "trailers"),
	};

	grpc_cancel(grpc);
	grpc->method = method;
	grpc->streaming = streaming;
	grpc->status = NO_STATUS;
	grpc->written = grpc->outgoing.length = grpc->incoming.length = 0;
	grpc->stream = nghttp2_submit_request(grpc->session, NULL, headers,
										  sizeof headers / sizeof *headers, &body, NULL);
	check(grpc->stream);
}

bool
grpc_is_open(const Grpc *grpc, const char *method)
{
	return grpc->stream != 0 && strcmp(grpc->method, method) == 0;
}

void
grpc_cancel(Grpc *grpc)
{
	if (grpc->stream != 0)
		check(nghttp2_submit_rst_stream(grpc->session, NGHTTP2_FLAG_NONE, grpc->stream,
										NGHTTP2_CANCEL));
	grpc->stream = 0;
}

void
grpc_write(Grpc *grpc, Buffer *message)
{
	buffer_append(&grpc->outgoing, "", 1); /* not compressed */
	buffer_append_int32(&grpc->outgoing, message->length);
	buffer_append(&grpc->outgoing, message->data, message->length);
	message->length = 0;

	/* Fails, harmlessly, unless the stream was waiting for a message. */
	(void) nghttp2_session_resume_data(grpc->session, grpc->stream);
}

/* Gathers the frames, so that a request costs one system call, as it does in libpq. */
void
grpc_flush(Grpc *grpc)
{
	static Buffer frames;
	const uint8_t *frame;
	ssize_t length;

	frames.length = 0;
	while ((length = nghttp2_session_mem_send(grpc->session, &frame)) > 0)
		buffer_append(&frames, frame, length);
	check(length);
	for (size_t sent = 0; sent < frames.length; sent += length)
	{
		length =
			send(grpc->socket, frames.data + sent, frames.length - sent, MSG_NOSIGNAL);
		if (length < 0)
			err(1, "could not write to etcd");
	}
}

static void
deliver_messages(Grpc *grpc)
{
	Buffer *incoming = &grpc->incoming;
	size_t used = 0;

	while (incoming->length - used >= MESSAGE_HEADER)
	{
		uint32_t length;

		memcpy(&length, incoming->data + used + 1, sizeof length);
		length = ntohl(length);
		if (incoming->length - used - MESSAGE_HEADER < length)
			break;
		grpc->on_message(grpc->owner,
						 (Bytes){incoming->data + used + MESSAGE_HEADER, length});
		used += MESSAGE_HEADER + length;
	}
	if (used > 0)
	{
		incoming->length -= used;
		memmove(incoming->data, incoming->data + used, incoming->length);
	}
}

bool
grpc_receive(Grpc *grpc)
{
	static uint8_t arrived[256 * 1024];
	bool was_open = grpc->stream != 0;
	ssize_t length = read(grpc->socket, arrived, sizeof arrived);

	if (length <= 0)
		errx(1, "lost the connection to etcd");
	check(nghttp2_session_mem_recv(grpc->session, arrived, length));
	deliver_messages(grpc);
	return was_open && grpc->stream == 0;
}
