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

/* Adds so many bytes for the caller to fill, and gives their place. */
extern char *buffer_extend(Buffer *buffer, size_t length);
extern void buffer_append(Buffer *buffer, const void *data, size_t length);

/* These two append in network byte order. */
extern void buffer_append_int32(Buffer *buffer, uint32_t value);
extern void buffer_append_int64(Buffer *buffer, uint64_t value);

/* Zeroed memory. */
extern void *allocate(size_t count, size_t size);

#endif
