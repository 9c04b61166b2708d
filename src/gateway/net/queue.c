/*
 * queue.c
 *	  Bytes on their way.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "net/queue.h"

#define MIN_CAPACITY 192

static void
make_room(ByteQueue *queue, size_t length)
{
	size_t taken = queue->memory ? (size_t) (queue->front - queue->memory) : 0;

	/* Bytes move no more often than others were taken, which keeps the cost linear. */
	if (taken > 0 && taken >= queue->length)
	{
		memcpy(queue->memory, queue->front, queue->length);
		taken = 0;
	}
	if (queue->memory == NULL || taken + queue->length + length > queue->capacity)
	{
		queue->capacity =
			MAX(taken + queue->length + length, MAX(2 * queue->capacity, MIN_CAPACITY));
		queue->memory = allocated(realloc(queue->memory, queue->capacity));
	}
	queue->front = queue->memory + taken;
}

uint8_t *
queue_extend(ByteQueue *queue, size_t length)
{
	if (queue->memory == NULL ||
		length > queue->capacity - (queue->front - queue->memory) - queue->length)
		make_room(queue, length);
	queue->length += length;
	return queue->front + queue->length - length;
}

void
queue_add(ByteQueue *queue, const void *bytes, size_t length)
{
	if (length > 0)
		memcpy(queue_extend(queue, length), bytes, length);
}

void
queue_print(ByteQueue *queue, const char *format, ...)
{
	va_list arguments;
	char *text;
	int length;

	va_start(arguments, format);
	length = vasprintf(&text, format, arguments);
	va_end(arguments);
	queue_add(queue, allocated(length < 0 ? NULL : text), length);
	free(text);
}

void
queue_take(ByteQueue *queue, size_t length)
{
	if (length == queue->length)
		queue_clear(queue);
	else
	{
		queue->front += length;
		queue->length -= length;
	}
}

void
queue_clear(ByteQueue *queue)
{
	free(queue->memory);
	*queue = (ByteQueue){0};
}
