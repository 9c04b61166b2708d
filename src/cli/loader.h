/*
 * loader.h
 *	  Sends an import's keys and leases to the server, or tries each and takes it back.
 */
#ifndef CLI_LOADER_H
#define CLI_LOADER_H

#include "command.h"

#define LOADER_BATCH_KEYS 2000

typedef struct Loader
{
	/* Set by the caller. */
	const Call *call;
	bool in_bytes;
	bool is_dry; /* refusals are then reported and counted, and end nothing */
	int64_t lease_ttl_ms;

	size_t sent;
	size_t granted;
	size_t refusals;

	bool knows_leases; /* those of the server have been added to the next */
	void *leases;	   /* a tsearch tree of the ids that need no grant */
	etcdwatch_kv batch[LOADER_BATCH_KEYS];
	size_t count;
	size_t bytes;
} Loader;

/* Each returns an exit code.  Nothing takes effect before the finish. */
extern int loader_begin(Loader *loader);
extern int loader_add(Loader *loader, const etcdwatch_kv *kv); /* takes over its data */
extern int loader_send(Loader *loader);						   /* what is still held */
extern int loader_finish(Loader *loader);

extern void loader_free(Loader *loader);

#endif
