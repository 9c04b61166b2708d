/*
 * manage.c
 *	  A client's calls about leases, tracked tables and the server's state.
 */
#include <stdlib.h>

#include "client.h"
#include "error.h"
#include "options.h"

#define INT8_OID 20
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
	PGresult *reply = NULL;
	etcdwatch_status status;

	statement->text_result = true;
	status = ew_client_send(client, statement);
	if (status == ETCDWATCH_OK)
		status = ew_client_receive(client, &reply);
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
	etcdwatch_lease granted = {.ttl_ms = ttl_ms};
	Statement statement = {0};
	etcdwatch_status status;

	ew_statement_grant(&statement, ttl_ms);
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
etcdwatch_track(etcdwatch_client *client, const etcdwatch_tracking *tracking,
				etcdwatch_row_fn on_row, void *arg)
{
	Statement statement = {.sql = "SELECT etcdwatch.track($1, $2, lease_column => $3,"
								  " columns => $4, key_columns => $5) AS prefix"};
	char *columns = NULL;
	char *key_columns = NULL;
	etcdwatch_status status;

	ew_bind_text(&statement, tracking->table);
	ew_bind_text(&statement, tracking->prefix);
	ew_bind_text(&statement, tracking->lease_column);
	if (ew_bind_list(&statement, tracking->columns, &columns) &&
		ew_bind_list(&statement, tracking->key_columns, &key_columns))
		status = call_for_rows(client, &statement, on_row, arg);
	else
		status = ew_error_no_memory(&client->error);
	free(columns);
	free(key_columns);
	return status;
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
