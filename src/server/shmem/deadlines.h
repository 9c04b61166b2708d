/*
 * deadlines.h
 *	  When each lease runs out, and whose job it then is to end it.
 */
#ifndef ETCDWATCH_SHMEM_DEADLINES_H
#define ETCDWATCH_SHMEM_DEADLINES_H

#include "etcdwatch.h"

/* A lease's entry in shared memory. */
typedef struct Deadline Deadline;

typedef struct LeaseTerms
{
	int64 id;	  /* any but zero */
	int64 serial; /* tells apart leases that had the same chosen id */
	int64 ttl;
	Oid owner;
} LeaseTerms;

typedef enum LeaseState
{
	LEASE_GONE,
	LEASE_ALIVE,
	LEASE_UNSURE, /* being granted or revoked: ask the store */
	LEASE_FOREIGN /* alive, but not renewed: its owner is not the one expected */
} LeaseState;

typedef struct LeaseVisit
{
	int64 now;
	Oid renew_for;	  /* renew the lease if this role owns it */
	bool confirmed;	  /* "terms" come from a committed row */
	LeaseTerms terms; /* in: at least the id; out: all */
	int64 deadline;	  /* out */
} LeaseVisit;

/* Why the last attempt to end a lease failed, where that decides the next step. */
typedef enum Trouble
{
	TROUBLE_OTHER,
	TROUBLE_LOCKED, /* one of its tables was locked */
	TROUBLE_SLOW	/* it is too much for one transaction */
} Trouble;

typedef struct DueLease
{
	LeaseTerms terms;
	int64 deadline;
	int attempts; /* before this one */
	Trouble trouble;
	bool stripped; /* it is stored as ended, and has given up plain keys */
	bool queued;   /* it is waiting for a reaper */
} DueLease;

/* lease_table.c */
extern void leases_check_limit(Space *space, const LeaseTerms *terms, bool fair_share);
extern bool role_may_hold_leases(Oid role);
extern bool leases_remove_orphans(void);

/* deadlines.c */
extern int64 lease_clock(void);
extern Deadline *deadline_reserve(Space *space, const LeaseTerms *terms, int64 earliest,
								  bool in_bulk);
extern void deadline_start(Space *space, Deadline *entry, const LeaseTerms *terms,
						   int64 deadline);
extern void deadline_cancel(Space *space, Deadline *entry);
extern LeaseState deadline_visit(Space *space, LeaseVisit *visit);
extern Deadline *deadline_mark(Space *space, int64 id);
extern void deadline_unmark(Deadline *entry);
extern bool deadline_is_marked(Space *space, int64 id);
extern Deadline *deadline_begin_ending(Space *space, int64 id);
extern void deadline_finish_ending(Space *space, Deadline *entry, int64 serial,
								   bool committed);
extern void deadline_cut_short(Space *space, const LeaseTerms *terms);

/* due.c */
extern bool due_claim(Space *space, DueLease *due);
extern void due_retry(Space *space, const DueLease *due, int64 at);
extern void due_mark_stripped(Space *space, const DueLease *due);
extern int64 due_next(Space *space);
extern bool due_sweep(Space *space);
extern int64 deadlines_count_overdue(Space *space, int64 now);

/* lanes.c */
#define MAX_GROUP 1024

typedef enum Stage
{
	STAGE_FRESH, /* not tried yet */
	STAGE_SPLIT, /* parts of a group that failed */
	STAGE_SLOW,	 /* large, or known to be in trouble */
	STAGE_COUNT
} Stage;

/* A group of leases that a reaper has taken from the front of a lane. */
typedef struct Turn
{
	struct Lane *lane;
	Stage stage;
	bool mixed;		/* the leases may have rows in different tables */
	bool abandoned; /* a reaper was terminated while it had them */
	int count;
	DueLease leases[MAX_GROUP];
} Turn;

extern void lane_add(Space *space, const DueLease *due, uint64 key, Stage stage,
					 int group_size);
extern int64 lane_take(Space *space, Turn *turn);
extern void lane_requeue(Space *space, const Turn *turn, Stage stage, int group_size,
						 int64 not_before);
extern void lane_finish(Space *space, const Turn *turn);

#endif
