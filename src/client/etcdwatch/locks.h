/*
 * locks.h
 *	  Holding on to things: the keeper of leases, the lock and the election.
 *
 * A part of <etcdwatch.h>, which is the one to include.
 */
#ifndef ETCDWATCH_LOCKS_PART_H
#define ETCDWATCH_LOCKS_PART_H

#include "types.h"

/*
 * Keeper: renews leases on the primary.  A lease is lost when the server says so, or
 * when nine tenths of its ttl have passed since its last good renewal was sent.  Any
 * thread may use a keeper.  Its callbacks must be quick: no lease is renewed
 * meanwhile.
 */
typedef struct etcdwatch_keeper etcdwatch_keeper;

/* Called after each renewal, and a last time if the lease is lost. */
typedef void (*etcdwatch_lease_fn)(void *arg, const etcdwatch_lease *lease, bool lost);

etcdwatch_keeper *etcdwatch_keeper_new(const etcdwatch_options *options);
void etcdwatch_keeper_free(etcdwatch_keeper *keeper); /* revokes nothing */
int etcdwatch_keeper_fd(const etcdwatch_keeper *keeper);
etcdwatch_status etcdwatch_keeper_step(etcdwatch_keeper *keeper); /* retries anything */
etcdwatch_status etcdwatch_keeper_run(etcdwatch_keeper *keeper);
void etcdwatch_keeper_stop(etcdwatch_keeper *keeper);

/* Unless it is being run, runs it in a thread until it is freed; _run is then refused. */
etcdwatch_status etcdwatch_keeper_start(etcdwatch_keeper *keeper);

/* The lease comes from etcdwatch_lease_grant or etcdwatch_lease_renew. */
etcdwatch_status etcdwatch_keeper_add(etcdwatch_keeper *keeper,
									  const etcdwatch_lease *lease,
									  etcdwatch_lease_fn on_lease, void *arg);

/* Once this returns, the lease's callback is not called again. */
void etcdwatch_keeper_remove(etcdwatch_keeper *keeper, int64_t id);

/*
 * Lock: grants a lease, gives it to a keeper, and queues for a name.  A step returns
 * ETCDWATCH_LOCK_LOST once when a held lock is lost; stepping on queues again.  The
 * keeper supplies the options, must be driven too, and must outlive the lock.
 */
typedef struct etcdwatch_lock etcdwatch_lock;

#define ETCDWATCH_NO_WAIT INT64_C(-1)

typedef struct etcdwatch_lock_config
{
	const char *name;
	const char *value; /* what holder() and watchers see */
	int64_t ttl_ms;	   /* 10,000 */
	int64_t wait_ms;   /* for ever; or this long, or ETCDWATCH_NO_WAIT */
} etcdwatch_lock_config;

etcdwatch_lock *etcdwatch_lock_new(etcdwatch_keeper *keeper,
								   const etcdwatch_lock_config *config);
void etcdwatch_lock_free(etcdwatch_lock *lock); /* leaves the lease to run out */
int etcdwatch_lock_fd(const etcdwatch_lock *lock);
etcdwatch_status etcdwatch_lock_step(etcdwatch_lock *lock);
etcdwatch_status etcdwatch_lock_run(etcdwatch_lock *lock);
void etcdwatch_lock_stop(etcdwatch_lock *lock);
const etcdwatch_error *etcdwatch_lock_error(const etcdwatch_lock *lock);

/* Like run, but returns once the lock is held.  Both start the keeper's thread. */
etcdwatch_status etcdwatch_lock_acquire(etcdwatch_lock *lock);

/* Leaves the queue or gives up the lock.  Blocks for at most timeout_ms or the ttl. */
etcdwatch_status etcdwatch_lock_release(etcdwatch_lock *lock);

/* For fence(); 0 unless the lock is held and its lease is known to be alive. */
int64_t etcdwatch_lock_token(const etcdwatch_lock *lock);
int64_t etcdwatch_lock_lease(const etcdwatch_lock *lock);

/* Election: a candidate that stands again when it is deposed, and sees who leads. */
typedef struct etcdwatch_election etcdwatch_election;

typedef struct etcdwatch_election_config
{
	const char *name;
	const char *proposal;
	int64_t ttl_ms; /* 10,000 */

	void (*on_elected)(void *arg, int64_t token);
	void (*on_deposed)(void *arg);
	void (*on_leader)(void *arg, const char *proposal); /* NULL when nobody leads */
	void *arg;
} etcdwatch_election_config;

etcdwatch_election *etcdwatch_election_new(etcdwatch_keeper *keeper,
										   const etcdwatch_election_config *config);
void etcdwatch_election_free(etcdwatch_election *election);
int etcdwatch_election_fd(const etcdwatch_election *election);
etcdwatch_status etcdwatch_election_step(etcdwatch_election *election);
etcdwatch_status etcdwatch_election_run(etcdwatch_election *election); /* as a lock's */
void etcdwatch_election_stop(etcdwatch_election *election);
const etcdwatch_error *etcdwatch_election_error(const etcdwatch_election *election);

/* Calls on_deposed if leading, then releases.  Stepping on queues again. */
etcdwatch_status etcdwatch_election_resign(etcdwatch_election *election);

#endif
