/*
 * metrics.h
 *	  Counts calls, and prints all metrics in Prometheus's text format.
 */
#ifndef GATEWAY_NET_METRICS_H
#define GATEWAY_NET_METRICS_H

#include "net/queue.h"
#include "service/service.h"

typedef struct MethodCounters
{
	uint64_t started;
	uint64_t handled[GRPC_CODES];
	uint64_t received; /* messages */
	uint64_t sent;
	uint64_t received_bytes;
	uint64_t sent_bytes;
} MethodCounters;

extern void metrics_start(void);
extern void metrics_stop(void);

extern MethodCounters *method_counters(const Method *method);

/* Prints the transports' metrics, the process's, and those that a probe gave. */
extern void metrics_print(ByteQueue *page, bool is_ready, const Metric *metrics,
						  size_t count);

#endif
