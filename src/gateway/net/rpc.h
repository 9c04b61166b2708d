/*
 * rpc.h
 *	  What gRPC and the JSON API share: a service's call, carried by an exchange.
 */
#ifndef GATEWAY_NET_RPC_H
#define GATEWAY_NET_RPC_H

#include "net/exchange.h"
#include "net/scratch.h"

typedef struct Rpc Rpc;

typedef struct Encoding
{
	/* These two are the Handler's.  They pass on requests with rpc_deliver. */
	size_t (*read)(Rpc *rpc, const uint8_t *bytes, size_t length);
	void (*read_end)(Rpc *rpc, const uint8_t *bytes, size_t length);

	/* As the Transport's.  The message alone encodes to "size" bytes. */
	void (*send)(Rpc *rpc, const ProtobufCMessage *message, size_t size,
				 const uint8_t *fields, size_t length);
	void (*finish)(Rpc *rpc, GrpcCode code, const char *text);
	bool is_json;
} Encoding;

struct Rpc
{
	Call call; /* must be first */
	Exchange *exchange;
	const Encoding *encoding;
	bool is_open; /* the service has the call */
	bool has_request;
	bool reply_was_dropped;
	size_t parsed_in_vain; /* the encoding's own */
	struct event *deadline;
};

/* Becomes the exchange's handler.  A negative timeout is none. */
extern void rpc_begin(Exchange *exchange, const Method *method, const Encoding *encoding,
					  int64_t timeout_us);

/* Prepares the memory into which one request is decoded. */
extern void rpc_open_scratch(Scratch *scratch);

/* Gives the service a request.  The call may have ended on return. */
extern void rpc_deliver(Rpc *rpc, const ProtobufCMessage *request, size_t size);

/* Ends the call without its service. */
extern void rpc_fail(Rpc *rpc, GrpcCode code, const char *format, ...) PRINTF_LIKE(3);

/* Fails the call, and returns true, if no message may have that size. */
extern bool rpc_refuses_size(Rpc *rpc, size_t size);

#endif
