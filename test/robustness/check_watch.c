/*
 * check_watch.c
 *	  Guarantees about the batches that watch() returns.
 *
 * A batch covers the positions after its cursor, up to its progress row. The next
 * batch starts there, so whatever holds for each holds for the stream.
 */
#include "check.h"

#include <stdlib.h>

typedef struct Position
{
	int64_t revision;
	int64_t key;
} Position;

/* Without a key, it is the end of the revision. */
static Position
position(int64_t revision, int64_t key)
{
	return (Position){revision, key ? key : KEY_LIMIT};
}

static int
compare_positions(Position a, Position b)
{
	return a.revision != b.revision ? compare_numbers(a.revision, b.revision)
									: compare_numbers(a.key, b.key);
}

static Position
event_position(const Item *event)
{
	return position(event->revision, event->key);
}

static int
compare_events(const void *a, const void *b)
{
	return compare_positions(event_position(a), event_position(b));
}

static Position
batch_start(const Op *op)
{
	return position(op->cursor.revision, op->cursor.key);
}

static Position
batch_end(const Op *op)
{
	return position(op->revision, op->revision_key);
}

static bool
is_batch(const Op *op)
{
	return op->kind == OP_WATCH && op->outcome == OUTCOME_OK;
}

static const Item *
find_event(const Item *events, size_t count, const Item *like)
{
	return count ? bsearch(like, events, count, sizeof(Item), compare_events) : NULL;
}

/* Events come by revision, then by key. */
void
check_ordered(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		for (size_t i = 1; is_batch(op) && i < op->item_count; i++)
			require(verdict, compare_events(&op->items[i - 1], &op->items[i]) <= 0, op,
					"event %zu is out of order", i + 1);
	}
}

/* No event comes twice, in one batch or in two. */
void
check_unique(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		for (size_t i = 0; is_batch(op) && i < op->item_count; i++)
			require(verdict,
					compare_positions(event_position(&op->items[i]), batch_start(op)) >
							0 &&
						(i == 0 || compare_events(&op->items[i - 1], &op->items[i]) != 0),
					op, "event %zu is a repeat", i + 1);
	}
}

/* Counts the events of a commit that a batch should hold, and does or does not. */
static void
count_delivered(const Op *op, const Commit *commit, size_t *delivered, size_t *missing)
{
	*delivered = *missing = 0;
	FOR_EACH_ITEM(event, commit->events, commit->event_count)
	{
		if (event->key >= op->first && event->key <= op->last &&
			compare_positions(event_position(event), batch_start(op)) > 0 &&
			compare_positions(event_position(event), batch_end(op)) <= 0)
			++*(find_event(op->items, op->item_count, event) ? delivered : missing);
	}
}

static void
require_delivery(Verdict *verdict, const Model *model, const Op *op, bool all_or_none)
{
	const Commit *end = model_commit_after(model, op->revision);

	for (const Commit *commit = model_commit_after(model, op->cursor.revision - 1);
		 commit < end; commit++)
	{
		size_t delivered, missing;

		count_delivered(op, commit, &delivered, &missing);
		if (commit_alive(commit, model_era(model, op->era)) && delivered + missing > 0)
			require(verdict, missing == 0 || (all_or_none && delivered == 0), op,
					"%zu events of revision %" PRId64 " are missing", missing,
					commit->revision);
	}
}

/* No event is skipped. */
void
check_complete(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		if (is_batch(op))
			require_delivery(verdict, model, op, false);
	}
}

/* A revision comes whole, unless the watcher asked for pieces. */
void
check_atomic(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		if (!is_batch(op))
			continue;
		require(verdict, op->split || op->revision_key == 0, op,
				"a revision was split unasked");
		require_delivery(verdict, model, op, true);
	}
}

/* In etcd's protocol a delete does not name the lease that caused it. */
static bool
lease_agrees(const Op *op, const Item *shown, const Item *event)
{
	return shown->lease ==
		   (op->gateway && shown->action == ITEM_DELETE ? 0 : event->lease);
}

/* There a watch can also start at the compacted revision, where nothing came before. */
static bool
previous_agrees(const Model *model, const Op *op, const Item *shown, const Item *event)
{
	if (op->gateway && shown->prev == NO_VALUE &&
		shown->revision == op->cursor.revision + 1 &&
		shown->revision <= staircase_before(&model->compacting, op->end))
		return true;
	return shown->prev == (op->with_prev ? event->prev : NO_VALUE);
}

static bool
is_true_event(const Model *model, const Op *op, const Item *shown)
{
	const Commit *commit = model_commit_after(model, shown->revision - 1);
	const Item *event;

	if (commit == model->commits + model->commit_count ||
		!commit_alive(commit, model_era(model, op->era)))
		return false;
	event = find_event(commit->events, commit->event_count, shown);
	return event && shown->key >= op->first && shown->key <= op->last &&
		   shown->action == event->action && shown->value == event->value &&
		   lease_agrees(op, shown, event) && previous_agrees(model, op, shown, event) &&
		   (shown->action == ITEM_DELETE ||
			(shown->create == event->create && shown->version == event->version));
}

/* Each event happened, was asked for, and is right in every column. */
void
check_faithful(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		FOR_EACH_ITEM(event, op->items, is_batch(op) ? op->item_count : 0)
		{
			if (!model_in_the_dark(model, op) ||
				event->revision <= model->eras[op->era].horizon)
				require(verdict, is_true_event(model, op, event), op,
						"the event for %s at revision %" PRId64 " is not the model's",
						key_name(event->key), event->revision);
		}
	}
}

static const char *
progress_problem(const Model *model, const Op *op)
{
	Position last =
		op->item_count ? event_position(&op->items[op->item_count - 1]) : batch_start(op);

	if (compare_positions(batch_end(op), last) < 0)
		return "is behind the events or the cursor";
	if (model_runs_ahead(model, op))
		return "ran ahead of a commit that had not begun";
	if (!op->more && (op->revision_key != 0 || op->revision < model_floor(model, op)))
		return "claims to have caught up, and has not";
	return NULL;
}

/* Progress never runs ahead or back, and "more" is false only at the head. */
void
check_progress(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		const char *problem = is_batch(op) ? progress_problem(model, op) : NULL;

		if (is_batch(op))
			require(verdict, !problem, op, "the progress row %s", problem);
	}
}

/* A listener hears of a commit. It gives up only after LIVENESS_LIMIT. */
void
check_announced(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		if (op->kind == OP_LISTEN && op->outcome == OUTCOME_OK &&
			op->cursor.revision != 0)
			require(verdict, op->revision >= op->cursor.revision, op,
					"no notification covered revision %" PRId64, op->cursor.revision);
	}
}
