/*
 * channels.c
 *	  The NOTIFY channels that are subscribed to prefixes.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "store/relations.h"

static int
compare_prefixes(const ListCell *a, const ListCell *b)
{
	return key_compare(((Prefixed *) lfirst(a))->prefix,
					   ((Prefixed *) lfirst(b))->prefix);
}

static List *
read_prefixes(StoreScan *scan)
{
	return lcons(text_copy(scan_text(scan, CHANNEL_PREFIX)),
				 scan_texts(scan, CHANNEL_MORE_PREFIXES));
}

static List *
load(void)
{
	List *channels = NIL;
	StoreScan scan;

	scan_begin(&scan, CHANNELS_BY_NAME, AccessShareLock, NULL);
	while (scan_next(&scan))
	{
		char *name = text_to_cstring(scan_text(&scan, CHANNEL_NAME));
		List *prefixes = read_prefixes(&scan);
		ListCell *cell;

		foreach(cell, prefixes)
		{
			Channel *channel = palloc(sizeof(Channel));

			*channel = (Channel){.at.prefix = lfirst(cell), .name = name};
			channels = lappend(channels, channel);
		}
	}
	scan_end(&scan);
	list_sort(channels, compare_prefixes);
	prefixes_link(channels);
	return channels;
}

/* In order of prefix. */
List *
channels_cached(void)
{
	static TableCache cache;

	return store_cached(&cache, CHANNELS, load);
}

/* The prefixes in a role's channels, also in those that are not yet committed. */
int
channels_count_prefixes(Oid owner)
{
	int count = 0;
	StoreScan scan;

	scan_begin_dirty(&scan, CHANNELS_BY_NAME, AccessShareLock);
	while (scan_next(&scan))
	{
		if (scan_oid(&scan, CHANNEL_OWNER) == owner)
		{
			List *prefixes = read_prefixes(&scan);

			count += list_length(prefixes);
			list_free_deep(prefixes);
		}
	}
	scan_end(&scan);
	return count;
}

/* Delete a channel, and return who owned it: nobody, if there was none. */
Oid
channel_delete(text *name)
{
	Oid owner = InvalidOid;
	StoreScan scan;

	scan_begin_dirty(&scan, CHANNELS_BY_NAME, RowExclusiveLock);
	scan_where(&scan, 0, BTEqualStrategyNumber, PointerGetDatum(name));
	if (scan_claim(&scan, true) == ROW_FOUND)
	{
		owner = scan_oid(&scan, CHANNEL_OWNER);
		scan_delete(&scan);
		store_announce_change(CHANNELS);
	}
	scan_end(&scan);
	return owner;
}

bool
channel_try_insert(text *name, List *prefixes, Oid owner)
{
	Row row = {0};
	bool inserted;

	row_set_pointer(&row, CHANNEL_NAME, name);
	row_set_pointer(&row, CHANNEL_PREFIX, linitial(prefixes));
	if (list_length(prefixes) > 1)
		row_set(&row, CHANNEL_MORE_PREFIXES, texts_array(list_copy_tail(prefixes, 1)));
	row_set(&row, CHANNEL_OWNER, ObjectIdGetDatum(owner));
	inserted = row_try_insert(CHANNELS, &row, NULL);
	store_announce_change(CHANNELS);
	return inserted;
}
