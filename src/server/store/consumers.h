/*
 * consumers.h
 *	  Named consumers: cursors that the server keeps, and holds history for.
 */
#ifndef ETCDWATCH_STORE_CONSUMERS_H
#define ETCDWATCH_STORE_CONSUMERS_H

#include "store/history.h"

/* All up to "after" is done, and of the next revision, the keys up to "after_key". */
typedef struct Place
{
	int64 after;
	text *after_key;
} Place;

typedef struct Consumer
{
	text *name;
	int64 id; /* tells it from an earlier one of that name */
	Oid owner;
	List *prefixes; /* of text */
	Place place;
	TimestampTz acked_at; /* zero before the first ack */
	bool lost;
	int64 pending; /* for pending.c: the oldest revision that it has yet to get */
} Consumer;

/* consumers.c */
extern bool place_precedes(const Place *a, const Place *b);
extern Consumer *consumer_read(Snapshot snapshot, text *name);
extern List *consumers_read_all(Snapshot snapshot);
extern bool consumer_insert(const Consumer *consumer);
extern Consumer *consumer_claim(StoreScan *scan, text *name, bool wait);
extern void consumer_update(StoreScan *scan, const Consumer *consumer);
extern void consumer_lose(StoreScan *scan, Consumer *consumer, const char *why);
extern void consumer_delete(StoreScan *scan);
extern void consumer_release(StoreScan *scan);
extern void consumers_lose_from(int64 revision);
extern void consumer_lock(const Consumer *consumer);
extern void consumers_pause_reclaiming(void);
extern bool consumers_admit_reclaiming(void);

/* pending.c */
extern int64 pending_find_first(List *consumers, Snapshot snapshot, int64 after,
								int64 up_to, int64 max_keys);
extern void pending_find_each(List *consumers, Snapshot snapshot, int64 after,
							  int64 up_to);
extern int64 pending_age(const Consumer *consumer, Snapshot snapshot);

#endif
