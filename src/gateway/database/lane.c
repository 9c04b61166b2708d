/*
 * lane.c
 *	  The queues and sessions of one role.
 *
 * There is no timer for batching: whatever arrives while a statement runs is the next
 * batch. A session is opened when a job finds none idle, and closed after a minute
 * without work.
 */
#include <sys/param.h>

#include "clock.h"
#include "database/lane.h"
#include "database/primary.h"
#include "database/stripes.h"
#include "log.h"

#define MAX_QUEUED_JOBS 200000
#define MAX_QUEUED_BYTES ((size_t) 64 * 1024 * 1024)
#define MAX_BATCH_BYTES ((size_t) 1024 * 1024)
#define SMALL_READ_BYTES 8192
#define IDLE_SESSION_MS 60000
#define REOPEN_MS 250

/* libpq's buffer never shrinks, so a session is replaced after a value of this size. */
#define HUGE_VALUE_BYTES (32 * 1024 * 1024)

/*
 * For this long after a session failed, idle ones are closed to make room at the
 * server.
 */
#define SHORTAGE_MS 1000
#define IDLE_IN_SHORTAGE_MS 100

/*
 * From this length on, a batch takes half of the queue of writes.  Otherwise all clients
 * fall into step, and the server idles while they read their answers.
 */
#define HALVED_QUEUE_JOBS 32

/* A second batch of writes at the same time pays only with this backlog. */
#define SECOND_BATCH_JOBS 64

/* Sixteen in all. */
static const int widths[LANE_COUNT] = {
	[LANE_WRITES] = 2, [LANE_WAITING] = 3, [LANE_GETS] = 1,
	[LANE_SCANS] = 3,  [LANE_GRANTS] = 1,  [LANE_RENEWALS] = 1,
	[LANE_FEED] = 1,   [LANE_HISTORY] = 2, [LANE_REVOKES] = 2,
};

static int64_t shortage_ends_at;

/* A job that had to wait, or was large in company, must not hold up those behind it. */
static LaneKind
lane_for(const Job *job)
{
	LaneKind lane = job->statement->lane;

	if (job->is_alone && (lane == LANE_WRITES || lane == LANE_REVOKES))
		return LANE_WAITING;
	if (job->is_alone && job->statement->sharing == SHARING_PACKED)
		return LANE_SCANS;
	return lane;
}

static void
enqueue(Pool *pool, Job *job)
{
	Lane *lane = &pool->lanes[lane_for(job)];

	job->session = 0;
	if (pool->refusal != FAILURE_NONE)
	{
		job_fail_soon(job, pool->refusal);
		return;
	}
	job->queued_in = lane;
	TAILQ_INSERT_TAIL(&lane->queue, job, link);
	if (++lane->queued == 1 || lane->queued % SECOND_BATCH_JOBS == 0)
		event_active(lane->turn, 0, 0);
}

static Job *
dequeue(Job *job)
{
	TAILQ_REMOVE(&job->queued_in->queue, job, link);
	job->queued_in->queued--;
	job->queued_in = NULL;
	return job;
}

static void
requeue(Pool *pool, Job *job)
{
	if (job->done == NULL)
		job_free(job);
	else if (now_ms() >= job->expires_at)
		job_fail_soon(job, FAILURE_TIMED_OUT);
	else
		enqueue(pool, job);
}

Job *
pool_submit(Pool *pool, const Statement *statement, const Packer *arguments, JobDone done,
			void *owner)
{
	Job *job = job_create(statement, arguments, done, owner);

	/* A flood of writes must not cost others their leases or their watches. */
	bool is_bulky = statement->sharing == SHARING_PACKED &&
					(statement->lane == LANE_WRITES || job->size > SMALL_READ_BYTES);

	if (pool->lanes[statement->lane].queued >= MAX_QUEUED_JOBS ||
		(is_bulky && jobs_bytes() - job->size > MAX_QUEUED_BYTES))
		job_fail_soon(job, FAILURE_OVERLOADED);
	else
		enqueue(pool, job);
	return job;
}

void
job_abandon(Job *job)
{
	if (job == NULL)
		return;
	if (job->queued_in != NULL)
		job_free(dequeue(job));
	else
		job->done = NULL;
}

static bool
is_for_writes(const Lane *lane)
{
	return lane == &lane->pool->lanes[LANE_WRITES];
}

static bool
is_running(const Lane *lane)
{
	for (int i = 0; i < lane->width; i++)
		if (!TAILQ_EMPTY(&lane->sessions[i].running))
			return true;
	return false;
}

/* Is there work for a session that has none? */
static bool
wants_session(const Lane *lane)
{
	return lane->queued >=
		   (is_for_writes(lane) && is_running(lane) ? SECOND_BATCH_JOBS : 1);
}

static size_t
share_of_queue(const Lane *lane, const Job *first)
{
	bool takes_all =
		is_for_writes(lane) && (lane->queued < HALVED_QUEUE_JOBS || is_running(lane));

	if (first->is_alone || first->statement->sharing == SHARING_NONE)
		return 1;
	return MIN(first->statement->max_jobs,
			   howmany(lane->queued, takes_all ? 1 : lane->width));
}

/* Takes this session's share of the queue, if it may run any. */
static void
send_batch(Session *session)
{
	Lane *lane = session->lane;
	Stripes others = {0};
	const Statement *statement;
	size_t most;
	size_t count = 0;
	size_t bytes = 0;
	Job *job;

	for (int i = 0; i < lane->width && is_for_writes(lane); i++)
		stripes_take(&others, &lane->sessions[i].running);
	if ((job = stripes_next_free(&others, TAILQ_FIRST(&lane->queue))) == NULL)
		return;
	statement = job->statement;
	most = share_of_queue(lane, job);

	do
	{
		Job *next = TAILQ_NEXT(job, link);

		dequeue(job)->session = session->backend.pid;
		TAILQ_INSERT_TAIL(&session->running, job, link);
		bytes += job->size;
		job = stripes_next_free(&others, next);
	} while (++count < most && job != NULL && job->statement == statement &&
			 !job->is_alone && bytes + job->size <= MAX_BATCH_BYTES);

	database_figures.commits += statement->lane == LANE_WRITES;
	batch_bind(&session->running, count, &session->backend.arguments);
	backend_run(&session->backend, statement->sql);
}

static void
dispatch(Lane *lane)
{
	Session *closed = NULL;
	bool is_opening = false;

	for (int i = 0; i < lane->width && wants_session(lane); i++)
	{
		Session *session = &lane->sessions[i];
		BackendState state = session->backend.state;

		if (state == BACKEND_IDLE)
			send_batch(session);
		else if (state == BACKEND_CLOSED && closed == NULL)
			closed = session;
		is_opening |= state == BACKEND_DIALING || state == BACKEND_SETTING_UP;
	}
	if (wants_session(lane) && closed != NULL && !is_opening &&
		database_figures.problem == NULL && now_ms() >= lane->retry_at)
		backend_open(&closed->backend, &lane->pool->identity);
}

static void
on_turn(evutil_socket_t socket, short what, void *argument)
{
	dispatch(argument);
}

static void
close_session(Session *session)
{
	Job *job;

	backend_close(&session->backend);
	while ((job = TAILQ_FIRST(&session->running)) != NULL)
	{
		TAILQ_REMOVE(&session->running, job, link);
		if (job->statement->is_repeatable)
			requeue(session->lane->pool, job);
		else
			job_fail_soon(job, FAILURE_IN_DOUBT);
	}
}

static void
on_opened(void *owner)
{
	Session *session = owner;
	Pool *pool = session->lane->pool;

	if (!primary_confirm(&session->backend))
		return;
	if (pool->identity.name != NULL && pool->role_oid != 0 &&
		pool->role_oid != session->backend.role_oid)
	{
		pool_end(pool, "another role has taken its name");
		return;
	}
	pool->role_oid = session->backend.role_oid;
	dispatch(session->lane);
}

static void
on_answered(void *owner, const PGresult *result)
{
	Session *session = owner;
	Backend *backend = &session->backend;
	const char *sequel = TAILQ_FIRST(&session->running)->statement->sequel;
	bool has_failed = *result_sqlstate(result) != '\0';
	JobQueue jobs = TAILQ_HEAD_INITIALIZER(jobs);
	JobQueue again = TAILQ_HEAD_INITIALIZER(again);
	Job *job;

	if (sequel != NULL && backend->sql != sequel && !has_failed)
	{
		argument_bytes(&backend->arguments, column_bytes(result, 0, 0));
		backend_run(backend, sequel);
		return;
	}
	if (backend->sql == sequel && has_failed)
	{
		close_session(session); /* the first statement has committed */
		return;
	}

	if (PQntuples(result) > 0 && PQgetlength(result, 0, 0) > HUGE_VALUE_BYTES)
		backend_close(backend);

	/* The server works on the next batch while this one's replies are encoded. */
	TAILQ_CONCAT(&jobs, &session->running, link);
	dispatch(session->lane);
	batch_answer(&jobs, result, &again);
	while ((job = TAILQ_FIRST(&again)) != NULL)
	{
		TAILQ_REMOVE(&again, job, link);
		job->is_alone = true;
		requeue(session->lane->pool, job);
	}
}

static void
on_lost(void *owner, const char *reason, bool is_refusal)
{
	Session *session = owner;
	Lane *lane = session->lane;

	close_session(session);
	if (is_refusal && lane->pool->identity.name != NULL)
		pool_end(lane->pool, reason);
	else
	{
		if (now_ms() >= shortage_ends_at)
		{
			log_warning("a database session failed: %s", reason);
			shortage_ends_at = now_ms() + SHORTAGE_MS;
		}
		lane->retry_at = now_ms() + REOPEN_MS;
	}
}

void
pool_init(Pool *pool)
{
	static const BackendHooks hooks = {on_opened, on_answered, on_lost};

	for (LaneKind kind = 0; kind < LANE_COUNT; kind++)
	{
		Lane *lane = &pool->lanes[kind];

		lane->pool = pool;
		lane->width = widths[kind];
		lane->turn = allocated(event_new(database_loop, -1, 0, on_turn, lane));
		TAILQ_INIT(&lane->queue);
		for (Session *session = lane->sessions; session < lane->sessions + lane->width;
			 session++)
		{
			session->lane = lane;
			session->backend = (Backend){
				.hooks = &hooks, .owner = session, .is_read_only = kind == LANE_RENEWALS};
			TAILQ_INIT(&session->running);
		}
	}
}

void
pool_disconnect(Pool *pool)
{
	for (Lane *lane = pool->lanes; lane < pool->lanes + LANE_COUNT; lane++)
	{
		for (int i = 0; i < lane->width; i++)
			close_session(&lane->sessions[i]);
		lane->retry_at = 0;
	}
}

void
pool_refuse(Pool *pool, Failure failure)
{
	pool->refusal = failure;
	pool_disconnect(pool);
	for (Lane *lane = pool->lanes; lane < pool->lanes + LANE_COUNT; lane++)
		while (lane->queued > 0)
			job_fail_soon(dequeue(TAILQ_FIRST(&lane->queue)), failure);
}

void
pool_end(Pool *pool, const char *reason)
{
	log_warning("role \"%s\" is not admitted: %s", pool->identity.name, reason);
	pool_refuse(pool,
				pool->identity.password != NULL ? FAILURE_CREDENTIALS : FAILURE_DENIED);
}

void
pool_free(Pool *pool)
{
	pool_disconnect(pool);
	for (LaneKind kind = 0; kind < LANE_COUNT; kind++)
		event_free(pool->lanes[kind].turn);
}

static void
lane_tick(Lane *lane, int64_t now)
{
	int64_t idle_limit = now < shortage_ends_at ? IDLE_IN_SHORTAGE_MS : IDLE_SESSION_MS;

	for (Job *job = TAILQ_FIRST(&lane->queue), *next; job != NULL; job = next)
	{
		next = TAILQ_NEXT(job, link);
		if (now >= job->expires_at)
			job_fail_soon(dequeue(job), FAILURE_TIMED_OUT);
	}
	dispatch(lane);
	for (int i = 0; i < lane->width; i++)
	{
		Backend *backend = &lane->sessions[i].backend;

		backend_tick(backend, now);
		if (backend->state == BACKEND_IDLE && now - backend->since > idle_limit)
			backend_close(backend);
	}
}

void
pool_tick(Pool *pool, int64_t now)
{
	for (LaneKind kind = 0; kind < LANE_COUNT; kind++)
		lane_tick(&pool->lanes[kind], now);
}

bool
pool_has_jobs(const Pool *pool)
{
	for (const Lane *lane = pool->lanes; lane < pool->lanes + LANE_COUNT; lane++)
		if (lane->queued > 0 || is_running(lane))
			return true;
	return false;
}
