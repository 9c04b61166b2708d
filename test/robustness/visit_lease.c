/*
 * visit_lease.c
 *	  Grants, renewals and revocations through a gateway.
 */
#include "visit.h"

static void
read_grant(GrpcCall *call, void *message)
{
	const Etcdserverpb__LeaseGrantResponse *response = message;
	Op *op = call->owner;

	op->lease = response->id;
	op->ttl = response->ttl * SECOND;
}

/* The gateway chooses the shortest time to live that it has. */
Op
visit_grant(Session *session)
{
	Etcdserverpb__LeaseGrantRequest request = ETCDSERVERPB__LEASE_GRANT_REQUEST__INIT;
	Op op = visit_begin(session, OP_GRANT);

	visit_call(session, &op, &etcd_lease_grant, &request, read_grant);
	visit_end(&op);
	return op;
}

static void
read_renewal(GrpcCall *call, void *message)
{
	const Etcdserverpb__LeaseKeepAliveResponse *response = message;
	Op *op = call->owner;

	if (response->id != op->lease)
		op->outcome = unexplained_error("a renewal was answered for another lease\n");
	else if (response->ttl <= 0)
		op->outcome = OUTCOME_NO_LEASE;
	grpc_cancel(call);
	call->status = 0;
}

Op
visit_renew(Session *session, int64_t lease)
{
	Etcdserverpb__LeaseKeepAliveRequest request =
		ETCDSERVERPB__LEASE_KEEP_ALIVE_REQUEST__INIT;
	Op op = visit_begin(session, OP_RENEW);

	request.id = op.lease = lease;
	visit_call(session, &op, &etcd_lease_keep_alive, &request, read_renewal);
	visit_end(&op);
	return op;
}

static void
read_nothing(GrpcCall *call, void *message)
{
	(void) call, (void) message;
}

Op
visit_revoke(Session *session, int64_t lease)
{
	Etcdserverpb__LeaseRevokeRequest request = ETCDSERVERPB__LEASE_REVOKE_REQUEST__INIT;
	Op op = visit_begin(session, OP_REVOKE);

	request.id = op.lease = lease;
	visit_call(session, &op, &etcd_lease_revoke, &request, read_nothing);
	visit_end(&op);
	return op;
}
