/*
 * service.h
 *	  What the transports see of etcd's services.
 *
 * Everything runs on one event loop.  A transport owns the memory of a Call, and takes it
 * through these steps:
 *
 *	call_begin			once, when its headers have come
 *	call_receive		for each request; exactly once unless the method takes a stream
 *	call_half_close		when a stream of requests has ended
 *	call_drained		when the backlog has fallen below CALL_BACKLOG_LOW
 *
 * A call ends in one of two ways, and neither side touches it afterwards: the service
 * calls finish, which it may do inside any of these steps, or the transport calls
 * call_cancel.  The transport enforces the client's deadline, by cancelling.
 *
 * send and finish only queue bytes: they never call back into the service.
 */
#ifndef ETCDWATCH_GATEWAY_SERVICE_H
#define ETCDWATCH_GATEWAY_SERVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include <event2/event.h>
#include <protobuf-c/protobuf-c.h>

/* Clients choose features by this, and some cannot parse a suffix. */
#define ETCD_VERSION "3.6.0"

/*
 * Watchers rest while their call has this much to send: the less, the more calls there
 * are.
 */
#define CALL_BACKLOG_HIGH (1024 * 1024)
#define CALL_BACKLOG_LOW (32 * 1024)

/* As in etcd, a message may be this much larger than the largest write. */
#define MESSAGE_MARGIN_BYTES ((size_t) 512 * 1024)

typedef enum GrpcCode
{
	GRPC_OK = 0,
	GRPC_CANCELLED = 1,
	GRPC_UNKNOWN = 2,
	GRPC_INVALID_ARGUMENT = 3,
	GRPC_DEADLINE_EXCEEDED = 4,
	GRPC_NOT_FOUND = 5,
	GRPC_ALREADY_EXISTS = 6,
	GRPC_PERMISSION_DENIED = 7,
	GRPC_RESOURCE_EXHAUSTED = 8,
	GRPC_FAILED_PRECONDITION = 9,
	GRPC_ABORTED = 10,
	GRPC_OUT_OF_RANGE = 11,
	GRPC_UNIMPLEMENTED = 12,
	GRPC_INTERNAL = 13,
	GRPC_UNAVAILABLE = 14,
	GRPC_DATA_LOSS = 15,
	GRPC_UNAUTHENTICATED = 16
} GrpcCode;

#define GRPC_CODES (GRPC_UNAUTHENTICATED + 1)

extern const char *const grpc_code_names[GRPC_CODES];

typedef struct Call Call;

typedef struct Method
{
	const char *name;		   /* gRPC's path, such as "/etcdserverpb.KV/Range" */
	const char *json_paths[2]; /* what follows "/v3/"; NULL for none */

	/* NULL if the method is not served: call_begin then finishes the call. */
	const ProtobufCMessageDescriptor *request;
	const ProtobufCMessageDescriptor *response;
	bool takes_stream;
	bool gives_stream;

	/* The rest is the service's own. */
	bool is_public;	 /* it needs no login */
	bool is_lasting; /* it may wait for ever, so a gateway that stops ends it */
	void (*receive)(Call *call, const ProtobufCMessage *request);
	const char *alternative; /* to a method that is not served */
} Method;

typedef struct Transport
{
	/*
	 * Queues one response: the message, followed by "length" bytes that are further
	 * fields of it, already encoded.  That way an event is encoded once for all its
	 * watchers. Both are the caller's again on return.
	 */
	void (*send)(Call *call, const ProtobufCMessage *message, const uint8_t *fields,
				 size_t length);

	/*
	 * Ends the call after what was sent.  The text is NULL with GRPC_OK, and is copied.
	 */
	void (*finish)(Call *call, GrpcCode code, const char *text);

	/* The bytes that were sent on this call and that the kernel has not yet taken. */
	size_t (*backlog)(Call *call);
} Transport;

/* What a service does about the later steps of a call.  Any of them may be NULL. */
typedef struct CallHooks
{
	void (*half_closed)(Call *call);
	void (*drained)(Call *call);
	void (*ended)(Call *call); /* by either side */
} CallHooks;

struct Call
{
	/*
	 * The transport zeroes the struct and sets these.  Strings last as long as the
	 * call.
	 */
	const Transport *transport;
	const Method *method;
	const char *token;			  /* "token" or "authorization" as it came, or NULL */
	const char *certificate_name; /* the common name of a verified client, or NULL */
	const char *authority;		  /* ":authority" or Host, or NULL */
	bool is_tls;
	bool is_json;	   /* a watch then ends with its last watcher */
	bool needs_leader; /* "hasleader: true" */

	/* The rest is the service's own. */
	struct Role *role;
	size_t request_size;
	const CallHooks *hooks;
	void *state;
	int64_t number; /* of the request, which the response repeats */
	LIST_ENTRY(Call) among_lasting;
};

/* All methods, served or not. */
extern const Method service_methods[];
extern const size_t service_method_count;

extern void call_begin(Call *call);

/* The request, whose encoding has "size" bytes, is the caller's again on return. */
extern void call_receive(Call *call, const ProtobufCMessage *request, size_t size);
extern void call_half_close(Call *call);

/* May be called more often than is needed, but not from within send or finish. */
extern void call_drained(Call *call);
extern void call_cancel(Call *call);

typedef struct ServiceSettings
{
	const char *dbname; /* a name, connection string or URI; NULL for libpq's defaults */
	const char *host;	/* these three apply where dbname is silent */
	const char *port;
	const char *user;
	const char *name;			  /* of the one member */
	char **advertise_client_urls; /* ends with NULL; NULL for each request's authority */
	bool logins;				  /* calls need a token or a client certificate */
	int64_t token_ttl_ms;
	int64_t progress_notify_interval_ms;
	size_t max_request_bytes; /* of a write */
	size_t max_txn_ops;
	size_t max_watchers;
} ServiceSettings;

#define SERVICE_SETTINGS_DEFAULT                                                         \
	{                                                                                    \
		.name = "default", .token_ttl_ms = 300 * 1000,                                   \
		.progress_notify_interval_ms = 600 * 1000, .max_request_bytes = 1536 * 1024,     \
		.max_txn_ops = 128, .max_watchers = 100000                                       \
	}

/*
 * Begins to connect, and keeps trying.  The settings must last.  Returns false, having
 * logged why, if they cannot work.
 */
extern bool service_start(struct event_base *base, const ServiceSettings *settings);

/*
 * Refuses new calls, ends streams and waits with Unavailable, and calls "stopped" from
 * the loop once the requests in progress have been answered.
 */
extern void service_stop(void (*stopped)(void *argument), void *argument);

/* Closes the connections and frees everything.  All calls must have ended. */
extern void service_free(void);

typedef struct Metric
{
	const char *name;
	const char *help;
	double value;
	bool is_counter; /* some of etcd's gauges end in "_total" too */
} Metric;

/* "problem" is NULL if the gateway can serve.  The arguments last until the return. */
typedef void (*ProbeDone)(void *argument, const char *problem, const Metric *metrics,
						  size_t count);

/*
 * Asks the database whether it serves.  Calls "done" exactly once, within three seconds
 * and perhaps before returning.  The metrics are the services' own and the extension's
 * status.
 */
extern void service_probe(bool with_metrics, ProbeDone done, void *argument);

#endif
