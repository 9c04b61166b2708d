/*
 * etcdwatch.h
 *	  What every layer shares: limits, settings, errors, keys and events.
 */
#ifndef ETCDWATCH_H
#define ETCDWATCH_H

#include "compat.h"
#include "inject.h"

#define EXTENSION_NAME "etcdwatch"

#define MAX_KEY_BYTES 2000
#define MAX_VALUE_BYTES (64 * 1024 * 1024)
#define MIN_TTL MILLISECONDS(100)

#define ERRCODE_REVISION_GONE MAKE_SQLSTATE('W', 'L', '0', '0', '1')
#define ERRCODE_FUTURE_REVISION MAKE_SQLSTATE('W', 'L', '0', '0', '2')
#define ERRCODE_LEASE_GONE MAKE_SQLSTATE('W', 'L', '0', '0', '3')
#define ERRCODE_LOCK_NOT_HELD MAKE_SQLSTATE('W', 'L', '0', '0', '4')

/* Times and durations are in microseconds. */
#define MILLISECONDS(n) ((n) *INT64CONST(1000))
#define SECONDS(n) ((n) *INT64CONST(1000000))

/* Later than any time, and higher than any revision. */
#define NEVER PG_INT64_MAX

/* The shared state of one database; see shmem/shmem.h. */
typedef struct Space Space;

/* settings.c */
extern int log_size_kb;
extern int key_cache_size_kb;
extern int max_leases;
extern int max_databases;
extern int max_workers;
extern int retention_seconds;
extern int max_history_size_kb;

extern void settings_define(void);

/*
 * One version of a key.  Zero stands for "none" in every number, so a key that
 * is being created has no create_revision yet.
 */
typedef struct Event
{
	text *key;
	text *value; /* NULL in a delete */
	int64 create_revision;
	int64 version;
	int64 lease;
	int64 replaces; /* ticket of the version before, if the key existed */
} Event;

/* keys.c.  Keys are detoasted text, compared as bytes. */
typedef struct KeyRange
{
	text *low;	/* inclusive */
	text *high; /* exclusive; NULL if there is no end */
} KeyRange;

static inline int
text_size(const text *value)
{
	return value ? (int) VARSIZE_ANY_EXHDR(value) : 0;
}

/* Copy into a buffer that has room for so many bytes, and cut off the rest. */
static inline void
text_set(text *into, const text *value, int room)
{
	int size = Min(text_size(value), room);

	SET_VARSIZE(into, VARHDRSZ + size);
	memcpy(VARDATA(into), VARDATA_ANY(value), size);
}

/* The arguments for a "%.*s" that prints a key. */
#define KEY_ARGS(key) text_size(key), VARDATA_ANY(key)

static inline int
key_compare(const text *a, const text *b)
{
	int a_size = (int) VARSIZE_ANY_EXHDR(a);
	int b_size = (int) VARSIZE_ANY_EXHDR(b);
	int order = memcmp(VARDATA_ANY(a), VARDATA_ANY(b), Min(a_size, b_size));

	return order != 0 ? order : a_size - b_size;
}

extern bool key_has_prefix(const text *key, const text *prefix);
extern void key_check_size(int size);
extern void value_check_size(const text *key, int64 size);
extern text *text_copy(const text *value);
extern text *key_successor(const text *key);
extern List *keys_sort_unique(List *keys);
extern KeyRange range_of_key(text *key);
extern KeyRange range_of_prefix(text *prefix);
extern void range_narrow(KeyRange *range, text *low, text *high);
extern bool range_ends_by(const KeyRange *range, const text *key);
extern bool range_has_key(const KeyRange *range, const text *key);
extern bool range_within_prefix(const KeyRange *range, text *prefix);
extern bool range_touches(const KeyRange *range, const text *first, const text *last);

/* prefixes.c.  An index of structs whose first member is a Prefixed. */
typedef struct Prefixed
{
	text *prefix;
	struct Prefixed *outer; /* the nearest earlier item whose prefix covers this one */
} Prefixed;

extern void prefixes_link(List *sorted);
extern void *prefixes_covering(List *sorted, const text *key);
extern void *prefixes_after(List *sorted, const text *key);
extern void *prefixes_overlapping(List *sorted, const KeyRange *range);

#endif
