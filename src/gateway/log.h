/*
 * log.h
 *	  The gateway's log, which is its standard error.
 */
#ifndef GATEWAY_LOG_H
#define GATEWAY_LOG_H

#include <stdbool.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Takes "debug", "info", "warn" or "error", and logs from that level up. */
extern bool log_set_level(const char *name);

/* Each writes one line.  Control characters in it are replaced, so clients forge none. */
extern void log_debug(const char *format, ...) PRINTF_LIKE(1);
extern void log_info(const char *format, ...) PRINTF_LIKE(1);
extern void log_warning(const char *format, ...) PRINTF_LIKE(1);
extern void log_error(const char *format, ...) PRINTF_LIKE(1);

/* Logs an error, and exits with status 1. */
extern _Noreturn void log_fatal(const char *format, ...) PRINTF_LIKE(1);

/* Returns what an allocator returned, unless that is NULL: then the gateway exits. */
extern void *allocated(void *memory) __attribute__((returns_nonnull));

#endif
