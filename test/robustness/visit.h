/*
 * visit.h
 *	  A client's connection to a gateway, which turns calls into recorded operations.
 */
#ifndef ROBUSTNESS_VISIT_H
#define ROBUSTNESS_VISIT_H

#include "grpc.h"
#include "session.h"

/* Now and then it moves to another gateway, so call it only while no call is open. */
extern Op visit_begin(Session *session, int64_t kind);

/* Waits for something to arrive, but not long. False once the call is over. */
extern bool visit_listen(Session *session, GrpcCall *call);

/* The outcome of a call that is over. */
extern int64_t visit_outcome(const Op *op, const GrpcCall *call);

/*
 * Makes a call with one response, which goes to "read" with the operation as the owner.
 */
extern void visit_call(Session *session, Op *op, const GrpcMethod *method,
					   const void *request, void (*read)(GrpcCall *call, void *response));

/* Records the operation, and says whether it succeeded. */
extern bool visit_end(Op *op);

/* visit_request.c: sends the operation's request, and records it. */
extern void visit_request(Session *session, Op *op);
extern Item *visit_note_entry(Op *op, int64_t action, const Mvccpb__KeyValue *entry);

/* visit_lease.c: each gives the recorded operation. */
extern Op visit_grant(Session *session);
extern Op visit_renew(Session *session, int64_t lease);
extern Op visit_revoke(Session *session, int64_t lease);

#endif
