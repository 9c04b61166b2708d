/*
 * lane.h
 *	  The queues and sessions of one role.
 */
#ifndef GATEWAY_LANE_H
#define GATEWAY_LANE_H

#include "database/backend.h"
#include "database/job.h"

#define MAX_LANE_SESSIONS 3

typedef struct Session
{
	Backend backend;
	struct Lane *lane;
	JobQueue running;
} Session;

typedef struct Lane
{
	struct Pool *pool;
	int width; /* how many sessions it may open */
	Session sessions[MAX_LANE_SESSIONS];
	JobQueue queue;
	size_t queued;
	struct event *turn;
	int64_t retry_at; /* after a session could not be opened */
} Lane;

typedef struct Pool
{
	Identity identity;
	int64_t role_oid; /* 0 until it is known */
	Failure refusal;  /* set once the server has stopped admitting the role */
	Lane lanes[LANE_COUNT];
} Pool;

/* The pool must be zeroed, apart from its identity. */
extern void pool_init(Pool *pool);

/* It must have no jobs. */
extern void pool_free(Pool *pool);

/* Copies the arguments.  The job goes out when the loop has read all that has arrived. */
extern Job *pool_submit(Pool *pool, const Statement *statement, const Packer *arguments,
						JobDone done, void *owner);

/* Times jobs out, closes idle sessions, and opens those that are wanted. */
extern void pool_tick(Pool *pool, int64_t now);

/* Closes all sessions.  A running job is queued again if that is safe, or else fails. */
extern void pool_disconnect(Pool *pool);

/* Both fail all jobs, now and from now on; the second because of the role. */
extern void pool_refuse(Pool *pool, Failure failure);
extern void pool_end(Pool *pool, const char *reason);

extern bool pool_has_jobs(const Pool *pool);

#endif
