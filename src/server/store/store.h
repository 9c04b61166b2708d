/*
 * store.h
 *	  What is durable: history, leases, tracking and grants.
 *
 * Where a function takes no snapshot it reads what is committed now, whatever
 * the isolation level, along with the transaction's own changes.
 */
#ifndef ETCDWATCH_STORE_H
#define ETCDWATCH_STORE_H

#include "store/history.h"
#include "store/leases.h"
#include "store/plain.h"
#include "store/tracking.h"

/* relations.c */
extern void store_init(void);
extern Oid store_extension(void);
extern Oid store_require(void);

/* The versions of the SQL objects that this library can work with. */
typedef enum CatalogVersion
{
	CATALOG_1_0,
	CATALOG_1_1
} CatalogVersion;

extern CatalogVersion store_catalog(void);
extern void store_require_catalog(CatalogVersion least, const char *feature);

extern Oid store_try_pin(void);
extern bool store_is_uncommitted(void);
extern Oid store_capture_function(void);
extern bool store_contains(Oid relid);

/* rows.c */
extern Datum texts_array(List *texts);

/* channels.c.  A channel with several prefixes is listed once for each. */
typedef struct Channel
{
	Prefixed at;
	char *name;
	uint64 notified_in; /* for worker/notify.c */
} Channel;

extern List *channels_cached(void);
extern int channels_count_prefixes(Oid owner);
extern bool channel_try_insert(text *name, List *prefixes, Oid owner);
extern Oid channel_delete(text *name);

#endif
