/*
 * request.c
 *	  Checks a caller's operations, and writes them in the packed form.
 */
#include <stdlib.h>

#include "request.h"
#include "span.h"

static const PackedField fields[] = {
	[ETCDWATCH_TARGET_KEY] = PACKED_KEY,
	[ETCDWATCH_TARGET_VERSION] = PACKED_VERSION,
	[ETCDWATCH_TARGET_CREATE_REVISION] = PACKED_CREATE_REVISION,
	[ETCDWATCH_TARGET_MOD_REVISION] = PACKED_MOD_REVISION,
	[ETCDWATCH_TARGET_VALUE] = PACKED_VALUE,
	[ETCDWATCH_TARGET_LEASE] = PACKED_LEASE,
};

static const PackedRelation relations[] = {
	[ETCDWATCH_EQUAL] = PACKED_EQUAL,
	[ETCDWATCH_NOT_EQUAL] = PACKED_NOT_EQUAL,
	[ETCDWATCH_LESS] = PACKED_LESS,
	[ETCDWATCH_GREATER] = PACKED_GREATER,
};

static const char *
compare_fault(const etcdwatch_compare *compare)
{
	if (compare->target == ETCDWATCH_TARGET_KEY ||
		(unsigned) compare->target > ETCDWATCH_TARGET_LEASE ||
		(unsigned) compare->relation > ETCDWATCH_GREATER)
		return "a compare has no valid target or relation";
	return ew_span_is_valid(&compare->span) ? NULL : INVALID_SPAN;
}

static const char *
fault_at_depth(const etcdwatch_op *op, int depth)
{
	const char *fault = NULL;

	if ((unsigned) op->kind > ETCDWATCH_OP_TXN ||
		(unsigned) op->sort_by > ETCDWATCH_TARGET_LEASE)
		return "an operation has no valid kind or sort_by";
	if (op->kind == ETCDWATCH_OP_PUT && op->span.kind != ETCDWATCH_SPAN_KEY)
		return "a put takes one key";
	if (op->kind == ETCDWATCH_OP_PUT && op->value.data == NULL && !op->keep_value)
		return "a put needs a value, or keep_value";
	if (op->kind != ETCDWATCH_OP_TXN)
		return ew_span_is_valid(&op->span) ? NULL : INVALID_SPAN;

	if (depth >= PACKED_MAX_DEPTH)
		return "txns are nested too deeply";
	for (size_t i = 0; fault == NULL && i < op->compare_count; i++)
		fault = compare_fault(&op->compares[i]);
	for (size_t i = 0; fault == NULL && i < op->success_count; i++)
		fault = fault_at_depth(&op->on_success[i], depth + 1);
	for (size_t i = 0; fault == NULL && i < op->failure_count; i++)
		fault = fault_at_depth(&op->on_failure[i], depth + 1);
	return fault;
}

const char *
ew_request_fault(const etcdwatch_op *op)
{
	return fault_at_depth(op, 0);
}

bool
ew_request_may_write(const etcdwatch_op *ops, size_t count)
{
	for (size_t i = 0; i < count; i++)
	{
		if (ops[i].kind == ETCDWATCH_OP_TXN
				? ew_request_may_write(ops[i].on_success, ops[i].success_count) ||
					  ew_request_may_write(ops[i].on_failure, ops[i].failure_count)
				: ops[i].kind != ETCDWATCH_OP_GET)
			return true;
	}
	return false;
}

/* The result may point into *room, which the caller frees. */
static PackedSpan
packed_span(Packer *packer, const etcdwatch_span *span, char **room)
{
	*room = NULL;
	if (span->kind != ETCDWATCH_SPAN_KEY)
	{
		if ((*room = malloc(span->key.length + 1)) != NULL)
			return ew_span_bounds(span, *room);
		packer->failed = true;
	}
	return (PackedSpan){.key = ew_packed(span->key)};
}

static void
pack_compare(Packer *packer, const etcdwatch_compare *compare)
{
	char *room;
	PackedCompare packed = {
		.span = packed_span(packer, &compare->span, &room),
		.field = fields[compare->target],
		.relation = relations[compare->relation],
		.value = ew_packed(compare->value),
		.number = compare->number,
	};

	ew_pack_compare(packer, &packed);
	free(room);
}

static void
pack_branch(Packer *packer, const etcdwatch_op *ops, size_t count)
{
	ew_pack_branch(packer, count);
	for (size_t i = 0; i < count; i++)
		ew_request_pack(packer, &ops[i]);
}

static void
pack_get(Packer *packer, const etcdwatch_op *op, PackedSpan span)
{
	PackedGet get = {
		.span = span,
		.flags = (op->keys_only ? PACKED_KEYS_ONLY : 0) |
				 (op->with_count ? PACKED_COUNT : 0) |
				 (op->count_only ? PACKED_COUNT | PACKED_NO_ROWS : 0) |
				 (op->descending ? PACKED_DESCENDING : 0),
		.sort = fields[op->sort_by],
		.revision = op->revision,
		.max_rows = op->limit,
	};

	ew_pack_get(packer, &get);
}

void
ew_request_pack(Packer *packer, const etcdwatch_op *op)
{
	int previous = op->with_prev ? PACKED_PREVIOUS : 0;
	char *room = NULL;

	switch (op->kind)
	{
		case ETCDWATCH_OP_GET:
			pack_get(packer, op, packed_span(packer, &op->span, &room));
			break;
		case ETCDWATCH_OP_PUT:
			ew_pack_put(packer, ew_packed(op->span.key), ew_packed(op->value), op->lease,
						previous | (op->keep_value ? PACKED_KEEP_VALUE : 0) |
							(op->keep_lease ? PACKED_KEEP_LEASE : 0));
			break;
		case ETCDWATCH_OP_DELETE:
			ew_pack_delete(packer, packed_span(packer, &op->span, &room), previous);
			break;
		case ETCDWATCH_OP_TXN:
			ew_pack_txn(packer, op->compare_count);
			for (size_t i = 0; i < op->compare_count; i++)
				pack_compare(packer, &op->compares[i]);
			pack_branch(packer, op->on_success, op->success_count);
			pack_branch(packer, op->on_failure, op->failure_count);
			break;
	}
	free(room);
}
