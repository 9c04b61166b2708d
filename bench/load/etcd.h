/* What the requests of etcd's API and its recipe for a lock share. */
#ifndef ETCD_H
#define ETCD_H

#include "client.h"
#include "data.h"
#include "grpc.h"

typedef struct EtcdClient
{
	GrpcChannel *channel; /* perhaps other clients' too */
	GrpcCall call;
	int64_t renewals_awaited;
	Key lock_key;

	/* What to do with the response, and then when the call has ended. */
	void (*read)(Client *client, void *response);
	void (*next)(Client *client);
	Key predecessor;
	int64_t seen_at;
} EtcdClient;

/* Begins the client's call with one request. */
extern void etcd_call(Client *client, const GrpcMethod *method, const void *request);

/* OP_LOCK and OP_UNLOCK as clientv3's Mutex does them, without the Lock service. */
extern void mutex_lock(Client *client);
extern void mutex_unlock(Client *client);

static inline ProtobufCBinaryData
key_bytes(const Key *key)
{
	return grpc_bytes(key->text, key->length);
}

static inline Etcdserverpb__RequestOp
put_step(Etcdserverpb__PutRequest *put)
{
	Etcdserverpb__RequestOp step = ETCDSERVERPB__REQUEST_OP__INIT;

	step.request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_PUT;
	step.request_put = put;
	return step;
}

static inline Etcdserverpb__RequestOp
range_step(Etcdserverpb__RangeRequest *range)
{
	Etcdserverpb__RequestOp step = ETCDSERVERPB__REQUEST_OP__INIT;

	step.request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_RANGE;
	step.request_range = range;
	return step;
}

#endif
