/*
 * export.c
 *	  Reads what "etcdctl get -w json" wrote, and decides what of it can be imported.
 *
 * That is one object: {"header": {...}, "kvs": [{"key": ..., "value": ...}], "count": N}.
 * Keys and values are in base64, and whatever is empty, zero or false is left out.
 */
#include <ctype.h>
#include <jansson.h>
#include <resolv.h>
#include <stdlib.h>
#include <string.h>

#include "export.h"
#include "report.h"

#define MAX_SHOWN_BYTES 200

typedef struct Bytes
{
	char *data; /* with a zero byte after the end */
	size_t length;
} Bytes;

/* An absent field is empty. */
static bool
decode(const json_t *field, Bytes *bytes)
{
	const char *base64 = field ? json_string_value(field) : "";
	size_t capacity = json_string_length(field) / 4 * 3 + 3;
	int length;

	if (base64 == NULL || (bytes->data = malloc(capacity + 1)) == NULL ||
		(length = b64_pton(base64, (unsigned char *) bytes->data, capacity)) < 0)
		return false;
	bytes->length = length;
	bytes->data[length] = '\0';
	return true;
}

/* jansson accepts only UTF-8, as strictly as PostgreSQL does. */
static bool
is_text(const Bytes *bytes)
{
	json_t *string =
		strlen(bytes->data) == bytes->length ? json_string(bytes->data) : NULL;
	bool valid = string != NULL;

	json_decref(string);
	return valid;
}

/* Names the key, with \xNN for each byte that might upset a terminal. */
static int
report_key(int code, const Bytes *key, const char *verdict)
{
	char shown[4 * MAX_SHOWN_BYTES + 1] = "";
	char *end = shown;

	for (size_t i = 0; i < key->length && i < MAX_SHOWN_BYTES; i++)
	{
		unsigned char byte = key->data[i];

		end += snprintf(end, 5, isprint(byte) ? "%c" : "\\x%02x", byte);
	}
	return report(code, "key \"%s%s\" %s", shown,
				  key->length > MAX_SHOWN_BYTES ? "..." : "", verdict);
}

static int
skip(Export *export, const Bytes *key, const char *verdict)
{
	export->skipped++;
	return report_key(EXIT_OK, key, verdict);
}

/* Takes over the data of a key and value that it accepts. */
static int
admit(Export *export, const json_t *entry, Bytes *key, Bytes *value)
{
	const json_t *lease = json_object_get(entry, "lease");
	bool is_leased =
		lease != NULL && !(json_is_number(lease) && !json_number_value(lease));
	bool key_is_binary = !is_text(key);
	bool value_is_binary = !is_text(value);

	if (key_is_binary && export->binary_keys == REMEDY_SKIP)
		return skip(export, key, "is skipped: it is not text");
	if (value_is_binary && export->binary_values == REMEDY_SKIP)
		return skip(export, key, "is skipped: its value is not text");
	if (is_leased && export->leased == REMEDY_SKIP)
		return skip(export, key, "is skipped: it has a lease");

	if (key_is_binary)
		return report_key(EXIT_ERROR, key, "is not UTF-8 text; use --binary-keys=skip");
	if (value_is_binary && export->binary_values == REMEDY_REFUSE)
		return report_key(EXIT_ERROR, key,
						  "has a value that is not UTF-8 text; use --binary-values=skip"
						  " or --binary-values=base64");
	if (is_leased && export->leased == REMEDY_REFUSE)
		return report_key(EXIT_ERROR, key,
						  "has a lease, which cannot be carried over; use --leased=skip,"
						  " or --leased=detach to keep such keys for good");

	if (value_is_binary)
	{
		free(value->data);
		value->data = strdup(json_string_value(json_object_get(entry, "value")));
		if (value->data == NULL)
			return report_errno("keep a value");
		export->encoded++;
		report_key(EXIT_OK, key, "keeps its value in base64");
	}
	export->detached += is_leased;
	export->keys[export->count] = key->data;
	export->values[export->count++] = value->data;
	key->data = value->data = NULL;
	return EXIT_OK;
}

static int
read_entry(Export *export, const json_t *entry, size_t index)
{
	Bytes key = {0};
	Bytes value = {0};
	int code;

	if (!decode(json_object_get(entry, "key"), &key) || key.length == 0)
		code = report(EXIT_ERROR, "%s: entry %zu has no key in base64", export->source,
					  index + 1);
	else if (!decode(json_object_get(entry, "value"), &value))
		code = report_key(EXIT_ERROR, &key, "has a value that is not in base64");
	else
		code = admit(export, entry, &key, &value);
	free(key.data);
	free(value.data);
	return code;
}

static bool
has_any_value(const json_t *entries)
{
	for (size_t i = 0; i < json_array_size(entries); i++)
		if (json_object_get(json_array_get(entries, i), "value") != NULL)
			return true;
	return false;
}

/* Refuses an export that would silently give less than etcd holds. */
static int
check_whole(const Export *export, const json_t *root, const json_t *entries)
{
	size_t count = json_array_size(entries);

	if (!json_is_object(json_object_get(root, "header")) ||
		(entries != NULL && !json_is_array(entries)) ||
		(entries == NULL &&
		 json_object_size(root) > 1 + !!json_object_get(root, "count")))
		return report(EXIT_ERROR, "%s is not the output of \"etcdctl get -w json\"",
					  export->source);
	if (json_is_true(json_object_get(root, "more")) ||
		json_number_value(json_object_get(root, "count")) > (double) count)
		return report(
			EXIT_ERROR,
			"%s holds only %zu of the keys that matched; export without --limit,"
			" or remove \"more\" and \"count\" to import this part",
			export->source, count);
	if (count > 0 && !export->all_may_be_empty && !has_any_value(entries))
		return report(EXIT_ERROR,
					  "%s has no values, as if made with --keys-only; if they are all"
					  " empty, use --empty-values",
					  export->source);
	return EXIT_OK;
}

static int
read_entries(Export *export, const json_t *root)
{
	const json_t *entries = json_object_get(root, "kvs");
	size_t count = json_array_size(entries);
	int code = check_whole(export, root, entries);

	if (code != EXIT_OK)
		return code;
	export->keys = calloc(count + 1, sizeof(char *));
	export->values = calloc(count + 1, sizeof(char *));
	if (export->keys == NULL || export->values == NULL)
		return report_errno("hold the keys");
	for (size_t i = 0; code == EXIT_OK && i < count; i++)
		code = read_entry(export, json_array_get(entries, i), i);
	return code;
}

int
export_read(Export *export, FILE *file)
{
	json_error_t error;

	/* The cluster's id does not fit a signed integer, and no number is needed exactly. */
	json_t *root =
		json_loadf(file, JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &error);
	int code;

	if (ferror(file))
		code = report_errno("read the input");
	else if (root == NULL)
		code = report(EXIT_ERROR,
					  "%s, line %d, column %d: %s\n"
					  "Expected the output of one \"etcdctl get -w json\", in UTF-8"
					  " with no byte-order mark.",
					  export->source, error.line, error.column, error.text);
	else
		code = read_entries(export, root);
	json_decref(root);
	return code;
}

void
export_free(Export *export)
{
	for (size_t i = 0; i < export->count; i++)
	{
		free((char *) export->keys[i]);
		free((char *) export->values[i]);
	}
	free(export->keys);
	free(export->values);
}
