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
static Buffer period_ends; /* of each period that is over, a Mark */

/* How far the measurement had come. */
typedef struct Mark
{
	double time;
	int64_t items;
	size_t requests;
} Mark;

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

static Mark
mark_now(void)
{
	return (Mark){closed_at, measured_items, latencies.length / sizeof(double)};
}

static void
end_period_if_due(void)
{
	size_t next = period_ends.length / sizeof(Mark) + 1;
	Mark mark = mark_now();

	if ((int64_t) next < options.periods &&
		closed_at >=
			opened_at + options.seconds * (double) next / (double) options.periods)
		buffer_append(&period_ends, &mark, sizeof mark);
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
		end_period_if_due();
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

/* The rate, and the latencies by nearest rank. Each name ends in the suffix. */
static void
report_stretch(Mark from, Mark to, const char *suffix)
{
	static const struct
	{
		const char *name;
		double fraction;
	} percentiles[] = {{"p50", 0.5}, {"p99", 0.99}, {"p999", 0.999}, {"max", 1}};
	double *sorted = (double *) latencies.data + from.requests;
	size_t count = to.requests - from.requests;
	char name[32];

	if (count == 0)
		errx(1, "nothing was measured");
	snprintf(name, sizeof name, "rate%s", suffix);
	report(name, (double) (to.items - from.items) / (to.time - from.time));
	qsort(sorted, count, sizeof(double), compare_doubles);
	for (size_t i = 0; i < sizeof percentiles / sizeof *percentiles; i++)
	{
		snprintf(name, sizeof name, "%s%s", percentiles[i].name, suffix);
		report(name,
			   1000 *
				   sorted[(size_t) ceil(percentiles[i].fraction * (double) count) - 1]);
	}
}

void
meter_report(void)
{
	const Mark *ends = (const Mark *) period_ends.data;
	size_t over = period_ends.length / sizeof(Mark);
	Mark opening = {.time = opened_at};
	char suffix[24];

	report("client_cpu", (cpu_seconds() - cpu_at_opening) / (now() - opened_at));
	report("items", (double) all_items);
	for (size_t i = 0; options.periods > 0 && i <= over; i++)
	{
		snprintf(suffix, sizeof suffix, "@%zu", i + 1);
		report_stretch(i == 0 ? opening : ends[i - 1], i == over ? mark_now() : ends[i],
					   suffix);
	}
	report_stretch(opening, mark_now(), "");
}
