/* Leases and locks: renewal, expiry and hand-over. */
#include <err.h>
#include <inttypes.h>
#include <sys/param.h>

#include "buffer.h"
#include "data.h"
#include "meter.h"
#include "options.h"
#include "workloads.h"

/*
 * The longest lease that etcdwatch renews in memory, and the shortest that etcd grants.
 */
#define LONG_TTL 60
#define SHORT_TTL 2

/* So many short leases are granted between two renewals of them all. */
#define GRANTS_PER_RENEWAL 500

static int64_t granted;
static int64_t grant_limit;
static int64_t *lease_ids;
static double *deadlines;
static int64_t last_token;
static const Client *last_holder;

static void
send_grant(Client *client)
{
	if (granted < options.leases)
		client_send(
			client,
			(Request){.operation = OP_GRANT, .count = LONG_TTL, .lease = ++granted});
}

/* Grants the leases 1 to options.leases. */
void
run_grant(void)
{
	meter_drive(clients_open(options.clients, NULL, send_grant), send_grant);
}

static void
send_renewal(Client *client)
{
	for (int i = 0; i < options.batch; i++)
		lease_ids[i] = 1 + random_below(options.leases);
	client_send(client,
				(Request){.operation = options.batch > 1 ? OP_RENEW_MANY : OP_RENEW,
						  .lease = lease_ids[0],
						  .numbers = lease_ids,
						  .count = options.batch});
}

static void
renewal_done(Client *client)
{
	meter_record(client->sent_at, options.batch);
	if (meter_running())
		send_renewal(client);
}

/* Renews leases that run_grant made. */
void
run_renew(void)
{
	lease_ids = allocate(options.batch, sizeof(int64_t));
	meter_drive(clients_open(options.clients, NULL, renewal_done), send_renewal);
	meter_report();
}

/* Key N hangs on the Nth lease, and its delete is how the expiry is seen. */
static void
time_expiry(Client *client, const Row *event)
{
	(void) client;
	if (!event->deleted)
		return;
	if (event->number >= options.leases || deadlines[event->number] == 0 ||
		now() < deadlines[event->number])
		errx(1, "the lease of key %" PRId64 " ended early, or twice", event->number);
	meter_record(deadlines[event->number], 1);
	deadlines[event->number] = 0;
}

static const Client *
watch_expiries(void)
{
	deadlines = allocate(options.leases, sizeof(double));
	return watch_from_now(1, time_expiry);
}

/* Each key has two events: its put and its delete. */
static void
await_expiries(const Client *watcher)
{
	while (watcher->rows < 2 * options.leases)
		clients_step();
	meter_report();
}

/*
 * Deadlines are spread over one second. Each is counted from the sending of a renewal,
 * so that lateness does not include the commit of a grant.
 */
void
run_lateness(void)
{
	const Client *watcher = watch_expiries();
	Client *client = clients_open(1, NULL, NULL);
	double began = now();

	meter_start_at(began);
	for (int i = 0; i < options.leases; i++)
	{
		int64_t lease =
			client_call(client, (Request){.operation = OP_GRANT, .count = SHORT_TTL});

		client_call(client, (Request){.operation = OP_PUT, .number = i, .lease = lease});
		deadlines[i] = now() + SHORT_TTL;
		client_call(client, (Request){.operation = OP_RENEW, .lease = lease});
		clients_pause(began + (double) i / (double) options.leases - now());
	}
	await_expiries(watcher);
}

/* Grants a lease, attaches its key, and goes on to the next. */
static void
grant_and_attach(Client *client)
{
	int64_t number = client->request.number;

	if (client->request.operation == OP_GRANT)
	{
		lease_ids[number] = client->result;
		client_send(
			client,
			(Request){.operation = OP_PUT, .number = number, .lease = lease_ids[number]});
	}
	else if (granted < grant_limit)
		client_send(
			client,
			(Request){.operation = OP_GRANT, .number = granted++, .count = SHORT_TTL});
}

/* One renewal gives all leases the same deadline. The clock starts at that deadline. */
void
run_expire(void)
{
	const Client *watcher = watch_expiries();
	Client *clients = clients_open(options.clients, NULL, grant_and_attach);
	Client *keeper = clients_open(1, NULL, NULL);

	lease_ids = allocate(options.leases, sizeof(int64_t));
	while (granted < options.leases)
	{
		grant_limit = MIN(granted + GRANTS_PER_RENEWAL, options.leases);
		for (int i = 0; i < options.clients; i++)
			grant_and_attach(&clients[i]);
		clients_await(clients, options.clients);
		client_call(keeper, (Request){.operation = OP_RENEW_MANY,
									  .numbers = lease_ids,
									  .count = granted});
	}
	for (int i = 0; i < options.leases; i++)
		deadlines[i] = keeper->sent_at + SHORT_TTL;
	meter_start_at(deadlines[0]);
	await_expiries(watcher);
}

static void
send_lock(Client *client)
{
	client_send(client, (Request){.operation = OP_LOCK, .lease = 1 + client->index});
}

static void
lock_or_unlock_done(Client *client)
{
	if (client->request.operation == OP_UNLOCK)
	{
		if (meter_running())
			send_lock(client);
		return;
	}
	if (client->result <= last_token)
		errx(1, "token %" PRId64 " came after %" PRId64, client->result, last_token);
	if (client != last_holder)
		meter_record(client->sent_at, 1);
	last_token = client->result;
	last_holder = client;
	client_send(client,
				(Request){.operation = OP_UNLOCK, .lease = client->request.lease});
}

/* Each client uses a lease of run_grant's. Only a change of holder counts. */
void
run_lock(void)
{
	if (options.clients < 2)
		errx(2, "a hand-over needs at least two clients");
	meter_drive(clients_open(options.clients, NULL, lock_or_unlock_done), send_lock);
	meter_report();
}
