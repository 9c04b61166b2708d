/*
 * options.c
 *	  Private copies of the caller's settings, with the defaults filled in.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "options.h"

#define DEFAULT_PAGE_ROWS 10000
#define DEFAULT_TIMEOUT_MS 15000
#define DEFAULT_RETRY_MIN_MS 100
#define DEFAULT_RETRY_MAX_MS 5000

static const char *
copy_text(const char *text, bool *ok)
{
	const char *copy = text ? strdup(text) : NULL;

	if (text != NULL && copy == NULL)
		*ok = false;
	return copy;
}

static int
number_or_default(int number, int fallback, bool *ok)
{
	if (number < 0)
	{
		errno = EINVAL;
		*ok = false;
	}
	return number > 0 ? number : fallback;
}

bool
ew_options_copy(etcdwatch_options *copy, const etcdwatch_options *options)
{
	bool ok = true;

	*copy = options ? *options : (etcdwatch_options){0};
	copy->conninfo = copy_text(copy->conninfo, &ok);
	copy->host = copy_text(copy->host, &ok);
	copy->port = copy_text(copy->port, &ok);
	copy->user = copy_text(copy->user, &ok);
	copy->page_rows = number_or_default(copy->page_rows, DEFAULT_PAGE_ROWS, &ok);
	copy->timeout_ms = number_or_default(copy->timeout_ms, DEFAULT_TIMEOUT_MS, &ok);
	copy->retry_min_ms = number_or_default(copy->retry_min_ms, DEFAULT_RETRY_MIN_MS, &ok);
	copy->retry_max_ms = number_or_default(
		copy->retry_max_ms, MAX(DEFAULT_RETRY_MAX_MS, copy->retry_min_ms), &ok);
	return ok;
}

void
ew_options_free(etcdwatch_options *copy)
{
	free((char *) copy->conninfo);
	free((char *) copy->host);
	free((char *) copy->port);
	free((char *) copy->user);
}

/* CLOCK_BOOTTIME, because a lease runs out while this machine is suspended too. */
int64_t
ew_now_ms(const etcdwatch_options *options)
{
	struct timespec now;

	if (options->clock_ms != NULL)
		return options->clock_ms(options->arg);
	clock_gettime(CLOCK_BOOTTIME, &now);
	return (int64_t) now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
