/*
 * keys.h
 *	  Keys, ranges and prefixes.
 *
 * A key, a bound or a value is any bytes.  It is held as a detoasted "text", which
 * has the layout of bytea, and is compared byte by byte.
 */
#ifndef ETCDWATCH_KEYS_H
#define ETCDWATCH_KEYS_H

#include "compat.h"

#define MAX_KEY_BYTES 2000
#define MAX_VALUE_BYTES (64 * 1024 * 1024)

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

/* The arguments for a "%.*s" that prints what is known to be text. */
#define KEY_ARGS(key) text_size(key), VARDATA_ANY(key)

static inline int
key_compare(const text *a, const text *b)
{
	int a_size = (int) VARSIZE_ANY_EXHDR(a);
	int b_size = (int) VARSIZE_ANY_EXHDR(b);
	int order = memcmp(VARDATA_ANY(a), VARDATA_ANY(b), Min(a_size, b_size));

	return order != 0 ? order : a_size - b_size;
}

/* keys.c */
extern bool bytes_are_text(const text *bytes);
extern char *key_shown(const text *key);
extern bool key_has_prefix(const text *key, const text *prefix);
extern void key_check_size(int size);
extern void value_check_size(const text *key, int64 size);
extern text *text_copy(const text *value);
extern text *key_successor(const text *key);
extern List *keys_sort_unique(List *keys);
extern KeyRange range_of_key(text *key);
extern KeyRange range_of_prefix(text *prefix);
extern void range_narrow(KeyRange *range, text *low, text *high);
extern bool range_is_one_key(const KeyRange *range);
extern bool range_ends_by(const KeyRange *range, const text *key);
extern bool range_has_key(const KeyRange *range, const text *key);
extern bool range_within_prefix(const KeyRange *range, text *prefix);
extern bool range_touches(const KeyRange *range, const text *first, const text *last);

/* keyset.c.  Ranges in order, none of which is empty or touches another. */
typedef struct KeySet
{
	KeyRange *ranges;
	int count;
} KeySet;

extern KeySet keyset_of(const KeyRange *ranges, int count);
extern KeySet keyset_of_prefixes(List *prefixes);
extern KeySet keyset_narrow(const KeySet *keys, text *low, text *high);
extern KeyRange keyset_hull(const KeySet *keys);
extern int keyset_search(const KeySet *keys, const text *key);
extern bool keyset_has_key(const KeySet *keys, const text *key);
extern bool keyset_touches(const KeySet *keys, const text *first, const text *last);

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
