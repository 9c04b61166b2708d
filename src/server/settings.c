/*
 * settings.c
 *	  The etcdwatch.* configuration parameters.
 */
#include "postgres.h"

#include <limits.h>

#include "utils/guc.h"

#include "etcdwatch.h"

int log_size_kb;
int key_cache_size_kb;
int max_leases;
int max_databases;
int max_workers;
int batches_per_core;

int retention_seconds;
int max_history_size_kb;
int max_hold_seconds;

void
settings_define(void)
{
	DefineCustomIntVariable("etcdwatch.log_size",
							"Size of the shared-memory log of the newest events.", NULL,
							&log_size_kb, 16 * 1024, 64, MAX_KILOBYTES, PGC_POSTMASTER,
							GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("etcdwatch.key_cache_size",
							"Size of the shared-memory cache of recently written keys.",
							"Zero turns the cache off.", &key_cache_size_kb, 16 * 1024, 0,
							MAX_KILOBYTES, PGC_POSTMASTER, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"etcdwatch.max_databases", "Maximum number of databases that use etcdwatch.",
		NULL, &max_databases, 256, 1, 100000, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"etcdwatch.max_leases", "Maximum number of leases in all databases together.",
		NULL, &max_leases, 1000000, 0, 25000000, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("etcdwatch.max_workers",
							"Maximum number of etcdwatch workers at one time.",
							"Databases take turns if more of them have work.",
							&max_workers, 4, 1, 1024, PGC_SIGHUP, 0, NULL, NULL, NULL);

	DefineCustomIntVariable(
		"etcdwatch.batches_per_core",
		"Batches a second for each CPU core above which watchers get fewer, larger ones.",
		"Zero turns this off.", &batches_per_core, 1000, 0, 1000000, PGC_SIGHUP, 0, NULL,
		NULL, NULL);

	/* PGC_SUSET, so that ALTER DATABASE can set them. */
	DefineCustomIntVariable("etcdwatch.retention", "Age at which history is compacted.",
							"Zero turns compaction by age off.", &retention_seconds,
							24 * 60 * 60, 0, INT_MAX, PGC_SUSET, GUC_UNIT_S, NULL, NULL,
							NULL);
	DefineCustomIntVariable("etcdwatch.max_history_size",
							"Size of superseded values above which history is compacted.",
							"Zero turns compaction by size off.", &max_history_size_kb,
							4 * 1024 * 1024, 0, INT_MAX, PGC_SUSET, GUC_UNIT_KB, NULL,
							NULL, NULL);
	DefineCustomIntVariable(
		"etcdwatch.max_hold", "Age up to which history is held for a named consumer.",
		"Zero turns this limit off.", &max_hold_seconds, 7 * 24 * 60 * 60, 0, INT_MAX,
		PGC_SUSET, GUC_UNIT_S, NULL, NULL, NULL);

	MarkGUCPrefixReserved(EXTENSION_NAME);
}
