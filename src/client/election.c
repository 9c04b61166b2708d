/*
 * election.c
 *	  A candidate is a lock that queues again when lost, beside a mirror of its key.
 */
#include <stdlib.h>

#include "error.h"
#include "keeper.h"
#include "poller.h"

#define NOBODY_YET INT64_C(-1)

struct etcdwatch_election
{
	Poller poller;
	etcdwatch_error error;
	etcdwatch_election_config config; /* only the callbacks stay valid */
	etcdwatch_keeper *keeper;
	etcdwatch_lock *lock;
	etcdwatch_mirror *mirror; /* NULL without on_leader */
	bool is_leading;
	int64_t leader_revision; /* of the proposal last reported; 0 for none */
};

static int
see_leader(void *arg, const etcdwatch_entry *entry)
{
	etcdwatch_election *election = arg;
	int64_t revision = entry->value ? entry->mod_revision : 0;

	if (revision != election->leader_revision)
	{
		election->leader_revision = revision;
		election->config.on_leader(election->config.arg, entry->value);
	}
	return 0;
}

static int
see_vacancy(void *arg, int64_t revision)
{
	etcdwatch_election *election = arg;

	(void) revision;
	if (election->leader_revision == NOBODY_YET)
		see_leader(election, &(etcdwatch_entry){0});
	return 0;
}

static bool
open_lock(etcdwatch_election *election)
{
	etcdwatch_lock_config config = {
		.name = election->config.name,
		.value = election->config.proposal,
		.ttl_ms = election->config.ttl_ms,
	};

	election->lock = etcdwatch_lock_new(election->keeper, &config);
	return election->lock != NULL &&
		   ew_poller_watch(&election->poller, etcdwatch_lock_fd(election->lock), false);
}

static bool
open_mirror(etcdwatch_election *election)
{
	etcdwatch_mirror_config config = {
		.keys = {.prefix = election->config.name, .exact = true},
		.on_put = see_leader,
		.on_delete = see_leader,
		.after_load = see_vacancy,
		.arg = election,
	};

	election->mirror = etcdwatch_mirror_new(ew_keeper_options(election->keeper));
	return election->mirror != NULL &&
		   etcdwatch_mirror_configure(election->mirror, &config) == ETCDWATCH_OK &&
		   ew_poller_watch(&election->poller, etcdwatch_mirror_fd(election->mirror),
						   false);
}

etcdwatch_election *
etcdwatch_election_new(etcdwatch_keeper *keeper, const etcdwatch_election_config *config)
{
	etcdwatch_election *election = calloc(1, sizeof(etcdwatch_election));

	if (election == NULL)
		return NULL;
	election->config = *config;
	election->keeper = keeper;
	election->leader_revision = NOBODY_YET;
	if (!ew_poller_open(&election->poller) || !open_lock(election) ||
		(config->on_leader != NULL && !open_mirror(election)))
	{
		etcdwatch_election_free(election);
		return NULL;
	}
	return election;
}

void
etcdwatch_election_free(etcdwatch_election *election)
{
	if (election == NULL)
		return;
	etcdwatch_mirror_free(election->mirror);
	etcdwatch_lock_free(election->lock);
	ew_poller_close(&election->poller);
	free(election);
}

static void
announce(etcdwatch_election *election, int64_t token)
{
	const etcdwatch_election_config *config = &election->config;

	if (election->is_leading == (token != 0))
		return;
	election->is_leading = token != 0;
	if (election->is_leading && config->on_elected != NULL)
		config->on_elected(config->arg, token);
	if (!election->is_leading && config->on_deposed != NULL)
		config->on_deposed(config->arg);
}

static etcdwatch_status
fail_with(etcdwatch_election *election, const etcdwatch_error *error)
{
	election->error = *error;
	return error->status;
}

etcdwatch_status
etcdwatch_election_step(etcdwatch_election *election)
{
	etcdwatch_status status;

	if (!ew_poller_proceed(&election->poller))
		return ETCDWATCH_STOPPED;
	status = etcdwatch_lock_step(election->lock);
	announce(election, etcdwatch_lock_token(election->lock));
	if (status != ETCDWATCH_OK && status != ETCDWATCH_LOCK_LOST)
		return fail_with(election, etcdwatch_lock_error(election->lock));
	if (election->mirror && etcdwatch_mirror_step(election->mirror) != ETCDWATCH_OK)
		return fail_with(election, etcdwatch_mirror_error(election->mirror));
	return ETCDWATCH_OK;
}

etcdwatch_status
etcdwatch_election_run(etcdwatch_election *election)
{
	etcdwatch_status status;

	if (etcdwatch_keeper_start(election->keeper) != ETCDWATCH_OK)
		return ew_error_from_errno(&election->error, "start the keeper");
	while ((status = etcdwatch_election_step(election)) == ETCDWATCH_OK)
		ew_await_readable(etcdwatch_election_fd(election));
	return status;
}

etcdwatch_status
etcdwatch_election_resign(etcdwatch_election *election)
{
	announce(election, 0);
	if (etcdwatch_lock_release(election->lock) != ETCDWATCH_OK)
		return fail_with(election, etcdwatch_lock_error(election->lock));
	return ETCDWATCH_OK;
}

int
etcdwatch_election_fd(const etcdwatch_election *election)
{
	return election->poller.fd;
}

void
etcdwatch_election_stop(etcdwatch_election *election)
{
	ew_poller_stop(&election->poller);
}

const etcdwatch_error *
etcdwatch_election_error(const etcdwatch_election *election)
{
	return &election->error;
}
