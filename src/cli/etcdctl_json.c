/*
 * etcdctl_json.c
 *	  Keys, events and results as -w json prints them.
 *
 * All bytes are in base64, and whatever is empty, zero or false is left out.
 */
#include "etcdctl_json.h"
#include "own_json.h"

#define EVENT_DELETE 1

static json_t *
add_number(json_t *object, const char *name, int64_t number)
{
	return number != 0 ? own_json_add(object, name, json_integer(number)) : object;
}

static json_t *
add_flag(json_t *object, const char *name, bool flag)
{
	return flag ? own_json_add(object, name, json_true()) : object;
}

json_t *
etcdctl_json_header(int64_t revision)
{
	return add_number(json_object(), "revision", revision);
}

json_t *
etcdctl_json_kv(const etcdwatch_kv *kv)
{
	json_t *object = own_json_add(json_object(), "key", own_json_base64(kv->key));

	object = add_number(object, "create_revision", kv->create_revision);
	object = add_number(object, "mod_revision", kv->mod_revision);
	object = add_number(object, "version", kv->version);
	if (kv->value.length > 0)
		object = own_json_add(object, "value", own_json_base64(kv->value));
	return add_number(object, "lease", kv->lease);
}

static json_t *
json_of_event(const etcdwatch_kv *event)
{
	etcdwatch_kv deleted = {.key = event->key, .mod_revision = event->mod_revision};
	etcdwatch_kv previous = {
		.key = event->key,
		.value = event->prev_value,
		.create_revision = event->prev_create_revision,
		.mod_revision = event->prev_mod_revision,
		.version = event->prev_version,
		.lease = event->prev_lease,
	};
	bool is_put = event->value.data != NULL;
	json_t *object = add_number(json_object(), "type", is_put ? 0 : EVENT_DELETE);

	object = own_json_add(object, "kv", etcdctl_json_kv(is_put ? event : &deleted));
	if (previous.value.data != NULL)
		object = own_json_add(object, "prev_kv", etcdctl_json_kv(&previous));
	return object;
}

json_t *
etcdctl_json_watch(int64_t revision, const etcdwatch_kv *event)
{
	return json_pack("{so so si sb sb}", "Header", etcdctl_json_header(revision),
					 "Events",
					 event ? json_pack("[o]", json_of_event(event)) : json_array(),
					 "CompactRevision", 0, "Canceled", false, "Created", false);
}

static json_t *
add_responses(json_t *object, const etcdwatch_op *txn, const etcdwatch_result *result)
{
	static const char *const names[] = {
		[ETCDWATCH_OP_GET] = "response_range",
		[ETCDWATCH_OP_PUT] = "response_put",
		[ETCDWATCH_OP_DELETE] = "response_delete_range",
		[ETCDWATCH_OP_TXN] = "response_txn",
	};
	const etcdwatch_op *ops = result->succeeded ? txn->on_success : txn->on_failure;
	json_t *list = json_array();

	for (size_t i = 0; list != NULL && i < result->result_count; i++)
	{
		json_t *response = json_pack("{s{so}}", "Response", names[ops[i].kind],
									 etcdctl_json_result(&ops[i], &result->results[i]));

		if (json_array_append_new(list, response) != 0)
		{
			json_decref(list);
			list = NULL;
		}
	}
	return own_json_add(object, "responses", list);
}

json_t *
etcdctl_json_result(const etcdwatch_op *op, const etcdwatch_result *result)
{
	json_t *object = json_pack("{so}", "header", etcdctl_json_header(result->revision));
	bool has_kvs = result->kv_count > 0;

	switch (op->kind)
	{
		case ETCDWATCH_OP_GET:
			if (has_kvs)
				object =
					own_json_add(object, "kvs", own_json_list(result, etcdctl_json_kv));
			return add_number(add_flag(object, "more", result->more), "count",
							  result->count);
		case ETCDWATCH_OP_PUT:
			return has_kvs ? own_json_add(object, "prev_kv", etcdctl_json_kv(result->kvs))
						   : object;
		case ETCDWATCH_OP_DELETE:
			object = add_number(object, "deleted", result->count);
			if (has_kvs)
				object = own_json_add(object, "prev_kvs",
									  own_json_list(result, etcdctl_json_kv));
			return object;
		default:
			object = add_flag(object, "succeeded", result->succeeded);
			return result->result_count > 0 ? add_responses(object, op, result) : object;
	}
}
