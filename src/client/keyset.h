/*
 * keyset.h
 *	  The keys that a mirror has reported, so that it can tell which have vanished.
 */
#ifndef ETCDWATCH_KEYSET_H
#define ETCDWATCH_KEYSET_H

#include "etcdwatch.h"

typedef struct KeySet
{
	struct KnownKey *keys;
	unsigned load; /* the owner advances it at each load; adding stamps a key with it */
} KeySet;

extern bool ew_keyset_add(KeySet *set, etcdwatch_bytes key);
extern void ew_keyset_remove(KeySet *set, etcdwatch_bytes key);
extern void ew_keyset_clear(KeySet *set);

/*
 * Visits the keys that the present load has not added, until a visit returns other than
 * ETCDWATCH_OK.  A visit may remove its key, which has a zero byte after its end.
 */
extern etcdwatch_status
ew_keyset_visit_vanished(KeySet *set, etcdwatch_status (*visit)(void *, etcdwatch_bytes),
						 void *arg);

#endif
