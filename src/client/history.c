/*
 * history.c
 *	  A cache's newest revisions, within bounds.
 */
#include <stdlib.h>

#include "history.h"

static int
compare_revisions(const Revision *a, const Revision *b)
{
	return (a->number > b->number) - (a->number < b->number);
}

RB_GENERATE_INTERNAL(RevisionTree, Revision, node, compare_revisions,
					 static __attribute__((unused)))

Revision *
ew_revision_new(int64_t number)
{
	Revision *revision = malloc(sizeof(Revision));

	if (revision != NULL)
		*revision = (Revision){.references = 1, .number = number};
	return revision;
}

void
ew_revision_release(Revision *revision)
{
	if (revision == NULL || atomic_fetch_sub(&revision->references, 1) > 1)
		return;
	ew_list_clear(&revision->changes);
	free(revision);
}

static void
drop_oldest(History *history)
{
	Revision *oldest = RB_MIN(RevisionTree, &history->revisions);

	RB_REMOVE(RevisionTree, &history->revisions, oldest);
	history->floor = oldest->number;
	history->events -= oldest->changes.count;
	history->bytes -= oldest->bytes;
	ew_revision_release(oldest);
}

/* The newest revision stays whatever its size, for the subscribers that have kept up. */
void
ew_history_append(History *history, Revision *revision, EntryList *changes)
{
	revision->changes = *changes;
	*changes = (EntryList){0};
	for (size_t i = 0; i < revision->changes.count; i++)
		revision->bytes += ew_entry_size(revision->changes.entries[i]);
	history->events += revision->changes.count;
	history->bytes += revision->bytes;

	while (!RB_EMPTY(&history->revisions) &&
		   (history->events > history->max_events || history->bytes > history->max_bytes))
		drop_oldest(history);
	RB_INSERT(RevisionTree, &history->revisions, revision);
}

void
ew_history_reset(History *history, int64_t floor)
{
	while (!RB_EMPTY(&history->revisions))
		drop_oldest(history);
	history->floor = floor;
}

Revision *
ew_history_next(History *history, int64_t after)
{
	Revision wanted = {.number = after + 1};
	Revision *next = RB_NFIND(RevisionTree, &history->revisions, &wanted);

	if (next != NULL)
		atomic_fetch_add(&next->references, 1);
	return next;
}
