/*
 * probe.c
 *	  Asks the database whether it serves, and gathers the figures for /metrics.
 */
#include <stdio.h>
#include <string.h>

#include "database/watcher.h"
#include "service/call.h"

#define MAX_METRICS 64

static const struct timeval patience = {.tv_sec = 2, .tv_usec = 500 * 1000};

typedef struct Probe
{
	LIST_ENTRY(Probe) link;
	ProbeDone done;
	void *argument;
	Job *job;
	struct event *timer;
	bool has_answered;
	Metric metrics[MAX_METRICS];
	char names[MAX_METRICS][80];
	size_t count;
} Probe;

static LIST_HEAD(, Probe) probes = LIST_HEAD_INITIALIZER(probes);

static void
add(Probe *probe, const char *name, const char *help, size_t value, bool is_counter)
{
	if (probe->count < MAX_METRICS)
		probe->metrics[probe->count++] = (Metric){name, help, (double) value, is_counter};
}

static void
add_counters(Probe *probe)
{
	const Counters *counters = &service_counters;

	add(probe, "etcd_mvcc_range_total", "Ranges received.", counters->ranges, true);
	add(probe, "etcd_mvcc_put_total", "Puts received.", counters->puts, true);
	add(probe, "etcd_mvcc_delete_total", "Deletes received.", counters->deletes, true);
	add(probe, "etcd_mvcc_txn_total", "Txns received.", counters->txns, true);
	add(probe, "etcd_debugging_mvcc_events_total", "Events sent.", counters->events,
		true);
	add(probe, "etcd_debugging_lease_granted_total", "Leases granted.",
		counters->leases_granted, true);
	add(probe, "etcd_debugging_lease_revoked_total", "Leases revoked.",
		counters->leases_revoked, true);
	add(probe, "etcd_debugging_lease_renewed_total", "Leases renewed.",
		counters->leases_renewed, true);
	add(probe, "etcd_server_leader_changes_seen_total", "Times that a primary was found.",
		database_state->admissions, true);
	add(probe, "etcdwatch_gateway_write_batches_total", "Batches of writes sent.",
		database_state->commits, true);
}

static void
add_gauges(Probe *probe)
{
	add(probe, "etcd_debugging_mvcc_current_revision", "The highest revision seen.",
		(size_t) database_state->revision, false);
	add(probe, "etcd_debugging_mvcc_watch_stream_total", "Open watch streams.",
		service_counters.watch_streams, false);
	add(probe, "etcd_debugging_mvcc_watcher_total", "Watchers.", watchers_count(), false);
	add(probe, "etcd_debugging_mvcc_slow_watcher_total",
		"Watchers that are catching up, or whose client does not read.",
		watchers_count_lagging(), false);
	add(probe, "etcdwatch_gateway_database_connections", "Connections to PostgreSQL.",
		database_state->connections, false);
	add(probe, "etcdwatch_gateway_pending_requests", "Requests that wait for PostgreSQL.",
		database_state->jobs, false);
}

static void
finish(Probe *probe, const char *problem)
{
	job_abandon(probe->job);
	probe->done(probe->argument, probe->has_answered ? NULL : problem, probe->metrics,
				probe->count);
	LIST_REMOVE(probe, link);
	event_free(probe->timer);
	free(probe);
}

static void
on_timeout(evutil_socket_t socket, short what, void *argument)
{
	finish(argument, database_state->problem != NULL
						 ? database_state->problem
						 : "the database does not answer in time");
}

static void
on_answer(void *owner, const Outcome *outcome)
{
	Probe *probe = owner;

	probe->has_answered |= outcome->failure == FAILURE_NONE;
	finish(probe, outcome->message[0] != '\0' ? outcome->message : "a read failed");
}

static void
on_status(void *owner, const Outcome *outcome)
{
	Probe *probe = owner;

	for (int row = 0; row < PQntuples(outcome->rows) && probe->count < MAX_METRICS; row++)
	{
		const char *column = PQgetvalue(outcome->rows, row, 0);
		char *name = probe->names[probe->count];
		bool is_counter = strncmp(column, "events_", strlen("events_")) == 0;

		snprintf(name, sizeof(probe->names[0]), "etcdwatch_%s%s", column,
				 is_counter ? "_total" : "");
		probe->metrics[probe->count++] =
			(Metric){name, "A column of the view etcdwatch.status.",
					 strtod(PQgetvalue(outcome->rows, row, 1), NULL), is_counter};
	}
	on_answer(probe, outcome);
}

static void
on_size(void *owner, const Outcome *outcome)
{
	Probe *probe = owner;

	probe->has_answered = outcome->failure == FAILURE_NONE;
	if (probe->has_answered)
		add(probe, "etcd_mvcc_db_total_size_in_bytes",
			"The size of the extension's storage.",
			(size_t) column_int64(outcome->rows, 0, 1), false);
	if (probe->has_answered && column_bool(outcome->rows, 0, 2))
		probe->job = request_status(role_own(), on_status, probe);
	else
		on_answer(probe, outcome);
}

void
service_probe(bool with_metrics, ProbeDone done, void *argument)
{
	Probe *probe = allocated(calloc(1, sizeof(Probe)));

	probe->done = done;
	probe->argument = argument;
	probe->timer = allocated(evtimer_new(service_loop, on_timeout, probe));
	evtimer_add(probe->timer, &patience);
	LIST_INSERT_HEAD(&probes, probe, link);
	if (with_metrics)
	{
		add_counters(probe);
		add_gauges(probe);
	}

	if (database_state->problem != NULL)
		finish(probe, database_state->problem);
	else if (with_metrics)
		probe->job = request_size(role_own(), on_size, probe);
	else
		probe->job = request_revision(role_own(), on_answer, probe);
}

void
probes_free(void)
{
	while (!LIST_EMPTY(&probes))
		finish(LIST_FIRST(&probes), "the gateway is stopping");
}
