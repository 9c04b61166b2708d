/*
 * lock.c
 *	  A lock with a lease of its own: grant, queue, hold, release.
 *
 * The lease is the holder's identity, so after a lost connection the lock simply asks
 * again.  Queueing blocks a connection, which is why it is not the keeper's.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "conn.h"
#include "error.h"
#include "keeper.h"
#include "options.h"

#define DEFAULT_TTL_MS 10000
#define LAPSED INT64_MIN

/* What queueing raises for the name of a plain key, or under a tracked table. */
#define SQLSTATE_NOT_LOCKABLE "55000"

struct etcdwatch_lock
{
	Conn conn;
	etcdwatch_keeper *keeper;
	etcdwatch_lock_config config;

	/* No lease: granting.  A lease but no token: queueing.  Both: holding. */
	_Atomic int64_t lease;
	_Atomic int64_t token;
	_Atomic int64_t good_until; /* moved by the keeper, from its thread */

	int64_t sent_at;
	bool is_waiting;
	int64_t wait_until;
	int64_t check_at;
};

etcdwatch_lock *
etcdwatch_lock_new(etcdwatch_keeper *keeper, const etcdwatch_lock_config *config)
{
	etcdwatch_lock *lock;

	if (config->name == NULL || config->ttl_ms < 0 || config->wait_ms < ETCDWATCH_NO_WAIT)
	{
		errno = EINVAL;
		return NULL;
	}
	if ((lock = calloc(1, sizeof(etcdwatch_lock))) == NULL)
		return NULL;
	lock->keeper = keeper;
	lock->config = (etcdwatch_lock_config){
		.name = strdup(config->name),
		.value = strdup(config->value ? config->value : ""),
		.ttl_ms = config->ttl_ms ? config->ttl_ms : DEFAULT_TTL_MS,
		.wait_ms = config->wait_ms,
	};
	if (!ew_conn_open(&lock->conn, ew_keeper_options(keeper), true) ||
		lock->config.name == NULL || lock->config.value == NULL)
	{
		etcdwatch_lock_free(lock);
		return NULL;
	}
	return lock;
}

static void
abandon_lease(etcdwatch_lock *lock)
{
	lock->token = 0;
	if (lock->lease != 0)
		etcdwatch_keeper_remove(lock->keeper, lock->lease);
	lock->lease = 0;
}

void
etcdwatch_lock_free(etcdwatch_lock *lock)
{
	if (lock == NULL)
		return;
	abandon_lease(lock);
	ew_conn_close(&lock->conn);
	free((char *) lock->config.name);
	free((char *) lock->config.value);
	free(lock);
}

static int64_t
now_ms(const etcdwatch_lock *lock)
{
	return ew_now_ms(&lock->conn.options);
}

static void
follow_lease(void *arg, const etcdwatch_lease *lease, bool lost)
{
	etcdwatch_lock *lock = arg;

	lock->good_until = lost ? LAPSED : ew_lease_lost_at(lease);
	if (lost)
		ew_bell_ring(lock->conn.poller.bell);
}

static etcdwatch_status
adopt_lease(etcdwatch_lock *lock, int64_t id)
{
	etcdwatch_lease lease = {id, lock->config.ttl_ms, lock->sent_at};

	lock->good_until = ew_lease_lost_at(&lease);
	if (etcdwatch_keeper_add(lock->keeper, &lease, follow_lease, lock) != ETCDWATCH_OK)
		return ew_error_no_memory(&lock->conn.error);
	lock->lease = id;
	return ETCDWATCH_OK;
}

static etcdwatch_status
lose_lock(etcdwatch_lock *lock, const char *reason)
{
	abandon_lease(lock);
	return ew_error(&lock->conn.error, ETCDWATCH_LOCK_LOST, "lock \"%s\" is lost: %s",
					lock->config.name, reason);
}

static etcdwatch_status
check_lease(etcdwatch_lock *lock)
{
	if (lock->lease == 0 || now_ms(lock) < lock->good_until)
		return ETCDWATCH_OK;
	if (lock->token != 0)
		return lose_lock(lock, "its lease ended or could not be renewed in time");
	return ew_error(&lock->conn.error, ETCDWATCH_LEASE_LOST,
					"the lease was lost in the queue for lock \"%s\"", lock->config.name);
}

static etcdwatch_status
apply(etcdwatch_lock *lock, int64_t answer)
{
	if (lock->lease == 0)
		return adopt_lease(lock, answer);
	if (lock->token != 0 && answer != lock->token)
		return lose_lock(lock, "the server no longer names this holder");

	lock->is_waiting = false;
	if (answer == 0)
		return ew_error(&lock->conn.error, ETCDWATCH_LOCK_BUSY,
						"lock \"%s\" is held by another", lock->config.name);
	lock->token = answer;
	lock->check_at = now_ms(lock) + ew_lease_interval_ms(lock->config.ttl_ms);
	lock->conn.failures = 0;
	return ETCDWATCH_OK;
}

/* Returns how long the server may take to answer, beyond the usual. */
static int64_t
prepare_queueing(const etcdwatch_lock *lock, Statement *statement)
{
	int64_t wait_ms = lock->wait_until == NEVER ? NEVER : lock->wait_until - now_ms(lock);

	ew_bind_text(statement, lock->config.name);
	ew_bind_number(statement, lock->lease);
	ew_bind_text(statement, lock->config.value);
	if (wait_ms <= 0)
	{
		statement->sql = "SELECT etcdwatch.try_lock($1, $2, $3)";
		return 0;
	}
	statement->sql = "CALL etcdwatch.lock($1, $2, value => $3, timeout => $4)";
	if (wait_ms == NEVER)
		ew_bind_text(statement, NULL);
	else
		ew_bind_interval(statement, wait_ms);
	return wait_ms;
}

static etcdwatch_status
request(etcdwatch_lock *lock)
{
	Statement statement = {0};
	int64_t wait_ms = 0;

	if (!ew_conn_is_idle(&lock->conn))
		return ETCDWATCH_OK;
	if (lock->lease == 0)
		ew_statement_grant(&statement, lock->config.ttl_ms, 0);
	else if (lock->token == 0)
		wait_ms = prepare_queueing(lock, &statement);
	else if (now_ms(lock) >= lock->check_at)
	{
		/* A failover, or an unlock by hand, can take the lock and leave the lease. */
		statement.sql = "SELECT token FROM etcdwatch.holder($1)";
		ew_bind_text(&statement, lock->config.name);
	}
	else
		return ETCDWATCH_OK;
	lock->sent_at = now_ms(lock);
	return ew_conn_send(&lock->conn, &statement,
						wait_ms == NEVER ? NEVER
										 : wait_ms + lock->conn.options.timeout_ms);
}

static void
begin_waiting(etcdwatch_lock *lock)
{
	int64_t wait_ms = lock->config.wait_ms;

	lock->is_waiting = true;
	if (wait_ms == 0 || wait_ms > NEVER / 2)
		lock->wait_until = NEVER;
	else
		lock->wait_until = now_ms(lock) + wait_ms;
}

static etcdwatch_status
recover(etcdwatch_lock *lock)
{
	Conn *conn = &lock->conn;
	bool out_of_time = lock->is_waiting && now_ms(lock) >= lock->wait_until;
	bool needs_lease = conn->error.status == ETCDWATCH_LEASE_LOST;
	bool is_futile = lock->is_waiting && lock->lease != 0 &&
					 strcmp(conn->error.sqlstate, SQLSTATE_NOT_LOCKABLE) == 0;

	if (needs_lease)
		abandon_lease(lock);
	if (out_of_time || is_futile)
	{
		lock->is_waiting = false;
		ew_conn_back_off(conn);
		return conn->error.status;
	}
	if (!needs_lease)
		return ew_conn_recover(conn);
	ew_conn_retry(conn);
	return ETCDWATCH_OK;
}

etcdwatch_status
etcdwatch_lock_step(etcdwatch_lock *lock)
{
	Conn *conn = &lock->conn;
	PGresult *reply = NULL;
	etcdwatch_status status;
	int64_t wake_at = NEVER;

	if (!ew_poller_proceed(&conn->poller))
		return ETCDWATCH_STOPPED;
	if (lock->token == 0 && !lock->is_waiting)
		begin_waiting(lock);

	if ((status = check_lease(lock)) == ETCDWATCH_OK)
		status = ew_conn_advance(conn, &reply);
	if (reply != NULL)
		status = apply(lock, ew_read_number(reply, 0, 0));
	PQclear(reply);
	if (status == ETCDWATCH_OK)
		status = request(lock);
	if (status != ETCDWATCH_OK)
		status = recover(lock);

	/* With its own timer, the lock is lost on time even if nobody steps the keeper. */
	if (lock->lease != 0)
		wake_at = lock->good_until;
	if (ew_conn_is_idle(conn))
		wake_at = MIN(wake_at, lock->check_at);
	ew_conn_schedule(conn, wake_at);
	return status;
}

static etcdwatch_status
drive(etcdwatch_lock *lock, bool until_held)
{
	etcdwatch_status status;

	if (etcdwatch_keeper_start(lock->keeper) != ETCDWATCH_OK)
		return ew_error_from_errno(&lock->conn.error, "start the keeper");
	while ((status = etcdwatch_lock_step(lock)) == ETCDWATCH_OK &&
		   !(until_held && lock->token != 0))
		ew_await_readable(etcdwatch_lock_fd(lock));
	return status;
}

etcdwatch_status
etcdwatch_lock_run(etcdwatch_lock *lock)
{
	return drive(lock, false);
}

/* A caller that has given up must not be handed the lock later. */
etcdwatch_status
etcdwatch_lock_acquire(etcdwatch_lock *lock)
{
	etcdwatch_status status = drive(lock, true);
	etcdwatch_error cause = lock->conn.error;

	if (status != ETCDWATCH_OK)
	{
		etcdwatch_lock_release(lock);
		lock->conn.error = cause;
	}
	return status;
}

/* Past the ttl there is no point in trying: the lease has run out by itself. */
static etcdwatch_status
revoke_lease(etcdwatch_lock *lock, int64_t lease)
{
	Conn *conn = &lock->conn;
	int64_t deadline = now_ms(lock) + MIN(conn->options.timeout_ms, lock->config.ttl_ms);
	Statement statement = {0};

	ew_statement_revoke(&statement, lease);
	conn->retry_at = INT64_MIN; /* others are waiting: cut a back-off short */
	while (now_ms(lock) < deadline)
	{
		PGresult *reply;
		etcdwatch_status status = ew_conn_advance(conn, &reply);

		if (reply != NULL || status == ETCDWATCH_LEASE_LOST)
		{
			PQclear(reply);
			return ETCDWATCH_OK;
		}
		if (status == ETCDWATCH_OK && ew_conn_is_idle(conn))
			status = ew_conn_send(conn, &statement, NEVER);
		if (status != ETCDWATCH_OK && ew_conn_recover(conn) != ETCDWATCH_OK)
			return status;
		ew_conn_schedule(conn, deadline);
		ew_await_readable(conn->poller.fd);
		ew_bell_silence(conn->poller.bell);
	}
	ew_conn_disconnect(conn);
	return ew_error(&conn->error, ETCDWATCH_UNAVAILABLE,
					"could not release lock \"%s\"; it ends with its lease",
					lock->config.name);
}

etcdwatch_status
etcdwatch_lock_release(etcdwatch_lock *lock)
{
	int64_t lease = lock->lease;
	etcdwatch_status status;

	abandon_lease(lock);
	lock->is_waiting = false;
	if (lock->conn.busy)
		ew_conn_disconnect(&lock->conn); /* which leaves the queue */
	status = lease != 0 ? revoke_lease(lock, lease) : ETCDWATCH_OK;
	ew_bell_ring(lock->conn.poller.bell);
	return status;
}

int64_t
etcdwatch_lock_token(const etcdwatch_lock *lock)
{
	int64_t token = lock->token;

	return now_ms(lock) < lock->good_until ? token : 0;
}

int64_t
etcdwatch_lock_lease(const etcdwatch_lock *lock)
{
	return lock->lease;
}

int
etcdwatch_lock_fd(const etcdwatch_lock *lock)
{
	return lock->conn.poller.fd;
}

void
etcdwatch_lock_stop(etcdwatch_lock *lock)
{
	ew_poller_stop(&lock->conn.poller);
}

const etcdwatch_error *
etcdwatch_lock_error(const etcdwatch_lock *lock)
{
	return &lock->conn.error;
}
