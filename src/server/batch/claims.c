/*
 * claims.c
 *	  Locks every plain key that a batch may compare or write, and afterwards
 *	  makes the keys' rows match what the requests did.
 *
 * An absent key is locked by inserting its row.  So each claim has a row, and
 * in between the requests run in memory, where a failure undoes nothing.
 */
#include "postgres.h"

#include "lib/qunique.h"
#include "miscadmin.h"

#include "batch/internal.h"

static void
add_claim(Claims *claims, const text *key, int64 lease)
{
	if (claims->count == claims->capacity)
	{
		claims->capacity *= 2;
		claims->items = repalloc_huge(claims->items, claims->capacity * sizeof(Claim));
	}

	/* The end of the transaction looks at the key, and may outlast the request. */
	claims->items[claims->count++] = (Claim){.key = text_copy(key), .row_lease = lease};
}

static bool
can_claim(const KeyRange *range)
{
	return range_is_one_key(range) && text_size(range->low) <= MAX_KEY_BYTES &&
		   prefixes_covering(tracked_cached(), range->low) == NULL;
}

/* Add the keys that exist in some ranges, until there are more claims than "most". */
static void
list_existing(Claims *claims, const KeySet *ranges, int most)
{
	for (int i = 0; i < ranges->count && claims->count <= most; i++)
	{
		List *keys = plain_keys_in(NULL, &ranges->ranges[i], most - claims->count + 1);
		ListCell *cell;

		foreach(cell, keys)
			add_claim(claims, lfirst(cell), 0);
		list_free_deep(keys);
	}
}

static void
list_keys(Claims *claims, Request *request, int most)
{
	KeyRange *ranges = NULL;
	int count = 0;
	ListCell *cell;
	KeySet deleted;

	foreach(cell, request->compares)
	{
		const KeyRange *range = &((Compare *) lfirst(cell))->range;

		/* Whoever may only read a key must not be able to make its writers wait. */
		if (can_claim(range) && rights_may_write(range))
			add_claim(claims, range->low, 0);
		else
			request->reads_history = true;
	}

	foreach(cell, request->writes)
	{
		const Operation *write = lfirst(cell);

		if (can_claim(&write->range))
			add_claim(claims, write->range.low,
					  write->kind == PACKED_PUT ? write->put.lease : 0);
		else
		{
			if (ranges == NULL)
				ranges = palloc(list_length(request->writes) * sizeof(KeyRange));
			ranges[count++] = write->range;
		}
	}
	if (count == 0)
		return;

	/* Deletes may overlap, and would list the same keys again and again. */
	request->reads_history = true;
	deleted = keyset_of(ranges, count);
	list_existing(claims, &deleted, most);
}

/* Among several, a request whose keys are too many is busy, and locks none of them. */
static void
list_all_keys(Claims *claims, Batch *batch)
{
	int most = batch->count == 1 ? PG_INT32_MAX - 1 : MAX_SHARED_EVENTS;

	for_each_request(request, batch)
	{
		int before = claims->count;

		CHECK_FOR_INTERRUPTS();
		if (request->status == 0 && request->writes != NIL)
			list_keys(claims, request, most);
		if (claims->count <= most)
			continue;
		request->status = PACKED_BUSY;
		while (claims->count > before)
			pfree(claims->items[--claims->count].key);
	}
}

static int
compare_claims(const void *a, const void *b, void *unused)
{
	return key_compare(((const Claim *) a)->key, ((const Claim *) b)->key);
}

static void
lock_key(Claim *claim, PlainKey *plain, bool wait)
{
	plain->key = claim->key;
	claim->busy = key_claim(plain, claim->row_lease, wait) == ROW_BUSY;
	claim->is_lock = plain->token != 0;
	claim->row_lease = plain->lease;
	claim->row = plain->row;
}

/*
 * Lock the keys in order, so that two batches that wait cannot deadlock, and then
 * look up their versions.  A key that cannot be had is marked as busy.
 */
void
claims_take(Claims *claims, Batch *batch, bool wait)
{
	Resolver resolver;
	PlainKey plain;

	*claims = (Claims){.items = palloc(batch->count * sizeof(Claim)),
					   .capacity = batch->count,
					   .taken_after = atomic_revision(&space_current()->head)};
	list_all_keys(claims, batch);
	qsort_interruptible(claims->items, claims->count, sizeof(Claim), compare_claims,
						NULL);
	claims->count = (int) qunique_arg(claims->items, claims->count, sizeof(Claim),
									  compare_claims, NULL);

	plain_open(&plain, NULL, RowExclusiveLock);
	for (int i = 0; i < claims->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		lock_key(&claims->items[i], &plain, wait);
	}
	plain_close(&plain);

	resolver_open(&resolver, NULL);
	for (Claim *claim = claims->items; claim < claims->items + claims->count; claim++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!claim->busy)
			(void) resolver_newest(&resolver, claim->key, &claim->version);
		claims->newest = Max(claims->newest, claim->version.revision);
	}
	resolver_close(&resolver);
}

/* The first claim that is not below a key; or the end of the array. */
Claim *
claims_from(const Claims *claims, const text *key)
{
	int low = 0;
	int high = claims->count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (key_compare(claims->items[middle].key, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return claims->items + low;
}

/* NULL unless the batch has the key locked. */
Claim *
claims_find(const Claims *claims, const text *key)
{
	Claim *claim = claims_from(claims, key);

	if (claim == claims->items + claims->count || key_compare(claim->key, key) != 0)
		return NULL;
	return claim->busy ? NULL : claim;
}

/* The value of a key that exists. */
text *
claim_value(Claim *claim)
{
	Version stored;

	if (claim->version.event.value == NULL && key_read_stored(claim->key, &stored))
		claim->version.event.value = pg_detoast_datum_packed(stored.event.value);
	if (claim->version.event.value == NULL)
		elog(ERROR, "key \"%s\" has no value", key_shown(claim->key));
	return claim->version.event.value;
}

/* Make each claim's row match its version: delete it, or give it the lease. */
void
claims_store(const Claims *claims)
{
	PlainKey plain;

	plain_open(&plain, NULL, RowExclusiveLock);
	for (Claim *claim = claims->items; claim < claims->items + claims->count; claim++)
	{
		bool exists = version_is_live(&claim->version);

		if (claim->busy || (exists && claim->version.event.lease == claim->row_lease))
			continue;

		CHECK_FOR_INTERRUPTS();
		plain.key = claim->key;
		plain_return_to(&plain, claim->row);
		if (exists)
			plain_update(&plain, claim->version.event.lease, 0);
		else
			plain_delete(&plain);
	}
	plain_close(&plain);
}
