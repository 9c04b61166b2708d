/*
 * keeper.h
 *	  What locks and elections need to know of a keeper.
 */
#ifndef ETCDWATCH_KEEPER_H
#define ETCDWATCH_KEEPER_H

#include "etcdwatch.h"

extern const etcdwatch_options *ew_keeper_options(const etcdwatch_keeper *keeper);

/* When the lease is next to be renewed, and from when it counts as lost. */
extern int64_t ew_lease_interval_ms(int64_t ttl_ms);
extern int64_t ew_lease_lost_at(const etcdwatch_lease *lease);

#endif
