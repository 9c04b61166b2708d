#include "meter.h"

#include <err.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "buffer.h"
#include "options.h"

static volatile sig_atomic_t terminated;

static double warm_at;
static double opened_at; /* zero during the warm-up */
static double cpu_at_opening;
static double closed_at;
static int64_t all_items; /* those of the warm-up too */
static int64_t measured_items;
static Buffer latencies;

static void
on_sigterm(int number)
{
	(void) number;
	terminated = true;
}

static double
cpu_seconds(void)
{
	return (double) clock() / CLOCKS_PER_SEC;
}

void
report(const char *name, double value)
{
	printf("%s %.17g\n", name, value);
	fflush(stdout);
}

void
meter_end_warmup(void)
{
	if (opened_at != 0)
		return;
	report("measuring", 1);
	cpu_at_opening = cpu_seconds();
	opened_at = now();
}

void
meter_start(void)
{
	signal(SIGTERM, on_sigterm);
	warm_at = now() + options.warmup;
	if (options.warmup == 0)
		meter_end_warmup();
}

void
meter_start_at(double time)
{
	meter_end_warmup();
	opened_at = time;
}

bool
meter_running(void)
{
	return measured_items == 0 || (!terminated && now() < opened_at + options.seconds);
}

void
meter_record(double began, int64_t items)
{
	double time = now();
	double latency = time - began;

	all_items += items;
	if (opened_at != 0)
	{
		measured_items += items;
		closed_at = time;
		buffer_append(&latencies, &latency, sizeof latency);
	}
	else if (time >= warm_at && all_items >= options.warmup_items)
		meter_end_warmup();
}

void
meter_drive(Client *clients, DoneCallback begin)
{
	meter_start();
	for (int i = 0; i < options.clients; i++)
		begin(&clients[i]);
	clients_await(clients, options.clients);
}

static int
compare_doubles(const void *a, const void *b)
{
	double left = *(const double *) a;
	double right = *(const double *) b;

	return (left > right) - (left < right);
}

/* By nearest rank, of the sorted latencies. */
static double
percentile_ms(double fraction)
{
	const double *sorted = (const double *) latencies.data;
	size_t count = latencies.length / sizeof(double);

	return 1000 * sorted[(size_t) ceil(fraction * (double) count) - 1];
}

void
meter_report(void)
{
	double seconds = closed_at - opened_at;

	if (measured_items == 0)
		errx(1, "nothing was measured");
	report("client_cpu", (cpu_seconds() - cpu_at_opening) / (now() - opened_at));
	report("items", (double) all_items);
	report("rate", (double) measured_items / seconds);
	qsort(latencies.data, latencies.length / sizeof(double), sizeof(double),
		  compare_doubles);
	report("p50", percentile_ms(0.5));
	report("p99", percentile_ms(0.99));
	report("max", percentile_ms(1));
}
