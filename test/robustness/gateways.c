/*
 * gateways.c
 *	  The gateways, as children of this process.
 *
 * Each is told of both servers once, and must find the primary by itself from then on.
 */
#include "gateways.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/un.h>

#include "stage.h"

static pid_t children[MAX_GATEWAYS + 1];
static int64_t started;

static struct sockaddr_un
address_of(int64_t number)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	if (snprintf(address.sun_path, sizeof(address.sun_path), "%s/gateway%" PRId64,
				 cluster_folder(), number) >= (int) sizeof(address.sun_path))
		die("TMPDIR is too long for a socket");
	return address;
}

static void
start(int64_t number)
{
	char log[PATH_SIZE];
	char listen[PATH_SIZE];
	char conninfo[2 * PATH_SIZE];

	snprintf(log, sizeof(log), "%s/gateway%" PRId64 ".log", cluster_evidence(), number);
	snprintf(listen, sizeof(listen), "--listen-client-urls=unix://%s",
			 address_of(number).sun_path);
	snprintf(conninfo, sizeof(conninfo),
			 "--dbname=host='%s,%s' port=1,2 application_name=gateway", cluster_folder(),
			 cluster_folder());
	children[number] =
		child_start(log, (const char *[]){"etcdwatch-gateway", listen, conninfo, NULL});
}

static void
stop(int64_t number, int signal)
{
	int status = child_stop(&children[number], signal);

	if (signal == SIGTERM && status != 0)
		die("gateway %" PRId64 " ended with wait status %d; see its log in %s", number,
			status, cluster_evidence());
}

static void
kill_all(void)
{
	for (int64_t number = 1; number <= started; number++)
		child_stop(&children[number], SIGKILL);
}

void
gateways_start(int64_t count)
{
	if (count > MAX_GATEWAYS)
		die("there can be at most %d gateways", MAX_GATEWAYS);
	atexit(kill_all);
	while (started < count)
		start(++started);
}

int64_t
gateways_count(void)
{
	return started;
}

void
gateways_inspect(void)
{
	for (int64_t number = 1; number <= started; number++)
	{
		int status;

		if (child_has_exited(&children[number], &status))
			die("gateway %" PRId64 " is gone, with wait status %d; see its log in %s",
				number, status, cluster_evidence());
	}
}

void
gateways_stop(void)
{
	gateways_inspect();
	for (int64_t number = 1; number <= started; number++)
		stop(number, SIGTERM);
}

static bool
replace_one(Random *chance, int signal)
{
	int64_t number = random_between(chance, 1, started);

	if (started == 0)
		return false;
	gateways_inspect();
	stop(number, signal);
	start(number);
	return true;
}

bool
gateway_kill(Node *unused, Random *chance)
{
	(void) unused;
	return replace_one(chance, SIGKILL);
}

bool
gateway_restart(Node *unused, Random *chance)
{
	(void) unused;
	return replace_one(chance, SIGTERM);
}

GrpcChannel *
gateway_connect(int64_t number)
{
	struct sockaddr_un address = address_of(number);

	return grpc_connect((struct sockaddr *) &address, sizeof(address), false);
}
