/*
 * requests.h
 *	  Gets, puts, deletes and txns as etcd has them, alone or in a batch.
 *
 * A part of <etcdwatch.h>, which is the one to include.
 */
#ifndef ETCDWATCH_REQUESTS_PART_H
#define ETCDWATCH_REQUESTS_PART_H

#include "client.h"

/*
 * 1.1: requests as etcd has them.  Each is atomic, and has a revision of its own if it
 * changes a key.  They commit, so between begin and commit they may only read.
 */
typedef enum etcdwatch_op_kind
{
	ETCDWATCH_OP_GET,
	ETCDWATCH_OP_PUT,
	ETCDWATCH_OP_DELETE,
	ETCDWATCH_OP_TXN
} etcdwatch_op_kind;

/* What a get sorts by, or a compare looks at.  A compare cannot use the key. */
typedef enum etcdwatch_target
{
	ETCDWATCH_TARGET_KEY,
	ETCDWATCH_TARGET_VERSION,
	ETCDWATCH_TARGET_CREATE_REVISION,
	ETCDWATCH_TARGET_MOD_REVISION,
	ETCDWATCH_TARGET_VALUE,
	ETCDWATCH_TARGET_LEASE
} etcdwatch_target;

/* The stored side is on the left. */
typedef enum etcdwatch_relation
{
	ETCDWATCH_EQUAL,
	ETCDWATCH_NOT_EQUAL,
	ETCDWATCH_LESS,
	ETCDWATCH_GREATER
} etcdwatch_relation;

/* Must hold for each key.  With no key the numbers are 0, and no value compares. */
typedef struct etcdwatch_compare
{
	etcdwatch_span span;
	etcdwatch_target target;
	etcdwatch_relation relation;
	etcdwatch_bytes value; /* for ETCDWATCH_TARGET_VALUE */
	int64_t number;		   /* for the others */
} etcdwatch_compare;

typedef struct etcdwatch_op
{
	etcdwatch_op_kind kind;
	etcdwatch_target sort_by; /* of a get */
	etcdwatch_span span;	  /* of a put, one key */

	/* Of a put; the last also of a delete. */
	etcdwatch_bytes value;
	int64_t lease;
	bool keep_value;
	bool keep_lease;
	bool with_prev;

	/* Of a get, all of whose keys come in one reply. */
	bool keys_only;
	bool with_count;
	bool count_only;
	bool descending;
	int64_t revision;
	int64_t limit;

	/* Of a txn: if all compares hold, on_success runs, and otherwise on_failure. */
	const etcdwatch_compare *compares;
	size_t compare_count;
	const struct etcdwatch_op *on_success;
	size_t success_count;
	const struct etcdwatch_op *on_failure;
	size_t failure_count;
} etcdwatch_op;

typedef struct etcdwatch_result
{
	const etcdwatch_error *error; /* NULL unless the request failed; all else is then 0 */
	int64_t revision;			  /* the request's own from its first change on */
	int64_t count;				  /* keys that a get counted, or a delete removed */
	bool more;					  /* the limit of a get left keys out */
	bool succeeded;				  /* the compares of a txn held */

	const etcdwatch_kv *kvs; /* those read; or under with_prev, those replaced */
	size_t kv_count;
	const struct etcdwatch_result *results; /* of the branch that a txn took */
	size_t result_count;
} etcdwatch_result;

/* One request, in one round trip.  Results last until the next of these two calls. */
etcdwatch_status etcdwatch_execute(etcdwatch_client *client, const etcdwatch_op *op,
								   const etcdwatch_result **result);

/*
 * Independent requests, in order, with one commit for each 1,000.  One that meets a key
 * of an open transaction runs after the others of its commit, and then waits.
 *
 * Returns ETCDWATCH_OK if each got an answer, even a refusal.  Otherwise those without
 * one have the call's error, or *results is NULL if nothing was sent.
 */
etcdwatch_status etcdwatch_batch(etcdwatch_client *client, const etcdwatch_op *ops,
								 size_t count, const etcdwatch_result **results);

#endif
