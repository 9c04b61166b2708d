/*
 * traffic_batch.c
 *	  Batchers: requests in the packed form, alone and many to a commit.
 */
#include "traffic.h"

#include <stdlib.h>

#include "requests.h"

#define MAX_REQUESTS 12

static void
pack_compare(Packer *packer, const Item *item, char *buffer)
{
	static const PackedField fields[] = {PACKED_VERSION, PACKED_CREATE_REVISION,
										 PACKED_MOD_REVISION, PACKED_VALUE, PACKED_LEASE};
	static const PackedRelation relations[] = {PACKED_EQUAL, PACKED_GREATER, PACKED_LESS,
											   PACKED_NOT_EQUAL};
	PackedCompare compare = {.span = item_span(item),
							 .field = fields[item->field],
							 .relation = relations[item->relation],
							 .number = item->value};

	if (item->field == FIELD_VALUE)
		compare.value = value_bytes(item->key, item->value, buffer);
	ew_pack_compare(packer, &compare);
}

static void
pack_request(Packer *packer, const Op *op)
{
	int flags = op->with_prev ? PACKED_PREVIOUS : 0;
	char buffer[MAX_VALUE_SIZE];

	for (const Item *item = op->items; item < op->items + op->item_count; item++)
	{
		if (item->action == ITEM_IF)
			ew_pack_txn(packer, item->count);
		else if (item->action == ITEM_COMPARE)
			pack_compare(packer, item, buffer);
		else if (item->action == ITEM_PUT)
			ew_pack_put(packer, key_bytes(item->key),
						value_bytes(item->key, item->value, buffer), item->lease, flags);
		else if (item->action == ITEM_CLEAR)
			ew_pack_delete(packer, item_span(item), flags);
		else if (item->action == ITEM_FETCH)
			ew_pack_get(packer, &(PackedGet){.span = item_span(item),
											 .flags = PACKED_COUNT,
											 .max_rows = item->count});
		else
			ew_pack_branch(packer, item->count);
	}
}

/* Gives the response's revision. */
static int64_t
unpack_response(Unpacker *unpacker, Op *op)
{
	PackedResponse response;
	PackedEntry entry;

	if (!ew_unpack_response(unpacker, &response))
		return 0;
	note_answer(op, &response);
	for (size_t i = 0; i < response.items; i++)
	{
		if (response.kind == PACKED_TXN)
			unpack_response(unpacker, op);
		else if (ew_unpack_entry(unpacker, &entry))
			note_entry(op, ITEM_ENTRY, &entry);
	}
	return response.revision;
}

static void
unpack_answer(const Session *session, Unpacker *unpacker, Op *op)
{
	PackedAnswer answer;
	char message[512];

	if (!ew_unpack_answer(unpacker, &answer))
		return;
	if (answer.status == PACKED_BUSY)
		op->outcome = OUTCOME_BUSY;
	else if (answer.status == PACKED_FAILED)
	{
		snprintf(message, sizeof(message), "%.*s\n", (int) answer.message.length,
				 answer.message.data);
		op->outcome = session_classify(session, op, answer.sqlstate, message);
	}
	else
	{
		op->wrote = answer.status == PACKED_WROTE;
		op->revision = unpack_response(unpacker, op);
	}
}

/* Sends the requests as one batch, and records each as an operation of its own. */
void
send_batch(Session *session, Op *ops, int64_t count)
{
	Op call = ops[0];
	Packer packer = {0};
	PackedBytes results = {0};
	Unpacker unpacker;
	int64_t reached = 0;

	for (Op *op = ops; op < ops + count; op++)
		pack_request(&packer, op);
	if (session_query(session, &call, "CALL etcdwatch.batch_bytes($1)", "b",
					  (PackedBytes){packer.data, packer.length}))
		results = session_bytes(session, 0, "results");
	ew_pack_free(&packer);

	unpacker = ew_unpacker(results.data, results.length);
	for (Op *op = ops; op < ops + count; op++)
	{
		op->batch = count;
		op->commit = op->start;
		op->flushed = true;
		op->follows = reached;
		op->outcome = call.outcome;
		if (op->outcome == OUTCOME_OK)
			unpack_answer(session, &unpacker, op);
		reached = larger(reached, op->revision);
	}
	if (call.outcome == OUTCOME_OK && (unpacker.failed || unpacker.left > 0))
		die("the result of a batch is malformed");
	for (Op *op = ops; op < ops + count; op++)
		session_end(session, op);
}

/* Many gets at one revision, which a standby answers too. */
void
fetch_in_batch(Session *session)
{
	Op blank = session_begin(session, OP_REQUEST);
	Op ops[] = {blank, blank, blank};

	for (size_t i = 0; i < lengthof(ops); i++)
		compose_fetch(session, &ops[i]);
	send_batch(session, ops, lengthof(ops));
}

/* The values are new, as the model finds the author of a commit by them. */
static void
send_again_alone(Session *session, const Op *busy)
{
	Op op = session_begin(session, OP_REQUEST);

	op.with_prev = busy->with_prev;
	op.lease = busy->lease;
	for (size_t i = 0; i < busy->item_count; i++)
	{
		Item *item = op_add(&op, 0, 0);

		*item = busy->items[i];
		if (item->action == ITEM_PUT)
			item->value = session_new_value(session);
	}
	send_batch(session, &op, 1);
}

void
batcher_round(Session *session)
{
	Random *random = &session->random;
	int64_t count = one_in(random, 3) ? 1 : random_between(random, 2, MAX_REQUESTS);
	Op blank = session_begin(session, OP_REQUEST);
	Op ops[MAX_REQUESTS];

	for (int64_t i = 0; i < count; i++)
	{
		ops[i] = blank;
		compose_request(session, &ops[i]);
	}
	send_batch(session, ops, count);
	for (int64_t i = 0; i < count; i++)
	{
		if (ops[i].outcome == OUTCOME_BUSY)
			send_again_alone(session, &ops[i]);
	}
	pause_for(random_between(random, 0, count * MILLISECOND));
}
