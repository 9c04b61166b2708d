/*
 * harness.c
 *	  Usage: cases GROUP [NAME].  Lists the group's cases, or runs one.
 */
#include <libpq-fe.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "harness.h"

#define MAX_CASES 128
#define HANG_SECONDS 180
#define LIBRARY_BACKENDS "FROM pg_stat_activity WHERE application_name = 'etcdwatch'"

static struct
{
	const char *group;
	const char *name;
	void (*run)(void);
} cases[MAX_CASES];
static int case_count;

static PGconn *server;
static PGresult *last_result;
static char notes[4096];

etcdwatch_options options;
Retries retries;
_Atomic int64_t clock_now = 1000000;

void
register_case(const char *group, const char *name, void (*run)(void))
{
	CHECK(case_count < MAX_CASES);
	cases[case_count].group = group;
	cases[case_count].name = name;
	cases[case_count++].run = run;
}

void
fail(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "%s:%d: ", file, line);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fprintf(stderr, "\nnotes: %s\n", notes);
	_exit(1);
}

void
check_equal(const char *file, int line, const char *what, int64_t got, int64_t expected)
{
	if (got != expected)
		fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, got, expected);
}

void
check_text(const char *file, int line, const char *what, const char *got,
		   const char *expected)
{
	if (got == NULL || strcmp(got, expected) != 0)
		fail(file, line, "%s is \"%s\", not \"%s\"", what, got ? got : "NULL", expected);
}

bool
await_fd(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
}

void
use_server(const char *conninfo)
{
	PQfinish(server);
	server = PQconnectdb(conninfo);
	if (PQstatus(server) != CONNECTION_OK)
		fail(HERE, "%s", PQerrorMessage(server));
	sql("SET client_min_messages = warning; SET search_path = public, etcdwatch");
}

const char *
sql(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	CHECK(vasprintf(&text, format, arguments) >= 0);
	va_end(arguments);
	PQclear(last_result);
	last_result = PQexec(server, text);
	if (PQresultStatus(last_result) == PGRES_FATAL_ERROR)
		fail(HERE, "%s: %s", text, PQerrorMessage(server));
	free(text);
	return PQntuples(last_result) > 0 ? PQgetvalue(last_result, 0, 0) : "";
}

void
await_sql(const char *condition)
{
	while (*sql("SELECT %s", condition) != 't')
		await_fd(-1, 2);
}

int64_t
server_revision(void)
{
	return atoll(sql("SELECT revision()"));
}

int64_t
change(const char *changes)
{
	sql("SELECT CASE WHEN word LIKE '%%=%%'"
		" THEN put('/t/' || split_part(word, '=', 1), split_part(word, '=', 2))::text"
		" ELSE delete('/t/' || word)::text END FROM string_to_table('%s', ' ') word",
		changes);
	return server_revision();
}

void
compact_all(void)
{
	sql("SELECT compact(revision())");
}

int
library_backend(void)
{
	await_sql("count(*) = 1 " LIBRARY_BACKENDS);
	return atoi(sql("SELECT pid " LIBRARY_BACKENDS));
}

void
terminate_library_backends(void)
{
	sql("SELECT pg_terminate_backend(pid) " LIBRARY_BACKENDS);
	await_sql("count(*) = 0 " LIBRARY_BACKENDS);
}

const char *
ask(const char *request)
{
	static char answer[1024];

	puts(request);
	fflush(stdout);
	CHECK(fgets(answer, sizeof(answer), stdin) != NULL);
	answer[strcspn(answer, "\n")] = '\0';
	return answer;
}

void
note(const char *format, ...)
{
	size_t length = strlen(notes);
	va_list arguments;

	CHECK(length + 200 < sizeof(notes));
	if (length > 0)
		notes[length++] = ' ';
	va_start(arguments, format);
	vsnprintf(notes + length, sizeof(notes) - length, format, arguments);
	va_end(arguments);
}

int
note_entry(void *arg, const etcdwatch_entry *entry)
{
	const char *name = entry->key + strlen("/t/");

	(void) arg;
	if (entry->value != NULL)
		note("%s=%s", name, entry->value);
	else
		note("-%s", name);
	return 0;
}

bool
noted(const char *text)
{
	return strstr(notes, text) != NULL;
}

const char *
take_notes(void)
{
	static char taken[sizeof(notes)];

	memcpy(taken, notes, sizeof(notes));
	notes[0] = '\0';
	return taken;
}

static int64_t
read_clock(void *arg)
{
	(void) arg;
	return clock_now;
}

static void
record_retry(void *arg, const etcdwatch_error *cause, int delay_ms)
{
	(void) arg;
	fprintf(stderr, "retry in %d ms: %s\n", delay_ms, cause->message);
	retries.last_cause = cause->status;
	retries.delays[retries.count++ % 64] = delay_ms;
	if (!retries.pin_clock)
		clock_now += delay_ms;
}

static void
report_hang(int signal_number)
{
	(void) signal_number;
	abort(); /* the sanitizer prints the stack */
}

static void
run_case(void (*run)(void))
{
	signal(SIGALRM, report_hang);
	alarm(HANG_SECONDS);
	options = (etcdwatch_options){.clock_ms = read_clock, .on_retry = record_retry};
	use_server("");
	terminate_library_backends();
	sql("SELECT lease_revoke(id) FROM leases");
	sql("SELECT delete_prefix('/t/')");
	run();
	PQclear(last_result);
	PQfinish(server);
}

int
main(int argc, char **argv)
{
	bool found = false;

	for (int i = 0; argc > 1 && i < case_count; i++)
	{
		if (strcmp(cases[i].group, argv[1]) != 0 ||
			(argc > 2 && strcmp(cases[i].name, argv[2]) != 0))
			continue;
		found = true;
		if (argc > 2)
			run_case(cases[i].run);
		else
			puts(cases[i].name);
	}
	return found ? 0 : 2;
}
