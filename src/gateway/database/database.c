/*
 * database.c
 *	  Starts this floor, and passes on the time and each change of the primary.
 */
#include <string.h>

#include "clock.h"
#include "database/feed.h"
#include "database/primary.h"
#include "database/role.h"
#include "log.h"

static const struct timeval tick_interval = {.tv_usec = 100 * 1000};

const DatabaseState *const database_state = &database_figures;
static struct event *ticker;

static void
on_tick(evutil_socket_t socket, short what, void *argument)
{
	int64_t now = now_ms();

	primary_tick(now);
	roles_tick(now);
	logins_tick(now);
}

static void
on_primary_changed(void)
{
	Role *role;

	if (database_figures.problem == NULL)
	{
		event_active(ticker, EV_TIMEOUT, 0);
		return;
	}
	LIST_FOREACH(role, &roles, link)
	{
		pool_disconnect(&role->pool);
		if (role->feed != NULL)
			feed_restart(role->feed);
	}
}

/* libpq takes anything without "=" or a scheme for the name of a database. */
static bool
is_well_formed(const char *dbname)
{
	PQconninfoOption *options;

	if (dbname == NULL || (strchr(dbname, '=') == NULL && strstr(dbname, "://") == NULL))
		return true;
	options = PQconninfoParse(dbname, NULL);
	PQconninfoFree(options);
	return options != NULL;
}

bool
database_start(struct event_base *base, const etcdwatch_options *options)
{
	/* libpq's own message may quote a part of the password. */
	if (!is_well_formed(options->conninfo))
	{
		log_error("--dbname is not a valid connection string or URI");
		return false;
	}
	database_loop = base;
	ticker = allocated(event_new(base, -1, EV_PERSIST, on_tick, NULL));
	event_add(ticker, &tick_interval);
	jobs_start();
	roles_start();
	primary_start(options, on_primary_changed);
	return true;
}

void
database_free(void)
{
	Role *role;

	LIST_FOREACH(role, &roles, link)
	{
		if (role->feed != NULL)
			feed_free(role->feed);
		pool_refuse(&role->pool, FAILURE_TIMED_OUT);
	}
	jobs_free();
	roles_free();
	primary_free();
	ew_pack_free(request_begin());
	event_free(ticker);
}
