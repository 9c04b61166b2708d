/*
 * check_write.c
 *	  Guarantees about writes.
 */
#include "check.h"

#include "replay.h"

static bool
is_change(const Item *item)
{
	return item->action == ITEM_PUT || item->action == ITEM_DELETE;
}

/* Steps are in key order, so a key's last change is followed by another key. */
static bool
has_net_effect(const Model *model, const Commit *commit, const Item *step)
{
	const Op *write = commit->write;

	for (const Item *later = step + 1;
		 later < write->items + write->item_count && later->key == step->key; later++)
	{
		if (is_change(later))
			return false;
	}
	return step->action == ITEM_PUT ||
		   (step->action == ITEM_DELETE &&
			model_entry(model, step->key, commit->revision - 1, write->era));
}

static bool
is_net_effect_of_write(const Model *model, const Commit *commit)
{
	const Item *events[KEY_LIMIT] = {0};
	size_t expected = 0;

	FOR_EACH_ITEM(event, commit->events, commit->event_count)
		events[event->key] = event;
	FOR_EACH_ITEM(step, commit->write->items, commit->write->item_count)
	{
		const Item *event = events[step->key];

		if (!has_net_effect(model, commit, step))
			continue;
		if (!event || event->action != step->action || event->value != step->value ||
			event->lease != step->lease)
			return false;
		expected++;
	}
	return expected == commit->event_count;
}

static bool
is_end_of_leases(const Model *model, const Commit *commit)
{
	FOR_EACH_ITEM(event, commit->events, commit->event_count)
	{
		const Item *old =
			model_entry(model, event->key, commit->revision - 1, commit->found_in);

		if (event->action != ITEM_DELETE || event->lease == 0 || !old ||
			old->lease != event->lease)
			return false;
	}
	return true;
}

/*
 * A request that only deletes leaves no value by which to find it, if its answer is
 * lost.
 */
static bool
comes_from_unanswered_request(const Model *model, const Commit *commit)
{
	int64_t seen = staircase_reached(&model->seen, commit->revision);

	FOR_EACH_OP(op, model)
	{
		/*
		 * A gateway may hold it until the next era, and the one after that may find it.
		 */
		if (op->kind == OP_REQUEST && op->outcome == OUTCOME_UNKNOWN &&
			op->start < seen && op->era + 2 >= commit->found_in &&
			!model_commit_of(model, op) && replay_makes(model, op, commit))
			return true;
	}
	return false;
}

/* Each revision is the whole net effect of one transaction that may have committed. */
void
check_transactions(Verdict *verdict, const Model *model)
{
	FOR_EACH_COMMIT(commit, model)
	{
		const Op *write = commit->write;
		const char *problem = NULL;

		if (write == NULL)
			problem = is_end_of_leases(model, commit) ||
							  comes_from_unanswered_request(model, commit)
						  ? NULL
						  : "was written by nobody";
		else if (write->outcome > OUTCOME_UNKNOWN)
			problem = "comes from a transaction that failed";
		else if (model_commit_of(model, write) != commit)
			problem = "shares its transaction with a later one";
		else if (write->kind == OP_REQUEST ? !replay_makes(model, write, commit)
										   : !is_net_effect_of_write(model, commit))
			problem = "is not the net effect of its transaction";
		require(verdict, !problem, write, "revision %" PRId64 " %s", commit->revision,
				problem);
	}
}

/* A commit is numbered above all that was known before it, even if that is now lost. */
void
check_commit_order(Verdict *verdict, const Model *model)
{
	FOR_EACH_COMMIT(commit, model)
	{
		int64_t known;

		if (commit->write == NULL)
			continue;
		known = larger(staircase_before(&model->acknowledged, commit->write->commit),
					   staircase_before(&model->seen_on_standby, commit->write->commit));
		require(verdict, commit->revision > known, commit->write,
				"this got revision %" PRId64 " after %" PRId64 " was known",
				commit->revision, known);
	}
}

static bool
compare_holds(const Model *model, const Op *op, const Item *compare, int64_t revision)
{
	const Item *entry = model_entry(model, compare->key, revision, op->era);

	switch (compare->action)
	{
		case ITEM_SAME:
			return (entry ? entry->revision : 0) == compare->revision;
		case ITEM_DIFFERS:
			return (entry ? entry->revision : 0) != compare->revision;
		case ITEM_EXISTS:
			return entry != NULL;
		default:
			return entry == NULL;
	}
}

/* What a write locked is true just before its revision; the rest, while it ran. */
void
check_compares(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		const Commit *commit = model_commit_of(model, op);

		FOR_EACH_ITEM(item, op->items, op->item_count)
		{
			if (commit && (item->action == ITEM_SAME || item->action == ITEM_EXISTS))
				require(verdict, compare_holds(model, op, item, commit->revision - 1), op,
						"%s was otherwise just before this got revision %" PRId64,
						key_name(item->key), commit->revision);
			if ((item->action == ITEM_DIFFERS || item->action == ITEM_ABSENT) &&
				op->outcome == OUTCOME_OK && !model_in_the_dark(model, op))
				require(verdict,
						shown_in_time(model, op, model_key_floor(model, op, item->key),
									  compare_holds, item),
						op, "%s was never as this found it", key_name(item->key));
		}
	}
}

/* A failover may lose anything; a crash, what that era did not promise to flush. */
static bool
may_be_lost(const Model *model, const Op *write, int64_t era)
{
	const EraFacts *facts = &model->eras[era];

	return facts->ending == ENDING_FAILOVER ||
		   (facts->lossy && (!write || (write->era == era && !write->flushed)));
}

/* Nothing acknowledged or seen disappears, except as the SQL reference allows. */
void
check_durability(Verdict *verdict, const Model *model)
{
	FOR_EACH_COMMIT(commit, model)
		require(verdict,
				commit->lost_in == NEVER ||
					may_be_lost(model, commit->write, commit->lost_in - 1),
				commit->write, "revision %" PRId64 " is missing from era %" PRId64,
				commit->revision, commit->lost_in);

	FOR_EACH_OP(op, model)
	{
		if (op->outcome == OUTCOME_OK && op_changes_keys(op) &&
			!model_commit_of(model, op))
			require(verdict,
					op->end >= model->eras[op->era].caught_up &&
						may_be_lost(model, op, op->era),
					op, "this was acknowledged, and has no revision");
	}
}
