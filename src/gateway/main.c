/*
 * main.c
 *	  etcdwatch-gateway: serves etcd's v3 API from a database with the extension.
 */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "net/server.h"
#include "options.h"

/* Large replies would otherwise be returned to the kernel and faulted in anew. */
#define KEPT_HEAP_BYTES (16 << 20)
#define OWN_MAPPING_BYTES (8 << 20)

int
main(int argc, char **argv)
{
	/* If it were closed, a client's socket could take its number, and get the log. */
	while (fcntl(STDERR_FILENO, F_GETFD) < 0 && open("/dev/null", O_RDWR) >= 0)
		continue;
	signal(SIGPIPE, SIG_IGN);

	/* Reloading needs no signal, so one sent out of habit must not end the gateway. */
	signal(SIGHUP, SIG_IGN);
	mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
	mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);

	read_options(argc, argv);
	return server_run() ? EXIT_SUCCESS : EXIT_FAILURE;
}
