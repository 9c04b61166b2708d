#include "protobuf.h"

#include <err.h>

enum
{
	WIRE_VARINT = 0,
	WIRE_BYTES = 2,
};

static void
write_varint(Buffer *message, uint64_t value)
{
	uint8_t bytes[10];
	size_t length = 0;

	for (; value >= 0x80; value >>= 7)
		bytes[length++] = value | 0x80;
	bytes[length++] = value;
	buffer_append(message, bytes, length);
}

void
protobuf_add_integer(Buffer *message, int tag, int64_t value)
{
	write_varint(message, tag << 3 | WIRE_VARINT);
	write_varint(message, value);
}

void
protobuf_add_bytes(Buffer *message, int tag, const char *data, size_t length)
{
	write_varint(message, tag << 3 | WIRE_BYTES);
	write_varint(message, length);
	buffer_append(message, data, length);
}

void
protobuf_add_message(Buffer *message, int tag, Buffer *inner)
{
	protobuf_add_bytes(message, tag, inner->data, inner->length);
	inner->length = 0;
}

static uint64_t
read_varint(Bytes *message)
{
	uint64_t value = 0;

	for (int shift = 0; shift < 64 && message->length > 0; shift += 7)
	{
		uint8_t byte = *message->data++;

		message->length--;
		value |= (uint64_t) (byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	errx(1, "malformed integer in a message from etcd");
}

bool
protobuf_next(Bytes *message, Field *field)
{
	uint64_t header;
	uint64_t value;

	if (message->length == 0)
		return false;
	header = read_varint(message);
	value = read_varint(message);
	*field = (Field){.tag = (int) (header >> 3)};
	if ((header & 7) == WIRE_VARINT)
		field->integer = (int64_t) value;
	else if ((header & 7) == WIRE_BYTES && value <= message->length)
	{
		field->bytes = (Bytes){message->data, value};
		message->data += value;
		message->length -= value;
	}
	else
		errx(1, "malformed field in a message from etcd");
	return true;
}

Field
protobuf_find(Bytes message, int tag)
{
	Field field;

	while (protobuf_next(&message, &field))
		if (field.tag == tag)
			return field;
	return (Field){.tag = tag};
}
