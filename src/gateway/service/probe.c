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
add(Probe *probe, const char *name, const char *help, double value)
{
	if (probe->count < MAX_METRICS)
		probe->metrics[probe->count++] = (Metric){name, help, value};
}

static void
add_own_metrics(Probe *probe)
{
	const Counters *counters = &service_counters;
	const DatabaseState *database = database_state;
	const struct
	{
		const char *name;
		size_t value;
		const char *help;
	} figures[] = {
		{"etcd_mvcc_range_total", counters->ranges, "Ranges received."},
		{"etcd_mvcc_put_total", counters->puts, "Puts received."},
		{"etcd_mvcc_delete_total", counters->deletes, "Deletes received."},
		{"etcd_mvcc_txn_total", counters->txns, "Txns received."},
		{"etcd_debugging_mvcc_events_total", counters->events, "Events sent."},
		{"etcd_debugging_lease_granted_total", counters->leases_granted,
		 "Leases granted."},
		{"etcd_debugging_lease_revoked_total", counters->leases_revoked,
		 "Leases revoked."},
		{"etcd_debugging_lease_renewed_total", counters->leases_renewed,
		 "Leases renewed."},
		{"etcd_debugging_mvcc_current_revision", (size_t) database->revision,
		 "The highest revision seen."},
		{"etcd_server_leader_changes_seen_total", database->admissions,
		 "Times that a primary was found."},
		{"etcdwatch_gateway_watch_streams", counters->watch_streams,
		 "Open watch streams."},
		{"etcdwatch_gateway_watchers", watchers_count(), "Watchers."},
		{"etcdwatch_gateway_lagging_watchers", watchers_count_lagging(),
		 "Watchers that are catching up, or whose client does not read."},
		{"etcdwatch_gateway_database_connections", database->connections,
		 "Connections to PostgreSQL."},
		{"etcdwatch_gateway_pending_requests", database->jobs,
		 "Requests that wait for PostgreSQL."},
		{"etcdwatch_gateway_write_batches_total", database->commits,
		 "Batches of writes sent."},
	};

	for (size_t i = 0; i < sizeof(figures) / sizeof(figures[0]); i++)
		add(probe, figures[i].name, figures[i].help, (double) figures[i].value);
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

		snprintf(name, sizeof(probe->names[0]), "etcdwatch_%s%s", column,
				 strncmp(column, "events_", strlen("events_")) == 0 ? "_total" : "");
		add(probe, name, "A column of the view etcdwatch.status.",
			strtod(PQgetvalue(outcome->rows, row, 1), NULL));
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
			(double) column_int64(outcome->rows, 0, 1));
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
		add_own_metrics(probe);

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
