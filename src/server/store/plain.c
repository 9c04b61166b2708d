/*
 * plain.c
 *	  The rows that stand for put keys and locks.
 *
 * They hold no value, which lives in history alone.  They exist to be locked:
 * that gives plain keys the waiting, savepoints and deadlock detection that
 * rows of tracked tables have.
 */
#include "postgres.h"

#include "store/relations.h"

/* Prepare to probe a key.  The caller may set another key between probes. */
void
plain_open(PlainKey *plain, text *key, LOCKMODE mode)
{
	plain->key = key;
	plain->lease = plain->token = 0;
	scan_begin_dirty(&plain->scan, PLAIN_KEYS_BY_KEY, mode);
}

void
plain_close(PlainKey *plain)
{
	scan_end(&plain->scan);
}

static void
read_fields(PlainKey *plain, bool found)
{
	plain->lease = found ? scan_int(&plain->scan, PLAIN_LEASE) : 0;
	plain->token = found ? scan_int(&plain->scan, PLAIN_TOKEN) : 0;
}

static void
seek_key(StoreScan *scan, text *key)
{
	scan_reset(scan);
	scan_where(scan, 0, BTEqualStrategyNumber, PointerGetDatum(key));
}

/* A key has at most one row that is not in doubt, so any way of finding it will do. */
static bool
is_where_last_seen(PlainKey *plain, Space *space)
{
	StoreScan *scan = &plain->scan;
	ItemPointerData place;

	return key_cache_place(space, plain->key, &place) && scan_probe_at(scan, &place) &&
		   scan_text_size(scan, PLAIN_KEY) == text_size(plain->key) &&
		   key_compare(scan_text(scan, PLAIN_KEY), plain->key) == 0;
}

/* Find the key's row without locking it, and read its lease and token. */
Probe
plain_probe(PlainKey *plain, bool wait)
{
	Space *space = space_attach(store_require());
	Probe probe = ROW_FOUND;

	if (!is_where_last_seen(plain, space))
	{
		seek_key(&plain->scan, plain->key);
		probe = scan_probe(&plain->scan, wait);
		if (probe == ROW_FOUND)
			key_cache_set_place(space, plain->key, &plain->scan.slot->tts_tid);
	}
	read_fields(plain, probe == ROW_FOUND);
	plain->row = plain->scan.slot->tts_tid;
	return probe;
}

/* Find and lock the key's row.  One that fails the test counts as absent. */
Probe
plain_claim(PlainKey *plain, bool wait, PlainTest test, void *arg)
{
	for (;;)
	{
		Probe probe = plain_probe(plain, wait);

		if (probe != ROW_FOUND)
			return probe;
		if (!test(plain, arg))
			return ROW_ABSENT;
		if ((probe = plain_lock(plain, wait)) != ROW_ABSENT)
			return probe;
	}
}

/* Lock the row that was just found.  ROW_ABSENT says to probe again. */
Probe
plain_lock(PlainKey *plain, bool wait)
{
	return scan_lock(&plain->scan, wait);
}

static Row
form_row(PlainKey *plain, int64 lease, int64 token)
{
	Row row = {0};

	row_set_int(&row, PLAIN_LEASE, lease);
	row_set_int(&row, PLAIN_TOKEN, token);
	row_set_pointer(&row, PLAIN_KEY, plain->key);
	return row;
}

/* Insert the key's row, unless even an open transaction has one.  Never waits. */
bool
plain_try_insert(PlainKey *plain, int64 lease)
{
	Row row = form_row(plain, lease, 0);

	if (!row_try_insert(PLAIN_KEYS, &row, &plain->row))
		return false;
	plain->lease = lease;
	key_cache_set_place(space_attach(store_require()), plain->key, &plain->row);
	return true;
}

/* Stand on a row of the key that this transaction has inserted or locked. */
void
plain_return_to(PlainKey *plain, ItemPointerData row)
{
	if (!scan_probe_at(&plain->scan, &row))
		elog(ERROR, "could not find the row of key \"%s\"", key_shown(plain->key));
}

/* These two change the row that the scan stands on, which must be locked. */
void
plain_update(PlainKey *plain, int64 lease, int64 token)
{
	Row row = form_row(plain, lease, token);

	scan_update(&plain->scan, &row);
}

void
plain_delete(PlainKey *plain)
{
	scan_delete(&plain->scan);
}

/* Fill in the lease and token as a snapshot sees them.  Nothing is left open. */
bool
plain_read(Snapshot snapshot, text *key, PlainKey *plain)
{
	bool found;

	scan_begin(&plain->scan, PLAIN_KEYS_BY_KEY, AccessShareLock, snapshot);
	seek_key(&plain->scan, key);
	found = scan_next(&plain->scan);
	read_fields(plain, found);
	scan_end(&plain->scan);
	return found;
}

static List *
collect_keys(StoreScan *scan, int limit)
{
	List *keys = NIL;

	while (list_length(keys) < limit && scan_next(scan))
		keys = lappend(keys, text_copy(scan_text(scan, PLAIN_KEY)));
	scan_end(scan);
	return keys;
}

/* Copies of the first keys in a range, in order. */
List *
plain_keys_in(Snapshot snapshot, const KeyRange *range, int limit)
{
	StoreScan scan;

	scan_begin(&scan, PLAIN_KEYS_BY_KEY, AccessShareLock, snapshot);
	scan_where_in(&scan, 0, range);
	return collect_keys(&scan, limit);
}

/* Copies of up to "limit" of a lease's keys, as they are now. */
List *
plain_keys_of_lease(int64 lease, int limit)
{
	StoreScan scan;

	scan_begin(&scan, PLAIN_KEYS_BY_LEASE, AccessShareLock, NULL);
	scan_where_int(&scan, 0, BTEqualStrategyNumber, lease);
	return collect_keys(&scan, limit);
}

/* A LockClaim for each lock that is held.  Every lock has a lease. */
List *
plain_lock_holders(void)
{
	List *claims = NIL;
	StoreScan scan;

	scan_begin(&scan, PLAIN_KEYS_BY_LEASE, AccessShareLock, NULL);
	while (scan_next(&scan))
	{
		LockClaim *claim;

		if (scan_is_null(&scan, PLAIN_TOKEN))
			continue;
		claim = palloc(sizeof(LockClaim));
		*claim = (LockClaim){.name = text_copy(scan_text(&scan, PLAIN_KEY)),
							 .lease = scan_int(&scan, PLAIN_LEASE),
							 .token = scan_int(&scan, PLAIN_TOKEN)};
		claims = lappend(claims, claim);
	}
	scan_end(&scan);
	return claims;
}

/* A key in the range, or NULL, once those that are being written are decided. */
text *
plain_first_key_waiting(const KeyRange *range)
{
	text *key = NULL;
	StoreScan scan;

	scan_begin_dirty(&scan, PLAIN_KEYS_BY_KEY, AccessShareLock);
	scan_where_in(&scan, 0, range);
	if (scan_probe(&scan, true) == ROW_FOUND)
		key = text_copy(scan_text(&scan, PLAIN_KEY));
	scan_end(&scan);
	return key;
}
