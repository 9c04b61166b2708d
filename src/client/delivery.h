/*
 * delivery.h
 *	  Hands a mirror's loads and changes to the application, and keeps the cursor.
 */
#ifndef ETCDWATCH_DELIVERY_H
#define ETCDWATCH_DELIVERY_H

#include "keyset.h"
#include "page.h"

typedef struct Delivery
{
	etcdwatch_mirror_config config; /* without its keys */
	etcdwatch_kv_fn on_kv;
	etcdwatch_error *error; /* where a failure is described */

	int64_t cursor;			/* the last revision that the callbacks accepted whole */
	int64_t changed_at;		/* the last such that had changes */
	int64_t keys_at_cursor; /* how many there are, if there has been a load */
	int first_failure;		/* a callback's code, until the cursor moves again */

	/* Of the load or revision in progress. */
	int64_t revision;
	int64_t keys;
	bool has_changes;
	KeySet reported;
} Delivery;

/*
 * After a failure of any of these, the load or revision must be repeated from its start.
 * Under changes_only a load has no pages, and is only begun.
 */
extern etcdwatch_status ew_deliver_load_begin(Delivery *delivery, int64_t revision);
extern etcdwatch_status ew_deliver_page(Delivery *delivery, Page *page);

/* Delivers the events of a batch that lie beyond the position. */
extern etcdwatch_status ew_deliver_events(Delivery *delivery, const PGresult *batch,
										  const Position *from);

/* Whether an event, or a progress row, lies beyond the position. */
extern bool ew_is_news(const etcdwatch_kv *event, const Position *position);

#endif
