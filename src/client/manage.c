/*
 * manage.c
 *	  A client's calls about leases, tracked tables and the server's state.
 */
#include <stdlib.h>

#include "client.h"
#include "error.h"
#include "options.h"

#define INT4_OID 23
#define NUMERIC_OID 1700

#define LEASE_COLUMNS                                                                    \
	"id, round(extract(epoch FROM ttl), 3) AS ttl,"                                      \
	" round(extract(epoch FROM remaining), 3) AS remaining, owner, last_error"

static etcdwatch_status
visit_rows(etcdwatch_client *client, const PGresult *reply, etcdwatch_row_fn on_row,
		   void *arg)
{
	int count = PQnfields(reply);
	etcdwatch_field *fields = calloc(count, sizeof(etcdwatch_field));
	int code = 0;

	if (fields == NULL)
		return ew_error_no_memory(&client->error);
	for (int row = 0; code == 0 && row < PQntuples(reply); row++)
	{
		for (int column = 0; column < count; column++)
		{
			Oid type = PQftype(reply, column);

			fields[column] = (etcdwatch_field){
				.name = PQfname(reply, column),
				.text = ew_read_text(reply, row, column),
				.is_number = type == INT8_OID || type == INT4_OID || type == NUMERIC_OID,
			};
		}
		code = on_row(arg, fields, count);
	}
	free(fields);
	return code != 0 ? ew_error_from_callback(&client->error, code) : ETCDWATCH_OK;
}

static etcdwatch_status
call_for_rows(etcdwatch_client *client, Statement *statement, etcdwatch_row_fn on_row,
			  void *arg)
{
	PGresult *reply;
	etcdwatch_status status;

	statement->text_result = true;
	status = ew_client_fetch(client, statement, &reply);
	if (status == ETCDWATCH_OK && on_row != NULL)
		status = visit_rows(client, reply, on_row, arg);
	PQclear(reply);
	return status;
}

/* Connects first, so that the time which that takes is not counted against the lease. */
static etcdwatch_status
call_for_lease(etcdwatch_client *client, const Statement *statement, int64_t *number,
			   int64_t *sent_at_ms)
{
	if (ew_client_connect(client) != ETCDWATCH_OK)
		return client->error.status;
	*sent_at_ms = ew_now_ms(&client->options);
	return ew_client_call(client, statement, number);
}

etcdwatch_status
etcdwatch_lease_grant(etcdwatch_client *client, int64_t ttl_ms, etcdwatch_lease *lease)
{
	return etcdwatch_lease_grant_id(client, 0, ttl_ms, lease);
}

etcdwatch_status
etcdwatch_lease_grant_id(etcdwatch_client *client, int64_t id, int64_t ttl_ms,
						 etcdwatch_lease *lease)
{
	etcdwatch_lease granted = {.ttl_ms = ttl_ms};
	Statement statement = {0};
	etcdwatch_status status;

	ew_statement_grant(&statement, ttl_ms, id);
	status = call_for_lease(client, &statement, &granted.id, &granted.renewed_at_ms);
	if (status == ETCDWATCH_OK && lease != NULL)
		*lease = granted;
	return status;
}

etcdwatch_status
etcdwatch_lease_renew(etcdwatch_client *client, int64_t id, etcdwatch_lease *lease)
{
	etcdwatch_lease renewed = {.id = id};
	Statement statement = {
		.sql =
			"SELECT floor(extract(epoch FROM etcdwatch.lease_renew($1)) * 1000)::bigint"};
	etcdwatch_status status;

	ew_bind_number(&statement, id);
	status = call_for_lease(client, &statement, &renewed.ttl_ms, &renewed.renewed_at_ms);
	if (status == ETCDWATCH_OK && lease != NULL)
		*lease = renewed;
	return status;
}

etcdwatch_status
etcdwatch_lease_revoke(etcdwatch_client *client, int64_t id)
{
	Statement statement = {0};

	ew_statement_revoke(&statement, id);
	return ew_client_call(client, &statement, NULL);
}

etcdwatch_status
etcdwatch_leases(etcdwatch_client *client, int64_t id, etcdwatch_row_fn on_row, void *arg)
{
	Statement statement = {.sql = "SELECT " LEASE_COLUMNS " FROM etcdwatch.leases"
								  " WHERE $1::bigint IS NULL OR id = $1 ORDER BY id"};

	ew_bind_unless_zero(&statement, id);
	return call_for_rows(client, &statement, on_row, arg);
}

etcdwatch_status
etcdwatch_lease_keys(etcdwatch_client *client, int64_t id, etcdwatch_row_fn on_row,
					 void *arg)
{
	Statement statement = {.sql = "SELECT key FROM etcdwatch.lease_keys($1) AS key"
								  " ORDER BY key COLLATE \"C\""};

	ew_bind_number(&statement, id);
	return call_for_rows(client, &statement, on_row, arg);
}

etcdwatch_status
etcdwatch_lease_keys_bytes(etcdwatch_client *client, int64_t id, etcdwatch_kv_fn on_key,
						   void *arg)
{
	Statement statement = {
		.sql = "SELECT key FROM etcdwatch.lease_keys_bytes($1) AS key ORDER BY key"};
	PGresult *reply;
	int code = 0;

	ew_bind_number(&statement, id);
	if (ew_client_fetch(client, &statement, &reply) != ETCDWATCH_OK)
		return client->error.status;
	for (int row = 0; code == 0 && row < PQntuples(reply); row++)
		code = on_key(arg,
					  &(etcdwatch_kv){.key = ew_read_bytes(reply, row, 0), .lease = id});
	PQclear(reply);
	return code != 0 ? ew_error_from_callback(&client->error, code) : ETCDWATCH_OK;
}

etcdwatch_status
etcdwatch_track(etcdwatch_client *client, const etcdwatch_tracking *tracking,
				etcdwatch_row_fn on_row, void *arg)
{
	return etcdwatch_track_with(client, tracking, &(etcdwatch_tracking_extras){0}, on_row,
								arg);
}

static etcdwatch_status
call_track(etcdwatch_client *client, const etcdwatch_tracking *tracking,
		   const etcdwatch_tracking_extras *extras, etcdwatch_row_fn on_row, void *arg)
{
	Statement statement = {0};
	Packer columns = {0};
	Packer key_columns = {0};
	Packer excluded = {0};
	etcdwatch_status status;

	ew_compose(&statement, extras->concurrently ? "CALL etcdwatch.track_concurrently("
												: "SELECT etcdwatch.track(");
	ew_bind_text(ew_argument(&statement, "tbl"), tracking->table);
	ew_bind_text(ew_argument(&statement, "prefix"), tracking->prefix);
	ew_bind_text(ew_argument(&statement, "lease_column"), tracking->lease_column);
	ew_bind_list(ew_argument(&statement, "columns"), tracking->columns, &columns);
	ew_bind_list(ew_argument(&statement, "key_columns"), tracking->key_columns,
				 &key_columns);
	if (extras->exclude_columns != NULL)
		ew_bind_list(ew_argument(&statement, "exclude_columns"), extras->exclude_columns,
					 &excluded);
	ew_compose(&statement, extras->concurrently ? ")" : ") AS prefix");

	status = call_for_rows(client, &statement, on_row, arg);
	ew_pack_free(&columns);
	ew_pack_free(&key_columns);
	ew_pack_free(&excluded);
	return status;
}

etcdwatch_status
etcdwatch_track_with(etcdwatch_client *client, const etcdwatch_tracking *tracking,
					 const etcdwatch_tracking_extras *extras, etcdwatch_row_fn on_row,
					 void *arg)
{
	Statement statement = {.sql = "SELECT etcdwatch.prefix_of($1) AS prefix"};

	if (!extras->concurrently)
		return call_track(client, tracking, extras, on_row, arg);
	if (call_track(client, tracking, extras, NULL, NULL) != ETCDWATCH_OK)
		return client->error.status;
	ew_bind_text(&statement, tracking->table);
	return call_for_rows(client, &statement, on_row, arg);
}

etcdwatch_status
etcdwatch_untrack(etcdwatch_client *client, const char *table)
{
	Statement statement = {.sql = "SELECT etcdwatch.untrack($1)"};

	ew_bind_text(&statement, table);
	return ew_client_call(client, &statement, NULL);
}

etcdwatch_status
etcdwatch_server_status(etcdwatch_client *client, etcdwatch_row_fn on_row, void *arg)
{
	return call_for_rows(client, &(Statement){.sql = "SELECT * FROM etcdwatch.status"},
						 on_row, arg);
}

etcdwatch_status
etcdwatch_consumers(etcdwatch_client *client, etcdwatch_row_fn on_row, void *arg)
{
	Statement statement = {.sql = "SELECT name, owner, prefixes, revision, acked_at,"
								  " round(extract(epoch FROM lag), 3) AS lag, lost"
								  " FROM etcdwatch.consumers ORDER BY name"};

	return call_for_rows(client, &statement, on_row, arg);
}

etcdwatch_status
etcdwatch_consumer_drop(etcdwatch_client *client, const char *name)
{
	Statement statement = {.sql = "SELECT etcdwatch.consumer_drop($1)"};

	ew_bind_text(&statement, name);
	return ew_client_call(client, &statement, NULL);
}
