/*
 * stripes.c
 *	  Tells which writes may run beside a batch that is under way.
 *
 * Two batches must not share a key: the later would find it busy, and each such request
 * would be sent again alone.  So a write that locks one key carries that key's stripe,
 * which is a small hash.  Any other has none, and runs beside nothing.
 */
#include <uthash.h>

#include "database/stripes.h"

/* A long queue for one key must not be searched again and again. */
#define MAX_PASSED_OVER 1000

Stripe
stripe_of(PackedBytes key)
{
	unsigned hash;

	HASH_VALUE(key.data, key.length, hash);
	return 1 + hash % (STRIPE_COUNT - 1);
}

void
job_confine(Job *job, Stripe stripe)
{
	job->stripe = stripe;
}

void
stripes_take(Stripes *stripes, const JobQueue *running)
{
	const Job *job;

	TAILQ_FOREACH(job, running, link)
	{
		stripes->any = true;
		stripes->taken[job->stripe] = true;
	}
}

Job *
stripes_next_free(Stripes *stripes, Job *job)
{
	if (!stripes->any)
		return job;

	/* The search ends at a job without a stripe, or later ones would starve it. */
	for (; job != NULL && job->stripe != NO_STRIPE && !stripes->taken[NO_STRIPE];
		 job = TAILQ_NEXT(job, link))
	{
		if (!stripes->taken[job->stripe])
			return job;
		if (++stripes->passed_over > MAX_PASSED_OVER)
			break;
	}
	return NULL;
}
