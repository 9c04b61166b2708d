/*
 * loader.c
 *	  Sends an import's keys and leases to the server, or tries each and takes it back.
 *
 * An import is one transaction.  A dry run makes one for each batch and rolls it back, so
 * that the server itself judges rights, tracked tables and locks.
 */
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "loader.h"
#include "report.h"

#define BATCH_BYTES (4 << 20)

static int
compare_ids(const void *a, const void *b)
{
	int64_t left = *(const int64_t *) a;
	int64_t right = *(const int64_t *) b;

	return (left > right) - (left < right);
}

static int
remember_lease(Loader *loader, int64_t id)
{
	int64_t *copy = malloc(sizeof(int64_t));

	if (copy != NULL)
		*copy = id;
	if (copy != NULL && tsearch(copy, &loader->leases, compare_ids) != NULL)
		return EXIT_OK;
	free(copy);
	return report_errno("remember a lease");
}

static int
remember_listed(void *arg, const etcdwatch_field *fields, int count)
{
	(void) count;
	return remember_lease(arg, strtoimax(fields[0].text, NULL, 10));
}

static etcdwatch_status
put_text(etcdwatch_client *client, const etcdwatch_kv *kvs, size_t count)
{
	const char *keys[LOADER_BATCH_KEYS + 1];
	const char *values[LOADER_BATCH_KEYS + 1];
	etcdwatch_status status = ETCDWATCH_OK;
	size_t gathered = 0;

	/* A key with a lease goes alone, after those before it. */
	for (size_t i = 0; status == ETCDWATCH_OK && i <= count; i++)
	{
		if (i < count && kvs[i].lease == 0)
		{
			keys[gathered] = kvs[i].key.data;
			values[gathered++] = kvs[i].value.data;
			continue;
		}
		keys[gathered] = values[gathered] = NULL;
		if (gathered > 0)
			status = etcdwatch_put_many(client, keys, values);
		gathered = 0;
		if (status == ETCDWATCH_OK && i < count)
			status =
				etcdwatch_put(client, kvs[i].key.data, kvs[i].value.data, kvs[i].lease);
	}
	return status;
}

static etcdwatch_status
put(const Loader *loader, const etcdwatch_kv *kvs, size_t count)
{
	etcdwatch_client *client = loader->call->client;

	return loader->in_bytes ? etcdwatch_put_many_bytes(client, kvs, count)
							: put_text(client, kvs, count);
}

/* In a dry run, the server's refusal is a problem with the key, and no failure. */
static int
judge(Loader *loader, etcdwatch_status status, etcdwatch_bytes key, const char *verdict)
{
	const etcdwatch_error *error = etcdwatch_client_error(loader->call->client);

	if (status != ETCDWATCH_REFUSED)
		return report_call(loader->call, status);
	loader->refusals++;
	return report_key(loader->is_dry ? EXIT_OK : EXIT_ERROR, key, "%s: %s: %.*s", verdict,
					  error->sqlstate, (int) strcspn(error->message, "\n"),
					  error->message);
}

static etcdwatch_status
try_put(const Loader *loader, const etcdwatch_kv *kvs, size_t count)
{
	etcdwatch_status status = etcdwatch_begin(loader->call->client);

	if (status == ETCDWATCH_OK)
		status = put(loader, kvs, count);
	etcdwatch_rollback(loader->call->client);
	return status;
}

static int
try_batch(Loader *loader)
{
	etcdwatch_status status = try_put(loader, loader->batch, loader->count);
	int code = EXIT_OK;

	if (status != ETCDWATCH_REFUSED)
		return report_call(loader->call, status);
	for (size_t i = 0; code == EXIT_OK && i < loader->count; i++)
		code = judge(loader, try_put(loader, &loader->batch[i], 1), loader->batch[i].key,
					 "is refused");
	return code;
}

/* A lease that an earlier import has granted is used as it is. */
static int
provide_lease(Loader *loader, const etcdwatch_kv *kv)
{
	etcdwatch_client *client = loader->call->client;
	etcdwatch_status status = ETCDWATCH_OK;
	int code;

	if (!loader->knows_leases)
		status = etcdwatch_leases(client, 0, remember_listed, loader);
	loader->knows_leases = true;
	if (status != ETCDWATCH_OK || tfind(&kv->lease, &loader->leases, compare_ids) != NULL)
		return report_call(loader->call, status);

	if (loader->is_dry)
		status = etcdwatch_begin(client);
	if (status == ETCDWATCH_OK)
		status = etcdwatch_lease_grant_id(client, kv->lease, loader->lease_ttl_ms, NULL);
	if (loader->is_dry)
		etcdwatch_rollback(client);
	code = judge(loader, status, kv->key, "has a lease that cannot be granted");
	if (status != ETCDWATCH_OK)
		return code;
	loader->granted++;
	return remember_lease(loader, kv->lease);
}

static void
clear_batch(Loader *loader)
{
	for (size_t i = 0; i < loader->count; i++)
	{
		free((char *) loader->batch[i].key.data);
		free((char *) loader->batch[i].value.data);
	}
	loader->count = loader->bytes = 0;
}

int
loader_begin(Loader *loader)
{
	if (loader->is_dry)
		return EXIT_OK;
	return report_call(loader->call, etcdwatch_begin(loader->call->client));
}

int
loader_add(Loader *loader, const etcdwatch_kv *kv)
{
	etcdwatch_kv *added = &loader->batch[loader->count++];
	int code = kv->lease != 0 ? provide_lease(loader, kv) : EXIT_OK;

	*added = *kv;
	if (loader->is_dry)
		added->lease = 0; /* its grant has been taken back */
	loader->bytes += kv->value.length;
	if (code == EXIT_OK &&
		(loader->count == LOADER_BATCH_KEYS || loader->bytes >= BATCH_BYTES))
		code = loader_send(loader);
	return code;
}

int
loader_send(Loader *loader)
{
	int code;

	if (loader->count == 0)
		return EXIT_OK;
	code = loader->is_dry
			   ? try_batch(loader)
			   : report_call(loader->call, put(loader, loader->batch, loader->count));
	loader->sent += loader->count;
	clear_batch(loader);
	return code;
}

int
loader_finish(Loader *loader)
{
	if (loader->is_dry)
		return EXIT_OK;
	return report_call(loader->call, etcdwatch_commit(loader->call->client));
}

void
loader_free(Loader *loader)
{
	etcdwatch_rollback(loader->call->client);
	clear_batch(loader);
	tdestroy(loader->leases, free);
}
