/* etcdwatch through libpq: prepared statements, binary parameters and results. */
#include <endian.h>
#include <err.h>
#include <libpq-fe.h>
#include <stdio.h>
#include <string.h>

#include "batch.h"
#include "data.h"
#include "options.h"

#define MAX_PARAMETERS 5

enum
{
	BOOL_OID = 16,
	BYTEA_OID = 17,
	INT8_OID = 20,
	TEXT_OID = 25,
	TEXT_ARRAY_OID = 1009,
	INT8_ARRAY_OID = 1016,
};

/* Columns of the types etcdwatch.entry and etcdwatch.event. */
enum
{
	ENTRY_KEY = 0,
	ENTRY_VALUE = 1,
	ENTRY_MOD_REVISION = 3,
	ENTRY_VERSION = 4,
	EVENT_REVISION = 0,
	EVENT_TYPE = 1,
	EVENT_KEY = 2,
	EVENT_VALUE = 3,
	EVENT_VERSION = 6,
};

static const char *const statements[] = {
	[OP_REVISION] = "SELECT etcdwatch.revision()",
	[OP_PUT] = "SELECT etcdwatch.put($1, $2, $3)",
	[OP_PUT_MANY] = "SELECT etcdwatch.put(k, v) FROM unnest($1, $2) AS pair (k, v)",
	[OP_PUT_IF] = "SELECT etcdwatch.put_if($1, $2, $3)",
	[OP_BATCH] = "CALL etcdwatch.batch_bytes($1)",
	[OP_PACKED_RANGE] = "SELECT etcdwatch.read_batch_bytes($1)",
	[OP_COMPACT] = "SELECT etcdwatch.compact($1)",
	[OP_CLEAR] = "SELECT etcdwatch.delete_prefix($1)",
	[OP_GET] = "SELECT * FROM etcdwatch.get($1, $2)",
	[OP_RANGE] = ("SELECT * FROM etcdwatch.range($1, $2, from_key => $3,"
				  " max_rows => $4, keys_only => $5)"),
	[OP_WATCH] = ("SELECT * FROM etcdwatch.watch($1, $2, '5 s',"
				  " split => $3, after_key => $4)"),
	[OP_GRANT] = "SELECT etcdwatch.lease_grant($1 * interval '1 s', $2)",
	[OP_RENEW] = "SELECT etcdwatch.lease_renew($1)",
	[OP_RENEW_MANY] = "SELECT * FROM etcdwatch.lease_renew_many($1)",
	[OP_LOCK] = "CALL etcdwatch.lock($1, $2)",
	[OP_UNLOCK] = "SELECT etcdwatch.unlock($1, $2)",
};

static const char *
statement_for(const Request *request)
{
	if (request->operation == OP_SQL)
		return options.statements[request->count];
	if (request->operation == OP_PUT && options.bytes)
		return "SELECT etcdwatch.put_bytes($1, $2, $3)";
	if (request->operation == OP_GET && options.bytes)
		return "SELECT * FROM etcdwatch.get_bytes($1, $2)";
	if (request->operation == OP_WATCH && options.prefixes > 0)
		return "SELECT * FROM etcdwatch.watch(prefixes => $1, after_revision => $2,"
			   " timeout => '5 s', split => $3, after_key => $4)";
	if (request->operation == OP_WATCH && options.consumer)
		return "SELECT * FROM etcdwatch.consumer_next("
			   "(SELECT $1 FROM etcdwatch.consumer_ack($1, $2, $4)), '5 s')";
	if (statements[request->operation] == NULL)
		errx(2, "SQL has no such operation");
	return statements[request->operation];
}

typedef struct Connection
{
	PGconn *conn;
	bool *prepared; /* by operation, and then by options.statements */
	PGresult *result;
	Buffer after_key; /* inside a split revision, where the watch goes on */
} Connection;

typedef struct Parameters
{
	int count;
	Oid types[MAX_PARAMETERS];
	Buffer values[MAX_PARAMETERS];
	bool nulls[MAX_PARAMETERS];
} Parameters;

static int
postgres_connect(Client *client, const char *conninfo)
{
	Connection *connection = allocate(1, sizeof(Connection));

	client->connection = connection;
	connection->prepared = allocate(OP_SQL + options.statement_count, sizeof(bool));
	connection->conn = PQconnectdb(conninfo);
	if (PQstatus(connection->conn) != CONNECTION_OK)
		errx(1, "%s", PQerrorMessage(connection->conn));
	return PQsocket(connection->conn);
}

static Buffer *
add(Parameters *parameters, Oid type, bool is_null)
{
	int i = parameters->count++;

	parameters->types[i] = type;
	parameters->nulls[i] = is_null;
	parameters->values[i].length = 0;
	return &parameters->values[i];
}

static void
add_text(Parameters *parameters, const char *text, size_t length)
{
	buffer_append(add(parameters, options.bytes ? BYTEA_OID : TEXT_OID, text == NULL),
				  text, length);
}

static void
add_key(Parameters *parameters, const Request *request)
{
	Key key = key_for(request->prefix, request->number);

	add_text(parameters, key.text, key.length);
}

static void
add_prefix(Parameters *parameters, const Request *request)
{
	add_text(parameters, request->prefix, strlen(request->prefix));
}

static void
add_bigint(Parameters *parameters, int64_t value)
{
	buffer_append_int64(add(parameters, INT8_OID, false), value);
}

static void
add_bigint_if_set(Parameters *parameters, int64_t value)
{
	buffer_append_int64(add(parameters, INT8_OID, value == 0), value);
}

static void
add_boolean(Parameters *parameters, bool value)
{
	buffer_append(add(parameters, BOOL_OID, false), &value, 1);
}

/* The caller appends each element's length and bytes. */
static Buffer *
add_array(Parameters *parameters, Oid type, Oid element_type, int64_t count)
{
	Buffer *array = add(parameters, type, false);

	buffer_append_int32(array, 1); /* dimensions */
	buffer_append_int32(array, 0); /* no nulls */
	buffer_append_int32(array, element_type);
	buffer_append_int32(array, count);
	buffer_append_int32(array, 1); /* lower bound */
	return array;
}

static void
add_pairs(Parameters *parameters, const Request *request)
{
	Buffer *keys = add_array(parameters, TEXT_ARRAY_OID, TEXT_OID, request->count);
	Buffer *values = add_array(parameters, TEXT_ARRAY_OID, TEXT_OID, request->count);

	for (int i = 0; i < request->count; i++)
	{
		Key key = key_for(request->prefix, request->numbers[i]);

		buffer_append_int32(keys, key.length);
		buffer_append(keys, key.text, key.length);
		buffer_append_int32(values, options.size);
		buffer_append(values, random_value(), options.size);
	}
}

/* The request's own prefix, and others under which nothing is written. */
static void
add_prefixes(Parameters *parameters, const Request *request)
{
	Buffer *prefixes = add_array(parameters, TEXT_ARRAY_OID, TEXT_OID, options.prefixes);

	for (int i = 0; i < options.prefixes; i++)
	{
		Key prefix =
			i == 0 ? prefix_key(request->prefix) : key_for(i % 2 ? "/a/" : "/z/", i);

		buffer_append_int32(prefixes, prefix.length);
		buffer_append(prefixes, prefix.text, prefix.length);
	}
}

static void
add_leases(Parameters *parameters, const Request *request)
{
	Buffer *ids = add_array(parameters, INT8_ARRAY_OID, INT8_OID, request->count);

	for (int i = 0; i < request->count; i++)
	{
		buffer_append_int32(ids, sizeof(int64_t));
		buffer_append_int64(ids, request->numbers[i]);
	}
}

static void
bind_key_request(Parameters *parameters, const Request *request, const Buffer *after_key)
{
	switch (request->operation)
	{
		case OP_PUT:
		case OP_PUT_IF:
			add_key(parameters, request);
			add_text(parameters, random_value(), options.size);
			add_bigint_if_set(parameters, request->operation == OP_PUT
											  ? request->lease
											  : request->revision);
			break;
		case OP_PUT_MANY:
			add_pairs(parameters, request);
			break;
		case OP_CLEAR:
			add_prefix(parameters, request);
			break;
		case OP_GET:
			add_key(parameters, request);
			add_bigint_if_set(parameters, request->revision);
			break;
		case OP_RANGE:
			add_prefix(parameters, request);
			add_bigint_if_set(parameters, request->revision);
			add_key(parameters, request);
			add_bigint(parameters, request->count);
			add_boolean(parameters, options.keys_only);
			break;
		case OP_WATCH:
			(options.prefixes > 0 ? add_prefixes : add_prefix)(parameters, request);
			add_bigint(parameters, request->revision);
			add_boolean(parameters, options.split);
			add_text(parameters, after_key->length > 0 ? after_key->data : NULL,
					 after_key->length);
			break;
		default:
			break;
	}
}

static void
bind_request(Parameters *parameters, const Request *request, const Buffer *after_key)
{
	parameters->count = 0;
	switch (request->operation)
	{
		case OP_BATCH:
		case OP_PACKED_RANGE:
			batch_pack(add(parameters, BYTEA_OID, false), request);
			break;
		case OP_COMPACT:
			add_bigint(parameters, request->revision);
			break;
		case OP_GRANT:
			add_bigint(parameters, request->count);
			add_bigint_if_set(parameters, request->lease);
			break;
		case OP_RENEW:
			add_bigint(parameters, request->lease);
			break;
		case OP_RENEW_MANY:
			add_leases(parameters, request);
			break;
		case OP_LOCK:
		case OP_UNLOCK:
			add_prefix(parameters, request);
			add_bigint(parameters, request->lease);
			break;
		case OP_SQL:
			if (strchr(options.statements[request->count], '$') == NULL)
				break;
			add_bigint(parameters, request->number);
			add_text(parameters, random_value(), options.size);
			break;
		default:
			bind_key_request(parameters, request, after_key);
	}
}

static void
check_status(const PGresult *result)
{
	ExecStatusType status = PQresultStatus(result);

	if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK)
		errx(1, "%s", PQresultErrorMessage(result));
}

static void
postgres_send(Client *client)
{
	static const int binary[MAX_PARAMETERS] = {1, 1, 1, 1, 1};
	static Parameters parameters;
	Connection *connection = client->connection;
	const Request *request = &client->request;
	bool is_sql = request->operation == OP_SQL;
	int id = (int) (request->operation + (is_sql ? request->count : 0));
	const char *values[MAX_PARAMETERS];
	int lengths[MAX_PARAMETERS];
	char name[16];

	snprintf(name, sizeof name, "s%d", id);
	bind_request(&parameters, request, &connection->after_key);
	if (!connection->prepared[id])
	{
		PGresult *result = PQprepare(connection->conn, name, statement_for(request),
									 parameters.count, parameters.types);

		check_status(result);
		PQclear(result);
		connection->prepared[id] = true;
	}
	for (int i = 0; i < parameters.count; i++)
	{
		values[i] = parameters.nulls[i] ? NULL : parameters.values[i].data;
		lengths[i] = (int) parameters.values[i].length;
	}
	if (!PQsendQueryPrepared(connection->conn, name, parameters.count, values, lengths,
							 binary, 1))
		errx(1, "%s", PQerrorMessage(connection->conn));
}

/* Zero for NULL. */
static int64_t
bigint_at(const PGresult *result, int row, int column)
{
	uint64_t value = 0;

	if (PQgetlength(result, row, column) == sizeof value)
		memcpy(&value, PQgetvalue(result, row, column), sizeof value);
	return (int64_t) be64toh(value);
}

static int64_t
key_at(const PGresult *result, int row, int column)
{
	return key_number(PQgetvalue(result, row, column), PQgetlength(result, row, column));
}

static void
read_entries(Client *client, const PGresult *result)
{
	for (int i = 0; i < PQntuples(result); i++)
		client_row(client, &(Row){.number = key_at(result, i, ENTRY_KEY),
								  .revision = bigint_at(result, i, ENTRY_MOD_REVISION),
								  .version = bigint_at(result, i, ENTRY_VERSION),
								  .value_size = PQgetlength(result, i, ENTRY_VALUE)});
}

/* Passes on a batch's events and moves the cursor to its progress row. */
static void
read_events(Client *client, const PGresult *result)
{
	Connection *connection = client->connection;
	int last = PQntuples(result) - 1;

	if (last < 0 || strcmp(PQgetvalue(result, last, EVENT_TYPE), "progress") != 0)
		errx(1, "a batch of events has no progress row");
	for (int i = 0; i < last; i++)
		client_row(client, &(Row){.number = key_at(result, i, EVENT_KEY),
								  .revision = bigint_at(result, i, EVENT_REVISION),
								  .version = bigint_at(result, i, EVENT_VERSION),
								  .value_size = PQgetlength(result, i, EVENT_VALUE),
								  .deleted = *PQgetvalue(result, i, EVENT_TYPE) == 'd'});
	client->request.revision = bigint_at(result, last, EVENT_REVISION);
	connection->after_key.length = 0;
	if (!client_watch_ended(client))
		buffer_append(&connection->after_key, PQgetvalue(result, last, EVENT_KEY),
					  PQgetlength(result, last, EVENT_KEY));
}

static void
expect(const Client *client, bool condition)
{
	if (!condition)
		errx(1, "unexpected result of %s", statement_for(&client->request));
}

static void
read_result(Client *client, PGresult *result)
{
	check_status(result);
	switch (client->request.operation)
	{
		case OP_GET:
		case OP_RANGE:
			read_entries(client, result);
			break;
		case OP_WATCH:
			read_events(client, result);
			break;
		case OP_BATCH:
		case OP_PACKED_RANGE:
			batch_unpack(client, PQgetvalue(result, 0, 0), PQgetlength(result, 0, 0));
			break;
		case OP_PUT_MANY:
			expect(client, PQntuples(result) == client->request.count);
			break;
		case OP_PUT_IF:
		case OP_UNLOCK:
			expect(client, PQntuples(result) == 1 && *PQgetvalue(result, 0, 0) == 1);
			break;
		case OP_RENEW_MANY:
			expect(client, PQntuples(result) == 0);
			break;
		case OP_REVISION:
		case OP_GRANT:
		case OP_LOCK:
			expect(client, PQntuples(result) == 1 && !PQgetisnull(result, 0, 0));
			client->result = bigint_at(result, 0, 0);
			break;
		default:
			expect(client, strcmp(PQcmdTuples(result), "1") == 0);
	}
}

static void
postgres_receive(Client *client)
{
	Connection *connection = client->connection;

	if (!PQconsumeInput(connection->conn))
		errx(1, "%s", PQerrorMessage(connection->conn));
	while (client->busy && !PQisBusy(connection->conn))
	{
		PGresult *next = PQgetResult(connection->conn);

		if (next != NULL)
		{
			/* A failed commit follows the statement's own result, and replaces it. */
			PQclear(connection->result);
			connection->result = next;
			continue;
		}
		read_result(client, connection->result);
		if (client->request.operation == OP_WATCH && !client_watch_ended(client))
			postgres_send(client);
		else
			client_done(client);
	}
}

const Store postgres_store = {postgres_connect, postgres_send, postgres_receive};
