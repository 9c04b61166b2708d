/* A growable run of bytes, and memory that cannot be refused. */
#ifndef BUFFER_H
#define BUFFER_H

#include <stddef.h>
#include <stdint.h>

typedef struct Buffer
{
	char *data;
	size_t length;
	size_t capacity;
} Buffer;

extern void buffer_append(Buffer *buffer, const void *data, size_t length);

/* These two append in network byte order. */
extern void buffer_append_int32(Buffer *buffer, uint32_t value);
extern void buffer_append_int64(Buffer *buffer, uint64_t value);

/* Zeroed memory that lasts as long as the process. */
extern void *allocate(size_t count, size_t size);

#endif
