/*
 * consumers.c
 *	  The rows of named consumers, and their locks.
 *
 * A row is locked only by whoever changes it.  Readers take turns by a lock on
 * the consumer's id, so that an idle poll takes no transaction id and writes no
 * WAL, and so that a busy consumer cannot keep the worker from giving it up.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"

#include "store/consumers.h"
#include "store/relations.h"

bool
place_precedes(const Place *a, const Place *b)
{
	if (a->after != b->after)
		return a->after < b->after;
	return b->after_key && (!a->after_key || key_compare(a->after_key, b->after_key) < 0);
}

static Consumer *
read_consumer(StoreScan *scan)
{
	Consumer *consumer = palloc0(sizeof(Consumer));

	consumer->name = text_copy(scan_text(scan, CONSUMER_NAME));
	consumer->id = scan_int(scan, CONSUMER_ID);
	consumer->owner = scan_oid(scan, CONSUMER_OWNER);
	consumer->place.after = scan_int(scan, CONSUMER_AFTER);
	consumer->place.after_key = text_copy(scan_text(scan, CONSUMER_AFTER_KEY));
	consumer->acked_at = scan_int(scan, CONSUMER_ACKED_AT);
	consumer->lost = DatumGetBool(scan_datum(scan, CONSUMER_LOST));
	consumer->prefixes = scan_texts(scan, CONSUMER_PREFIXES);
	return consumer;
}

/* NULL if there is none of that name. */
Consumer *
consumer_read(Snapshot snapshot, text *name)
{
	Consumer *consumer = NULL;
	StoreScan scan;

	scan_begin(&scan, CONSUMERS_BY_NAME, AccessShareLock, snapshot);
	scan_where(&scan, 0, BTEqualStrategyNumber, PointerGetDatum(name));
	if (scan_next(&scan))
		consumer = read_consumer(&scan);
	scan_end(&scan);
	return consumer;
}

/* In order of name. */
List *
consumers_read_all(Snapshot snapshot)
{
	List *consumers = NIL;
	StoreScan scan;

	if (store_catalog() == CATALOG_1_0)
		return NIL;
	scan_begin(&scan, CONSUMERS_BY_NAME, AccessShareLock, snapshot);
	while (scan_next(&scan))
		consumers = lappend(consumers, read_consumer(&scan));
	scan_end(&scan);
	return consumers;
}

static void
row_set_state(Row *row, const Consumer *consumer)
{
	row_set_int(row, CONSUMER_AFTER, consumer->place.after);
	row_set_pointer(row, CONSUMER_AFTER_KEY, consumer->place.after_key);
	row_set_int(row, CONSUMER_ACKED_AT, consumer->acked_at);
	row_set(row, CONSUMER_LOST, BoolGetDatum(consumer->lost));
}

/* Waits for whoever is creating or changing one of that name. */
static bool
name_is_taken(text *name)
{
	StoreScan scan;
	bool taken;

	scan_begin_dirty(&scan, CONSUMERS_BY_NAME, AccessShareLock);
	scan_where(&scan, 0, BTEqualStrategyNumber, PointerGetDatum(name));
	taken = scan_probe(&scan, true) == ROW_FOUND;
	scan_end(&scan);
	return taken;
}

/* Returns false if the name is taken. */
bool
consumer_insert(const Consumer *consumer)
{
	Row row = {0};

	row_set_pointer(&row, CONSUMER_NAME, consumer->name);
	row_set_int(&row, CONSUMER_ID, consumer->id);
	row_set(&row, CONSUMER_OWNER, ObjectIdGetDatum(consumer->owner));
	row_set(&row, CONSUMER_PREFIXES, texts_array(consumer->prefixes));
	row_set_state(&row, consumer);
	while (!row_try_insert(CONSUMERS, &row, NULL))
	{
		if (name_is_taken(consumer->name))
			return false;
	}
	return true;
}

/*
 * Lock the newest version of a consumer's row.  Returns NULL if there is none, or
 * if it is busy and the caller would not wait.  End with consumer_release().
 */
Consumer *
consumer_claim(StoreScan *scan, text *name, bool wait)
{
	scan_begin_dirty(scan, CONSUMERS_BY_NAME, RowExclusiveLock);
	scan_where(scan, 0, BTEqualStrategyNumber, PointerGetDatum(name));
	return scan_claim(scan, wait) == ROW_FOUND ? read_consumer(scan) : NULL;
}

/* Store the place and the state in the claimed row. */
void
consumer_update(StoreScan *scan, const Consumer *consumer)
{
	Row row = scan_row(scan);

	row_set_state(&row, consumer);
	scan_update(scan, &row);
}

/* Mark the claimed consumer as lost, and log why. */
void
consumer_lose(StoreScan *scan, Consumer *consumer, const char *why)
{
	consumer->lost = true;
	consumer_update(scan, consumer);
	ereport(WARNING,
			(errmsg("etcdwatch consumer \"%.*s\" is lost", KEY_ARGS(consumer->name)),
			 errdetail("%s", why),
			 errhint("It must load its keys again. If it is no longer used, drop it.")));
}

void
consumer_delete(StoreScan *scan)
{
	scan_delete(scan);
}

/* The row stays locked until the transaction ends. */
void
consumer_release(StoreScan *scan)
{
	scan_end(scan);
}

/* Give up the consumers whose place is this revision or later. */
void
consumers_lose_from(int64 revision)
{
	ListCell *cell;

	foreach(cell, consumers_read_all(NULL))
	{
		StoreScan scan;
		Consumer *consumer =
			consumer_claim(&scan, ((Consumer *) lfirst(cell))->name, true);

		if (consumer && !consumer->lost && consumer->place.after >= revision)
			consumer_lose(&scan, consumer,
						  "A dump was restored into a database that was already in use.");
		consumer_release(&scan);
	}
}

/* Wait for a turn at the consumer, which lasts until the transaction ends. */
void
consumer_lock(const Consumer *consumer)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, store_table_oid(CONSUMERS),
					   (uint32) consumer->id, (uint16) (consumer->id >> 32));
	(void) LockAcquire(&tag, ExclusiveLock, false, false);
}

static bool
lock_holds(LOCKMODE mode, bool wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, store_table_oid(CONSUMERS),
					   0);
	return LockAcquire(&tag, mode, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

/*
 * The worker cannot see a hold on history that is not yet committed.  So call
 * this first, and then check that the history is still there.
 */
void
consumers_pause_reclaiming(void)
{
	(void) lock_holds(ShareLock, true);
}

/* If this returns true, no new hold comes about until the transaction ends. */
bool
consumers_admit_reclaiming(void)
{
	return store_catalog() == CATALOG_1_0 || lock_holds(ExclusiveLock, false);
}
