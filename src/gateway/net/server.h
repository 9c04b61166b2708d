/*
 * server.h
 *	  Runs the gateway from its first listener to its last reply.
 */
#ifndef GATEWAY_NET_SERVER_H
#define GATEWAY_NET_SERVER_H

#include <stdbool.h>

/*
 * Serves until SIGTERM or SIGINT.  Returns false, having logged why, if it cannot
 * start.
 */
extern bool server_run(void);

#endif
