/*
 * bytes_cases.c
 *	  Any bytes and several spans, in a client, a mirror and a cache.
 */
#include <ctype.h>
#include <stdio.h>

#include "recorder.h"

#define BYTES(literal) ((etcdwatch_bytes){literal, sizeof(literal) - 1})

static const char *
shown(etcdwatch_bytes bytes, char *text)
{
	char *end = text;

	*end = '\0';
	for (size_t i = 0; bytes.data != NULL && i < bytes.length; i++)
	{
		unsigned char byte = bytes.data[i];

		end += sprintf(end, isprint(byte) ? "%c" : "<%02x>", byte);
	}
	return text;
}

static int
note_kv(void *arg, const etcdwatch_kv *kv)
{
	char key[100];
	char value[100];

	(void) arg;
	note("%s%s%s%s", kv->value.data ? "" : "-", shown(kv->key, key) + strlen("/t/"),
		 kv->value.data ? "=" : "", shown(kv->value, value));
	if (kv->prev_value.data != NULL)
		note("(%s,%" PRId64 ")", shown(kv->prev_value, value), kv->prev_version);
	return 0;
}

static etcdwatch_client *
client_with_binary_keys(void)
{
	etcdwatch_client *client = etcdwatch_client_new(&options);
	const etcdwatch_kv kvs[] = {
		{.key = BYTES("/t/a"), .value = BYTES("")},
		{.key = BYTES("/t/a\0"), .value = BYTES("\0\1")},
		{.key = BYTES("/t/a\0\0"), .value = BYTES("x")},
		{.key = BYTES("/t/\xff"), .value = BYTES("\xfe")},
	};

	CHECK_OK(etcdwatch_put_many_bytes(client, kvs, 4));
	CHECK_OK(etcdwatch_put_bytes(client, BYTES("/t/\xff\xff"), BYTES("y"), 0));
	return client;
}

static const char *
read_spans(etcdwatch_client *client, const etcdwatch_span *spans, size_t count)
{
	etcdwatch_query_bytes query = {.spans = spans, .span_count = count};

	CHECK_OK(etcdwatch_range_bytes(client, &query, note_kv, NULL, NULL));
	return take_notes();
}

TEST(bytes, pass_through_pages_of_one_key)
{
	etcdwatch_span all = etcdwatch_prefix("/t/");
	etcdwatch_span high = etcdwatch_prefix("/t/\xff");
	etcdwatch_span one = {.key = BYTES("/t/a\0")};
	etcdwatch_span range = {ETCDWATCH_SPAN_RANGE, BYTES("/t/a"), BYTES("/t/a\0\0")};
	etcdwatch_client *client;
	int64_t deleted;

	options.page_rows = 1;
	client = client_with_binary_keys();
	CHECK_TEXT(read_spans(client, &all, 1),
			   "a= a<00>=<00><01> a<00><00>=x <ff>=<fe> <ff><ff>=y");
	CHECK_TEXT(read_spans(client, &high, 1), "<ff>=<fe> <ff><ff>=y");
	CHECK_TEXT(read_spans(client, &one, 1), "a<00>=<00><01>");

	CHECK_EQUAL(etcdwatch_range(client, &(etcdwatch_query){.keys.prefix = "/t/a"},
								note_entry, NULL),
				ETCDWATCH_REFUSED);
	CHECK_TEXT(etcdwatch_client_error(client)->sqlstate, "22021");
	take_notes();

	CHECK_EQUAL(etcdwatch_delete_bytes(
					client, &(etcdwatch_span){.kind = ETCDWATCH_SPAN_PREFIX}, NULL),
				ETCDWATCH_MISUSE);
	CHECK_OK(etcdwatch_delete_bytes(client, &range, &deleted));
	CHECK_EQUAL(deleted, 2);
	CHECK_OK(etcdwatch_delete_bytes(client, &high, NULL));
	CHECK_TEXT(read_spans(client, &all, 1), "a<00><00>=x");
	etcdwatch_client_free(client);
}

static etcdwatch_bytes
random_key(unsigned *seed, char *room)
{
	size_t length = sprintf(room, "/t/");

	for (int more = rand_r(seed) % 3; more > 0; more--)
		room[length++] = "\0a\xff"[rand_r(seed) % 3];
	return (etcdwatch_bytes){room, length};
}

static int
order(etcdwatch_bytes a, etcdwatch_bytes b)
{
	int difference = memcmp(a.data, b.data, a.length < b.length ? a.length : b.length);

	return difference != 0 ? difference : (int) a.length - (int) b.length;
}

static int
note_if_within(void *arg, const etcdwatch_kv *kv)
{
	const etcdwatch_query_bytes *query = arg;

	for (size_t i = 0; i < query->span_count; i++)
	{
		const etcdwatch_span *span = &query->spans[i];
		bool begins = kv->key.length >= span->key.length &&
					  memcmp(kv->key.data, span->key.data, span->key.length) == 0;

		if (span->kind == ETCDWATCH_SPAN_RANGE
				? order(kv->key, span->key) >= 0 && order(kv->key, span->end) < 0
				: begins && (span->kind == ETCDWATCH_SPAN_PREFIX ||
							 kv->key.length == span->key.length))
			return note_kv(NULL, kv);
	}
	return 0;
}

TEST(bytes, of_random_spans_are_their_union)
{
	etcdwatch_span all = etcdwatch_prefix("/t/");
	etcdwatch_client *client;
	unsigned seed = 1;
	char room[8][8];

	options.page_rows = 2;
	client = etcdwatch_client_new(&options);
	for (int i = 0; i < 30; i++)
		CHECK_OK(etcdwatch_put_bytes(client, random_key(&seed, room[0]), BYTES(""), 0));
	for (int round = 0; round < 60; round++)
	{
		etcdwatch_span spans[4] = {0};
		etcdwatch_query_bytes query = {.spans = spans, .span_count = 1 + round % 4};
		char *expected;
		int64_t count;

		for (size_t i = 0; i < query.span_count; i++)
		{
			spans[i].kind = rand_r(&seed) % ETCDWATCH_SPAN_FROM;
			spans[i].key = random_key(&seed, room[2 * i]);
			if (spans[i].kind == ETCDWATCH_SPAN_RANGE)
				spans[i].end = random_key(&seed, room[2 * i + 1]);
		}
		CHECK_OK(etcdwatch_range_bytes(
			client, &(etcdwatch_query_bytes){.spans = &all, .span_count = 1},
			note_if_within, &query, NULL));
		expected = strdup(take_notes());
		CHECK_TEXT(read_spans(client, spans, query.span_count), expected);
		CHECK_OK(etcdwatch_count_bytes(client, &query, &count));
		for (const char *sign = expected; (sign = strchr(sign, '=')) != NULL; sign++)
			count--;
		CHECK_EQUAL(count, 0);
		free(expected);
	}
	etcdwatch_client_free(client);
}

static int
note_and_change(void *arg, const etcdwatch_kv *kv)
{
	change("c=new");
	return note_kv(arg, kv);
}

TEST(bytes, of_several_spans_are_read_at_one_revision)
{
	const etcdwatch_span spans[] = {etcdwatch_key("/t/c"), etcdwatch_key("/t/b"),
									etcdwatch_key("/t/a")};
	etcdwatch_client *client = etcdwatch_client_new(&options);
	int64_t written = change("a=1 b=1 c=1");
	int64_t revision;

	CHECK_OK(etcdwatch_range_bytes(
		client, &(etcdwatch_query_bytes){.spans = spans, .span_count = 3},
		note_and_change, NULL, &revision));
	CHECK_TEXT(take_notes(), "a=1 b=1 c=1");
	CHECK_EQUAL(revision, written);
	etcdwatch_client_free(client);
}

TEST(bytes, are_mirrored_through_a_split_revision_and_a_reload)
{
	const etcdwatch_span spans[] = {etcdwatch_prefix("/t/\xff\xff"),
									etcdwatch_prefix("/t/a")};
	etcdwatch_mirror_extras extras = {.spans = spans, .span_count = 2, .on_kv = note_kv};
	etcdwatch_mirror *mirror;

	options.page_rows = 1;
	etcdwatch_client_free(client_with_binary_keys());
	mirror = start_mirror_with((etcdwatch_mirror_config){.with_prev = true}, extras);
	CHECK_TEXT(catch_up(mirror), "a= a<00>=<00><01> a<00><00>=x <ff><ff>=y");

	sql("SELECT put_bytes(key, '\\x00') FROM range_bytes('/t/')");
	CHECK_TEXT(catch_up(mirror),
			   "a=<00> (,1) a<00>=<00> (<00><01>,1) a<00><00>=<00> (x,1)"
			   " <ff><ff>=<00> (y,1)");
	terminate_library_backends();
	sql("SELECT delete_bytes('/t/a\\000')");
	compact_all();
	CHECK_TEXT(catch_up(mirror), "a=<00> a<00><00>=<00> <ff><ff>=<00> -a<00>");
	etcdwatch_mirror_free(mirror);
}

TEST(bytes, are_mirrored_from_the_compacted_revision)
{
	etcdwatch_span all = etcdwatch_prefix("/t/");
	etcdwatch_mirror_extras extras = {.spans = &all, .span_count = 1, .on_kv = note_kv};
	etcdwatch_mirror *mirror;

	options.page_rows = 1;
	change("z=old");
	extras.start_revision = change("a=1 b=1 c=1");
	compact_all();
	change("d=1");
	mirror = start_mirror_with((etcdwatch_mirror_config){.changes_only = true}, extras);
	CHECK_TEXT(catch_up(mirror), "a=1 b=1 c=1 d=1");
	etcdwatch_mirror_free(mirror);
}

static int
note_cached(void *arg, const etcdwatch_entry *entry)
{
	etcdwatch_kv kv = etcdwatch_cache_kv(entry);

	return note_kv(arg, &kv);
}

TEST(bytes, are_cached)
{
	etcdwatch_cache *cache =
		etcdwatch_cache_new_with(&options, &(etcdwatch_cache_config){.prefix = "/t/"},
								 &(etcdwatch_cache_extras){.bytes = true});
	const etcdwatch_entry *entry;

	etcdwatch_client_free(client_with_binary_keys());
	CHECK_OK(etcdwatch_cache_await(cache, server_revision()));
	CHECK((entry = etcdwatch_cache_get_bytes(cache, BYTES("/t/a\0"))) != NULL);
	note_cached(NULL, entry);
	etcdwatch_cache_release(entry);
	CHECK_OK(etcdwatch_cache_range(cache,
								   &(etcdwatch_keys){.prefix = "/t/a", .exact = true},
								   note_cached, NULL, NULL));
	CHECK_TEXT(take_notes(), "a<00>=<00><01> a=");

	sql("SELECT delete_bytes('/t/a\\000')");
	CHECK_OK(etcdwatch_cache_await(cache, server_revision()));
	CHECK_OK(etcdwatch_cache_range(cache, &(etcdwatch_keys){0}, note_cached, NULL, NULL));
	CHECK_TEXT(take_notes(), "a= a<00><00>=x <ff>=<fe> <ff><ff>=y");
	etcdwatch_cache_free(cache);
}

TEST(bytes, are_not_needed_for_several_prefixes)
{
	const etcdwatch_span spans[] = {etcdwatch_prefix("/t/c"), etcdwatch_prefix("/t/a")};
	etcdwatch_mirror_config config = recorder_config();
	etcdwatch_mirror *mirror;

	sql("CREATE ROLE narrow LOGIN; SELECT grant_prefix('narrow', '/t/a', 'read'),"
		" grant_prefix('narrow', '/t/c', 'read')");
	options.user = "narrow";
	options.page_rows = 1;
	config.keys.prefix = NULL;
	mirror = start_mirror_with(
		config, (etcdwatch_mirror_extras){.spans = spans, .span_count = 2});
	change("a=1 b=1 c=1");
	CHECK_TEXT(catch_up(mirror), "[ a=1 c=1 ]");
	change("c=2 b=2");
	change("a");
	CHECK_TEXT(catch_up(mirror), "c=2 ; -a ;");
	etcdwatch_mirror_free(mirror);
	sql("SELECT revoke_prefix('narrow', '/t/a'), revoke_prefix('narrow', '/t/c')");
}
