/*
 * cache.c
 *	  A copy of a prefix in memory, fed by one mirror.
 *
 * Changes collect out of sight until their load or revision is whole, and are then
 * published in one step.  The cache knows nothing of its subscribers' progress: each is
 * only a cursor into the history, so none can hold up the cache or another.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cache.h"

#define DEFAULT_HISTORY_EVENTS 100000
#define DEFAULT_HISTORY_BYTES ((size_t) 64 << 20)

/* The mirror will repeat the load or revision from its start. */
static int
out_of_memory(etcdwatch_cache *cache)
{
	ew_list_clear(&cache->arriving);
	return ENOMEM;
}

static int
begin_load(void *arg, int64_t revision)
{
	etcdwatch_cache *cache = arg;

	(void) revision;
	ew_list_clear(&cache->arriving);
	return 0;
}

static int
collect(void *arg, const etcdwatch_kv *kv)
{
	etcdwatch_cache *cache = arg;

	return ew_list_append(&cache->arriving, ew_entry_copy(kv)) ? 0 : out_of_memory(cache);
}

static int
collect_text(void *arg, const etcdwatch_entry *entry)
{
	etcdwatch_kv kv = etcdwatch_entry_kv(entry);

	return collect(arg, &kv);
}

/* What happened between the old state and the new is unknown, so history starts anew. */
static int
publish_load(void *arg, int64_t revision)
{
	etcdwatch_cache *cache = arg;
	Table loaded = {0};
	Table old;

	if (!ew_table_apply(&loaded, &cache->arriving))
		return out_of_memory(cache);
	ew_list_clear(&cache->arriving);

	pthread_mutex_lock(&cache->mutex);
	old = cache->table;
	cache->table = loaded;
	cache->revision = revision;
	if (cache->first_load == 0)
		cache->first_load = revision;
	ew_history_reset(&cache->history, revision);
	pthread_mutex_unlock(&cache->mutex);

	ew_table_clear(&old);
	cache->has_news = true;
	return 0;
}

static int
publish_revision(void *arg, int64_t number)
{
	etcdwatch_cache *cache = arg;
	Revision *revision = NULL;
	bool applied;

	if (cache->arriving.count > 0 && (revision = ew_revision_new(number)) == NULL)
		return out_of_memory(cache);

	pthread_mutex_lock(&cache->mutex);
	applied = ew_table_apply(&cache->table, &cache->arriving);
	if (applied)
		cache->revision = number;
	if (applied && revision != NULL)
	{
		ew_history_append(&cache->history, revision, &cache->arriving);
		cache->has_news = true;
	}
	pthread_mutex_unlock(&cache->mutex);

	if (applied)
		return 0;
	ew_revision_release(revision);
	return out_of_memory(cache);
}

static bool
open_mirror(etcdwatch_cache *cache, const etcdwatch_options *options, const char *prefix,
			const etcdwatch_cache_extras *extras)
{
	etcdwatch_span span = etcdwatch_prefix(prefix ? prefix : "");
	etcdwatch_mirror_config config = {
		.no_key_set = true,
		.before_load = begin_load,
		.on_put = extras->bytes ? NULL : collect_text,
		.on_delete = extras->bytes ? NULL : collect_text,
		.after_load = publish_load,
		.on_progress = publish_revision,
		.arg = cache,
	};
	etcdwatch_mirror_extras more = {
		.spans = extras->span_count > 0 ? extras->spans : &span,
		.span_count = extras->span_count > 0 ? extras->span_count : 1,
		.on_kv = extras->bytes ? collect : NULL,
	};
	etcdwatch_status status = ETCDWATCH_MISUSE;

	if ((cache->mirror = etcdwatch_mirror_new(options)) == NULL)
		return false;
	if (prefix == NULL || extras->span_count == 0)
		status = etcdwatch_mirror_configure_with(cache->mirror, &config, &more);
	if (status == ETCDWATCH_MISUSE)
		errno = EINVAL;
	return status == ETCDWATCH_OK;
}

etcdwatch_cache *
etcdwatch_cache_new(const etcdwatch_options *options,
					const etcdwatch_cache_config *config)
{
	return etcdwatch_cache_new_with(options, config, &(etcdwatch_cache_extras){0});
}

etcdwatch_cache *
etcdwatch_cache_new_with(const etcdwatch_options *options,
						 const etcdwatch_cache_config *config,
						 const etcdwatch_cache_extras *extras)
{
	etcdwatch_cache *cache = calloc(1, sizeof(etcdwatch_cache));

	if (cache == NULL)
		return NULL;
	pthread_mutex_init(&cache->mutex, NULL);
	cache->history.max_events =
		config->history_events ? config->history_events : DEFAULT_HISTORY_EVENTS;
	cache->history.max_bytes =
		config->history_bytes ? config->history_bytes : DEFAULT_HISTORY_BYTES;
	if (!open_mirror(cache, options, config->prefix, extras))
	{
		etcdwatch_cache_free(cache);
		return NULL;
	}
	return cache;
}

void
ew_cache_leave(etcdwatch_cache *cache)
{
	bool unused = cache->freed && LIST_EMPTY(&cache->subscribers);

	pthread_mutex_unlock(&cache->mutex);
	if (unused)
	{
		pthread_mutex_destroy(&cache->mutex);
		free(cache);
	}
}

static void
wake_subscribers(etcdwatch_cache *cache)
{
	etcdwatch_subscriber *subscriber;

	LIST_FOREACH(subscriber, &cache->subscribers, link)
	{
		if (subscriber->bell >= 0)
			ew_bell_ring(subscriber->bell);
	}
}

void
etcdwatch_cache_free(etcdwatch_cache *cache)
{
	if (cache == NULL)
		return;
	etcdwatch_mirror_free(cache->mirror);
	ew_list_clear(&cache->arriving);

	pthread_mutex_lock(&cache->mutex);
	cache->freed = true;
	ew_table_clear(&cache->table);
	ew_history_reset(&cache->history, 0);
	wake_subscribers(cache);
	ew_cache_leave(cache);
}

etcdwatch_status
etcdwatch_cache_step(etcdwatch_cache *cache)
{
	etcdwatch_status status = etcdwatch_mirror_step(cache->mirror);

	if (cache->has_news)
	{
		cache->has_news = false;
		pthread_mutex_lock(&cache->mutex);
		wake_subscribers(cache);
		pthread_mutex_unlock(&cache->mutex);
	}
	return status;
}

etcdwatch_status
etcdwatch_cache_await(etcdwatch_cache *cache, int64_t revision)
{
	etcdwatch_status status;

	while ((status = etcdwatch_cache_step(cache)) == ETCDWATCH_OK &&
		   (cache->revision == 0 || cache->revision < revision))
		ew_await_readable(etcdwatch_cache_fd(cache));
	return status;
}

etcdwatch_status
etcdwatch_cache_run(etcdwatch_cache *cache)
{
	return etcdwatch_cache_await(cache, NEVER);
}

int
etcdwatch_cache_fd(const etcdwatch_cache *cache)
{
	return etcdwatch_mirror_fd(cache->mirror);
}

void
etcdwatch_cache_stop(etcdwatch_cache *cache)
{
	etcdwatch_mirror_stop(cache->mirror);
}

const etcdwatch_error *
etcdwatch_cache_error(const etcdwatch_cache *cache)
{
	return etcdwatch_mirror_error(cache->mirror);
}

int64_t
etcdwatch_cache_revision(etcdwatch_cache *cache)
{
	int64_t revision;

	pthread_mutex_lock(&cache->mutex);
	revision = cache->revision;
	pthread_mutex_unlock(&cache->mutex);
	return revision;
}

const etcdwatch_entry *
etcdwatch_cache_get(etcdwatch_cache *cache, const char *key)
{
	return etcdwatch_cache_get_bytes(cache, (etcdwatch_bytes){key, strlen(key)});
}

const etcdwatch_entry *
etcdwatch_cache_get_bytes(etcdwatch_cache *cache, etcdwatch_bytes key)
{
	const etcdwatch_entry *entry;

	pthread_mutex_lock(&cache->mutex);
	entry = ew_table_get(&cache->table, key);
	pthread_mutex_unlock(&cache->mutex);
	return entry;
}

void
etcdwatch_cache_release(const etcdwatch_entry *entry)
{
	ew_entry_release(entry);
}

etcdwatch_kv
etcdwatch_cache_kv(const etcdwatch_entry *entry)
{
	return ew_entry_kv(entry);
}

etcdwatch_status
etcdwatch_cache_range(etcdwatch_cache *cache, const etcdwatch_keys *keys,
					  etcdwatch_entry_fn on_entry, void *arg, int64_t *revision)
{
	etcdwatch_status status = ETCDWATCH_OK;
	EntryList found = {0};

	pthread_mutex_lock(&cache->mutex);
	if (cache->revision == 0)
		status = ETCDWATCH_UNAVAILABLE;
	else if (!ew_table_collect(&cache->table, keys, &found))
		status = ETCDWATCH_NO_RESOURCES;
	if (revision != NULL)
		*revision = cache->revision;
	pthread_mutex_unlock(&cache->mutex);

	for (size_t i = 0; status == ETCDWATCH_OK && i < found.count; i++)
		if (on_entry(arg, found.entries[i]) != 0)
			status = ETCDWATCH_CALLBACK_FAILED;
	ew_list_clear(&found);
	return status;
}
