/*
 * json_api.h
 *	  etcd's HTTP API: the same calls as gRPC's, in JSON.
 */
#ifndef GATEWAY_NET_JSON_API_H
#define GATEWAY_NET_JSON_API_H

#include "net/exchange.h"

/* Begins the call that the path names.  Returns false if it names none. */
extern bool json_api_serve(Exchange *exchange, const char *path);

#endif
