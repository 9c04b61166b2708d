/*
 * live.c
 *	  Serves all watchers of a role that are up to date, with one call of watch().
 *
 * The call reads the ranges of the "cover", after the feed's position.  Live watchers
 * move with the position, so a batch costs nothing for those that it does not touch.
 *
 * A watcher that had to catch up to the position might chase it for ever.  So it only has
 * to reach the head once, and the next call then begins as far back as the watcher needs.
 * The others skip what they have had.
 *
 * If the call fails, nothing says whose range or cursor was at fault.  Each watcher then
 * reads for itself, and those that succeed come back.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "clock.h"
#include "database/feed.h"
#include "log.h"

/* The server parses and judges each range in each call, so many are joined into fewer. */
#define MAX_COVER_RANGES 64

/* How long a cover keeps ranges that nobody wants, since watchers often come back. */
#define STALE_COVER_MS 1000

/* How long ranges are not joined after the keys between them were refused. */
#define EXACT_COVER_MS 60000

typedef struct Matching
{
	const Change *change;
	Interest *touched;
} Matching;

static bool
is_served(const Watcher *watcher)
{
	return watcher->state == WATCHER_LIVE || watcher->state == WATCHER_JOINED;
}

static bool
is_covered(const Watcher *watcher)
{
	const Feed *feed = watcher->feed;

	return (feed->with_previous || !watcher->with_previous) &&
		   cover_contains(&feed->cover, &watcher->interest->node.range);
}

static void
move_all(Feed *feed, WatcherState from, WatcherState to)
{
	while (feed->counts[from] > 0)
		watcher_enter(TAILQ_FIRST(&feed->watchers[from]), to);
}

void
live_disband(Feed *feed)
{
	move_all(feed, WATCHER_LIVE, WATCHER_BEHIND);
	move_all(feed, WATCHER_JOINED, WATCHER_BEHIND);
	move_all(feed, WATCHER_JOINING, WATCHER_BEHIND);
	cover_free(&feed->cover);
}

void
live_join(Watcher *watcher)
{
	Feed *feed = watcher->feed;
	bool fits =
		feed->call != NULL && watcher->after >= feed->position && is_covered(watcher);

	feed->fan_out = MAX(feed->fan_out, watcher->interest->count);
	watcher_enter(watcher, fits ? WATCHER_LIVE : WATCHER_JOINING);
}

static void
note_match(RangeNode *node, void *argument)
{
	Interest *interest = (Interest *) node;
	Matching *matching = argument;

	if (interest->change_count == 0)
	{
		interest->next_touched = matching->touched;
		matching->touched = interest;
	}
	if (interest->change_count == interest->change_capacity)
	{
		interest->change_capacity = MAX(2 * interest->change_capacity, 16);
		interest->changes = allocated(
			reallocarray(interest->changes, interest->change_capacity, sizeof(Change *)));
	}
	interest->changes[interest->change_count++] = matching->change;
	interest->change_bytes += change_bytes(matching->change);
}

static void
hand_out(Feed *feed, const Changes *batch)
{
	Matching matching = {0};

	for (size_t i = 0; i < batch->count; i++)
	{
		matching.change = &batch->changes[i];
		tree_visit_around(feed->interests, matching.change->entry.key, note_match,
						  &matching);
	}
	for (Interest *interest = matching.touched; interest;
		 interest = interest->next_touched)
	{
		Delivery delivery = {interest->changes, interest->change_count,
							 interest->change_bytes, batch->through, delivery_serial()};
		Watcher *watcher;

		TAILQ_FOREACH(watcher, &interest->watchers, in_interest)
		{
			if (is_served(watcher))
				watcher_offer(watcher, delivery);
		}
		free(interest->changes);
		interest->changes = NULL;
		interest->change_count = interest->change_capacity = interest->change_bytes = 0;
	}
}

static void
advance(Feed *feed, int64_t through)
{
	Watcher *watcher;

	feed->position = MAX(feed->position, through);
	while ((watcher = TAILQ_FIRST(&feed->watchers[WATCHER_JOINED])) != NULL)
	{
		watcher->after = MAX(watcher->after, through);
		watcher_enter(watcher,
					  watcher->after >= feed->position ? WATCHER_LIVE : WATCHER_BEHIND);
	}
}

static void
recover(Feed *feed, Failure failure)
{
	if (failure == FAILURE_DENIED && !feed->cover_is_exact)
	{
		feed->exact_until = now_ms() + EXACT_COVER_MS;
		cover_free(&feed->cover);
		move_all(feed, WATCHER_JOINED, WATCHER_JOINING);
		return;
	}
	live_disband(feed);
	if (failure != FAILURE_COMPACTED)
		feed_back_off(feed);
}

static void
on_changes(void *owner, const Outcome *outcome)
{
	Feed *feed = owner;
	Changes batch;

	feed->call = NULL;
	feed_schedule(feed);
	if (outcome->failure != FAILURE_NONE)
	{
		recover(feed, outcome->failure);
		return;
	}
	batch = changes_read(outcome->rows);
	hand_out(feed, &batch);
	advance(feed, batch.through);
	free(batch.changes);
}

static void
cover_interest(RangeNode *node, void *argument)
{
	const Interest *interest = (Interest *) node;
	Feed *feed = argument;
	const Watcher *watcher;
	bool is_wanted = false;

	TAILQ_FOREACH(watcher, &interest->watchers, in_interest)
	{
		is_wanted |= is_served(watcher);
		feed->with_previous |= is_served(watcher) && watcher->with_previous;
	}
	if (is_wanted)
	{
		cover_add(&feed->cover, &node->range);
		feed->fan_out = MAX(feed->fan_out, interest->count);
	}
}

static void
make_cover(Feed *feed, int64_t now)
{
	cover_free(&feed->cover);
	feed->with_previous = false;
	feed->fan_out = 0;
	tree_visit_all(feed->interests, cover_interest, feed);
	feed->cover_is_exact =
		now < feed->exact_until || !cover_coarsen(&feed->cover, MAX_COVER_RANGES);
	feed->covered_at = now;
}

static bool
is_expected_further(const Feed *feed)
{
	const Expectation *expectation;

	LIST_FOREACH(expectation, &feed->expectations, link)
	{
		if (expectation->revision > feed->position)
			return true;
	}
	return false;
}

static void
begin_call(Feed *feed)
{
	int64_t now = now_ms();
	int64_t after = feed->counts[WATCHER_LIVE] > 0 ? feed->position : INT64_MAX;
	bool needs_cover = feed->cover.count == 0 ||
					   (!feed->cover_is_exact && now - feed->covered_at > STALE_COVER_MS);
	Watcher *watcher;

	while ((watcher = TAILQ_FIRST(&feed->watchers[WATCHER_JOINING])) != NULL)
	{
		after = MIN(after, watcher->after);
		needs_cover = needs_cover || !is_covered(watcher);
		watcher_enter(watcher, WATCHER_JOINED);
	}
	if (feed->counts[WATCHER_LIVE] == 0)
		feed->position = after;
	if (needs_cover)
		make_cover(feed, now);

	/* Those that are taken further back must not lag for as long as the call may wait. */
	feed->is_woken = after < feed->position || is_expected_further(feed);
	feed->call = changes_request(feed->role, LANE_FEED,
								 &(ChangesRequest){.ranges = feed->cover.ranges,
												   .range_count = feed->cover.count,
												   .after = after,
												   .with_previous = feed->with_previous,
												   .waits = !feed->is_woken,
												   .fan_out = feed->fan_out},
								 on_changes, feed);
}

void
live_turn(Feed *feed)
{
	if (feed->call != NULL && !feed->is_woken &&
		(feed->counts[WATCHER_JOINING] > 0 || is_expected_further(feed)))
	{
		if (feed->call->session != 0)
		{
			changes_wake(feed->role, feed->call);
			feed->is_woken = true;
			return;
		}

		/* It has not reached the server yet. */
		job_abandon(feed->call);
		feed->call = NULL;
		move_all(feed, WATCHER_JOINED, WATCHER_JOINING);
	}
	if (feed->call == NULL &&
		feed->counts[WATCHER_LIVE] + feed->counts[WATCHER_JOINING] > 0)
		begin_call(feed);
}
