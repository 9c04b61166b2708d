/* gRPC over nghttp2: one connection to loopback that carries one call at a time. */
#ifndef GRPC_H
#define GRPC_H

#include "protobuf.h"

typedef struct Grpc Grpc;

/* Called for each message of the current call. */
typedef void (*GrpcCallback)(void *owner, Bytes message);

extern Grpc *grpc_connect(int port, GrpcCallback on_message, void *owner);
extern int grpc_socket(const Grpc *grpc);

/*
 * Begins a call, and cancels the one before if it is still open. A streaming call
 * takes any number of messages, and any other exactly one.
 */
extern void grpc_begin(Grpc *grpc, const char *method, bool streaming);
extern bool grpc_is_open(const Grpc *grpc, const char *method);
extern void grpc_cancel(Grpc *grpc);

/* Queues a message for the current call, and leaves the buffer empty. */
extern void grpc_write(Grpc *grpc, Buffer *message);
extern void grpc_flush(Grpc *grpc);

/*
 * Reads what has arrived; true if the call ended well. If it failed, the process ends.
 * Reading may queue acknowledgements, so flush afterwards.
 */
extern bool grpc_receive(Grpc *grpc);

#endif
