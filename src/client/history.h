/*
 * history.h
 *	  A cache's newest revisions, within bounds.  The caller does the locking.
 */
#ifndef ETCDWATCH_HISTORY_H
#define ETCDWATCH_HISTORY_H

#include "table.h"

/* Does not change once it is in a history. */
typedef struct Revision
{
	RB_ENTRY(Revision) node;
	atomic_uint references;
	int64_t number;
	size_t bytes;
	EntryList changes; /* in key order */
} Revision;

typedef struct History
{
	RB_HEAD(RevisionTree, Revision) revisions;
	int64_t floor; /* every change after this revision is here */
	size_t events;
	size_t bytes;
	size_t max_events;
	size_t max_bytes;
} History;

extern Revision *ew_revision_new(int64_t number);
extern void ew_revision_release(Revision *revision);

/* Takes over the reference, and the changes, which it leaves empty. */
extern void ew_history_append(History *history, Revision *revision, EntryList *changes);
extern void ew_history_reset(History *history, int64_t floor);

/* A new reference to the first revision after the given one, or NULL. */
extern Revision *ew_history_next(History *history, int64_t after);

#endif
