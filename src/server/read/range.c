/*
 * range.c
 *	  Reads one key, or one page of keys.
 */
#include "postgres.h"

#include "utils/datum.h"

#include "read/internal.h"

/* A KeyVisitor that fills a KeyPage.  The first row always fits. */
bool
page_add(KeyReader *reader, Version *version, void *arg)
{
	KeyPage *page = arg;

	page->bytes +=
		text_size(version->event.key) + (page->keys_only ? 0 : version->value_size);
	page->more =
		page->rows == page->max_rows || (page->rows > 0 && page->bytes > page->max_bytes);
	if (page->more)
		return false;

	version->event.value = page->keys_only ? NULL : reader_value(reader, version);
	page->deliver(version, page->arg);
	return ++page->rows < page->max_rows || page->looks_ahead;
}

/* Begin a read of some keys.  Returns the revision to read at. */
static int64
begin_checked(ReadPoint *point, const KeySet *keys, int64 at_revision, int64 wanted,
			  ReadRights *rights)
{
	int64 revision;

	read_begin(point, wanted, NEVER);
	revision = Min(at_revision, point->head);
	*rights = read_rights(keys, revision);
	if (at_revision != LATEST)
		read_check_usable(point, at_revision, at_revision);
	return revision;
}

/* Deliver one page, and fill in the rest of the request. */
void
range_read(RangeRead *request)
{
	const KeySet *keys = &request->keys;
	KeyPage *page = &request->page;
	bool with_own = false;
	KeyReader reader;
	ReadPoint point;
	int64 revision;

	for (int i = 0; i < keys->count && request->at_revision == LATEST; i++)
		with_own |= own_refresh(&keys->ranges[i]);

	revision = begin_checked(&point, keys, request->at_revision, request->at_revision,
							 &reader.rights);
	reader_open(&reader, &point, with_own);
	for (int i = 0; i < keys->count; i++)
	{
		if (!reader_visit(&reader, &keys->ranges[i], revision, page_add, page))
			break;
	}

	request->head = point.head;
	request->count = page->more ? 0 : page->rows;
	if (page->more && request->with_count)
		request->count = reader_count(&reader, keys, revision);
	reader_close(&reader);
	read_end(&point);
}

/* Does this transaction have an event for the key?  Call own_refresh() first. */
static bool
read_own(text *key, Snapshot snapshot, Version *version)
{
	Resolver resolver;
	bool changed;

	if (!own_has(key))
		return false;

	resolver_open(&resolver, snapshot);
	changed = own_version(&resolver, key, version);
	resolver_close(&resolver);
	return changed;
}

/* The version is all zero if the key has none. */
static void
read_stored(text *key, Snapshot snapshot, int64 revision, Version *version)
{
	HistoryCursor history;

	history_open(&history, snapshot, revision);
	if (!history_find_recent(&history, key, version))
		*version = (Version){0};
	else if (version_is_live(version))
		version->event.value = (text *) DatumGetPointer(
			datumCopy(PointerGetDatum(history_stored_value(&history)), false, -1));
	history_close(&history);
}

/* The newest committed version, for a writer that has locked the key. */
bool
key_read_stored(text *key, Version *version)
{
	read_stored(key, NULL, LATEST, version);
	return version_is_live(version);
}

/* The newest version, for a writer: no rights are checked, and no head is awaited. */
bool
key_peek(text *key, Version *version)
{
	KeyRange range = range_of_key(key);

	if (!own_refresh(&range) || !read_own(key, NULL, version))
		read_stored(key, NULL, LATEST, version);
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
	int64 revision = begin_checked(&point, &(KeySet){&range, 1}, at_revision,
								   at_revision == LATEST ? 0 : at_revision, &rights);
	bool newest = at_revision == LATEST && (!point.standby || lock);

	if (!with_own || !read_own(key, point.snapshot, version))
		read_stored(key, point.snapshot, newest ? LATEST : revision, version);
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
