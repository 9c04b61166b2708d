/*
 * lease.c
 *	  The life of a lease: grant, renew, inspect, revoke.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "api/api.h"

PG_FUNCTION_INFO_V1(etcdwatch_lease_grant);
PG_FUNCTION_INFO_V1(etcdwatch_lease_renew);
PG_FUNCTION_INFO_V1(etcdwatch_lease_renew_many);
PG_FUNCTION_INFO_V1(etcdwatch_lease_revoke);
PG_FUNCTION_INFO_V1(etcdwatch_lease_keys);
PG_FUNCTION_INFO_V1(etcdwatch_lease_keys_bytes);
PG_FUNCTION_INFO_V1(etcdwatch_lease_remaining);

#define MAX_TTL (10 * DAYS_PER_YEAR * USECS_PER_DAY)

static int64
arg_ttl(FunctionCallInfo fcinfo)
{
	double ttl;

	arg_require(fcinfo, 0, "ttl");
	ttl = interval_microseconds(PG_GETARG_INTERVAL_P(0));
	if (ttl < MIN_TTL || ttl > MAX_TTL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("ttl must be between 100 milliseconds and 10 years")));
	return (int64) ttl;
}

/* DROP ROLE then waits for this transaction, and so finds its leases. */
static void
lock_owner(Oid role)
{
	LockSharedObject(AuthIdRelationId, role, 0, AccessShareLock);
	if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(role)))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("role with OID %u does not exist", role)));
}

Datum
etcdwatch_lease_grant(PG_FUNCTION_ARGS)
{
	LeaseTerms terms = {.ttl = arg_ttl(fcinfo), .owner = GetUserId()};
	bool chosen = !PG_ARGISNULL(1);
	Space *space;

	if (chosen && PG_GETARG_INT64(1) == 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("argument \"id\" must not be 0"),
						errhint("Leave it out to have an id generated.")));
	call_begin_write("etcdwatch.lease_grant()");
	space = space_ready();
	space_require_worker(space);
	lock_owner(terms.owner);

	do
	{
		if (chosen && lease_probe(PG_GETARG_INT64(1), true) == ROW_FOUND)
			ereport(
				ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("lease %lld already exists", (long long) PG_GETARG_INT64(1)),
				 errhint("Choose another id, or leave it out to have one generated.")));
		terms.serial = head_draw(space, 0);
		terms.id = chosen ? PG_GETARG_INT64(1) : terms.serial;
	} while (!lease_try_insert(&terms, PG_GETARG_INTERVAL_P(0)));

	leases_check_limit(space, &terms, !superuser());
	intent_grant_lease(space, &terms);
	worker_request(space, clock_after(terms.ttl));
	commit_require_flush();
	PG_RETURN_INT64(terms.id);
}

/* Unlike space_ready(), this takes no lock that a renewal could have to wait for. */
static Space *
space_for_renewal(void)
{
	Space *space;

	PreventCommandDuringRecovery("etcdwatch.lease_renew()");
	space = space_attach(store_require());
	space_make_ready(space);
	return space;
}

/* Returns the time to live, or zero if the lease is gone. */
static int64
renew(Space *space, int64 id)
{
	LeaseVisit visit = {.terms.id = id, .renew_for = GetUserId()};
	LeaseState state;

	/* The right is checked between visits, since that may read the catalog. */
	while ((state = lease_visit(space, &visit)) == LEASE_FOREIGN)
	{
		lease_check_owner(&visit.terms);
		visit = (LeaseVisit){.terms.id = id, .renew_for = visit.terms.owner};
	}
	if (state == LEASE_GONE)
		return 0;

	/* A read-only transaction cannot make it last past a restart. */
	if (visit.terms.ttl > MAX_VOLATILE_TTL && !XactReadOnly)
	{
		intent_add((Intent){.kind = INTENT_EXTEND, .space = space, .lease = visit.terms});
		commit_require_flush();
	}
	return visit.terms.ttl;
}

Datum
etcdwatch_lease_renew(PG_FUNCTION_ARGS)
{
	int64 id = arg_int(fcinfo, 0, "id");
	int64 ttl = renew(space_for_renewal(), id);

	if (ttl == 0)
		lease_gone_error(id);
	return interval_datum(ttl);
}

Datum
etcdwatch_lease_renew_many(PG_FUNCTION_ARGS)
{
	ResultSet result;
	Space *space;
	Datum *ids;
	int count;

	arg_require(fcinfo, 0, "ids");
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(0), INT8OID, sizeof(int64), FLOAT8PASSBYVAL,
					  TYPALIGN_DOUBLE, &ids, NULL, &count);
	space = space_for_renewal();

	result_begin(&result, fcinfo);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (renew(space, DatumGetInt64(ids[i])) == 0)
		{
			result_add(&result, ids[i], false);
			result_send(&result);
		}
	}
	return (Datum) 0;
}

Datum
etcdwatch_lease_revoke(PG_FUNCTION_ARGS)
{
	int64 id = arg_int(fcinfo, 0, "id");
	LeaseTerms terms;
	Space *space;

	call_begin_write("etcdwatch.lease_revoke()");
	space = space_ready();
	terms = lease_require(space, id).terms;

	/*
	 * Wait for the writers of its keys and rows first: at commit they will wait
	 * for us.
	 */
	leased_rows_delete(ending_rows(&terms, 1), GetUserId());
	ending_await_keys(id);

	if (lease_delete(id, terms.serial, true) != ROW_FOUND)
		lease_gone_error(id);
	injection_point("revoke-claimed");
	ending_finish(space, &terms, 1, GetUserId());
	commit_require_flush();
	PG_RETURN_VOID();
}

/* The usual error would name the key, which the caller did not. */
static void
check_readable(int64 lease, text *key, int64 head)
{
	KeyRange range = range_of_key(key);

	PG_TRY();
	{
		(void) rights_to_read(&range, head);
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_INSUFFICIENT_PRIVILEGE)
			PG_RE_THROW();
		FlushErrorState();
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to read a key of lease %lld",
							   (long long) lease)));
	}
	PG_END_TRY();
}

static Datum
lease_keys(FunctionCallInfo fcinfo, Form form)
{
	int64 id = arg_int(fcinfo, 0, "id");
	StoredLease lease;
	ReadPoint point;
	ResultSet result;
	List *keys;
	ListCell *cell;

	read_begin(&point, 0, NEVER);
	if (!lease_read(id, &lease))
		lease_gone_error(id);
	lease_check_owner(&lease.terms);

	result_begin(&result, fcinfo);
	keys = list_concat(plain_keys_of_lease(id, ALL_KEYS), ending_row_keys(id));
	foreach(cell, keys_sort_unique(keys))
	{
		CHECK_FOR_INTERRUPTS();
		check_readable(id, lfirst(cell), point.head);
		result_add_stored(&result, form, lfirst(cell), lfirst(cell), 0);
		result_send(&result);
	}
	read_end(&point);
	return (Datum) 0;
}

Datum
etcdwatch_lease_keys(PG_FUNCTION_ARGS)
{
	return lease_keys(fcinfo, AS_TEXT);
}

Datum
etcdwatch_lease_keys_bytes(PG_FUNCTION_ARGS)
{
	return lease_keys(fcinfo, AS_BYTES);
}

/* NULL on a standby, which keeps no deadlines. */
Datum
etcdwatch_lease_remaining(PG_FUNCTION_ARGS)
{
	LeaseVisit visit = {.terms.id = arg_int(fcinfo, 0, "id")};

	if (RecoveryInProgress())
		PG_RETURN_NULL();
	if (lease_visit(space_ready(), &visit) == LEASE_GONE)
		return interval_datum(0);
	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS))
		lease_check_owner(&visit.terms);
	return interval_datum(visit.deadline - visit.now);
}
