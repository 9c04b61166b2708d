/*
 * lock_list.c
 *	  The rows of the locks view: holders from the store, waiters from shared memory.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "api/api.h"

PG_FUNCTION_INFO_V1(etcdwatch_list_locks);

/* In order of name; then the holder, and the waiters as they stand in line. */
static int
compare_claims(const ListCell *a, const ListCell *b)
{
	const LockClaim *first = lfirst(a);
	const LockClaim *second = lfirst(b);
	int order = key_compare(first->name, second->name);

	return order != 0 ? order : first->position - second->position;
}

static Oid
owner_of(const LockClaim *claim)
{
	StoredLease lease;

	return lease_read(claim->lease, &lease) ? lease.terms.owner : InvalidOid;
}

static void
send_lock(ResultSet *result, List *claims)
{
	LockClaim *first = linitial(claims);
	Oid holder = first->token != 0 ? owner_of(first) : InvalidOid;
	ArrayBuildState *waiters = initArrayResult(INT4OID, CurrentMemoryContext, false);
	bool visible = false;
	ListCell *cell;

	foreach(cell, claims)
	{
		LockClaim *claim = lfirst(cell);

		visible = visible || may_monitor(owner_of(claim));
		if (claim->pid != 0)
			(void) accumArrayResult(waiters, Int32GetDatum(claim->pid), false, INT4OID,
									CurrentMemoryContext);
	}
	if (!visible)
		return;

	result_add_text(result, cstring_to_text(key_shown(first->name)));
	result_add_number(result, first->token);
	result_add_number(result, first->token != 0 ? first->lease : 0);
	result_add(result, ObjectIdGetDatum(holder), !OidIsValid(holder));
	result_add(result, makeArrayResult(waiters, CurrentMemoryContext), false);
	result_send(result);
}

Datum
etcdwatch_list_locks(PG_FUNCTION_ARGS)
{
	Space *space = space_current();
	List *claims = list_concat(plain_lock_holders(), queue_waiters(space));
	List *of_one_lock = NIL;
	ResultSet result;
	ListCell *cell;

	result_begin(&result, fcinfo);
	list_sort(claims, compare_claims);
	foreach(cell, claims)
	{
		LockClaim *claim = lfirst(cell);
		ListCell *next = lnext(claims, cell);

		CHECK_FOR_INTERRUPTS();
		of_one_lock = lappend(of_one_lock, claim);
		if (next && key_compare(((LockClaim *) lfirst(next))->name, claim->name) == 0)
			continue;
		send_lock(&result, of_one_lock);
		of_one_lock = NIL;
	}
	return (Datum) 0;
}
