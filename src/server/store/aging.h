/*
 * aging.h
 *	  How old history is, and making sure that it can be given up.
 */
#ifndef ETCDWATCH_STORE_AGING_H
#define ETCDWATCH_STORE_AGING_H

#include "store/history.h"

/* ages.c */
extern TimestampTz commit_made_by(Snapshot snapshot, const Commit *commit,
								  TimestampTz earliest);

/* reserve.c */
extern void reserve_room_to_reclaim(void);

#endif
