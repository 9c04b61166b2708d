/*
 * json_out.c
 *	  Turns a message into JSON.
 *
 * Fields keep the names that they have in the .proto files.  64-bit integers are
 * strings, bytes are base64, and a field that has its default is left out: clients test
 * for presence.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/evp.h>

#include "log.h"
#include "net/json_mapping.h"

size_t
field_value_size(const ProtobufCFieldDescriptor *field)
{
	switch (field->type)
	{
		case PROTOBUF_C_TYPE_INT64:
		case PROTOBUF_C_TYPE_UINT64:
			return sizeof(int64_t);
		case PROTOBUF_C_TYPE_BOOL:
			return sizeof(protobuf_c_boolean);
		case PROTOBUF_C_TYPE_ENUM:
			return sizeof(int);
		case PROTOBUF_C_TYPE_BYTES:
			return sizeof(ProtobufCBinaryData);
		case PROTOBUF_C_TYPE_STRING:
		case PROTOBUF_C_TYPE_MESSAGE:
			return sizeof(void *);
		default:
			log_fatal("the type of the field \"%s\" has no JSON mapping", field->name);
	}
}

json_t *
text_to_json(const char *text)
{
	json_t *value = json_string(text ? text : "");
	char *ascii;

	if (value != NULL || text == NULL)
		return value;
	ascii = allocated(strdup(text));
	for (char *c = ascii; *c != '\0'; c++)
		if ((uint8_t) *c > 127)
			*c = '?';
	value = json_string(ascii);
	free(ascii);
	return value;
}

static json_t *
bytes_to_json(const ProtobufCBinaryData *bytes)
{
	uint8_t *text = allocated(malloc(bytes->len / 3 * 4 + 5));
	json_t *value = json_stringn_nocheck((char *) text,
										 EVP_EncodeBlock(text, bytes->data, bytes->len));

	free(text);
	return value;
}

static json_t *
enum_to_json(const ProtobufCEnumDescriptor *type, int number)
{
	const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);

	return value ? json_string(value->name) : json_integer(number);
}

static json_t *
value_to_json(const ProtobufCFieldDescriptor *field, const void *value)
{
	char digits[24];

	switch (field->type)
	{
		case PROTOBUF_C_TYPE_INT64:
			sprintf(digits, "%" PRId64, *(const int64_t *) value);
			return json_string_nocheck(digits);
		case PROTOBUF_C_TYPE_UINT64:
			sprintf(digits, "%" PRIu64, *(const uint64_t *) value);
			return json_string_nocheck(digits);
		case PROTOBUF_C_TYPE_BOOL:
			return json_boolean(*(const protobuf_c_boolean *) value);
		case PROTOBUF_C_TYPE_ENUM:
			return enum_to_json(field->descriptor, *(const int *) value);
		case PROTOBUF_C_TYPE_BYTES:
			return bytes_to_json(value);
		case PROTOBUF_C_TYPE_STRING:
			return text_to_json(*(char *const *) value);
		default:
			return message_to_json(*(ProtobufCMessage *const *) value);
	}
}

static bool
is_default(const ProtobufCFieldDescriptor *field, const void *value)
{
	static const char zeros[sizeof(int64_t)];

	if (field->type == PROTOBUF_C_TYPE_BYTES)
		return ((const ProtobufCBinaryData *) value)->len == 0;
	if (memcmp(value, zeros, field_value_size(field)) == 0)
		return true;
	return field->type == PROTOBUF_C_TYPE_STRING && **(char *const *) value == '\0';
}

/* NULL if the field is to be left out. */
static json_t *
field_to_json(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	const void *value = (const char *) message + field->offset;
	const void *quantifier = (const char *) message + field->quantifier_offset;
	json_t *array;

	if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
		return *(const uint32_t *) quantifier == field->id ? value_to_json(field, value)
														   : NULL;
	if (field->label != PROTOBUF_C_LABEL_REPEATED)
		return is_default(field, value) ? NULL : value_to_json(field, value);
	if (*(const size_t *) quantifier == 0)
		return NULL;
	array = allocated(json_array());
	for (size_t i = 0; i < *(const size_t *) quantifier; i++)
		json_array_append_new(
			array, allocated(value_to_json(field, *(char *const *) value +
													  i * field_value_size(field))));
	return array;
}

json_t *
message_to_json(const ProtobufCMessage *message)
{
	const ProtobufCMessageDescriptor *type = message->descriptor;
	json_t *object = allocated(json_object());

	for (unsigned i = 0; i < type->n_fields; i++)
	{
		json_t *value = field_to_json(message, &type->fields[i]);

		if (value != NULL)
			json_object_set_new_nocheck(object, type->fields[i].name, value);
	}
	return object;
}
