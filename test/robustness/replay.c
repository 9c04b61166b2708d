/*
 * replay.c
 *	  Runs a request against the model, as etcd would run it.
 *
 * Every compare sees the keys as they were before the request. Its steps run in order,
 * and see each other's changes.
 */
#include "replay.h"

#include <stdlib.h>

typedef struct Replay
{
	const Model *model;
	const Op *request;
	int64_t era;
	int64_t before; /* the revision that it finds; its own is one more */
	size_t next;	/* of the request's items */
	Op changes;		/* its items are the events so far */
	Op expected;	/* its items are the answers so far */
} Replay;

static const Item *
take(Replay *replay)
{
	if (replay->next == replay->request->item_count)
		die("the request that began at %" PRId64 " is cut short", replay->request->start);
	return &replay->request->items[replay->next++];
}

static const Item *
entry_before(const Replay *replay, int64_t key)
{
	return model_entry(replay->model, key, replay->before, replay->era);
}

static const Item *
entry_now(const Replay *replay, int64_t key)
{
	FOR_EACH_ITEM(change, replay->changes.items, replay->changes.item_count)
	{
		if (change->key == key)
			return change->action == ITEM_PUT ? change : NULL;
	}
	return entry_before(replay, key);
}

static bool
entry_passes(const Item *entry, const Item *compare)
{
	int64_t fields[] = {[FIELD_VERSION] = entry->version,
						[FIELD_CREATE] = entry->create,
						[FIELD_MOD] = entry->revision,
						[FIELD_VALUE] = entry->value,
						[FIELD_LEASE] = entry->lease};
	int order = compare_numbers(fields[compare->field], compare->value);
	bool outcomes[] = {[RELATION_EQUAL] = order == 0,
					   [RELATION_GREATER] = order > 0,
					   [RELATION_LESS] = order < 0,
					   [RELATION_UNEQUAL] = order != 0};

	return outcomes[compare->relation];
}

/* Every key must pass. If there is none, zeros stand in, but for no value. */
static bool
compare_holds(const Replay *replay, const Item *compare)
{
	bool empty = true;

	for (int64_t key = compare->key; key <= item_last(compare); key++)
	{
		const Item *entry = entry_before(replay, key);

		if (entry && !entry_passes(entry, compare))
			return false;
		empty &= entry == NULL;
	}
	return !empty || (compare->field != FIELD_VALUE && entry_passes(&(Item){0}, compare));
}

static void
expect_entry(Replay *replay, const Item *entry)
{
	Item *item = op_add(&replay->expected, ITEM_ENTRY, entry->key);

	*item = *entry;
	item->action = ITEM_ENTRY;
}

static void
apply_put(Replay *replay, const Item *step, const Item *old)
{
	Item *event = op_add(&replay->changes, ITEM_PUT, step->key);

	*event = *step;
	event->revision = replay->before + 1;
	event->create = old ? old->create : event->revision;
	event->version = old ? old->version + 1 : 1;
}

/* A put, a clear or a fetch. No request writes a key twice. */
static void
run_on_keys(Replay *replay, const Item *step)
{
	size_t place = replay->expected.item_count;
	bool fetches = step->action == ITEM_FETCH;
	int64_t limit = fetches && step->count ? step->count : NEVER;
	int64_t found = 0;
	Item *answer;

	op_add(&replay->expected, ITEM_ANSWER, 0);
	for (int64_t key = step->key; key <= item_last(step); key++)
	{
		const Item *entry = entry_now(replay, key);

		if (entry && ++found <= limit && (fetches || replay->request->with_prev))
			expect_entry(replay, entry);
		if (step->action == ITEM_PUT)
			apply_put(replay, step, entry_before(replay, key));
		else if (step->action == ITEM_CLEAR && entry)
			op_add(&replay->changes, ITEM_DELETE, key);
	}
	answer = &replay->expected.items[place];
	answer->revision = replay->before + (replay->changes.item_count > 0);
	answer->count = step->action == ITEM_PUT ? 0 : found;
	answer->flag = found > limit;
}

/* A step that is not taken is only passed over. */
static void
run_step(Replay *replay, bool taken)
{
	const Item *step = take(replay);
	bool succeeds = true;

	if (step->action != ITEM_IF)
	{
		if (taken)
			run_on_keys(replay, step);
		return;
	}
	for (int64_t i = 0; i < step->count; i++)
		succeeds &= compare_holds(replay, take(replay));
	if (taken)
		op_add(&replay->expected, ITEM_ANSWER, 0)->flag = succeeds;
	for (int branch = 0; branch < 2; branch++)
	{
		for (int64_t left = take(replay)->count; left > 0; left--)
			run_step(replay, taken && succeeds == (branch == 0));
	}
}

static bool
finish(Replay *replay, bool verdict)
{
	free(replay->changes.items);
	free(replay->expected.items);
	return verdict;
}

bool
replay_makes(const Model *model, const Op *request, const Commit *commit)
{
	Replay replay = {.model = model,
					 .request = request,
					 .era = commit->found_in,
					 .before = commit->revision - 1};
	size_t matches = 0;

	run_step(&replay, true);
	FOR_EACH_ITEM(change, replay.changes.items, replay.changes.item_count)
	{
		FOR_EACH_ITEM(event, commit->events, commit->event_count)
			matches += event->key == change->key && event->action == change->action &&
					   event->value == change->value && event->lease == change->lease;
	}
	return finish(&replay,
				  matches == replay.changes.item_count && matches == commit->event_count);
}

/* Revisions have gaps, so any number may stand for the one before the request's own. */
static bool
revisions_agree(const Replay *replay, const Item *shown, const Item *expected)
{
	if (shown->action == ITEM_ANSWER && expected->revision == replay->before &&
		shown->revision != 0 && shown->revision < replay->before)
		return model_commit_after(replay->model, shown->revision) ==
			   model_commit_after(replay->model, replay->before);
	return shown->revision == expected->revision;
}

bool
replay_answers(const Model *model, const Op *request)
{
	Replay replay = {.model = model,
					 .request = request,
					 .era = model_era(model, request->era),
					 .before = request->revision - request->wrote};
	bool agrees;

	run_step(&replay, true);
	agrees = (replay.changes.item_count > 0) == request->wrote &&
			 replay.expected.item_count == request->item_count - replay.next;
	for (size_t i = 0; agrees && i < replay.expected.item_count; i++)
	{
		const Item *item = &replay.expected.items[i];
		const Item *shown = take(&replay);

		agrees &= shown->action == item->action && shown->key == item->key &&
				  shown->value == item->value && shown->create == item->create &&
				  shown->version == item->version && shown->lease == item->lease &&
				  shown->count == item->count && shown->flag == item->flag &&
				  revisions_agree(&replay, shown, item);
	}
	return finish(&replay, agrees);
}
