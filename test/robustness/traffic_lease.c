/*
 * traffic_lease.c
 *	  Tenants: leases, the keys and rows attached to them, locks and fenced writes.
 *
 * A round is the life of one lease. It takes a lock at most once, so a holder's
 * value identifies its tenure.
 */
#include "traffic.h"

#include "gateways.h"
#include "requests.h"
#include "visit.h"

typedef struct Tenancy
{
	Session *session;
	Session keeper; /* renews, as any connection must be able to */
	int64_t lease;
	int64_t ttl;
	int64_t deadline; /* as the tenant reckons it */
	bool abandoned;	  /* a call is lost in a gateway, and may yet take effect */
	bool may_lock;
	bool may_unlock;
	int64_t lock_key;
	int64_t lock_value;
	int64_t token;
} Tenancy;

/* Gives the recorded operation, whose lease is 0 unless it succeeded. */
Op
grant_lease(Session *session, int64_t ttl)
{
	Op op = session_begin(session, OP_GRANT);

	op.ttl = ttl;
	if (session_query(session, &op,
					  "SELECT etcdwatch.lease_grant($1::int * interval '1 us') AS id",
					  "i", ttl))
		op.lease = session_number(session, 0, "id");
	session_end(session, &op);
	return op;
}

static bool
goes_by_gateway(Session *session, int64_t odds)
{
	return gateways_count() > 0 && one_in(&session->random, odds);
}

static Op
renew_by_sql(Tenancy *tenancy)
{
	Random *random = &tenancy->session->random;
	bool elsewhere = one_in(random, 8) && stage_scene().open; /* else it cannot connect */
	Session *session = elsewhere ? &tenancy->keeper : tenancy->session;
	Op op = session_begin(session, OP_RENEW);

	op.lease = tenancy->lease;
	if (one_in(random, 2))
		session_query(session, &op, "SELECT etcdwatch.lease_renew($1)", "i", op.lease);
	else if (session_query(session, &op,
						   "SELECT etcdwatch.lease_renew_many(ARRAY[$1::bigint])", "i",
						   op.lease) &&
			 PQntuples(session->result) > 0)
		op.outcome = OUTCOME_NO_LEASE;
	session_end(session, &op);
	return op;
}

/* Says whether the lease is still of use. */
static bool
renew(Tenancy *tenancy)
{
	Op op = goes_by_gateway(tenancy->session, 3)
				? visit_renew(tenancy->session, tenancy->lease)
				: renew_by_sql(tenancy);

	if (op.outcome == OUTCOME_OK)
		tenancy->deadline = op.start + tenancy->ttl;
	tenancy->abandoned = op.gateway && op.outcome == OUTCOME_UNKNOWN;
	return op.outcome != OUTCOME_NO_LEASE && !tenancy->abandoned;
}

static void
revoke_lease(Tenancy *tenancy)
{
	Op op;

	if (goes_by_gateway(tenancy->session, 3))
	{
		visit_revoke(tenancy->session, tenancy->lease);
		return;
	}
	op = session_begin(tenancy->session, OP_REVOKE);
	op.lease = tenancy->lease;
	session_query(tenancy->session, &op, "SELECT etcdwatch.lease_revoke($1)", "i",
				  op.lease);
	session_end(tenancy->session, &op);
}

/* Some transactions stay open until about the deadline, to race with the expiry. */
static bool
linger_and_commit(Tenancy *tenancy, Op *op)
{
	Random *random = &tenancy->session->random;

	if (one_in(random, 30))
		pause_for(smaller(tenancy->deadline - now(), 300 * MILLISECOND) +
				  random_between(random, -3 * MILLISECOND, 10 * MILLISECOND));
	return write_commit(tenancy->session, op);
}

static void
attach_keys(Tenancy *tenancy)
{
	Session *session = tenancy->session;
	Op op = write_begin(session);
	int64_t choice = random_between(&session->random, 1, 3);

	op.lease = tenancy->lease;
	if (choice & 1)
		write_put(session, &op, random_key(session, GROUP_LEASED), op.lease);
	if (choice & 2)
		write_put(session, &op, random_key(session, GROUP_MEMBER), op.lease);
	linger_and_commit(tenancy, &op);
}

static void
attach_by_request(Tenancy *tenancy)
{
	Session *session = tenancy->session;
	Op op =
		(goes_by_gateway(session, 2) ? visit_begin : session_begin)(session, OP_REQUEST);

	compose_put(session, &op, random_key(session, GROUP_LEASED), tenancy->lease);
	if (op.gateway)
		visit_request(session, &op);
	else
		send_batch(session, &op, 1);
}

static void
take_lock(Tenancy *tenancy)
{
	Session *session = tenancy->session;
	int64_t key = random_key(session, GROUP_LOCK);
	int64_t value = session_new_value(session);
	bool waits = one_in(&session->random, 2);
	Op op = session_begin(session, OP_WRITE);
	char text[MAX_VALUE_SIZE];

	op.commit = op.start;
	op.flushed = true;
	op.lease = tenancy->lease;
	if (session_query(session, &op,
					  waits ? "CALL etcdwatch.lock($1, $2, '50 ms', $3)"
							: "SELECT etcdwatch.try_lock($1, $2, $3) AS token",
					  "sib", key_name(key), op.lease, value_bytes(key, value, text)))
		op.token = session_number(session, 0, "token");

	/* The procedure commits by itself, and can be cancelled after that. */
	if (waits && op.outcome == OUTCOME_FAILED)
		op.outcome = OUTCOME_UNKNOWN;
	if (op.token != 0 || op.outcome != OUTCOME_OK)
	{
		*op_add(&op, ITEM_PUT, key) =
			(Item){.key = key, .value = value, .lease = op.lease};
		tenancy->may_lock = false;
		tenancy->may_unlock = op.token != 0;
		tenancy->lock_key = key;
		tenancy->lock_value = value;
		tenancy->token = op.token;
	}
	session_end(session, &op);
}

/* Goes on after the lock is released or lost, as a stale holder would. */
static void
write_fenced(Tenancy *tenancy)
{
	Session *session = tenancy->session;
	Op op = write_begin(session);

	session_query(session, &op, "SELECT etcdwatch.fence($1, $2)", "si",
				  key_name(tenancy->lock_key), tenancy->token);
	op_add(&op, ITEM_HOLDS, tenancy->lock_key)->value = tenancy->lock_value;
	write_receipt(session, &op);
	linger_and_commit(tenancy, &op);
}

static void
unlock(Tenancy *tenancy)
{
	Session *session = tenancy->session;
	Op op = session_begin(session, OP_WRITE);

	op.commit = op.start;
	if (!session_query(session, &op, "SELECT etcdwatch.unlock($1, $2) AS yes", "si",
					   key_name(tenancy->lock_key), tenancy->lease) ||
		session_number(session, 0, "yes"))
	{
		op_add(&op, ITEM_HOLDS, tenancy->lock_key)->value = tenancy->lock_value;
		op_add(&op, ITEM_DELETE, tenancy->lock_key);
	}
	tenancy->may_unlock = false;
	session_end(session, &op);
}

/* Says whether the lease may still live. */
static bool
use_lease(Tenancy *tenancy)
{
	int64_t choice = random_between(&tenancy->session->random, 0, 9);

	if (choice < 3)
		return renew(tenancy);
	if (choice < 6 && tenancy->may_lock)
		take_lock(tenancy);
	else if (choice < 6 && tenancy->token != 0)
		write_fenced(tenancy);
	else if (choice < 8 && tenancy->may_unlock)
		unlock(tenancy);
	else if (one_in(&tenancy->session->random, 4))
		attach_by_request(tenancy);
	else
		attach_keys(tenancy);
	return true;
}

void
tenant_round(Session *session)
{
	Random *random = &session->random;
	Tenancy tenancy = {
		.session = session,
		.keeper = {.client = session->client, .role = "keeper"},
		.ttl = random_between(random, 100, one_in(random, 8) ? 1500 : 150) * MILLISECOND,
		.may_lock = true};
	int64_t steps = random_between(random, 2, 24);
	Op grant = goes_by_gateway(session, 10) ? visit_grant(session)
											: grant_lease(session, tenancy.ttl);

	if (grant.outcome != OUTCOME_OK)
		return;
	tenancy.ttl = grant.ttl;
	tenancy.lease = grant.lease;
	tenancy.deadline = grant.start + tenancy.ttl;
	while (steps-- > 0 && use_lease(&tenancy))
		pause_for(random_between(random, 0, 2 * MILLISECOND));

	session_close(&tenancy.keeper);
	if (tenancy.abandoned)
		return;

	if (tenancy.ttl > 150 * MILLISECOND || one_in(random, 2))
		revoke_lease(&tenancy);
	else if (one_in(random, 2))
		pause_for(tenancy.deadline - now() +
				  random_between(random, -3 * MILLISECOND, 3 * MILLISECOND));

	/* This one races with the deadline, or comes too late. */
	renew(&tenancy);
	session_close(&tenancy.keeper);
}
