/*
 * write.h
 *	  Writing plain keys, taking locks and ending leases, with plain C arguments.
 *
 * The caller has checked that the server can be written, and that the role may
 * write the keys.
 */
#ifndef ETCDWATCH_WRITE_H
#define ETCDWATCH_WRITE_H

#include "write/ending.h"

/* In place of a mod_revision to compare with. */
#define ANY_REVISION (-1)

extern bool key_put(text *key, const text *value, int64 lease, int64 mod_revision);
extern bool key_delete(text *key, int64 mod_revision);
extern int64 keys_delete_range(KeyRange range);
extern bool key_delete_newcomer(text *key);
extern Probe key_claim(PlainKey *plain, int64 lease, bool wait);
NO_RETURN extern void key_refuse_lock(const text *key);
extern void keys_refuse_if_tracked(const KeyRange *range);
extern void key_lock_for_update(text *key);

typedef struct LockRequest
{
	text *name;
	int64 lease;
	text *value;

	/* What the last attempt found. */
	int64 token; /* zero if the lock was not had */
	bool in_doubt;
	int64 lease_left;
} LockRequest;

extern void lock_attempt(Space *space, LockRequest *request);
extern bool lock_release(Space *space, text *name, int64 lease);

#endif
