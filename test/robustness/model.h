/*
 * model.h
 *	  The reference key space: every key at every revision, in every era.
 *
 * Linearizability usually takes a search for an order of the writes. Here the server
 * names one, as the revisions that the auditor saw, so the checks need only verify
 * it: that the clients' writes, replayed in that order, give exactly those events,
 * that it agrees with real time, and that each read shows a revision of its time.
 */
#ifndef ROBUSTNESS_MODEL_H
#define ROBUSTNESS_MODEL_H

#include "recording.h"

typedef struct Commit
{
	int64_t revision;
	Item *events; /* by key; versions and previous values are the model's own */
	size_t event_count;
	int64_t found_in; /* the first era whose auditor saw it */
	int64_t lost_in;  /* the first era that lacks it, or NEVER */
	const Op
		*write; /* NULL for the end of a lease, or the deletes of an unanswered request */
} Commit;

typedef struct Version
{
	const Commit *commit;
	const Item *event;
} Version;

/* A revision that only rises with time. */
typedef struct Staircase
{
	struct Step
	{
		int64_t time;
		int64_t revision;
	} * steps;
	size_t count;
} Staircase;

/*
 * The end of an era may lose commits that the auditor never saw. Whatever could have
 * seen them lies in the dark: after "dusk", or above "horizon".
 */
typedef struct EraFacts
{
	int64_t ending;
	bool lossy;		   /* its end may lose acknowledged commits */
	int64_t reign;	   /* the number of failovers before it */
	int64_t floor;	   /* where its auditor began */
	int64_t horizon;   /* where its auditor ended */
	int64_t caught_up; /* the auditor saw all that was acknowledged before this */
	int64_t dusk;
	int64_t last_survivor; /* when its last write that was never lost began to commit */
} EraFacts;

typedef struct Model
{
	const Recording *recording;
	EraFacts *eras; /* by number */
	int64_t last_era;
	Commit *commits; /* by revision */
	size_t commit_count;
	const Commit **commit_of_op;
	struct
	{
		Version *versions;
		size_t count;
	} keys[KEY_LIMIT];

	Staircase seen;			   /* by readers of the primary */
	Staircase seen_on_standby; /* by readers of a standby */
	Staircase acknowledged;	   /* to writers, or seen */
	Staircase possible;		   /* may have been numbered */
	Staircase compacting;	   /* asked for, perhaps in vain */
} Model;

#define FOR_EACH_OP(op, model)                                                           \
	for (const Op *(op) = (model)->recording->ops;                                       \
		 (op) < (model)->recording->ops + (model)->recording->op_count; (op)++)
#define FOR_EACH_COMMIT(commit, model)                                                   \
	for (const Commit *(commit) = (model)->commits;                                      \
		 (commit) < (model)->commits + (model)->commit_count; (commit)++)
#define FOR_EACH_ITEM(item, array, count)                                                \
	for (const Item *(item) = (array); (count) > 0 && (item) < (array) + (count);        \
		 (item)++)

extern Model *model_build(const Recording *recording);
extern void model_free(Model *model);

extern int64_t staircase_before(const Staircase *staircase, int64_t time);
extern int64_t staircase_reached(const Staircase *staircase, int64_t revision);

extern int64_t model_era(const Model *model, int64_t era);
extern const Commit *model_commit_after(const Model *model, int64_t revision);
extern const Commit *model_commit_of(const Model *model, const Op *write);
extern const Item *model_entry(const Model *model, int64_t key, int64_t revision,
							   int64_t era);
extern bool model_in_the_dark(const Model *model, const Op *op);
extern bool model_runs_ahead(const Model *model, const Op *op);
extern int64_t model_floor(const Model *model, const Op *op);
extern int64_t model_key_floor(const Model *model, const Op *op, int64_t key);
extern bool op_changes_keys(const Op *op);

static inline bool
op_may_write(const Op *op)
{
	return op->kind == OP_WRITE || op->kind == OP_REQUEST;
}

/* A gateway may still hold it, though its client has stopped waiting. */
static inline bool
op_is_adrift(const Op *op)
{
	return op->gateway && op->outcome == OUTCOME_UNKNOWN;
}

static inline bool
commit_alive(const Commit *commit, int64_t era)
{
	return era < commit->lost_in;
}

#endif
