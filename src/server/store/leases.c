/*
 * leases.c
 *	  What is durable of a lease, and which table rows hang on it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "store/relations.h"

/* Passing so many invisible row versions costs about as much as deleting a key. */
#define VERSIONS_PER_KEY 50

/* Raise WL003. */
void
lease_gone_error(int64 id)
{
	ereport(ERROR, (errcode(ERRCODE_LEASE_GONE),
					errmsg("lease %lld does not exist or has expired", (long long) id),
					errhint("Grant a new lease.")));
}

/* As extract(epoch ...) counts them.  A double cannot overflow, and is exact enough. */
double
interval_microseconds(const Interval *interval)
{
	int years = interval->month / MONTHS_PER_YEAR;
	double days = years * DAYS_PER_YEAR +
				  (double) (interval->month % MONTHS_PER_YEAR) * DAYS_PER_MONTH +
				  interval->day;

	return days * USECS_PER_DAY + (double) interval->time;
}

static TimestampTz
bound_from_now(const LeaseTerms *terms)
{
	return terms->ttl > MAX_VOLATILE_TTL ? GetCurrentTimestamp() + terms->ttl : 0;
}

/* Returns false if the id is taken. */
bool
lease_try_insert(const LeaseTerms *terms, const Interval *ttl)
{
	Row row = {0};

	row_set_int(&row, LEASES_ID, terms->id);
	row_set_int(&row, LEASES_SERIAL, terms->serial);
	row_set_pointer(&row, LEASES_TTL, ttl);
	row_set_int(&row, LEASES_EXPIRES_BY, bound_from_now(terms));
	row_set(&row, LEASES_OWNER, ObjectIdGetDatum(terms->owner));
	return row_try_insert(LEASES, &row, NULL);
}

static StoredLease
read_lease(StoreScan *scan)
{
	HeapTuple tuple = ExecFetchSlotHeapTuple(scan->slot, false, NULL);
	Interval *ttl = DatumGetIntervalP(scan_datum(scan, LEASES_TTL));
	text *reason = scan_text(scan, LEASES_ERROR);

	return (StoredLease){
		.terms.id = scan_int(scan, LEASES_ID),
		.terms.serial = scan_int(scan, LEASES_SERIAL),
		.terms.ttl = (int64) interval_microseconds(ttl),
		.terms.owner = scan_oid(scan, LEASES_OWNER),
		.expires_by = scan_int(scan, LEASES_EXPIRES_BY),
		.ended = reason ? text_to_cstring(reason) : NULL,
		.own = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)),
	};
}

/* Returns false if the lease has no row. */
bool
lease_read(int64 id, StoredLease *lease)
{
	StoreScan scan;
	bool found;

	scan_begin(&scan, LEASES_BY_ID, AccessShareLock, NULL);
	scan_where_int(&scan, 0, BTEqualStrategyNumber, id);
	found = scan_next(&scan);
	if (found)
		*lease = read_lease(&scan);
	scan_end(&scan);
	return found;
}

/* So many leases, in order, from this id on. */
List *
leases_read_from(int64 id, int limit)
{
	List *leases = NIL;
	StoreScan scan;

	scan_begin(&scan, LEASES_BY_ID, AccessShareLock, NULL);
	scan_where_int(&scan, 0, BTGreaterEqualStrategyNumber, id);
	while (list_length(leases) < limit && scan_next(&scan))
	{
		StoredLease *lease = palloc(sizeof(StoredLease));

		*lease = read_lease(&scan);
		leases = lappend(leases, lease);
	}
	scan_end(&scan);
	return leases;
}

/* As StoredLease. */
List *
leases_read_all(void)
{
	return leases_read_from(PG_INT64_MIN, PG_INT32_MAX);
}

static void
begin_probe(StoreScan *scan, int64 id, LOCKMODE mode)
{
	scan_begin_dirty(scan, LEASES_BY_ID, mode);
	scan_where_int(scan, 0, BTEqualStrategyNumber, id);
}

/* ROW_BUSY says that another transaction is granting, extending or ending it. */
Probe
lease_probe(int64 id, bool wait)
{
	StoreScan scan;
	Probe probe;

	begin_probe(&scan, id, AccessShareLock);
	probe = scan_probe(&scan, wait);
	scan_end(&scan);
	return probe;
}

/* Begin a scan that stands on the lease's row, locked. */
static Probe
claim(StoreScan *scan, int64 id, int64 serial, bool wait)
{
	Probe probe;

	begin_probe(scan, id, RowExclusiveLock);
	probe = scan_claim(scan, wait);
	if (probe == ROW_FOUND && scan_int(scan, LEASES_SERIAL) != serial)
		return ROW_ABSENT;
	return probe;
}

/* Lock the lease's row, if it still has one, waiting if need be. */
void
lease_lock(const LeaseTerms *terms)
{
	StoreScan scan;

	(void) claim(&scan, terms->id, terms->serial, true);
	scan_end(&scan);
}

/* ROW_ABSENT also says that the id is another lease's by now. */
Probe
lease_delete(int64 id, int64 serial, bool wait)
{
	StoreScan scan;
	Probe probe = claim(&scan, id, serial, wait);

	if (probe == ROW_FOUND)
		scan_delete(&scan);
	scan_end(&scan);
	return probe;
}

/* Store that a long lease has its full time, unless the row is nearly right already. */
void
lease_extend(const LeaseTerms *terms, int64 tolerance)
{
	StoredLease stored;
	StoreScan scan;

	if (!lease_read(terms->id, &stored) ||
		stored.expires_by + tolerance >= bound_from_now(terms))
		return;
	if (claim(&scan, terms->id, terms->serial, true) == ROW_FOUND)
	{
		Row row = scan_row(&scan);

		row_set_int(&row, LEASES_EXPIRES_BY, bound_from_now(terms));
		scan_update(&scan, &row);
	}
	scan_end(&scan);
}

/* Record that a lease has expired, and why it is still here.  Never waits. */
void
lease_mark_ended(int64 id, int64 serial, const char *reason)
{
	text *error = cstring_to_text(reason);
	StoreScan scan;

	if (claim(&scan, id, serial, false) == ROW_FOUND &&
		(scan_is_null(&scan, LEASES_ERROR) ||
		 key_compare(error, scan_text(&scan, LEASES_ERROR)) != 0))
	{
		Row row = scan_row(&scan);

		row_set_pointer(&row, LEASES_ERROR, error);
		scan_update(&scan, &row);
	}
	scan_end(&scan);
}

/* Either lease may be zero.  The caller has the table's row locked. */
void
leased_row_move(text *key, int64 from, int64 to)
{
	if (from != 0)
	{
		StoreScan scan;

		scan_begin(&scan, LEASED_ROWS_BY_LEASE, RowExclusiveLock, NULL);
		scan_where_int(&scan, 0, BTEqualStrategyNumber, from);
		scan_where(&scan, 1, BTEqualStrategyNumber, PointerGetDatum(key));
		if (scan_next(&scan))
			scan_delete(&scan);
		scan_end(&scan);
	}
	if (to != 0)
	{
		Row row = {0};

		row_set_int(&row, LEASED_LEASE, to);
		row_set_pointer(&row, LEASED_KEY, key);
		row_insert(LEASED_ROWS, &row);
	}
}

/* So many of their keys, in order, as committed. */
List *
leased_rows_of(int64 lease, int limit)
{
	List *keys = NIL;
	StoreScan scan;

	scan_begin(&scan, LEASED_ROWS_BY_LEASE, AccessShareLock, NULL);
	scan_where_int(&scan, 0, BTEqualStrategyNumber, lease);
	while (list_length(keys) < limit && scan_next(&scan))
		keys = lappend(keys, text_copy(scan_text(&scan, LEASED_KEY)));
	scan_end(&scan);
	return keys;
}

static List *
glance_at(StoreIndex index, int key_column, int64 lease, int64 *effort_left)
{
	List *keys = NIL;
	StoreScan scan;

	scan_begin(&scan, index, AccessShareLock, NULL);
	scan_where_int(&scan, 0, BTEqualStrategyNumber, lease);
	while (*effort_left > 0 && scan_next_entry(&scan))
	{
		bool visible = scan_fetch(&scan);

		if (visible)
			keys = lappend(keys, text_copy(scan_text(&scan, key_column)));
		*effort_left -= visible ? VERSIONS_PER_KEY : 1;
	}
	scan_end(&scan);
	return keys;
}

/*
 * The committed keys and rows of a lease, which are all there if the size is
 * below the limit.  Dead and uncommitted ones cannot make this take long.
 */
LeaseGlance
lease_glance(int64 lease, int limit)
{
	int64 effort = (int64) limit * VERSIONS_PER_KEY;
	int64 left = effort;
	LeaseGlance glance;

	glance.rows = glance_at(LEASED_ROWS_BY_LEASE, LEASED_KEY, lease, &left);
	glance.keys = glance_at(PLAIN_KEYS_BY_LEASE, PLAIN_KEY, lease, &left);
	glance.size = (int) ((effort - left) / VERSIONS_PER_KEY);
	return glance;
}
