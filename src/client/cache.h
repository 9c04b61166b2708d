/*
 * cache.h
 *	  What a cache shares with its subscribers.
 */
#ifndef ETCDWATCH_CACHE_H
#define ETCDWATCH_CACHE_H

#include <pthread.h>
#include <sys/queue.h>

#include "history.h"
#include "poller.h"

struct etcdwatch_cache
{
	/* These belong to the thread that steps the cache. */
	etcdwatch_mirror *mirror;
	EntryList arriving; /* the load or revision that is not yet whole */
	bool has_news;		/* for the subscribers, at the end of this step */

	/* The mutex guards the rest.  No callback runs while it is held. */
	pthread_mutex_t mutex;
	int64_t revision;
	int64_t first_load;
	Table table;
	History history;
	LIST_HEAD(, etcdwatch_subscriber) subscribers;
	bool freed; /* the last subscriber frees what is left */
};

struct etcdwatch_subscriber
{
	etcdwatch_cache *cache;
	LIST_ENTRY(etcdwatch_subscriber) link;
	StopFlag cancel;
	atomic_int bell; /* -1 until somebody wants to wait */

	/* These belong to the thread that steps the subscriber. */
	int64_t cursor;
	etcdwatch_changes_fn on_changes;
	void *arg;
	char prefix[];
};

/* Unlocks the mutex, and frees the cache if nobody has a use for it any more. */
extern void ew_cache_leave(etcdwatch_cache *cache);

#endif
