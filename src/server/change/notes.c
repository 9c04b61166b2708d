/*
 * notes.c
 *	  The transaction's record of the keys that it has touched.
 *
 * Notes are only appended, and a subtransaction that aborts cuts its own off.
 * So each note that is left stands for a change whose locks are still held.
 * The oldest move to a temporary file once they outgrow work_mem.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "change/change.h"

#define MAX_TAIL_KB (256 * 1024)

/* Where the notes of a subtransaction, and of all that began after it, start. */
typedef struct Savepoint
{
	SubTransactionId subxact;
	int64 position;
	struct Savepoint *older;
} Savepoint;

static struct
{
	BufFile *file;
	int64 file_position; /* -1 if unknown */
	int64 in_file;
	StringInfoData tail;
	Savepoint *savepoints;
} notes;

int64
notes_end(void)
{
	return notes.in_file + notes.tail.len;
}

static void
seek_file(int64 position)
{
	int64 from = notes.file_position;

	/* A relative seek stays within the buffer where it can. */
	notes.file_position = -1;
	if (from != position &&
		BufFileSeek(notes.file, 0, from < 0 ? position : position - from,
					from < 0 ? SEEK_SET : SEEK_CUR) != 0)
		ereport(ERROR, (errcode(ERRCODE_IO_ERROR),
						errmsg("could not seek in etcdwatch temporary file")));
}

static void
spill(void)
{
	if (notes.file == NULL)
	{
		ResourceOwner owner = CurrentResourceOwner;
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		CurrentResourceOwner = TopTransactionResourceOwner;
		notes.file = BufFileCreateTemp(false);
		CurrentResourceOwner = owner;
		MemoryContextSwitchTo(caller);
	}
	seek_file(notes.in_file);
	BufFileWrite(notes.file, notes.tail.data, notes.tail.len);
	notes.file_position = notes.in_file = notes_end();
	resetStringInfo(&notes.tail);
}

static void
prepare_to_append(void)
{
	SubTransactionId subxact = GetCurrentSubTransactionId();

	if (notes.tail.data == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		initStringInfo(&notes.tail);
		MemoryContextSwitchTo(caller);
	}
	if (notes.tail.len / 1024 >= Min(work_mem, MAX_TAIL_KB))
		spill();

	if (subxact > (notes.savepoints ? notes.savepoints->subxact : TopSubTransactionId))
	{
		Savepoint *savepoint =
			MemoryContextAlloc(TopTransactionContext, sizeof(Savepoint));

		*savepoint = (Savepoint){subxact, notes_end(), notes.savepoints};
		notes.savepoints = savepoint;
	}
}

void
notes_append(Note note, const text *key, const text *value)
{
	prepare_to_append();
	note.key_size = text_size(key);
	note.position = notes_end() + (int64) sizeof(Note) + note.key_size;
	if (value)
		note.value_size = text_size(value);

	enlargeStringInfo(&notes.tail,
					  (int) sizeof(Note) + text_size(key) + text_size(value));
	appendBinaryStringInfo(&notes.tail, (char *) &note, sizeof(Note));
	appendBinaryStringInfo(&notes.tail, VARDATA_ANY(key), text_size(key));
	if (value)
		appendBinaryStringInfo(&notes.tail, VARDATA_ANY(value), text_size(value));
}

/* A note lies wholly in the file or wholly in the tail. */
static void
read_bytes(int64 position, void *into, int size)
{
	if (position >= notes.in_file)
		memcpy(into, notes.tail.data + (position - notes.in_file), size);
	else
	{
		seek_file(position);
		BufFileReadExact(notes.file, into, size);
		notes.file_position = position + size;
	}
}

static text *
read_text(int64 position, int size)
{
	text *result = palloc(VARHDRSZ + size);

	SET_VARSIZE(result, VARHDRSZ + size);
	read_bytes(position, VARDATA(result), size);
	return result;
}

/* Read the note at *position, move that on, and return the note's key. */
text *
notes_read(int64 *position, Note *note)
{
	CHECK_FOR_INTERRUPTS();
	read_bytes(*position, note, sizeof(Note));
	*position = note->position + (note->kind == NOTE_PUT ? note->value_size : 0);
	return read_text(note->position - note->key_size, note->key_size);
}

text *
notes_value(const Note *note)
{
	return read_text(note->position, note->value_size);
}

void
notes_roll_back(SubTransactionId subxact)
{
	while (notes.savepoints && notes.savepoints->subxact >= subxact)
	{
		Savepoint *savepoint = notes.savepoints;

		notes.in_file = Min(notes.in_file, savepoint->position);
		notes.tail.len = (int) (savepoint->position - notes.in_file);
		notes.savepoints = savepoint->older;
		pfree(savepoint);
	}
}

/* An abort closes the file by itself; a commit must be told. */
void
notes_close(void)
{
	if (notes.file)
		BufFileClose(notes.file);
	notes_reset();
}

void
notes_reset(void)
{
	memset(&notes, 0, sizeof(notes));
}
