/*
 * Times libetcdwatch on a prefix that the load generator has filled.
 *
 *   library mirror|cache CONNINFO PREFIX KEYS
 */
#include <err.h>
#include <etcdwatch.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buffer.h"
#include "../load/clock.h"

#define LOOKUPS 1000000

#define KEY_SIZE 32

typedef struct Catchup
{
	etcdwatch_mirror *mirror;
	int64_t expected;
	int64_t events;
} Catchup;

static int
count_event(void *arg, const etcdwatch_entry *entry)
{
	Catchup *catchup = arg;

	catchup->events++;
	return entry->value == NULL;
}

static int
stop_when_caught_up(void *arg, int64_t revision)
{
	Catchup *catchup = arg;

	(void) revision;
	if (catchup->events >= catchup->expected)
		etcdwatch_mirror_stop(catchup->mirror);
	return 0;
}

static void
load_prefix(etcdwatch_mirror *mirror)
{
	struct pollfd work = {.fd = etcdwatch_mirror_fd(mirror), .events = POLLIN};

	while (etcdwatch_mirror_step(mirror) == ETCDWATCH_OK)
	{
		if (etcdwatch_mirror_revision(mirror) != 0)
			return;
		poll(&work, 1, -1);
	}
	errx(1, "%s", etcdwatch_mirror_error(mirror)->message);
}

/* Loads the keys, says so, and catches up once standard input gives the word. */
static void
time_mirror(const etcdwatch_options *options, const char *prefix, int64_t keys)
{
	Catchup catchup = {.mirror = etcdwatch_mirror_new(options), .expected = 2 * keys};
	etcdwatch_mirror_config config = {.keys.prefix = prefix,
									  .on_put = count_event,
									  .on_progress = stop_when_caught_up,
									  .arg = &catchup};
	double began;

	if (catchup.mirror == NULL ||
		etcdwatch_mirror_configure(catchup.mirror, &config) != ETCDWATCH_OK)
		errx(1, "could not make a mirror");
	load_prefix(catchup.mirror);
	if (catchup.events != keys)
		errx(1, "loaded %" PRId64 " keys instead of %" PRId64, catchup.events, keys);
	printf("loaded 1\n");
	fflush(stdout);
	if (getchar() == EOF)
		errx(1, "no word to catch up");

	began = now();
	if (etcdwatch_mirror_run(catchup.mirror) != ETCDWATCH_STOPPED)
		errx(1, "%s", etcdwatch_mirror_error(catchup.mirror)->message);
	if (catchup.events != catchup.expected)
		errx(1, "got %" PRId64 " events instead of %" PRId64, catchup.events - keys,
			 keys);
	printf("rate %f\n", (double) keys / (now() - began));
	etcdwatch_mirror_free(catchup.mirror);
}

static void
look_up(etcdwatch_cache *cache, const char *key)
{
	const etcdwatch_entry *entry = etcdwatch_cache_get(cache, key);

	if (entry == NULL || strcmp(entry->key, key) != 0)
		errx(1, "the cache lacks %s", key);
	etcdwatch_cache_release(entry);
}

/* The keys are drawn and spelled beforehand, so that only the cache is timed. */
static void
time_cache(const etcdwatch_options *options, const char *prefix, int64_t keys)
{
	etcdwatch_cache *cache =
		etcdwatch_cache_new(options, &(etcdwatch_cache_config){.prefix = prefix});
	char(*wanted)[KEY_SIZE] = allocate(LOOKUPS, KEY_SIZE);
	double began;

	if (cache == NULL)
		err(1, "could not make a cache");
	if (etcdwatch_cache_await(cache, 0) != ETCDWATCH_OK)
		errx(1, "%s", etcdwatch_cache_error(cache)->message);
	for (int i = 0; i < LOOKUPS; i++)
		snprintf(wanted[i], KEY_SIZE, "%s%08" PRId64, prefix, random() % keys);

	began = now();
	for (int i = 0; i < LOOKUPS; i++)
		look_up(cache, wanted[i]);
	printf("nanoseconds %f\n", 1e9 * (now() - began) / LOOKUPS);
	free(wanted);
	etcdwatch_cache_free(cache);
}

int
main(int argc, char **argv)
{
	etcdwatch_options options = {.fail_fast = true};
	int64_t keys = argc == 5 ? strtoll(argv[4], NULL, 10) : 0;

	if (keys <= 0)
		errx(2, "usage: library mirror|cache CONNINFO PREFIX KEYS");
	options.conninfo = argv[2];
	if (strcmp(argv[1], "mirror") == 0)
		time_mirror(&options, argv[3], keys);
	else if (strcmp(argv[1], "cache") == 0)
		time_cache(&options, argv[3], keys);
	else
		errx(2, "unknown workload \"%s\"", argv[1]);
	return 0;
}
