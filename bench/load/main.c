/*
 * The benchmark's load generator, for etcdwatch, its gateway and etcd.
 *
 *   load WORKLOAD postgres=CONNINFO|etcd=PORT [NAME=VALUE...]
 *
 * options.h explains the names.
 */
#include <err.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "options.h"
#include "workloads.h"

static const struct
{
	const char *name;
	void (*run)(void);
} workloads[] = {
	{"revision", run_revision}, {"get", run_get},		  {"page", run_page},
	{"scan", run_scan},			{"fill", run_fill},		  {"clear", run_clear},
	{"put", run_put},			{"cas", run_cas},		  {"sql", run_sql},
	{"catchup", run_catchup},	{"deliver", run_deliver}, {"fanout", run_fanout},
	{"grant", run_grant},		{"renew", run_renew},	  {"lateness", run_lateness},
	{"expire", run_expire},		{"lock", run_lock},		  {"update", run_update},
	{"compact", run_compact},
};

int
main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: load WORKLOAD postgres=CONNINFO|etcd=PORT [NAME=VALUE...]");
	options_parse(argc - 2, argv + 2);

	/* libpq allocates each result anew, where the gRPC client keeps its buffers. */
	mallopt(M_TRIM_THRESHOLD, 64 << 20);
	mallopt(M_MMAP_THRESHOLD, 16 << 20);

	/* A round that repeated the last one's keys would find them all in the caches. */
	srandom(getpid());

	for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++)
		if (strcmp(workloads[i].name, argv[1]) == 0)
		{
			workloads[i].run();
			return 0;
		}
	errx(2, "unknown workload \"%s\"", argv[1]);
}
