/*
 * ending.h
 *	  Deleting what hangs on a lease.
 */
#ifndef ETCDWATCH_WRITE_ENDING_H
#define ETCDWATCH_WRITE_ENDING_H

#include "change/flush.h"
#include "read/read.h"

/* ending.c */
extern bool ending_lock_keys(int64 lease, List *keys, bool wait);
extern void ending_delete_locked(int64 lease, List *keys);
extern List *ending_row_keys(int64 lease);
extern List *ending_rows(const LeaseTerms *leases, int count);
extern void ending_finish(Space *space, const LeaseTerms *leases, int count);

/* leased_rows.c */
typedef struct LeasedRow
{
	int64 lease;
	text *key;
} LeasedRow;

extern const char *leased_row_table(const LeasedRow *row);
extern ErrorData *leased_rows_try_delete(List *rows);
extern void leased_rows_delete(List *rows);

#endif
