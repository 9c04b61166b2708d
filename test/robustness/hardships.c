/*
 * hardships.c
 *	  Faults that come from an operator or the machine, and end no process.
 *
 * The machine itself never runs short, and its clock is never set. Shortages are
 * limits on the server's processes, and the wall clock is libfaketime's.
 */
#define _GNU_SOURCE

#include "hardships.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#include "stage.h"

/* A shortage ends after so many errors, or after this time. */
#define ENOUGH_ERRORS 30
#define LONGEST_SHORTAGE (1500 * MILLISECOND)

/* libfaketime reads its file again after a second, which it counts in whole seconds. */
#define CLOCK_REREAD (2 * SECOND)
#define HOUR INT64_C(3600)
#define YEAR (HOUR * 24 * 365)

/* AddressSanitizer must be the first library, and aborts if it is refused memory. */
#ifdef __SANITIZE_ADDRESS__
#define SANITIZED true
#else
#define SANITIZED false
#endif

static char clock_file[PATH_SIZE];

/* The worker is replaced first, so that it is younger than every session. */
bool
hardship_reloads(Node *node, Random *chance)
{
	if (one_in(chance, 2))
		node_query(node, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
						 "WHERE backend_type = 'etcdwatch worker'");
	for (int round = 0; round < 10; round++)
	{
		pause_for(random_between(chance, 0, 40 * MILLISECOND));
		node_query(node, "ALTER SYSTEM SET etcdwatch.max_workers = %" PRId64,
				   random_between(chance, 2, 4));
		node_query(node, "ALTER SYSTEM SET work_mem = %d", one_in(chance, 2) ? 64 : 4096);
		node_query(node, "SELECT pg_reload_conf()");
	}
	return true;
}

/* It takes every table of the database that it can. */
bool
hardship_repack(Node *node, Random *chance)
{
	char port[32];

	if (!node_query(node, "SELECT count(*) FROM pg_available_extensions "
						  "WHERE name = 'pg_repack'"))
		return false;
	node_query(node, "CREATE EXTENSION IF NOT EXISTS pg_repack");
	snprintf(port, sizeof(port), "--port=%d", node->port);
	node_run(node, (const char *[]){"pg_repack", port, "--no-kill-backend",
									one_in(chance, 2) ? "--no-order" : NULL, NULL});
	return true;
}

/* Limits the clients' backends and the workers, but not the checker's own backend. */
static void
limit_processes(Node *node, int resource, rlim_t limit)
{
	for (int64_t pid = 0;
		 (pid = node_query(node,
						   "SELECT min(pid) FROM pg_stat_activity WHERE pid > %" PRId64
						   " AND pid <> pg_backend_pid() AND datname IS NOT NULL "
						   "AND backend_type ~ '^(client|etcdwatch)'",
						   pid)) != 0;)
	{
		struct rlimit limits;

		getrlimit(resource, &limits);
		if (limit != RLIM_INFINITY)
			limits.rlim_cur = limit;
		if (prlimit((pid_t) pid, resource, &limits, NULL) != 0 && errno != ESRCH)
			die("could not limit process %" PRId64 ": %s", pid, strerror(errno));
	}
}

static bool
run_short(Node *node, int resource, rlim_t limit)
{
	int64_t deadline = now() + LONGEST_SHORTAGE;
	int64_t before;

	node_read_log(node);
	before = node->shortages;
	stage_set_shortage(true);
	limit_processes(node, resource, limit);
	while (node->shortages < before + ENOUGH_ERRORS && now() < deadline)
	{
		pause_for(10 * MILLISECOND);
		node_read_log(node);
	}
	limit_processes(node, resource, RLIM_INFINITY);
	stage_set_shortage(false);
	return node->shortages > before;
}

/* Each process must do with the memory that it has. */
bool
hardship_no_memory(Node *node, Random *chance)
{
	(void) chance;
	return !SANITIZED && run_short(node, RLIMIT_DATA, 1);
}

/* No file can be written past the size of a WAL segment, which leaves the WAL working. */
bool
hardship_no_disk(Node *node, Random *chance)
{
	(void) chance;
	return run_short(node, RLIMIT_FSIZE, WAL_SEGMENT_BYTES);
}

/* Dynamic segments are files here. Leases are granted until they need a new one. */
bool
hardship_no_shared_memory(Node *node, Random *chance)
{
	char data[PATH_SIZE];
	char segments[2 * PATH_SIZE];
	bool refused = false;

	snprintf(segments, sizeof(segments), "%s/pg_dynshmem", node_folder(data, node));
	stage_set_shortage(true);
	if (chmod(segments, S_IRUSR | S_IXUSR) != 0)
		die("could not close \"%s\": %s", segments, strerror(errno));
	for (int round = 0; round < 20 && !refused; round++)
		refused = !node_try(node, "SELECT count(etcdwatch.lease_grant('1 s')) "
								  "FROM generate_series(1, 2000)");
	if (refused && !reports_shortage(PQerrorMessage(node->admin)))
		die("a grant failed: %s", PQerrorMessage(node->admin));
	pause_for(random_between(chance, 0, 300 * MILLISECOND));
	chmod(segments, S_IRWXU);
	stage_set_shortage(false);
	return refused;
}

/* The file is replaced whole, as a server may read it at any time. */
static void
set_clock(int64_t seconds_ahead)
{
	char draft[2 * PATH_SIZE];
	FILE *file;

	snprintf(draft, sizeof(draft), "%s.new", clock_file);
	file = fopen(draft, "w");
	if (file == NULL || fprintf(file, "%+" PRId64 "\n", seconds_ahead) < 0 ||
		fclose(file) != 0 || rename(draft, clock_file) != 0)
		die("could not write \"%s\": %s", clock_file, strerror(errno));
}

void
hardships_prepare_clock(void)
{
	char program[PATH_MAX];
	char libraries[2 * PATH_MAX];

	snprintf(clock_file, sizeof(clock_file), "%s/clock", cluster_folder());
	set_clock(0);
	if (SANITIZED)
		return;
	if (realpath("/proc/self/exe", program) == NULL)
		die("could not find this program: %s", strerror(errno));
	snprintf(libraries, sizeof(libraries), "%s.so /usr/$LIB/faketime/libfaketime.so.1",
			 program);
	setenv("LD_PRELOAD", libraries, 1);
	setenv("FAKETIME_TIMESTAMP_FILE", clock_file, 1);
	setenv("FAKETIME_CACHE_DURATION", "1", 1);
	setenv("FAKETIME_DONT_FAKE_MONOTONIC", "1", 1);
	setenv("NO_FAKE_STAT", "1", 1);
}

/* The clock stays wrong until the next jump, so servers also start under it. */
bool
hardship_clock_jump(Node *node, Random *chance)
{
	static const int64_t offsets[] = {0, YEAR, -HOUR, HOUR, -YEAR};
	static size_t current;
	int64_t error;

	current += random_between(chance, 1, lengthof(offsets) - 1);
	current %= lengthof(offsets);
	set_clock(offsets[current]);
	pause_for(CLOCK_REREAD);
	error = node_query(node, "SELECT extract(epoch FROM now())::bigint") - time(NULL) -
			offsets[current];

	/* PostgreSQL puts off its search for a deadlock by as much as the clock went back. */
	node_query(node,
			   "SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity "
			   "WHERE wait_event_type = 'Lock' AND backend_type = 'client backend'");
	return llabs(error) <= HOUR / 2;
}
