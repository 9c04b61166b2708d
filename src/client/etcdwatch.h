/*
 * etcdwatch.h
 *	  The public interface of libetcdwatch.
 *
 * A client makes single, blocking calls.  A mirror, cache, keeper, lock or election
 * works over time, on a connection of its own, and each is driven the same way:
 *
 *	  _fd	 a descriptor that never changes, and is readable when there is work
 *	  _step  does that work without blocking; the first call starts the object
 *	  _run	 steps and waits until there is a failure or a _stop
 *	  _stop  makes the current or next _step or _run return ETCDWATCH_STOPPED, once;
 *			 may be called from any thread, callback or signal handler
 *
 * A step retries by itself what may pass, such as a lost connection.  It returns any
 * other failure, and stepping on tries again after a back-off.
 *
 * The library has no global state.  An object belongs to one thread at a time unless a
 * function says otherwise.  A callback must not step, run or free the object that calls
 * it.  Strings are UTF-8; those passed in are copied, and those passed to a callback last
 * until it returns.  A _new function returns NULL and sets errno if it fails, and never
 * connects.  A _free function accepts NULL.  In every struct of settings, zero asks for
 * the default.
 *
 * What is marked "1.1" needs that version of the extension.  The rest works with 1.0 too.
 */
#ifndef ETCDWATCH_H
#define ETCDWATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#ifdef __cplusplus
#define ETCDWATCH_BEGIN_DECLS extern "C" {
#define ETCDWATCH_END_DECLS }
#else
#define ETCDWATCH_BEGIN_DECLS
#define ETCDWATCH_END_DECLS
#endif
/* clang-format on */

ETCDWATCH_BEGIN_DECLS

#pragma GCC visibility push(default)

#define ETCDWATCH_VERSION "1.1"

/* In place of a revision to start after: the newest one. */
#define ETCDWATCH_NOW INT64_C(-1)

typedef enum etcdwatch_status
{
	ETCDWATCH_OK = 0,
	ETCDWATCH_STOPPED,		   /* by _stop or _cancel */
	ETCDWATCH_UNAVAILABLE,	   /* no connection, or no answer on it */
	ETCDWATCH_COMPACTED,	   /* WL001 */
	ETCDWATCH_FUTURE_REVISION, /* WL002 */
	ETCDWATCH_LEASE_LOST,	   /* WL003, or not renewed in time */
	ETCDWATCH_LOCK_LOST,	   /* WL004, or its lease was lost */
	ETCDWATCH_LOCK_BUSY,	   /* still held by another when the wait ended */
	ETCDWATCH_REFUSED,		   /* any other error from the server */
	ETCDWATCH_CALLBACK_FAILED,
	ETCDWATCH_MISUSE,	   /* a bad argument, or a call at the wrong time */
	ETCDWATCH_NO_RESOURCES /* out of memory, descriptors or threads */
} etcdwatch_status;

typedef struct etcdwatch_error
{
	etcdwatch_status status;
	int callback_code; /* what the callback returned, for ETCDWATCH_CALLBACK_FAILED */
	char sqlstate[6];  /* empty unless the server raised the error */
	char message[1024];
} etcdwatch_error;

typedef struct etcdwatch_options
{
	const char *conninfo; /* a database name, connection string or URI */
	const char *host;	  /* these three apply where conninfo is silent */
	const char *port;
	const char *user;

	bool long_poll;	  /* wait inside watch(), for poolers, instead of by LISTEN */
	bool fail_fast;	  /* do not retry until the server has answered once */
	int page_rows;	  /* most rows in one reply: 10,000 (and about 1 MB) */
	int timeout_ms;	  /* silence after which a step reconnects: 15,000 */
	int retry_min_ms; /* longest first back-off: 100 */
	int retry_max_ms; /* longest back-off: 5,000 */

	void (*on_retry)(void *arg, const etcdwatch_error *cause, int delay_ms);
	void (*on_notice)(void *arg, const char *message);
	int64_t (*clock_ms)(void *arg); /* replaces CLOCK_BOOTTIME, for tests */
	void *arg;
} etcdwatch_options;

/* A set of keys.  All that is given must hold; with nothing given, it is every key. */
typedef struct etcdwatch_keys
{
	const char *prefix;
	bool exact;			  /* only the key that equals prefix; give no bounds */
	const char *from_key; /* inclusive */
	const char *to_key;	  /* exclusive */
} etcdwatch_keys;

/* A key as it stands, or a change to it.  A number that SQL gives as NULL is 0. */
typedef struct etcdwatch_entry
{
	const char *key;
	const char *value;		/* NULL for a delete, and with keys_only */
	const char *prev_value; /* NULL without with_prev */
	int64_t create_revision;
	int64_t mod_revision; /* of a change, its revision */
	int64_t version;
	int64_t lease;
} etcdwatch_entry;

/* Any bytes, with no terminator, and never converted.  NULL data stands for none. */
typedef struct etcdwatch_bytes
{
	const char *data;
	size_t length;
} etcdwatch_bytes;

typedef enum etcdwatch_span_kind
{
	ETCDWATCH_SPAN_KEY,	   /* the key alone */
	ETCDWATCH_SPAN_PREFIX, /* all that begin with it */
	ETCDWATCH_SPAN_RANGE,  /* from it up to but not including the end */
	ETCDWATCH_SPAN_FROM	   /* it, and all after it */
} etcdwatch_span_kind;

/* A set of keys.  A list of these stands for their union. */
typedef struct etcdwatch_span
{
	etcdwatch_span_kind kind;
	etcdwatch_bytes key;
	etcdwatch_bytes end;
} etcdwatch_span;

/* These point into the string, and do not copy it. */
etcdwatch_bytes etcdwatch_text(const char *text);
etcdwatch_span etcdwatch_key(const char *key);
etcdwatch_span etcdwatch_prefix(const char *prefix);

/* An etcdwatch_entry in bytes, with all of the version that a change replaced. */
typedef struct etcdwatch_kv
{
	etcdwatch_bytes key;
	etcdwatch_bytes value;
	int64_t create_revision;
	int64_t mod_revision;
	int64_t version;
	int64_t lease;

	etcdwatch_bytes prev_value;
	int64_t prev_create_revision;
	int64_t prev_mod_revision;
	int64_t prev_version;
	int64_t prev_lease;
} etcdwatch_kv;

/* Points into the entry's strings. */
etcdwatch_kv etcdwatch_entry_kv(const etcdwatch_entry *entry);

typedef struct etcdwatch_lease
{
	int64_t id;
	int64_t ttl_ms;
	int64_t renewed_at_ms; /* when the last good grant or renewal was sent */
} etcdwatch_lease;

/* A column of one of the server's views. */
typedef struct etcdwatch_field
{
	const char *name;
	const char *text; /* NULL for SQL's NULL */
	bool is_number;
} etcdwatch_field;

/* Callbacks that return int return 0, or a code of their own to fail. */
typedef int (*etcdwatch_entry_fn)(void *arg, const etcdwatch_entry *entry);
typedef int (*etcdwatch_kv_fn)(void *arg, const etcdwatch_kv *kv);
typedef int (*etcdwatch_revision_fn)(void *arg, int64_t revision);
typedef int (*etcdwatch_row_fn)(void *arg, const etcdwatch_field *fields, int count);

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

/*
 * 1.1: requests as etcd has them.  Each is atomic, and has a revision of its own if it
 * changes a key.  They commit, so between begin and commit they may only read.
 */
typedef enum etcdwatch_op_kind
{
	ETCDWATCH_OP_GET,
	ETCDWATCH_OP_PUT,
	ETCDWATCH_OP_DELETE,
	ETCDWATCH_OP_TXN
} etcdwatch_op_kind;

/* What a get sorts by, or a compare looks at.  A compare cannot use the key. */
typedef enum etcdwatch_target
{
	ETCDWATCH_TARGET_KEY,
	ETCDWATCH_TARGET_VERSION,
	ETCDWATCH_TARGET_CREATE_REVISION,
	ETCDWATCH_TARGET_MOD_REVISION,
	ETCDWATCH_TARGET_VALUE,
	ETCDWATCH_TARGET_LEASE
} etcdwatch_target;

/* The stored side is on the left. */
typedef enum etcdwatch_relation
{
	ETCDWATCH_EQUAL,
	ETCDWATCH_NOT_EQUAL,
	ETCDWATCH_LESS,
	ETCDWATCH_GREATER
} etcdwatch_relation;

/* Must hold for each key.  With no key the numbers are 0, and no value compares. */
typedef struct etcdwatch_compare
{
	etcdwatch_span span;
	etcdwatch_target target;
	etcdwatch_relation relation;
	etcdwatch_bytes value; /* for ETCDWATCH_TARGET_VALUE */
	int64_t number;		   /* for the others */
} etcdwatch_compare;

typedef struct etcdwatch_op
{
	etcdwatch_op_kind kind;
	etcdwatch_target sort_by; /* of a get */
	etcdwatch_span span;	  /* of a put, one key */

	/* Of a put; the last also of a delete. */
	etcdwatch_bytes value;
	int64_t lease;
	bool keep_value;
	bool keep_lease;
	bool with_prev;

	/* Of a get, all of whose keys come in one reply. */
	bool keys_only;
	bool with_count;
	bool count_only;
	bool descending;
	int64_t revision;
	int64_t limit;

	/* Of a txn: if all compares hold, on_success runs, and otherwise on_failure. */
	const etcdwatch_compare *compares;
	size_t compare_count;
	const struct etcdwatch_op *on_success;
	size_t success_count;
	const struct etcdwatch_op *on_failure;
	size_t failure_count;
} etcdwatch_op;

typedef struct etcdwatch_result
{
	const etcdwatch_error *error; /* NULL unless the request failed; all else is then 0 */
	int64_t revision;			  /* the request's own from its first change on */
	int64_t count;				  /* keys that a get counted, or a delete removed */
	bool more;					  /* the limit of a get left keys out */
	bool succeeded;				  /* the compares of a txn held */

	const etcdwatch_kv *kvs; /* those read; or under with_prev, those replaced */
	size_t kv_count;
	const struct etcdwatch_result *results; /* of the branch that a txn took */
	size_t result_count;
} etcdwatch_result;

/* One request, in one round trip.  Results last until the next of these two calls. */
etcdwatch_status etcdwatch_execute(etcdwatch_client *client, const etcdwatch_op *op,
								   const etcdwatch_result **result);

/*
 * Independent requests, in order, with one commit for each 1,000.  One that meets a key
 * of an open transaction runs after the others of its commit, and then waits.
 *
 * Returns ETCDWATCH_OK if each got an answer, even a refusal.  Otherwise those without
 * one have the call's error, or *results is NULL if nothing was sent.
 */
etcdwatch_status etcdwatch_batch(etcdwatch_client *client, const etcdwatch_op *ops,
								 size_t count, const etcdwatch_result **results);

/*
 * Mirror: loads a set of keys at one revision, follows their changes, and loads again
 * when its place in history is gone.
 *
 * A callback that fails ends the load or revision, which is later repeated from its
 * start.  The mirror reports the first such code until the repeat succeeds.
 */
typedef struct etcdwatch_mirror etcdwatch_mirror;

typedef struct etcdwatch_mirror_config
{
	etcdwatch_keys keys;
	bool with_prev;

	/* Keep no key set, and so report no vanished keys: each load replaces all. */
	bool no_key_set;

	/* Never load: follow from after_revision, and return ETCDWATCH_COMPACTED. */
	bool changes_only;
	int64_t after_revision;

	etcdwatch_revision_fn before_load;
	etcdwatch_entry_fn on_put;
	etcdwatch_entry_fn on_delete;
	etcdwatch_revision_fn after_load;
	etcdwatch_revision_fn on_progress; /* all changes up to here have been delivered */
	void *arg;
} etcdwatch_mirror_config;

etcdwatch_mirror *etcdwatch_mirror_new(const etcdwatch_options *options);
void etcdwatch_mirror_free(etcdwatch_mirror *mirror);

/* Required before the first step, and refused after it. */
etcdwatch_status etcdwatch_mirror_configure(etcdwatch_mirror *mirror,
											const etcdwatch_mirror_config *config);

/* 1.1: more settings of a mirror. */
typedef struct etcdwatch_mirror_extras
{
	/* In place of keys.  Several must all be prefixes, unless there is on_kv. */
	const etcdwatch_span *spans;
	size_t span_count;

	/* In place of on_put and on_delete, for any bytes.  Needs spans. */
	etcdwatch_kv_fn on_kv;

	/* In place of after_revision: the first to deliver, which may be the compacted one.
	 */
	int64_t start_revision;

	/*
	 * Keep the cursor on the server under this name, and resume there without a load.
	 * Needs spans that are prefixes.
	 */
	const char *consumer;
} etcdwatch_mirror_extras;

etcdwatch_status etcdwatch_mirror_configure_with(etcdwatch_mirror *mirror,
												 const etcdwatch_mirror_config *config,
												 const etcdwatch_mirror_extras *extras);
int etcdwatch_mirror_fd(const etcdwatch_mirror *mirror);
etcdwatch_status etcdwatch_mirror_step(etcdwatch_mirror *mirror);
etcdwatch_status etcdwatch_mirror_run(etcdwatch_mirror *mirror);
void etcdwatch_mirror_stop(etcdwatch_mirror *mirror);
const etcdwatch_error *etcdwatch_mirror_error(const etcdwatch_mirror *mirror);

/* The cursor: the last revision that was applied whole, or 0. */
int64_t etcdwatch_mirror_revision(const etcdwatch_mirror *mirror);

/*
 * Cache: a copy of a prefix in memory, which always stands at one whole revision. One
 * thread steps it; any thread may read it and subscribe to it.
 */
typedef struct etcdwatch_cache etcdwatch_cache;

typedef struct etcdwatch_cache_config
{
	const char *prefix;
	size_t history_events; /* changes kept for subscribers: 100,000 */
	size_t history_bytes;  /* and their size: 64 MB */
} etcdwatch_cache_config;

etcdwatch_cache *etcdwatch_cache_new(const etcdwatch_options *options,
									 const etcdwatch_cache_config *config);

/* 1.1: more settings of a cache. */
typedef struct etcdwatch_cache_extras
{
	const etcdwatch_span *spans; /* in place of the prefix, as for a mirror */
	size_t span_count;
	bool bytes; /* hold any bytes; read its entries with etcdwatch_cache_kv */
} etcdwatch_cache_extras;

etcdwatch_cache *etcdwatch_cache_new_with(const etcdwatch_options *options,
										  const etcdwatch_cache_config *config,
										  const etcdwatch_cache_extras *extras);
void etcdwatch_cache_free(etcdwatch_cache *cache); /* cancels its subscribers */
int etcdwatch_cache_fd(const etcdwatch_cache *cache);
etcdwatch_status etcdwatch_cache_step(etcdwatch_cache *cache);
etcdwatch_status etcdwatch_cache_run(etcdwatch_cache *cache);
void etcdwatch_cache_stop(etcdwatch_cache *cache);
const etcdwatch_error *etcdwatch_cache_error(const etcdwatch_cache *cache);

/* Like run, but returns as soon as the cache is loaded and at or past the revision. */
etcdwatch_status etcdwatch_cache_await(etcdwatch_cache *cache, int64_t revision);

/* 0 until the first load, before which the cache is empty. */
int64_t etcdwatch_cache_revision(etcdwatch_cache *cache);

/* NULL if the key is absent.  The entry stays as it is until it is released. */
const etcdwatch_entry *etcdwatch_cache_get(etcdwatch_cache *cache, const char *key);
const etcdwatch_entry *etcdwatch_cache_get_bytes(etcdwatch_cache *cache,
												 etcdwatch_bytes key);
void etcdwatch_cache_release(const etcdwatch_entry *entry);

/* The whole key and value of an entry that a cache or its subscriber gave. */
etcdwatch_kv etcdwatch_cache_kv(const etcdwatch_entry *entry);

/* Visits keys in order, as of *revision.  ETCDWATCH_UNAVAILABLE until loaded. */
etcdwatch_status etcdwatch_cache_range(etcdwatch_cache *cache, const etcdwatch_keys *keys,
									   etcdwatch_entry_fn on_entry, void *arg,
									   int64_t *revision);

/*
 * Subscriber: a cursor in a cache's history.  Its callback runs in whichever thread
 * steps it, with no lock held, and gets all of one revision's changes to the prefix.
 * A step returns ETCDWATCH_COMPACTED if the history no longer reaches back to the
 * cursor.
 */
typedef struct etcdwatch_subscriber etcdwatch_subscriber;

typedef int (*etcdwatch_changes_fn)(void *arg, int64_t revision,
									const etcdwatch_entry *const *changes, size_t count);

etcdwatch_subscriber *etcdwatch_subscriber_new(etcdwatch_cache *cache, const char *prefix,
											   int64_t after_revision,
											   etcdwatch_changes_fn on_changes,
											   void *arg);
void etcdwatch_subscriber_free(etcdwatch_subscriber *subscriber);

/* Opened by the first call, so -1 with errno is possible. */
int etcdwatch_subscriber_fd(etcdwatch_subscriber *subscriber);
etcdwatch_status etcdwatch_subscriber_step(etcdwatch_subscriber *subscriber);
etcdwatch_status etcdwatch_subscriber_run(etcdwatch_subscriber *subscriber);

/* Like a _stop, but for good. */
void etcdwatch_subscriber_cancel(etcdwatch_subscriber *subscriber);

/*
 * Keeper: renews leases on the primary.  A lease is lost when the server says so, or
 * when nine tenths of its ttl have passed since its last good renewal was sent.  Any
 * thread may use a keeper.  Its callbacks must be quick: no lease is renewed
 * meanwhile.
 */
typedef struct etcdwatch_keeper etcdwatch_keeper;

/* Called after each renewal, and a last time if the lease is lost. */
typedef void (*etcdwatch_lease_fn)(void *arg, const etcdwatch_lease *lease, bool lost);

etcdwatch_keeper *etcdwatch_keeper_new(const etcdwatch_options *options);
void etcdwatch_keeper_free(etcdwatch_keeper *keeper); /* revokes nothing */
int etcdwatch_keeper_fd(const etcdwatch_keeper *keeper);
etcdwatch_status etcdwatch_keeper_step(etcdwatch_keeper *keeper); /* retries anything */
etcdwatch_status etcdwatch_keeper_run(etcdwatch_keeper *keeper);
void etcdwatch_keeper_stop(etcdwatch_keeper *keeper);

/* Unless it is being run, runs it in a thread until it is freed; _run is then refused. */
etcdwatch_status etcdwatch_keeper_start(etcdwatch_keeper *keeper);

/* The lease comes from etcdwatch_lease_grant or etcdwatch_lease_renew. */
etcdwatch_status etcdwatch_keeper_add(etcdwatch_keeper *keeper,
									  const etcdwatch_lease *lease,
									  etcdwatch_lease_fn on_lease, void *arg);

/* Once this returns, the lease's callback is not called again. */
void etcdwatch_keeper_remove(etcdwatch_keeper *keeper, int64_t id);

/*
 * Lock: grants a lease, gives it to a keeper, and queues for a name.  A step returns
 * ETCDWATCH_LOCK_LOST once when a held lock is lost; stepping on queues again.  The
 * keeper supplies the options, must be driven too, and must outlive the lock.
 */
typedef struct etcdwatch_lock etcdwatch_lock;

#define ETCDWATCH_NO_WAIT INT64_C(-1)

typedef struct etcdwatch_lock_config
{
	const char *name;
	const char *value; /* what holder() and watchers see */
	int64_t ttl_ms;	   /* 10,000 */
	int64_t wait_ms;   /* for ever; or this long, or ETCDWATCH_NO_WAIT */
} etcdwatch_lock_config;

etcdwatch_lock *etcdwatch_lock_new(etcdwatch_keeper *keeper,
								   const etcdwatch_lock_config *config);
void etcdwatch_lock_free(etcdwatch_lock *lock); /* leaves the lease to run out */
int etcdwatch_lock_fd(const etcdwatch_lock *lock);
etcdwatch_status etcdwatch_lock_step(etcdwatch_lock *lock);
etcdwatch_status etcdwatch_lock_run(etcdwatch_lock *lock);
void etcdwatch_lock_stop(etcdwatch_lock *lock);
const etcdwatch_error *etcdwatch_lock_error(const etcdwatch_lock *lock);

/* Like run, but returns once the lock is held.  Both start the keeper's thread. */
etcdwatch_status etcdwatch_lock_acquire(etcdwatch_lock *lock);

/* Leaves the queue or gives up the lock.  Blocks for at most timeout_ms or the ttl. */
etcdwatch_status etcdwatch_lock_release(etcdwatch_lock *lock);

/* For fence(); 0 unless the lock is held and its lease is known to be alive. */
int64_t etcdwatch_lock_token(const etcdwatch_lock *lock);
int64_t etcdwatch_lock_lease(const etcdwatch_lock *lock);

/* Election: a candidate that stands again when it is deposed, and sees who leads. */
typedef struct etcdwatch_election etcdwatch_election;

typedef struct etcdwatch_election_config
{
	const char *name;
	const char *proposal;
	int64_t ttl_ms; /* 10,000 */

	void (*on_elected)(void *arg, int64_t token);
	void (*on_deposed)(void *arg);
	void (*on_leader)(void *arg, const char *proposal); /* NULL when nobody leads */
	void *arg;
} etcdwatch_election_config;

etcdwatch_election *etcdwatch_election_new(etcdwatch_keeper *keeper,
										   const etcdwatch_election_config *config);
void etcdwatch_election_free(etcdwatch_election *election);
int etcdwatch_election_fd(const etcdwatch_election *election);
etcdwatch_status etcdwatch_election_step(etcdwatch_election *election);
etcdwatch_status etcdwatch_election_run(etcdwatch_election *election); /* as a lock's */
void etcdwatch_election_stop(etcdwatch_election *election);
const etcdwatch_error *etcdwatch_election_error(const etcdwatch_election *election);

/* Calls on_deposed if leading, then releases.  Stepping on queues again. */
etcdwatch_status etcdwatch_election_resign(etcdwatch_election *election);

#pragma GCC visibility pop

ETCDWATCH_END_DECLS

#endif /* ETCDWATCH_H */
