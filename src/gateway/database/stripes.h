/*
 * stripes.h
 *	  Tells which writes may run beside a batch that is under way.
 */
#ifndef GATEWAY_STRIPES_H
#define GATEWAY_STRIPES_H

#include "database/job.h"

#define STRIPE_COUNT 4096

/* What other sessions are writing.  It starts out zeroed. */
typedef struct Stripes
{
	bool any;
	int passed_over;
	bool taken[STRIPE_COUNT];
} Stripes;

extern void stripes_take(Stripes *stripes, const JobQueue *running);

/* The first job of a queue, from this one on, that may run beside them; or NULL. */
extern Job *stripes_next_free(Stripes *stripes, Job *job);

#endif
