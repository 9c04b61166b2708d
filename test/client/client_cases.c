/*
 * client_cases.c
 *	  A client's blocking calls.  The command's tests cover the simple ones.
 */
#include <sys/param.h>

#include "harness.h"

static const etcdwatch_query everything = {.keys.prefix = "/t/"};
static etcdwatch_client *client;

static int
note_and_change(void *arg, const etcdwatch_entry *entry)
{
	change("d=new c e=new");
	CHECK_EQUAL(etcdwatch_revision(client, NULL), ETCDWATCH_MISUSE);
	return note_entry(arg, entry);
}

TEST(client, reads_a_range_at_one_revision)
{
	options.page_rows = 1;
	client = etcdwatch_client_new(&options);
	change("a=1 b=1 c=1 d=1");
	CHECK_OK(etcdwatch_range(client, &everything, note_and_change, NULL));
	CHECK_TEXT(take_notes(), "a=1 b=1 c=1 d=1");
	etcdwatch_client_free(client);
}

static int
note_and_fail(void *arg, const etcdwatch_entry *entry)
{
	note_entry(arg, entry);
	return 17;
}

TEST(client, ends_a_range_at_a_failed_callback_or_its_limit)
{
	etcdwatch_query three = {.keys.prefix = "/t/", .limit = 3};

	options.page_rows = 2;
	client = etcdwatch_client_new(&options);
	change("a=1 b=1 c=1 d=1");
	CHECK_EQUAL(etcdwatch_range(client, &everything, note_and_fail, NULL),
				ETCDWATCH_CALLBACK_FAILED);
	CHECK_EQUAL(etcdwatch_client_error(client)->callback_code, 17);
	CHECK_TEXT(take_notes(), "a=1");
	CHECK_OK(etcdwatch_range(client, &three, note_entry, NULL));
	CHECK_TEXT(take_notes(), "a=1 b=1 c=1");
	etcdwatch_client_free(client);
}

static int
measure(void *arg, const etcdwatch_entry *entry)
{
	size_t *most_bytes = arg;

	CHECK_EQUAL(strlen(entry->value), 10000);
	*most_bytes = MAX(*most_bytes, __sanitizer_get_current_allocated_bytes());
	return 0;
}

TEST(client, reads_a_range_in_constant_memory)
{
	size_t bytes_before = __sanitizer_get_current_allocated_bytes();
	size_t most_bytes = 0;

	client = etcdwatch_client_new(&options);
	sql("SELECT put('/t/' || i, repeat('x', 10000)) FROM generate_series(1, 2000) i");
	CHECK_OK(etcdwatch_range(client, &everything, measure, &most_bytes));
	CHECK(most_bytes > bytes_before && most_bytes - bytes_before < (size_t) 4 << 20);
	etcdwatch_client_free(client);
}

TEST(client, passes_text_through_unchanged)
{
	const char *const keys[] = {"/t/{\"a\",", "/t/';--", "/t/\\", NULL};
	const char *const values[] = {"NULL", "", "\u00e9$1", NULL};

	client = etcdwatch_client_new(&options);
	CHECK_OK(etcdwatch_put_many(client, keys, values));
	CHECK_OK(etcdwatch_range(client, &everything, note_entry, NULL));
	CHECK_TEXT(take_notes(), "';--= \\=\u00e9$1 {\"a\",=NULL");

	CHECK_EQUAL(etcdwatch_put_many(client, keys, values + 1), ETCDWATCH_REFUSED);
	CHECK_EQUAL(etcdwatch_delete(client, &(etcdwatch_keys){0}, NULL), ETCDWATCH_REFUSED);
	CHECK_TEXT(etcdwatch_client_error(client)->sqlstate, "22004");
	etcdwatch_client_free(client);
}

TEST(client, never_commits_part_of_a_transaction)
{
	client = etcdwatch_client_new(&options);
	CHECK_EQUAL(etcdwatch_commit(client), ETCDWATCH_MISUSE);

	CHECK_OK(etcdwatch_begin(client));
	CHECK_OK(etcdwatch_put(client, "/t/a", "1", 0));
	terminate_library_backends();
	CHECK_EQUAL(etcdwatch_put(client, "/t/b", "1", 0), ETCDWATCH_UNAVAILABLE);
	CHECK_EQUAL(etcdwatch_put(client, "/t/c", "1", 0), ETCDWATCH_UNAVAILABLE);
	CHECK_EQUAL(etcdwatch_commit(client), ETCDWATCH_UNAVAILABLE);

	CHECK_OK(etcdwatch_begin(client));
	CHECK_OK(etcdwatch_put(client, "/t/d", "1", 0));
	CHECK_EQUAL(etcdwatch_put(client, "", "1", 0), ETCDWATCH_REFUSED);
	CHECK_EQUAL(etcdwatch_commit(client), ETCDWATCH_REFUSED);

	CHECK_OK(etcdwatch_begin(client));
	CHECK_OK(etcdwatch_put(client, "/t/e", "1", 0));
	etcdwatch_rollback(client);

	CHECK_OK(etcdwatch_put(client, "/t/f", "1", 0));
	CHECK_OK(etcdwatch_range(client, &everything, note_entry, NULL));
	CHECK_TEXT(take_notes(), "f=1");
	etcdwatch_client_free(client);
}

/* The function's row has been sent by the time that its transaction commits. */
TEST(client, reports_a_failure_at_commit)
{
	client = etcdwatch_client_new(&options);
	CHECK_OK(etcdwatch_revision(client, NULL));
	sql("SELECT inject.attach('commit-resolved', 'error', %d)", library_backend());
	CHECK_EQUAL(etcdwatch_put(client, "/t/a", "1", 0), ETCDWATCH_REFUSED);
	sql("SELECT inject.detach('commit-resolved')");
	etcdwatch_client_free(client);
}
