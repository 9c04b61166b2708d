/*
 * watcher.c
 *	  Keeps the watchers of each role, and their cursors.
 *
 * A watcher is a cursor and never a queue: what its owner has no room for is read again
 * from history.  Hooks only change watchers' states.  Everything is freed, and every job
 * begun, in the feed's turn, which runs from the event loop; so a hook can remove any
 * watcher, even while a batch is being handed out.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "clock.h"
#include "database/feed.h"
#include "database/role.h"
#include "log.h"

#define RETRY_MS 200

static size_t all_counts[WATCHER_STATES];

size_t
watchers_count_lagging(void)
{
	return all_counts[WATCHER_BEHIND] + all_counts[WATCHER_READING] +
		   all_counts[WATCHER_RESTING];
}

size_t
watchers_count(void)
{
	return all_counts[WATCHER_LIVE] + all_counts[WATCHER_JOINING] +
		   all_counts[WATCHER_JOINED] + watchers_count_lagging();
}

uint64_t
delivery_serial(void)
{
	static uint64_t serial;

	return ++serial;
}

static void
link_state(Watcher *watcher, WatcherState state)
{
	watcher->state = state;
	TAILQ_INSERT_TAIL(&watcher->feed->watchers[state], watcher, in_state);
	watcher->feed->counts[state]++;
	all_counts[state]++;
}

static void
unlink_state(Watcher *watcher)
{
	TAILQ_REMOVE(&watcher->feed->watchers[watcher->state], watcher, in_state);
	watcher->feed->counts[watcher->state]--;
	all_counts[watcher->state]--;
}

void
watcher_enter(Watcher *watcher, WatcherState state)
{
	watcher->after = watcher_position(watcher);
	job_abandon(watcher->job);
	watcher->job = NULL;
	unlink_state(watcher);
	link_state(watcher, state);
	feed_schedule(watcher->feed);
}

int64_t
watcher_position(const Watcher *watcher)
{
	return watcher->state == WATCHER_LIVE ? MAX(watcher->after, watcher->feed->position)
										  : watcher->after;
}

bool
watcher_lags(const Watcher *watcher)
{
	return watcher->state >= WATCHER_BEHIND;
}

bool
watcher_has_room(Watcher *watcher, size_t bytes)
{
	const WatcherHooks *hooks = watcher->hooks;
	Room room = hooks->room != NULL ? hooks->room(watcher->owner, bytes) : ROOM_ENOUGH;

	if (room != ROOM_ENOUGH)
		watcher_enter(watcher, room == ROOM_NONE ? WATCHER_RESTING : WATCHER_BEHIND);
	return room == ROOM_ENOUGH;
}

size_t
change_bytes(const Change *change)
{
	return change->entry.key.length + change->entry.value.length +
		   change->previous.value.length;
}

bool
watcher_offer(Watcher *watcher, Delivery delivery)
{
	int64_t known = MAX(watcher_position(watcher), watcher->start - 1);

	while (delivery.count > 0 && delivery.changes[0]->entry.mod_revision <= known)
	{
		delivery.changes++;
		delivery.count--;
	}

	/* One that has read for itself had room when it began, and reads nothing twice. */
	if (delivery.count > 0 && watcher->state != WATCHER_READING &&
		!watcher_has_room(watcher, delivery.bytes))
		return false;
	watcher->after = MAX(watcher->after, delivery.through);
	watcher->is_unread = false;
	watcher->is_verified = true;
	if (delivery.count > 0)
		watcher->hooks->deliver(watcher->owner, &delivery);
	return watcher->state != WATCHER_REMOVED;
}

static void
free_removed(Feed *feed)
{
	Watcher *next = TAILQ_FIRST(&feed->watchers[WATCHER_REMOVED]);

	while (next != NULL)
	{
		Watcher *watcher = next;
		Interest *interest = watcher->interest;

		next = TAILQ_NEXT(watcher, in_state);
		unlink_state(watcher);
		TAILQ_REMOVE(&interest->watchers, watcher, in_interest);
		free(watcher);
		if (--interest->count == 0)
		{
			feed->interests = tree_remove(feed->interests, &interest->node);
			range_free(&interest->node.range);
			free(interest);
		}
	}
}

static void
free_empty_feed(Feed *feed)
{
	job_abandon(feed->call);
	cover_free(&feed->cover);
	event_free(feed->turn);
	feed->role->feed = NULL;
	role_release(feed->role);
	free(feed);
}

void
feed_free(Feed *feed)
{
	free_removed(feed);
	free_empty_feed(feed);
}

static void
on_turn(evutil_socket_t socket, short what, void *argument)
{
	Feed *feed = argument;
	int64_t pause_ms = feed->retry_at - now_ms();

	for (Expectation *each = LIST_FIRST(&feed->expectations), *next; each; each = next)
	{
		next = LIST_NEXT(each, link);
		each->advanced(each->owner);
	}
	free_removed(feed);

	if (feed->interests == NULL && feed->call == NULL && LIST_EMPTY(&feed->expectations))
		free_empty_feed(feed);
	else if (pause_ms > 0)
		event_add(feed->turn, &(struct timeval){.tv_usec = pause_ms * 1000});
	else
	{
		history_turn(feed);
		live_turn(feed);
	}
}

void
feed_schedule(Feed *feed)
{
	event_active(feed->turn, EV_TIMEOUT, 0);
}

void
feed_back_off(Feed *feed)
{
	if (!role_has_ended(feed->role))
		feed->retry_at = now_ms() + RETRY_MS;
	feed_schedule(feed);
}

static Feed *
feed_of(Role *role)
{
	Feed *feed = role->feed;

	if (feed != NULL)
		return feed;
	feed = role->feed = allocated(calloc(1, sizeof(Feed)));
	feed->role = role_retain(role);
	feed->turn = allocated(event_new(database_loop, -1, 0, on_turn, feed));
	for (WatcherState state = 0; state < WATCHER_STATES; state++)
		TAILQ_INIT(&feed->watchers[state]);
	return feed;
}

void
feed_restart(Feed *feed)
{
	Watcher *watcher;

	job_abandon(feed->call);
	feed->call = NULL;
	live_disband(feed);
	while ((watcher = TAILQ_FIRST(&feed->watchers[WATCHER_READING])) != NULL)
		watcher_enter(watcher, WATCHER_BEHIND);
	TAILQ_FOREACH(watcher, &feed->watchers[WATCHER_BEHIND], in_state)
	watcher->is_verified = false;
	TAILQ_FOREACH(watcher, &feed->watchers[WATCHER_RESTING], in_state)
	watcher->is_verified = false;
	feed_schedule(feed);
}

static Interest *
interest_in(Feed *feed, const KeyRange *range)
{
	Interest *interest = (Interest *) tree_find(feed->interests, range);

	if (interest != NULL)
		return interest;
	interest = allocated(calloc(1, sizeof(Interest)));
	interest->node.range = range_copy(range);
	TAILQ_INIT(&interest->watchers);
	feed->interests = tree_insert(feed->interests, &interest->node);
	return interest;
}

Watcher *
watcher_add(Role *role, const WatchTerms *terms, const WatcherHooks *hooks, void *owner)
{
	Watcher *watcher = allocated(malloc(sizeof(Watcher)));
	Feed *feed = feed_of(role);

	*watcher = (Watcher){.feed = feed,
						 .interest = interest_in(feed, &terms->range),
						 .hooks = hooks,
						 .owner = owner,
						 .start = terms->start,
						 .with_previous = terms->with_previous,
						 .after = MIN(terms->start - 1, terms->head),
						 .is_unread = terms->start <= terms->head};
	TAILQ_INSERT_TAIL(&watcher->interest->watchers, watcher, in_interest);
	watcher->interest->count++;
	link_state(watcher, WATCHER_BEHIND);
	watcher->is_verified = terms->head_is_new && !watcher->is_unread;
	if (watcher->is_verified)
		live_join(watcher);
	feed_schedule(feed);
	return watcher;
}

void
watcher_remove(Watcher *watcher)
{
	if (watcher == NULL)
		return;
	watcher->feed->cover_is_exact = false;
	watcher_enter(watcher, WATCHER_REMOVED);
}

void
watcher_resume(Watcher *watcher)
{
	if (watcher->state == WATCHER_RESTING)
		watcher_enter(watcher, WATCHER_BEHIND);
}

void
feed_expect(Role *role, Expectation *expectation)
{
	if (expectation->feed == NULL)
	{
		expectation->feed = feed_of(role);
		LIST_INSERT_HEAD(&expectation->feed->expectations, expectation, link);
	}
	feed_schedule(expectation->feed);
}

void
feed_forget(Expectation *expectation)
{
	if (expectation->feed == NULL)
		return;
	LIST_REMOVE(expectation, link);
	feed_schedule(expectation->feed);
	expectation->feed = NULL;
}
