/*
 * job.h
 *	  A statement, or one request's share of it, from its queue to its callback.
 */
#ifndef GATEWAY_JOB_H
#define GATEWAY_JOB_H

#include <sys/queue.h>

#include "database/values.h"

/* Each kind of work has a queue and sessions of its own, so none waits behind another. */
typedef enum LaneKind
{
	LANE_WRITES,  /* batches that wait for no lock */
	LANE_WAITING, /* whatever has met an open transaction */
	LANE_REVOKES, /* and compactions */
	LANE_GETS,
	LANE_SCANS,
	LANE_GRANTS,
	LANE_RENEWALS,
	LANE_FEED,
	LANE_HISTORY,
	LANE_COUNT
} LaneKind;

/* How jobs share a statement. */
typedef enum Sharing
{
	SHARING_NONE,
	SHARING_PACKED, /* their operations are its argument, and each has an answer */
	SHARING_ARRAYS	/* each of their int8 arguments joins an array, and each has a row */
} Sharing;

typedef struct Statement
{
	const char *sql;
	LaneKind lane;
	Sharing sharing;
	size_t max_jobs;	/* that share it */
	bool is_repeatable; /* running it twice does no harm */

	/* Runs next in the same session, on the first column, and gives the outcome. */
	const char *sequel;
} Statement;

typedef TAILQ_HEAD(JobQueue, Job) JobQueue;

struct Job
{
	TAILQ_ENTRY(Job) link;
	const Statement *statement;
	JobDone done; /* NULL once it is abandoned */
	void *owner;
	struct Lane *queued_in;
	int session; /* the process that runs it, or 0 */
	bool is_alone;
	Stripe stripe;
	Failure failure; /* that it waits to be told of */
	int64_t expires_at;
	size_t size;
	char arguments[];
};

/* job.c */

/* Copies the arguments. */
extern Job *job_create(const Statement *statement, const Packer *arguments, JobDone done,
					   void *owner);
extern void job_free(Job *job);

/* Both take a job that is in no queue.  The second leaves the callback to the loop. */
extern void job_finish(Job *job, const Outcome *outcome);
extern void job_fail_soon(Job *job, Failure failure);

/* The arguments of all jobs together. */
extern size_t jobs_bytes(void);
extern void jobs_start(void);
extern void jobs_free(void);

/* batch.c */

/* Packs a request that does nothing, and is answered with the revision. */
extern void pack_nothing(Packer *packer);

/* Writes the arguments of the statement that these jobs share. */
extern void batch_bind(const JobQueue *jobs, size_t count, Packer *arguments);

/* Finishes the jobs, but moves those that must run again, alone, to "again". */
extern void batch_answer(JobQueue *jobs, const PGresult *result, JobQueue *again);

#endif
