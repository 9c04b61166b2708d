/* The NAME=VALUE arguments of one run. */
#ifndef OPTIONS_H
#define OPTIONS_H

#include <stdint.h>

typedef struct Options
{
	const char *postgres; /* a connection string, or */
	int64_t etcd;		  /* a port on loopback */
	const char *standby;  /* where watchers connect, if not to "postgres" */

	int64_t clients;
	int64_t watchers;
	double warmup;		  /* seconds that are not measured */
	int64_t warmup_items; /* and the warm-up lasts at least for so many items */
	double seconds;		  /* seconds that are measured */
	int64_t count;		  /* operations, events or rows, as the workload says */

	const char *prefix;
	int64_t keys;	   /* the keys are the prefix and the numbers below this one */
	int64_t stride;	   /* only every stride-th of them exists */
	int64_t size;	   /* bytes in a value */
	int64_t batch;	   /* keys or leases in a request */
	int64_t revision;  /* read at it, or watch after it */
	int64_t keys_only; /* read no values */
	int64_t split;	   /* let a watch split a revision */
	int64_t leases;

	const char **statements; /* one for each sql=... */
	int statement_count;
} Options;

extern Options options;

extern void options_parse(int count, char **arguments);

#endif
