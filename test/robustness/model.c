/*
 * model.c
 *	  Builds the reference key space from a recording, and answers questions about it.
 */
#include "model.h"

#include <stdlib.h>

/* A revision as the auditor saw it in one era. */
typedef struct Sighting
{
	int64_t revision;
	int64_t era;
	const Item *events;
	size_t count;
} Sighting;

/* Added to a revision, this makes it unlike any value. */
#define TOLD (INT64_C(1) << 60)

/*
 * A write, under a value that it put, under minus that of the lock it released, or
 * under the revision that it was told.
 */
typedef struct Author
{
	int64_t value;
	const Op *write;
} Author;

/* Sets "index" to the number of leading elements that pass the test, which may use it. */
#define BISECT(index, count, test)                                                       \
	do                                                                                   \
	{                                                                                    \
		size_t low = 0;                                                                  \
		for (size_t high = (count); (index) = low + (high - low) / 2, low < high;)       \
		{                                                                                \
			if (test)                                                                    \
				low = (index) + 1;                                                       \
			else                                                                         \
				high = (index);                                                          \
		}                                                                                \
	} while (0)

static void
staircase_raise(Staircase *staircase, int64_t time, int64_t revision)
{
	struct Step top =
		staircase->count ? staircase->steps[staircase->count - 1] : (struct Step){0, 0};

	if (revision > top.revision)
		*APPEND(staircase->steps, staircase->count) =
			(struct Step){larger(time, top.time), revision};
}

int64_t
staircase_before(const Staircase *staircase, int64_t time)
{
	size_t i;

	BISECT(i, staircase->count, staircase->steps[i].time < time);
	return i > 0 ? staircase->steps[i - 1].revision : 0;
}

int64_t
staircase_reached(const Staircase *staircase, int64_t revision)
{
	size_t i;

	BISECT(i, staircase->count, staircase->steps[i].revision < revision);
	return i < staircase->count ? staircase->steps[i].time : NEVER;
}

/* The era whose history must explain what a server showed. */
int64_t
model_era(const Model *model, int64_t era)
{
	return era == STANDBY_ERA ? model->last_era : era;
}

/* The next commit, lost or not; one past the last if there is none. */
const Commit *
model_commit_after(const Model *model, int64_t revision)
{
	size_t i;

	BISECT(i, model->commit_count, model->commits[i].revision <= revision);
	return model->commits + i;
}

const Commit *
model_commit_of(const Model *model, const Op *write)
{
	return model->commit_of_op[write - model->recording->ops];
}

static size_t
count_versions(const Model *model, int64_t key, int64_t revision)
{
	const Version *versions = model->keys[key].versions;
	size_t i;

	BISECT(i, model->keys[key].count, versions[i].commit->revision <= revision);
	return i;
}

/* The key at a revision, or NULL if it is absent. */
const Item *
model_entry(const Model *model, int64_t key, int64_t revision, int64_t era)
{
	for (size_t i = count_versions(model, key, revision); i > 0; i--)
	{
		const Version *version = &model->keys[key].versions[i - 1];

		if (commit_alive(version->commit, era))
			return version->event->action == ITEM_PUT ? version->event : NULL;
	}
	return NULL;
}

bool
model_in_the_dark(const Model *model, const Op *op)
{
	const EraFacts *era = &model->eras[model_era(model, op->era)];

	if (!era->lossy || op->era == STANDBY_ERA)
		return false;
	if (op->kind == OP_WATCH || op->kind == OP_REQUEST)
		return op->revision > era->horizon;
	if (op->kind == OP_PAGE)
		return op->cursor.revision > era->horizon;
	return op->end >= era->dusk;
}

/* Whether the operation's revision covers a commit that began only after it. */
bool
model_runs_ahead(const Model *model, const Op *op)
{
	return model_commit_after(model, op->revision) >
		   model_commit_after(model, staircase_before(&model->possible, op->end));
}

/* The oldest revision that the operation may show as current. */
int64_t
model_floor(const Model *model, const Op *op)
{
	return staircase_before(op->standby ? &model->seen_on_standby : &model->acknowledged,
							op->start);
}

/*
 * The same for one key. This is lower: a read of one key need not wait for a commit
 * in flight merely because a later one, to another key, has been acknowledged.
 */
int64_t
model_key_floor(const Model *model, const Op *op, int64_t key)
{
	int64_t floor = model_floor(model, op);
	int64_t seen = op->standby ? floor : staircase_before(&model->seen, op->start);

	for (size_t i = count_versions(model, key, floor); i > 0; i--)
	{
		const Commit *commit = model->keys[key].versions[i - 1].commit;

		if (commit->revision <= seen)
			break;
		if (commit->write && commit->write->outcome == OUTCOME_OK &&
			commit->write->end < op->start)
			return commit->revision;
	}
	return seen;
}

static bool
has_writing_step(const Op *op)
{
	FOR_EACH_ITEM(item, op->items, op_may_write(op) ? op->item_count : 0)
	{
		if (item->action == ITEM_PUT || item->action == ITEM_DELETE ||
			item->action == ITEM_CLEAR)
			return true;
	}
	return false;
}

/* Whether it did, or may have if its answer was lost. */
bool
op_changes_keys(const Op *op)
{
	return op->kind == OP_REQUEST && op->outcome == OUTCOME_OK ? op->wrote
															   : has_writing_step(op);
}

static void
describe_eras(Model *model)
{
	const Recording *recording = model->recording;
	size_t count = 0;
	int64_t reign = 0;

	APPEND(model->eras, count)->ending = ENDING_NONE; /* eras count from 1 */
	for (const Era *era = recording->eras; count <= recording->era_count; era++)
	{
		*APPEND(model->eras, count) =
			(EraFacts){.ending = era->ending,
					   .lossy = era->ending == ENDING_FAILOVER ||
								(era->ending == ENDING_CRASH && era->async),
					   .reign = reign,
					   .floor = NEVER};
		reign += era->ending == ENDING_FAILOVER;
	}
	model->last_era = (int64_t) recording->era_count;
}

static int
compare_sightings(const void *a, const void *b)
{
	const Sighting *left = a;
	const Sighting *right = b;

	return left->revision != right->revision
			   ? compare_numbers(left->revision, right->revision)
			   : compare_numbers(left->era, right->era);
}

static size_t
read_audit(Model *model, Sighting **sightings)
{
	size_t count = 0;

	FOR_EACH_OP(op, model)
	{
		EraFacts *era = &model->eras[op->era];

		if (!op->audit || op->outcome != OUTCOME_OK)
			continue;
		era->floor = smaller(era->floor, op->cursor.revision);
		era->horizon = larger(era->horizon, op->revision);
		if (!op->more)
			era->caught_up = op->start;
		FOR_EACH_ITEM(event, op->items, op->item_count)
		{
			if (event == op->items || event[-1].revision != event->revision)
				*APPEND(*sightings, count) =
					(Sighting){event->revision, op->era, event, 0};
			(*sightings)[count - 1].count++;
		}
	}
	sort(*sightings, count, sizeof(Sighting), compare_sightings);
	return count;
}

/* The first era whose auditor passed the revision, after its discovery, without it. */
static int64_t
find_loss(const Model *model, const Sighting *first, const Sighting *end)
{
	const Sighting *next = first;

	for (int64_t era = first->era; era <= model->last_era; era++)
	{
		const EraFacts *facts = &model->eras[era];

		while (next < end && next->era < era)
			next++;
		if (facts->floor < first->revision && first->revision <= facts->horizon &&
			(next == end || next->era != era))
			return era;
	}
	return NEVER;
}

static void
collect_commits(Model *model)
{
	Sighting *sightings = NULL;
	size_t count = read_audit(model, &sightings);

	for (size_t first = 0, end = 0; first < count; first = end)
	{
		const Sighting *sighting = &sightings[first];
		Commit *commit = APPEND(model->commits, model->commit_count);

		while (end < count && sightings[end].revision == sighting->revision)
			end++;
		commit->revision = sighting->revision;
		commit->found_in = sighting->era;
		commit->lost_in = find_loss(model, sighting, sightings + end);
		FOR_EACH_ITEM(event, sighting->events, sighting->count)
			*APPEND(commit->events, commit->event_count) = *event;
	}
	free(sightings);
}

/* Takes only the key, value and lease on trust, and works out the rest as etcd would. */
static void
apply_commit(Model *model, Commit *commit)
{
	for (size_t i = 0; i < commit->event_count; i++)
	{
		Item *event = &commit->events[i];
		const Item *old =
			model_entry(model, event->key, commit->revision - 1, commit->found_in);

		event->prev = old ? old->value : NO_VALUE;
		if (event->action == ITEM_PUT)
		{
			event->create = old ? old->create : commit->revision;
			event->version = old ? old->version + 1 : 1;
		}
		else
			event->value = event->create = event->version = 0;
		*APPEND(model->keys[event->key].versions, model->keys[event->key].count) =
			(Version){commit, event};
	}
}

static int
compare_authors(const void *a, const void *b)
{
	return compare_numbers(((const Author *) a)->value, ((const Author *) b)->value);
}

static size_t
list_authors(const Model *model, Author **authors)
{
	size_t count = 0;

	FOR_EACH_OP(op, model)
	{
		if (op->wrote)
			*APPEND(*authors, count) = (Author){TOLD + op->revision, op};
		FOR_EACH_ITEM(item, op->items, op_may_write(op) ? op->item_count : 0)
		{
			if (item->action == ITEM_PUT)
				*APPEND(*authors, count) = (Author){item->value, op};
			if (item->action == ITEM_DELETE && item > op->items &&
				item[-1].action == ITEM_HOLDS)
				*APPEND(*authors, count) = (Author){-item[-1].value, op};
		}
	}
	sort(*authors, count, sizeof(Author), compare_authors);
	return count;
}

static int64_t
signature(const Commit *commit)
{
	FOR_EACH_ITEM(event, commit->events, commit->event_count)
	{
		if (event->action == ITEM_PUT)
			return event->value;
		if (key_group(event->key) == GROUP_LOCK && event->lease == 0)
			return -event->prev;
	}
	return TOLD + commit->revision;
}

static void
replay_commits(Model *model)
{
	Author *authors = NULL;
	size_t count = list_authors(model, &authors);

	model->commit_of_op = calloc(model->recording->op_count + 1, sizeof(Commit *));
	if (model->commit_of_op == NULL)
		die("out of memory");
	for (size_t i = 0; i < model->commit_count; i++)
	{
		Commit *commit = &model->commits[i];
		int64_t value;
		size_t at;

		apply_commit(model, commit);
		value = signature(commit);
		BISECT(at, count, authors[at].value < value);
		if (at < count && authors[at].value == value)
		{
			commit->write = authors[at].write;
			model->commit_of_op[commit->write - model->recording->ops] = commit;
		}
		staircase_raise(&model->possible, commit->write ? commit->write->commit - 1 : 0,
						commit->revision);
	}
	free(authors);
}

static int64_t
newest_revision_shown(const Op *op)
{
	int64_t newest = op->revision;

	FOR_EACH_ITEM(item, op->items, op_may_write(op) ? 0 : op->item_count)
		newest = larger(newest, item->revision);
	return newest;
}

static void
note_write(Model *model, const Op *op)
{
	const Commit *commit = model_commit_of(model, op);
	EraFacts *era = &model->eras[op->era];

	if (op->outcome == OUTCOME_OK)
		staircase_raise(&model->acknowledged, op->end,
						commit ? commit->revision : op->revision);

	/* An unanswered call to a gateway may have committed in a later era than its own. */
	if (commit && commit->lost_in == NEVER && !op_is_adrift(op))
		era->last_survivor = larger(era->last_survivor, op->commit);

	/* Plain SQL may have seen this write before the auditor could. */
	if (!commit && op->outcome <= OUTCOME_UNKNOWN && op->end >= era->caught_up &&
		op_changes_keys(op))
		era->dusk = smaller(era->dusk, op->commit);
}

static void
follow_the_clock(Model *model)
{
	for (int64_t era = 1; era <= model->last_era; era++)
		model->eras[era].dusk = model->eras[era].caught_up;

	FOR_EACH_OP(op, model)
	{
		int64_t shown = op->outcome == OUTCOME_OK ? newest_revision_shown(op) : 0;

		/* What shares a commit with writes need not have waited for the head. */
		if (op->kind == OP_WRITE || (op->kind == OP_REQUEST && !op->standby &&
									 (op->batch > 1 || has_writing_step(op))))
			note_write(model, op);
		else if (op->kind == OP_COMPACT && op->outcome <= OUTCOME_UNKNOWN)
			staircase_raise(&model->compacting, op->start - 1, op->cursor.revision);
		else if (op->era == STANDBY_ERA)
			staircase_raise(&model->seen_on_standby, op->end, shown);
		else if (!op->standby)
		{
			staircase_raise(&model->seen, op->end, shown);
			staircase_raise(&model->acknowledged, op->end, shown);
		}
	}
}

Model *
model_build(const Recording *recording)
{
	Model *model = make_room(NULL, 0, sizeof(Model));

	model->recording = recording;
	model->commits = make_room(NULL, 0, sizeof(Commit));
	describe_eras(model);
	collect_commits(model);
	replay_commits(model);
	follow_the_clock(model);
	return model;
}

void
model_free(Model *model)
{
	FOR_EACH_COMMIT(commit, model)
		free(commit->events);
	for (int64_t key = 0; key < KEY_LIMIT; key++)
		free(model->keys[key].versions);
	free(model->seen.steps);
	free(model->seen_on_standby.steps);
	free(model->acknowledged.steps);
	free(model->possible.steps);
	free(model->compacting.steps);
	free(model->commit_of_op);
	free(model->commits);
	free(model->eras);
	free(model);
}
