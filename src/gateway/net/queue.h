/*
 * queue.h
 *	  Bytes on their way: added at the back, taken from the front, and always contiguous.
 *
 * A zeroed queue is empty, and one that is emptied gives its memory back, so that
 * thousands of quiet streams hold none.
 */
#ifndef GATEWAY_NET_QUEUE_H
#define GATEWAY_NET_QUEUE_H

#include <stddef.h>
#include <stdint.h>

#include "log.h"

typedef struct ByteQueue
{
	uint8_t *memory;
	size_t capacity;
	uint8_t *front;
	size_t length;
} ByteQueue;

/* Adds bytes, for the caller to fill before it next changes the queue. */
extern uint8_t *queue_extend(ByteQueue *queue, size_t length);
extern void queue_add(ByteQueue *queue, const void *bytes, size_t length);
extern void queue_print(ByteQueue *queue, const char *format, ...) PRINTF_LIKE(2);

extern void queue_take(ByteQueue *queue, size_t length);
extern void queue_clear(ByteQueue *queue);

#endif
