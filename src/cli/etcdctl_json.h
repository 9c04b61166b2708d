/*
 * etcdctl_json.h
 *	  Keys, events and results as -w json prints them.  Each gives NULL on failure.
 */
#ifndef CLI_ETCDCTL_JSON_H
#define CLI_ETCDCTL_JSON_H

#include <etcdwatch.h>
#include <jansson.h>

extern json_t *etcdctl_json_header(int64_t revision);
extern json_t *etcdctl_json_kv(const etcdwatch_kv *kv);

/* Without an event, it reports progress. */
extern json_t *etcdctl_json_watch(int64_t revision, const etcdwatch_kv *event);
extern json_t *etcdctl_json_result(const etcdwatch_op *op,
								   const etcdwatch_result *result);

#endif
