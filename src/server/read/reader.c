/*
 * reader.c
 *	  Visits keys as of one revision, with the transaction's own changes laid
 *	  over them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/read.h"

/* How many keys a set had at a revision, which never changes. */
typedef struct KnownCount
{
	uint64 space_id;
	int64 epoch;
	int64 revision;
	KeySet keys;
	int64 count;
} KnownCount;

static KnownCount known;

/* One reader serves any number of ranges.  For "with_own", call own_refresh() first. */
void
reader_open(KeyReader *reader, const ReadPoint *point, bool with_own)
{
	reader->point = point;
	reader->with_own = with_own;
	reader->per_key = AllocSetContextCreate(CurrentMemoryContext, "etcdwatch key",
											ALLOCSET_DEFAULT_SIZES);
	history_open(&reader->history, point->snapshot, point->head);
	if (with_own)
		resolver_open(&reader->resolver, point->snapshot);
}

void
reader_close(KeyReader *reader)
{
	if (reader->with_own)
		resolver_close(&reader->resolver);
	history_close(&reader->history);
	MemoryContextDelete(reader->per_key);
}

/* The value of the version that is being visited. */
text *
reader_value(KeyReader *reader, const Version *version)
{
	return version->revision != 0 ? history_stored_value(&reader->history)
								  : version->event.value;
}

static bool
visit_stored(KeyReader *reader, Version *version, KeyVisitor visit, void *arg)
{
	rights_check_version(&reader->rights, version->event.key,
						 reader->history.at_revision);
	return visit(reader, version, arg);
}

/* The next key of the range, from this one on, that the transaction may have changed. */
static text *
next_own_key(const KeyRange *range, text *from)
{
	text *key = own_next_key(from);

	return key && !range_ends_by(range, key) ? key : NULL;
}

static bool
merge(KeyReader *reader, const KeyRange *range, KeyVisitor visit, void *arg)
{
	text *own_key = reader->with_own ? next_own_key(range, range->low) : NULL;
	Version stored;
	bool has_stored;
	bool going = true;

	history_seek(&reader->history, range);
	has_stored = history_next(&reader->history, &stored);
	while (going && (has_stored || own_key))
	{
		int order = !own_key	  ? -1
					: !has_stored ? 1
								  : key_compare(stored.event.key, own_key);
		Version own;

		if (order >= 0 && own_version(&reader->resolver, own_key, &own))
			going = !version_is_live(&own) || visit(reader, &own, arg);
		else if (order <= 0)
			going = visit_stored(reader, &stored, visit, arg);
		if (order >= 0)
			own_key = next_own_key(range, key_successor(own_key));

		MemoryContextReset(reader->per_key);
		if (going && order <= 0)
			has_stored = history_next(&reader->history, &stored);
	}
	return going;
}

/*
 * Visit the keys of a range in order, at a revision that the caller has checked.
 * Returns false if the visitor stopped.
 */
bool
reader_visit(KeyReader *reader, const KeyRange *range, int64 revision, KeyVisitor visit,
			 void *arg)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->per_key);
	Version version;
	bool going;

	Assert(revision <= reader->point->head);
	reader->history.at_revision = revision;
	if (reader->with_own || !range_is_one_key(range))
		going = merge(reader, range, visit, arg);
	else
		going = !history_find_recent(&reader->history, range->low, &version) ||
				!version_is_live(&version) || visit_stored(reader, &version, visit, arg);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(reader->per_key);
	return going;
}

static bool
count_key(KeyReader *reader, Version *version, void *count)
{
	++*(int64 *) count;
	return true;
}

static int64
count_keys(KeyReader *reader, KeySet keys, int64 revision)
{
	int64 count = 0;

	reader->history.keys_suffice = true;
	for (int i = 0; i < keys.count; i++)
		(void) reader_visit(reader, &keys.ranges[i], revision, count_key, &count);
	reader->history.keys_suffice = false;
	return count;
}

static bool
bounds_are_equal(const text *a, const text *b)
{
	return a && b ? key_compare(a, b) == 0 : a == b;
}

/* Is a set, which is not empty, all that "whole" has from some key on? */
static bool
is_tail_of(const KeySet *keys, const KeySet *whole)
{
	KeySet tail = keyset_narrow(whole, keys->ranges->low, NULL);
	bool same = tail.count == keys->count;

	for (int i = 0; same && i < tail.count; i++)
		same = bounds_are_equal(tail.ranges[i].low, keys->ranges[i].low) &&
			   bounds_are_equal(tail.ranges[i].high, keys->ranges[i].high);
	pfree(tail.ranges);
	return same;
}

static void
remember_count(const ReadPoint *point, const KeySet *keys, int64 revision, int64 count)
{
	static MemoryContext context = NULL;
	MemoryContext caller;
	KeyRange *ranges;

	if (context == NULL)
		context = AllocSetContextCreate(TopMemoryContext, "etcdwatch count",
										ALLOCSET_SMALL_SIZES);
	known.space_id = 0;
	MemoryContextReset(context);

	caller = MemoryContextSwitchTo(context);
	ranges = palloc(keys->count * sizeof(KeyRange));
	for (int i = 0; i < keys->count; i++)
		ranges[i] =
			(KeyRange){text_copy(keys->ranges[i].low), text_copy(keys->ranges[i].high)};
	known = (KnownCount){
		point->space->id, point->epoch, revision, {ranges, keys->count}, count};
	MemoryContextSwitchTo(caller);
}

/*
 * Count the keys of a set that has at least one range, and fetch no value.
 *
 * A client that asks for the count with each page would have us walk the rest of
 * the set each time.  So the last count is kept, and the next is found by
 * taking off the keys that were passed since.
 */
int64
reader_count(KeyReader *reader, const KeySet *keys, int64 revision)
{
	const ReadPoint *point = reader->point;
	int64 count;

	if (reader->with_own || reader->rights.check_each || point->standby)
		return count_keys(reader, *keys, revision);

	if (known.space_id == point->space->id && known.epoch == point->epoch &&
		known.revision == revision && is_tail_of(keys, &known.keys))
		count = known.count -
				count_keys(reader, keyset_narrow(&known.keys, NULL, keys->ranges->low),
						   revision);
	else
		count = count_keys(reader, *keys, revision);
	remember_count(point, keys, revision, count);
	return count;
}
