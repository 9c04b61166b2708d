/*
 * traffic.c
 *	  Starts and stops the clients.
 */
#include "traffic.h"

#include <stdatomic.h>

#include "gateways.h"

typedef struct Role
{
	const char *name;
	void (*round)(Session *session);
	int clients;
	bool writes;
	bool needs_gateway;
} Role;

typedef struct Client
{
	const Role *role;
	Session session;
	pthread_t thread;
} Client;

const char traffic_schema[] =
	"CREATE EXTENSION etcdwatch;"
	"CREATE EXTENSION etcdwatch_inject;"
	"CREATE TABLE plain (id text COLLATE \"C\" PRIMARY KEY, v text);"
	"CREATE TABLE wide (LIKE plain INCLUDING ALL);"
	"CREATE TABLE member (LIKE plain INCLUDING ALL, lease bigint);"
	"SELECT etcdwatch.track('plain', '/row/', '{v}');"
	"SELECT etcdwatch.track('wide', '/wide/', '{v}');"
	"SELECT etcdwatch.track('member', '/member/', '{v}', lease_column => 'lease');"
	"SELECT etcdwatch.subscribe('sentinel', '/receipt/01')";

/* Clients count from 1. The sentinel is first, and all who write have a receipt key. */
static const Role roles[] = {
	{"sentinel", sentinel_round, 1, .writes = true},
	{"writer", writer_round, 4, .writes = true},
	{"tenant", tenant_round, 4, .writes = true},
	{"batcher", batcher_round, 2, .writes = true},
	{"visitor", visitor_round, 4, .writes = true, .needs_gateway = true},
	{"follower", follower_round, 3, .needs_gateway = true},
	{"reader", reader_round, 2, .writes = false},
	{"watcher", watcher_round, 3, .writes = false},
	{"auditor", auditor_round, 1, .writes = false},
	{"compactor", compactor_round, 1, .writes = false},
};

static Client clients[2 * GROUP_SIZE];
static size_t client_count;
static atomic_bool writing = true;

static void *
run_client(void *argument)
{
	Client *client = argument;

	while (client->role->writes ? writing : !stage_scene().finished)
		client->role->round(&client->session);
	session_close(&client->session);
	session_leave_gateway(&client->session);
	return NULL;
}

void
traffic_start(int64_t seed)
{
	for (const Role *role = roles; role < roles + lengthof(roles); role++)
	{
		if (role->needs_gateway && gateways_count() == 0)
			continue;
		for (int i = 0; i < role->clients; i++)
		{
			Client *client;
			int64_t number;

			if (client_count == (role->writes ? GROUP_SIZE - 1 : lengthof(clients)))
				die("too many clients");
			client = &clients[client_count++];
			number = (int64_t) client_count;
			client->role = role;
			client->session = (Session){.client = number,
										.role = role->name,
										.random = random_stream(seed, number)};
			client->thread = start_thread(run_client, client);
		}
	}
}

static void
join_clients(bool writes)
{
	for (size_t i = 0; i < client_count; i++)
	{
		if (clients[i].role->writes == writes)
			pthread_join(clients[i].thread, NULL);
	}
}

void
traffic_stop_writing(void)
{
	writing = false;
	join_clients(true);
}

void
traffic_stop(void)
{
	stage_finish();
	join_clients(false);
}

int64_t
random_key(Session *session, Group group)
{
	int64_t size =
		group == GROUP_LOCK ? LOCK_COUNT : group_end(group) - group_start(group);

	return group_start(group) + random_between(&session->random, 0, size - 1);
}

int64_t
receipt_key(const Session *session)
{
	return group_start(GROUP_RECEIPT) + session->client;
}

/* Binary keys come first, and need the bytes form. Others get it now and then. */
bool
wants_bytes(Session *session, int64_t first_key)
{
	return key_group(first_key) == GROUP_BINARY || one_in(&session->random, 4);
}

/* Readers and watchers carry their cursors back and forth between the servers. */
void
maybe_change_server(Session *session, int64_t odds)
{
	if (one_in(&session->random, odds))
		session->wants_standby = one_in(&session->random, 3);
}
