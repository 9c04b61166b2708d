/*
 * A gRPC client over nghttp2 and protobuf-c, with the methods of etcd. A channel is one
 * blocking connection that carries any number of calls, and belongs to one thread.
 */
#ifndef GRPC_H
#define GRPC_H

#include <stdbool.h>
#include <sys/socket.h>

#include "buffer.h"
#include "lock.pb-c.h"
#include "rpc.pb-c.h"

/* The status of a call that has not ended, or whose stream was reset. */
#define GRPC_NO_STATUS (-1)

typedef struct GrpcChannel GrpcChannel;
typedef struct GrpcCall GrpcCall;

typedef struct GrpcMethod
{
	const char *path;
	const ProtobufCMessageDescriptor *response;
	bool streaming; /* it takes any number of messages, where others take exactly one */
} GrpcMethod;

extern const GrpcMethod etcd_range, etcd_put, etcd_delete_range, etcd_txn, etcd_watch,
	etcd_lease_grant, etcd_lease_revoke, etcd_lease_keep_alive, etcd_lock, etcd_unlock,
	etcd_compact;

/* The owner sets the first three, and may use the call again and again. */
struct GrpcCall
{
	void *owner;
	void (*on_message)(GrpcCall *call, void *response); /* which lasts until it returns */
	void (*on_end)(GrpcCall *call);						/* may be NULL */

	const GrpcMethod *method;
	int32_t stream; /* zero unless the call is open */
	long status;
	char complaint[256];

	GrpcChannel *channel;
	Buffer outgoing;
	size_t written;
	Buffer incoming; /* ends with a message that is not yet whole */
};

/* NULL if nobody answers. With TLS, any certificate is accepted. */
extern GrpcChannel *grpc_connect(const struct sockaddr *address, socklen_t size,
								 bool tls);
extern int grpc_socket(const GrpcChannel *channel);

/* Later calls carry the token, which the caller keeps. */
extern void grpc_set_token(GrpcChannel *channel, const char *token);

/* Both free memory. Forget a channel's calls before closing it. */
extern void grpc_forget(GrpcCall *call);
extern void grpc_close(GrpcChannel *channel);

/* Begins the call, after cancelling it if it is still open. */
extern void grpc_begin(GrpcCall *call, GrpcChannel *channel, const GrpcMethod *method);
extern void grpc_cancel(GrpcCall *call);

/* Queues a request, which is a message of protobuf-c's. */
extern void grpc_write(GrpcCall *call, const void *request);

/*
 * Both are false once the connection is lost. Receiving reads once, runs the callbacks,
 * and then flushes what they have queued.
 */
extern bool grpc_flush(GrpcChannel *channel);
extern bool grpc_receive(GrpcChannel *channel);

static inline ProtobufCBinaryData
grpc_bytes(const char *data, size_t length)
{
	return (ProtobufCBinaryData){length, (uint8_t *) data};
}

#endif
