/*
 * watcher.h
 *	  What the services see of the feeds: watchers, which get each change once and in
 *	  order.
 */
#ifndef GATEWAY_WATCHER_H
#define GATEWAY_WATCHER_H

#include <sys/queue.h>

#include "database/ranges.h"

typedef struct Watcher Watcher;

typedef struct Change
{
	PackedEntry entry;	  /* a delete has only its key and mod_revision */
	PackedEntry previous; /* its version is 0 if there is none, or nobody asked for it */
} Change;

/*
 * Whole revisions.  Two deliveries with the same serial and count have the same
 * changes.
 */
typedef struct Delivery
{
	const Change *const *changes;
	size_t count;
	size_t bytes;	 /* about as many as its keys and values have */
	int64_t through; /* the watcher now has everything up to this revision */
	uint64_t serial;
} Delivery;

typedef enum Room
{
	ROOM_ENOUGH,
	ROOM_NONE,	/* the watcher rests until watcher_resume */
	ROOM_SCARCE /* the watcher reads the changes again, in its turn */
} Room;

/* They run from the event loop.  All but the first may add and remove any watchers. */
typedef struct WatcherHooks
{
	/* For a delivery of this size, which is 0 before a read.  NULL if there always is. */
	Room (*room)(void *owner, size_t bytes);
	void (*deliver)(void *owner, const Delivery *delivery);

	/* It must remove the watcher.  "oldest" goes with FAILURE_COMPACTED. */
	void (*failed)(void *owner, Failure failure, int64_t oldest);
} WatcherHooks;

typedef struct WatchTerms
{
	KeyRange range; /* it is copied */
	int64_t start;	/* the first revision that is wanted */
	int64_t
		head; /* a revision that was current, at which the role could read the range */
	bool head_is_new; /* it came in the outcome that is being handled */
	bool with_previous;
} WatchTerms;

/* Waits for a role's watchers to reach a revision. */
typedef struct Expectation
{
	int64_t revision;
	void (*advanced)(void *owner); /* whenever some have moved; it may forget this one */
	void *owner;

	struct Feed *feed;
	LIST_ENTRY(Expectation) link;
} Expectation;

/* Like request_revision, but it fails unless the role may read the range. */
extern Job *request_look(Role *role, const KeyRange *range, JobDone done, void *owner);

extern Watcher *watcher_add(Role *role, const WatchTerms *terms,
							const WatcherHooks *hooks, void *owner);

/* Safe at any moment, and takes NULL.  No hook runs afterwards. */
extern void watcher_remove(Watcher *watcher);
extern void watcher_resume(Watcher *watcher);

/* The revision through which it has been given everything. */
extern int64_t watcher_position(const Watcher *watcher);
extern bool watcher_lags(const Watcher *watcher);

/* All watchers, and those of them that lag. */
extern size_t watchers_count(void);
extern size_t watchers_count_lagging(void);

/* Hurries the feed on to the revision, which must be one that the server has reached. */
extern void feed_expect(Role *role, Expectation *expectation);
extern void feed_forget(Expectation *expectation);

#endif
