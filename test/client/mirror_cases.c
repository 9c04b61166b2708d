/*
 * mirror_cases.c
 *	  A mirror on a healthy server: loads, revisions, compaction and failing callbacks.
 */
#include <libpq-fe.h>
#include <sys/param.h>

#include "recorder.h"

/* Longer than any back-off. */
#define LATER_MS 5000

static void
fail_with(etcdwatch_mirror *mirror, int code)
{
	STEP_TO_FAILURE(mirror, mirror, ETCDWATCH_CALLBACK_FAILED);
	CHECK_EQUAL(etcdwatch_mirror_error(mirror)->callback_code, code);
	clock_now += LATER_MS;
	CHECK_OK(etcdwatch_mirror_step(mirror));
}

/* The clock stands still, so only a notification can wake the mirror. */
TEST(mirror, loads_then_is_woken_by_listen)
{
	etcdwatch_mirror *mirror = start_mirror(recorder_config());

	sql("SELECT put('/other', 'x')");
	change("b=2 a=1");
	CHECK_TEXT(catch_up(mirror), "[ a=1 b=2 ]");
	POLL_UNTIL(mirror, mirror,
			   *sql("SELECT true FROM pg_stat_activity WHERE state = 'idle'"
					" AND query LIKE '%%etcdwatch.watch(%%'"));
	change("c= a");
	change("b=3");
	CHECK_TEXT(catch_up(mirror), "-a c= ; b=3 ;");
	CHECK_EQUAL(retries.count, 0);
	etcdwatch_mirror_free(mirror);
}

TEST(mirror, waits_by_long_poll_where_asked)
{
	etcdwatch_mirror *mirror;

	options.long_poll = true;
	mirror = loaded_mirror("a=1");
	POLL_UNTIL(mirror, mirror,
			   *sql("SELECT true FROM watchers JOIN pg_stat_activity USING (pid)"
					" WHERE prefix = '/t/' AND wait_event IS NOT NULL"));
	change("a=2");
	CHECK_TEXT(catch_up(mirror), "a=2 ;");
	etcdwatch_mirror_free(mirror);
}

static void
change_later_pages(void)
{
	change("e=new f g=new");
}

TEST(mirror, reads_every_page_at_one_revision)
{
	etcdwatch_mirror *mirror;

	options.page_rows = 1;
	mirror = start_mirror(recorder_config());
	change("a=1 b=1 c=1 d=1 e=1 f=1");
	upon("a=1", change_later_pages, 0);
	CHECK_TEXT(catch_up(mirror), "[ a=1 b=1 c=1 d=1 e=1 f=1 ]");
	CHECK_TEXT(catch_up(mirror), "e=new -f g=new ;");
	etcdwatch_mirror_free(mirror);
}

static void
delete_first_and_compact(void)
{
	change("a");
	compact_all();
}

TEST(mirror, restarts_a_load_that_compaction_overtakes)
{
	etcdwatch_mirror *mirror;

	options.page_rows = 1;
	mirror = start_mirror(recorder_config());
	change("a=1 b=1 c=1 d=1");
	upon("a=1", delete_first_and_compact, 0);
	STEP_UNTIL(mirror, mirror, retries.count > 0);
	CHECK_EQUAL(retries.last_cause, ETCDWATCH_COMPACTED);
	CHECK_EQUAL(etcdwatch_mirror_revision(mirror), 0);
	CHECK(!noted("]"));
	take_notes();
	CHECK_TEXT(catch_up(mirror), "[ b=1 c=1 d=1 -a ]");
	etcdwatch_mirror_free(mirror);
}

/* With no connection, no request of the mirror's can slip in before the compaction. */
static void
change_unseen(const char *changes)
{
	terminate_library_backends();
	change(changes);
	compact_all();
}

TEST(mirror, reloads_and_reports_vanished_keys)
{
	etcdwatch_mirror *mirror = loaded_mirror("a=1 b=1 c=1");

	change("d=1 c");
	CHECK_TEXT(catch_up(mirror), "-c d=1 ;");
	change_unseen("a=2 b d e=1");
	CHECK_TEXT(catch_up(mirror), "[ a=2 e=1 -b -d ]");
	change_unseen("e");
	CHECK_TEXT(catch_up(mirror), "[ a=2 -e ]");
	etcdwatch_mirror_free(mirror);
}

TEST(mirror, keeps_the_first_error_and_the_cursor_through_a_failed_load)
{
	etcdwatch_mirror *mirror = start_mirror(recorder_config());

	change("a=1 b=1 c=1");
	upon("b=1", NULL, 41);
	fail_with(mirror, 41);
	CHECK_TEXT(take_notes(), "[ a=1 b=1");
	upon("c=1", NULL, 42);
	fail_with(mirror, 41);
	CHECK_TEXT(take_notes(), "[ a=1 b=1 c=1");
	CHECK_EQUAL(etcdwatch_mirror_revision(mirror), 0);

	/* A key whose put failed may have been stored, so it too is reported as gone. */
	change("c");
	CHECK_TEXT(catch_up(mirror), "[ a=1 b=1 -c ]");
	change("d=1");
	upon("d=1", NULL, 43);
	fail_with(mirror, 43);
	etcdwatch_mirror_free(mirror);
}

TEST(mirror, fails_a_load_whose_hook_fails)
{
	etcdwatch_mirror *mirror = start_mirror(recorder_config());

	change("a=1");
	upon("[", NULL, 7);
	fail_with(mirror, 7);
	CHECK_TEXT(take_notes(), "[");
	upon("]", NULL, 7);
	fail_with(mirror, 7);
	CHECK_TEXT(take_notes(), "[ a=1 ]");
	CHECK_EQUAL(etcdwatch_mirror_revision(mirror), 0);
	CHECK_TEXT(catch_up(mirror), "[ a=1 ]");
	etcdwatch_mirror_free(mirror);
}

TEST(mirror, tries_a_failed_reconciliation_again)
{
	etcdwatch_mirror *mirror = loaded_mirror("a=1 b=1 c=1 d=1");
	int64_t cursor = etcdwatch_mirror_revision(mirror);

	change_unseen("b c d");
	upon("-c", NULL, 9);
	fail_with(mirror, 9);
	CHECK_TEXT(take_notes(), "[ a=1 -b -c");
	CHECK_EQUAL(etcdwatch_mirror_revision(mirror), cursor);
	CHECK_TEXT(catch_up(mirror), "[ a=1 -c -d ]");
	etcdwatch_mirror_free(mirror);
}

TEST(mirror, repeats_a_failed_revision_from_its_start)
{
	etcdwatch_mirror *mirror;
	int64_t whole;

	options.page_rows = 2;
	mirror = loaded_mirror("a=1");
	whole = change("a=2");
	change("b=1 c=1 d=1 e=1 f=1");
	upon("e=1", NULL, 5);
	fail_with(mirror, 5);
	CHECK_TEXT(take_notes(), "a=2 ; b=1 c=1 d=1 e=1");
	CHECK_EQUAL(etcdwatch_mirror_revision(mirror), whole);
	upon(";", NULL, 5);
	fail_with(mirror, 5);
	CHECK_TEXT(take_notes(), "b=1 c=1 d=1 e=1 f=1 ;");
	CHECK_EQUAL(etcdwatch_mirror_revision(mirror), whole);
	CHECK_TEXT(catch_up(mirror), "b=1 c=1 d=1 e=1 f=1 ;");
	etcdwatch_mirror_free(mirror);
}

TEST(mirror, waits_out_the_back_off_after_a_failed_callback)
{
	etcdwatch_mirror *mirror = loaded_mirror("a=1");

	change("a=2");
	upon("a=2", NULL, 5);
	STEP_TO_FAILURE(mirror, mirror, ETCDWATCH_CALLBACK_FAILED);
	take_notes();

	/* The timer fires, but the clock says that it is too early. */
	for (int i = 0; i < 3; i++)
		CHECK_OK(STEP_WHEN_READY(mirror, mirror));
	await_sql("count(*) = 0 FROM pg_stat_activity WHERE application_name = 'etcdwatch'");
	clock_now += LATER_MS;
	CHECK_TEXT(catch_up(mirror), "a=2 ;");
	etcdwatch_mirror_free(mirror);
}

TEST(mirror, sees_a_late_commit_at_a_higher_revision)
{
	etcdwatch_mirror *mirror = loaded_mirror("z=1");
	PGconn *slow = PQconnectdb("");

	PQclear(PQexec(slow, "BEGIN; SELECT etcdwatch.put('/t/a', 'late')"));
	change("b=1");
	CHECK_TEXT(catch_up(mirror), "b=1 ;");
	PQclear(PQexec(slow, "COMMIT"));
	CHECK_TEXT(catch_up(mirror), "a=late ;");
	PQfinish(slow);
	etcdwatch_mirror_free(mirror);
}

TEST(mirror, stays_ahead_of_compaction_on_a_quiet_prefix)
{
	etcdwatch_mirror *mirror = loaded_mirror("a=1");

	for (int i = 0; i < 5; i++)
	{
		sql("SELECT put('/other', 'x')");
		CHECK_TEXT(catch_up(mirror), "");
		compact_all();
	}
	change("a=2");
	CHECK_TEXT(catch_up(mirror), "a=2 ;");
	CHECK_EQUAL(retries.count, 0);
	etcdwatch_mirror_free(mirror);
}

TEST(mirror, follows_changes_only_until_they_are_compacted)
{
	etcdwatch_mirror_config config = recorder_config();
	etcdwatch_mirror *mirror;

	config.changes_only = true;
	config.after_revision = change("a=1");
	change("b=1");
	mirror = start_mirror(config);
	CHECK_TEXT(catch_up(mirror), "b=1 ;");
	change_unseen("c=1");
	STEP_TO_FAILURE(mirror, mirror, ETCDWATCH_COMPACTED);
	CHECK_TEXT(etcdwatch_mirror_error(mirror)->sqlstate, "WL001");
	CHECK_TEXT(take_notes(), "");
	etcdwatch_mirror_free(mirror);
}

TEST(mirror, follows_one_exact_key)
{
	etcdwatch_mirror_config config = recorder_config();
	etcdwatch_mirror *mirror;

	config.keys = (etcdwatch_keys){.prefix = "/t/a", .exact = true};
	mirror = start_mirror(config);
	change("a=1 ab=1");
	CHECK_TEXT(catch_up(mirror), "[ a=1 ]");
	change("a=2 ab=2");
	CHECK_TEXT(catch_up(mirror), "a=2 ;");
	change_unseen("a");
	CHECK_TEXT(catch_up(mirror), "[ -a ]");
	etcdwatch_mirror_free(mirror);
}

TEST(mirror, refuses_configuration_after_start)
{
	etcdwatch_mirror_config config = recorder_config();
	etcdwatch_mirror *mirror = etcdwatch_mirror_new(&options);

	CHECK_EQUAL(etcdwatch_mirror_step(mirror), ETCDWATCH_MISUSE);
	CHECK_OK(etcdwatch_mirror_configure(mirror, &config));
	CHECK_OK(etcdwatch_mirror_step(mirror));
	config.keys.prefix = "/elsewhere/";
	CHECK_EQUAL(etcdwatch_mirror_configure(mirror, &config), ETCDWATCH_MISUSE);
	change("a=1");
	CHECK(strstr(catch_up(mirror), "a=1") != NULL);
	etcdwatch_mirror_free(mirror);

	options.page_rows = -1;
	CHECK(etcdwatch_mirror_new(&options) == NULL);
}

TEST(mirror, returns_a_refusal_instead_of_retrying)
{
	etcdwatch_mirror *mirror;

	sql("CREATE ROLE subject LOGIN; CREATE TABLE secret (id int PRIMARY KEY);"
		"INSERT INTO secret VALUES (1); GRANT SELECT ON secret TO subject;"
		"SELECT track('secret', '/t/')");
	options.user = "subject";
	mirror = start_mirror(recorder_config());
	CHECK_TEXT(catch_up(mirror), "[ 1={\"id\": 1} ]");
	sql("ALTER TABLE secret ENABLE ROW LEVEL SECURITY");
	sql("DELETE FROM secret");
	STEP_TO_FAILURE(mirror, mirror, ETCDWATCH_REFUSED);
	CHECK_TEXT(etcdwatch_mirror_error(mirror)->sqlstate, "42501");
	CHECK_TEXT(take_notes(), "[");
	etcdwatch_mirror_free(mirror);
	sql("DROP TABLE secret");
}

TEST(mirror, reloads_when_only_history_is_closed_to_it)
{
	const char *create = "CREATE TABLE swapped (id int PRIMARY KEY);"
						 "GRANT SELECT ON swapped TO reader;"
						 "SELECT track('swapped', '/t/')";
	etcdwatch_mirror *mirror;

	sql("CREATE ROLE reader LOGIN; %s; INSERT INTO swapped VALUES (1)", create);
	options.user = "reader";
	mirror = start_mirror(recorder_config());
	CHECK_TEXT(catch_up(mirror), "[ 1={\"id\": 1} ]");
	terminate_library_backends();
	sql("DROP TABLE swapped; %s; INSERT INTO swapped VALUES (9);"
		"REVOKE SELECT ON swapped FROM reader",
		create);
	sql("DROP TABLE swapped; %s; INSERT INTO swapped VALUES (2)", create);
	CHECK_TEXT(catch_up(mirror), "[ 2={\"id\": 2} -1 ]");
	etcdwatch_mirror_free(mirror);
	sql("DROP TABLE swapped");
}

/* Between the two the role has no rights at all, and the mirror waits for them. */
TEST(mirror, survives_untrack_then_track)
{
	etcdwatch_mirror *mirror;
	etcdwatch_cache *cache;
	const etcdwatch_entry *entry;

	sql("CREATE ROLE patient LOGIN; CREATE TABLE again (id int PRIMARY KEY);"
		"GRANT SELECT ON again TO patient; SELECT track('again', '/t/');"
		"INSERT INTO again VALUES (1)");
	options.user = "patient";
	mirror = start_mirror(recorder_config());
	cache = etcdwatch_cache_new(&options, &(etcdwatch_cache_config){.prefix = "/t/"});
	CHECK_TEXT(catch_up(mirror), "[ 1={\"id\": 1} ]");
	CHECK_OK(etcdwatch_cache_await(cache, 0));

	sql("SELECT untrack('again')");
	CHECK_TEXT(catch_up(mirror), "-1 ;");
	CHECK_OK(etcdwatch_cache_await(cache, server_revision()));
	sql("SELECT put('/other', 'x')");
	STEP_UNTIL(mirror, mirror, retries.count >= 3);
	STEP_UNTIL(cache, cache, retries.count >= 6);

	sql("UPDATE again SET id = 2; SELECT track('again', '/t/')");
	take_notes();
	CHECK(strstr(catch_up(mirror), "[ 2={\"id\": 2} ]") != NULL);
	CHECK_OK(etcdwatch_cache_await(cache, server_revision()));
	CHECK((entry = etcdwatch_cache_get(cache, "/t/2")) != NULL);
	etcdwatch_cache_release(entry);
	etcdwatch_cache_free(cache);
	etcdwatch_mirror_free(mirror);
	sql("DROP TABLE again");
}

static void *
stop_once_watching(void *arg)
{
	await_sql("count(*) = 1 FROM watchers JOIN pg_stat_activity USING (pid)"
			  " WHERE wait_event IS NOT NULL");
	etcdwatch_mirror_stop(arg);
	return NULL;
}

TEST(mirror, runs_blocking_until_another_thread_stops_it)
{
	etcdwatch_mirror *mirror;
	pthread_t thread;

	options.long_poll = true;
	mirror = start_mirror(recorder_config());
	change("a=1");
	CHECK(pthread_create(&thread, NULL, stop_once_watching, mirror) == 0);
	CHECK_EQUAL(etcdwatch_mirror_run(mirror), ETCDWATCH_STOPPED);
	pthread_join(thread, NULL);
	CHECK_TEXT(take_notes(), "[ a=1 ]");
	change("a=2");
	CHECK_TEXT(catch_up(mirror), "a=2 ;");
	etcdwatch_mirror_free(mirror);
}

typedef struct Backfill
{
	etcdwatch_mirror *mirror;
	int64_t cursor;
	int64_t puts;
	int64_t last_id;
	size_t most_bytes;
} Backfill;

static int
count_put(void *arg, const etcdwatch_entry *entry)
{
	Backfill *backfill = arg;
	int64_t id = atoll(entry->key + strlen("/t/"));

	CHECK(id > backfill->last_id);
	CHECK_EQUAL(etcdwatch_mirror_revision(backfill->mirror), backfill->cursor);
	backfill->last_id = id;
	if (backfill->puts++ % 1000 == 0)
		backfill->most_bytes =
			MAX(backfill->most_bytes, __sanitizer_get_current_allocated_bytes());
	return 0;
}

/* Held whole, the revision would take over 100 MB. */
TEST(backfill, takes_a_million_rows_in_constant_memory)
{
	Backfill backfill = {0};
	size_t bytes_before;

	sql("CREATE TABLE big (id int PRIMARY KEY);"
		"INSERT INTO big SELECT generate_series(1000000, 1999999)");
	backfill.mirror = start_mirror((etcdwatch_mirror_config){
		.keys.prefix = "/t/", .no_key_set = true, .on_put = count_put, .arg = &backfill});
	catch_up(backfill.mirror);
	backfill.cursor = etcdwatch_mirror_revision(backfill.mirror);
	bytes_before = __sanitizer_get_current_allocated_bytes();

	sql("SELECT track('big', '/t/')");
	catch_up(backfill.mirror);
	CHECK_EQUAL(backfill.puts, 1000000);
	CHECK(backfill.most_bytes - bytes_before < (size_t) 8 << 20);
	etcdwatch_mirror_free(backfill.mirror);
}
