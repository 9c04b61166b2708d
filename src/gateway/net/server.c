/*
 * server.c
 *	  Runs the gateway from its first listener to its last reply.
 *
 * To stop, it closes the listeners and sends GOAWAY, so that clients take new calls
 * elsewhere.  The services end the streams and answer what is in progress.  The loop
 * ends when the clients have those answers, after STOP_MS at the latest, or at a second
 * signal.
 */
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "clock.h"
#include "net/exchange.h"
#include "net/listener.h"
#include "net/metrics.h"
#include "net/server.h"

#define STOP_MS 10000
#define STOPPING_SWEEP_MS 20

/* For the database, the listeners, the log and the connections that are being refused. */
#define SPARE_DESCRIPTORS 256

static struct event *sweeper;
static int64_t stop_by; /* 0 until a signal comes */
static bool services_stopped;

static void
sweep_every(int64_t interval_ms)
{
	struct timeval interval = {interval_ms / 1000, interval_ms % 1000 * 1000};

	event_add(sweeper, &interval);
}

static void
sweep(evutil_socket_t fd, short what, void *argument)
{
	int64_t now = now_ms();

	listeners_sweep();
	exchanges_sweep(now);
	connections_sweep(now);
	if (stop_by != 0 && ((services_stopped && connection_count() == 0) || now >= stop_by))
		event_base_loopbreak(event_loop);
}

static void
when_services_stopped(void *argument)
{
	services_stopped = true;
}

static void
when_signalled(evutil_socket_t number, short what, void *argument)
{
	if (stop_by != 0)
	{
		event_base_loopbreak(event_loop);
		return;
	}
	log_info("stopping after the requests in progress");
	stop_by = now_ms() + STOP_MS;
	listeners_close();
	connections_wind_down();
	service_stop(when_services_stopped, NULL);
	sweep_every(STOPPING_SWEEP_MS);
}

/* Clients must not take the descriptors that a connection to the database needs. */
static void
fit_connections_to_descriptors(void)
{
	struct rlimit limit;
	size_t room;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		return;
	limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, settings.max_connections +
																 SPARE_DESCRIPTORS));
	setrlimit(RLIMIT_NOFILE, &limit);
	room = limit.rlim_cur - MIN(limit.rlim_cur / 2, SPARE_DESCRIPTORS);
	if (room >= settings.max_connections)
		return;
	log_warning("the limit on open files leaves room for only %zu connections", room);
	settings.max_connections = room;
}

static void
serve(void)
{
	struct event *terminate =
		allocated(evsignal_new(event_loop, SIGTERM, when_signalled, NULL));
	struct event *interrupt =
		allocated(evsignal_new(event_loop, SIGINT, when_signalled, NULL));

	event_add(terminate, NULL);
	event_add(interrupt, NULL);
	sweeper = allocated(event_new(event_loop, -1, EV_PERSIST, sweep, NULL));
	sweep_every(
		MIN(1000, MIN(settings.read_timeout_ms, settings.idle_timeout_ms) / 4 + 1));
	metrics_start();

	event_base_dispatch(event_loop);

	if (connection_count() > 0)
		log_warning("closing %zu connections that have not finished", connection_count());
	connections_close();
	service_free();
	metrics_stop();
	event_free(sweeper);
	event_free(interrupt);
	event_free(terminate);
	log_info("stopped");
}

bool
server_run(void)
{
	bool started;

	event_loop = event_base_new();
	if (event_loop == NULL)
		log_fatal("could not create the event loop");
	fit_connections_to_descriptors();
	started = (settings.cert_file == NULL || tls_start()) && listeners_open() &&
			  service_start(event_loop, &settings.service);
	if (started)
		serve();
	listeners_close();
	tls_stop();
	event_base_free(event_loop);
	return started;
}
