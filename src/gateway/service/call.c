/*
 * call.c
 *	  The steps of a call, and etcd's words for what can go wrong.
 */
#include <stdio.h>

#include "service/call.h"

/* A client that saw the term fall would take the gateway for a stale member. */
#define RAFT_TERM 1

const char *const grpc_code_names[GRPC_CODES] = {
	"OK",
	"Canceled",
	"Unknown",
	"InvalidArgument",
	"DeadlineExceeded",
	"NotFound",
	"AlreadyExists",
	"PermissionDenied",
	"ResourceExhausted",
	"FailedPrecondition",
	"Aborted",
	"OutOfRange",
	"Unimplemented",
	"Internal",
	"Unavailable",
	"DataLoss",
	"Unauthenticated",
};

/* Trouble with the database is always Unavailable, after which clients resume watches. */
static const Refusal refusals[] = {
	[FAILURE_COMPACTED] = {GRPC_OUT_OF_RANGE,
						   "mvcc: required revision has been compacted"},
	[FAILURE_FUTURE_REVISION] = {GRPC_OUT_OF_RANGE,
								 "mvcc: required revision is a future revision"},
	[FAILURE_NO_LEASE] = {GRPC_NOT_FOUND, "requested lease not found"},
	[FAILURE_NO_KEY] = {GRPC_INVALID_ARGUMENT, "key not found"},
	[FAILURE_DUPLICATE_KEY] = {GRPC_INVALID_ARGUMENT,
							   "duplicate key given in txn request"},
	[FAILURE_TOO_LARGE] = {GRPC_INVALID_ARGUMENT, "request is too large"},
	[FAILURE_DENIED] = {GRPC_PERMISSION_DENIED, "permission denied"},
	[FAILURE_REFUSED] = {GRPC_FAILED_PRECONDITION, NULL},
	[FAILURE_NO_SPACE] = {GRPC_RESOURCE_EXHAUSTED, "mvcc: database space exceeded"},
	[FAILURE_CREDENTIALS] = {GRPC_UNAUTHENTICATED, "invalid auth token"},
	[FAILURE_OVERLOADED] = {GRPC_RESOURCE_EXHAUSTED, "too many requests"},
	[FAILURE_TIMED_OUT] = {GRPC_UNAVAILABLE, "request timed out"},
	[FAILURE_IN_DOUBT] = {GRPC_UNAVAILABLE,
						  "request timed out, possibly due to connection lost"},
	[FAILURE_TROUBLE] = {GRPC_UNAVAILABLE, "request timed out"},
};

static LIST_HEAD(, Call) lasting = LIST_HEAD_INITIALIZER(lasting);

ResponseHeader
header_at(int64_t revision)
{
	ResponseHeader header = ETCDSERVERPB__RESPONSE_HEADER__INIT;

	primary_note_revision(revision);
	header.cluster_id = database_state->cluster_id;
	header.member_id = database_state->cluster_id + 1;
	header.revision = revision;
	header.raft_term = RAFT_TERM;
	return header;
}

Refusal
refusal_of(Failure failure, const char *message)
{
	static char text[1024];
	Refusal refusal = refusals[failure];

	snprintf(text, sizeof(text), "etcdserver: %s", refusal.text ? refusal.text : message);
	return (Refusal){refusal.code, text};
}

void
call_cancel(Call *call)
{
	if (call->method->is_lasting)
		LIST_REMOVE(call, among_lasting);
	if (call->hooks != NULL && call->hooks->ended != NULL)
		call->hooks->ended(call);
	if (call->role != NULL)
		role_release(call->role);
}

void
call_refuse(Call *call, Refusal refusal)
{
	call_cancel(call);
	call->transport->finish(call, refusal.code, refusal.text);
}

void
call_reply(Call *call, const ProtobufCMessage *response)
{
	call->transport->send(call, response, NULL, 0);
	call_refuse(call, NO_REFUSAL);
}

/*
 * Every response has its header as field 1, so any that has no more can stand for the
 * rest.
 */
void
call_reply_with_header(Call *call, int64_t revision)
{
	Etcdserverpb__CompactionResponse response = ETCDSERVERPB__COMPACTION_RESPONSE__INIT;
	ResponseHeader header = header_at(revision);

	response.header = &header;
	call_reply(call, &response.base);
}

void
call_reply_when_done(void *owner, const Outcome *outcome)
{
	if (!call_failed(owner, outcome))
		call_reply_with_header(owner, outcome->response.revision);
}

bool
call_failed(Call *call, const Outcome *outcome)
{
	if (outcome->failure == FAILURE_NONE)
		return false;
	call_refuse(call, refusal_of(outcome->failure, outcome->message));
	return true;
}

bool
call_is_too_large(Call *call)
{
	if (call->request_size <= service_settings->max_request_bytes)
		return false;
	call_refuse(call, refusal_of(FAILURE_TOO_LARGE, ""));
	return true;
}

static void
abandon_job(Call *call)
{
	job_abandon(call->state);
}

void
call_await(Call *call, Job *job)
{
	static const CallHooks hooks = {.ended = abandon_job};

	call->hooks = &hooks;
	call->state = job;
}

static void
end_at_once(Call *call)
{
	call_refuse(call, NO_REFUSAL);
}

void
call_begin(Call *call)
{
	static const CallHooks before_first_request = {.half_closed = end_at_once};
	Refusal refusal = service_refusal(call);

	if (call->method->is_lasting)
		LIST_INSERT_HEAD(&lasting, call, among_lasting);
	if (call->method->receive == NULL)
		refusal = (Refusal){GRPC_UNIMPLEMENTED, call->method->alternative};
	if (refusal.code == GRPC_OK && !call->method->is_public)
		refusal = auth_identify(call);

	if (refusal.code != GRPC_OK)
		call_refuse(call, refusal);
	else if (call->method->takes_stream)
		call->hooks = &before_first_request;
}

void
call_receive(Call *call, const ProtobufCMessage *request, size_t size)
{
	call->request_size = size;
	call->method->receive(call, request);
}

void
call_half_close(Call *call)
{
	if (call->hooks != NULL && call->hooks->half_closed != NULL)
		call->hooks->half_closed(call);
}

void
call_drained(Call *call)
{
	if (call->hooks != NULL && call->hooks->drained != NULL)
		call->hooks->drained(call);
}

void
calls_review(void)
{
	for (Call *call = LIST_FIRST(&lasting), *next; call != NULL; call = next)
	{
		Refusal refusal = service_refusal(call);

		next = LIST_NEXT(call, among_lasting);
		if (refusal.code != GRPC_OK)
			call_refuse(call, refusal);
	}
}
