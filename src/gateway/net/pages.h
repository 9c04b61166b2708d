/*
 * pages.h
 *	  What operators and their probes get: the version, health and metrics.
 */
#ifndef GATEWAY_NET_PAGES_H
#define GATEWAY_NET_PAGES_H

#include "net/exchange.h"

/* Serves the page that the path names.  Returns false if it names none. */
extern bool pages_serve(Exchange *exchange, const char *path);

#endif
