/*
 * http.h
 *	  The two versions of HTTP.
 */
#ifndef GATEWAY_NET_HTTP_H
#define GATEWAY_NET_HTTP_H

#include "net/connection.h"

/* Each sets the connection's protocol and session. */
extern void http1_begin(Connection *connection);
extern void http2_begin(Connection *connection);

#endif
