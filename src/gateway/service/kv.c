/*
 * kv.c
 *	  Checks the requests of the KV service, and packs them for the server.
 *
 * Only what needs no data is checked here, in etcd's order.  The server does the rest.
 */
#include <sys/param.h>

#include "service/call.h"

#define NO_KEY ETCD_ERROR(GRPC_INVALID_ARGUMENT, "key is not provided")
#define TOO_MANY_OPERATIONS                                                              \
	ETCD_ERROR(GRPC_INVALID_ARGUMENT, "too many operations in txn request")

/* More than an unpacked compare or operation takes, beside its keys and value. */
#define UNPACKED_ITEM_BYTES 512

/* One request on its way into the packed form. */
typedef struct Packing
{
	Packer *packer;
	RequestKind kind;
	Refusal refusal; /* the first */
	int depth;
	int locks;	   /* its compares and writes so far */
	Stripe stripe; /* of their keys, if that is one */
} Packing;

static void pack_txn(Packing *packing, const Etcdserverpb__TxnRequest *txn, size_t room);

static void
refuse(Packing *packing, Refusal refusal)
{
	if (packing->refusal.code == GRPC_OK)
		packing->refusal = refusal;
}

static PackedSpan
take_span(Packing *packing, ProtobufCBinaryData key, ProtobufCBinaryData range_end)
{
	if (key.len == 0)
		refuse(packing, NO_KEY);
	if (range_end.len > 0 && packing->kind == REQUEST_GET)
		packing->kind = REQUEST_SCAN;
	return span_from(key, range_end);
}

static void
note_lock(Packing *packing, ProtobufCBinaryData key, bool is_range)
{
	Stripe stripe = is_range ? NO_STRIPE : stripe_of(bytes_from(key));

	packing->stripe =
		packing->locks++ == 0 || stripe == packing->stripe ? stripe : NO_STRIPE;
}

/* A negative limit excludes every key, as does revision 1. */
static int64_t
upper_limit(int64_t revision)
{
	return revision < 0 ? 1 : revision;
}

static void
pack_range(Packing *packing, const Etcdserverpb__RangeRequest *request)
{
	static const PackedField targets[] = {PACKED_KEY, PACKED_VERSION,
										  PACKED_CREATE_REVISION, PACKED_MOD_REVISION,
										  PACKED_VALUE};
	PackedGet get = {.span = take_span(packing, request->key, request->range_end),
					 .flags = PACKED_COUNT,
					 .revision = MAX(request->revision, 0),
					 .max_rows = MAX(request->limit, 0),
					 .min_mod = MAX(request->min_mod_revision, 0),
					 .max_mod = upper_limit(request->max_mod_revision),
					 .min_create = MAX(request->min_create_revision, 0),
					 .max_create = upper_limit(request->max_create_revision)};

	if ((unsigned) request->sort_order >
			ETCDSERVERPB__RANGE_REQUEST__SORT_ORDER__DESCEND ||
		(unsigned) request->sort_target > ETCDSERVERPB__RANGE_REQUEST__SORT_TARGET__VALUE)
	{
		refuse(packing, ETCD_ERROR(GRPC_INVALID_ARGUMENT, "invalid sort option"));
		return;
	}
	get.sort = targets[request->sort_target];
	if (request->sort_order == ETCDSERVERPB__RANGE_REQUEST__SORT_ORDER__DESCEND)
		get.flags |= PACKED_DESCENDING;
	if (request->keys_only)
		get.flags |= PACKED_KEYS_ONLY;
	if (request->count_only)
		get = (PackedGet){get.span, PACKED_COUNT | PACKED_NO_ROWS,
						  .revision = get.revision};
	ew_pack_get(packing->packer, &get);
	service_counters.ranges++;
}

static void
pack_put(Packing *packing, const Etcdserverpb__PutRequest *request)
{
	if (request->key.len == 0)
		refuse(packing, NO_KEY);
	if (request->ignore_value && request->value.len > 0)
		refuse(packing, ETCD_ERROR(GRPC_INVALID_ARGUMENT, "value is provided"));
	if (request->ignore_lease && request->lease != 0)
		refuse(packing, ETCD_ERROR(GRPC_INVALID_ARGUMENT, "lease is provided"));

	packing->kind = REQUEST_WRITE;
	note_lock(packing, request->key, false);
	ew_pack_put(packing->packer, bytes_from(request->key), bytes_from(request->value),
				request->lease,
				(request->prev_kv ? PACKED_PREVIOUS : 0) |
					(request->ignore_value ? PACKED_KEEP_VALUE : 0) |
					(request->ignore_lease ? PACKED_KEEP_LEASE : 0));
	service_counters.puts++;
}

static void
pack_delete(Packing *packing, const Etcdserverpb__DeleteRangeRequest *request)
{
	packing->kind = REQUEST_WRITE;
	note_lock(packing, request->key, request->range_end.len > 0);
	ew_pack_delete(packing->packer, take_span(packing, request->key, request->range_end),
				   request->prev_kv ? PACKED_PREVIOUS : 0);
	service_counters.deletes++;
}

static void
pack_compare(Packing *packing, const Etcdserverpb__Compare *compare)
{
	static const PackedRelation relations[] = {PACKED_EQUAL, PACKED_GREATER, PACKED_LESS,
											   PACKED_NOT_EQUAL};
	static const PackedField targets[] = {PACKED_VERSION, PACKED_CREATE_REVISION,
										  PACKED_MOD_REVISION, PACKED_VALUE,
										  PACKED_LEASE};
	PackedCompare packed = {.span = take_span(packing, compare->key, compare->range_end)};
	bool has_operand;

	if ((unsigned) compare->result > ETCDSERVERPB__COMPARE__COMPARE_RESULT__NOT_EQUAL ||
		(unsigned) compare->target > ETCDSERVERPB__COMPARE__COMPARE_TARGET__LEASE)
	{
		refuse(packing, ETCD_ERROR(GRPC_INVALID_ARGUMENT, "invalid compare option"));
		return;
	}
	packed.relation = relations[compare->result];
	packed.field = targets[compare->target];

	/*
	 * The operands are in the order of the targets.  One for another target counts as
	 * zero.
	 */
	has_operand = (int) compare->target_union_case ==
				  (int) compare->target + ETCDSERVERPB__COMPARE__TARGET_UNION_VERSION;
	if (has_operand && packed.field == PACKED_VALUE)
		packed.value = bytes_from(compare->value);
	else if (has_operand)
		packed.number = compare->version; /* the numbers share a union */
	note_lock(packing, compare->key, compare->range_end.len > 0);
	ew_pack_compare(packing->packer, &packed);
}

static void *
allocate_within(void *budget, size_t size)
{
	ssize_t *left = budget;

	*left -= (ssize_t) size;
	return *left >= 0 ? allocated(malloc(MAX(size, 1))) : NULL;
}

static void
release(void *budget, void *memory)
{
	free(memory);
}

/* Two bytes can ask for a struct, so only what an allowed Txn could need is unpacked. */
static void
pack_nested(Packing *packing, Etcdserverpb__RequestOp *operation, size_t room)
{
	ProtobufCBinaryData *encoded = &operation->request_txn;
	ssize_t budget = (ssize_t) (2 * encoded->len + 3 * (room + 1) * UNPACKED_ITEM_BYTES);
	ProtobufCAllocator allocator = {allocate_within, release, &budget};
	Etcdserverpb__TxnRequest *txn =
		etcdserverpb__txn_request__unpack(&allocator, encoded->len, encoded->data);

	if (txn == NULL)
	{
		refuse(packing, budget < 0 ? TOO_MANY_OPERATIONS
								   : (Refusal){GRPC_INTERNAL,
											   "grpc: error unmarshalling request"});
		return;
	}

	/* Each level holds a copy of all below it.  The outermost is the transport's. */
	if (packing->depth > 1)
	{
		free(encoded->data);
		*encoded = (ProtobufCBinaryData){0};
	}
	pack_txn(packing, txn, room);
	etcdserverpb__txn_request__free_unpacked(txn, &allocator);
}

static void
pack_branch(Packing *packing, Etcdserverpb__RequestOp **operations, size_t count,
			size_t room)
{
	ew_pack_branch(packing->packer, count);
	for (size_t i = 0; i < count && packing->refusal.code == GRPC_OK; i++)
	{
		switch (operations[i]->request_case)
		{
			case ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_RANGE:
				pack_range(packing, operations[i]->request_range);
				break;
			case ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_PUT:
				pack_put(packing, operations[i]->request_put);
				break;
			case ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_DELETE_RANGE:
				pack_delete(packing, operations[i]->request_delete_range);
				break;
			case ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_TXN:
				pack_nested(packing, operations[i], room);
				break;
			default:
				refuse(packing, refusal_of(FAILURE_NO_KEY, ""));
		}
	}
}

/* A nested Txn has the room that its parent's longest list leaves. */
static void
pack_txn(Packing *packing, const Etcdserverpb__TxnRequest *txn, size_t room)
{
	size_t longest = MAX(txn->n_compare, MAX(txn->n_success, txn->n_failure));

	if (longest > room || packing->depth == PACKED_MAX_DEPTH)
	{
		refuse(packing, TOO_MANY_OPERATIONS);
		return;
	}
	packing->depth++;
	ew_pack_txn(packing->packer, txn->n_compare);
	for (size_t i = 0; i < txn->n_compare; i++)
		pack_compare(packing, txn->compare[i]);
	pack_branch(packing, txn->success, txn->n_success, room - longest);
	pack_branch(packing, txn->failure, txn->n_failure, room - longest);
	packing->depth--;
	service_counters.txns++;
}

static Packing
begin(void)
{
	return (Packing){.packer = request_begin(), .kind = REQUEST_GET};
}

static void
submit(Call *call, Packing *packing)
{
	if (packing->refusal.code != GRPC_OK)
		call_refuse(call, packing->refusal);
	else if (packing->kind != REQUEST_WRITE || !call_is_too_large(call))
	{
		Job *job = request_submit(call->role, packing->kind, kv_reply, call);

		job_confine(job, packing->stripe);
		call_await(call, job);
	}
}

void
kv_range(Call *call, const ProtobufCMessage *message)
{
	Packing packing = begin();

	pack_range(&packing, (const Etcdserverpb__RangeRequest *) message);
	submit(call, &packing);
}

void
kv_put(Call *call, const ProtobufCMessage *message)
{
	Packing packing = begin();

	pack_put(&packing, (const Etcdserverpb__PutRequest *) message);
	submit(call, &packing);
}

void
kv_delete_range(Call *call, const ProtobufCMessage *message)
{
	Packing packing = begin();

	pack_delete(&packing, (const Etcdserverpb__DeleteRangeRequest *) message);
	submit(call, &packing);
}

void
kv_txn(Call *call, const ProtobufCMessage *message)
{
	Packing packing = begin();

	pack_txn(&packing, (const Etcdserverpb__TxnRequest *) message,
			 service_settings->max_txn_ops);
	submit(call, &packing);
}

static void
on_compacted(void *owner, const Outcome *outcome)
{
	if (call_failed(owner, outcome))
		return;
	if (column_bool(outcome->rows, 0, 0))
		call_refuse(owner, refusal_of(FAILURE_COMPACTED, ""));
	else
		call_reply_with_header(owner, column_int64(outcome->rows, 0, 1));
}

/* The extension's worker frees the space in its own time, "physical" or not. */
void
kv_compact(Call *call, const ProtobufCMessage *message)
{
	const Etcdserverpb__CompactionRequest *request = (const void *) message;

	call_await(call, request_compact(call->role, request->revision, on_compacted, call));
}
