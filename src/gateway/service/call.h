/*
 * call.h
 *	  What the services share: answering a call, in etcd's words, and each other's
 *	  methods.
 */
#ifndef GATEWAY_CALL_H
#define GATEWAY_CALL_H

#include <stdlib.h>

#include "database/database.h"
#include "log.h"
#include "rpc.pb-c.h"
#include "service/service.h"

typedef Etcdserverpb__ResponseHeader ResponseHeader;

/* Clients match the whole text. */
typedef struct Refusal
{
	GrpcCode code;
	const char *text;
} Refusal;

#define ETCD_ERROR(code, text) ((Refusal){code, "etcdserver: " text})
#define NO_REFUSAL ((Refusal){GRPC_OK, NULL})

/* Requests of each kind, those within a Txn included. */
typedef struct Counters
{
	size_t ranges;
	size_t puts;
	size_t deletes;
	size_t txns;
	size_t events;
	size_t watch_streams;
	size_t leases_granted;
	size_t leases_revoked;
	size_t leases_renewed;
} Counters;

/* service.c */

extern const ServiceSettings *service_settings;
extern struct event_base *service_loop;
extern Counters service_counters;

/* Why no call should begin now, or NO_REFUSAL. */
extern Refusal service_refusal(const Call *call);

/* call.c */

extern ResponseHeader header_at(int64_t revision);

/* Its text may last only until the next call of this function. */
extern Refusal refusal_of(Failure failure, const char *message);

/* Each ends the call. */
extern void call_reply(Call *call, const ProtobufCMessage *response);
extern void call_reply_with_header(Call *call, int64_t revision); /* and nothing else */
extern void call_refuse(Call *call, Refusal refusal);

/* A callback for a packed request, whose owner is a call that needs only its header. */
extern void call_reply_when_done(void *owner, const Outcome *outcome);

/* Ends the call and returns true if the outcome is a failure. */
extern bool call_failed(Call *call, const Outcome *outcome);

/* Ends the call and returns true if its request is more than a write may be. */
extern bool call_is_too_large(Call *call);

/* Abandons the job if the call ends first.  Its callback must end the call. */
extern void call_await(Call *call, Job *job);

/* Ends the lasting calls that service_refusal would now turn away. */
extern void calls_review(void);

/* entries.c */

/* The results point into the arguments. */
extern PackedBytes bytes_from(ProtobufCBinaryData binary);
extern ProtobufCBinaryData binary_from(PackedBytes bytes);
extern PackedSpan span_from(ProtobufCBinaryData key, ProtobufCBinaryData range_end);
extern Mvccpb__KeyValue key_value_from(const PackedEntry *entry);

/* kv_reply.c: the callback of any KV request, whose owner is the call */

extern void kv_reply(void *owner, const Outcome *outcome);

/* auth.c */

/* Sets the call's role, unless it has one. */
extern Refusal auth_identify(Call *call);
extern void auth_expire_tokens(int64_t now);

/* probe.c */

extern void probes_free(void);

/* The methods, by file. */

typedef void Receiver(Call *call, const ProtobufCMessage *message);

extern Receiver kv_range, kv_put, kv_delete_range, kv_txn, kv_compact;
extern Receiver watch_receive;
extern Receiver lease_grant, lease_revoke, lease_keep_alive, lease_time_to_live,
	lease_leases;
extern Receiver lock_lock, lock_unlock, election_campaign;
extern Receiver election_proclaim, election_leader, election_observe, election_resign;
extern Receiver cluster_member_list, maintenance_status, maintenance_alarm,
	maintenance_defragment, health_check;
extern Receiver auth_authenticate, auth_status;

#endif
