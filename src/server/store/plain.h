/*
 * plain.h
 *	  The rows by which put keys and locks are locked.
 */
#ifndef ETCDWATCH_STORE_PLAIN_H
#define ETCDWATCH_STORE_PLAIN_H

#include "store/scan.h"

typedef struct PlainKey
{
	text *key;
	int64 lease;
	int64 token;		 /* zero unless the key is a lock */
	ItemPointerData row; /* that was last found or inserted */
	StoreScan scan;
} PlainKey;

typedef bool (*PlainTest)(const PlainKey *plain, void *arg);

extern void plain_open(PlainKey *plain, text *key, LOCKMODE mode);
extern Probe plain_probe(PlainKey *plain, bool wait);
extern Probe plain_claim(PlainKey *plain, bool wait, PlainTest test, void *arg);
extern Probe plain_lock(PlainKey *plain, bool wait);
extern bool plain_try_insert(PlainKey *plain, int64 lease);
extern void plain_return_to(PlainKey *plain, ItemPointerData row);
extern void plain_update(PlainKey *plain, int64 lease, int64 token);
extern void plain_delete(PlainKey *plain);
extern void plain_close(PlainKey *plain);
extern bool plain_read(Snapshot snapshot, text *key, PlainKey *plain);
extern List *plain_keys_in(Snapshot snapshot, const KeyRange *range, int limit);
extern List *plain_lock_holders(void);
extern List *plain_keys_of_lease(int64 lease, int limit);
extern text *plain_first_key_waiting(const KeyRange *range);

#endif
