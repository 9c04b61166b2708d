/*
 * check_cursor.c
 *	  Guarantees about which cursors go on, and which raise WL001 or WL002.
 */
#include "check.h"

static bool
has_cursor(const Op *op)
{
	return op->kind == OP_WATCH || op->kind == OP_PAGE;
}

/* The oldest revision that must not be compacted. A split revision is needed whole. */
static int64_t
oldest_needed(const Op *op)
{
	return op->cursor.revision - (op->kind == OP_WATCH && op->cursor.key != 0);
}

/*
 * After a crash a server cannot tell an aborted revision from a lost one, and may
 * refuse the last cursors of the old era in doubt. There is none if a commit that
 * began after the cursor was handed out has survived, or if a standby handed it out.
 */
static bool
is_in_doubt(const Model *model, const Op *op)
{
	const Cursor *cursor = &op->cursor;

	return cursor->origin != STANDBY_ERA && cursor->origin < model_era(model, op->era) &&
		   cursor->obtained >= model->eras[cursor->origin].last_survivor;
}

/* A cursor into kept history works, on either server and in any later era. */
void
check_resumable(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		const Staircase *reached = op->standby ? &model->seen_on_standby : &model->seen;

		if (has_cursor(op) && op->outcome == OUTCOME_GONE)
			require(verdict,
					oldest_needed(op) < staircase_before(&model->compacting, op->end) ||
						is_in_doubt(model, op),
					op, "this cursor is neither compacted nor lost");
		if (has_cursor(op) && op->outcome == OUTCOME_FUTURE)
			require(verdict, op->cursor.revision > staircase_before(reached, op->start),
					op, "this server had already passed the cursor");
	}
}

/* A revision at or below the cursor that its era had and the operation's era lacks. */
static int64_t
lost_revision(const Model *model, const Op *op, const int64_t *first_lost_in)
{
	const Cursor *cursor = &op->cursor;
	const Commit *witness = model_commit_after(model, cursor->witness - 1);
	int64_t era = model_era(model, op->era);

	if (cursor->origin == STANDBY_ERA || cursor->origin >= era)
		return 0;
	for (int64_t later = cursor->origin + 1; later <= era; later++)
	{
		if (first_lost_in[later] != 0 && first_lost_in[later] <= cursor->revision)
			return first_lost_in[later];
	}

	/* The watcher may have seen more than the auditor did. */
	if (witness == model->commits + model->commit_count ||
		witness->revision != cursor->witness)
		return cursor->witness;
	return 0;
}

/* A cursor into lost or compacted history never works. */
void
check_refusals(Verdict *verdict, const Model *model)
{
	int64_t first_lost_in[model->last_era + 1];
	const Op *compaction = NULL;

	for (int64_t era = 0; era <= model->last_era; era++)
		first_lost_in[era] = 0;
	FOR_EACH_COMMIT(commit, model)
	{
		if (commit->lost_in != NEVER && first_lost_in[commit->lost_in] == 0)
			first_lost_in[commit->lost_in] = commit->revision;
	}

	FOR_EACH_OP(op, model)
	{
		int64_t lost;

		if (op->kind == OP_COMPACT && op->outcome == OUTCOME_OK)
			compaction = op;
		if (!has_cursor(op) || op->outcome != OUTCOME_OK)
			continue;
		lost = lost_revision(model, op, first_lost_in);
		require(verdict, lost == 0, op, "this cursor covers the lost revision %" PRId64,
				lost);

		/* A stream passes revisions that it does not report. */
		if (!op->gateway && compaction && compaction->era == op->era &&
			compaction->end < op->start)
			require(verdict, oldest_needed(op) >= compaction->cursor.revision, op,
					"history was compacted to %" PRId64, compaction->cursor.revision);
	}
}
