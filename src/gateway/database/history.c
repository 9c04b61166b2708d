/*
 * history.c
 *	  Brings watchers that lag up to the head, one batch each in turn.
 */
#include <stdlib.h>

#include "database/feed.h"
#include "log.h"

#define MAX_READERS 2

static void
move_on(Watcher *watcher, const Changes *batch)
{
	if (batch->more)
		watcher_enter(watcher, WATCHER_BEHIND);
	else
		live_join(watcher);
}

/*
 * Whether what one watcher has read will do for another of the same range.  A later
 * cursor may lie in history that was lost, which only a read from that very cursor would
 * tell.
 */
static bool
can_share(const Watcher *reader, const Watcher *other, int64_t through)
{
	if (other->state != WATCHER_BEHIND ||
		(other->with_previous && !reader->with_previous))
		return false;
	if (other->after == reader->after)
		return other->is_unread == reader->is_unread;
	return other->is_verified && other->after > reader->after && other->after < through;
}

static void
hand_out(Watcher *reader, const Changes *batch)
{
	const Change **changes = allocated(calloc(batch->count + 1, sizeof(Change *)));
	Delivery delivery = {changes, batch->count, 0, batch->through, delivery_serial()};
	const Watcher before = *reader;
	Watcher *watcher;

	for (size_t i = 0; i < batch->count; i++)
	{
		changes[i] = &batch->changes[i];
		delivery.bytes += change_bytes(changes[i]);
	}
	TAILQ_FOREACH(watcher, &reader->interest->watchers, in_interest)
	{
		bool fits = watcher == reader ? watcher->state == WATCHER_READING
									  : can_share(&before, watcher, batch->through);

		if (fits && watcher_offer(watcher, delivery))
			move_on(watcher, batch);
	}
	free(changes);
}

static void
fail_or_retry(Watcher *watcher, Failure failure)
{
	if (failure == FAILURE_DENIED || failure == FAILURE_CREDENTIALS)
		watcher->hooks->failed(watcher->owner, FAILURE_DENIED, 0);
	else
	{
		watcher_enter(watcher, WATCHER_BEHIND);
		feed_back_off(watcher->feed);
	}
}

static void
on_oldest(void *owner, const Outcome *outcome)
{
	Watcher *watcher = owner;

	if (outcome->failure != FAILURE_NONE)
		fail_or_retry(watcher, outcome->failure);
	else
		watcher->hooks->failed(watcher->owner, FAILURE_COMPACTED,
							   column_int64(outcome->rows, 0, 0));
}

static void
on_changes(void *owner, const Outcome *outcome)
{
	Watcher *watcher = owner;

	if (outcome->failure == FAILURE_COMPACTED)
		watcher->job = changes_request_oldest(watcher->feed->role, watcher->after + 1,
											  on_oldest, watcher);
	else if (outcome->failure != FAILURE_NONE)
		fail_or_retry(watcher, outcome->failure);
	else
	{
		Changes batch = changes_read(outcome->rows);

		hand_out(watcher, &batch);
		free(batch.changes);
	}
}

void
history_turn(Feed *feed)
{
	while (feed->counts[WATCHER_READING] < MAX_READERS &&
		   feed->counts[WATCHER_BEHIND] > 0)
	{
		Watcher *watcher = TAILQ_FIRST(&feed->watchers[WATCHER_BEHIND]);
		ChangesRequest request = {.ranges = &watcher->interest->node.range,
								  .range_count = 1,
								  .after = watcher->after,
								  .is_start = watcher->is_unread,
								  .with_previous = watcher->with_previous,
								  .fan_out = watcher->interest->count};

		if (!watcher_has_room(watcher, 0))
			continue;
		watcher_enter(watcher, WATCHER_READING);
		watcher->job =
			changes_request(feed->role, LANE_HISTORY, &request, on_changes, watcher);
	}
}
