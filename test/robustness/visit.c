/*
 * visit.c
 *	  A client's connection to a gateway, which turns calls into recorded operations.
 *
 * The connection outlives eras. A call that the end of an era overtakes may have been
 * answered by either primary, and only its revision can tell which.
 */
#include "visit.h"

#include <poll.h>
#include <string.h>

#include "gateways.h"

#define POLL_INTERVAL (5 * MILLISECOND)

enum Status
{
	STATUS_OK = 0,
	STATUS_NOT_FOUND = 5,
	STATUS_EXHAUSTED = 8,
	STATUS_UNAVAILABLE = 14
};

Op
visit_begin(Session *session, int64_t kind)
{
	if (one_in(&session->random, 100))
		session_leave_gateway(session);
	for (;;)
	{
		int64_t start = now();
		Scene scene = stage_scene();

		if (session->channel == NULL)
		{
			session->gateway = random_between(&session->random, 1, gateways_count());
			session->channel = gateway_connect(session->gateway);
		}
		if (session->channel)
			return (Op){.kind = kind,
						.client = session->client,
						.gateway = session->gateway,
						.era = scene.era,
						.start = start};
		pause_for(POLL_INTERVAL);
	}
}

bool
visit_listen(Session *session, GrpcCall *call)
{
	struct pollfd socket = {.fd = grpc_socket(session->channel), .events = POLLIN};
	bool connected = grpc_flush(session->channel);

	if (connected && call->stream != 0 &&
		poll(&socket, 1, POLL_INTERVAL / MILLISECOND) > 0)
		connected = grpc_receive(session->channel);
	if (!connected || (call->stream == 0 && call->status == GRPC_NO_STATUS))
	{
		grpc_cancel(call);
		session_leave_gateway(session);
	}
	return call->stream != 0;
}

int64_t
visit_outcome(const Op *op, const GrpcCall *call)
{
	if (call->status == GRPC_NO_STATUS || call->status == STATUS_UNAVAILABLE)
		return OUTCOME_UNKNOWN;
	if (call->status == STATUS_OK && !call->method->streaming)
		return op->outcome;
	if (call->status == STATUS_NOT_FOUND)
		return OUTCOME_NO_LEASE;
	if (call->status == STATUS_EXHAUSTED && op->start <= stage_scene().short_until)
		return OUTCOME_FAILED;
	return unexplained_error("gateway %" PRId64 " answered %s with status %ld: %s\n",
							 op->gateway, call->method->path, call->status,
							 call->complaint);
}

/* A stream has no end to wait for, so its reader cancels it. */
void
visit_call(Session *session, Op *op, const GrpcMethod *method, const void *request,
		   void (*read)(GrpcCall *call, void *response))
{
	GrpcCall call = {.owner = op, .on_message = read};

	grpc_begin(&call, session->channel, method);
	grpc_write(&call, request);
	while (visit_listen(session, &call))
	{
		if (now() > op->start + PATIENCE)
			die("gateway %" PRId64 " does not answer %s", op->gateway, method->path);
	}
	if (!method->streaming || call.status != STATUS_OK)
		op->outcome = visit_outcome(op, &call);
	grpc_forget(&call);
}

static int64_t
era_that_answered(Op *op)
{
	Scene scene = stage_scene();
	bool overtaken = !scene.open || scene.era != op->era;
	int64_t era;

	if (op->kind != OP_WATCH && !overtaken)
		return op->era;
	if (op->outcome == OUTCOME_OK && op->revision != 0)
	{
		while ((era = stage_era_of(op->revision)) == 0)
			pause_for(POLL_INTERVAL);
		return era;
	}
	if (op->outcome == OUTCOME_GONE)
	{
		while (!(scene = stage_scene()).open)
			pause_for(POLL_INTERVAL);
		return scene.era;
	}

	/* What is said of a lease cannot be judged without knowing who said it. */
	if (op->outcome != OUTCOME_ERROR)
		op->outcome = OUTCOME_UNKNOWN;
	return op->era;
}

bool
visit_end(Op *op)
{
	stage_record(op, era_that_answered(op));
	if (op->outcome == OUTCOME_UNKNOWN)
		pause_for(POLL_INTERVAL);
	return op->outcome == OUTCOME_OK;
}
