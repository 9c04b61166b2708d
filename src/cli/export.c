/*
 * export.c
 *	  Reads the output of "etcdctl get -w json" and of our own "get --json", key by key.
 *
 * The input is any number of objects.  etcdctl writes one for all keys: {"header":
 * {...}, "kvs": [{"key": ..., "value": ...}], "count": N}, with keys and values in
 * base64, and without whatever is empty, zero or false.  We write one for each key.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "bytes.h"
#include "export.h"
#include "own_json.h"
#include "report.h"

/* One of the input's objects, as far as it has been read. */
typedef struct Object
{
	json_t *members; /* those that we know, with null for "kvs" */
	bool has_others;
	size_t entries;
	bool has_values;
} Object;

int
export_problem(Export *export, int code)
{
	export->problems++;
	return export->scanner.reads_on ? EXIT_OK : code;
}

/* The data is NULL unless the field is a string of that kind. */
static etcdwatch_bytes
bytes_in(const json_t *field, bool is_encoded)
{
	etcdwatch_bytes text = {json_string_value(field), json_string_length(field)};

	if (text.data == NULL)
		return text;
	return is_encoded ? base64_decode(text)
					  : (etcdwatch_bytes){strdup(text.data), text.length};
}

/* etcd's HTTP API gives numbers as strings. */
static bool
read_integer(const json_t *field, int64_t *number)
{
	const char *text = json_string_value(field);
	char *end;

	*number = json_integer_value(field);
	if (text == NULL)
		return field == NULL || json_is_null(field) || json_is_integer(field);
	errno = 0;
	*number = strtoimax(text, &end, 10);
	return errno == 0 && end != text && *end == '\0';
}

static const char *
read_value(const json_t *entry, bool is_ours, etcdwatch_bytes *value)
{
	const json_t *encoded = json_object_get(entry, is_ours ? "value" ENCODED : "value");
	const json_t *text = json_object_get(entry, "value");

	if (encoded != NULL)
	{
		*value = bytes_in(encoded, true);
		return value->data ? NULL : "has a value that is not in base64";
	}
	*value = is_ours ? bytes_in(text, false) : (etcdwatch_bytes){strdup(""), 0};
	return value->data ? NULL : "has no value in text, as if made with --keys-only";
}

static const char *
fault_in(const Export *export, const json_t *entry, bool is_ours, etcdwatch_kv *kv)
{
	const char *fault = read_value(entry, is_ours, &kv->value);

	if (kv->key.length > MAX_KEY_BYTES)
		return "is too long: the limit is 2,000 bytes";
	if (export->scanner.cut_a_string || kv->value.length > MAX_VALUE_BYTES)
		return "has a value that is too large: the limit is 64 MB";
	if (!read_integer(json_object_get(entry, "lease"), &kv->lease))
		return "has a lease that is not a whole number";
	return fault;
}

static int
read_entry(Export *export, const json_t *entry, bool is_ours)
{
	const json_t *encoded = json_object_get(entry, is_ours ? "key" ENCODED : "key");
	etcdwatch_kv kv = {.key = bytes_in(encoded ? encoded : json_object_get(entry, "key"),
									   encoded != NULL)};
	const char *fault = NULL;
	int code;

	export->entries++;
	if (kv.key.length > 0 && (fault = fault_in(export, entry, is_ours, &kv)) == NULL)
		return export->on_kv(export->arg, &kv);

	if (fault != NULL)
		code = report_key(EXIT_ERROR, kv.key, "%s", fault);
	else
		code = report(EXIT_ERROR, "%s: entry %zu %s", export->scanner.source,
					  export->entries,
					  export->scanner.cut_a_string ? "is too large"
					  : is_ours					   ? "has no key"
												   : "has no key in base64");
	export->scanner.cut_a_string = false;
	free((char *) kv.key.data);
	free((char *) kv.value.data);
	return export_problem(export, code);
}

static int
read_kvs(Export *export, Object *object)
{
	Scanner *scanner = &export->scanner;
	int code = EXIT_OK;

	if (scanner_accept(scanner, ']'))
		return EXIT_OK;
	do
	{
		json_t *entry = scanner_value(scanner, 0);

		if (entry == NULL)
			return EXIT_ERROR;
		object->entries++;
		object->has_values |= json_object_get(entry, "value") != NULL;
		code = read_entry(export, entry, false);
		json_decref(entry);
	} while (code == EXIT_OK && scanner_accept(scanner, ','));
	if (code != EXIT_OK || scanner_accept(scanner, ']'))
		return code;
	return scanner_expected(scanner, "',' or ']'");
}

static bool
is_known(const char *name)
{
	static const char *const names[] = {
		"header",	  "kvs",   "more",		   "count",			  "key",
		"key_base64", "value", "value_base64", "create_revision", "mod_revision",
		"version",	  "lease",
	};

	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

static int
read_member(Export *export, Object *object, const char *name)
{
	Scanner *scanner = &export->scanner;
	json_t *value;

	if (json_object_get(object->members, name) != NULL)
		return report(EXIT_ERROR, "%s, line %ld: an object has \"%s\" twice",
					  scanner->source, scanner->newlines + 1, name);
	if (!scanner_accept(scanner, ':'))
		return scanner_expected(scanner, "':'");
	if (strcmp(name, "kvs") == 0 && scanner_accept(scanner, '['))
	{
		if (json_object_set_new(object->members, name, json_null()) != 0)
			return report_errno("read the input");
		return read_kvs(export, object);
	}

	/* The cluster's id does not fit a signed integer. */
	value =
		scanner_value(scanner, strcmp(name, "lease") == 0 ? 0 : JSON_DECODE_INT_AS_REAL);
	if (value == NULL)
		return EXIT_ERROR;
	if (!is_known(name))
	{
		object->has_others = true;
		json_decref(value);
	}
	else if (json_object_set_new(object->members, name, value) != 0)
		return report_errno("read the input");
	return EXIT_OK;
}

static int
read_members(Export *export, Object *object)
{
	Scanner *scanner = &export->scanner;
	int code;

	if (scanner_accept(scanner, '}'))
		return EXIT_OK;
	do
	{
		json_t *name;

		if (scanner_peek(scanner) != '"')
			return scanner_expected(scanner, "a name in double quotes");
		if ((name = scanner_value(scanner, 0)) == NULL)
			return EXIT_ERROR;
		code = read_member(export, object, json_string_value(name));
		json_decref(name);
		if (code != EXIT_OK || (scanner->cut_a_string && !scanner->reads_on))
			return code;
	} while (scanner_accept(scanner, ','));
	return scanner_accept(scanner, '}') ? EXIT_OK
										: scanner_expected(scanner, "',' or '}'");
}

/* Refuses an export that would silently give less than etcd holds. */
static int
check_whole(Export *export, const Object *object)
{
	const char *source = export->scanner.source;
	const json_t *count = json_object_get(object->members, "count");
	int64_t matched = (int64_t) json_number_value(count);
	int code = EXIT_OK;

	if (json_is_string(count))
		read_integer(count, &matched);
	if (json_is_true(json_object_get(object->members, "more")) ||
		matched > (int64_t) object->entries)
		code = export_problem(
			export,
			report(EXIT_ERROR,
				   "%s holds only %zu of the keys that matched; export without --limit,"
				   " or remove \"more\" and \"count\" to import this part",
				   source, object->entries));
	if (code == EXIT_OK && object->entries > 0 && !object->has_values &&
		!export->all_may_be_empty)
		code = export_problem(
			export,
			report(EXIT_ERROR,
				   "%s has no values, as if made with --keys-only; if they are all"
				   " empty, use --empty-values",
				   source));
	return code;
}

static int
finish_object(Export *export, const Object *object)
{
	const json_t *members = object->members;
	const json_t *kvs = json_object_get(members, "kvs");
	bool has_key =
		json_object_get(members, "key") || json_object_get(members, "key" ENCODED);

	/* Ours always name a lease, if only null.  An event has other members too. */
	if (has_key && json_object_get(members, "lease") && kvs == NULL &&
		!object->has_others)
		return read_entry(export, members, true);
	if (export->scanner.cut_a_string)
		return report(EXIT_ERROR, "%s has a string that is too long: the limit is 64 MB",
					  export->scanner.source);
	if (json_is_object(json_object_get(members, "header")) && !has_key &&
		(kvs != NULL ? json_is_null(kvs) : !object->has_others))
		return check_whole(export, object);
	return report(EXIT_ERROR,
				  "%s, line %ld: this is not the output of \"etcdctl get -w json\" or"
				  " \"etcdwatch get --json\"",
				  export->scanner.source, export->scanner.newlines + 1);
}

static int
read_object(Export *export)
{
	Object object = {0};
	int code;

	if (!scanner_accept(&export->scanner, '{'))
		return scanner_expected(&export->scanner, "'{'");
	object.members = json_object();
	if ((code = read_members(export, &object)) == EXIT_OK)
		code = finish_object(export, &object);
	json_decref(object.members);
	return code;
}

/* As "jq --slurp" makes of several objects. */
static int
read_array(Export *export)
{
	Scanner *scanner = &export->scanner;
	int code;

	while ((code = read_object(export)) == EXIT_OK && scanner_accept(scanner, ','))
		continue;
	if (code != EXIT_OK || scanner_accept(scanner, ']'))
		return code;
	return scanner_expected(scanner, "',' or ']'");
}

int
export_read(Export *export)
{
	Scanner *scanner = &export->scanner;
	int code;

	do
		code = scanner_accept(scanner, '[') ? read_array(export) : read_object(export);
	while (code == EXIT_OK && scanner_peek(scanner) != EOF);
	return code == EXIT_OK && ferror(scanner->file) ? report_errno("read the input")
													: code;
}
