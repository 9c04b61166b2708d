/*
 * events.h
 *	  One batch of changes: the statements of a watch or a consumer, and their rows.
 */
#ifndef ETCDWATCH_EVENTS_H
#define ETCDWATCH_EVENTS_H

#include "selection.h"

typedef struct EventRequest
{
	const Selection *selection;
	const char *consumer;	/* or NULL */
	Position after;			/* a consumer's revision 0 is its last ack */
	int64_t start_revision; /* the first of all that is wanted, or 0 */
	bool with_prev;
	int64_t wait_ms;
	int max_events;
} EventRequest;

extern void ew_statement_events(Statement *statement, const EventRequest *request);

/* The last row of the reply is the progress row. */
extern etcdwatch_kv ew_read_event(const PGresult *batch, int row);
extern bool ew_read_more(const PGresult *batch, int row);

/* Gives no row, or one with a flag: whether the consumer has just these prefixes. */
extern void ew_statement_find_consumer(Statement *statement, const char *name,
									   const Selection *selection);

/* Drops the consumer if there is one, and gives the revision to load at. */
extern void ew_statement_withdraw(Statement *statement, const char *name);

/* Replaces any consumer of that name, so it can be sent twice. */
extern void ew_statement_enlist(Statement *statement, const char *name,
								const Selection *selection, int64_t after_revision);
extern void ew_statement_ack(Statement *statement, const char *name, int64_t revision);

#endif
