/*
 * owners.c
 *	  Ends the leases of roles that have been dropped.
 *
 * DROP ROLE runs in one database, and the role may have leases in any.  So it
 * only raises a count, and each worker that sees a new count goes through its
 * leases.  So does the first after a start, which cannot know what it has missed.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "store/dump.h"
#include "worker/worker.h"

/* Fewer than expiry ends in a round, so that they never pile up before others. */
#define LEASES_AT_ONCE 500

/* Call this from the object access hook. */
void
owners_notice(ObjectAccessType access, Oid class, Oid object)
{
	if (access != OAT_DROP || class != AuthIdRelationId)
		return;

	/* DROP ROLE is about to take this lock, which waits for open grants. */
	LockSharedObject(AuthIdRelationId, object, 0, AccessExclusiveLock);
	if (role_may_hold_leases(object))
		intent_add((Intent){.kind = INTENT_DROP_ROLE});
}

static void
check_some(Space *space, void *arg)
{
	OwnerCheck *check = arg;
	List *leases = leases_read_from(check->next_lease, LEASES_AT_ONCE + 1);
	ListCell *cell;

	AcceptInvalidationMessages();
	foreach(cell, leases)
	{
		LeaseTerms *terms = &((StoredLease *) lfirst(cell))->terms;

		/*
		 * A lease that was restored without its role just runs out.  The visit starts
		 * one whose granter has committed, but has yet to tell shared memory.
		 */
		if (terms->owner != MISSING_ROLE &&
			!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(terms->owner)) &&
			lease_is_alive(space, terms->id))
			deadline_cut_short(space, terms);
		check->next_lease = terms->id;
	}
	check->running = list_length(leases) > LEASES_AT_ONCE;
}

/* Check the owners of some leases, if a role has been dropped since the last pass. */
int64
owners_job(Space *space)
{
	OwnerCheck check = space->owner_check;
	uint32 drops = workers_count_dropped_roles();

	if (!check.running)
	{
		if (check.begun && check.drops == drops)
			return NEVER;
		check = (OwnerCheck){.begun = true, .drops = drops, .next_lease = PG_INT64_MIN};
	}
	if (pg_atomic_read_u32(&space->leases) > 0)
		worker_run(space, check_some, &check);
	else
		check.running = false;
	space->owner_check = check;
	return clock_now();
}
