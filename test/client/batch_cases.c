/*
 * batch_cases.c
 *	  Requests as etcd has them, alone and in batches.
 */
#include <libpq-fe.h>

#include "harness.h"

static etcdwatch_op
put(const char *key, const char *value)
{
	return (etcdwatch_op){.kind = ETCDWATCH_OP_PUT,
						  .span = etcdwatch_key(key),
						  .value = etcdwatch_text(value)};
}

static bool
equals(etcdwatch_bytes bytes, const char *text)
{
	return bytes.length == strlen(text) && memcmp(bytes.data, text, bytes.length) == 0;
}

TEST(batch, swaps_several_keys_and_gives_the_revision)
{
	etcdwatch_client *client = etcdwatch_client_new(&options);
	etcdwatch_compare unchanged = {.span = etcdwatch_prefix("/t/"),
								   .target = ETCDWATCH_TARGET_MOD_REVISION,
								   .number = change("a=1 b=1")};
	etcdwatch_op writes[] = {
		put("/t/a", "2"),
		{.kind = ETCDWATCH_OP_DELETE, .span = etcdwatch_key("/t/b"), .with_prev = true}};
	etcdwatch_op look = {.span = etcdwatch_prefix("/t/")};
	etcdwatch_op inner = {
		.kind = ETCDWATCH_OP_TXN, .on_success = &look, .success_count = 1};
	etcdwatch_op txn = {
		.kind = ETCDWATCH_OP_TXN,
		.compares = &unchanged,
		.compare_count = 1,
		.on_success = writes,
		.success_count = 2,
		.on_failure = &inner,
		.failure_count = 1,
	};
	const etcdwatch_result *result;

	CHECK_OK(etcdwatch_execute(client, &txn, &result));
	CHECK(result->succeeded && result->result_count == 2);
	CHECK_EQUAL(result->revision, server_revision());
	CHECK(result->results[1].count == 1 && equals(result->results[1].kvs->value, "1"));

	CHECK_OK(etcdwatch_execute(client, &txn, &result));
	CHECK(!result->succeeded && result->results->results->kv_count == 1);

	/* A request may point into the last results. */
	writes[0].value = result->results->results->kvs->key;
	CHECK_OK(etcdwatch_execute(client, writes, NULL));
	CHECK_TEXT(sql("SELECT value FROM get('/t/a')"), "/t/a");
	etcdwatch_client_free(client);
}

TEST(batch, gives_each_request_its_own_revision_or_error)
{
	enum
	{
		COUNT = 1500,
		FAILING = 1200
	};
	etcdwatch_client *client = etcdwatch_client_new(&options);
	etcdwatch_op *ops = calloc(COUNT, sizeof(etcdwatch_op));
	const etcdwatch_result *results;
	int64_t revision = 0;

	for (int i = 0; i < COUNT; i++)
		ops[i] = put("/t/hot", "v");
	ops[FAILING].lease = 12345;
	CHECK_OK(etcdwatch_batch(client, ops, COUNT, &results));
	CHECK_EQUAL(results[FAILING].error->status, ETCDWATCH_LEASE_LOST);
	for (int i = 0; i < COUNT; i++)
		if (i != FAILING)
		{
			CHECK(results[i].error == NULL && results[i].revision > revision);
			revision = results[i].revision;
		}
	CHECK_EQUAL(atoi(sql("SELECT version FROM get('/t/hot')")), COUNT - 1);

	CHECK_EQUAL(etcdwatch_execute(client, &ops[FAILING], NULL), ETCDWATCH_LEASE_LOST);
	CHECK_TEXT(etcdwatch_client_error(client)->sqlstate, "WL003");
	free(ops);
	etcdwatch_client_free(client);
}

static void *
run_once_waiting(void *statement)
{
	await_sql("count(*) = 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'");
	CHECK_TEXT(sql("SELECT value FROM get('/t/free')"), "1");
	sql("%s", (const char *) statement);
	return NULL;
}

static etcdwatch_status
meet_open_transaction(etcdwatch_client *client, const char *remedy,
					  const etcdwatch_result **results)
{
	etcdwatch_op ops[] = {put("/t/held", "1"), put("/t/free", "1")};
	PGconn *holder = PQconnectdb("application_name=holder");
	etcdwatch_status status;
	pthread_t thread;

	PQclear(PQexec(holder, "BEGIN; SELECT etcdwatch.put('/t/held', 'open')"));
	CHECK(pthread_create(&thread, NULL, run_once_waiting, (void *) remedy) == 0);
	status = etcdwatch_batch(client, ops, 2, results);
	pthread_join(thread, NULL);
	PQfinish(holder);
	return status;
}

#define TERMINATE "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE "

TEST(batch, sends_a_busy_request_again_alone)
{
	etcdwatch_client *client = etcdwatch_client_new(&options);
	const etcdwatch_result *results;

	CHECK_OK(
		meet_open_transaction(client, TERMINATE "application_name = 'holder'", &results));
	CHECK(results[0].error == NULL && results[0].revision > results[1].revision);
	etcdwatch_client_free(client);
}

TEST(batch, tells_which_requests_a_lost_connection_left_unanswered)
{
	etcdwatch_client *client = etcdwatch_client_new(&options);
	const etcdwatch_result *results;

	CHECK_EQUAL(
		meet_open_transaction(client, TERMINATE "wait_event_type = 'Lock'", &results),
		ETCDWATCH_UNAVAILABLE);
	CHECK_EQUAL(results[0].error->status, ETCDWATCH_UNAVAILABLE);
	CHECK(results[1].error == NULL && results[1].revision == server_revision());
	etcdwatch_client_free(client);
}

TEST(batch, is_in_doubt_after_a_cancel)
{
	etcdwatch_client *client = etcdwatch_client_new(&options);
	const etcdwatch_result *results;

	CHECK_EQUAL(
		meet_open_transaction(client,
							  "SELECT pg_cancel_backend(pid) FROM pg_stat_activity"
							  " WHERE wait_event_type = 'Lock'",
							  &results),
		ETCDWATCH_UNAVAILABLE);
	CHECK_TEXT(results[0].error->sqlstate, "57014");
	etcdwatch_client_free(client);
}

TEST(batch, sends_nothing_if_a_request_is_malformed)
{
	etcdwatch_client *client = etcdwatch_client_new(&options);
	etcdwatch_op endless = {
		.kind = ETCDWATCH_OP_TXN, .on_success = &endless, .success_count = 1};
	const etcdwatch_op malformed[] = {
		endless,
		put("/t/b", NULL),
		{.kind = ETCDWATCH_OP_DELETE, .span = etcdwatch_prefix(NULL)},
		{.kind = ETCDWATCH_OP_TXN,
		 .compares = &(etcdwatch_compare){.span = etcdwatch_key("/t/a")},
		 .compare_count = 1},
	};

	for (size_t i = 0; i < sizeof(malformed) / sizeof(malformed[0]); i++)
		CHECK_EQUAL(etcdwatch_batch(client,
									(etcdwatch_op[]){put("/t/a", "1"), malformed[i]}, 2,
									NULL),
					ETCDWATCH_MISUSE);
	CHECK_TEXT(sql("SELECT count(*) FROM range('/t/')"), "0");
	etcdwatch_client_free(client);
}

TEST(batch, does_not_call_a_write_refused_whose_reply_found_no_room)
{
	etcdwatch_op write = put("/t/a", "written");
	etcdwatch_op ops[] = {
		{.kind = ETCDWATCH_OP_TXN, .on_success = &write, .success_count = 1},
		{.span = etcdwatch_key("/t/large")}};
	etcdwatch_client *client;

	sql("SELECT put('/t/large', repeat('v', 200000))");
	options.conninfo = "options='-c work_mem=64kB -c temp_file_limit=0'";
	client = etcdwatch_client_new(&options);
	CHECK_EQUAL(etcdwatch_batch(client, ops, 2, NULL), ETCDWATCH_UNAVAILABLE);
	CHECK_TEXT(sql("SELECT value FROM get('/t/a')"), "written");
	CHECK_EQUAL(etcdwatch_batch(client, &ops[1], 1, NULL), ETCDWATCH_REFUSED);
	etcdwatch_client_free(client);
}
