/*
 * json_in.c
 *	  Turns JSON into a message.
 *
 * It takes all that some release of etcd takes: names also in lowerCamelCase, integers as
 * numbers or strings, enums by name or number, and base64 of either alphabet, padded or
 * not.  Unknown members are ignored.  Jansson's limit on nesting bounds the recursion.
 */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/evp.h>

#include "net/json_mapping.h"
#include "rpc.pb-c.h"

/* Up to here, a number with a fraction or an exponent is exact. */
#define MAX_EXACT_REAL 9007199254740992.0

typedef struct Reader
{
	Scratch *scratch;
	json_error_t *error;
} Reader;

static ProtobufCMessage *read_message(Reader *reader, json_t *object,
									  const ProtobufCMessageDescriptor *type);

static bool
complain(Reader *reader, const char *name, const char *expected)
{
	snprintf(reader->error->text, sizeof(reader->error->text), "\"%s\" must be %s", name,
			 expected);
	return false;
}

static bool
read_integer(json_t *value, bool is_signed, int64_t *number)
{
	const char *text = json_string_value(value);
	double real = json_real_value(value);
	char *end;

	if (text != NULL)
	{
		errno = 0;
		*number =
			is_signed ? strtoimax(text, &end, 10) : (int64_t) strtoumax(text, &end, 10);
		return isdigit((uint8_t) text[is_signed && text[0] == '-']) && *end == '\0' &&
			   errno == 0;
	}
	if (json_is_integer(value))
		*number = json_integer_value(value);
	else if (json_is_real(value) && real > -MAX_EXACT_REAL && real < MAX_EXACT_REAL &&
			 real == (double) (int64_t) real)
		*number = (int64_t) real;
	else
		return false;
	return is_signed || *number >= 0;
}

static bool
read_enum(json_t *value, const ProtobufCEnumDescriptor *type, int *number)
{
	const char *name = json_string_value(value);
	const ProtobufCEnumValue *named =
		name ? protobuf_c_enum_descriptor_get_value_by_name(type, name) : NULL;
	int64_t wide;

	if (named != NULL)
		wide = named->value;
	else if (!read_integer(value, true, &wide) || wide < INT32_MIN || wide > INT32_MAX)
		return false;
	*number = wide;
	return true;
}

/*
 * Rewrites base64 in the standard alphabet, without padding or the breaks of base64(1).
 */
static bool
normalize_base64(const char *text, uint8_t *digits, size_t *count)
{
	static const char alphabet[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	for (*count = 0;; text++)
	{
		size_t standard = strspn(text, alphabet);

		memcpy(digits + *count, text, standard);
		*count += standard;
		text += standard;
		if (*text == '-' || *text == '_')
			digits[(*count)++] = *text == '-' ? '+' : '/';
		else if (*text != '\n' && *text != '\r')
			break;
	}
	return text[strspn(text, "=\r\n")] == '\0' && *count % 4 != 1;
}

static bool
read_bytes(Reader *reader, json_t *value, ProtobufCBinaryData *bytes)
{
	size_t length = json_string_length(value);
	uint8_t *digits = scratch_allocate(reader->scratch, length + 3);
	size_t count;

	bytes->data = scratch_allocate(reader->scratch, (length + 3) / 4 * 3);
	if (!json_is_string(value) || digits == NULL || bytes->data == NULL ||
		!normalize_base64(json_string_value(value), digits, &count))
		return false;
	bytes->len = count * 3 / 4;
	while (count % 4 != 0)
		digits[count++] = 'A';
	return EVP_DecodeBlock(bytes->data, digits, count) >= 0;
}

/* rpc.proto declares a nested Txn as bytes. */
static bool
read_nested_txn(Reader *reader, json_t *value, ProtobufCBinaryData *bytes)
{
	ProtobufCMessage *txn =
		read_message(reader, value, &etcdserverpb__txn_request__descriptor);

	if (txn == NULL)
		return false;
	bytes->len = protobuf_c_message_get_packed_size(txn);
	bytes->data = scratch_allocate(reader->scratch, bytes->len);
	if (bytes->data != NULL)
		protobuf_c_message_pack(txn, bytes->data);
	return bytes->data != NULL;
}

static bool
read_value(Reader *reader, json_t *value, const ProtobufCFieldDescriptor *field,
		   void *place)
{
	switch (field->type)
	{
		case PROTOBUF_C_TYPE_INT64:
		case PROTOBUF_C_TYPE_UINT64:
			return read_integer(value, field->type == PROTOBUF_C_TYPE_INT64, place) ||
				   complain(reader, field->name, "an integer of 64 bits");
		case PROTOBUF_C_TYPE_BOOL:
			*(protobuf_c_boolean *) place = json_is_true(value);
			return json_is_boolean(value) ||
				   complain(reader, field->name, "true or false");
		case PROTOBUF_C_TYPE_ENUM:
			return read_enum(value, field->descriptor, place) ||
				   complain(reader, field->name, "the name or the number of a choice");
		case PROTOBUF_C_TYPE_STRING:
			*(const char **) place = json_string_value(value);
			return json_is_string(value) || complain(reader, field->name, "a string");
		case PROTOBUF_C_TYPE_BYTES:
			if (strcmp(field->name, "request_txn") == 0)
				return read_nested_txn(reader, value, place);
			return read_bytes(reader, value, place) ||
				   complain(reader, field->name, "a string in base64");
		default:
			*(ProtobufCMessage **) place = read_message(reader, value, field->descriptor);
			return *(ProtobufCMessage **) place != NULL;
	}
}

static bool
read_field(Reader *reader, json_t *value, const ProtobufCFieldDescriptor *field,
		   ProtobufCMessage *message)
{
	void *place = (char *) message + field->offset;
	void *quantifier = (char *) message + field->quantifier_offset;
	size_t size = field_value_size(field);
	char *elements;

	if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
		*(uint32_t *) quantifier = field->id;
	if (field->label != PROTOBUF_C_LABEL_REPEATED)
		return read_value(reader, value, field, place);
	if (!json_is_array(value))
		return complain(reader, field->name, "an array");
	elements = scratch_allocate(reader->scratch, json_array_size(value) * size);
	if (elements == NULL)
		return false;
	*(char **) place = elements;
	*(size_t *) quantifier = json_array_size(value);
	for (size_t i = 0; i < json_array_size(value); i++)
		if (!read_value(reader, json_array_get(value, i), field, elements + i * size))
			return false;
	return true;
}

static json_t *
find_member(json_t *object, const char *name)
{
	json_t *value = json_object_get(object, name);
	char camel[64];
	size_t length = 0;

	if (value != NULL || strchr(name, '_') == NULL)
		return value;
	for (const char *c = name; *c != '\0' && length < sizeof(camel) - 1; c++)
		if (*c != '_')
			camel[length++] = c > name && c[-1] == '_' ? toupper((uint8_t) *c) : *c;
	camel[length] = '\0';
	return json_object_get(object, camel);
}

static ProtobufCMessage *
read_message(Reader *reader, json_t *object, const ProtobufCMessageDescriptor *type)
{
	ProtobufCMessage *message = scratch_allocate(reader->scratch, type->sizeof_message);

	if (message == NULL ||
		!(json_is_object(object) || complain(reader, type->short_name, "an object")))
		return NULL;
	protobuf_c_message_init(type, message);
	for (unsigned i = 0; i < type->n_fields; i++)
	{
		json_t *value = find_member(object, type->fields[i].name);

		if (value != NULL && !json_is_null(value) &&
			!read_field(reader, value, &type->fields[i], message))
			return NULL;
	}
	return message;
}

ProtobufCMessage *
message_from_json(json_t *value, const ProtobufCMessageDescriptor *type, Scratch *scratch,
				  json_error_t *error)
{
	Reader reader = {scratch, error};

	return read_message(&reader, value, type);
}
