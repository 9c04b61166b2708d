/*
 * log.c
 *	  The gateway's log, which is its standard error.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "log.h"

#define MAX_LINE_BYTES 2048

typedef enum Level
{
	LEVEL_DEBUG,
	LEVEL_INFO,
	LEVEL_WARN,
	LEVEL_ERROR
} Level;

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static Level threshold = LEVEL_INFO;

bool
log_set_level(const char *name)
{
	for (Level level = LEVEL_DEBUG; level <= LEVEL_ERROR; level++)
		if (strcmp(name, level_names[level]) == 0)
		{
			threshold = level;
			return true;
		}
	return false;
}

/* libpq's messages have several lines, and end with a newline. */
static void
make_one_line(char *text)
{
	char *end = text;

	for (char *c = text; *c != '\0'; c++)
		if ((unsigned char) *c <= ' ' || *c == '\x7f')
			*c = ' ';
		else
			end = c + 1;
	*end = '\0';
}

static void
write_line(Level level, const char *format, va_list arguments)
{
	char text[MAX_LINE_BYTES];
	char stamp[32];
	struct timespec now;
	struct tm parts;

	if (level < threshold)
		return;
	vsnprintf(text, sizeof(text), format, arguments);
	make_one_line(text);
	clock_gettime(CLOCK_REALTIME, &now);
	strftime(stamp, sizeof(stamp), "%FT%T", gmtime_r(&now.tv_sec, &parts));
	fprintf(stderr, "%s.%03ldZ %s: %s\n", stamp, now.tv_nsec / 1000000,
			level_names[level], text);
}

#define WRITE_LINE(level, format)                                                        \
	do                                                                                   \
	{                                                                                    \
		va_list arguments;                                                               \
                                                                                         \
		va_start(arguments, format);                                                     \
		write_line(level, format, arguments);                                            \
		va_end(arguments);                                                               \
	} while (0)

void
log_debug(const char *format, ...)
{
	WRITE_LINE(LEVEL_DEBUG, format);
}

void
log_info(const char *format, ...)
{
	WRITE_LINE(LEVEL_INFO, format);
}

void
log_warning(const char *format, ...)
{
	WRITE_LINE(LEVEL_WARN, format);
}

void
log_error(const char *format, ...)
{
	WRITE_LINE(LEVEL_ERROR, format);
}

void
log_fatal(const char *format, ...)
{
	WRITE_LINE(LEVEL_ERROR, format);
	exit(EXIT_FAILURE);
}

void *
allocated(void *memory)
{
	if (memory == NULL)
		log_fatal("out of memory");
	return memory;
}
