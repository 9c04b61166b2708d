/*
 * mirror.h
 *	  Following keys: the mirror, the cache and its subscribers.
 *
 * A part of <etcdwatch.h>, which is the one to include.
 */
#ifndef ETCDWATCH_MIRROR_PART_H
#define ETCDWATCH_MIRROR_PART_H

#include "types.h"

/*
 * Mirror: loads a set of keys at one revision, follows their changes, and loads again
 * when its place in history is gone.
 *
 * A callback that fails ends the load or revision, which is later repeated from its
 * start.  The mirror reports the first such code until the repeat succeeds.
 */
typedef struct etcdwatch_mirror etcdwatch_mirror;

typedef struct etcdwatch_mirror_config
{
	etcdwatch_keys keys;
	bool with_prev;

	/* Keep no key set, and so report no vanished keys: each load replaces all. */
	bool no_key_set;

	/* Never load: follow from after_revision, and return ETCDWATCH_COMPACTED. */
	bool changes_only;
	int64_t after_revision;

	etcdwatch_revision_fn before_load;
	etcdwatch_entry_fn on_put;
	etcdwatch_entry_fn on_delete;
	etcdwatch_revision_fn after_load;
	etcdwatch_revision_fn on_progress; /* all changes up to here have been delivered */
	void *arg;
} etcdwatch_mirror_config;

etcdwatch_mirror *etcdwatch_mirror_new(const etcdwatch_options *options);
void etcdwatch_mirror_free(etcdwatch_mirror *mirror);

/* Required before the first step, and refused after it. */
etcdwatch_status etcdwatch_mirror_configure(etcdwatch_mirror *mirror,
											const etcdwatch_mirror_config *config);

/* 1.1: more settings of a mirror. */
typedef struct etcdwatch_mirror_extras
{
	/* In place of keys.  Several must all be prefixes, unless there is on_kv. */
	const etcdwatch_span *spans;
	size_t span_count;

	/* In place of on_put and on_delete, for any bytes.  Needs spans. */
	etcdwatch_kv_fn on_kv;

	/*
	 * In place of after_revision: the first to deliver, which may be the compacted one.
	 */
	int64_t start_revision;

	/*
	 * Keep the cursor on the server under this name, and resume there without a load.
	 * Needs spans that are prefixes.
	 */
	const char *consumer;
} etcdwatch_mirror_extras;

etcdwatch_status etcdwatch_mirror_configure_with(etcdwatch_mirror *mirror,
												 const etcdwatch_mirror_config *config,
												 const etcdwatch_mirror_extras *extras);
int etcdwatch_mirror_fd(const etcdwatch_mirror *mirror);
etcdwatch_status etcdwatch_mirror_step(etcdwatch_mirror *mirror);
etcdwatch_status etcdwatch_mirror_run(etcdwatch_mirror *mirror);
void etcdwatch_mirror_stop(etcdwatch_mirror *mirror);
const etcdwatch_error *etcdwatch_mirror_error(const etcdwatch_mirror *mirror);

/* The cursor: the last revision that was applied whole, or 0. */
int64_t etcdwatch_mirror_revision(const etcdwatch_mirror *mirror);

/*
 * Cache: a copy of a prefix in memory, which always stands at one whole revision. One
 * thread steps it; any thread may read it and subscribe to it.
 */
typedef struct etcdwatch_cache etcdwatch_cache;

typedef struct etcdwatch_cache_config
{
	const char *prefix;
	size_t history_events; /* changes kept for subscribers: 100,000 */
	size_t history_bytes;  /* and their size: 64 MB */
} etcdwatch_cache_config;

etcdwatch_cache *etcdwatch_cache_new(const etcdwatch_options *options,
									 const etcdwatch_cache_config *config);

/* 1.1: more settings of a cache. */
typedef struct etcdwatch_cache_extras
{
	const etcdwatch_span *spans; /* in place of the prefix, as for a mirror */
	size_t span_count;
	bool bytes; /* hold any bytes; read its entries with etcdwatch_cache_kv */
} etcdwatch_cache_extras;

etcdwatch_cache *etcdwatch_cache_new_with(const etcdwatch_options *options,
										  const etcdwatch_cache_config *config,
										  const etcdwatch_cache_extras *extras);
void etcdwatch_cache_free(etcdwatch_cache *cache); /* cancels its subscribers */
int etcdwatch_cache_fd(const etcdwatch_cache *cache);
etcdwatch_status etcdwatch_cache_step(etcdwatch_cache *cache);
etcdwatch_status etcdwatch_cache_run(etcdwatch_cache *cache);
void etcdwatch_cache_stop(etcdwatch_cache *cache);
const etcdwatch_error *etcdwatch_cache_error(const etcdwatch_cache *cache);

/* Like run, but returns as soon as the cache is loaded and at or past the revision. */
etcdwatch_status etcdwatch_cache_await(etcdwatch_cache *cache, int64_t revision);

/* 0 until the first load, before which the cache is empty. */
int64_t etcdwatch_cache_revision(etcdwatch_cache *cache);

/* NULL if the key is absent.  The entry stays as it is until it is released. */
const etcdwatch_entry *etcdwatch_cache_get(etcdwatch_cache *cache, const char *key);
const etcdwatch_entry *etcdwatch_cache_get_bytes(etcdwatch_cache *cache,
												 etcdwatch_bytes key);
void etcdwatch_cache_release(const etcdwatch_entry *entry);

/* The whole key and value of an entry that a cache or its subscriber gave. */
etcdwatch_kv etcdwatch_cache_kv(const etcdwatch_entry *entry);

/* Visits keys in order, as of *revision.  ETCDWATCH_UNAVAILABLE until loaded. */
etcdwatch_status etcdwatch_cache_range(etcdwatch_cache *cache, const etcdwatch_keys *keys,
									   etcdwatch_entry_fn on_entry, void *arg,
									   int64_t *revision);

/*
 * Subscriber: a cursor in a cache's history.  Its callback runs in whichever thread
 * steps it, with no lock held, and gets all of one revision's changes to the prefix.
 * A step returns ETCDWATCH_COMPACTED if the history no longer reaches back to the
 * cursor.
 */
typedef struct etcdwatch_subscriber etcdwatch_subscriber;

typedef int (*etcdwatch_changes_fn)(void *arg, int64_t revision,
									const etcdwatch_entry *const *changes, size_t count);

etcdwatch_subscriber *etcdwatch_subscriber_new(etcdwatch_cache *cache, const char *prefix,
											   int64_t after_revision,
											   etcdwatch_changes_fn on_changes,
											   void *arg);
void etcdwatch_subscriber_free(etcdwatch_subscriber *subscriber);

/* Opened by the first call, so -1 with errno is possible. */
int etcdwatch_subscriber_fd(etcdwatch_subscriber *subscriber);
etcdwatch_status etcdwatch_subscriber_step(etcdwatch_subscriber *subscriber);
etcdwatch_status etcdwatch_subscriber_run(etcdwatch_subscriber *subscriber);

/* Like a _stop, but for good. */
void etcdwatch_subscriber_cancel(etcdwatch_subscriber *subscriber);

#endif
