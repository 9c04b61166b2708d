/*
 * backlog.h
 *	  The rows of large tables whose keys have yet to follow a change.
 */
#ifndef ETCDWATCH_STORE_BACKLOG_H
#define ETCDWATCH_STORE_BACKLOG_H

#include "storage/itemptr.h"

#include "etcdwatch.h"

/* A row's place as one number: its page, and below that its offset. */
#define PLACES_PER_PAGE INT64CONST(65536)
#define FIRST_PLACE FirstOffsetNumber

static inline int64
place_of(ItemPointer tid)
{
	return ItemPointerGetBlockNumber(tid) * PLACES_PER_PAGE +
		   ItemPointerGetOffsetNumber(tid);
}

static inline ItemPointerData
place_tid(int64 place)
{
	ItemPointerData tid;

	ItemPointerSet(&tid, (BlockNumber) (place / PLACES_PER_PAGE),
				   (OffsetNumber) (place % PLACES_PER_PAGE));
	return tid;
}

/* Neighbouring places in a tracked table, or in one of its partitions. */
typedef struct RowSpan
{
	Oid relid;
	Oid member;
	Oid file; /* the places mean nothing in another */
	int64 first;
	int64 past;
	char *error; /* why its row cannot be followed; or NULL */
} RowSpan;

extern bool backlog_find(const RowSpan *from, RowSpan *found);
extern List *backlog_of(Oid relid);
extern void backlog_add(RowSpan span);
extern void backlog_remove(const RowSpan *span);
extern void backlog_clear(Oid relid, Oid member);

#endif
