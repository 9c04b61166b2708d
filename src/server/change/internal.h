/*
 * internal.h
 *	  The parts of a commit, for the files of this layer alone.
 */
#ifndef ETCDWATCH_CHANGE_INTERNAL_H
#define ETCDWATCH_CHANGE_INTERNAL_H

#include "change/block.h"

/* draft.c.  The events of one revision, as they are found. */
typedef struct Draft
{
	Space *space;
	EventSet set;
	int64 ticket;	/* if large */
	int64 resolved; /* the notes before this position */

	/* Events not yet written: all of them, if the transaction is small. */
	MemoryContext portion_context;
	Event *portion;
	int portion_count;
	int portion_capacity;
	int64 portion_bytes;

	StringInfoData attachments; /* an array of lease ids */
	int64 *ended_leases;		/* sorted */
	int ended_count;
} Draft;

extern Draft *draft_create(void);
extern void draft_resolve(Draft *draft);
extern void draft_take_block(Draft *draft, const RevisionBlock *block);
extern int64 *draft_attachments(Draft *draft, int *count);

/* phantoms.c */
extern RangeCheck *phantoms_check(Space *space);
extern void phantoms_settle(Space *space, const RangeCheck *check, bool wait,
							bool hold_off);
extern void phantoms_roll_back(SubTransactionId subxact);
extern void phantoms_reset(void);

#endif
