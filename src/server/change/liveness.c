/*
 * liveness.c
 *	  Tells whether a lease is alive, and whether the caller may use it.
 *
 * Shared memory has the answer, except around a grant or a revoke: others see
 * those commit before the committer can say so.  Then the lease's row decides.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "change/change.h"

/* As deadline_visit(), but never unsure. */
LeaseState
lease_visit(Space *space, LeaseVisit *visit)
{
	LeaseState state = deadline_visit(space, visit);
	StoredLease stored;

	if (state != LEASE_UNSURE)
		return state;
	if (!lease_read(visit->terms.id, &stored) || stored.ended)
		return LEASE_GONE;

	visit->terms = stored.terms;
	if (!stored.own)
	{
		visit->confirmed = true;
		return deadline_visit(space, visit);
	}

	/* Our own grant, whose time has not begun. */
	visit->deadline = visit->now + stored.terms.ttl;
	return OidIsValid(visit->renew_for) && visit->renew_for != stored.terms.owner
			   ? LEASE_FOREIGN
			   : LEASE_ALIVE;
}

/* Whoever owns it. */
bool
lease_is_alive(Space *space, int64 id)
{
	return lease_visit(space, &(LeaseVisit){.terms.id = id}) != LEASE_GONE;
}

/* Raise unless the caller may use the lease. */
void
lease_check_owner(const LeaseTerms *terms)
{
	if (!has_privs_of_role(GetUserId(), terms->owner))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied for lease %lld", (long long) terms->id),
				 errdetail("Only members of the role that granted a lease may use it.")));
}

/* Raise unless the lease is alive and the caller may use it. */
LeaseVisit
lease_require(Space *space, int64 id)
{
	LeaseVisit visit = {.terms.id = id};

	if (lease_visit(space, &visit) == LEASE_GONE)
		lease_gone_error(id);
	lease_check_owner(&visit.terms);
	return visit;
}
