/*
 * kv_reply.c
 *	  Turns the server's packed answer into a response of the KV service.
 *
 * The messages point into the answer, so keys and values are copied only when encoded.
 */
#include <obstack.h>

#include "service/call.h"

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

typedef struct Builder
{
	struct obstack *memory;
	Unpacker items;
} Builder;

static void build_operation(Builder *builder, const PackedResponse *packed,
							ResponseHeader *header, Etcdserverpb__ResponseOp *operation);

static void *
new_message(Builder *builder, const ProtobufCMessageDescriptor *descriptor)
{
	void *message = obstack_alloc(builder->memory, descriptor->sizeof_message);

	protobuf_c_message_init(descriptor, message);
	return message;
}

static Mvccpb__KeyValue **
build_entries(Builder *builder, size_t count)
{
	Mvccpb__KeyValue **list = obstack_alloc(builder->memory, count * sizeof(*list));
	Mvccpb__KeyValue *kvs = obstack_alloc(builder->memory, count * sizeof(*kvs));

	for (size_t i = 0; i < count; i++)
	{
		PackedEntry entry;

		ew_unpack_entry(&builder->items, &entry);
		kvs[i] = key_value_from(&entry);
		list[i] = &kvs[i];
	}
	return list;
}

/* As in etcd, an inner header has only a revision, and a nested Txn's has nothing. */
static Etcdserverpb__ResponseOp **
build_responses(Builder *builder, size_t count)
{
	Etcdserverpb__ResponseOp **list =
		obstack_alloc(builder->memory, count * sizeof(*list));

	for (size_t i = 0; i < count; i++)
	{
		ResponseHeader *header =
			new_message(builder, &etcdserverpb__response_header__descriptor);
		PackedResponse packed;

		ew_unpack_response(&builder->items, &packed);
		if (packed.kind != PACKED_TXN)
			header->revision = packed.revision;
		list[i] = new_message(builder, &etcdserverpb__response_op__descriptor);
		build_operation(builder, &packed, header, list[i]);
	}
	return list;
}

static Etcdserverpb__RangeResponse *
build_range(Builder *builder, const PackedResponse *packed, ResponseHeader *header)
{
	Etcdserverpb__RangeResponse *response =
		new_message(builder, &etcdserverpb__range_response__descriptor);

	response->header = header;
	response->count = packed->count;
	response->more = packed->flag && packed->items > 0;
	response->n_kvs = packed->items;
	response->kvs = build_entries(builder, packed->items);
	return response;
}

static Etcdserverpb__PutResponse *
build_put(Builder *builder, const PackedResponse *packed, ResponseHeader *header)
{
	Etcdserverpb__PutResponse *response =
		new_message(builder, &etcdserverpb__put_response__descriptor);

	response->header = header;
	if (packed->items > 0)
		response->prev_kv = build_entries(builder, packed->items)[0];
	return response;
}

static Etcdserverpb__DeleteRangeResponse *
build_delete(Builder *builder, const PackedResponse *packed, ResponseHeader *header)
{
	Etcdserverpb__DeleteRangeResponse *response =
		new_message(builder, &etcdserverpb__delete_range_response__descriptor);

	response->header = header;
	response->deleted = packed->count;
	response->n_prev_kvs = packed->items;
	response->prev_kvs = build_entries(builder, packed->items);
	return response;
}

static Etcdserverpb__TxnResponse *
build_txn(Builder *builder, const PackedResponse *packed, ResponseHeader *header)
{
	Etcdserverpb__TxnResponse *response =
		new_message(builder, &etcdserverpb__txn_response__descriptor);

	response->header = header;
	response->succeeded = packed->flag;
	response->n_responses = packed->items;
	response->responses = build_responses(builder, packed->items);
	return response;
}

static void
build_operation(Builder *builder, const PackedResponse *packed, ResponseHeader *header,
				Etcdserverpb__ResponseOp *operation)
{
	switch (packed->kind)
	{
		case PACKED_GET:
			operation->response_case = ETCDSERVERPB__RESPONSE_OP__RESPONSE_RESPONSE_RANGE;
			operation->response_range = build_range(builder, packed, header);
			break;
		case PACKED_PUT:
			operation->response_case = ETCDSERVERPB__RESPONSE_OP__RESPONSE_RESPONSE_PUT;
			operation->response_put = build_put(builder, packed, header);
			break;
		case PACKED_DELETE:
			operation->response_case =
				ETCDSERVERPB__RESPONSE_OP__RESPONSE_RESPONSE_DELETE_RANGE;
			operation->response_delete_range = build_delete(builder, packed, header);
			break;
		case PACKED_TXN:
			operation->response_case = ETCDSERVERPB__RESPONSE_OP__RESPONSE_RESPONSE_TXN;
			operation->response_txn = build_txn(builder, packed, header);
			break;
	}
}

void
kv_reply(void *owner, const Outcome *outcome)
{
	struct obstack memory;
	Builder builder = {&memory, outcome->items};
	Etcdserverpb__ResponseOp operation = ETCDSERVERPB__RESPONSE_OP__INIT;
	ResponseHeader header = header_at(outcome->response.revision);

	if (call_failed(owner, outcome))
		return;
	obstack_init(&memory);
	build_operation(&builder, &outcome->response, &header, &operation);

	/* The responses share a union, and each begins with its base. */
	call_reply(owner, (const ProtobufCMessage *) operation.response_range);
	obstack_free(&memory, NULL);
}
