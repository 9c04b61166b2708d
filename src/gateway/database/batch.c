/*
 * batch.c
 *	  Joins jobs into one statement, and parts its result among them.
 *
 * A write runs again only if the server has said that it did nothing.
 */
#include <stdio.h>
#include <string.h>

#include "database/job.h"
#include "database/primary.h"
#include "log.h"

/* By leading characters of the SQLSTATE.  The first match counts; the last is for all. */
static const struct
{
	const char *sqlstate;
	Failure failure;
} conditions[] = {
	{"WL001", FAILURE_COMPACTED},
	{"WL002", FAILURE_FUTURE_REVISION},
	{"WL003", FAILURE_NO_LEASE},
	{"P0002", FAILURE_NO_KEY},
	{"21000", FAILURE_DUPLICATE_KEY},
	{"40003", FAILURE_IN_DOUBT},
	{"42501", FAILURE_DENIED},
	{"53100", FAILURE_NO_SPACE},
	{"54000", FAILURE_TOO_LARGE},
	{"55000", FAILURE_REFUSED},
	{"22", FAILURE_REFUSED},

	/* A constraint or a trigger kept a leased row from being deleted. */
	{"23", FAILURE_REFUSED},
	{"P0", FAILURE_REFUSED},

	{"", FAILURE_TROUBLE},
};

static Outcome
failed_outcome(const char *sqlstate, const char *message)
{
	int i = 0;

	while (strncmp(sqlstate, conditions[i].sqlstate, strlen(conditions[i].sqlstate)) != 0)
		i++;
	if (conditions[i].failure == FAILURE_TROUBLE)
		log_warning("a statement failed with %s: %s", sqlstate, message);
	return (Outcome){.failure = conditions[i].failure, .message = message};
}

/* A deadlock, a failure to serialize, or lock_timeout. */
static bool
is_conflict(const char *sqlstate)
{
	return strcmp(sqlstate, "40P01") == 0 || strcmp(sqlstate, "40001") == 0 ||
		   strcmp(sqlstate, "55P03") == 0;
}

void
pack_nothing(Packer *packer)
{
	ew_pack_txn(packer, 0);
	ew_pack_branch(packer, 0);
	ew_pack_branch(packer, 0);
}

static void
bind_packed(const JobQueue *jobs, size_t count, Packer *arguments)
{
	const Job *job = TAILQ_FIRST(jobs);
	size_t start = argument_begin(arguments);

	/* A request by itself would wait for a busy key, and all writes behind it. */
	bool needs_company =
		count == 1 && job->statement->lane == LANE_WRITES && !job->is_alone;

	TAILQ_FOREACH(job, jobs, link)
	ew_pack_raw(arguments, job->arguments, job->size);
	if (needs_company)
		pack_nothing(arguments);
	if (arguments->failed)
		log_fatal("out of memory");
	argument_end(arguments, start);
}

static void
bind_arrays(const JobQueue *jobs, size_t count, Packer *arguments)
{
	const size_t width = sizeof(int32_t) + sizeof(int64_t);

	for (size_t offset = 0; offset < TAILQ_FIRST(jobs)->size; offset += width)
	{
		size_t start = argument_begin_array(arguments, INT8_OID, count);
		const Job *job;

		TAILQ_FOREACH(job, jobs, link)
		argument_bytes(arguments, argument_next(job->arguments, &(size_t){offset}));
		argument_end(arguments, start);
	}
}

void
batch_bind(const JobQueue *jobs, size_t count, Packer *arguments)
{
	const Job *first = TAILQ_FIRST(jobs);

	if (first->statement->sharing == SHARING_PACKED)
		bind_packed(jobs, count, arguments);
	else if (first->statement->sharing == SHARING_ARRAYS)
		bind_arrays(jobs, count, arguments);
	else
		for (size_t offset = 0; offset < first->size;)
			argument_bytes(arguments, argument_next(first->arguments, &offset));
}

/* A result may be too large only because those of the others took its room. */
static bool
needs_another_try(const Job *job, const PackedAnswer *answer)
{
	return answer->status == PACKED_BUSY || is_conflict(answer->sqlstate) ||
		   (!job->is_alone && strcmp(answer->sqlstate, "54000") == 0);
}

/* Returns false if the job must run again. */
static bool
answer_packed(Job *job, Unpacker *answers)
{
	Outcome outcome = {.message = ""};
	PackedAnswer answer;
	char message[512];

	ew_unpack_answer(answers, &answer);
	if (answer.status == PACKED_WROTE || answer.status == PACKED_READ)
	{
		ew_unpack_response(answers, &outcome.response);
		outcome.items = *answers;
		ew_unpack_skip_items(answers, &outcome.response);
	}

	if (answers->failed)
		outcome = failed_outcome("XX000", "the result of a batch is malformed");
	else if (needs_another_try(job, &answer))
		return false;
	else if (answer.status == PACKED_FAILED)
	{
		snprintf(message, sizeof(message), "%.*s", (int) answer.message.length,
				 answer.message.length > 0 ? answer.message.data : "");
		outcome = failed_outcome(answer.sqlstate, message);
	}
	primary_note_revision(outcome.response.revision);
	job_finish(job, &outcome);
	return true;
}

static void
answer_error(JobQueue *jobs, const PGresult *result, JobQueue *again)
{
	Job *job = TAILQ_FIRST(jobs);
	const char *sqlstate = result_sqlstate(result);
	bool is_in_doubt = !job->statement->is_repeatable && ew_may_follow_commit(sqlstate);
	bool can_split = TAILQ_NEXT(job, link) != NULL && !is_in_doubt;
	Outcome outcome;

	if (can_split || is_conflict(sqlstate))
	{
		TAILQ_CONCAT(again, jobs, link);
		return;
	}
	outcome = failed_outcome(sqlstate, result_message(result));
	if (is_in_doubt)
		outcome.failure = FAILURE_IN_DOUBT;
	while ((job = TAILQ_FIRST(jobs)) != NULL)
	{
		TAILQ_REMOVE(jobs, job, link);
		job_finish(job, &outcome);
	}
}

void
batch_answer(JobQueue *jobs, const PGresult *result, JobQueue *again)
{
	bool is_packed = TAILQ_FIRST(jobs)->statement->sharing == SHARING_PACKED;
	Unpacker answers = {0};
	Job *job;

	if (*result_sqlstate(result) != '\0')
	{
		answer_error(jobs, result, again);
		return;
	}
	if (is_packed)
	{
		PackedBytes bytes = column_bytes(result, 0, 0);

		answers = ew_unpacker(bytes.data, bytes.length);
	}
	for (int row = 0; (job = TAILQ_FIRST(jobs)) != NULL; row++)
	{
		TAILQ_REMOVE(jobs, job, link);
		if (!is_packed)
			job_finish(job, &(Outcome){.message = "", .rows = result, .row = row});
		else if (!answer_packed(job, &answers))
			TAILQ_INSERT_TAIL(again, job, link);
	}
}
