/*
 * keeper_cases.c
 *	  A keeper.  Leases last a minute, on the server's clock and on the test's.
 */
#include <libpq-fe.h>
#include <signal.h>

#include "recorder.h"

#define TTL_MS 60000
#define RENEW_AFTER_MS 20000
#define LOST_AFTER_MS 54000

static etcdwatch_keeper *keeper;
static atomic_int renewals;
static atomic_int losses;
static int64_t last_lost;

static void
count(void *arg, const etcdwatch_lease *lease, bool lost)
{
	(void) arg;
	if (lost)
		last_lost = lease->id;
	atomic_fetch_add(lost ? &losses : &renewals, 1);
}

static int64_t
keep_new_lease(etcdwatch_lease_fn on_lease, void *arg)
{
	etcdwatch_lease lease = {atoll(sql("SELECT lease_grant('60')")), TTL_MS, clock_now};

	if (keeper == NULL)
		keeper = etcdwatch_keeper_new(&options);
	CHECK_OK(etcdwatch_keeper_add(keeper, &lease, on_lease, arg));
	return lease.id;
}

static void
pass_time(int milliseconds)
{
	sql("SELECT inject.advance_clock('%d ms')", milliseconds);
	clock_now += milliseconds;
	CHECK_OK(etcdwatch_keeper_step(keeper));
}

static void
renew_once(void)
{
	int before = renewals;

	pass_time(RENEW_AFTER_MS);
	STEP_UNTIL(keeper, keeper, renewals > before);
}

TEST(keeper, renews_any_number_of_leases_in_one_round_trip)
{
	for (int i = 0; i < 1000; i++)
		keep_new_lease(count, NULL);

	/* A step takes one reply at most. */
	for (int round = 1; round <= 4; round++)
	{
		renew_once();
		CHECK_EQUAL(renewals, 1000 * round);
	}
	CHECK_EQUAL(losses, 0);
	CHECK_TEXT(sql("SELECT count(*) FROM leases WHERE remaining > '0'"), "1000");
	etcdwatch_keeper_free(keeper);
}

/* The ids fill the socket's buffer, so the statement has to go out in pieces. */
TEST(keeper, sends_a_round_that_is_larger_than_the_socket_buffer)
{
	keep_new_lease(count, NULL);
	for (int64_t id = 1; id <= 50000; id++)
		CHECK_OK(etcdwatch_keeper_add(
			keeper, &(etcdwatch_lease){INT64_MAX - id, TTL_MS, clock_now}, count, NULL));
	renew_once();
	CHECK_EQUAL(renewals, 1);
	CHECK_EQUAL(losses, 50000);
	etcdwatch_keeper_free(keeper);
}

TEST(keeper, reports_a_revoked_lease_once_and_keeps_the_others)
{
	int64_t revoked = keep_new_lease(count, NULL);
	int64_t kept = keep_new_lease(count, NULL);

	CHECK_EQUAL(etcdwatch_keeper_add(keeper, &(etcdwatch_lease){kept, TTL_MS, clock_now},
									 count, NULL),
				ETCDWATCH_MISUSE);
	sql("SELECT lease_revoke(%" PRId64 ")", revoked);
	renew_once();
	renew_once();
	CHECK_EQUAL(losses, 1);
	CHECK_EQUAL(last_lost, revoked);
	CHECK_EQUAL(renewals, 2);
	etcdwatch_keeper_free(keeper);
}

/* New connections get no answer either. */
static void
signal_server(int backend, int signal_number)
{
	static int postmaster;

	if (postmaster == 0)
		postmaster =
			atoi(sql("SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)"));
	CHECK(postmaster > 1 && kill(postmaster, signal_number) == 0);
	CHECK(backend > 1 && kill(backend, signal_number) == 0);
}

TEST(keeper, reports_a_loss_before_the_server_could_when_all_is_silent)
{
	int64_t sent_at;
	int backend;

	keep_new_lease(count, NULL);
	renew_once();
	backend = library_backend();

	/* The deadline counts from when a renewal was sent, not from its late answer. */
	pass_time(RENEW_AFTER_MS);
	sent_at = clock_now;
	await_fd(etcdwatch_keeper_fd(keeper), -1);
	clock_now += 5000;
	STEP_UNTIL(keeper, keeper, renewals == 2);

	signal_server(backend, SIGSTOP);
	retries.pin_clock = true;
	for (; losses == 0 && clock_now < sent_at + TTL_MS; clock_now += 1000)
		CHECK_OK(etcdwatch_keeper_step(keeper));
	signal_server(backend, SIGCONT);
	CHECK_EQUAL(clock_now - 1000, sent_at + LOST_AFTER_MS);
	CHECK(retries.count > 0);
	CHECK_TEXT(sql("SELECT count(*) FROM leases"), "1");
	etcdwatch_keeper_free(keeper);
}

TEST(keeper, wakes_by_itself_to_report_a_loss)
{
	etcdwatch_client *client;
	etcdwatch_lease lease;
	int backend;

	options.clock_ms = NULL;
	client = etcdwatch_client_new(&options);
	CHECK_OK(etcdwatch_lease_grant(client, 200, &lease));
	keeper = etcdwatch_keeper_new(&options);
	CHECK_OK(etcdwatch_keeper_add(keeper, &lease, count, NULL));
	backend = library_backend();
	signal_server(backend, SIGSTOP);
	STEP_UNTIL(keeper, keeper, losses == 1);
	signal_server(backend, SIGCONT);
	CHECK_EQUAL(renewals, 0);
	etcdwatch_keeper_free(keeper);
	etcdwatch_client_free(client);
}

TEST(keeper, does_not_revive_a_lease_on_a_late_answer)
{
	keep_new_lease(count, NULL);
	renew_once();
	pass_time(RENEW_AFTER_MS);
	await_fd(etcdwatch_keeper_fd(keeper), -1);
	clock_now += LOST_AFTER_MS - RENEW_AFTER_MS;
	CHECK_OK(etcdwatch_keeper_step(keeper));
	CHECK_EQUAL(losses, 1);
	CHECK_EQUAL(renewals, 1);
	etcdwatch_keeper_free(keeper);
}

TEST(keeper, renews_while_a_write_is_stalled_in_its_commit)
{
	PGconn *writer = PQconnectdb("");

	keep_new_lease(count, NULL);
	sql("SELECT inject.attach('commit-numbered', 'wait', %d)", PQbackendPID(writer));
	CHECK(PQsendQuery(writer, "SELECT etcdwatch.put('/t/slow', '')"));
	await_sql("count(*) = 1 FROM inject.waiting('commit-numbered')");
	for (int round = 0; round < 4; round++)
		renew_once();
	CHECK_EQUAL(losses, 0);
	sql("SELECT inject.detach('commit-numbered')");
	PQclear(PQexec(writer, ""));
	PQfinish(writer);
	etcdwatch_keeper_free(keeper);
}

TEST(keeper, keeps_a_lease_through_a_crash)
{
	keep_new_lease(count, NULL);
	renew_once();
	ask("crash and restart");
	use_server("");
	for (int round = 0; round < 4; round++)
		renew_once();
	CHECK_EQUAL(losses, 0);
	CHECK(retries.count > 0);
	etcdwatch_keeper_free(keeper);
}

static void
remove_both(void *arg, const etcdwatch_lease *lease, bool lost)
{
	const int64_t *ids = arg;

	count(NULL, lease, lost);
	etcdwatch_keeper_remove(keeper, ids[0]);
	etcdwatch_keeper_remove(keeper, ids[1]);
}

TEST(keeper, lets_a_callback_remove_leases)
{
	int64_t ids[2];

	ids[0] = keep_new_lease(remove_both, ids);
	ids[1] = keep_new_lease(remove_both, ids);
	renew_once();
	pass_time(TTL_MS);
	CHECK_EQUAL(renewals, 1);
	CHECK_EQUAL(losses, 0);
	etcdwatch_keeper_free(keeper);
}

TEST(keeper, runs_in_a_thread_of_its_own)
{
	keeper = etcdwatch_keeper_new(&options);
	CHECK_OK(etcdwatch_keeper_start(keeper));
	CHECK_EQUAL(etcdwatch_keeper_run(keeper), ETCDWATCH_MISUSE);
	keep_new_lease(count, NULL);
	clock_now += RENEW_AFTER_MS;
	keep_new_lease(NULL, NULL); /* which wakes the thread */
	while (renewals == 0)
		await_fd(-1, 2);
	CHECK_EQUAL(losses, 0);
	etcdwatch_keeper_free(keeper);
}

TEST(standby, is_passed_over_by_a_keeper)
{
	options.conninfo = ask("name both, the standby first");
	keep_new_lease(count, NULL);
	renew_once();
	CHECK_EQUAL(retries.count, 0);
	etcdwatch_keeper_free(keeper);
}

/* The pool has two connections. */
TEST(pooler, does_not_hold_up_a_keeper_when_long_polls_fill_it)
{
	etcdwatch_mirror_config config = {.keys.prefix = "/t/", .changes_only = true};
	etcdwatch_mirror *mirrors[20];

	keep_new_lease(count, NULL);
	options.conninfo = ask("name the pooler");
	options.long_poll = true;
	config.after_revision = server_revision();
	for (int i = 0; i < 20; i++)
		mirrors[i] = start_mirror(config);
	do
		for (int i = 0; i < 20; i++)
			CHECK_OK(etcdwatch_mirror_step(mirrors[i]));
	while (atoi(sql("SELECT count(*) FROM watchers")) < 2);

	renew_once();
	CHECK_EQUAL(losses, 0);
	change("a=1"); /* so that the polls end, and leave the pool to the next case */
	for (int i = 0; i < 20; i++)
		etcdwatch_mirror_free(mirrors[i]);
	etcdwatch_keeper_free(keeper);
}
