/*
 * settings.h
 *	  What the options say about listening, and the limits that no option changes.
 */
#ifndef GATEWAY_NET_SETTINGS_H
#define GATEWAY_NET_SETTINGS_H

#include "service/service.h"

/* A request's line and headers. */
#define MAX_HEAD_BYTES (32 * 1024)

/* All the requests of which only a part has come. */
#define MAX_PARTIAL_BYTES ((size_t) 256 << 20)

/* The replies that one connection has not read. */
#define MAX_UNREAD_BYTES ((size_t) 256 << 20)

typedef struct Settings
{
	ServiceSettings service;
	char **listen_client_urls; /* lists end with NULL */
	char **host_whitelist;
	bool allow_anyone;

	const char *cert_file;
	const char *key_file;
	const char *trusted_ca_file;
	bool client_cert_auth;

	size_t max_connections;
	size_t max_concurrent_streams; /* on one connection */
	size_t max_calls;			   /* on all */
	int64_t read_timeout_ms;
	int64_t idle_timeout_ms;
} Settings;

/* Both are set before anything listens. */
extern Settings settings;
extern struct event_base *event_loop;

static inline size_t
max_message_bytes(void)
{
	return settings.service.max_request_bytes + MESSAGE_MARGIN_BYTES;
}

#endif
