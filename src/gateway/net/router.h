/*
 * router.h
 *	  Decides who answers a request.
 */
#ifndef GATEWAY_NET_ROUTER_H
#define GATEWAY_NET_ROUTER_H

#include "net/exchange.h"

/* Gives an exchange whose head has come a handler, or else its whole response. */
extern void route_request(Exchange *exchange);

#endif
