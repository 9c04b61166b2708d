/*
 * key_cache.c
 *	  A cache of what the next reader or writer of a key needs to know of it.
 *
 * A put would otherwise descend one index for the key's row and another for its
 * newest version, and a get the latter.  Most of that time goes to misses of the
 * CPU's cache.
 *
 * The places of rows are hints, which their users check.  The version is never older
 * than a commit that can be seen, and so is exact for whoever has locked the key.  For
 * every writer replaces or outdates the key's entry before it commits:
 *
 * - A small transaction enters its versions once it has written them.  They count
 *	 once the head has passed them, and an abort takes them out before that.
 * - A large transaction, and a new epoch, outdate all entries of their space.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "port/pg_crc32c.h"
#include "storage/shmem.h"

#include "shmem/internal.h"

#define WAYS 8

/* This makes an entry two cache lines.  Longer keys are not cached. */
#define MAX_CACHED_KEY 70

typedef struct Entry
{
	CachedVersion version;
	uint32 space_id;
	ItemPointerData place;		   /* in plain_keys */
	ItemPointerData version_place; /* in history */
	uint16 key_size;
	char key[MAX_CACHED_KEY];
} Entry;

/* The entries that one hash value leads to.  The oldest makes room for a new one. */
typedef struct Bucket
{
	slock_t mutex;
	uint8 oldest;
	uint16 tags[WAYS]; /* more of the hash, so that most entries need no look */
} Bucket;

static Size
bucket_count(void)
{
	return (Size) key_cache_size_kb * 1024 / (WAYS * sizeof(Entry));
}

static Size
entries_size(void)
{
	return bucket_count() * WAYS * sizeof(Entry);
}

/* The shared memory that the cache takes. */
Size
key_cache_bytes(void)
{
	return add_size(entries_size(), mul_size(bucket_count(), sizeof(Bucket)));
}

static Bucket *
nth_bucket(Size n)
{
	return (Bucket *) (shared->key_cache + entries_size()) + n;
}

void
key_cache_initialize(void)
{
	for (Size i = 0; i < bucket_count(); i++)
		SpinLockInit(&nth_bucket(i)->mutex);
}

static bool
is_cacheable(const text *key)
{
	return text_size(key) <= MAX_CACHED_KEY && bucket_count() > 0;
}

/* The key's entry, with *locked to release afterwards; or NULL, and nothing is held. */
static Entry *
lock_entry(const Space *space, const text *key, bool create, Bucket **locked)
{
	int size = text_size(key);
	uint64 hash;
	uint16 tag;
	Bucket *bucket;
	Entry *ways;
	Entry *entry;

	if (!is_cacheable(key))
		return NULL;
	hash = hash_bytes_extended((const unsigned char *) VARDATA_ANY(key), size, space->id);
	tag = (uint16) (hash >> 48);
	ways = (Entry *) shared->key_cache + (uint32) hash % bucket_count() * WAYS;
	*locked = bucket = nth_bucket((uint32) hash % bucket_count());

	SpinLockAcquire(&bucket->mutex);
	for (entry = ways; entry < ways + WAYS; entry++)
	{
		if (bucket->tags[entry - ways] == tag && entry->space_id == (uint32) space->id &&
			entry->key_size == size && memcmp(entry->key, VARDATA_ANY(key), size) == 0)
			return entry;
	}
	if (!create)
	{
		SpinLockRelease(&bucket->mutex);
		return NULL;
	}

	entry = &ways[bucket->oldest];
	bucket->tags[bucket->oldest] = tag;
	bucket->oldest = (bucket->oldest + 1) % WAYS;
	*entry = (Entry){.space_id = (uint32) space->id, .key_size = (uint16) size};
	memcpy(entry->key, VARDATA_ANY(key), size);
	return entry;
}

/* Where the key's row in plain_keys was last seen.  Any row may be there now, or none. */
bool
key_cache_place(const Space *space, const text *key, ItemPointer place)
{
	Bucket *bucket;
	Entry *entry = lock_entry(space, key, false, &bucket);

	if (entry == NULL)
		return false;
	*place = entry->place;
	SpinLockRelease(&bucket->mutex);
	return ItemPointerIsValid(place);
}

/* Remember where the key's row is.  This may evict another key. */
void
key_cache_set_place(const Space *space, const text *key, ItemPointer place)
{
	Bucket *bucket;
	Entry *entry = lock_entry(space, key, true, &bucket);

	if (entry == NULL)
		return;
	entry->place = *place;
	SpinLockRelease(&bucket->mutex);
}

/* The newest version of a key, if it is known, and where its row in history was put. */
bool
key_cache_version(Space *space, const text *key, CachedVersion *version,
				  ItemPointer place)
{
	/* Read first: an entry that this head covers is no longer one of an abort. */
	int64 head = atomic_revision(&space->head);
	Bucket *bucket;
	Entry *entry = lock_entry(space, key, false, &bucket);

	if (entry == NULL)
		return false;
	*version = entry->version;
	*place = entry->version_place;
	SpinLockRelease(&bucket->mutex);
	return version->revision > atomic_revision(&space->outdated) &&
		   version->revision <= head;
}

static uint32
checksum(const text *value)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, VARDATA_ANY(value), text_size(value));
	return crc;
}

/* False only if the version's value surely differs from this one. */
bool
key_cache_may_equal(const CachedVersion *version, const text *value)
{
	return version->value_size == text_size(value) &&
		   version->checksum == checksum(value);
}

/* Enter the versions of a revision in flight, whose keys the caller has locked. */
void
key_cache_enter(const Space *space, int64 revision, const EventSet *set,
				const ItemPointerData *places)
{
	for (const Event *event = set->events; event < set->events + set->count; event++)
	{
		CachedVersion version = {
			.revision = revision,
			.create_revision =
				event->create_revision + (event->create_revision > 0 ? 0 : revision),
			.version = event->version,
			.lease = event->lease,
			.value_size = text_size(event->value),
			.checksum =
				event->value && is_cacheable(event->key) ? checksum(event->value) : 0,
		};
		Bucket *bucket;
		Entry *entry = lock_entry(space, event->key, true, &bucket);

		if (entry == NULL)
			continue;
		entry->version = version;
		entry->version_place = places[event - set->events];
		SpinLockRelease(&bucket->mutex);
	}
}

/* The next writer of a key may have come already, and then has the entry. */
void
key_cache_withdraw(const Space *space, int64 revision, const EventSet *set)
{
	for (const Event *event = set->events; event < set->events + set->count; event++)
	{
		Bucket *bucket;
		Entry *entry = lock_entry(space, event->key, false, &bucket);

		if (entry == NULL)
			continue;
		if (entry->version.revision == revision)
			entry->version.revision = 0;
		SpinLockRelease(&bucket->mutex);
	}
}
