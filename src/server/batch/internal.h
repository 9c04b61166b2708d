/*
 * internal.h
 *	  What the files of this layer share.
 */
#ifndef ETCDWATCH_BATCH_INTERNAL_H
#define ETCDWATCH_BATCH_INTERNAL_H

#include "batch/batch.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared here */
#define for_each_request(request, batch)                                                 \
	for (Request *request = (batch)->requests;                                           \
		 request < (batch)->requests + (batch)->count; request++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* What several requests may write together, since their commit holds up the head. */
#define MAX_SHARED_EVENTS 10000
#define MAX_SHARED_BYTES (16 * 1024 * 1024)

/* Until the commit, the batch's nth revision, from zero, goes by a negative number. */
#define PENDING_REVISION(n) (-(n) -1)
#define pending_index(revision) (-(revision) -1)

/* A plain key that the batch has locked, as the requests so far have left it. */
typedef struct Claim
{
	text *key;
	Version version; /* its value may not have been read yet */
	bool busy;		 /* it could not be locked, and the rest means nothing */
	bool is_lock;
	ItemPointerData row;
	int64 row_lease;
} Claim;

typedef struct Claims
{
	Claim *items; /* in order of key */
	int count;
	int capacity;
	int64 taken_after; /* the head before any was taken */
	int64 newest;	   /* the highest revision among them */
} Claims;

/* The store as a request finds it: claimed keys, and the others at a revision. */
typedef struct View
{
	Claims *claims;
	const ReadPoint *point;
	int64 revision;
} View;

/* pass.c */
NO_RETURN extern void request_again(const char *reason);
extern void request_drop_results(Batch *batch, Request *request);
extern bool error_is_transient(const ErrorData *error);
extern bool error_is_requests_own(const ErrorData *error);

/* claims.c */
extern void claims_take(Claims *claims, Batch *batch, bool wait);
extern Claim *claims_from(const Claims *claims, const text *key);
extern Claim *claims_find(const Claims *claims, const text *key);
extern text *claim_value(Claim *claim);
extern void claims_store(const Claims *claims);

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared here */
#define for_each_claim(claim, claims, range)                                             \
	for (Claim *claim = claims_from(claims, (range)->low);                               \
		 claim < (claims)->items + (claims)->count && !range_ends_by(range, claim->key); \
		 claim++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* compare.c */
extern int64 version_field(const Version *version, PackedField field);
extern bool view_has_locked(const View *view, const KeyRange *range);
extern bool view_has_unclaimed_key(const View *view, const KeyRange *range);
extern bool compare_holds(const View *view, const Compare *compare);

/* plan.c */
typedef struct BatchPlan
{
	Batch *batch;
	Space *space;
	View view;
	RevisionBlock block;
	int64 events;
	int64 bytes;
	List *paths; /* of the requests that were run */
} BatchPlan;

extern void plan_requests(BatchPlan *plan);

/* answer.c */
extern Response *response_create(Batch *batch, const Operation *operation);
extern void response_add(Batch *batch, Response *response, void *item);
extern void response_add_entry(Batch *batch, Response *response, const Version *version);
extern bool batch_reads_after_commit(const Batch *batch);
extern void batch_answer(Batch *batch, const ReadPoint *point, const Numbers *numbers);

/* get.c */
extern void get_read(Batch *batch, KeyReader *reader, Response *response, int64 revision,
					 const KeySet *written);

#endif
