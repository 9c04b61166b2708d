/*
 * deadlines.h
 *	  When each lease runs out.
 */
#ifndef ETCDWATCH_SHMEM_DEADLINES_H
#define ETCDWATCH_SHMEM_DEADLINES_H

#include "etcdwatch.h"

typedef struct LeaseTerms
{
	int64 id;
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

typedef struct DueLease
{
	int64 id;
	int64 serial;
	int64 deadline;
	int attempts; /* before this one */
} DueLease;

extern int64 lease_clock(void);
extern void deadline_reserve(Space *space, const LeaseTerms *terms, int64 earliest,
							 bool enforce_limit);
extern void deadline_start(Space *space, const LeaseTerms *terms, int64 deadline);
extern void deadline_cancel(Space *space, int64 id);
extern LeaseState deadline_visit(Space *space, LeaseVisit *visit);
extern void deadline_mark_ending(Space *space, int64 id);
extern void deadline_forget(Space *space, int64 id, int64 serial);
extern int deadlines_claim(Space *space, int64 now, DueLease *due, int room);
extern void deadline_retry(Space *space, const DueLease *lease, int64 at);
extern int64 deadlines_next(Space *space);
extern int64 deadlines_count_overdue(Space *space, int64 now);

#endif
