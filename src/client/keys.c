/*
 * keys.c
 *	  A client's calls that write keys, in SQL transactions.
 */
#include <endian.h>

#include "client.h"
#include "error.h"
#include "span.h"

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
	Packer key_array = {0};
	Packer value_array = {0};
	etcdwatch_status status;

	ew_bind_list(&statement, keys, &key_array);
	ew_bind_list(&statement, values, &value_array);
	status = ew_client_call(client, &statement, NULL);
	ew_pack_free(&key_array);
	ew_pack_free(&value_array);
	return status;
}

etcdwatch_status
etcdwatch_put_bytes(etcdwatch_client *client, etcdwatch_bytes key, etcdwatch_bytes value,
					int64_t lease)
{
	Statement statement = {.sql = "SELECT etcdwatch.put_bytes($1, $2, $3)"};

	ew_bind_bytes(&statement, key);
	ew_bind_bytes(&statement, value);
	ew_bind_unless_zero(&statement, lease);
	return ew_client_call(client, &statement, NULL);
}

etcdwatch_status
etcdwatch_put_many_bytes(etcdwatch_client *client, const etcdwatch_kv *kvs, size_t count)
{
	Statement statement = {
		.sql =
			"SELECT pg_catalog.count(etcdwatch.put_bytes(key, value, nullif(lease, 0)))"
			" FROM unnest($1::bytea[], $2::bytea[], $3::bigint[])"
			" AS kv (key, value, lease)"};
	Packer keys = {0};
	Packer values = {0};
	Packer leases = {0};
	etcdwatch_status status;

	ew_array_begin(&keys, BYTEA_OID, count);
	ew_array_begin(&values, BYTEA_OID, count);
	ew_array_begin(&leases, INT8_OID, count);
	for (size_t i = 0; i < count; i++)
	{
		uint64_t lease = htobe64((uint64_t) kvs[i].lease);

		ew_array_add(&keys, kvs[i].key);
		ew_array_add(&values, kvs[i].value);
		ew_array_add(&leases, (etcdwatch_bytes){(const char *) &lease, sizeof(lease)});
	}
	ew_bind_packed(&statement, &keys);
	ew_bind_packed(&statement, &values);
	ew_bind_packed(&statement, &leases);
	status = ew_client_call(client, &statement, NULL);
	ew_pack_free(&keys);
	ew_pack_free(&values);
	ew_pack_free(&leases);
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
etcdwatch_delete_bytes(etcdwatch_client *client, const etcdwatch_span *span,
					   int64_t *deleted)
{
	Statement statement = {0};

	if (!ew_span_is_valid(span))
		return ew_error(&client->error, ETCDWATCH_MISUSE, INVALID_SPAN);
	ew_bind_bytes(&statement, span->key);
	if (span->kind == ETCDWATCH_SPAN_KEY)
		statement.sql = "SELECT etcdwatch.delete_bytes($1)::integer::bigint";
	else if (span->kind == ETCDWATCH_SPAN_PREFIX)
		statement.sql = "SELECT etcdwatch.delete_prefix_bytes($1)";
	else
	{
		statement.sql =
			"SELECT pg_catalog.count(*) FILTER (WHERE etcdwatch.delete_bytes(key))"
			" FROM etcdwatch.range_bytes(from_key => $1, to_key => $2, keys_only => true)";
		ew_bind_bytes(&statement, span->end);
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
