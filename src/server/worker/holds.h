/*
 * holds.h
 *	  How far named consumers let history be reclaimed.
 */
#ifndef ETCDWATCH_WORKER_HOLDS_H
#define ETCDWATCH_WORKER_HOLDS_H

#include "store/history.h"

#define NO_RECLAIMING (-1)

extern int64 holds_limit(Space *space, Snapshot snapshot, int64 floor);

#endif
