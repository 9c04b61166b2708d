#include "buffer.h"

#include <endian.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

void
buffer_append(Buffer *buffer, const void *data, size_t length)
{
	if (length == 0)
		return;
	if (buffer->length + length > buffer->capacity)
	{
		buffer->capacity = 2 * (buffer->length + length);
		buffer->data = realloc(buffer->data, buffer->capacity);
		if (buffer->data == NULL)
			errx(1, "out of memory");
	}
	memcpy(buffer->data + buffer->length, data, length);
	buffer->length += length;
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
		errx(1, "out of memory");
	return memory;
}
