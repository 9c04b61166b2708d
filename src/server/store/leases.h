/*
 * leases.h
 *	  What is durable of leases.
 */
#ifndef ETCDWATCH_STORE_LEASES_H
#define ETCDWATCH_STORE_LEASES_H

#include "shmem/shmem.h"
#include "store/scan.h"

/* leases.c */
#define MAX_VOLATILE_TTL SECONDS(60)

/* In place of a limit on the keys of a lease. */
#define ALL_KEYS PG_INT32_MAX

typedef struct StoredLease
{
	LeaseTerms terms;
	TimestampTz expires_by; /* only for a long lease */
	char *ended;			/* if it has expired with keys or rows left: why */
	bool own;				/* this transaction wrote the row */
} StoredLease;

/* What hangs on a lease, as far as a bounded search has found it. */
typedef struct LeaseGlance
{
	List *keys;
	List *rows;
	int size; /* of both lists, and of the work of passing versions that do not count */
} LeaseGlance;

NO_RETURN extern void lease_gone_error(int64 id);
extern double interval_microseconds(const Interval *interval);
extern bool lease_try_insert(const LeaseTerms *terms, const Interval *ttl);
extern bool lease_read(int64 id, StoredLease *lease);
extern Probe lease_probe(int64 id, bool wait);
extern void lease_lock(const LeaseTerms *terms);
extern Probe lease_delete(int64 id, int64 serial, bool wait);
extern void lease_extend(const LeaseTerms *terms, int64 tolerance);
extern void lease_mark_ended(int64 id, int64 serial, const char *reason);
extern List *leases_read_from(int64 id, int limit);
extern List *leases_read_all(void);
extern void leased_row_move(text *key, int64 from, int64 to);
extern List *leased_rows_of(int64 lease, int limit);
extern LeaseGlance lease_glance(int64 lease, int limit);

#endif
