/*
 * range.c
 *	  Keys as of one revision, with the transaction's own changes laid over them.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "read/read.h"

/* One pass over stored keys and own changes together. */
typedef struct RangeScan
{
	const RangeRequest *request;
	ReadRights rights;
	int64 revision;
	HistoryCursor history;
	Resolver resolver;
	text *own_key; /* the next that may have changed */
	int64 rows;
	int64 bytes;
} RangeScan;

static Version
own_version(const Change *change)
{
	return (Version){.event = change->event,
					 .value_size = text_size(change->event.value)};
}

/* Returns false if the page is full without it.  The first row always fits. */
static bool
deliver(RangeScan *scan, Version *version)
{
	const RangeRequest *request = scan->request;

	scan->bytes +=
		text_size(version->event.key) + (request->keys_only ? 0 : version->value_size);
	if (scan->rows > 0 && scan->bytes > request->max_bytes)
		return false;

	if (version->revision != 0)
		rights_check_version(&scan->rights, version->event.key, scan->revision);
	if (request->keys_only)
		version->event.value = NULL;
	else if (version->revision != 0)
		version->event.value = history_stored_value(&scan->history);
	request->deliver(version, request->arg);
	return ++scan->rows < request->max_rows;
}

static void
seek_own(RangeScan *scan, text *from)
{
	scan->own_key = own_next_key(from);
	if (scan->own_key && range_ends_by(&scan->request->range, scan->own_key))
		scan->own_key = NULL;
}

static void
merge(RangeScan *scan)
{
	MemoryContext per_row = AllocSetContextCreate(CurrentMemoryContext, "etcdwatch row",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(per_row);
	Version stored;
	bool has_stored = history_next(&scan->history, &stored);
	bool room = true;

	while (room && (has_stored || scan->own_key))
	{
		int order = !scan->own_key ? -1
					: !has_stored  ? 1
								   : key_compare(stored.event.key, scan->own_key);
		Change change = {.is_event = false};

		if (order >= 0)
		{
			own_resolve(&scan->resolver, scan->own_key, &change);
			seek_own(scan, key_successor(scan->own_key));
		}
		if (change.is_event && change.event.value)
		{
			Version own = own_version(&change);

			room = deliver(scan, &own);
		}
		else if (!change.is_event && order <= 0)
			room = deliver(scan, &stored);

		MemoryContextReset(per_row);
		if (room && order <= 0)
			has_stored = history_next(&scan->history, &stored);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(per_row);
}

/* Begin a read of a range.  Returns the revision to read at. */
static int64
begin_checked(ReadPoint *point, const KeyRange *range, int64 at_revision, int64 wanted,
			  ReadRights *rights)
{
	int64 revision;

	read_begin(point, wanted, NEVER);
	revision = Min(at_revision, point->head);
	*rights = rights_to_read(range, revision);
	if (at_revision != LATEST)
		read_check_usable(point, at_revision, at_revision);
	return revision;
}

void
range_read(const RangeRequest *request)
{
	bool with_own = request->at_revision == LATEST && own_refresh(&request->range);
	RangeScan scan = {.request = request};
	ReadPoint point;

	scan.revision = begin_checked(&point, &request->range, request->at_revision,
								  request->at_revision, &scan.rights);
	history_open(&scan.history, point.snapshot, scan.revision);
	history_seek(&scan.history, &request->range);
	if (with_own)
	{
		resolver_open(&scan.resolver, point.snapshot);
		seek_own(&scan, request->range.low);
	}

	merge(&scan);

	if (with_own)
		resolver_close(&scan.resolver);
	history_close(&scan.history);
	read_end(&point);
}

/* Does this transaction have an event for the key?  Call own_refresh() first. */
static bool
read_own(text *key, Snapshot snapshot, Version *version)
{
	Resolver resolver;
	Change change;

	if (!own_has(key))
		return false;
	resolver_open(&resolver, snapshot);
	own_resolve(&resolver, key, &change);
	resolver_close(&resolver);
	*version = own_version(&change);
	return change.is_event;
}

/* The version is all zero if the key has none. */
static void
read_stored(text *key, Snapshot snapshot, int64 revision, Version *version)
{
	HistoryCursor history;

	history_open(&history, snapshot, revision);
	if (!history_find(&history, key, version))
		*version = (Version){0};
	else if (version_is_live(version))
		version->event.value = (text *) DatumGetPointer(
			datumCopy(PointerGetDatum(history_stored_value(&history)), false, -1));
	history_close(&history);
}

/* The newest version, for a writer: no rights are checked, and no head is awaited. */
bool
key_peek(text *key, Version *version)
{
	KeyRange range = range_of_key(key);

	if (!own_refresh(&range) || !read_own(key, NULL, version))
		read_stored(key, NULL, NEVER, version);
	return version_is_live(version);
}

/*
 * Read one key, and if "lock" is given, its row at the same instant.
 *
 * The snapshot has every acknowledged commit, so there is no need to wait for
 * the head, unless the newest version lies above it.
 */
bool
key_read(text *key, int64 at_revision, Version *version, PlainKey *lock)
{
	KeyRange range = range_of_key(key);
	bool with_own = at_revision == LATEST && own_refresh(&range);
	ReadRights rights;
	ReadPoint point;
	int64 revision = begin_checked(&point, &range, at_revision,
								   at_revision == LATEST ? 0 : at_revision, &rights);
	bool newest = at_revision == LATEST && (!point.standby || lock);

	if (!with_own || !read_own(key, point.snapshot, version))
		read_stored(key, point.snapshot, newest ? NEVER : revision, version);
	if (lock)
		(void) plain_read(point.snapshot, key, lock);

	while (version->revision > point.head)
	{
		read_end(&point);
		if (point.standby)
			(void) replay_await(NEVER);
		else
			(void) head_await(point.space, version->revision, NEVER);
		read_begin(&point, 0, NEVER);
		revision = version->revision;
		rights = rights_to_read(&range, revision);
	}
	if (version->revision != 0 && version_is_live(version))
		rights_check_version(&rights, key, revision);
	read_end(&point);
	return version_is_live(version);
}
