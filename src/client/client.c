/*
 * client.c
 *	  A client's connection and its transactions.
 */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "client.h"
#include "dial.h"
#include "error.h"
#include "options.h"

etcdwatch_client *
etcdwatch_client_new(const etcdwatch_options *options)
{
	etcdwatch_client *client = calloc(1, sizeof(etcdwatch_client));

	if (client != NULL && !ew_options_copy(&client->options, options))
	{
		etcdwatch_client_free(client);
		return NULL;
	}
	return client;
}

void
etcdwatch_client_free(etcdwatch_client *client)
{
	if (client == NULL)
		return;
	etcdwatch_client_disconnect(client);
	ew_blocks_free(client->blocks);
	ew_options_free(&client->options);
	free(client);
}

void
ew_blocks_free(Block *blocks)
{
	while (blocks != NULL)
	{
		Block *next = blocks->next;

		PQclear(blocks->reply);
		free(blocks);
		blocks = next;
	}
}

const etcdwatch_error *
etcdwatch_client_error(const etcdwatch_client *client)
{
	return &client->error;
}

void
etcdwatch_client_disconnect(etcdwatch_client *client)
{
	if (client->in_range)
		return;
	PQfreeCancel(atomic_exchange(&client->cancel, NULL));
	PQfinish(client->pg);
	client->pg = NULL;
}

void
etcdwatch_client_cancel(etcdwatch_client *client)
{
	PGcancel *cancel = client->cancel;
	char reason[256];

	if (cancel != NULL)
		PQcancel(cancel, reason, sizeof(reason));
}

etcdwatch_status
ew_client_connect(etcdwatch_client *client)
{
	if (client->in_range)
		return ew_error(&client->error, ETCDWATCH_MISUSE,
						"a client cannot be used inside its own range callback");

	/* On a new connection, the rest of the transaction would commit by itself. */
	if (client->pg == NULL && client->in_transaction)
		return ew_error(&client->error, ETCDWATCH_UNAVAILABLE,
						"the connection was lost, and the transaction with it");
	if (client->pg != NULL)
		return ETCDWATCH_OK;
	if ((client->pg = ew_dial(&client->options, &client->error)) == NULL)
		return client->error.status;
	client->cancel = PQgetCancel(client->pg);
	return ETCDWATCH_OK;
}

etcdwatch_status
ew_client_send(etcdwatch_client *client, const Statement *statement)
{
	if (ew_client_connect(client) != ETCDWATCH_OK)
		return client->error.status;
	if (statement->failed)
		return ew_error_no_memory(&client->error);
	if (ew_statement_send(statement, client->pg))
		return ETCDWATCH_OK;
	ew_error_from_conn(&client->error, client->pg);
	etcdwatch_client_disconnect(client);
	return client->error.status;
}

etcdwatch_status
ew_client_receive(etcdwatch_client *client, PGresult **reply)
{
	etcdwatch_status status = ETCDWATCH_OK;
	PGresult *result;

	/* A second result says that the commit failed after the rows were sent. */
	*reply = NULL;
	while ((result = PQgetResult(client->pg)) != NULL)
	{
		if (status == ETCDWATCH_OK)
			status = ew_error_from_result(&client->error, client->pg, result);
		PQclear(*reply);
		*reply = result;
	}
	if (status != ETCDWATCH_OK)
	{
		PQclear(*reply);
		*reply = NULL;
	}
	if (PQstatus(client->pg) != CONNECTION_OK)
		etcdwatch_client_disconnect(client);
	return status;
}

etcdwatch_status
ew_client_fetch(etcdwatch_client *client, const Statement *statement, PGresult **reply)
{
	etcdwatch_status status = ew_client_send(client, statement);

	*reply = NULL;
	return status == ETCDWATCH_OK ? ew_client_receive(client, reply) : status;
}

etcdwatch_status
ew_client_call(etcdwatch_client *client, const Statement *statement, int64_t *number)
{
	PGresult *reply;
	etcdwatch_status status = ew_client_fetch(client, statement, &reply);

	if (status == ETCDWATCH_OK && number != NULL)
		*number = ew_read_number(reply, 0, 0);
	PQclear(reply);
	return status;
}

static bool
converts_text(const PGconn *pg)
{
	const char *encoding = PQparameterStatus(pg, "server_encoding");

	return encoding != NULL && strcmp(encoding, "UTF8") != 0 &&
		   strcmp(encoding, "SQL_ASCII") != 0;
}

etcdwatch_status
etcdwatch_converts_text(etcdwatch_client *client, bool *converts)
{
	etcdwatch_status status = ew_client_connect(client);

	if (status == ETCDWATCH_OK && converts != NULL)
		*converts = converts_text(client->pg);
	return status;
}

/* Asks for no table's row: on a new connection that would cost more than a get. */
etcdwatch_status
etcdwatch_probe(etcdwatch_client *client, etcdwatch_server *server)
{
	Statement statement = {.sql = "SELECT pg_catalog.to_regproc('etcdwatch.batch_bytes'),"
								  " pg_catalog.pg_is_in_recovery()"};
	PGresult *reply;
	etcdwatch_status status = ew_client_fetch(client, &statement, &reply);

	if (status == ETCDWATCH_OK && server != NULL)
		*server = (etcdwatch_server){
			.has_bytes = ew_read_text(reply, 0, 0) != NULL,
			.converts_text = converts_text(client->pg),
			.is_standby = ew_read_flag(reply, 0, 1),
		};
	PQclear(reply);
	return status;
}

etcdwatch_status
etcdwatch_begin(etcdwatch_client *client)
{
	etcdwatch_status status;

	if (client->in_transaction)
		return ew_error(&client->error, ETCDWATCH_MISUSE,
						"a transaction is already in progress");
	status = ew_client_call(client, &(Statement){.sql = "BEGIN"}, NULL);
	client->in_transaction = status == ETCDWATCH_OK;
	return status;
}

etcdwatch_status
etcdwatch_commit(etcdwatch_client *client)
{
	etcdwatch_status status;

	if (!client->in_transaction || client->in_range)
		return ew_error(&client->error, ETCDWATCH_MISUSE,
						"there is no transaction that could be committed here");

	/* The server would roll back, and call that a success. */
	if (PQtransactionStatus(client->pg) == PQTRANS_INERROR)
	{
		etcdwatch_rollback(client);
		return ew_error(&client->error, ETCDWATCH_REFUSED,
						"the transaction was rolled back after an earlier error");
	}
	status = ew_client_call(client, &(Statement){.sql = "COMMIT"}, NULL);
	client->in_transaction = false;
	return status;
}

/* Leaves the error that led to the rollback in place. */
void
etcdwatch_rollback(etcdwatch_client *client)
{
	if (!client->in_transaction || client->in_range)
		return;
	if (client->pg != NULL)
		PQclear(PQexec(client->pg, "ROLLBACK"));
	if (PQtransactionStatus(client->pg) != PQTRANS_IDLE)
		etcdwatch_client_disconnect(client);
	client->in_transaction = false;
}
