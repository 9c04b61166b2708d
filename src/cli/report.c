/*
 * report.c
 *	  Messages on standard error, and the exit codes that go with them.
 */
#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "report.h"

#define MAX_SHOWN_BYTES 200

static long input_line;

static void
print_key(etcdwatch_bytes key)
{
	char shown[4 * MAX_SHOWN_BYTES + 1] = "";
	char *end = shown;

	for (size_t i = 0; i < key.length && i < MAX_SHOWN_BYTES; i++)
	{
		unsigned char byte = key.data[i];

		end += snprintf(end, 5, isprint(byte) ? "%c" : "\\x%02x", byte);
	}
	fprintf(stderr, "key \"%s%s\" ", shown, key.length > MAX_SHOWN_BYTES ? "..." : "");
}

static void
print_message(etcdwatch_bytes key, const char *format, va_list arguments)
{
	flockfile(stderr);
	fputs("etcdwatch: ", stderr);
	if (input_line != 0)
		fprintf(stderr, "line %ld: ", input_line);
	if (key.data != NULL)
		print_key(key);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	funlockfile(stderr);
}

int
report(int code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_message((etcdwatch_bytes){0}, format, arguments);
	va_end(arguments);
	return code;
}

int
report_key(int code, etcdwatch_bytes key, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_message(key, format, arguments);
	va_end(arguments);
	return code;
}

void
report_line(long line)
{
	input_line = line;
}

void
usage_error(const Call *call, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_message((etcdwatch_bytes){0}, format, arguments);
	va_end(arguments);
	if (input_line != 0)
		exit(EXIT_ERROR);
	fprintf(stderr, "Try \"etcdwatch %s%s--help\".\n",
			call->command ? call->command->name : "", call->command ? " " : "");
	exit(EXIT_USAGE);
}

int
report_errno(const char *action)
{
	return report(EXIT_ERROR, "could not %s: %s", action, strerror(errno));
}

static int
exit_code_of(etcdwatch_status status)
{
	switch (status)
	{
		case ETCDWATCH_UNAVAILABLE:
			return EXIT_UNAVAILABLE;
		case ETCDWATCH_COMPACTED:
			return EXIT_COMPACTED;
		case ETCDWATCH_FUTURE_REVISION:
			return EXIT_FUTURE_REVISION;
		case ETCDWATCH_LEASE_LOST:
			return EXIT_LEASE_LOST;
		case ETCDWATCH_LOCK_LOST:
			return EXIT_LOCK_LOST;
		case ETCDWATCH_LOCK_BUSY:
			return EXIT_LOCK_BUSY;
		default:
			return EXIT_ERROR;
	}
}

/* Our callbacks explain their own failures, and fail with an exit code. */
int
report_error(const etcdwatch_error *error)
{
	if (error->status == ETCDWATCH_CALLBACK_FAILED)
		return error->callback_code;
	if (error->sqlstate[0] == '\0')
		return report(exit_code_of(error->status), "%s", error->message);
	return report(exit_code_of(error->status), "%s: %s", error->sqlstate, error->message);
}

int
report_call(const Call *call, etcdwatch_status status)
{
	return status == ETCDWATCH_OK ? EXIT_OK
								  : report_error(etcdwatch_client_error(call->client));
}

/*
 * The library's remarks are dropped rather than waited for.  A lock's holder that hung on
 * a full pipe could not stop its command when the lock is lost.
 */
static bool
has_room_for_remark(void)
{
	return poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) > 0;
}

void
report_retry(void *arg, const etcdwatch_error *cause, int delay_ms)
{
	(void) arg;
	if (!has_room_for_remark())
		return;
	report(EXIT_OK, "%s in %d ms: %.*s",
		   cause->status == ETCDWATCH_COMPACTED ? "reloading" : "retrying", delay_ms,
		   (int) strcspn(cause->message, "\n"), cause->message);
}

void
report_notice(void *arg, const char *message)
{
	(void) arg;
	if (has_room_for_remark())
		fputs(message, stderr);
}
