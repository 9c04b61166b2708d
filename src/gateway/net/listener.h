/*
 * listener.h
 *	  Listens on the URLs of the settings, and opens a connection for each client.
 */
#ifndef GATEWAY_NET_LISTENER_H
#define GATEWAY_NET_LISTENER_H

#include <stdbool.h>

/* Returns false, having logged why, if a URL cannot be served or would admit anyone. */
extern bool listeners_open(void);

/* Resumes accepting where that was stopped for lack of descriptors. */
extern void listeners_sweep(void);
extern void listeners_close(void);

#endif
