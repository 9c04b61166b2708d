/*
 * keys.c
 *	  The keys and values of the workload, and the numbers that stand for them.
 */
#include "keys.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define JSON_HEAD "{\"v\": \""
#define JSON_TAIL "\"}"

#define BINARY(ending)                                                                   \
	{                                                                                    \
		"/bin/" ending, sizeof("/bin/" ending) - 1                                       \
	}

static const char *const prefixes[GROUP_COUNT] = {
	"/bin/", "/kv/", "/leased/", "/lock/", "/member/", "/receipt/", "/row/", "/wide/"};

/* Zero bytes, escapes, broken UTF-8, and keys that are prefixes of others. */
static const PackedBytes binary_keys[GROUP_SIZE] = {
	BINARY("\0"),	BINARY("\0\0"),		BINARY("\0\1"),	 BINARY("\0\xff"),
	BINARY("\1"),	BINARY("\\"),		BINARY("\\x41"), BINARY("a"),
	BINARY("a\0"),	BINARY("a\0z"),		BINARY("\x7f"),	 BINARY("\x80"),
	BINARY("\xc3"), BINARY("\xc3\xa9"), BINARY("\xff"),	 BINARY("\xff\xff")};

static char names[KEY_LIMIT][32];
static PackedBytes stored[KEY_LIMIT + 1];

PackedBytes
text_bytes(const char *text)
{
	return (PackedBytes){text, strlen(text)};
}

void
keys_init(void)
{
	for (int64_t key = 1; key < KEY_LIMIT; key++)
	{
		Group group = key_group(key);
		int place = (int) (key - group_start(group));

		snprintf(names[key], sizeof(names[key]), "%s%0*d", prefixes[group],
				 group == GROUP_WIDE ? 4 : 2, place);
		stored[key] = group == GROUP_BINARY ? binary_keys[place] : text_bytes(names[key]);
	}
}

PackedBytes
group_prefix(Group group)
{
	return text_bytes(prefixes[group]);
}

int64_t
group_start(Group group)
{
	return 1 + group * GROUP_SIZE;
}

int64_t
group_end(Group group)
{
	return group == GROUP_WIDE ? KEY_LIMIT : group_start(group + 1);
}

Group
key_group(int64_t key)
{
	return (Group) smaller((key - 1) / GROUP_SIZE, GROUP_WIDE);
}

/* What a recording calls it. That is the key itself, unless the key is binary. */
const char *
key_name(int64_t key)
{
	return key > 0 && key < KEY_LIMIT ? names[key] : NULL;
}

/* None for 0 and KEY_LIMIT, which are open bounds. */
PackedBytes
key_bytes(int64_t key)
{
	return stored[key];
}

const char *
key_row_id(int64_t key)
{
	return names[key] + strlen(prefixes[key_group(key)]);
}

static int
compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* 0 for a name that is not the workload's. */
int64_t
key_named(const char *name)
{
	const char *found =
		bsearch(name, names[1], KEY_LIMIT - 1, sizeof(names[0]), compare_names);

	return found ? (int64_t) ((found - names[0]) / sizeof(names[0])) : 0;
}

static int
compare_bytes(const void *a, const void *b)
{
	const PackedBytes *left = a;
	const PackedBytes *right = b;
	int order = memcmp(left->data, right->data, smaller(left->length, right->length));

	return order ? order : compare_numbers(left->length, right->length);
}

/* 0 for a key that is not the workload's. */
int64_t
key_number(PackedBytes key)
{
	const PackedBytes *found =
		key.length ? bsearch(&key, stored + 1, KEY_LIMIT - 1, sizeof(key), compare_bytes)
				   : NULL;

	return found ? found - stored : 0;
}

/* Takes a prefix off the front, if it is there. */
static bool
skip(PackedBytes *bytes, PackedBytes prefix)
{
	if (bytes->length < prefix.length ||
		memcmp(bytes->data, prefix.data, prefix.length) != 0)
		return false;
	bytes->data += prefix.length;
	bytes->length -= prefix.length;
	return true;
}

bool
key_has_prefix(int64_t key, PackedBytes prefix)
{
	PackedBytes bytes = stored[key];

	return skip(&bytes, prefix);
}

/* Most values are short. A few are toasted, and larger than the smallest log. */
static size_t
padding_size(int64_t key, uint64_t bits)
{
	if (key_group(key) == GROUP_WIDE)
		return 0;
	if (bits % 500 == 0)
		return MAX_VALUE_SIZE - 100;
	return (bits >> 16) % (bits % 10 == 0 ? 3000 : 40);
}

/* What a client writes. The buffer holds MAX_VALUE_SIZE bytes. */
PackedBytes
value_bytes(int64_t key, int64_t value, char *buffer)
{
	bool binary = key_group(key) == GROUP_BINARY;
	uint64_t bits = scramble(value);
	char *next = buffer + sprintf(buffer, "%" PRId64 "%c", value, binary ? '\0' : ':');

	for (size_t left = padding_size(key, bits); left > 0; left--)
		*next++ =
			(char) (binary ? scramble(bits + left) : 'a' + scramble(bits + left) % 26);
	return (PackedBytes){buffer, next - buffer};
}

/* The number of a value as the server shows it, if every byte of it is right. */
int64_t
value_number(int64_t key, PackedBytes shown)
{
	Group group = key_group(key);
	bool is_row = group == GROUP_MEMBER || group == GROUP_ROW || group == GROUP_WIDE;
	char expected[MAX_VALUE_SIZE];
	char digits[16] = {0};
	int64_t value;

	if (shown.length == 0 || !skip(&shown, text_bytes(is_row ? JSON_HEAD : "")))
		return GARBLED_VALUE;
	memcpy(digits, shown.data, smaller(shown.length, sizeof(digits) - 1));
	value = strtoll(digits, NULL, 10);
	if (value <= 0 || !skip(&shown, value_bytes(key, value, expected)) ||
		!skip(&shown, text_bytes(is_row ? JSON_TAIL : "")) || shown.length > 0)
		return GARBLED_VALUE;
	return value;
}
