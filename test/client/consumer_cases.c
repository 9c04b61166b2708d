/*
 * consumer_cases.c
 *	  A mirror that keeps its cursor on the server.
 */
#include "recorder.h"

static etcdwatch_mirror *
start_consumer(const char *name, const char *prefix)
{
	const etcdwatch_span spans[] = {etcdwatch_prefix(prefix), etcdwatch_prefix("/u/")};
	etcdwatch_mirror_config config = recorder_config();

	config.keys.prefix = NULL;
	return start_mirror_with(
		config,
		(etcdwatch_mirror_extras){.spans = spans, .span_count = 2, .consumer = name});
}

static int64_t
acked(const char *name)
{
	return atoll(sql("SELECT revision FROM consumers WHERE name = '%s'", name));
}

static const char *
catch_up_and_leave(etcdwatch_mirror *mirror, const char *name, int64_t last_change)
{
	const char *notes = catch_up(mirror);

	POLL_UNTIL(mirror, mirror, acked(name) >= last_change);
	etcdwatch_mirror_free(mirror);
	return notes;
}

TEST(consumer, loads_once_and_resumes_through_a_compaction)
{
	int64_t revision = change("a=1 b=1");

	options.page_rows = 1;
	CHECK_TEXT(catch_up_and_leave(start_consumer("one", "/t/"), "one", revision),
			   "[ a=1 b=1 ]");
	change("a=2 b c=1");
	revision = change("d=1");
	compact_all();
	CHECK_TEXT(catch_up_and_leave(start_consumer("one", "/t/"), "one", revision),
			   "a=2 -b c=1 ; d=1 ;");
	revision = change("e=1");
	options.long_poll = true;
	CHECK_TEXT(catch_up_and_leave(start_consumer("one", "/t/"), "one", revision),
			   "e=1 ;");
	sql("SELECT consumer_drop('one')");
}

TEST(consumer, does_not_exist_before_its_load_is_whole)
{
	etcdwatch_mirror *mirror = start_consumer("two", "/t/");
	int64_t revision = change("a=1 b=1");

	upon("b=1", NULL, 3);
	STEP_TO_FAILURE(mirror, mirror, ETCDWATCH_CALLBACK_FAILED);
	etcdwatch_mirror_free(mirror);
	take_notes();
	CHECK_TEXT(catch_up_and_leave(start_consumer("two", "/t/"), "two", revision),
			   "[ a=1 b=1 ]");
	sql("SELECT consumer_drop('two')");
}

TEST(consumer, repeats_only_the_revision_that_failed)
{
	etcdwatch_mirror *mirror;
	int64_t whole;
	int64_t failing;

	options.page_rows = 2;
	sql("SELECT consumer_create('three', '{/u/,/t/}')");
	whole = change("a=1");
	failing = change("b=1 c=1 d=1 e=1");
	mirror = start_consumer("three", "/t/");
	upon("e=1", NULL, 3);
	STEP_TO_FAILURE(mirror, mirror, ETCDWATCH_CALLBACK_FAILED);
	etcdwatch_mirror_free(mirror);
	CHECK_TEXT(take_notes(), "a=1 ; b=1 c=1 d=1 e=1");
	CHECK_EQUAL(acked("three"), whole);
	CHECK_TEXT(catch_up_and_leave(start_consumer("three", "/t/"), "three", failing),
			   "b=1 c=1 d=1 e=1 ;");
	sql("SELECT consumer_drop('three')");
}

TEST(consumer, loads_again_if_it_was_lost)
{
	etcdwatch_mirror *mirror;
	int64_t revision;

	sql("SELECT consumer_create('lost', '{/t/,/u/}')");
	change("a=1 b=1");
	revision = change("a");
	sql("ALTER SYSTEM SET etcdwatch.max_hold = '1s'");
	sql("SELECT pg_reload_conf(), compact(revision())");
	await_sql("lost FROM consumers");
	sql("ALTER SYSTEM RESET etcdwatch.max_hold");
	sql("SELECT pg_reload_conf()");

	mirror = start_consumer("lost", "/t/");
	STEP_UNTIL(mirror, mirror, noted("["));
	CHECK_TEXT(sql("SELECT count(*) FROM consumers"), "0");
	CHECK_TEXT(catch_up_and_leave(mirror, "lost", revision), "[ b=1 ]");
	CHECK_TEXT(sql("SELECT lost FROM consumers"), "f");
	sql("SELECT consumer_drop('lost')");
}

TEST(consumer, leaves_one_with_other_prefixes_alone)
{
	etcdwatch_mirror *mirror = start_consumer("four", "/t/a");

	sql("SELECT consumer_create('four', '{/t/,/u/}')");
	STEP_TO_FAILURE(mirror, mirror, ETCDWATCH_REFUSED);
	CHECK(strstr(etcdwatch_mirror_error(mirror)->message, "other prefixes") != NULL);
	etcdwatch_mirror_free(mirror);
	sql("SELECT consumer_drop('four')");
}
