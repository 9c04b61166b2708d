/* The NAME=VALUE arguments of one run. */
#ifndef OPTIONS_H
#define OPTIONS_H

#include <stdint.h>

typedef struct Options
{
	const char *postgres; /* a connection string, or */
	int64_t etcd;		  /* a port on loopback */
	const char *standby;  /* where watchers connect, if not to "postgres" */

	/* How to speak etcd's protocol. */
	int64_t connections; /* clients share so many, if set */
	int64_t tls;
	int64_t json;
	const char *token; /* of a login */
	int64_t recipe;	   /* lock as etcd's Go client does */

	/* How to speak SQL. */
	int64_t bytes;	  /* put and get binary values, with the bytes forms */
	int64_t packed;	  /* write with batches, and read pages as one value */
	int64_t consumer; /* watch as the consumer that is named as the prefix is */
	int64_t prefixes; /* watch the prefix among so many, if set */

	int64_t clients;
	int64_t watchers;
	double warmup;		  /* seconds that are not measured */
	int64_t warmup_items; /* and the warm-up lasts at least for so many items */
	double seconds;		  /* seconds that are measured */
	int64_t periods;	  /* they are also reported in so many parts, if set */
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
