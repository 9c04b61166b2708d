/*
 * service.c
 *	  Starts and stops the services.
 */
#include "clock.h"
#include "service/call.h"

/*
 * Calls that insist on a leader fail after this long without a primary.  Kubernetes then
 * lists everything again, so a restart or a promotion should fit into it.
 */
#define NO_LEADER_AFTER_MS 30000

const ServiceSettings *service_settings;
struct event_base *service_loop;
Counters service_counters;

static struct event *ticker;
static bool is_stopping;
static void (*when_stopped)(void *argument);
static void *stop_argument;

Refusal
service_refusal(const Call *call)
{
	if (is_stopping)
		return ETCD_ERROR(GRPC_UNAVAILABLE, "server stopped");
	if (call->needs_leader && database_state->problem != NULL &&
		now_ms() - database_state->lost_at > NO_LEADER_AFTER_MS)
		return ETCD_ERROR(GRPC_UNAVAILABLE, "no leader");
	return NO_REFUSAL;
}

static void
on_tick(evutil_socket_t socket, short what, void *argument)
{
	auth_expire_tokens(now_ms());
	if (database_state->problem != NULL)
		calls_review();
	if (when_stopped != NULL && database_state->jobs == 0)
	{
		when_stopped(stop_argument);
		when_stopped = NULL;
	}
}

bool
service_start(struct event_base *base, const ServiceSettings *settings)
{
	etcdwatch_options options = {.conninfo = settings->dbname,
								 .host = settings->host,
								 .port = settings->port,
								 .user = settings->user};

	service_settings = settings;
	service_loop = base;
	if (!database_start(base, &options))
		return false;
	ticker = allocated(event_new(base, -1, EV_PERSIST, on_tick, NULL));
	event_add(ticker, &(struct timeval){.tv_sec = 1});
	return true;
}

void
service_stop(void (*stopped)(void *argument), void *argument)
{
	is_stopping = true;
	when_stopped = stopped;
	stop_argument = argument;
	calls_review();
	event_add(ticker, &(struct timeval){.tv_usec = 10 * 1000});
}

void
service_free(void)
{
	probes_free();
	auth_expire_tokens(INT64_MAX);
	database_free();
	event_free(ticker);
}
