/*
 * report.h
 *	  Messages on standard error, and the exit codes that go with them.
 */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "command.h"

enum ExitCode
{
	EXIT_OK = 0,
	EXIT_ERROR,
	EXIT_USAGE,
	EXIT_UNAVAILABLE,
	EXIT_COMPACTED,
	EXIT_FUTURE_REVISION,
	EXIT_LEASE_LOST,
	EXIT_LOCK_LOST,
	EXIT_LOCK_BUSY,
	EXIT_CONDITION_FAILED,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
	EXIT_SIGNAL = 128 /* plus its number */
};

/* Each of these returns the exit code. */
extern int report(int code, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
extern int report_errno(const char *action);
extern int report_error(const etcdwatch_error *error);
extern int report_call(const Call *call, etcdwatch_status status); /* of its client */

/* Begins with the key, in a form that upsets no terminal. */
extern int report_key(int code, etcdwatch_bytes key, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Until it is set back to 0, messages name this line of the input as their cause. */
extern void report_line(long line);

/* Ends the process. */
extern _Noreturn void usage_error(const Call *call, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

extern void report_retry(void *arg, const etcdwatch_error *cause, int delay_ms);
extern void report_notice(void *arg, const char *message);

#endif
