/*
 * batch.h
 *	  Many independent requests in one commit, each with a revision of its own.
 *
 * A request is a tree of operations, with the meaning that etcd gives them.
 * run.c tells how a batch goes.
 */
#ifndef ETCDWATCH_BATCH_H
#define ETCDWATCH_BATCH_H

#include "../packed/format.h"
#include "subtransaction.h"
#include "write/write.h"

typedef struct Compare
{
	KeyRange range;
	PackedField field;
	PackedRelation relation;
	int64 number;
	text *value;
} Compare;

/* Zero turns each off. */
typedef struct GetOptions
{
	PackedField sort;
	int64 revision;
	int64 max_rows;
	int64 max_bytes;
	int64 min_mod;
	int64 max_mod;
	int64 min_create;
	int64 max_create;
} GetOptions;

typedef struct Operation
{
	PackedKind kind;
	int flags;		/* of PackedFlag */
	KeyRange range; /* of all but a txn */
	union
	{
		GetOptions get;
		struct
		{
			text *value; /* NULL is the empty one */
			int64 lease;
		} put;
		struct
		{
			List *compares;
			List *success;
			List *failure;
		} txn;
	};
} Operation;

typedef struct Response
{
	struct Request *request;
	const Operation *operation;
	int64 revision;
	int64 count;	/* of keys in the range of a get, or that a delete removed */
	bool more;		/* a get left rows out */
	bool succeeded; /* the compares of a txn held */
	bool changed;	/* this put or delete made events */
	List *items;	/* of Response in a txn, and otherwise of Version */
} Response;

typedef struct Request
{
	void *source; /* for whoever makes the operation */
	Operation *operation;

	PackedStatus status; /* zero while it is open */
	Response *response;
	ErrorData *error;

	/* For this layer alone. */
	List *writes; /* its puts and deletes, on all branches */
	List *compares;
	bool reads_history;	   /* it cannot be planned from locked keys alone */
	MemoryContext results; /* the versions in its responses, if there are any */
	int64 result_bytes;

	/* Of the latest attempt. */
	bool attempted;
	bool guards_range;	  /* another writer can fail its commit */
	int revisions_before; /* in the block */
} Request;

typedef struct Batch
{
	Request *requests;
	int count;
	MemoryContext context; /* for responses; it must outlast commits */
	int64 result_bytes;
	int max_result_bytes; /* of the versions in all responses */
	bool committed;
	int current; /* in a pass */
} Batch;

/* pass.c */
extern void batch_pass(Batch *batch, void (*pass)(void *arg), void *arg);
extern Request *batch_next(Batch *batch);

/* check.c */
extern void batch_check_count(int64 requests);
extern void operation_check_depth(int depth);
extern KeyRange span_range(text *key, text *end);
extern bool batch_check(Batch *batch);

/* answer.c */
extern void batch_refuse_after_commit(ErrorData *error);

/* run.c */
extern void batch_read(Batch *batch);
extern void batch_write(Batch *batch);

#endif
