/*
 * cache_cases.c
 *	  A cache and its subscribers.  A revision that a subscriber gets is noted as "( ...
 *	  )".
 */
#include <semaphore.h>

#include "harness.h"

static void
refresh(etcdwatch_cache *cache)
{
	CHECK_OK(etcdwatch_cache_await(cache, server_revision()));
}

static etcdwatch_cache *
loaded_cache(const char *changes, etcdwatch_cache_config config)
{
	etcdwatch_cache *cache;

	config.prefix = "/t/";
	cache = etcdwatch_cache_new(&options, &config);
	CHECK(cache != NULL);
	change(changes);
	refresh(cache);
	return cache;
}

static const char *
contents(etcdwatch_cache *cache, etcdwatch_keys keys)
{
	CHECK_OK(etcdwatch_cache_range(cache, &keys, note_entry, NULL, NULL));
	return take_notes();
}

static int
note_changes(void *arg, int64_t revision, const etcdwatch_entry *const *changes,
			 size_t count)
{
	note("(");
	for (size_t i = 0; i < count; i++)
	{
		CHECK_EQUAL(changes[i]->mod_revision, revision);
		note_entry(arg, changes[i]);
	}
	note(")");
	return 0;
}

static etcdwatch_subscriber *
subscribe(etcdwatch_cache *cache, const char *prefix, int64_t after_revision)
{
	etcdwatch_subscriber *subscriber =
		etcdwatch_subscriber_new(cache, prefix, after_revision, note_changes, NULL);

	CHECK(subscriber != NULL);
	return subscriber;
}

static const char *
drain(etcdwatch_subscriber *subscriber)
{
	CHECK_OK(etcdwatch_subscriber_step(subscriber));
	return take_notes();
}

TEST(cache, serves_get_and_range_locally)
{
	etcdwatch_cache *cache =
		loaded_cache("b=1 a/2=1 a/1=1 a=1 \u00e9=1", (etcdwatch_cache_config){0});
	const etcdwatch_entry *old = etcdwatch_cache_get(cache, "/t/a");
	int64_t changed = change("a=2 b");
	const etcdwatch_entry *new;

	refresh(cache);
	terminate_library_backends();
	new = etcdwatch_cache_get(cache, "/t/a");
	CHECK_TEXT(new->value, "2");
	CHECK_EQUAL(new->mod_revision, changed);
	CHECK_EQUAL(new->create_revision, old->mod_revision);
	CHECK_EQUAL(new->version, 2);
	CHECK(etcdwatch_cache_get(cache, "/t/b") == NULL);
	CHECK_TEXT(contents(cache, (etcdwatch_keys){0}), "a=2 a/1=1 a/2=1 \u00e9=1");
	CHECK_TEXT(contents(cache, (etcdwatch_keys){.prefix = "/t/a/"}), "a/1=1 a/2=1");
	CHECK_TEXT(contents(cache, (etcdwatch_keys){.prefix = "/t/a", .exact = true}), "a=2");
	CHECK_TEXT(
		contents(cache, (etcdwatch_keys){.from_key = "/t/a/1", .to_key = "/t/a/2"}),
		"a/1=1");

	etcdwatch_cache_release(new);
	etcdwatch_cache_free(cache);
	CHECK_TEXT(old->value, "1");
	etcdwatch_cache_release(old);
}

TEST(cache, never_shows_part_of_a_load_or_revision)
{
	etcdwatch_cache *cache;
	int64_t revision = change("a=1 b=1 c=1");

	options.page_rows = 1;
	cache = etcdwatch_cache_new(&options, &(etcdwatch_cache_config){.prefix = "/t/"});
	while (etcdwatch_cache_revision(cache) < revision)
	{
		CHECK(etcdwatch_cache_get(cache, "/t/a") == NULL);
		CHECK_EQUAL(
			etcdwatch_cache_range(cache, &(etcdwatch_keys){0}, note_entry, NULL, NULL),
			ETCDWATCH_UNAVAILABLE);
		CHECK_OK(STEP_WHEN_READY(cache, cache));
	}
	revision = change("a=2 b c=2");
	while (etcdwatch_cache_revision(cache) < revision)
	{
		CHECK_TEXT(contents(cache, (etcdwatch_keys){0}), "a=1 b=1 c=1");
		CHECK_OK(STEP_WHEN_READY(cache, cache));
	}
	CHECK_TEXT(contents(cache, (etcdwatch_keys){0}), "a=2 c=2");
	etcdwatch_cache_free(cache);
}

TEST(cache, reports_a_refusal)
{
	etcdwatch_cache *cache;

	sql("CREATE ROLE outsider LOGIN");
	options.user = "outsider";
	cache = etcdwatch_cache_new(&options, &(etcdwatch_cache_config){.prefix = "/t/"});
	CHECK_EQUAL(etcdwatch_cache_await(cache, 0), ETCDWATCH_REFUSED);
	CHECK_TEXT(etcdwatch_cache_error(cache)->sqlstate, "42501");
	CHECK_EQUAL(retries.count, 0);
	etcdwatch_cache_free(cache);
}

TEST(cache, gives_each_subscriber_its_prefix_from_its_revision)
{
	etcdwatch_cache *cache;
	etcdwatch_subscriber *subscribers[4];
	int64_t middle;

	options.page_rows = 1;
	cache = etcdwatch_cache_new(&options, &(etcdwatch_cache_config){.prefix = "/t/"});
	subscribers[0] = subscribe(cache, NULL, ETCDWATCH_NOW);
	CHECK_TEXT(drain(subscribers[0]), "");
	change("a/0=0");
	refresh(cache);
	subscribers[1] = subscribe(cache, "/t/b/", ETCDWATCH_NOW);
	middle = change("a/1=1 b/1=1 b/2=1 c=1");
	subscribers[2] = subscribe(cache, "/t/a/", middle);
	change("a/1 c=2");
	refresh(cache);
	subscribers[3] = subscribe(cache, "/t/c", middle - 1);

	CHECK_TEXT(drain(subscribers[0]), "( a/1=1 b/1=1 b/2=1 c=1 ) ( -a/1 c=2 )");
	CHECK_TEXT(drain(subscribers[1]), "( b/1=1 b/2=1 )");
	CHECK_TEXT(drain(subscribers[2]), "( -a/1 )");
	CHECK_TEXT(drain(subscribers[3]), "( c=1 ) ( c=2 )");
	CHECK_TEXT(drain(subscribers[0]), "");
	for (int i = 0; i < 4; i++)
		etcdwatch_subscriber_free(subscribers[i]);
	etcdwatch_cache_free(cache);
}

TEST(cache, serves_thousands_of_subscribers_from_one_connection)
{
	etcdwatch_cache *cache = loaded_cache("a=1", (etcdwatch_cache_config){0});
	etcdwatch_subscriber *subscribers[5000];

	for (int i = 0; i < 5000; i++)
		subscribers[i] = subscribe(cache, "/t/a", ETCDWATCH_NOW);
	change("a=2");
	refresh(cache);
	CHECK(library_backend() > 0);
	for (int i = 0; i < 5000; i++)
	{
		CHECK_TEXT(drain(subscribers[i]), "( a=2 )");
		etcdwatch_subscriber_free(subscribers[i]);
	}
	etcdwatch_cache_free(cache);
}

TEST(cache, resyncs_a_slow_subscriber_or_tells_it_of_compaction)
{
	etcdwatch_cache *cache =
		loaded_cache("a=0", (etcdwatch_cache_config){.history_events = 4});
	etcdwatch_subscriber *slow = subscribe(cache, NULL, ETCDWATCH_NOW);
	etcdwatch_subscriber *slower = subscribe(cache, NULL, ETCDWATCH_NOW);

	change("a=1 b=1");
	change("a=2 b=2");
	refresh(cache);
	CHECK_TEXT(drain(slow), "( a=1 b=1 ) ( a=2 b=2 )");

	/* One more change pushes out a whole revision, not half of one. */
	change("a=3");
	refresh(cache);
	CHECK_EQUAL(etcdwatch_subscriber_step(slower), ETCDWATCH_COMPACTED);
	CHECK_TEXT(drain(slow), "( a=3 )");

	/* A revision larger than the bound still reaches those who have kept up. */
	change("a=4 b=4 c=4 d=4 e=4");
	refresh(cache);
	CHECK_TEXT(drain(slow), "( a=4 b=4 c=4 d=4 e=4 )");
	etcdwatch_subscriber_free(slow);
	etcdwatch_subscriber_free(slower);
	etcdwatch_cache_free(cache);
}

TEST(cache, bounds_its_history_in_bytes)
{
	etcdwatch_cache *cache =
		loaded_cache("a=0", (etcdwatch_cache_config){.history_bytes = 100000});
	etcdwatch_subscriber *slow = subscribe(cache, "/t/a", ETCDWATCH_NOW);

	sql("SELECT put('/t/big', repeat('x', 60000))");
	sql("SELECT put('/t/big', repeat('y', 60000))");
	refresh(cache);
	CHECK_EQUAL(etcdwatch_subscriber_step(slow), ETCDWATCH_COMPACTED);
	etcdwatch_subscriber_free(slow);
	etcdwatch_cache_free(cache);
}

TEST(cache, tells_subscribers_when_it_had_to_reload)
{
	etcdwatch_cache *cache = loaded_cache("a=1 b=1", (etcdwatch_cache_config){0});
	etcdwatch_subscriber *subscriber = subscribe(cache, NULL, ETCDWATCH_NOW);
	int64_t revision;

	CHECK_OK(STEP_WHEN_READY(subscriber, subscriber));
	CHECK(!await_fd(etcdwatch_subscriber_fd(subscriber), 0));
	terminate_library_backends();
	change("b c=1");
	compact_all();
	refresh(cache);
	CHECK_EQUAL(STEP_WHEN_READY(subscriber, subscriber), ETCDWATCH_COMPACTED);
	etcdwatch_subscriber_free(subscriber);

	CHECK_OK(
		etcdwatch_cache_range(cache, &(etcdwatch_keys){0}, note_entry, NULL, &revision));
	CHECK_TEXT(take_notes(), "a=1 c=1");
	subscriber = subscribe(cache, NULL, revision);
	change("d=1");
	refresh(cache);
	CHECK_TEXT(drain(subscriber), "( d=1 )");
	etcdwatch_subscriber_free(subscriber);
	etcdwatch_cache_free(cache);
}

typedef struct Reader
{
	etcdwatch_subscriber *subscriber;
	pthread_t thread;
	etcdwatch_status status;
	sem_t entered;
	sem_t may_leave;
	int64_t last_revision;
	int code;
} Reader;

static void *
run_reader(void *arg)
{
	Reader *reader = arg;

	reader->status = etcdwatch_subscriber_run(reader->subscriber);
	return NULL;
}

static void
start_reader(Reader *reader, etcdwatch_cache *cache, int64_t after_revision,
			 etcdwatch_changes_fn on_changes)
{
	*reader = (Reader){0};
	sem_init(&reader->entered, 0, 0);
	sem_init(&reader->may_leave, 0, 0);
	reader->subscriber =
		etcdwatch_subscriber_new(cache, NULL, after_revision, on_changes, reader);
	CHECK(pthread_create(&reader->thread, NULL, run_reader, reader) == 0);
}

static etcdwatch_status
finish_reader(Reader *reader)
{
	pthread_join(reader->thread, NULL);
	etcdwatch_subscriber_free(reader->subscriber);
	return reader->status;
}

static int
stall(void *arg, int64_t revision, const etcdwatch_entry *const *changes, size_t count)
{
	Reader *reader = arg;

	(void) revision;
	sem_post(&reader->entered);
	sem_wait(&reader->may_leave);
	CHECK_TEXT(changes[count - 1]->value, "1");
	return 0;
}

TEST(cache, goes_on_while_a_subscriber_is_stuck_in_its_callback)
{
	etcdwatch_cache *cache =
		loaded_cache("a=0", (etcdwatch_cache_config){.history_events = 1});
	etcdwatch_subscriber *quick = subscribe(cache, NULL, ETCDWATCH_NOW);
	Reader stuck;

	start_reader(&stuck, cache, ETCDWATCH_NOW, stall);
	change("a=1");
	refresh(cache);
	sem_wait(&stuck.entered);
	CHECK_TEXT(drain(quick), "( a=1 )");
	for (int i = 0; i < 2; i++)
	{
		change("a=2");
		refresh(cache);
		CHECK_TEXT(drain(quick), "( a=2 )");
	}
	sem_post(&stuck.may_leave);
	CHECK_EQUAL(finish_reader(&stuck), ETCDWATCH_COMPACTED);
	etcdwatch_subscriber_free(quick);
	etcdwatch_cache_free(cache);
}

TEST(cache, can_be_freed_under_its_subscribers)
{
	etcdwatch_cache *cache = loaded_cache("a=0", (etcdwatch_cache_config){0});
	Reader stuck;
	Reader waiting;

	start_reader(&stuck, cache, ETCDWATCH_NOW, stall);
	start_reader(&waiting, cache, change("a=1"), stall);
	refresh(cache);
	sem_wait(&stuck.entered);
	etcdwatch_cache_free(cache);
	CHECK_EQUAL(finish_reader(&waiting), ETCDWATCH_STOPPED);
	sem_post(&stuck.may_leave);
	CHECK_EQUAL(finish_reader(&stuck), ETCDWATCH_STOPPED);
}

static int
fail_or_cancel(void *arg, int64_t revision, const etcdwatch_entry *const *changes,
			   size_t count)
{
	Reader *reader = arg;

	if (reader->code == 0)
		etcdwatch_subscriber_cancel(reader->subscriber);
	note_changes(NULL, revision, changes, count);
	return reader->code;
}

TEST(cache, repeats_a_failed_callback_and_lets_one_cancel_its_subscriber)
{
	etcdwatch_cache *cache = loaded_cache("a=0", (etcdwatch_cache_config){0});
	Reader reader = {.code = 1};

	reader.subscriber =
		etcdwatch_subscriber_new(cache, NULL, ETCDWATCH_NOW, fail_or_cancel, &reader);
	change("a=1 b=1");
	change("a=2");
	refresh(cache);
	CHECK_EQUAL(etcdwatch_subscriber_step(reader.subscriber), ETCDWATCH_CALLBACK_FAILED);
	CHECK_TEXT(take_notes(), "( a=1 b=1 )");
	reader.code = 0;
	CHECK_EQUAL(etcdwatch_subscriber_run(reader.subscriber), ETCDWATCH_STOPPED);
	etcdwatch_subscriber_cancel(reader.subscriber);
	CHECK_EQUAL(etcdwatch_subscriber_step(reader.subscriber), ETCDWATCH_STOPPED);
	CHECK_TEXT(take_notes(), "( a=1 b=1 )");
	etcdwatch_subscriber_free(reader.subscriber);
	etcdwatch_cache_free(cache);
}

static int
check_whole_and_in_order(void *arg, int64_t revision,
						 const etcdwatch_entry *const *changes, size_t count)
{
	Reader *reader = arg;

	CHECK(revision > reader->last_revision);
	CHECK_EQUAL(count, 2);
	CHECK_TEXT(changes[0]->value, changes[1]->value);
	reader->last_revision = revision;
	sem_post(&reader->entered);
	return 0;
}

static void *
run_cache(void *arg)
{
	CHECK_EQUAL(etcdwatch_cache_run(arg), ETCDWATCH_STOPPED);
	return NULL;
}

/* Readers are cancelled before they start, while catching up, and once they have. */
TEST(cache, survives_cancelling_at_any_moment)
{
	etcdwatch_cache *cache = loaded_cache("a=0 b=0", (etcdwatch_cache_config){0});
	int64_t start = etcdwatch_cache_revision(cache);
	unsigned seed = 1;
	pthread_t feeder;

	CHECK(pthread_create(&feeder, NULL, run_cache, cache) == 0);
	for (int round = 1; round <= 200; round++)
	{
		Reader reader;

		sql("SELECT put('/t/a', '%d'), put('/t/b', '%d')", round, round);
		start_reader(&reader, cache, start, check_whole_and_in_order);
		for (int seen = rand_r(&seed) % (round + 1); seen > 0; seen--)
			sem_wait(&reader.entered);
		etcdwatch_subscriber_cancel(reader.subscriber);
		CHECK_EQUAL(finish_reader(&reader), ETCDWATCH_STOPPED);
	}
	etcdwatch_cache_stop(cache);
	pthread_join(feeder, NULL);
	etcdwatch_cache_free(cache);
}

/* Revisions for the loads, and rows of (call, revision, key, value); see replay.sql. */
static void
script_server(const char *revisions, const char *rows)
{
	use_server("dbname=replay");
	sql("TRUNCATE script, revisions RESTART IDENTITY;"
		"ALTER SEQUENCE call RESTART; ALTER SEQUENCE load RESTART;"
		"INSERT INTO revisions (revision) VALUES %s; INSERT INTO script VALUES %s",
		revisions, rows);
	options.conninfo = "replay";
}

TEST(cache, drops_stale_and_repeated_batches)
{
	etcdwatch_subscriber *subscriber;
	etcdwatch_cache *cache;

	script_server("(30)",
				  "(1, 32, '/t/a', 'old'), (1, 40, '/t/a', 'new'), (1, 42, NULL, NULL),"
				  "(2, 32, '/t/a', 'old'), (2, 32, NULL, NULL),"
				  "(3, 40, '/t/a', 'new'), (3, 43, '/t/b', '1'), (3, 43, '/t/b', NULL),"
				  "(4, 43, '/t/b', '1'), (4, 43, '/t/c', '1'), (4, 43, NULL, NULL),"
				  "(5, 43, '/t/c', '1'), (5, 44, NULL, NULL)");
	cache = etcdwatch_cache_new(&options, &(etcdwatch_cache_config){.prefix = "/t/"});
	subscriber = subscribe(cache, NULL, 30);
	CHECK_OK(etcdwatch_cache_await(cache, 44));
	CHECK_TEXT(drain(subscriber), "( a=old ) ( a=new ) ( b=1 c=1 )");
	CHECK_TEXT(contents(cache, (etcdwatch_keys){0}), "a=new b=1 c=1");
	etcdwatch_subscriber_free(subscriber);
	etcdwatch_cache_free(cache);
}

TEST(cache, does_not_reload_from_a_server_that_is_behind)
{
	etcdwatch_cache *cache;

	script_server("(30), (20), (50)", "(1, NULL, NULL, NULL), (2, 50, NULL, NULL)");
	cache = etcdwatch_cache_new(&options, &(etcdwatch_cache_config){.prefix = "/t/"});
	STEP_UNTIL(cache, cache, retries.count == 2);
	CHECK_EQUAL(retries.last_cause, ETCDWATCH_FUTURE_REVISION);
	CHECK_EQUAL(etcdwatch_cache_revision(cache), 30);
	CHECK_OK(etcdwatch_cache_await(cache, 50));
	etcdwatch_cache_free(cache);
}
