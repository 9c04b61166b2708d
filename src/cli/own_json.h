/*
 * own_json.h
 *	  Keys, events and results as --json prints them.  Each gives NULL on failure.
 */
#ifndef CLI_OWN_JSON_H
#define CLI_OWN_JSON_H

#include <etcdwatch.h>
#include <jansson.h>

/* What the name of a field gains if it holds bytes that are not text. */
#define ENCODED "_base64"

/* Both return the object, and take over their JSON arguments, which may be NULL. */
extern json_t *own_json_add(json_t *object, const char *name, json_t *value);
extern json_t *own_json_add_bytes(json_t *object, const char *name,
								  etcdwatch_bytes bytes);

extern json_t *own_json_base64(etcdwatch_bytes bytes);
extern json_t *own_json_list(const etcdwatch_result *result,
							 json_t *(*convert)(const etcdwatch_kv *kv));

extern json_t *own_json_kv(const etcdwatch_kv *kv);
extern json_t *own_json_event(const etcdwatch_kv *event);
extern json_t *own_json_result(const etcdwatch_op *op, const etcdwatch_result *result);

#endif
