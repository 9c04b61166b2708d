/*
 * sorter.c
 *	  Sorts notes by key, in bounded memory.
 *
 * An item is a bytea of the key, two zero bytes and the note.  Within the key a 1
 * follows each zero byte, so items sort as their keys do.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/typcache.h"

#include "change/change.h"

#define TRAILER_SIZE (2 + sizeof(Note))

/* With much less, a large commit would merge in several passes. */
#define MIN_SORT_KB (16 * 1024)

/* The sorter lives in the current memory context, until sorter_end(). */
void
sorter_begin(NoteSorter *sorter)
{
	*sorter = (NoteSorter){.context = CurrentMemoryContext};
}

static void
begin_sort(NoteSorter *sorter)
{
	MemoryContext caller = MemoryContextSwitchTo(sorter->context);

	sorter->sort = tuplesort_begin_datum(
		BYTEAOID, lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr, InvalidOid,
		false, Max(work_mem, MIN_SORT_KB), NULL, TUPLESORT_NONE);
	tuplesort_putdatum(sorter->sort, PointerGetDatum(sorter->single), false);
	MemoryContextSwitchTo(caller);
}

static bytea *
pack_item(MemoryContext context, const text *key, const Note *note)
{
	const char *from = VARDATA_ANY(key);
	const char *end = from + text_size(key);
	bool has_zero = memchr(from, 0, end - from) != NULL;
	bytea *item = MemoryContextAlloc(
		context, VARHDRSZ + (has_zero ? 2 : 1) * (end - from) + TRAILER_SIZE);
	char *to = VARDATA(item);

	for (const char *zero; has_zero && (zero = memchr(from, 0, end - from));
		 from = zero + 1)
	{
		memcpy(to, from, zero + 1 - from);
		to += zero + 1 - from;
		*to++ = 1;
	}
	memcpy(to, from, end - from);
	to += end - from;
	to[0] = to[1] = 0;
	memcpy(to + 2, note, sizeof(Note));
	SET_VARSIZE(item, to + TRAILER_SIZE - (char *) item);
	return item;
}

/* Turn an item into its key, in place. */
static text *
unpack_item(bytea *item, Note *note)
{
	const char *end = (char *) item + VARSIZE(item) - TRAILER_SIZE;
	char *to = memchr(VARDATA(item), 0, VARSIZE(item) - VARHDRSZ);

	memcpy(note, end + 2, sizeof(Note));
	for (const char *from = to; from < end; from += *from == 0 ? 2 : 1)
		*to++ = *from;
	SET_VARSIZE(item, to - (char *) item);
	return item;
}

/* Both are copied. */
void
sorter_add(NoteSorter *sorter, const text *key, const Note *note)
{
	bytea *item = pack_item(sorter->context, key, note);

	/* Most transactions touch one key, and setting up a sort costs more than that. */
	if (sorter->single == NULL)
	{
		sorter->single = item;
		return;
	}
	if (sorter->sort == NULL)
		begin_sort(sorter);
	tuplesort_putdatum(sorter->sort, PointerGetDatum(item), false);
	pfree(item);
}

/* Call this between the last sorter_add() and the first sorter_next(). */
void
sorter_finish(NoteSorter *sorter)
{
	if (sorter->sort)
		tuplesort_performsort(sorter->sort);
}

/* The next key, which the caller may pfree, and its note.  NULL at the end. */
text *
sorter_next(NoteSorter *sorter, Note *note)
{
	bytea *item = sorter->sort ? NULL : sorter->single;
	Datum datum;
	bool isnull;

	CHECK_FOR_INTERRUPTS();
	sorter->single = NULL;
	if (sorter->sort && tuplesort_copy_datum(sorter->sort, &datum, &isnull))
		item = (bytea *) DatumGetPointer(datum);
	return item ? unpack_item(item, note) : NULL;
}

void
sorter_end(NoteSorter *sorter)
{
	if (sorter->sort)
		tuplesort_end(sorter->sort);
}
