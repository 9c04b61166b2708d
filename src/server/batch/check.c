/*
 * check.c
 *	  Judges what can be told of a request without reading a key: its shape, and
 *	  the caller's rights.  As in etcd, this covers the branches not taken too.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "batch/internal.h"

#define MAX_OPERATIONS 10000

/* The way from a txn to one of its operations. */
typedef struct Branch
{
	const struct Branch *outer; /* to the txn itself */
	const Operation *txn;
	bool success;
	int depth;
} Branch;

typedef struct Write
{
	const Operation *operation;
	const Branch *branch;
	int position;
} Write;

typedef struct Survey
{
	Request *request;
	int operations;
	List *puts; /* of Write */
	List *deletes;
	List *gets; /* of Operation */
} Survey;

static void
refuse_too_many(const char *message, int limit)
{
	ereport(ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg_internal("%s", message),
			 errdetail("The limit is %d.", limit)));
}

/* Whoever makes requests calls these two as it goes. */
void
batch_check_count(int64 requests)
{
	if (requests > PACKED_MAX_REQUESTS)
		refuse_too_many("too many requests in one batch", PACKED_MAX_REQUESTS);
}

void
operation_check_depth(int depth)
{
	if (depth > PACKED_MAX_DEPTH)
		refuse_too_many("txns are nested too deeply", PACKED_MAX_DEPTH);
}

/* Without an end the key alone, and with an empty one all keys from there on. */
KeyRange
span_range(text *key, text *end)
{
	if (end == NULL)
		return range_of_key(key);
	return (KeyRange){key, text_size(end) > 0 ? end : NULL};
}

static void
refuse_argument(const char *message)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg_internal("%s", message)));
}

static void
check_range(Survey *survey, const KeyRange *range)
{
	if (++survey->operations > MAX_OPERATIONS)
		refuse_too_many("too many operations and compares in one request",
						MAX_OPERATIONS);
	if (range && text_size(range->low) == 0 && range_is_one_key(range))
		refuse_argument("a key must not be empty");
}

static void
check_get(const GetOptions *get)
{
	if ((get->revision | get->max_rows | get->max_bytes) < 0)
		refuse_argument("the revision and the limits of a get must not be negative");
}

static void
check_put(const Operation *put)
{
	key_check_size(text_size(put->range.low));
	value_check_size(put->range.low, text_size(put->put.value));
	if ((put->flags & PACKED_KEEP_VALUE) && text_size(put->put.value) > 0)
		refuse_argument("a put that keeps the value cannot give one");
	if ((put->flags & PACKED_KEEP_LEASE) && put->put.lease != 0)
		refuse_argument("a put that keeps the lease cannot give one");
}

static List *
add_write(Survey *survey, List *writes, Operation *operation, const Branch *branch)
{
	Write *write = palloc(sizeof(Write));

	*write = (Write){operation, branch, survey->operations};
	survey->request->writes = lappend(survey->request->writes, operation);
	return lappend(writes, write);
}

static void survey_operation(Survey *survey, Operation *operation, const Branch *branch);

static void
survey_branch(Survey *survey, const Operation *txn, bool success, const Branch *outer)
{
	Branch *branch = palloc(sizeof(Branch));
	ListCell *cell;

	*branch = (Branch){outer, txn, success, outer ? outer->depth + 1 : 1};
	foreach(cell, success ? txn->txn.success : txn->txn.failure)
		survey_operation(survey, lfirst(cell), branch);
}

static void
survey_operation(Survey *survey, Operation *operation, const Branch *branch)
{
	ListCell *cell;

	check_range(survey, operation->kind == PACKED_TXN ? NULL : &operation->range);
	switch (operation->kind)
	{
		case PACKED_GET:
			check_get(&operation->get);
			survey->gets = lappend(survey->gets, operation);
			survey->request->reads_history |= operation->get.revision != 0;
			break;
		case PACKED_PUT:
			check_put(operation);
			survey->puts = add_write(survey, survey->puts, operation, branch);
			break;
		case PACKED_DELETE:
			survey->deletes = add_write(survey, survey->deletes, operation, branch);
			break;
		case PACKED_TXN:
			foreach(cell, operation->txn.compares)
				check_range(survey, &((Compare *) lfirst(cell))->range);
			survey->request->compares =
				list_concat(survey->request->compares, operation->txn.compares);
			survey_branch(survey, operation, true, branch);
			survey_branch(survey, operation, false, branch);
			break;
	}
}

/* Raise, unless the two lie on opposite branches of some txn. */
static void
require_exclusive(const Write *put, const Write *other)
{
	const Branch *a = put->branch;
	const Branch *b = other->branch;

	CHECK_FOR_INTERRUPTS();
	while (a->txn != b->txn)
	{
		if (a->depth >= b->depth)
			a = a->outer;
		else
			b = b->outer;
	}
	if (a->success == b->success)
		ereport(ERROR, (errcode(ERRCODE_CARDINALITY_VIOLATION),
						errmsg("txn writes key \"%s\" twice",
							   key_shown(put->operation->range.low))));
}

static int
compare_puts(const ListCell *a, const ListCell *b)
{
	const Write *first = lfirst(a);
	const Write *second = lfirst(b);
	int order = key_compare(first->operation->range.low, second->operation->range.low);

	return order != 0 ? order : first->position - second->position;
}

static KeySet
keys_of_writes(List *writes)
{
	KeyRange *ranges = palloc(list_length(writes) * sizeof(KeyRange));
	ListCell *cell;

	foreach(cell, writes)
		ranges[foreach_current_index(cell)] = ((Write *) lfirst(cell))->operation->range;
	return keyset_of(ranges, list_length(writes));
}

/*
 * A revision has one event for a key.  Deletes may overlap, as only the first
 * finds anything.  Among the puts of one key, in the order of the tree, any two
 * exclude each other if all neighbours do.
 */
static void
check_duplicates(Survey *survey)
{
	KeySet deleted = keys_of_writes(survey->deletes);
	const Write *previous = NULL;
	ListCell *cell;
	ListCell *delete;

	list_sort(survey->puts, compare_puts);
	foreach(cell, survey->puts)
	{
		const Write *put = lfirst(cell);
		const text *key = put->operation->range.low;

		if (previous && range_has_key(&previous->operation->range, key))
			require_exclusive(put, previous);
		previous = put;

		if (!keyset_has_key(&deleted, key))
			continue;
		foreach(delete, survey->deletes)
		{
			if (range_has_key(&((Write *) lfirst(delete))->operation->range, key))
				require_exclusive(put, lfirst(delete));
		}
	}
}

static void
check_rights(const Survey *survey)
{
	int64 since = LATEST - 1; /* as things stand */
	ListCell *cell;

	foreach(cell, survey->request->writes)
		rights_to_write(&((Operation *) lfirst(cell))->range);
	foreach(cell, survey->request->compares)
		(void) rights_to_read(&((Compare *) lfirst(cell))->range, since);
	foreach(cell, survey->gets)
		(void) rights_to_read(&((Operation *) lfirst(cell))->range, since);
}

static void
check_request(Request *request)
{
	Survey survey = {.request = request};

	survey_operation(&survey, request->operation, NULL);
	if (list_length(request->writes) > 1)
		check_duplicates(&survey);

	/* A lone get is judged as it is read. */
	if (request->operation->kind != PACKED_GET)
		check_rights(&survey);
}

static void
check_requests(void *batch)
{
	Request *request;

	while ((request = batch_next(batch)) != NULL)
		check_request(request);
}

/* Fail the requests that cannot be run.  Returns whether any of the others may write. */
bool
batch_check(Batch *batch)
{
	(void) space_current();
	batch_pass(batch, check_requests, batch);
	for_each_request(request, batch)
	{
		if (request->status == 0 && request->writes != NIL)
			return true;
	}
	return false;
}
