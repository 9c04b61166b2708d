/*
 * job.c
 *	  The beginning and the end of a job.
 */
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "database/backend.h"
#include "database/job.h"
#include "log.h"

/* How long a job waits for its turn, which is as long as etcd waits for a leader. */
#define JOB_TIMEOUT_MS 7000

static size_t total_bytes;
static JobQueue failed = TAILQ_HEAD_INITIALIZER(failed);
static struct event *report;

static bool
is_counted(const Job *job)
{
	return job->statement->lane != LANE_FEED;
}

Job *
job_create(const Statement *statement, const Packer *arguments, JobDone done, void *owner)
{
	Job *job =
		allocated(arguments->failed ? NULL : malloc(sizeof(Job) + arguments->length));

	*job = (Job){.statement = statement,
				 .done = done,
				 .owner = owner,
				 .expires_at = now_ms() + JOB_TIMEOUT_MS,
				 .size = arguments->length};
	if (job->size > 0)
		memcpy(job->arguments, arguments->data, job->size);
	total_bytes += job->size;
	database_figures.jobs += is_counted(job);
	return job;
}

Job *
job_be_patient(Job *job)
{
	job->expires_at = INT64_MAX;
	return job;
}

void
job_free(Job *job)
{
	total_bytes -= job->size;
	database_figures.jobs -= is_counted(job);
	free(job);
}

void
job_finish(Job *job, const Outcome *outcome)
{
	if (job->done != NULL)
		job->done(job->owner, outcome);
	job_free(job);
}

void
job_fail_soon(Job *job, Failure failure)
{
	job->failure = failure;
	job->session = 0;
	TAILQ_INSERT_TAIL(&failed, job, link);
	event_active(report, 0, 0);
}

static void
report_failures(evutil_socket_t socket, short what, void *argument)
{
	Job *job;

	while ((job = TAILQ_FIRST(&failed)) != NULL)
	{
		TAILQ_REMOVE(&failed, job, link);
		job_finish(job, &(Outcome){.failure = job->failure, .message = ""});
	}
}

size_t
jobs_bytes(void)
{
	return total_bytes;
}

void
jobs_start(void)
{
	report = allocated(event_new(database_loop, -1, 0, report_failures, NULL));
}

void
jobs_free(void)
{
	report_failures(-1, 0, NULL);
	event_free(report);
}
