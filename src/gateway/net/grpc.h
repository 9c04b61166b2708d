/*
 * grpc.h
 *	  gRPC: the framing of messages, deadlines and statuses.
 */
#ifndef GATEWAY_NET_GRPC_H
#define GATEWAY_NET_GRPC_H

#include "net/exchange.h"

#define GRPC_CONTENT_TYPE "application/grpc"

/* Begins the call that the path names, or answers that there is none. */
extern void grpc_serve(Exchange *exchange, const char *path);

#endif
