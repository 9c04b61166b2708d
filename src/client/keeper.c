/*
 * keeper.c
 *	  Renews leases, many in one statement, and reports their loss in time.
 *
 * The server promises a full ttl from the start of a successful renewal, which is after
 * we sent it.  So a deadline counted from the sending, on our own clock, is never late,
 * and needs no answer from anyone.
 */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "conn.h"
#include "error.h"
#include "hash.h"
#include "keeper.h"
#include "options.h"

/* After a restart the server waits a minute at most for a holder to come back. */
#define MAX_INTERVAL_MS 20000

/* A slow answer is better than none: connecting anew would take longer still. */
#define MIN_PATIENCE_MS 1000

typedef struct Kept
{
	UT_hash_handle hh;
	etcdwatch_lease lease;
	etcdwatch_lease_fn on_lease;
	void *arg;
	bool in_round; /* the statement under way renews it */
	bool removed;  /* freed at the end of a step: a callback may remove any lease */
} Kept;

struct etcdwatch_keeper
{
	pthread_mutex_t mutex; /* guards the next three; recursive, for the callbacks' sake */
	Conn conn;
	Kept *leases;
	int64_t round_sent_at;

	atomic_bool is_running; /* in its own thread or in the application's */
	bool has_thread;
	pthread_t thread;
	atomic_bool closing;
};

int64_t
ew_lease_interval_ms(int64_t ttl_ms)
{
	return MIN(ttl_ms / 3, MAX_INTERVAL_MS);
}

/* The last tenth allows for clock drift, and for the holder to stop its work. */
int64_t
ew_lease_lost_at(const etcdwatch_lease *lease)
{
	return lease->renewed_at_ms + lease->ttl_ms - lease->ttl_ms / 10;
}

const etcdwatch_options *
ew_keeper_options(const etcdwatch_keeper *keeper)
{
	return &keeper->conn.options;
}

etcdwatch_keeper *
etcdwatch_keeper_new(const etcdwatch_options *options)
{
	etcdwatch_keeper *keeper = calloc(1, sizeof(etcdwatch_keeper));
	pthread_mutexattr_t attributes;

	if (keeper == NULL)
		return NULL;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&keeper->mutex, &attributes);
	pthread_mutexattr_destroy(&attributes);
	if (!ew_conn_open(&keeper->conn, options, true))
	{
		etcdwatch_keeper_free(keeper);
		return NULL;
	}
	return keeper;
}

static void
sweep(etcdwatch_keeper *keeper, bool everything)
{
	Kept *kept;
	Kept *next;

	HASH_ITER(hh, keeper->leases, kept, next)
	{
		if (!kept->removed && !everything)
			continue;

		/* The analyzer does not know that uthash's first element has no predecessor. */
		assert(kept != keeper->leases || kept->hh.prev == NULL);
		HASH_DEL(keeper->leases, kept);
		free(kept);
	}
}

void
etcdwatch_keeper_free(etcdwatch_keeper *keeper)
{
	if (keeper == NULL)
		return;
	if (keeper->has_thread)
	{
		keeper->closing = true;
		etcdwatch_keeper_stop(keeper);
		pthread_join(keeper->thread, NULL);
	}
	sweep(keeper, true);
	ew_conn_close(&keeper->conn);
	pthread_mutex_destroy(&keeper->mutex);
	free(keeper);
}

static Kept *
find(const etcdwatch_keeper *keeper, int64_t id)
{
	Kept *kept;

	HASH_FIND(hh, keeper->leases, &id, sizeof(id), kept);
	return kept;
}

static Kept *
insert(etcdwatch_keeper *keeper, int64_t id)
{
	Kept *kept = calloc(1, sizeof(Kept));

	if (kept == NULL)
		return NULL;
	kept->lease.id = id;
	HASH_ADD(hh, keeper->leases, lease.id, sizeof(id), kept);
	if (HASH_WAS_ADDED(kept))
		return kept;
	free(kept);
	return NULL;
}

etcdwatch_status
etcdwatch_keeper_add(etcdwatch_keeper *keeper, const etcdwatch_lease *lease,
					 etcdwatch_lease_fn on_lease, void *arg)
{
	etcdwatch_status status = ETCDWATCH_OK;
	Kept *kept;

	pthread_mutex_lock(&keeper->mutex);
	kept = find(keeper, lease->id);
	if (lease->ttl_ms <= 0 || (kept != NULL && !kept->removed))
		status = ETCDWATCH_MISUSE;
	else if (kept == NULL && (kept = insert(keeper, lease->id)) == NULL)
		status = ETCDWATCH_NO_RESOURCES;
	else
	{
		*kept = (Kept){.hh = kept->hh, .lease = *lease, .on_lease = on_lease, .arg = arg};
		ew_bell_ring(keeper->conn.poller.bell);
	}
	pthread_mutex_unlock(&keeper->mutex);
	return status;
}

void
etcdwatch_keeper_remove(etcdwatch_keeper *keeper, int64_t id)
{
	Kept *kept;

	pthread_mutex_lock(&keeper->mutex);
	if ((kept = find(keeper, id)) != NULL)
		kept->removed = true;
	pthread_mutex_unlock(&keeper->mutex);
}

static void
report(Kept *kept, bool lost)
{
	etcdwatch_lease lease = kept->lease;

	if (kept->removed)
		return;
	kept->removed = lost;
	if (kept->on_lease != NULL)
		kept->on_lease(kept->arg, &lease, lost);
}

static void
report_overdue(etcdwatch_keeper *keeper)
{
	int64_t now = ew_now_ms(&keeper->conn.options);

	for (Kept *kept = keeper->leases; kept != NULL; kept = kept->hh.next)
		if (now >= ew_lease_lost_at(&kept->lease))
			report(kept, true);
}

static void
finish_round(etcdwatch_keeper *keeper, const PGresult *gone)
{
	keeper->conn.failures = 0;
	for (int row = 0; row < PQntuples(gone); row++)
	{
		Kept *kept = find(keeper, ew_read_number(gone, row, 0));

		if (kept != NULL && kept->in_round)
			report(kept, true);
	}
	for (Kept *kept = keeper->leases; kept != NULL; kept = kept->hh.next)
	{
		if (!kept->in_round)
			continue;
		kept->lease.renewed_at_ms = keeper->round_sent_at;
		report(kept, false);
	}
}

/* Leases that are half way to their renewal come along, so that rounds stay few. */
static char *
choose_round(etcdwatch_keeper *keeper, int64_t now)
{
	char *ids = NULL;
	size_t size;
	FILE *stream = open_memstream(&ids, &size);
	const char *separator = "";
	bool failed;

	if (stream == NULL)
		return NULL;
	fputc('{', stream);
	for (Kept *kept = keeper->leases; kept != NULL; kept = kept->hh.next)
	{
		kept->in_round = now - kept->lease.renewed_at_ms >=
						 ew_lease_interval_ms(kept->lease.ttl_ms) / 2;
		if (!kept->in_round)
			continue;
		fprintf(stream, "%s%" PRId64, separator, kept->lease.id);
		separator = ",";
	}
	fputc('}', stream);
	failed = ferror(stream);
	if (fclose(stream) == 0 && !failed)
		return ids;
	free(ids);
	return NULL;
}

static etcdwatch_status
start_round(etcdwatch_keeper *keeper, int64_t patience_ms)
{
	Statement statement = {.sql = "SELECT * FROM etcdwatch.lease_renew_many($1)"};
	etcdwatch_status status;
	char *ids;

	keeper->round_sent_at = ew_now_ms(&keeper->conn.options);
	if ((ids = choose_round(keeper, keeper->round_sent_at)) == NULL)
		return ew_error_no_memory(&keeper->conn.error);
	ew_bind_text(&statement, ids);
	status = ew_conn_send(&keeper->conn, &statement,
						  MIN(patience_ms, keeper->conn.options.timeout_ms));
	free(ids);
	return status;
}

/* The shortest lease sets the pace: it must live to see another connection tried. */
static void
plan(etcdwatch_keeper *keeper)
{
	Conn *conn = &keeper->conn;
	int64_t shortest_ttl_ms = NEVER;
	int64_t renew_at = NEVER;
	int64_t lost_at = NEVER;

	for (Kept *kept = keeper->leases; kept != NULL; kept = kept->hh.next)
	{
		const etcdwatch_lease *lease = &kept->lease;

		shortest_ttl_ms = MIN(shortest_ttl_ms, lease->ttl_ms);
		renew_at =
			MIN(renew_at, lease->renewed_at_ms + ew_lease_interval_ms(lease->ttl_ms));
		lost_at = MIN(lost_at, ew_lease_lost_at(lease));
	}
	conn->retry_limit_ms = shortest_ttl_ms / 10;
	if (ew_conn_is_idle(conn) && ew_now_ms(&conn->options) >= renew_at &&
		start_round(keeper, MAX(shortest_ttl_ms / 4, MIN_PATIENCE_MS)) != ETCDWATCH_OK)
		ew_conn_retry(conn);
	ew_conn_schedule(conn, ew_conn_is_idle(conn) ? renew_at : lost_at);
}

etcdwatch_status
etcdwatch_keeper_step(etcdwatch_keeper *keeper)
{
	PGresult *gone;

	if (!ew_poller_proceed(&keeper->conn.poller))
		return ETCDWATCH_STOPPED;
	pthread_mutex_lock(&keeper->mutex);

	/* First, so that a late answer cannot revive what a lock has already given up. */
	report_overdue(keeper);
	if (ew_conn_advance(&keeper->conn, &gone) != ETCDWATCH_OK)
		ew_conn_retry(&keeper->conn);
	else if (gone != NULL)
		finish_round(keeper, gone);
	PQclear(gone);
	sweep(keeper, false);
	plan(keeper);

	pthread_mutex_unlock(&keeper->mutex);
	return ETCDWATCH_OK;
}

static etcdwatch_status
drive(etcdwatch_keeper *keeper)
{
	etcdwatch_status status;

	while ((status = etcdwatch_keeper_step(keeper)) == ETCDWATCH_OK)
		ew_await_readable(etcdwatch_keeper_fd(keeper));
	return status;
}

/* Of two threads that ran the keeper, the wrong one could take a stop. */
etcdwatch_status
etcdwatch_keeper_run(etcdwatch_keeper *keeper)
{
	etcdwatch_status status;

	if (atomic_exchange(&keeper->is_running, true))
		return ETCDWATCH_MISUSE;
	status = drive(keeper);
	keeper->is_running = false;
	return status;
}

static void *
run_until_closing(void *arg)
{
	etcdwatch_keeper *keeper = arg;

	while (!keeper->closing)
		drive(keeper);
	return NULL;
}

etcdwatch_status
etcdwatch_keeper_start(etcdwatch_keeper *keeper)
{
	if (atomic_exchange(&keeper->is_running, true))
		return ETCDWATCH_OK;
	keeper->has_thread = ew_thread_start(&keeper->thread, run_until_closing, keeper);
	keeper->is_running = keeper->has_thread;
	return keeper->has_thread ? ETCDWATCH_OK : ETCDWATCH_NO_RESOURCES;
}

int
etcdwatch_keeper_fd(const etcdwatch_keeper *keeper)
{
	return keeper->conn.poller.fd;
}

void
etcdwatch_keeper_stop(etcdwatch_keeper *keeper)
{
	ew_poller_stop(&keeper->conn.poller);
}
