/*
 * requests.h
 *	  Makes up requests in etcd's terms, and notes their answers.
 *
 * A batch and a gateway are sent the same ones, and differ only in the encoding.
 */
#ifndef ROBUSTNESS_REQUESTS_H
#define ROBUSTNESS_REQUESTS_H

#include "session.h"

/* Each adds one whole request to an operation that has no items yet. */
extern void compose_request(Session *session, Op *op);
extern void compose_fetch(Session *session, Op *op);
extern void compose_put(Session *session, Op *op, int64_t key, int64_t lease);

/* The keys of a step or a compare. */
extern PackedSpan item_span(const Item *item);

/* Notes a response, but not its entries or the responses inside it. */
extern void note_answer(Op *op, const PackedResponse *response);

/* Notes an entry or an event. A key that nobody wrote fails the operation. */
extern Item *note_entry(Op *op, int64_t action, const PackedEntry *entry);

#endif
