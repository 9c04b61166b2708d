/*
 * main.c
 *	  The checker's command line.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "check.h"
#include "churn.h"
#include "cluster.h"
#include "faults.h"
#include "traffic.h"

typedef struct Option
{
	const char *name; /* NULL ends a list */
	int64_t *value;
	const char **text; /* in place of "value" */
} Option;

static const char usage[] =
	"Usage:\n"
	"  robustness run [--seed N] [--operations N] [--faults N] [--only WORD,...] [--gateways N] [--keep 1]\n"
	"      Records traffic under faults, and judges it. --only picks faults by name.\n"
	"  robustness check FILE\n"
	"      Judges a saved recording.\n"
	"  robustness churn [--seed N] [--writes N] [--keys N] [--rate N] [--retention SECONDS]\n"
	"      Sees that disk use, shared memory and the time of get level off.\n"
	"The exit status is 1 for a violation, and 2 if the run could not be finished.\n";

static struct
{
	int64_t seed;
	int64_t operations;
	int64_t faults;
	const char *only;
	int64_t gateways;
	int64_t keep;
	bool unfinished;
} run = {.operations = 20000, .faults = 10, .only = "", .gateways = MAX_GATEWAYS};

static void
parse_options(char **arguments, const Option *options)
{
	for (; *arguments; arguments += 2)
	{
		const Option *option = options;
		char *end = NULL;

		while (option->name && strcmp(option->name, arguments[0]) != 0)
			option++;
		if (option->name == NULL)
			die("unknown option \"%s\"; try --help", arguments[0]);
		if (option->text && arguments[1] == NULL)
			die("%s needs a value", option->name);
		if (option->text)
		{
			*option->text = arguments[1];
			continue;
		}
		if (arguments[1])
			*option->value = strtoll(arguments[1], &end, 10);
		if (!end || end == arguments[1] || *end || *option->value < 0 ||
			*option->value > INT64_C(1000000000000))
			die("%s needs a whole number from 0 to 10^12", option->name);
	}
}

static void
keep_evidence(const Recording *recording)
{
	char path[PATH_SIZE];

	snprintf(path, sizeof(path), "%s/history", cluster_evidence());
	if (recording_save(recording, path))
		printf("To judge this recording again: robustness check %s\n", path);
	else
		printf("Could not save %s: %s\n", path, strerror(errno));
	printf("To replay the run: robustness run --seed %" PRId64 " --operations %" PRId64
		   " --faults %" PRId64 " --gateways %" PRId64
		   " --only '%s'\nThe servers' logs are in %s\n",
		   run.seed, run.operations, run.faults, run.gateways, run.only,
		   cluster_evidence());
}

static void
keep_evidence_of_trouble(void)
{
	Recording recording;

	if (!run.unfinished)
		return;
	recording = stage_take_recording();
	keep_evidence(&recording);
}

/* Spreads the operations evenly between the faults. */
static void
record_traffic(void)
{
	faults_start_servers(run.seed, run.gateways);
	traffic_start(run.seed);
	for (int64_t struck = 0;; struck += faults_inject_next())
	{
		int64_t left = run.operations - stage_scene().operations;

		faults_await_operations(left / (run.faults - struck + 1));
		if (struck == run.faults)
			break;
	}
	traffic_stop_writing();
	faults_settle();
	traffic_stop();
	faults_stop_servers();
}

static bool
command_run(char **arguments)
{
	int64_t start = now();
	Recording recording;
	bool passed;

	parse_options(arguments, (Option[]){{"--seed", .value = &run.seed},
										{"--operations", .value = &run.operations},
										{"--faults", .value = &run.faults},
										{"--gateways", .value = &run.gateways},
										{"--only", .text = &run.only},
										{"--keep", .value = &run.keep},
										{0}});
	faults_choose(run.only);
	printf("seed %" PRId64 "\n", run.seed);
	cluster_create(run.seed);
	run.unfinished = true;
	atexit(keep_evidence_of_trouble);
	record_traffic();
	run.unfinished = false;

	printf("%10" PRId64 " seconds\n%10" PRId64 " faults\n", (now() - start) / SECOND,
		   run.faults);
	faults_report();
	recording = stage_take_recording();
	passed = check_recording(&recording);
	if (passed && !run.keep)
		cluster_discard_evidence();
	else
		keep_evidence(&recording);
	recording_free(&recording);
	return passed;
}

static bool
command_check(const char *path)
{
	Recording recording = {0};
	bool passed;

	recording_load(&recording, path);
	passed = check_recording(&recording);
	recording_free(&recording);
	return passed;
}

static bool
command_churn(char **arguments)
{
	ChurnOptions options = {.seed = run.seed,
							.writes = 5000000,
							.keys = 10000,
							.rate = 10000,
							.retention = 5};
	bool passed;

	parse_options(arguments, (Option[]){{"--seed", .value = &options.seed},
										{"--writes", .value = &options.writes},
										{"--keys", .value = &options.keys},
										{"--rate", .value = &options.rate},
										{"--retention", .value = &options.retention},
										{0}});
	printf("seed %" PRId64 "\n", options.seed);
	cluster_create(options.seed);
	passed = churn(&options);
	cluster_discard_evidence();
	return passed;
}

int
main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";
	bool asks_for_help = strcmp(command, "--help") == 0;
	bool passed;

	setvbuf(stdout, NULL, _IOLBF, 0);
	keys_init();
	run.seed = time(NULL);
	if (strcmp(command, "run") == 0)
		passed = command_run(argv + 2);
	else if (strcmp(command, "check") == 0 && argc == 3)
		passed = command_check(argv[2]);
	else if (strcmp(command, "churn") == 0)
		passed = command_churn(argv + 2);
	else
	{
		fputs(usage, asks_for_help ? stdout : stderr);
		return asks_for_help ? EXIT_SUCCESS : EXIT_TROUBLE;
	}
	return passed ? EXIT_SUCCESS : EXIT_VIOLATION;
}
