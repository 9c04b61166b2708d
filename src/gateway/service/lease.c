/*
 * lease.c
 *	  The Lease service.
 */
#include <string.h>
#include <sys/param.h>

#include "service/call.h"

/*
 * In seconds.  etcd raises a short ttl and refuses a huge one; the extension has a
 * limit.
 */
#define MIN_TTL 2
#define MAX_ASKED_TTL INT64_C(9000000000)
#define MAX_TTL (INT64_C(3650) * 24 * 3600)

/*
 * A restart gives every lease this long, so only a longer one's renewal needs a commit.
 */
#define MAX_VOLATILE_TTL 60

/* Without that commit by then, the answer promises only what a restart would leave. */
static const struct timeval commit_patience = {.tv_sec = 3};

typedef struct KeepAlive
{
	Call *call;
	LIST_HEAD(, Renewal) renewals;
	bool is_half_closed;
} KeepAlive;

typedef struct Renewal
{
	LIST_ENTRY(Renewal) link;
	KeepAlive *stream;
	int64_t id;
	Job *job;
	struct event *patience; /* while it is being committed */
} Renewal;

static void
on_granted(void *owner, const Outcome *outcome)
{
	Etcdserverpb__LeaseGrantResponse response = ETCDSERVERPB__LEASE_GRANT_RESPONSE__INIT;
	Call *call = owner;
	ResponseHeader header;

	if (outcome->failure == FAILURE_REFUSED && strstr(outcome->message, "already exists"))
		call_refuse(call, ETCD_ERROR(GRPC_FAILED_PRECONDITION, "lease already exists"));
	else if (outcome->failure == FAILURE_TOO_LARGE) /* etcdwatch.max_leases */
		call_refuse(call, refusal_of(FAILURE_OVERLOADED, ""));
	else if (!call_failed(call, outcome))
	{
		header = header_at(column_int64(outcome->rows, outcome->row, 1));
		response.header = &header;
		response.id = column_int64(outcome->rows, outcome->row, 0);
		response.ttl = call->number;
		service_counters.leases_granted++;
		call_reply(call, &response.base);
	}
}

void
lease_grant(Call *call, const ProtobufCMessage *message)
{
	const Etcdserverpb__LeaseGrantRequest *request = (const void *) message;

	call->number = MIN(MAX(request->ttl, MIN_TTL), MAX_TTL);
	if (request->ttl > MAX_ASKED_TTL)
		call_refuse(call, ETCD_ERROR(GRPC_OUT_OF_RANGE, "too large lease TTL"));
	else
		call_await(
			call, request_grant(call->role, call->number, request->id, on_granted, call));
}

static void
on_revoked(void *owner, const Outcome *outcome)
{
	if (call_failed(owner, outcome))
		return;
	service_counters.leases_revoked++;
	call_reply_with_header(owner, column_int64(outcome->rows, 0, 0));
}

void
lease_revoke(Call *call, const ProtobufCMessage *message)
{
	const Etcdserverpb__LeaseRevokeRequest *request = (const void *) message;

	call_await(call, request_revoke(call->role, request->id, on_revoked, call));
}

static void
free_renewal(Renewal *renewal)
{
	job_abandon(renewal->job);
	if (renewal->patience != NULL)
		event_free(renewal->patience);
	LIST_REMOVE(renewal, link);
	free(renewal);
}

static void
end_if_answered(Call *call)
{
	KeepAlive *stream = call->state;

	if (stream->is_half_closed && LIST_EMPTY(&stream->renewals))
		call_refuse(call, NO_REFUSAL);
}

static void
answer_renewal(Renewal *renewal, int64_t ttl)
{
	Etcdserverpb__LeaseKeepAliveResponse response =
		ETCDSERVERPB__LEASE_KEEP_ALIVE_RESPONSE__INIT;
	Call *call = renewal->stream->call;

	/* Asking for the current revision could wait for a commit. */
	ResponseHeader header = header_at(database_state->revision);

	response.header = &header;
	response.id = renewal->id;
	response.ttl = ttl;
	call->transport->send(call, &response.base, NULL, 0);
	service_counters.leases_renewed += ttl > 0;
	free_renewal(renewal);
	end_if_answered(call);
}

static void
on_commit_is_late(evutil_socket_t socket, short what, void *renewal)
{
	answer_renewal(renewal, MAX_VOLATILE_TTL);
}

static void
on_renewed(void *owner, const Outcome *outcome)
{
	Renewal *renewal = owner;
	Call *call = renewal->stream->call;
	int64_t ttl = 0;

	if (outcome->failure != FAILURE_NO_LEASE && call_failed(call, outcome))
		return;
	if (outcome->failure == FAILURE_NONE)
		ttl = column_int64(outcome->rows, outcome->row, 0);
	if (ttl <= MAX_VOLATILE_TTL || renewal->patience != NULL)
	{
		answer_renewal(renewal, ttl);
		return;
	}
	renewal->job = request_renew(call->role, renewal->id, true, on_renewed, renewal);
	renewal->patience = allocated(evtimer_new(service_loop, on_commit_is_late, renewal));
	evtimer_add(renewal->patience, &commit_patience);
}

static void
on_half_closed(Call *call)
{
	((KeepAlive *) call->state)->is_half_closed = true;
	end_if_answered(call);
}

static void
on_ended(Call *call)
{
	KeepAlive *stream = call->state;

	for (Renewal *each = LIST_FIRST(&stream->renewals), *next; each; each = next)
	{
		next = LIST_NEXT(each, link);
		free_renewal(each);
	}
	free(stream);
}

void
lease_keep_alive(Call *call, const ProtobufCMessage *message)
{
	static const CallHooks hooks = {.half_closed = on_half_closed, .ended = on_ended};
	const Etcdserverpb__LeaseKeepAliveRequest *request = (const void *) message;
	Renewal *renewal = allocated(malloc(sizeof(Renewal)));

	if (call->state == NULL)
	{
		KeepAlive *stream = allocated(calloc(1, sizeof(KeepAlive)));

		stream->call = call;
		call->state = stream;
		call->hooks = &hooks;
	}
	*renewal = (Renewal){.stream = call->state, .id = request->id};
	LIST_INSERT_HEAD(&renewal->stream->renewals, renewal, link);
	renewal->job = request_renew(call->role, request->id, false, on_renewed, renewal);
}

static void
on_inspected(void *owner, const Outcome *outcome)
{
	Etcdserverpb__LeaseTimeToLiveResponse response =
		ETCDSERVERPB__LEASE_TIME_TO_LIVE_RESPONSE__INIT;
	const PGresult *rows = outcome->rows;
	Call *call = owner;
	ResponseHeader header;

	if (outcome->failure != FAILURE_NO_LEASE && call_failed(call, outcome))
		return;
	header =
		header_at(rows != NULL ? column_int64(rows, 0, 0) : database_state->revision);
	response.header = &header;
	response.id = call->number;
	response.ttl = -1;
	if (rows != NULL && !PQgetisnull(rows, 0, 1))
	{
		response.grantedttl = column_int64(rows, 0, 1);
		response.ttl = column_int64(rows, 0, 2);
		response.n_keys = PQgetisnull(rows, 0, 3) ? 0 : (size_t) PQntuples(rows);
	}
	response.keys = allocated(calloc(response.n_keys + 1, sizeof(ProtobufCBinaryData)));
	for (size_t i = 0; i < response.n_keys; i++)
		response.keys[i] = binary_from(column_bytes(rows, (int) i, 3));
	call_reply(call, &response.base);
	free(response.keys);
}

void
lease_time_to_live(Call *call, const ProtobufCMessage *message)
{
	const Etcdserverpb__LeaseTimeToLiveRequest *request = (const void *) message;

	call->number = request->id;
	call_await(call,
			   request_lease(call->role, request->id, request->keys, on_inspected, call));
}

static void
on_listed(void *owner, const Outcome *outcome)
{
	Etcdserverpb__LeaseLeasesResponse response =
		ETCDSERVERPB__LEASE_LEASES_RESPONSE__INIT;
	const PGresult *rows = outcome->rows;
	Etcdserverpb__LeaseStatus *leases;
	ResponseHeader header;

	if (call_failed(owner, outcome))
		return;
	header = header_at(column_int64(rows, 0, 0));
	response.header = &header;
	response.n_leases = PQgetisnull(rows, 0, 1) ? 0 : (size_t) PQntuples(rows);
	response.leases = allocated(calloc(response.n_leases + 1, sizeof(*response.leases)));
	leases = allocated(calloc(response.n_leases + 1, sizeof(*leases)));
	for (size_t i = 0; i < response.n_leases; i++)
	{
		etcdserverpb__lease_status__init(&leases[i]);
		leases[i].id = column_int64(rows, (int) i, 1);
		response.leases[i] = &leases[i];
	}
	call_reply(owner, &response.base);
	free(leases);
	free(response.leases);
}

void
lease_leases(Call *call, const ProtobufCMessage *message)
{
	call_await(call, request_leases(call->role, on_listed, call));
}
