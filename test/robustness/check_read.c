/*
 * check_read.c
 *	  Guarantees about revision(), get, range and plain SQL.
 */
#include "check.h"

/*
 * Whether something matches at a revision from "floor" on that the operation could see.
 */
bool
shown_in_time(const Model *model, const Op *op, int64_t floor,
			  bool (*matches)(const Model *, const Op *, const Item *, int64_t),
			  const Item *item)
{
	const Commit *end =
		model_commit_after(model, staircase_before(&model->possible, op->end));

	if (matches(model, op, item, floor))
		return true;
	for (const Commit *commit = model_commit_after(model, floor); commit < end; commit++)
	{
		if (matches(model, op, item, commit->revision))
			return true;
	}
	return false;
}

/* Either may be NULL, for an absent key. */
static bool
entries_agree(const Item *shown, const Item *entry, bool bare)
{
	if (!shown || !entry)
		return shown == entry;
	return shown->key == entry->key && shown->value == entry->value &&
		   shown->lease == entry->lease &&
		   (bare || (shown->revision == entry->revision &&
					 shown->create == entry->create && shown->version == entry->version));
}

static bool
answer_matches(const Model *model, const Op *op, const Item *unused, int64_t revision)
{
	size_t limit = op->limit ? (size_t) op->limit : SIZE_MAX;
	size_t count = 0;

	(void) unused;
	for (int64_t key = larger(op->first, op->cursor.key + 1);
		 key <= op->last && count < limit; key++)
	{
		const Item *entry = model_entry(model, key, revision, model_era(model, op->era));

		if (entry && (count == op->item_count ||
					  !entries_agree(&op->items[count++], entry, op->bare)))
			return false;
	}
	return count == op->item_count;
}

static bool
is_judged(const Model *model, const Op *op, int64_t kind)
{
	return op->kind == kind && op->outcome == OUTCOME_OK && !model_in_the_dark(model, op);
}

/* A read shows one revision, which was current at some moment of the call. */
void
check_reads(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		int64_t floor = op->kind == OP_GET ? model_key_floor(model, op, op->first)
										   : model_floor(model, op);

		if (op->kind == OP_REVISION && op->outcome == OUTCOME_OK)
			require(verdict, op->revision >= floor, op,
					"revision %" PRId64 " was known before this began", floor);
		if (is_judged(model, op, OP_GET) || is_judged(model, op, OP_RANGE))
			require(verdict, shown_in_time(model, op, floor, answer_matches, NULL), op,
					"no revision from %" PRId64 " to %" PRId64 " looks like this", floor,
					staircase_before(&model->possible, op->end));
	}
}

/* Each page is the next part of the key space at the load's revision. */
void
check_pages(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		if (is_judged(model, op, OP_PAGE))
			require(verdict, answer_matches(model, op, NULL, op->cursor.revision), op,
					"this page differs from its revision");
	}
}

static bool
copied_row_matches(const Model *model, const Op *op, const Item *row, int64_t revision)
{
	const Item *shown = NULL;

	FOR_EACH_ITEM(item, op->items, op->item_count)
	{
		if (item->key == row->key)
			shown = item;
	}
	return entries_agree(
		shown, model_entry(model, row->key, revision, model_era(model, op->era)), true);
}

/*
 * A snapshot holds its revision() wholly: no row of it is older, though some are newer.
 */
void
check_copies(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
	{
		if (!is_judged(model, op, OP_COPY))
			continue;
		for (Item row = {.key = op->first}; row.key <= op->last; row.key++)
			require(verdict,
					shown_in_time(model, op, op->revision, copied_row_matches, &row), op,
					"%s is older than the snapshot's revision", key_name(row.key));
	}
}
