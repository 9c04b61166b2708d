/*
 * range.c
 *	  A client's calls that read keys.
 */
#include <sys/param.h>

#include "client.h"
#include "error.h"
#include "page.h"
#include "span.h"

typedef struct Reading
{
	Selection selection;
	PageRequest request;
	int64_t rows_left;
	int64_t *revision; /* to report, or NULL */

	etcdwatch_entry_fn on_entry; /* one of these two */
	etcdwatch_kv_fn on_kv;
	void *arg;
} Reading;

etcdwatch_status
etcdwatch_revision(etcdwatch_client *client, int64_t *revision)
{
	Statement statement = {0};

	ew_statement_revision(&statement);
	return ew_client_call(client, &statement, revision);
}

static etcdwatch_status
request_page(etcdwatch_client *client, Reading *reading)
{
	Statement statement = {0};
	Packer scratch = {0};
	etcdwatch_status status;

	reading->request.selection = &reading->selection;
	reading->request.max_rows = MIN(reading->rows_left, client->options.page_rows);
	ew_statement_page(&statement, &reading->request, &scratch);
	status = ew_client_send(client, &statement);
	ew_pack_free(&scratch);
	return status;
}

static int
visit_page(etcdwatch_client *client, const Reading *reading, Page *page)
{
	int code = 0;

	if (reading->revision != NULL)
		*reading->revision = page->end.revision;
	client->in_range = true;
	for (size_t i = 0; code == 0 && i < page->count; i++)
	{
		etcdwatch_kv kv = ew_page_next(page);

		if (reading->on_kv != NULL)
			code = reading->on_kv(reading->arg, &kv);
		else
		{
			etcdwatch_entry entry = ew_entry_of(&kv);

			code = reading->on_entry(reading->arg, &entry);
		}
	}
	client->in_range = false;
	return code;
}

/* The server reads each page while the callback works through the one before. */
static etcdwatch_status
visit_pages(etcdwatch_client *client, Reading *reading)
{
	etcdwatch_status status = request_page(client, reading);
	bool more = true;
	int code = 0;
	PGresult *reply;

	while (status == ETCDWATCH_OK && more &&
		   (status = ew_client_receive(client, &reply)) == ETCDWATCH_OK)
	{
		Page page;

		status = ew_page_open(&page, reply, &reading->selection, &reading->request.after,
							  &client->error);
		reading->rows_left -= (int64_t) page.count;
		reading->request.after = page.end;
		more = code == 0 && !page.is_last && reading->rows_left > 0;
		if (status == ETCDWATCH_OK && more)
			status = request_page(client, reading);
		if (status == ETCDWATCH_OK && code == 0)
			code = visit_page(client, reading, &page);
		PQclear(reply);
	}
	return code != 0 ? ew_error_from_callback(&client->error, code) : status;
}

etcdwatch_status
etcdwatch_range(etcdwatch_client *client, const etcdwatch_query *query,
				etcdwatch_entry_fn on_entry, void *arg)
{
	Reading reading = {
		.request = {.after.revision = query->revision,
					.keys_only = query->keys_only,
					.no_metadata = query->no_metadata},
		.rows_left = query->limit != 0 ? query->limit : INT64_MAX,
		.on_entry = on_entry,
		.arg = arg,
	};
	etcdwatch_status status =
		ew_select_keys(&reading.selection, &query->keys, &client->error);

	if (status == ETCDWATCH_OK && query->revision == 0 && !query->keys.exact)
		status = etcdwatch_revision(client, &reading.request.after.revision);
	if (status == ETCDWATCH_OK)
		status = visit_pages(client, &reading);
	ew_selection_free(&reading.selection);
	return status;
}

etcdwatch_status
etcdwatch_range_bytes(etcdwatch_client *client, const etcdwatch_query_bytes *query,
					  etcdwatch_kv_fn on_kv, void *arg, int64_t *revision)
{
	Reading reading = {
		.request = {.after.revision = query->revision, .keys_only = query->keys_only},
		.rows_left = query->limit != 0 ? query->limit : INT64_MAX,
		.revision = revision,
		.on_kv = on_kv,
		.arg = arg,
	};
	etcdwatch_status status = ew_select_spans(&reading.selection, query->spans,
											  query->span_count, true, &client->error);

	if (status == ETCDWATCH_OK)
		status = visit_pages(client, &reading);
	ew_selection_free(&reading.selection);
	return status;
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

/* Adds the keys of the get's span to *count, and fixes its revision for the next. */
static etcdwatch_status
count_range(etcdwatch_client *client, PackedGet *get, int64_t *count)
{
	Statement statement = {0};
	Packer request = {0};
	PackedResponse response;
	PGresult *reply;
	etcdwatch_status status;

	ew_pack_get(&request, get);
	ew_statement_read_batch(&statement, &request);
	status = ew_client_fetch(client, &statement, &reply);
	ew_pack_free(&request);
	if (status == ETCDWATCH_OK)
	{
		Unpacker answers = ew_read_answers(reply);

		status = ew_read_get(&answers, &response, &client->error);
		*count += response.count;
		if (get->revision == 0)
			get->revision = response.revision;
	}
	PQclear(reply);
	return status;
}

etcdwatch_status
etcdwatch_count_bytes(etcdwatch_client *client, const etcdwatch_query_bytes *query,
					  int64_t *count)
{
	PackedGet get = {.flags = PACKED_COUNT | PACKED_NO_ROWS, .revision = query->revision};
	Selection selection = {0};
	int64_t total = 0;
	etcdwatch_status status = ew_select_spans(&selection, query->spans, query->span_count,
											  true, &client->error);

	for (size_t i = 0; status == ETCDWATCH_OK && i < selection.range_count; i++)
	{
		get.span = selection.ranges[i];
		status = count_range(client, &get, &total);
	}
	ew_selection_free(&selection);
	if (status == ETCDWATCH_OK && count != NULL)
		*count = total;
	return status;
}
