/* Watches: catching up, the delay of one event, and many watchers of one prefix. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buffer.h"
#include "data.h"
#include "meter.h"
#include "options.h"
#include "workloads.h"

/* Time for new watchers to be waiting, and for a woken one to be waiting again. */
#define ARRIVAL_SECONDS 0.2
#define REARM_SECONDS 0.001

static const Client *writer;
static int64_t issued;
static int64_t acknowledged;
static double writing_ends_at;

static void
check_event(Client *client, const Row *event)
{
	const Row *last = &client->last_row;

	if (client->rows > 0 &&
		(event->revision < last->revision ||
		 (event->revision == last->revision && event->number <= last->number)))
		errx(1, "an event of revision %" PRId64 " is repeated or out of order",
			 event->revision);
	if (event->deleted || event->value_size < options.size)
		errx(1, "an event of revision %" PRId64 " lacks its value", event->revision);
}

static void
expect_events(const Client *watcher, int64_t count)
{
	if (watcher->rows != count)
		errx(1, "a watcher got %" PRId64 " events instead of %" PRId64, watcher->rows,
			 count);
}

static void
start_watch(Client *watcher, const char *prefix)
{
	client_send(
		watcher,
		(Request){.operation = OP_WATCH, .prefix = prefix, .revision = watcher->result});
}

Client *
watch_from_now(int64_t count, RowCallback on_event)
{
	Client *watchers = watchers_open(count, on_event, NULL);

	for (int i = 0; i < count; i++)
		start_watch(&watchers[i], options.prefix);
	clients_pause(ARRIVAL_SECONDS);
	return watchers;
}

static void
refuse_event(Client *client, const Row *event)
{
	(void) event;
	errx(1, "the watcher of %s got another prefix's event", client->request.prefix);
}

void
watch_other_prefixes(void)
{
	Client *watchers = watchers_open(options.watchers, refuse_event, NULL);
	Key *prefixes = allocate(options.watchers, sizeof(Key));

	for (int i = 0; i < options.watchers; i++)
	{
		prefixes[i] = key_for("/other/", i);
		start_watch(&watchers[i], prefixes[i].text);
	}
	clients_pause(ARRIVAL_SECONDS);
}

static void
send_catchup(Client *client)
{
	client_send(client, (Request){.operation = OP_WATCH,
								  .revision = options.revision,
								  .count = options.count});
}

static void
catchup_done(Client *client)
{
	expect_events(client, options.count);
	meter_record(client->sent_at, options.count);
	if (meter_running())
		send_catchup(client);
}

/* The kernel's rusage would include the memory of whoever started this process. */
static void
report_peak_memory(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[128];

	if (status == NULL)
		err(1, "/proc/self/status");
	while (fgets(line, sizeof line, status) != NULL)
		if (strncmp(line, "VmHWM:", 6) == 0)
			report("client_bytes", 1024 * strtod(line + 6, NULL));
	fclose(status);
}

/* Reads the options.count events after options.revision, again and again. */
void
run_catchup(void)
{
	if (options.count == 0)
		errx(2, "give count=EVENTS");
	meter_drive(watchers_open(options.clients, check_event, catchup_done), send_catchup);
	meter_report();
	report_peak_memory();
}

static void
time_event(Client *client, const Row *event)
{
	check_event(client, event);
	if (event->number != writer->request.number)
		errx(1, "the watcher got another key than was put");
	meter_record(writer->sent_at, 1);
}

/* From sending a put to its event's arrival at a watcher that was already waiting. */
void
run_deliver(void)
{
	Client *client = clients_open(1, NULL, NULL);
	const Client *watcher = watch_from_now(1, time_event);

	writer = client;
	meter_start();
	for (int64_t puts = 1; meter_running(); puts++)
	{
		client_call(client,
					(Request){.operation = OP_PUT, .number = random_below(options.keys)});
		while (watcher->rows < puts)
			clients_step();
		clients_pause(REARM_SECONDS);
		expect_events(watcher, puts);
	}
	meter_report();
}

static void
send_watched_put(Client *client)
{
	issued++;
	client_send(client,
				(Request){.operation = OP_PUT, .number = random_below(options.keys)});
}

static void
watched_put_done(Client *client)
{
	acknowledged++;
	if (options.count > 0 ? issued < options.count : now() < writing_ends_at)
		send_watched_put(client);
}

/*
 * Writers put as fast as they can, options.count times if that is set. The clock stops
 * when every watcher has every event.
 */
void
run_fanout(void)
{
	Client *writers = clients_open(options.clients, NULL, watched_put_done);
	const Client *watchers = watch_from_now(options.watchers, check_event);
	double began = now();

	options.warmup = 0;
	writing_ends_at = began + options.seconds;
	meter_drive(writers, send_watched_put);
	for (int i = 0; i < options.watchers; i++)
	{
		while (watchers[i].rows < acknowledged)
			clients_step();
		expect_events(&watchers[i], acknowledged);
	}
	meter_record(began, acknowledged * options.watchers);
	meter_report();
	report("puts", (double) acknowledged);
}
