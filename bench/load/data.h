/* The keys and values that both stores are given. */
#ifndef DATA_H
#define DATA_H

#include <stddef.h>
#include <stdint.h>

typedef struct Key
{
	char text[128];
	size_t length;
} Key;

/* The prefix and the number, padded so that keys sort as their numbers do. */
extern Key key_for(const char *prefix, int64_t number);

extern Key key_copy(const void *bytes, size_t length);

/* The first key of a prefix, and the first past it. */
extern Key prefix_key(const char *prefix);
extern Key prefix_end(const char *prefix);

/* The number that ends a key. */
extern int64_t key_number(const char *key, size_t length);

/*
 * options.size letters and digits, or any bytes under options.bytes, which do not
 * compress. Not terminated.
 */
extern const char *random_value(void);

extern int64_t random_below(int64_t limit);

#endif
