/*
 * own_json.c
 *	  Keys, events and results as --json prints them.
 *
 * Encoded bytes go under another name, so that a script which expects text finds none
 * instead of taking base64 for it.
 */
#include <stdlib.h>

#include "bytes.h"
#include "own_json.h"

json_t *
own_json_add(json_t *object, const char *name, json_t *value)
{
	if (json_object_set_new_nocheck(object, name, value) == 0)
		return object;
	json_decref(object);
	return NULL;
}

json_t *
own_json_base64(etcdwatch_bytes bytes)
{
	char *text = base64_encode(bytes);
	json_t *string = json_string_nocheck(text);

	free(text);
	return string;
}

json_t *
own_json_add_bytes(json_t *object, const char *name, etcdwatch_bytes bytes)
{
	char encoded_name[32];
	json_t *string = NULL;

	if (bytes.data == NULL)
		return own_json_add(object, name, json_null());
	if (!has_zero_byte(bytes) &&
		(string = json_stringn(bytes.data, bytes.length)) != NULL)
		return own_json_add(object, name, string);
	snprintf(encoded_name, sizeof(encoded_name), "%s" ENCODED, name);
	return own_json_add(object, encoded_name, own_json_base64(bytes));
}

static json_t *
add_number(json_t *object, const char *name, int64_t number)
{
	return own_json_add(object, name, number != 0 ? json_integer(number) : json_null());
}

json_t *
own_json_list(const etcdwatch_result *result, json_t *(*convert)(const etcdwatch_kv *kv))
{
	json_t *list = json_array();

	for (size_t i = 0; i < result->kv_count; i++)
		if (json_array_append_new(list, convert(&result->kvs[i])) != 0)
		{
			json_decref(list);
			return NULL;
		}
	return list;
}

json_t *
own_json_kv(const etcdwatch_kv *kv)
{
	json_t *object = own_json_add_bytes(json_object(), "key", kv->key);

	object = own_json_add_bytes(object, "value", kv->value);
	object = add_number(object, "create_revision", kv->create_revision);
	object = add_number(object, "mod_revision", kv->mod_revision);
	object = add_number(object, "version", kv->version);
	return add_number(object, "lease", kv->lease);
}

json_t *
own_json_event(const etcdwatch_kv *event)
{
	json_t *object = json_pack("{sI ss}", "revision", (json_int_t) event->mod_revision,
							   "type", event->value.data ? "put" : "delete");

	object = own_json_add_bytes(object, "key", event->key);
	object = own_json_add_bytes(object, "value", event->value);
	object = own_json_add_bytes(object, "prev_value", event->prev_value);
	object = add_number(object, "create_revision", event->create_revision);
	object = add_number(object, "version", event->version);
	return add_number(object, "lease", event->lease);
}

static json_t *
responses_of(const etcdwatch_op *txn, const etcdwatch_result *result)
{
	const etcdwatch_op *ops = result->succeeded ? txn->on_success : txn->on_failure;
	json_t *list = json_array();

	for (size_t i = 0; i < result->result_count; i++)
		if (json_array_append_new(list, own_json_result(&ops[i], &result->results[i])) !=
			0)
		{
			json_decref(list);
			return NULL;
		}
	return list;
}

json_t *
own_json_result(const etcdwatch_op *op, const etcdwatch_result *result)
{
	json_t *object = json_object();

	if (op->kind == ETCDWATCH_OP_PUT)
		object = own_json_add_bytes(object, "key", op->span.key);
	else if (op->kind == ETCDWATCH_OP_DELETE)
		object = own_json_add(object, "deleted", json_integer(result->count));
	else if (op->kind == ETCDWATCH_OP_TXN)
		object = own_json_add(object, "succeeded", json_boolean(result->succeeded));
	else
		object = own_json_add(object, "count", json_integer(result->count));
	object = add_number(object, "revision", result->revision);

	if (op->kind == ETCDWATCH_OP_TXN)
		return own_json_add(object, "responses", responses_of(op, result));
	if (op->kind == ETCDWATCH_OP_GET)
		return own_json_add(object, "kvs", own_json_list(result, own_json_kv));
	if (op->with_prev)
		return own_json_add(object, "prev_kvs", own_json_list(result, own_json_kv));
	return object;
}
