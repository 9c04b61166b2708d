/*
 * url.h
 *	  The URLs of listeners, and the authorities of requests.
 */
#ifndef GATEWAY_NET_URL_H
#define GATEWAY_NET_URL_H

#include <stdbool.h>

typedef struct Url
{
	bool is_tls;
	bool is_unix;
	char host[256]; /* without brackets; the path of a Unix socket */
	char port[8];	/* empty if there is none */
} Url;

/* Takes http://HOST:PORT, https://HOST:PORT, unix://PATH and unixs://PATH. */
extern bool url_parse(const char *text, Url *url);

/* Takes HOST or HOST:PORT. */
extern bool url_parse_authority(const char *text, Url *url);

/* HOST:PORT at this end of a socket, for the caller to free; NULL unless it is TCP. */
extern char *socket_authority(int fd);

#endif
