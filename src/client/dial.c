/*
 * dial.c
 *	  Opens connections, in the caller's thread or in the background.
 *
 * PQconnectPoll would not do for the background.  It blocks while it looks up a host
 * name, which would keep a keeper from reporting a loss on time, and it ignores
 * connect_timeout, so it never gets past a silent host in a multi-host string.  A
 * short-lived thread makes the blocking call instead.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dial.h"
#include "error.h"
#include "options.h"
#include "poller.h"

struct Dial
{
	atomic_int owners; /* the thread and its starter; the last to leave frees */
	etcdwatch_options options;
	bool primary_only;
	int bell;
	_Atomic(PGconn *) pg;
};

/*
 * What the connection string, a service file and the environment come to.  libpq reads
 * a service file only for a connection, so this starts one that it refuses at once.
 */
static PQconninfoOption *
users_settings(const char *conninfo)
{
	const char *const keywords[] = {"dbname", "password", "sslmode", NULL};
	const char *const values[] = {conninfo, "unused", "invalid", NULL};
	PGconn *refused = PQconnectStartParams(keywords, values, true);
	PQconninfoOption *settings = PQconninfo(refused);

	PQfinish(refused);
	return settings;
}

static const char *
unless_set(const PQconninfoOption *settings, const char *keyword, const char *value)
{
	for (; settings != NULL && settings->keyword != NULL; settings++)
		if (settings->val != NULL && strcmp(settings->keyword, keyword) == 0)
			return NULL;
	return value;
}

static PGconn *
connect_blocking(const etcdwatch_options *options, bool primary_only)
{
	PQconninfoOption *settings = users_settings(options->conninfo);

	/* The connection string overrides what precedes "dbname", and not what follows. */
	const char *const keywords[] = {
		"fallback_application_name",
		"connect_timeout",
		"keepalives_idle",
		"keepalives_interval",
		"keepalives_count",
		"host",
		"port",
		"user",
		"dbname",
		"client_encoding",
		"target_session_attrs",
		NULL,
	};
	const char *const values[] = {
		unless_set(settings, keywords[0], "etcdwatch"),
		unless_set(settings, keywords[1], "5"),
		unless_set(settings, keywords[2], "15"),
		unless_set(settings, keywords[3], "5"),
		unless_set(settings, keywords[4], "3"),
		options->host,
		options->port,
		options->user,
		options->conninfo,
		"UTF8",
		primary_only ? "primary" : NULL,
		NULL,
	};

	PQconninfoFree(settings);
	return PQconnectdbParams(keywords, values, true);
}

static void
forward_notice(void *arg, const char *message)
{
	const etcdwatch_options *options = arg;

	if (options->on_notice != NULL)
		options->on_notice(options->arg, message);
}

static PGconn *
accept_connection(PGconn *pg, etcdwatch_options *options, etcdwatch_error *error)
{
	if (PQstatus(pg) != CONNECTION_OK)
	{
		ew_error_from_conn(error, pg);
		PQfinish(pg);
		return NULL;
	}
	PQsetNoticeProcessor(pg, forward_notice, options);
	return pg;
}

PGconn *
ew_dial(etcdwatch_options *options, etcdwatch_error *error)
{
	return accept_connection(connect_blocking(options, false), options, error);
}

static void *
dial_in_background(void *arg)
{
	Dial *dial = arg;

	atomic_store(&dial->pg, connect_blocking(&dial->options, dial->primary_only));
	ew_bell_ring(dial->bell);
	ew_dial_free(dial);
	return NULL;
}

static void
destroy(Dial *dial)
{
	PQfinish(atomic_load(&dial->pg));
	if (dial->bell >= 0)
		close(dial->bell);
	ew_options_free(&dial->options);
	free(dial);
}

Dial *
ew_dial_start(const etcdwatch_options *options, bool primary_only)
{
	Dial *dial = calloc(1, sizeof(Dial));
	pthread_t thread;

	if (dial == NULL)
		return NULL;
	atomic_init(&dial->owners, 2);
	dial->primary_only = primary_only;
	dial->bell = ew_bell_open();
	if (dial->bell < 0 || !ew_options_copy(&dial->options, options) ||
		!ew_thread_start(&thread, dial_in_background, dial))
	{
		destroy(dial);
		return NULL;
	}
	pthread_detach(thread);
	return dial;
}

int
ew_dial_fd(const Dial *dial)
{
	return dial->bell;
}

PGconn *
ew_dial_take(Dial *dial, etcdwatch_options *options, etcdwatch_error *error)
{
	return accept_connection(atomic_exchange(&dial->pg, NULL), options, error);
}

void
ew_dial_free(Dial *dial)
{
	if (atomic_fetch_sub(&dial->owners, 1) == 1)
		destroy(dial);
}
