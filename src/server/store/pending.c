/*
 * pending.c
 *	  Finds the oldest revision that each consumer has yet to get.
 *
 * One pass over the index of history serves all consumers: each key is looked
 * up among their prefixes.  In a large revision it is the other way round, so
 * that none has to be read whole.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "store/aging.h"
#include "store/consumers.h"

typedef struct Interest
{
	Prefixed at;
	Consumer *consumer;
} Interest;

typedef struct Search
{
	List *consumers;
	List *interests; /* in order of prefix */
	RevisionScan revisions;
	RevisionScan probe; /* into one large revision */
	int64 keys_left;
	bool found; /* in the current revision */
} Search;

static int
compare_interests(const ListCell *a, const ListCell *b)
{
	return key_compare(((Prefixed *) lfirst(a))->prefix,
					   ((Prefixed *) lfirst(b))->prefix);
}

static void
search_begin(Search *search, List *consumers, Snapshot snapshot, int64 max_keys)
{
	ListCell *cell;
	ListCell *prefix;

	search->consumers = consumers;
	search->interests = NIL;
	search->keys_left = max_keys;
	foreach(cell, consumers)
	{
		Consumer *consumer = lfirst(cell);

		foreach(prefix, consumer->prefixes)
		{
			Interest *interest = palloc(sizeof(Interest));

			*interest = (Interest){{lfirst(prefix)}, consumer};
			search->interests = lappend(search->interests, interest);
		}
	}
	list_sort(search->interests, compare_interests);
	prefixes_link(search->interests);
	revisions_open(&search->revisions, snapshot, AccessShareLock);
	revisions_open(&search->probe, snapshot, AccessShareLock);
}

static void
search_end(Search *search)
{
	revisions_close(&search->revisions);
	revisions_close(&search->probe);
}

static bool
is_sought(const Consumer *consumer)
{
	return !consumer->lost && consumer->pending == 0;
}

/* The keys of a prefix that its consumer needs of a revision.  False if none. */
static bool
needed_of(const Interest *interest, int64 revision, text **after_key)
{
	const Place *place = &interest->consumer->place;

	*after_key = revision == place->after + 1 ? place->after_key : NULL;
	return is_sought(interest->consumer) && revision > place->after;
}

/* Note the key just read as pending, unless its revision aborted. */
static bool
note_pending(Search *search, RevisionScan *revisions, text *key, Consumer *consumer)
{
	Event event;

	if (!revisions_fetch(revisions, key, false, &event))
		return false;
	consumer->pending = revisions->revision;
	return search->found = true;
}

static void
search_small(Search *search)
{
	RevisionScan *revisions = &search->revisions;
	text *after_key;
	text *key;

	while ((key = revisions_next_key(revisions, NULL)) != NULL)
	{
		bool exists = false;

		search->keys_left--;
		for (Interest *interest = prefixes_covering(search->interests, key);
			 interest != NULL; interest = (Interest *) interest->at.outer)
		{
			search->keys_left--;
			if (!needed_of(interest, revisions->revision, &after_key) ||
				(after_key && key_compare(key, after_key) <= 0))
				continue;
			if (exists)
				interest->consumer->pending = revisions->revision;
			else if (!(exists = note_pending(search, revisions, key, interest->consumer)))
				break;
		}
	}
}

static void
search_large(Search *search)
{
	int64 revision = search->revisions.revision;
	ListCell *cell;

	foreach(cell, search->interests)
	{
		Interest *interest = lfirst(cell);
		KeyRange range;
		KeySet keys = {&range, 1};
		text *after_key;
		text *key;

		if (!needed_of(interest, revision, &after_key))
			continue;
		range = range_of_prefix(interest->at.prefix);
		if (after_key)
			range_narrow(&range, key_successor(after_key), NULL);

		search->keys_left--;
		revisions_seek(&search->probe, revision - 1, revision);
		if (!revisions_next(&search->probe))
			continue;
		while ((key = revisions_next_key(&search->probe, &keys)) != NULL &&
			   !note_pending(search, &search->probe, key, interest->consumer))
			continue;
	}
}

/*
 * Go on to the first revision that some consumer is found to need, or until
 * enough keys are read.  Returns the last revision that was looked at.
 */
static int64
search_on(Search *search, int64 after, int64 up_to)
{
	RevisionScan *revisions = &search->revisions;
	int64 lowest = LATEST;
	ListCell *cell;

	foreach(cell, search->consumers)
	{
		Consumer *consumer = lfirst(cell);

		if (is_sought(consumer))
			lowest = Min(lowest, consumer->place.after);
	}
	search->found = false;
	if (Max(after, lowest) >= up_to)
		return up_to;

	revisions_seek(revisions, Max(after, lowest), up_to);
	while (revisions_next(revisions))
	{
		CHECK_FOR_INTERRUPTS();
		if (ticket_is_large(revisions->ticket))
			search_large(search);
		else
			search_small(search);
		if (search->found || search->keys_left <= 0)
			return revisions->revision;
	}
	return up_to;
}

/*
 * Returns a revision up to which nothing above "after" is pending.  If the next
 * one is, "pending" is set in the consumers that need it.
 */
int64
pending_find_first(List *consumers, Snapshot snapshot, int64 after, int64 up_to,
				   int64 max_keys)
{
	Search search;
	int64 last;

	search_begin(&search, consumers, snapshot, max_keys);
	last = search_on(&search, after, up_to);
	search_end(&search);
	return search.found ? last - 1 : last;
}

/* Set "pending" in each consumer that needs a revision above "after". */
void
pending_find_each(List *consumers, Snapshot snapshot, int64 after, int64 up_to)
{
	Search search;

	search_begin(&search, consumers, snapshot, NO_LIMIT);
	while (after < up_to)
		after = search_on(&search, after, up_to);
	search_end(&search);
}

/* For how long its pending revision has been there; zero if none was found. */
int64
pending_age(const Consumer *consumer, Snapshot snapshot)
{
	Commit commit;

	if (consumer->pending == 0 || !commit_find(snapshot, consumer->pending - 1, LATEST,
											   ForwardScanDirection, &commit))
		return 0;
	return Max(1, GetCurrentTimestamp() - commit_made_by(snapshot, &commit, 0));
}
