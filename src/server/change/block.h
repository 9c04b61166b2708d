/*
 * block.h
 *	  What a writer may ask of its commit, beyond one revision for its notes.
 */
#ifndef ETCDWATCH_CHANGE_BLOCK_H
#define ETCDWATCH_CHANGE_BLOCK_H

#include "change/change.h"

/* commit.c.  Events that need no resolving, for consecutive revisions. */
typedef struct RevisionBlock
{
	EventSet *sets;
	int count;
	bool waits; /* for other transactions; or else the commit fails with 40001 */
} RevisionBlock;

/* The revisions of one commit. */
typedef struct Numbers
{
	int64 previous; /* the store as the commit found it */
	int64 first;
	int64 last;
} Numbers;

extern void commit_submit_block(const RevisionBlock *submitted);
extern Numbers commit_last_numbers(void);
extern void commit_require_flush(void);

/* phantoms.c */
typedef void (*NewcomerHandler)(text *key, void *arg);

extern void phantoms_guard(Space *space, const KeyRange *range, int64 after,
						   NewcomerHandler handle, void *arg);
extern void phantoms_hold_off(Space *space, const KeySet *keys);

#endif
