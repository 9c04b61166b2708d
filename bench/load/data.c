#include "data.h"

#include <ctype.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buffer.h"
#include "options.h"

/* Values are slices of one random text, which start at this many places. */
#define DISTINCT_VALUES 65536

Key
key_for(const char *prefix, int64_t number)
{
	Key key;

	key.length = snprintf(key.text, sizeof key.text, "%s%08" PRId64, prefix, number);
	if (key.length >= sizeof key.text)
		errx(2, "prefix \"%s\" is too long", prefix);
	return key;
}

Key
key_copy(const void *bytes, size_t length)
{
	Key key;

	if (length > sizeof key.text)
		errx(2, "a key is too long");
	memcpy(key.text, bytes, length);
	key.length = length;
	return key;
}

Key
prefix_key(const char *prefix)
{
	return key_copy(prefix, strlen(prefix));
}

Key
prefix_end(const char *prefix)
{
	Key key = prefix_key(prefix);

	key.text[key.length - 1]++;
	return key;
}

int64_t
key_number(const char *key, size_t length)
{
	int64_t number = 0;

	for (int64_t weight = 1; length > 0 && isdigit(key[length - 1]); weight *= 10)
		number += (key[--length] - '0') * weight;
	return number;
}

const char *
random_value(void)
{
	static const char alphabet[] =
		"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
	static char *text;

	if (text == NULL)
	{
		text = allocate(options.size + DISTINCT_VALUES, 1);
		for (int64_t i = 0; i < options.size + DISTINCT_VALUES; i++)
			text[i] =
				(char) (options.bytes ? random_below(256)
									  : alphabet[random_below(sizeof alphabet - 1)]);
	}
	return text + random_below(DISTINCT_VALUES);
}

int64_t
random_below(int64_t limit)
{
	return random() % limit;
}
