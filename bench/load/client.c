#include "client.h"

#include <err.h>
#include <errno.h>
#include <math.h>
#include <sys/epoll.h>

#include "buffer.h"
#include "options.h"

/* A run in which nothing is answered for this long has hung. */
#define STALL_SECONDS 300

static int poller = -1;
static double last_progress;

static Client *
open_at(const char *conninfo, int64_t count, RowCallback on_row, DoneCallback on_done)
{
	Client *clients = allocate(count, sizeof(Client));

	if (poller < 0 && (poller = epoll_create1(0)) < 0)
		err(1, "epoll_create1");
	for (int i = 0; i < count; i++)
	{
		Client *client = &clients[i];
		struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};
		int socket;

		client->store = conninfo != NULL ? &postgres_store
						: options.json	 ? &json_store
										 : &etcd_store;
		client->index = i;
		client->on_row = on_row;
		client->on_done = on_done;
		socket = client->store->connect(client, conninfo);
		if (socket >= 0 && epoll_ctl(poller, EPOLL_CTL_ADD, socket, &event) < 0)
			err(1, "epoll_ctl");
	}
	return clients;
}

Client *
clients_open(int64_t count, RowCallback on_row, DoneCallback on_done)
{
	return open_at(options.postgres, count, on_row, on_done);
}

Client *
watchers_open(int64_t count, RowCallback on_row, DoneCallback on_done)
{
	const char *conninfo = options.standby != NULL ? options.standby : options.postgres;
	Client *watchers = open_at(conninfo, count, on_row, NULL);

	/* A first call, so that the watch does not pay for a cold connection. */
	for (int i = 0; i < count; i++)
	{
		client_call(&watchers[i], (Request){.operation = OP_REVISION});
		watchers[i].on_done = on_done;
	}
	return watchers;
}

void
client_send(Client *client, Request request)
{
	if (request.prefix == NULL)
		request.prefix = options.prefix;
	client->request = request;
	client->busy = true;
	client->rows = 0;
	client->sent_at = last_progress = now();
	client->store->send(client);
}

int64_t
client_call(Client *client, Request request)
{
	client_send(client, request);
	clients_await(client, 1);
	return client->result;
}

static void
serve(int timeout_ms)
{
	struct epoll_event events[64];
	int ready = epoll_wait(poller, events, sizeof events / sizeof *events, timeout_ms);

	if (ready < 0 && errno != EINTR)
		err(1, "epoll_wait");
	for (int i = 0; i < ready; i++)
	{
		Client *client = events[i].data.ptr;

		client->store->receive(client);
	}
	if (now() - last_progress > STALL_SECONDS)
		errx(1, "no request has ended for %d seconds", STALL_SECONDS);
}

void
clients_step(void)
{
	serve(100);
}

void
clients_await(const Client *clients, int64_t count)
{
	for (int i = 0; i < count; i++)
		while (clients[i].busy)
			clients_step();
}

void
clients_pause(double seconds)
{
	double end = now() + seconds;

	while (seconds > 0)
	{
		serve((int) ceil(seconds * 1000));
		seconds = end - now();
	}
}

struct sockaddr_in
loopback_address(int64_t port)
{
	return (struct sockaddr_in){.sin_family = AF_INET,
								.sin_port = htons(port),
								.sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

void
client_row(Client *client, const Row *row)
{
	if (client->on_row != NULL)
		client->on_row(client, row);
	client->last_row = *row;
	client->rows++;
}

void
client_done(Client *client)
{
	client->busy = false;
	if (client->on_done != NULL)
		client->on_done(client);
}

bool
client_watch_ended(const Client *client)
{
	return client->request.count > 0 && client->rows >= client->request.count;
}
