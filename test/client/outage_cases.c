/*
 * outage_cases.c
 *	  A mirror whose connection or server fails.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "recorder.h"

TEST(outage, resumes_inside_a_load_or_revision_without_repeats)
{
	etcdwatch_mirror *mirror;

	options.page_rows = 1;
	mirror = start_mirror(recorder_config());
	change("a=1 b=1 c=1 d=1");
	upon("a=1", terminate_library_backends, 0);
	CHECK_TEXT(catch_up(mirror), "[ a=1 b=1 c=1 d=1 ]");
	change("a=2 b=2 c d=2");
	upon("a=2", terminate_library_backends, 0);
	CHECK_TEXT(catch_up(mirror), "a=2 b=2 -c d=2 ;");
	CHECK_EQUAL(retries.count, 2);
	etcdwatch_mirror_free(mirror);
}

TEST(outage, backs_off_within_a_bound_and_with_jitter)
{
	etcdwatch_mirror *mirror;
	bool varied = false;

	sql("CREATE ROLE latecomer SUPERUSER");
	options.user = "latecomer";
	options.retry_min_ms = 100;
	options.retry_max_ms = 3000;
	mirror = start_mirror(recorder_config());
	STEP_UNTIL(mirror, mirror, retries.count == 20);
	for (int i = 0; i < 20; i++)
	{
		int ceiling = MIN(100 << i, 3000);

		CHECK(retries.delays[i] >= ceiling / 2 && retries.delays[i] <= ceiling);
		varied |= i > 10 && retries.delays[i] != retries.delays[10];
	}
	CHECK(varied);

	/* Success starts the back-off anew. */
	sql("ALTER ROLE latecomer LOGIN");
	catch_up(mirror);
	change("a=1");
	catch_up(mirror);
	retries.count = 0;
	terminate_library_backends();
	STEP_UNTIL(mirror, mirror, retries.count == 1);
	CHECK(retries.delays[0] <= 100);
	etcdwatch_mirror_free(mirror);
}

TEST(outage, fails_fast_only_before_the_first_answer)
{
	etcdwatch_mirror *mirror;

	options.fail_fast = true;
	mirror = loaded_mirror("a=1");
	terminate_library_backends();
	change("a=2");
	CHECK_TEXT(catch_up(mirror), "a=2 ;");
	etcdwatch_mirror_free(mirror);

	options.conninfo = "no_such_database";
	mirror = start_mirror(recorder_config());
	STEP_TO_FAILURE(mirror, mirror, ETCDWATCH_UNAVAILABLE);
	CHECK(strstr(etcdwatch_mirror_error(mirror)->message, "no_such_database") != NULL);
	etcdwatch_mirror_free(mirror);
}

TEST(outage, leaves_a_connection_that_has_gone_silent)
{
	etcdwatch_mirror *mirror = loaded_mirror("a=1");
	int backend;

	POLL_UNTIL(mirror, mirror,
			   *sql("SELECT true FROM pg_stat_activity WHERE state = 'idle'"
					" AND query LIKE '%%etcdwatch.watch(%%'"));
	backend = library_backend();
	CHECK(kill(backend, SIGSTOP) == 0);
	while (retries.count == 0)
	{
		clock_now += 1000;
		CHECK_OK(etcdwatch_mirror_step(mirror));
	}
	CHECK(kill(backend, SIGCONT) == 0);
	CHECK_EQUAL(retries.last_cause, ETCDWATCH_UNAVAILABLE);
	change("a=2");
	CHECK_TEXT(catch_up(mirror), "a=2 ;");
	etcdwatch_mirror_free(mirror);
}

/* The first host takes the connection and never speaks.  Two seconds is libpq's least. */
TEST(outage, gets_past_a_silent_host)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int silent = socket(AF_UNIX, SOCK_STREAM, 0);
	const char *folder = getenv("PGHOST");
	etcdwatch_mirror *mirror;
	char conninfo[512];

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/.s.PGSQL.1", folder);
	CHECK(bind(silent, (struct sockaddr *) &address, sizeof(address)) == 0);
	CHECK(listen(silent, 8) == 0);
	snprintf(conninfo, sizeof(conninfo), "host=%s,%s port=1,%s connect_timeout=2", folder,
			 folder, getenv("PGPORT"));
	options.conninfo = conninfo;
	mirror = start_mirror(recorder_config());
	change("a=1");
	CHECK_TEXT(catch_up(mirror), "[ a=1 ]");
	CHECK(await_fd(silent, 0));
	etcdwatch_mirror_free(mirror);
	close(silent);
	unlink(address.sun_path);
}

#define ROWS 500

static int
copy_row(void *arg, const etcdwatch_entry *entry)
{
	char **copy = arg;
	int id = atoi(entry->key + strlen("/t/"));

	CHECK(id >= 0 && id < ROWS);
	free(copy[id]);
	copy[id] = entry->value ? strdup(entry->value) : NULL;
	return 0;
}

TEST(outage, ends_equal_to_the_table_after_compaction_and_a_crash)
{
	char *copy[ROWS] = {0};
	etcdwatch_mirror *mirror;

	options.page_rows = 64;
	mirror = start_mirror((etcdwatch_mirror_config){
		.keys.prefix = "/t/", .on_put = copy_row, .on_delete = copy_row, .arg = copy});
	sql("CREATE TABLE item (id int PRIMARY KEY, n int); SELECT track('item', '/t/');"
		"INSERT INTO item SELECT i, 0 FROM generate_series(0, 399) i");
	catch_up(mirror);

	sql("UPDATE item SET n = 1 WHERE id %% 2 = 0");
	sql("DELETE FROM item WHERE id %% 3 = 0");
	sql("INSERT INTO item SELECT i, 2 FROM generate_series(400, 499) i");
	compact_all();
	ask("crash and restart");
	use_server("");
	sql("DELETE FROM item WHERE id %% 7 = 0");
	catch_up(mirror);

	CHECK_EQUAL(retries.last_cause, ETCDWATCH_COMPACTED);
	for (int id = 0; id < ROWS; id++)
	{
		CHECK_TEXT(copy[id] ? copy[id] : "",
				   sql("SELECT to_jsonb(item) FROM item WHERE id = %d", id));
		free(copy[id]);
	}
	etcdwatch_mirror_free(mirror);
	sql("DROP TABLE item");
}

TEST(outage, resumes_after_a_restart_without_a_reload)
{
	etcdwatch_mirror *mirror = loaded_mirror("a=1");

	change("b=1");
	ask("restart");
	use_server("");
	change("c=1");
	CHECK_TEXT(catch_up(mirror), "b=1 ; c=1 ;");
	etcdwatch_mirror_free(mirror);
}

TEST(standby, is_followed_by_long_poll)
{
	etcdwatch_mirror *mirror;

	change("a=1");
	options.conninfo = ask("name the standby");
	mirror = start_mirror(recorder_config());
	CHECK_TEXT(catch_up(mirror), "[ a=1 ]");
	change("a=2");
	CHECK_TEXT(catch_up(mirror), "a=2 ;");
	CHECK_EQUAL(retries.count, 0);
	etcdwatch_mirror_free(mirror);
}

/* One mirror has seen only what the standby has, and the other a write that is lost. */
TEST(failover, resumes_or_reloads_on_the_promoted_standby)
{
	etcdwatch_mirror *behind;
	etcdwatch_mirror *ahead;

	options.conninfo = ask("name both");
	behind = start_mirror(recorder_config());
	ahead = loaded_mirror("a=1");
	CHECK_TEXT(catch_up(behind), "[ a=1 ]");
	ask("stop the standby");
	terminate_library_backends();
	change("lost=1");
	CHECK_TEXT(catch_up(ahead), "lost=1 ;");

	use_server(ask("fail over"));
	change("b=1");
	CHECK_TEXT(catch_up(behind), "b=1 ;");
	CHECK_TEXT(catch_up(ahead), "[ a=1 b=1 -lost ]");
	etcdwatch_mirror_free(behind);
	etcdwatch_mirror_free(ahead);
}
