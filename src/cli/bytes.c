/*
 * bytes.c
 *	  Tells text from other bytes, and turns those into text and back.
 */
#include <jansson.h>
#include <resolv.h>
#include <stdlib.h>
#include <string.h>

#include "bytes.h"

bool
takes_bytes(const etcdwatch_server *server)
{
	return server->has_bytes && !server->converts_text;
}

bool
has_zero_byte(etcdwatch_bytes bytes)
{
	return bytes.data != NULL && memchr(bytes.data, '\0', bytes.length) != NULL;
}

bool
is_ascii(etcdwatch_bytes bytes)
{
	for (size_t i = 0; i < bytes.length; i++)
		if ((unsigned char) bytes.data[i] > INT8_MAX)
			return false;
	return true;
}

/* jansson accepts only UTF-8, as strictly as PostgreSQL does. */
bool
is_text(etcdwatch_bytes bytes)
{
	json_t *string = has_zero_byte(bytes) ? NULL : json_stringn(bytes.data, bytes.length);
	bool valid = string != NULL;

	json_decref(string);
	return valid;
}

char *
base64_encode(etcdwatch_bytes bytes)
{
	size_t size = (bytes.length + 2) / 3 * 4 + 1;
	char *text = malloc(size);

	if (text != NULL)
		b64_ntop((const unsigned char *) bytes.data, bytes.length, text, size);
	return text;
}

etcdwatch_bytes
base64_decode(etcdwatch_bytes text)
{
	size_t capacity = text.length / 4 * 3 + 3;
	char *data = malloc(capacity + 1);
	int length = data ? b64_pton(text.data, (unsigned char *) data, capacity) : -1;

	if (length < 0)
	{
		free(data);
		return (etcdwatch_bytes){0};
	}
	data[length] = '\0';
	return (etcdwatch_bytes){data, length};
}
