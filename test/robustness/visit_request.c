/*
 * visit_request.c
 *	  Visitors: the batchers' requests, sent to a gateway as Put, DeleteRange, Range and
 *	  Txn.
 */
#include "visit.h"

#include <obstack.h>
#include <stdlib.h>

#include "requests.h"
#include "traffic.h"

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

typedef struct Encoder
{
	const Op *op;
	const Item *next;
	struct obstack memory;
} Encoder;

static void *
new_array(Encoder *encoder, size_t count)
{
	return obstack_alloc(&encoder->memory, (count + 1) * sizeof(void *));
}

static void *
new_message(Encoder *encoder, const ProtobufCMessageDescriptor *type)
{
	void *message = obstack_alloc(&encoder->memory, type->sizeof_message);

	protobuf_c_message_init(type, message);
	return message;
}

static void
encode_span(const Item *item, ProtobufCBinaryData *key, ProtobufCBinaryData *end)
{
	PackedSpan span = item_span(item);

	*key = grpc_bytes(span.key.data, span.key.length);
	*end = grpc_bytes(span.end.data, span.end.length);
}

static ProtobufCBinaryData
encode_value(Encoder *encoder, const Item *item)
{
	char buffer[MAX_VALUE_SIZE];
	size_t length = value_bytes(item->key, item->value, buffer).length;

	return grpc_bytes(obstack_copy(&encoder->memory, buffer, length), length);
}

static Etcdserverpb__Compare *
encode_compare(Encoder *encoder)
{
	Etcdserverpb__Compare *compare =
		new_message(encoder, &etcdserverpb__compare__descriptor);
	const Item *item = encoder->next++;

	encode_span(item, &compare->key, &compare->range_end);
	compare->result = (Etcdserverpb__Compare__CompareResult) item->relation;
	compare->target = (Etcdserverpb__Compare__CompareTarget) item->field;

	/* The operands are a union, in the order of the targets. */
	compare->target_union_case =
		ETCDSERVERPB__COMPARE__TARGET_UNION_VERSION + item->field;
	if (item->field == FIELD_VALUE)
		compare->value = encode_value(encoder, item);
	else
		compare->version = item->value;
	return compare;
}

static Etcdserverpb__RequestOp *encode_step(Encoder *encoder);

static void
encode_branch(Encoder *encoder, size_t *count, Etcdserverpb__RequestOp ***steps)
{
	*count = encoder->next++->count;
	*steps = new_array(encoder, *count);
	for (size_t i = 0; i < *count; i++)
		(*steps)[i] = encode_step(encoder);
}

static Etcdserverpb__TxnRequest *
encode_txn(Encoder *encoder)
{
	Etcdserverpb__TxnRequest *txn =
		new_message(encoder, &etcdserverpb__txn_request__descriptor);

	txn->n_compare = encoder->next++->count;
	txn->compare = new_array(encoder, txn->n_compare);
	for (size_t i = 0; i < txn->n_compare; i++)
		txn->compare[i] = encode_compare(encoder);
	encode_branch(encoder, &txn->n_success, &txn->success);
	encode_branch(encoder, &txn->n_failure, &txn->failure);
	return txn;
}

static Etcdserverpb__PutRequest *
encode_put(Encoder *encoder)
{
	Etcdserverpb__PutRequest *put =
		new_message(encoder, &etcdserverpb__put_request__descriptor);
	const Item *item = encoder->next++;

	put->key = grpc_bytes(key_bytes(item->key).data, key_bytes(item->key).length);
	put->value = encode_value(encoder, item);
	put->lease = item->lease;
	put->prev_kv = encoder->op->with_prev != 0;
	return put;
}

static Etcdserverpb__DeleteRangeRequest *
encode_clear(Encoder *encoder)
{
	Etcdserverpb__DeleteRangeRequest *clear =
		new_message(encoder, &etcdserverpb__delete_range_request__descriptor);

	encode_span(encoder->next++, &clear->key, &clear->range_end);
	clear->prev_kv = encoder->op->with_prev != 0;
	return clear;
}

static Etcdserverpb__RangeRequest *
encode_fetch(Encoder *encoder)
{
	Etcdserverpb__RangeRequest *fetch =
		new_message(encoder, &etcdserverpb__range_request__descriptor);

	fetch->limit = encoder->next->count;
	encode_span(encoder->next++, &fetch->key, &fetch->range_end);
	return fetch;
}

static Etcdserverpb__RequestOp *
encode_step(Encoder *encoder)
{
	Etcdserverpb__RequestOp *step =
		new_message(encoder, &etcdserverpb__request_op__descriptor);
	const Etcdserverpb__TxnRequest *txn;

	switch (encoder->next->action)
	{
		case ITEM_PUT:
			step->request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_PUT;
			step->request_put = encode_put(encoder);
			break;
		case ITEM_CLEAR:
			step->request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_DELETE_RANGE;
			step->request_delete_range = encode_clear(encoder);
			break;
		case ITEM_FETCH:
			step->request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_RANGE;
			step->request_range = encode_fetch(encoder);
			break;
		default:
			txn = encode_txn(encoder);
			step->request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_TXN;
			step->request_txn.len = etcdserverpb__txn_request__get_packed_size(txn);
			step->request_txn.data =
				obstack_alloc(&encoder->memory, step->request_txn.len);
			etcdserverpb__txn_request__pack(txn, step->request_txn.data);
	}
	return step;
}

Item *
visit_note_entry(Op *op, int64_t action, const Mvccpb__KeyValue *entry)
{
	return note_entry(
		op, action,
		&(PackedEntry){.key = {(char *) entry->key.data, entry->key.len},
					   .value = {(char *) entry->value.data, entry->value.len},
					   .create_revision = entry->create_revision,
					   .mod_revision = entry->mod_revision,
					   .version = entry->version,
					   .lease = entry->lease});
}

static int64_t
note_response(Op *op, const Etcdserverpb__ResponseHeader *header, PackedResponse response,
			  Mvccpb__KeyValue *const *entries)
{
	response.revision = header ? header->revision : 0;
	note_answer(op, &response);
	for (size_t i = 0; i < response.items; i++)
		visit_note_entry(op, ITEM_ENTRY, entries[i]);
	op->wrote |= response.kind == PACKED_PUT ||
				 (response.kind == PACKED_DELETE && response.count > 0);
	return response.revision;
}

/* Gives the revision in its header. */
static int64_t
decode(Op *op, const void *message)
{
	const ProtobufCMessageDescriptor *type =
		((const ProtobufCMessage *) message)->descriptor;
	const Etcdserverpb__PutResponse *put = message;
	const Etcdserverpb__DeleteRangeResponse *clear = message;
	const Etcdserverpb__RangeResponse *fetch = message;
	const Etcdserverpb__TxnResponse *txn = message;
	int64_t revision;

	if (type == etcd_put.response)
		return note_response(
			op, put->header,
			(PackedResponse){.kind = PACKED_PUT, .items = put->prev_kv != NULL},
			&put->prev_kv);
	if (type == etcd_delete_range.response)
		return note_response(op, clear->header,
							 (PackedResponse){.kind = PACKED_DELETE,
											  .count = clear->deleted,
											  .items = clear->n_prev_kvs},
							 clear->prev_kvs);
	if (type == etcd_range.response)
		return note_response(op, fetch->header,
							 (PackedResponse){.kind = PACKED_GET,
											  .count = fetch->count,
											  .flag = fetch->more,
											  .items = fetch->n_kvs},
							 fetch->kvs);
	revision =
		note_response(op, txn->header,
					  (PackedResponse){.kind = PACKED_TXN, .flag = txn->succeeded}, NULL);

	/* The union holds a pointer to a message, whichever it is. */
	for (size_t i = 0; i < txn->n_responses && txn->responses[i]->response_case; i++)
		decode(op, txn->responses[i]->response_txn);
	return revision;
}

static void
read_response(GrpcCall *call, void *response)
{
	Op *op = call->owner;

	op->revision = decode(op, response);
}

void
visit_request(Session *session, Op *op)
{
	Encoder encoder = {.op = op, .next = op->items};

	obstack_init(&encoder.memory);
	op->commit = op->start;
	op->flushed = true;
	if (op->items->action == ITEM_PUT)
		visit_call(session, op, &etcd_put, encode_put(&encoder), read_response);
	else if (op->items->action == ITEM_CLEAR)
		visit_call(session, op, &etcd_delete_range, encode_clear(&encoder),
				   read_response);
	else if (op->items->action == ITEM_FETCH)
		visit_call(session, op, &etcd_range, encode_fetch(&encoder), read_response);
	else
		visit_call(session, op, &etcd_txn, encode_txn(&encoder), read_response);
	obstack_free(&encoder.memory, NULL);

	/* The response may have come without the status that follows it. */
	if (op->outcome != OUTCOME_OK)
		op->revision = op->wrote = 0;
	visit_end(op);
}

void
visitor_round(Session *session)
{
	Op op = visit_begin(session, OP_REQUEST);

	if (one_in(&session->random, 4))
		compose_fetch(session, &op);
	else
		compose_request(session, &op);
	visit_request(session, &op);
	if (one_in(&session->random, 4))
		pause_for(random_between(&session->random, 0, 2 * MILLISECOND));
}
