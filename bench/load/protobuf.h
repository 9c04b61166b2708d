/* The two wire types of Protocol Buffers that etcd's messages use. */
#ifndef PROTOBUF_H
#define PROTOBUF_H

#include <stdbool.h>

#include "buffer.h"

/* The unread part of a message, or the contents of a field. */
typedef struct Bytes
{
	const char *data;
	size_t length;
} Bytes;

typedef struct Field
{
	int tag;
	int64_t integer;
	Bytes bytes;
} Field;

extern void protobuf_add_integer(Buffer *message, int tag, int64_t value);
extern void protobuf_add_bytes(Buffer *message, int tag, const char *data, size_t length);

/* Moves "inner" into a field of "message", and leaves it empty. */
extern void protobuf_add_message(Buffer *message, int tag, Buffer *inner);

/* Takes the next field off a message; false at its end. */
extern bool protobuf_next(Bytes *message, Field *field);

/* The first field with this tag; zero and empty if there is none. */
extern Field protobuf_find(Bytes message, int tag);

#endif
