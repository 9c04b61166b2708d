/*
 * aging.h
 *	  How old and how large history is, and making sure that it can be given up.
 */
#ifndef ETCDWATCH_STORE_AGING_H
#define ETCDWATCH_STORE_AGING_H

#include "store/history.h"

/* ages.c */
extern TimestampTz commit_made_by(Snapshot snapshot, const Commit *commit,
								  TimestampTz earliest);

/* sizes.c */
typedef struct HistorySize
{
	int64 keys;
	int64 current_bytes;
	int64 old_versions; /* superseded ones, and deletes */
	int64 history_bytes;
} HistorySize;

extern void history_measure(const KeyRange *range,
							HistorySize *(*totals_for)(const text *key, void *arg),
							void *arg);

/* reserve.c */
extern void reserve_room_to_reclaim(void);

#endif
