/*
 * types.h
 *	  Statuses, errors, options, keys and entries.
 *
 * A part of <etcdwatch.h>, which is the one to include.
 */
#ifndef ETCDWATCH_TYPES_PART_H
#define ETCDWATCH_TYPES_PART_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In place of a revision to start after: the newest one. */
#define ETCDWATCH_NOW INT64_C(-1)

typedef enum etcdwatch_status
{
	ETCDWATCH_OK = 0,
	ETCDWATCH_STOPPED,		   /* by _stop or _cancel */
	ETCDWATCH_UNAVAILABLE,	   /* no connection, no answer, or a write in doubt */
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

#endif
