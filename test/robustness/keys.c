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

static const char *const prefixes[GROUP_COUNT] = {
	"/kv/", "/leased/", "/lock/", "/member/", "/receipt/", "/row/", "/wide/"};

static char names[KEY_LIMIT][32];

void
keys_init(void)
{
	for (int64_t key = 1; key < KEY_LIMIT; key++)
	{
		Group group = key_group(key);

		snprintf(names[key], sizeof(names[key]), "%s%0*d", prefixes[group],
				 group == GROUP_WIDE ? 4 : 2, (int) (key - group_start(group)));
	}
}

const char *
group_prefix(Group group)
{
	return prefixes[group];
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

/* NULL for 0 and KEY_LIMIT, which are open bounds. */
const char *
key_name(int64_t key)
{
	return key > 0 && key < KEY_LIMIT ? names[key] : NULL;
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

/* 0 for a key that is not the workload's. */
int64_t
key_number(const char *name)
{
	const char *found =
		bsearch(name, names[1], KEY_LIMIT - 1, sizeof(names[0]), compare_names);

	return found ? (int64_t) ((found - names[0]) / sizeof(names[0])) : 0;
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
char *
value_text(int64_t key, int64_t value, char *buffer)
{
	uint64_t bits = scramble(value);
	char *next = buffer + sprintf(buffer, "%" PRId64 ":", value);

	for (size_t left = padding_size(key, bits); left > 0; left--)
		*next++ = (char) ('a' + scramble(bits + left) % 26);
	*next = '\0';
	return buffer;
}

/* The number of a value as the server shows it, if every byte of it is right. */
int64_t
value_number(int64_t key, const char *text)
{
	Group group = key_group(key);
	bool is_row = group == GROUP_MEMBER || group == GROUP_ROW || group == GROUP_WIDE;
	const char *head = is_row ? JSON_HEAD : "";
	char expected[MAX_VALUE_SIZE];
	int64_t value;
	size_t length;

	if (strncmp(text, head, strlen(head)) != 0)
		return GARBLED_VALUE;
	text += strlen(head);
	value = strtoll(text, NULL, 10);
	length = strlen(value_text(key, value, expected));
	if (value <= 0 || strncmp(text, expected, length) != 0 ||
		strcmp(text + length, is_row ? JSON_TAIL : "") != 0)
		return GARBLED_VALUE;
	return value;
}
