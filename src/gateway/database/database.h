/*
 * database.h
 *	  What the services see of PostgreSQL: roles, and jobs that run as a role.
 *
 * A job's callback runs exactly once unless the job is abandoned, always from the event
 * loop and never inside the call that made it.  The job is freed when the callback
 * returns.
 */
#ifndef GATEWAY_DATABASE_H
#define GATEWAY_DATABASE_H

#include <event2/event.h>
#include <libpq-fe.h>

#include "etcdwatch.h"
#include "packed/codec.h"

typedef struct Role Role;
typedef struct Job Job;
typedef struct Login Login;

typedef enum Failure
{
	FAILURE_NONE,
	FAILURE_COMPACTED,
	FAILURE_FUTURE_REVISION,
	FAILURE_NO_LEASE,
	FAILURE_NO_KEY,
	FAILURE_DUPLICATE_KEY,
	FAILURE_TOO_LARGE,
	FAILURE_DENIED,
	FAILURE_REFUSED, /* for the reason in the message */
	FAILURE_NO_SPACE,
	FAILURE_CREDENTIALS, /* the server does not, or no longer, admit the role */
	FAILURE_OVERLOADED,
	FAILURE_TIMED_OUT, /* it did nothing */
	FAILURE_IN_DOUBT,  /* the connection was lost while it ran */
	FAILURE_TROUBLE	   /* anything else, which has been logged */
} Failure;

/* It lasts until the callback returns. */
typedef struct Outcome
{
	Failure failure;
	const char *message;	 /* the server's, or "" */
	PackedResponse response; /* of a packed request */
	Unpacker items;			 /* what follows that response */
	const PGresult *rows;	 /* of any other job */
	int row;				 /* its own, where jobs shared a statement */
} Outcome;

typedef void (*JobDone)(void *owner, const Outcome *outcome);

/* database.c */

typedef struct DatabaseState
{
	const char *problem; /* why there is no primary to serve from, or NULL */
	int64_t lost_at;	 /* by now_ms(), if there is a problem */
	int64_t revision;	 /* the highest that any answer has had */
	uint64_t cluster_id; /* the same for every gateway of this database */
	size_t admissions;	 /* of a primary */
	size_t connections;
	size_t jobs; /* queued or running, apart from the feeds' */
	size_t commits;
} DatabaseState;

extern const DatabaseState *const database_state;

/* Returns false, having logged why, if the connection string is malformed. */
extern bool database_start(struct event_base *base, const etcdwatch_options *options);
extern void database_free(void);

/* primary.c */

/* Records a revision that a client may learn of.  No server below it will be admitted. */
extern void primary_note_revision(int64_t revision);

/* role.c */

/* The role of the gateway's connection string, which needs no reference. */
extern Role *role_own(void);

/* Returns a reference to a role that the gateway's own role will try to become. */
extern Role *role_assume(const char *name);
extern Role *role_retain(Role *role);
extern void role_release(Role *role);

/* Whether the server has stopped admitting it.  All its jobs then fail. */
extern bool role_has_ended(const Role *role);

/* login.c */

/* The role is NULL on failure, and must be retained to outlast the callback. */
typedef void (*LoginDone)(void *owner, Failure failure, Role *role);

/*
 * Has the server check a password.  The callback is like a job's.  NULL if too many
 * wait.
 */
extern Login *login_begin(const char *name, const char *password, LoginDone done,
						  void *owner);
extern void login_abandon(Login *login);

/* lane.c */

/*
 * A job that has not begun never will.  Takes NULL, and a job whose callback is
 * running.
 */
extern void job_abandon(Job *job);

/* A small hash of a key. */
typedef unsigned Stripe;

#define NO_STRIPE 0

extern Stripe stripe_of(PackedBytes key);

/* Says of a write just submitted that all the keys that it locks have this stripe. */
extern void job_confine(Job *job, Stripe stripe);

/* Lets a job wait for the database however long that takes.  Returns it. */
extern Job *job_be_patient(Job *job);

/* requests.c */

typedef enum RequestKind
{
	REQUEST_GET,  /* reads single keys */
	REQUEST_SCAN, /* reads ranges */
	REQUEST_WRITE
} RequestKind;

/* An empty packer for one operation, which the next job that is made takes. */
extern Packer *request_begin(void);
extern Job *request_submit(Role *role, RequestKind kind, JobDone done, void *owner);

/* The response's revision covers every commit that was acknowledged before this call. */
extern Job *request_revision(Role *role, JobDone done, void *owner);

/* The columns of each result follow its name.  Times to live are in seconds. */

/* whether it was compacted already, the current revision */
extern Job *request_compact(Role *role, int64_t revision, JobDone done, void *owner);

/* the id, which is generated if 0 was given; the current revision */
extern Job *request_grant(Role *role, int64_t ttl, int64_t id, JobDone done, void *owner);

/* the revision that deleted its keys, or else the current one */
extern Job *request_revoke(Role *role, int64_t id, JobDone done, void *owner);

/* the ttl, or 0 if the lease is gone.  Only a durable renewal can wait for a write. */
extern Job *request_renew(Role *role, int64_t id, bool durably, JobDone done,
						  void *owner);

/* the current revision, the ttl, the time left, a key; NULL where there is none */
extern Job *request_lease(Role *role, int64_t id, bool with_keys, JobDone done,
						  void *owner);

/* the current revision, an id or NULL */
extern Job *request_leases(Role *role, JobDone done, void *owner);

/* the current revision, the store's bytes, whether the role may read the status view */
extern Job *request_size(Role *role, JobDone done, void *owner);

/* the name and the value, as text, of each number in the status view */
extern Job *request_status(Role *role, JobDone done, void *owner);

/* values.c; NULL reads as zero, false, or bytes with no data */

extern int64_t column_int64(const PGresult *rows, int row, int column);
extern bool column_bool(const PGresult *rows, int row, int column);
extern PackedBytes column_bytes(const PGresult *rows, int row, int column);

#endif
