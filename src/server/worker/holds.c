/*
 * holds.c
 *	  How far named consumers let history be reclaimed.
 *
 * Reclaiming goes in order of revisions, and stops before the first that some
 * consumer has pending.  Only that consumer can then be lost, so one that has
 * nothing pending never is, however old its place.
 */
#include "postgres.h"

#include "store/consumers.h"
#include "worker/holds.h"

/* These bound the time that one call takes. */
#define MAX_KEYS_AHEAD 2000
#define MAX_LOSSES 100

/* The setting whose limit the consumer's hold exceeds, or NULL. */
static const char *
exceeded_limit(const Consumer *consumer, Snapshot snapshot, int64 stored_bytes)
{
	if (max_history_size_kb > 0 && stored_bytes > (int64) max_history_size_kb * 1024)
		return "etcdwatch.max_history_size";
	if (max_hold_seconds > 0 &&
		pending_age(consumer, snapshot) > SECONDS(max_hold_seconds))
		return "etcdwatch.max_hold";
	return NULL;
}

/* Returns false if the consumer has moved, or is about to. */
static bool
give_up(const Consumer *seen, const char *limit)
{
	StoreScan row;
	Consumer *consumer = consumer_claim(&row, seen->name, false);
	bool stuck = consumer && consumer->id == seen->id &&
				 !place_precedes(&seen->place, &consumer->place);

	if (stuck)
		consumer_lose(&row, consumer,
					  psprintf("Holding revision %lld for it would exceed %s.",
							   (long long) seen->pending, limit));
	consumer_release(&row);
	return stuck;
}

/* Returns whether any of those that are in the way was given up. */
static bool
enforce_limits(List *consumers, Snapshot snapshot, int64 stored_bytes)
{
	int losses = 0;
	ListCell *cell;

	foreach(cell, consumers)
	{
		Consumer *consumer = lfirst(cell);
		const char *limit;

		if (consumer->pending != 0 && losses < MAX_LOSSES &&
			(limit = exceeded_limit(consumer, snapshot, stored_bytes)) != NULL)
			losses += give_up(consumer, limit);
	}
	return losses > 0;
}

/*
 * Returns the revision, at most the floor, up to which this transaction may
 * reclaim.  It is NO_RECLAIMING while consumers are in the way.
 */
int64
holds_limit(Space *space, Snapshot snapshot, int64 floor)
{
	Progress progress;
	List *behind = NIL;
	ListCell *cell;
	int64 limit;

	if (!consumers_admit_reclaiming())
		return NO_RECLAIMING;
	foreach(cell, consumers_read_all(NULL))
	{
		Consumer *consumer = lfirst(cell);

		if (!consumer->lost && consumer->place.after < floor)
			behind = lappend(behind, consumer);
	}
	if (behind == NIL)
		return floor;

	progress = progress_read(snapshot);
	limit =
		pending_find_first(behind, snapshot, progress.reclaimed, floor, MAX_KEYS_AHEAD);
	if (limit > progress.reclaimed || limit == floor ||
		enforce_limits(behind, snapshot,
					   atomic_revision(&space->superseded) - progress.reclaimed_bytes))
		return limit;
	return NO_RECLAIMING;
}
