/*
 * subscriber.c
 *	  A cursor in a cache's history.
 *
 * A subscriber is in no state but its cursor, and holds a reference to the one revision
 * that it is delivering.  Cancelling only sets a flag, so it is safe at any moment.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cache.h"

etcdwatch_subscriber *
etcdwatch_subscriber_new(etcdwatch_cache *cache, const char *prefix,
						 int64_t after_revision, etcdwatch_changes_fn on_changes,
						 void *arg)
{
	size_t prefix_size = prefix ? strlen(prefix) + 1 : 1;
	etcdwatch_subscriber *subscriber;

	if (on_changes == NULL || after_revision < ETCDWATCH_NOW || after_revision == NEVER)
	{
		errno = EINVAL;
		return NULL;
	}
	subscriber = malloc(sizeof(etcdwatch_subscriber) + prefix_size);
	if (subscriber == NULL)
		return NULL;
	*subscriber = (etcdwatch_subscriber){
		.cache = cache,
		.bell = -1,
		.cursor = after_revision,
		.on_changes = on_changes,
		.arg = arg,
	};
	memcpy(subscriber->prefix, prefix ? prefix : "", prefix_size);

	pthread_mutex_lock(&cache->mutex);
	if (after_revision == ETCDWATCH_NOW && cache->revision != 0)
		subscriber->cursor = cache->revision;
	LIST_INSERT_HEAD(&cache->subscribers, subscriber, link);
	pthread_mutex_unlock(&cache->mutex);
	return subscriber;
}

void
etcdwatch_subscriber_free(etcdwatch_subscriber *subscriber)
{
	if (subscriber == NULL)
		return;
	ew_stop_drain(&subscriber->cancel);
	pthread_mutex_lock(&subscriber->cache->mutex);
	LIST_REMOVE(subscriber, link);
	ew_cache_leave(subscriber->cache);
	if (subscriber->bell >= 0)
		close(subscriber->bell);
	free(subscriber);
}

void
etcdwatch_subscriber_cancel(etcdwatch_subscriber *subscriber)
{
	ew_stop_raise(&subscriber->cancel, &subscriber->bell);
}

int
etcdwatch_subscriber_fd(etcdwatch_subscriber *subscriber)
{
	if (subscriber->bell < 0)
	{
		subscriber->bell = ew_bell_open();
		if (subscriber->bell >= 0)
			ew_bell_ring(subscriber->bell);
	}
	return subscriber->bell;
}

/* Sets *next to a reference to the revision after the cursor, or to NULL. */
static etcdwatch_status
fetch(etcdwatch_subscriber *subscriber, Revision **next)
{
	etcdwatch_cache *cache = subscriber->cache;
	etcdwatch_status status = ETCDWATCH_OK;

	*next = NULL;
	pthread_mutex_lock(&cache->mutex);
	if (subscriber->cursor == ETCDWATCH_NOW && cache->first_load != 0)
		subscriber->cursor = cache->first_load;

	if (subscriber->cancel.is_raised || cache->freed)
		status = ETCDWATCH_STOPPED;
	else if (cache->revision != 0 && subscriber->cursor < cache->history.floor)
		status = ETCDWATCH_COMPACTED;
	else
		*next = ew_history_next(&cache->history, subscriber->cursor);
	pthread_mutex_unlock(&cache->mutex);
	return status;
}

/* How many changes sort before the prefix or, with "through", before its end. */
static size_t
count_before(const EntryList *changes, const char *prefix, bool through)
{
	size_t length = strlen(prefix);
	size_t low = 0;
	size_t high = changes->count;

	while (low < high)
	{
		size_t middle = low + (high - low) / 2;
		int order = strncmp(changes->entries[middle]->key, prefix, length);

		if (order < 0 || (order == 0 && through))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static etcdwatch_status
deliver(etcdwatch_subscriber *subscriber, const Revision *revision)
{
	size_t first = count_before(&revision->changes, subscriber->prefix, false);
	size_t end = count_before(&revision->changes, subscriber->prefix, true);

	if (first < end &&
		subscriber->on_changes(subscriber->arg, revision->number,
							   revision->changes.entries + first, end - first) != 0)
		return ETCDWATCH_CALLBACK_FAILED;
	subscriber->cursor = revision->number;
	return ETCDWATCH_OK;
}

/* What arrives meanwhile rings the bell and waits, so that a step has an end. */
etcdwatch_status
etcdwatch_subscriber_step(etcdwatch_subscriber *subscriber)
{
	etcdwatch_status status;
	Revision *next;
	int64_t last;

	if (subscriber->bell >= 0)
		ew_bell_silence(subscriber->bell);
	last = etcdwatch_cache_revision(subscriber->cache);
	while ((status = fetch(subscriber, &next)) == ETCDWATCH_OK && next != NULL)
	{
		bool is_due = next->number <= last;

		if (is_due)
			status = deliver(subscriber, next);
		ew_revision_release(next);
		if (!is_due || status != ETCDWATCH_OK)
			break;
	}
	return status;
}

etcdwatch_status
etcdwatch_subscriber_run(etcdwatch_subscriber *subscriber)
{
	etcdwatch_status status;

	if (etcdwatch_subscriber_fd(subscriber) < 0)
		return ETCDWATCH_NO_RESOURCES;
	while ((status = etcdwatch_subscriber_step(subscriber)) == ETCDWATCH_OK)
		ew_await_readable(subscriber->bell);
	return status;
}
