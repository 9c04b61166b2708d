/*
 * settings.c
 *	  The defaults of the options.
 */
#include "net/settings.h"

Settings settings = {
	.service = SERVICE_SETTINGS_DEFAULT,
	.listen_client_urls = (char *[]){"http://127.0.0.1:2379", NULL},
	.max_connections = 10000,
	.max_concurrent_streams = 20000,
	.max_calls = 100000,
	.read_timeout_ms = 30 * 1000,
	.idle_timeout_ms = 600 * 1000,
};

struct event_base *event_loop;
