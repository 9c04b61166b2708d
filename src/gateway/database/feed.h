/*
 * feed.h
 *	  The watchers of one role.  watcher.c keeps them, live.c serves those that are up to
 *	  date with one call of watch(), and history.c brings the others there.
 */
#ifndef GATEWAY_FEED_H
#define GATEWAY_FEED_H

#include "database/job.h"
#include "database/ranges.h"
#include "database/watcher.h"

typedef enum WatcherState
{
	WATCHER_LIVE,	 /* the running call covers it, and it is at least at the position */
	WATCHER_JOINING, /* it was at the head a moment ago, and waits for the next call */
	WATCHER_JOINED,	 /* the running call began far enough back for it */
	WATCHER_BEHIND,	 /* it waits for its turn to read history */
	WATCHER_READING,
	WATCHER_RESTING, /* its owner has no room */
	WATCHER_REMOVED, /* and is freed in the feed's next turn */
	WATCHER_STATES
} WatcherState;

typedef TAILQ_HEAD(WatcherQueue, Watcher) WatcherQueue;

/*
 * The watchers of one range, which share the search for its changes and their encoding.
 */
typedef struct Interest
{
	RangeNode node;
	WatcherQueue watchers;
	size_t count;

	/* While a batch is handed out. */
	struct Interest *next_touched;
	const Change **changes;
	size_t change_count;
	size_t change_capacity;
	size_t change_bytes;
} Interest;

struct Watcher
{
	struct Feed *feed;
	Interest *interest;
	TAILQ_ENTRY(Watcher) in_interest;
	TAILQ_ENTRY(Watcher) in_state;
	WatcherState state;
	const WatcherHooks *hooks;
	void *owner;
	int64_t start;
	bool with_previous;
	int64_t after;	/* it has everything up to here; a live one, up to the position too */
	bool is_unread; /* "after" is start - 1, which need not be a cursor that works */
	bool is_verified; /* this run of the server knows "after" to be in its history */
	Job *job;		  /* while it is reading */
};

typedef struct Feed
{
	Role *role;
	RangeNode *interests;
	WatcherQueue watchers[WATCHER_STATES];
	size_t counts[WATCHER_STATES];
	LIST_HEAD(, Expectation) expectations;
	struct event *turn;
	int64_t retry_at; /* after trouble */

	/* live.c */
	int64_t position;
	Job *call;
	bool is_woken;
	Cover cover;
	bool with_previous;
	bool cover_is_exact; /* it has no key that no watcher wants */
	int64_t covered_at;
	int64_t exact_until;
	size_t fan_out; /* the most watchers of one range */
} Feed;

/* One result of watch(), into which the changes point. */
typedef struct Changes
{
	Change *changes;
	size_t count;
	int64_t through;
	bool more;
} Changes;

typedef struct ChangesRequest
{
	const KeyRange *ranges;
	size_t range_count;
	int64_t after;
	bool is_start; /* "after" + 1 is a client's first revision */
	bool with_previous;
	bool waits;
	size_t fan_out;
} ChangesRequest;

/* watcher.c */

extern void watcher_enter(Watcher *watcher, WatcherState state);

/*
 * Gives it those changes that it lacks, and moves it to the end of the delivery.  Returns
 * false if it has left its state instead, as it also does when it has no room.
 */
extern bool watcher_offer(Watcher *watcher, Delivery delivery);
extern bool watcher_has_room(Watcher *watcher, size_t bytes);
extern size_t change_bytes(const Change *change);
extern uint64_t delivery_serial(void);

/* Each has the feed take a turn: soon, or after a pause. */
extern void feed_schedule(Feed *feed);
extern void feed_back_off(Feed *feed);

/* After the primary was lost, every watcher must have its own cursor judged again. */
extern void feed_restart(Feed *feed);
extern void feed_free(Feed *feed);

/* live.c */

/* Takes a watcher that has just been at the head. */
extern void live_join(Watcher *watcher);
extern void live_turn(Feed *feed);

/* Sends all its watchers to history. */
extern void live_disband(Feed *feed);

/* history.c */

extern void history_turn(Feed *feed);

/* changes.c */

extern Job *changes_request(Role *role, LaneKind lane, const ChangesRequest *request,
							JobDone done, void *owner);

/* The caller frees "changes". */
extern Changes changes_read(const PGresult *rows);

/* Makes the job of the feed's lane, which must be running, return at once. */
extern void changes_wake(Role *role, const Job *call);

/* Its column is the lowest revision, from this one on, at which a watch can start. */
extern Job *changes_request_oldest(Role *role, int64_t revision, JobDone done,
								   void *owner);

#endif
