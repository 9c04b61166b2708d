/*
 * etcdwatch.h
 *	  What every layer shares: settings, errors, keys and events.
 */
#ifndef ETCDWATCH_H
#define ETCDWATCH_H

#include "compat.h"
#include "inject.h"
#include "keys.h"

#define EXTENSION_NAME "etcdwatch"

#define MIN_TTL MILLISECONDS(100)

#define ERRCODE_REVISION_GONE MAKE_SQLSTATE('W', 'L', '0', '0', '1')
#define ERRCODE_FUTURE_REVISION MAKE_SQLSTATE('W', 'L', '0', '0', '2')
#define ERRCODE_LEASE_GONE MAKE_SQLSTATE('W', 'L', '0', '0', '3')
#define ERRCODE_LOCK_NOT_HELD MAKE_SQLSTATE('W', 'L', '0', '0', '4')

/* Times and durations are in microseconds. */
#define MILLISECONDS(n) ((n) *INT64CONST(1000))
#define SECONDS(n) ((n) *INT64CONST(1000000))

/* Later than any time. */
#define NEVER PG_INT64_MAX

/* Higher than any revision. */
#define LATEST PG_INT64_MAX

/* In place of a greatest count or size. */
#define NO_LIMIT PG_INT64_MAX

/* The shared state of one database; see shmem/shmem.h. */
typedef struct Space Space;

/* settings.c */
extern int log_size_kb;
extern int key_cache_size_kb;
extern int max_leases;
extern int max_databases;
extern int max_workers;
extern int batches_per_core;

extern int retention_seconds;
extern int max_history_size_kb;
extern int max_hold_seconds;

extern void settings_define(void);

/*
 * One version of a key.  Zero stands for "none" in every number, so a key that
 * is being created has no create_revision yet.
 */
typedef struct Event
{
	text *key;
	text *value; /* NULL in a delete */
	int64 create_revision;
	int64 version;
	int64 lease;
	int64 replaces; /* ticket of the version before, if the key existed */
} Event;

#endif
