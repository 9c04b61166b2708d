/*
 * lock_cases.c
 *	  Locks and elections.  Leases last a minute, on the server's clock and on the test's.
 */
#include "recorder.h"

#define NAME "/t/lock"
#define TTL_MS 60000
#define CHECK_AFTER_MS 20000
#define LOST_AFTER_MS 54000

#define QUEUED                                                                           \
	"FROM pg_stat_activity WHERE query LIKE 'CALL%%' AND state = 'active'"               \
	" AND wait_event_type = 'Extension'"

static etcdwatch_keeper *keeper;

static etcdwatch_lock *
new_lock(const char *value, int64_t wait_ms)
{
	etcdwatch_lock *lock;

	if (keeper == NULL)
		keeper = etcdwatch_keeper_new(&options);
	lock = etcdwatch_lock_new(keeper,
							  &(etcdwatch_lock_config){NAME, value, TTL_MS, wait_ms});
	CHECK(lock != NULL);
	return lock;
}

static void
await_token(etcdwatch_lock *lock)
{
	STEP_UNTIL(lock, lock, etcdwatch_lock_token(lock) != 0);
}

static etcdwatch_lock *
held_lock(const char *value)
{
	etcdwatch_lock *lock = new_lock(value, 0);

	await_token(lock);
	return lock;
}

static int
queue_length(void)
{
	return atoi(sql("SELECT count(*) " QUEUED));
}

static etcdwatch_lock *
queued_lock(const char *value)
{
	etcdwatch_lock *lock = new_lock(value, 0);
	int length = queue_length();

	POLL_UNTIL(lock, lock, queue_length() > length);
	return lock;
}

static const char *
holder(void)
{
	return sql("SELECT value FROM holder('" NAME "')");
}

static void
finish(etcdwatch_lock *one, etcdwatch_lock *other)
{
	etcdwatch_lock_free(one);
	etcdwatch_lock_free(other);
	etcdwatch_keeper_free(keeper);
}

TEST(lock, gives_a_token_that_fences_and_releases_everything)
{
	etcdwatch_lock *lock = new_lock("me", 0);

	CHECK_OK(etcdwatch_lock_acquire(lock));
	CHECK_TEXT(holder(), "me");
	CHECK_TEXT(sql("SELECT fence('" NAME "', %" PRId64 ")", etcdwatch_lock_token(lock)),
			   "t");
	CHECK_EQUAL(etcdwatch_lock_lease(lock), atoll(sql("SELECT id FROM leases")));
	CHECK_OK(etcdwatch_lock_release(lock));
	CHECK_EQUAL(etcdwatch_lock_token(lock), 0);
	CHECK_TEXT(holder(), "");
	CHECK_TEXT(sql("SELECT count(*) FROM leases"), "0");
	CHECK_OK(etcdwatch_lock_release(lock));
	finish(lock, NULL);
}

TEST(lock, passes_on_in_order_past_a_waiter_that_left)
{
	etcdwatch_lock *first = held_lock("first");
	etcdwatch_lock *quitter = queued_lock("quitter");
	etcdwatch_lock *last = queued_lock("last");
	int64_t token = etcdwatch_lock_token(first);

	CHECK_OK(etcdwatch_lock_release(quitter));
	CHECK_OK(etcdwatch_lock_release(first));
	await_token(last);
	CHECK(etcdwatch_lock_token(last) > token);
	CHECK_TEXT(holder(), "last");
	CHECK_TEXT(sql("SELECT count(*) FROM leases"), "1");
	etcdwatch_lock_free(quitter);
	finish(first, last);
}

TEST(lock, gives_up_at_its_timeout_and_leaves_no_lease)
{
	etcdwatch_lock *first = held_lock("first");
	const int64_t waits[] = {ETCDWATCH_NO_WAIT, 20};

	for (int i = 0; i < 2; i++)
	{
		etcdwatch_lock *late = new_lock("late", waits[i]);

		CHECK_EQUAL(etcdwatch_lock_acquire(late), ETCDWATCH_LOCK_BUSY);
		CHECK_EQUAL(etcdwatch_lock_error(late)->status, ETCDWATCH_LOCK_BUSY);
		CHECK_TEXT(sql("SELECT count(*) FROM leases"), "1");
		etcdwatch_lock_free(late);
	}
	finish(first, NULL);
}

TEST(lock, is_lost_on_time_even_if_nobody_drives_the_keeper)
{
	etcdwatch_lock *lock = held_lock("me");

	clock_now += LOST_AFTER_MS - 1;
	CHECK(etcdwatch_lock_token(lock) != 0);
	clock_now += 1;
	CHECK_EQUAL(etcdwatch_lock_token(lock), 0);
	CHECK_EQUAL(etcdwatch_lock_step(lock), ETCDWATCH_LOCK_LOST);
	CHECK_TEXT(holder(), "me");
	finish(lock, NULL);
}

TEST(lock, is_lost_when_the_keeper_finds_its_lease_revoked)
{
	etcdwatch_lock *lock = held_lock("me");

	sql("SELECT lease_revoke(%" PRId64 ")", etcdwatch_lock_lease(lock));
	clock_now += CHECK_AFTER_MS;
	STEP_UNTIL(keeper, keeper, etcdwatch_lock_token(lock) == 0);
	CHECK(await_fd(etcdwatch_lock_fd(lock), 0));
	CHECK_EQUAL(etcdwatch_lock_run(lock), ETCDWATCH_LOCK_LOST);
	finish(lock, NULL);
}

TEST(lock, is_lost_when_it_is_taken_away_and_the_lease_lives)
{
	etcdwatch_lock *lock = held_lock("me");

	sql("SELECT unlock('" NAME "', %" PRId64 ")", etcdwatch_lock_lease(lock));
	clock_now += CHECK_AFTER_MS;
	CHECK_OK(etcdwatch_lock_step(lock));
	STEP_TO_FAILURE(lock, lock, ETCDWATCH_LOCK_LOST);
	CHECK_EQUAL(etcdwatch_lock_token(lock), 0);
	finish(lock, NULL);
}

TEST(lock, queues_anew_when_its_lease_ends_in_the_queue)
{
	etcdwatch_lock *first = held_lock("first");
	etcdwatch_lock *unlucky = queued_lock("unlucky");
	etcdwatch_lock *last = queued_lock("last");

	sql("SELECT lease_revoke(%" PRId64 ")", etcdwatch_lock_lease(unlucky));
	CHECK_OK(etcdwatch_lock_release(first));
	await_token(last);
	STEP_UNTIL(lock, unlucky, retries.count == 1);
	CHECK_EQUAL(retries.last_cause, ETCDWATCH_LEASE_LOST);
	CHECK_EQUAL(etcdwatch_lock_token(unlucky), 0);
	CHECK_OK(etcdwatch_lock_release(last));
	await_token(unlucky);
	CHECK_TEXT(holder(), "unlucky");
	etcdwatch_lock_free(last);
	finish(first, unlucky);
}

TEST(lock, outlasts_lost_connections)
{
	etcdwatch_lock *first = held_lock("first");
	etcdwatch_lock *second = queued_lock("second");
	int64_t lease = etcdwatch_lock_lease(second);

	terminate_library_backends();
	POLL_UNTIL(lock, second, queue_length() == 1);
	CHECK(etcdwatch_lock_token(first) != 0);
	CHECK_OK(etcdwatch_lock_release(first));
	await_token(second);
	CHECK_EQUAL(etcdwatch_lock_lease(second), lease);
	finish(first, second);
}

TEST(lock, a_stop_ends_one_run_of_a_lock_or_a_keeper)
{
	etcdwatch_lock *lock = held_lock("me");

	etcdwatch_keeper_stop(keeper);
	CHECK_EQUAL(etcdwatch_keeper_run(keeper), ETCDWATCH_STOPPED);
	CHECK_OK(etcdwatch_keeper_step(keeper));
	etcdwatch_lock_stop(lock);
	CHECK_EQUAL(etcdwatch_lock_run(lock), ETCDWATCH_STOPPED);
	CHECK_OK(etcdwatch_lock_step(lock));
	CHECK(etcdwatch_lock_token(lock) != 0);
	finish(lock, NULL);
}

static void
note_elected(void *arg, int64_t token)
{
	CHECK_EQUAL(token, atoll(sql("SELECT token FROM holder('" NAME "')")));
	note("%s-elected", (const char *) arg);
}

static void
note_deposed(void *arg)
{
	note("%s-deposed", (const char *) arg);
}

static void
note_leader(void *arg, const char *proposal)
{
	note("%s-sees-%s", (const char *) arg, proposal ? proposal : "nobody");
}

static etcdwatch_election *
candidate(char *name, void (*on_leader)(void *, const char *))
{
	etcdwatch_election_config config = {
		NAME, name, TTL_MS, note_elected, note_deposed, on_leader, name,
	};

	if (keeper == NULL)
		keeper = etcdwatch_keeper_new(&options);
	return etcdwatch_election_new(keeper, &config);
}

TEST(lock, election_passes_to_the_next_candidate_and_back)
{
	etcdwatch_election *a = candidate("a", NULL);
	etcdwatch_election *b = candidate("b", note_leader);

	STEP_UNTIL(election, a, noted("a-elected"));
	POLL_UNTIL(election, b, noted("b-sees-a") && queue_length() == 1);
	CHECK_TEXT(take_notes(), "a-elected b-sees-a");

	sql("SELECT lease_revoke(lease) FROM holder('" NAME "')");
	STEP_UNTIL(election, b, noted("b-elected") && noted("b-sees-b"));
	take_notes();
	clock_now += CHECK_AFTER_MS;
	CHECK_OK(etcdwatch_election_step(a));
	STEP_UNTIL(election, a, noted("a-deposed"));
	clock_now += 5000; /* past the back-off */
	POLL_UNTIL(election, a, queue_length() == 1);

	CHECK_OK(etcdwatch_election_resign(b));
	STEP_UNTIL(election, a, noted("a-elected"));
	CHECK_TEXT(take_notes(), "a-deposed b-deposed a-elected");
	etcdwatch_election_stop(a);
	CHECK_EQUAL(etcdwatch_election_run(a), ETCDWATCH_STOPPED);
	etcdwatch_election_free(a);
	etcdwatch_election_free(b);
	etcdwatch_keeper_free(keeper);
}

TEST(lock, election_reports_why_it_cannot_stand)
{
	etcdwatch_election *election = candidate("a", NULL);

	change("lock=plain");
	STEP_TO_FAILURE(election, election, ETCDWATCH_REFUSED);
	CHECK_TEXT(etcdwatch_election_error(election)->sqlstate, "55000");
	etcdwatch_election_free(election);
	etcdwatch_keeper_free(keeper);
}

/* The pooler resets the session after every transaction. */
TEST(pooler, carries_a_mirror_a_keeper_and_a_lock)
{
	etcdwatch_mirror *mirror;
	etcdwatch_lock *lock;

	options.conninfo = ask("name the pooler");
	options.long_poll = true;
	options.page_rows = 1;
	mirror = start_mirror(recorder_config());
	change("a=1 b=1");
	CHECK_TEXT(catch_up(mirror), "[ a=1 b=1 ]");
	lock = held_lock("me");
	CHECK_TEXT(catch_up(mirror), "lock=me ;");

	sql("SELECT inject.advance_clock('30 s')");
	clock_now += CHECK_AFTER_MS;
	POLL_UNTIL(keeper, keeper, *sql("SELECT true FROM leases WHERE remaining > '30 s'"));
	CHECK_OK(etcdwatch_lock_release(lock));
	CHECK_TEXT(holder(), "");
	CHECK_EQUAL(retries.count, 0);
	etcdwatch_mirror_free(mirror);
	change("a=2");
	finish(lock, NULL);
}
