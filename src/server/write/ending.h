/*
 * ending.h
 *	  Deleting what hangs on a lease.
 */
#ifndef ETCDWATCH_WRITE_ENDING_H
#define ETCDWATCH_WRITE_ENDING_H

#include "change/block.h"
#include "read/read.h"

/* ending.c */
extern void ending_await_keys(int64 lease);
extern bool ending_try_lock_keys(int64 lease, List *keys);
extern void ending_delete_locked(int64 lease, List *keys);
extern bool ending_delete_free_keys(int64 lease, int portion, int most);
extern List *ending_row_keys(int64 lease);
extern List *ending_rows(const LeaseTerms *leases, int count);
extern List *ending_first_rows(int64 lease, int limit);
extern void ending_finish(Space *space, const LeaseTerms *leases, int count,
						  Oid shown_to);

/* leased_rows.c.  An error tells the role "shown_to" nothing that it may not read. */
typedef struct LeasedRow
{
	int64 lease;
	text *key;
} LeasedRow;

extern void leased_rows_lock_tables(List *rows);
extern ErrorData *leased_rows_try_delete(List *rows, Oid shown_to);
extern void leased_rows_delete(List *rows, Oid shown_to);

/* authors.c */
typedef struct AuthorScope
{
	struct AuthorScope *outer;
	MemoryContext context;
	Oid role;		 /* as which the rows are deleted */
	List *functions; /* of the triggers that were checked */
	List *roles;	 /* as which each of these may run */
	bool refused;
} AuthorScope;

extern void authors_init(void);

#endif
