/*
 * keys.c
 *	  A client's calls that read and write keys.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "client.h"
#include "error.h"

etcdwatch_status
etcdwatch_revision(etcdwatch_client *client, int64_t *revision)
{
	Statement statement = {0};

	ew_statement_revision(&statement);
	return ew_client_call(client, &statement, revision);
}

static etcdwatch_status
request_page(etcdwatch_client *client, const etcdwatch_query *query,
			 const char *after_key)
{
	Statement statement = {0};

	ew_statement_page(&statement, query, after_key,
					  MIN(query->limit, client->options.page_rows));
	return ew_client_send(client, &statement);
}

static int
visit_page(etcdwatch_client *client, const PGresult *page, etcdwatch_entry_fn on_entry,
		   void *arg)
{
	int code = 0;

	client->in_range = true;
	for (int row = 0; code == 0 && row < PQntuples(page); row++)
	{
		etcdwatch_entry entry = ew_read_entry(page, row);

		code = on_entry(arg, &entry);
	}
	client->in_range = false;
	return code;
}

/* The server reads each page while the callback works through the one before. */
static etcdwatch_status
visit_pages(etcdwatch_client *client, etcdwatch_query *rest, etcdwatch_entry_fn on_entry,
			void *arg)
{
	etcdwatch_status status = request_page(client, rest, NULL);
	bool more = true;
	int code = 0;
	PGresult *page;

	while (status == ETCDWATCH_OK && more &&
		   (status = ew_client_receive(client, &page)) == ETCDWATCH_OK)
	{
		int rows = PQntuples(page);

		rest->limit -= rows;
		more = code == 0 && rows > 0 && rest->limit > 0 && !rest->keys.exact;
		if (more)
			status = request_page(client, rest, ew_read_entry(page, rows - 1).key);
		if (code == 0 && status == ETCDWATCH_OK)
			code = visit_page(client, page, on_entry, arg);
		PQclear(page);
	}
	return code != 0 ? ew_error_from_callback(&client->error, code) : status;
}

etcdwatch_status
etcdwatch_range(etcdwatch_client *client, const etcdwatch_query *query,
				etcdwatch_entry_fn on_entry, void *arg)
{
	etcdwatch_query rest = *query;

	if (rest.limit == 0)
		rest.limit = INT64_MAX;
	if (rest.revision == 0 && !rest.keys.exact &&
		etcdwatch_revision(client, &rest.revision) != ETCDWATCH_OK)
		return client->error.status;
	return visit_pages(client, &rest, on_entry, arg);
}

etcdwatch_status
etcdwatch_count(etcdwatch_client *client, const etcdwatch_query *query, int64_t *count)
{
	Statement statement = {0};

	if (query->keys.exact)
	{
		statement.sql = "SELECT pg_catalog.count(*) FROM etcdwatch.get($1, $2)";
		ew_bind_text(&statement, query->keys.prefix);
	}
	else
	{
		statement.sql = "SELECT pg_catalog.count(*) FROM etcdwatch.range($1,"
						" from_key => $2, to_key => $3, max_rows => $4,"
						" at_revision => $5, keys_only => true)";
		ew_bind_keys(&statement, &query->keys);
		ew_bind_unless_zero(&statement, query->limit);
	}
	ew_bind_unless_zero(&statement, query->revision);
	return ew_client_call(client, &statement, count);
}

etcdwatch_status
etcdwatch_put(etcdwatch_client *client, const char *key, const char *value, int64_t lease)
{
	Statement statement = {.sql = "SELECT etcdwatch.put($1, $2, $3)"};

	ew_bind_text(&statement, key);
	ew_bind_text(&statement, value);
	ew_bind_unless_zero(&statement, lease);
	return ew_client_call(client, &statement, NULL);
}

/* If one list is shorter, the server refuses the NULL that fills it. */
etcdwatch_status
etcdwatch_put_many(etcdwatch_client *client, const char *const *keys,
				   const char *const *values)
{
	Statement statement = {
		.sql = "SELECT pg_catalog.count(etcdwatch.put(key, value))"
			   " FROM unnest($1::text[], $2::text[]) AS pair (key, value)"};
	char *key_array = NULL;
	char *value_array = NULL;
	etcdwatch_status status;

	if (ew_bind_list(&statement, keys, &key_array) &&
		ew_bind_list(&statement, values, &value_array))
		status = ew_client_call(client, &statement, NULL);
	else
		status = ew_error_no_memory(&client->error);
	free(key_array);
	free(value_array);
	return status;
}

etcdwatch_status
etcdwatch_delete(etcdwatch_client *client, const etcdwatch_keys *keys, int64_t *deleted)
{
	Statement statement = {0};

	if (!keys->exact && (keys->from_key != NULL || keys->to_key != NULL))
	{
		statement.sql = "SELECT pg_catalog.count(*) FILTER (WHERE etcdwatch.delete(key))"
						" FROM etcdwatch.range($1, from_key => $2, to_key => $3,"
						" keys_only => true)";
		ew_bind_keys(&statement, keys);
	}
	else
	{
		/* A NULL prefix is refused: deleting every key takes an explicit "". */
		statement.sql = keys->exact ? "SELECT etcdwatch.delete($1)::integer::bigint"
									: "SELECT etcdwatch.delete_prefix($1)";
		ew_bind_text(&statement, keys->prefix);
	}
	return ew_client_call(client, &statement, deleted);
}

etcdwatch_status
etcdwatch_compact(etcdwatch_client *client, int64_t revision)
{
	Statement statement = {.sql = "SELECT etcdwatch.compact($1)"};

	ew_bind_number(&statement, revision);
	return ew_client_call(client, &statement, NULL);
}
