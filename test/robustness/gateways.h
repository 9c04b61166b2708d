/*
 * gateways.h
 *	  The gateways, as children of this process. They count from 1.
 */
#ifndef ROBUSTNESS_GATEWAYS_H
#define ROBUSTNESS_GATEWAYS_H

#include "cluster.h"
#include "grpc.h"

extern void gateways_start(int64_t count);
extern int64_t gateways_count(void);

/* Both give up on a gateway that has crashed, or that ends badly. */
extern void gateways_inspect(void);
extern void gateways_stop(void);

/* Faults: one of them is ended, and started again. */
extern bool gateway_kill(Node *unused, Random *chance);
extern bool gateway_restart(Node *unused, Random *chance);

/* NULL if it takes no connection now. */
extern GrpcChannel *gateway_connect(int64_t number);

#endif
