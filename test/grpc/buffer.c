#include "buffer.h"

#include <endian.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

char *
buffer_extend(Buffer *buffer, size_t length)
{
	if (buffer->length + length > buffer->capacity)
	{
		buffer->capacity = 2 * (buffer->length + length);
		buffer->data = realloc(buffer->data, buffer->capacity);
		if (buffer->data == NULL)
			errx(2, "out of memory");
	}
	buffer->length += length;
	return buffer->data + buffer->length - length;
}

void
buffer_append(Buffer *buffer, const void *data, size_t length)
{
	if (length > 0)
		memcpy(buffer_extend(buffer, length), data, length);
}

void
buffer_append_int32(Buffer *buffer, uint32_t value)
{
	value = htobe32(value);
	buffer_append(buffer, &value, sizeof value);
}

void
buffer_append_int64(Buffer *buffer, uint64_t value)
{
	value = htobe64(value);
	buffer_append(buffer, &value, sizeof value);
}

void *
allocate(size_t count, size_t size)
{
	void *memory = calloc(count > 0 ? count : 1, size);

	if (memory == NULL)
		errx(2, "out of memory");
	return memory;
}
