/*
 * check_request.c
 *	  Guarantees about the requests of a batch, and those sent to a gateway.
 *
 * A request is told its revision. It is linearizable if it did at that revision what
 * the model does, and if the revision fits the time of the call.
 */
#include "check.h"

#include "replay.h"

static bool
is_answered(const Op *op)
{
	return op->kind == OP_REQUEST && op->outcome == OUTCOME_OK;
}

/* Each answer is what the request gets if it runs at one instant, alone. */
void
check_answers(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		if (is_answered(op) && !model_in_the_dark(model, op))
			require(verdict, replay_answers(model, op), op,
					"at its revision the model answers otherwise");
	}
}

static const char *
order_problem(const Model *model, const Op *op)
{
	if (op->revision < op->follows + op->wrote)
		return "comes before an earlier request of its batch";
	if (op->revision < model_floor(model, op))
		return "is below one that was known before the call";
	if (model_runs_ahead(model, op))
		return "covers a commit that had not begun";
	return NULL;
}

/* Requests take effect during their call, and those of a batch in their order. */
void
check_request_order(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		const char *problem = is_answered(op) ? order_problem(model, op) : NULL;

		if (is_answered(op))
			require(verdict, !problem, op, "the revision %s", problem);
	}
}

/* A writer that is told a revision is told exactly that of its own change. */
void
check_own_revision(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		const Commit *commit = model_commit_of(model, op);

		if (commit && (op->wrote || is_answered(op)))
			require(verdict, op->wrote && op->revision == commit->revision, op,
					"its change has revision %" PRId64, commit->revision);
	}
}
