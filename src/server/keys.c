/*
 * keys.c
 *	  The order of keys, their limits, and ranges of them.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "etcdwatch.h"

#define ASCII_BLOCK 128

/* How many of these bytes, from the first, are text in the database's encoding. */
static int
text_length_of(const char *bytes, int size)
{
	return pg_encoding_verifymbstr(GetDatabaseEncoding(), bytes, size);
}

/*
 * Is each byte from 1 to 127, and so text in every encoding?  Compilers turn this loop,
 * which has a fixed length and no exit, into SIMD.
 */
static inline bool
is_plain_block(const char *bytes)
{
	uint8 seen = 0;

	for (int i = 0; i < ASCII_BLOCK; i++)
		seen |= (uint8) bytes[i] | (uint8) (bytes[i] - 1);
	return !IS_HIGHBIT_SET(seen);
}

/* How many of these bytes, from the first, are in such blocks. */
static int
plain_length_of(const char *bytes, int size)
{
	int plain = 0;

	while (size - plain >= ASCII_BLOCK && is_plain_block(bytes + plain))
		plain += ASCII_BLOCK;
	return plain;
}

/* Are they valid in the database's encoding, and without a zero byte? */
bool
bytes_are_text(const text *bytes)
{
	const char *data = VARDATA_ANY(bytes);
	int size = text_size(bytes);
	int plain = plain_length_of(data, size);

	return plain == size || plain + text_length_of(data + plain, size - plain) == size;
}

/* A key or a bound for a message, with \xNN for each byte that is not text. */
char *
key_shown(const text *key)
{
	const char *bytes = VARDATA_ANY(key);
	int left = Min(text_size(key), MAX_KEY_BYTES);
	StringInfoData shown;

	initStringInfo(&shown);
	while (left > 0)
	{
		int valid = text_length_of(bytes, left);

		if (valid > 0)
			appendBinaryStringInfo(&shown, bytes, valid);
		else
			appendStringInfo(&shown, "\\x%02x", (uint8) *bytes);
		bytes += Max(valid, 1);
		left -= Max(valid, 1);
	}
	return shown.data;
}

bool
key_has_prefix(const text *key, const text *prefix)
{
	return text_size(key) >= text_size(prefix) &&
		   memcmp(VARDATA_ANY(key), VARDATA_ANY(prefix), text_size(prefix)) == 0;
}

/* These two raise 54000 for what cannot be stored. */
void
key_check_size(int size)
{
	if (size > MAX_KEY_BYTES)
		ereport(
			ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("key is too long"),
			 errdetail("It has %d bytes, and the limit is %d.", size, MAX_KEY_BYTES)));
}

void
value_check_size(const text *key, int64 size)
{
	if (size > (int64) MAX_VALUE_BYTES)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("value of key \"%s\" is too large", key_shown(key)),
						errdetail("It has %lld bytes, and the limit is %d.",
								  (long long) size, MAX_VALUE_BYTES)));
}

/* A copy with a full header; NULL for NULL. */
text *
text_copy(const text *value)
{
	return value ? cstring_to_text_with_len(VARDATA_ANY(value), text_size(value)) : NULL;
}

/* The lowest bound above "key". */
text *
key_successor(const text *key)
{
	int size = text_size(key);
	text *bound = palloc(VARHDRSZ + size + 1);

	SET_VARSIZE(bound, VARHDRSZ + size + 1);
	memcpy(VARDATA(bound), VARDATA_ANY(key), size);
	VARDATA(bound)[size] = '\0';
	return bound;
}

/* The range that holds this key alone.  It borrows the key. */
KeyRange
range_of_key(text *key)
{
	return (KeyRange){key, key_successor(key)};
}

/* The range of the keys that begin with a prefix.  It borrows the prefix. */
KeyRange
range_of_prefix(text *prefix)
{
	text *end = text_copy(prefix);
	unsigned char *bytes = (unsigned char *) VARDATA(end);
	int size = text_size(end);

	while (size > 0 && bytes[size - 1] == 0xFF)
		size--;
	if (size == 0)
		return (KeyRange){prefix, NULL};
	bytes[size - 1]++;
	SET_VARSIZE(end, VARHDRSZ + size);
	return (KeyRange){prefix, end};
}

/* Intersect with [low, high).  Either bound may be NULL. */
void
range_narrow(KeyRange *range, text *low, text *high)
{
	if (low && key_compare(low, range->low) > 0)
		range->low = low;
	if (high && !range_ends_by(range, high))
		range->high = high;
}

/* Is it what range_of_key() gives? */
bool
range_is_one_key(const KeyRange *range)
{
	int size = text_size(range->low);

	return text_size(range->high) == size + 1 && VARDATA_ANY(range->high)[size] == '\0' &&
		   key_has_prefix(range->high, range->low);
}

/* Is the whole range below "key"? */
bool
range_ends_by(const KeyRange *range, const text *key)
{
	return range->high && key_compare(range->high, key) <= 0;
}

bool
range_has_key(const KeyRange *range, const text *key)
{
	return range_touches(range, key, key);
}

/* Does every key of the range begin with the prefix? */
bool
range_within_prefix(const KeyRange *range, text *prefix)
{
	text *end;

	if (!key_has_prefix(range->low, prefix))
		return false;
	end = range_of_prefix(prefix).high;
	return end == NULL || range_ends_by(range, end);
}

/* Could one of the keys from "first" to "last", both included, be in the range? */
bool
range_touches(const KeyRange *range, const text *first, const text *last)
{
	return key_compare(last, range->low) >= 0 && !range_ends_by(range, first);
}

static int
compare_cells(const ListCell *a, const ListCell *b)
{
	return key_compare(lfirst(a), lfirst(b));
}

/* Sorts the list in place, and returns a copy without repeats. */
List *
keys_sort_unique(List *keys)
{
	List *unique = NIL;
	ListCell *cell;

	list_sort(keys, compare_cells);
	foreach(cell, keys)
	{
		if (unique == NIL || key_compare(llast(unique), lfirst(cell)) != 0)
			unique = lappend(unique, lfirst(cell));
	}
	return unique;
}
