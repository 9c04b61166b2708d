/*
 * client.h
 *	  Single, blocking calls.
 *
 * A part of <etcdwatch.h>, which is the one to include.
 */
#ifndef ETCDWATCH_CLIENT_PART_H
#define ETCDWATCH_CLIENT_PART_H

#include "types.h"

/*
 * Client: one blocking call at a time.  It connects when it has no connection, and
 * never repeats a call.  Pointers for results may be NULL.  A revision of 0 is the
 * newest, and a lease of 0 is none.
 */
typedef struct etcdwatch_client etcdwatch_client;

typedef struct etcdwatch_query
{
	etcdwatch_keys keys;
	int64_t revision;
	int64_t limit;
	bool keys_only;
	bool no_metadata; /* leave revisions, version and lease 0, which is faster */
} etcdwatch_query;

/* The arguments of track().  Lists end with NULL, and NULL keeps the default. */
typedef struct etcdwatch_tracking
{
	const char *table;
	const char *prefix;
	const char *const *columns;
	const char *const *key_columns;
	const char *lease_column;
} etcdwatch_tracking;

etcdwatch_client *etcdwatch_client_new(const etcdwatch_options *options);
void etcdwatch_client_free(etcdwatch_client *client);
void etcdwatch_client_disconnect(etcdwatch_client *client); /* until the next call */
const etcdwatch_error *etcdwatch_client_error(const etcdwatch_client *client);

/*
 * Asks the server to give up the call in progress, and blocks until it has been told.
 * For a signal handler that has interrupted the call.
 */
void etcdwatch_client_cancel(etcdwatch_client *client);

typedef struct etcdwatch_server
{
	bool has_bytes;		/* the extension is at 1.1 or later */
	bool converts_text; /* the bytes of its text are not UTF-8 */
	bool is_standby;
} etcdwatch_server;

etcdwatch_status etcdwatch_probe(etcdwatch_client *client, etcdwatch_server *server);

/* As in a probe, but with no round trip once there is a connection. */
etcdwatch_status etcdwatch_converts_text(etcdwatch_client *client, bool *converts);

/* Calls between these take effect together.  After a refusal, a commit rolls back. */
etcdwatch_status etcdwatch_begin(etcdwatch_client *client);
etcdwatch_status etcdwatch_commit(etcdwatch_client *client);
void etcdwatch_rollback(etcdwatch_client *client);

etcdwatch_status etcdwatch_revision(etcdwatch_client *client, int64_t *revision);

/* Reads page by page, all at one revision.  The callback must not use the client. */
etcdwatch_status etcdwatch_range(etcdwatch_client *client, const etcdwatch_query *query,
								 etcdwatch_entry_fn on_entry, void *arg);
etcdwatch_status etcdwatch_count(etcdwatch_client *client, const etcdwatch_query *query,
								 int64_t *count);

etcdwatch_status etcdwatch_put(etcdwatch_client *client, const char *key,
							   const char *value, int64_t lease);

/* Both lists end with NULL. */
etcdwatch_status etcdwatch_put_many(etcdwatch_client *client, const char *const *keys,
									const char *const *values);
etcdwatch_status etcdwatch_delete(etcdwatch_client *client, const etcdwatch_keys *keys,
								  int64_t *deleted);
etcdwatch_status etcdwatch_compact(etcdwatch_client *client, int64_t revision);

etcdwatch_status etcdwatch_lease_grant(etcdwatch_client *client, int64_t ttl_ms,
									   etcdwatch_lease *lease);
etcdwatch_status etcdwatch_lease_grant_id(etcdwatch_client *client, int64_t id,
										  int64_t ttl_ms, etcdwatch_lease *lease);
etcdwatch_status etcdwatch_lease_renew(etcdwatch_client *client, int64_t id,
									   etcdwatch_lease *lease);
etcdwatch_status etcdwatch_lease_revoke(etcdwatch_client *client, int64_t id);

/* Rows of the view leases, with times in seconds: one lease's, or all for id 0. */
etcdwatch_status etcdwatch_leases(etcdwatch_client *client, int64_t id,
								  etcdwatch_row_fn on_row, void *arg);
etcdwatch_status etcdwatch_lease_keys(etcdwatch_client *client, int64_t id,
									  etcdwatch_row_fn on_row, void *arg);

/* The one row of track() holds the prefix. */
etcdwatch_status etcdwatch_track(etcdwatch_client *client,
								 const etcdwatch_tracking *tracking,
								 etcdwatch_row_fn on_row, void *arg);
etcdwatch_status etcdwatch_untrack(etcdwatch_client *client, const char *table);
etcdwatch_status etcdwatch_server_status(etcdwatch_client *client,
										 etcdwatch_row_fn on_row, void *arg);

/* 1.1: more arguments of track(). */
typedef struct etcdwatch_tracking_extras
{
	const char *const *exclude_columns;
	bool concurrently; /* hold no writer; not between begin and commit */
} etcdwatch_tracking_extras;

etcdwatch_status etcdwatch_track_with(etcdwatch_client *client,
									  const etcdwatch_tracking *tracking,
									  const etcdwatch_tracking_extras *extras,
									  etcdwatch_row_fn on_row, void *arg);

/* 1.1: rows of the view consumers, with the lag in seconds. */
etcdwatch_status etcdwatch_consumers(etcdwatch_client *client, etcdwatch_row_fn on_row,
									 void *arg);
etcdwatch_status etcdwatch_consumer_drop(etcdwatch_client *client, const char *name);

/* 1.1: a client's calls in bytes.  Each does what its namesake does in text. */
typedef struct etcdwatch_query_bytes
{
	const etcdwatch_span *spans;
	size_t span_count; /* at least 1 */
	int64_t revision;
	int64_t limit;
	bool keys_only;
} etcdwatch_query_bytes;

/* Sets *revision, at which it reads, before the first callback. */
etcdwatch_status etcdwatch_range_bytes(etcdwatch_client *client,
									   const etcdwatch_query_bytes *query,
									   etcdwatch_kv_fn on_kv, void *arg,
									   int64_t *revision);

/* Ignores the limit. */
etcdwatch_status etcdwatch_count_bytes(etcdwatch_client *client,
									   const etcdwatch_query_bytes *query,
									   int64_t *count);
etcdwatch_status etcdwatch_put_bytes(etcdwatch_client *client, etcdwatch_bytes key,
									 etcdwatch_bytes value, int64_t lease);

/* Takes the key, value and lease of each. */
etcdwatch_status etcdwatch_put_many_bytes(etcdwatch_client *client,
										  const etcdwatch_kv *kvs, size_t count);
etcdwatch_status etcdwatch_delete_bytes(etcdwatch_client *client,
										const etcdwatch_span *span, int64_t *deleted);
etcdwatch_status etcdwatch_lease_keys_bytes(etcdwatch_client *client, int64_t id,
											etcdwatch_kv_fn on_key, void *arg);

#endif
