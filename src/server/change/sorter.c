/*
 * sorter.c
 *	  Sorts notes by key, in bounded memory.
 *
 * An item is a bytea of the key, a zero byte and the note.  No key holds a zero
 * byte, so items sort as their keys do.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/typcache.h"

#include "change/change.h"

#define TRAILER_SIZE (1 + sizeof(Note))

/* With much less, a large commit would merge in several passes. */
#define MIN_SORT_KB (16 * 1024)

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

void
sorter_add(NoteSorter *sorter, const text *key, const Note *note)
{
	int key_size = text_size(key);
	Size size = VARHDRSZ + key_size + TRAILER_SIZE;
	bytea *item = MemoryContextAlloc(sorter->context, size);

	SET_VARSIZE(item, size);
	memcpy(VARDATA(item), VARDATA_ANY(key), key_size);
	VARDATA(item)[key_size] = '\0';
	memcpy(VARDATA(item) + key_size + 1, note, sizeof(Note));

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
	if (item == NULL)
		return NULL;

	memcpy(note, (char *) item + VARSIZE(item) - sizeof(Note), sizeof(Note));
	SET_VARSIZE(item, VARSIZE(item) - TRAILER_SIZE);
	return item;
}

void
sorter_end(NoteSorter *sorter)
{
	if (sorter->sort)
		tuplesort_end(sorter->sort);
}
