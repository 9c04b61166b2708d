/*
 * notes.c
 *	  The transaction's record of the keys that it has touched.
 *
 * Notes are only appended, and a subtransaction that aborts cuts its own off.
 * So each note that is left stands for a change whose locks are still held.
 * The oldest move to a temporary file once they outgrow work_mem.
 *
 * That is no BufFile, which is in no defined state after a write has failed.
 * Here a failed write changes nothing that counts, so a transaction that rolls
 * back to a savepoint keeps its earlier notes, and can commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "change/internal.h"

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
	File file; /* zero if there is none */
	int64 in_file;
	int64 written; /* the file is no longer than this */
	StringInfoData tail;
	Savepoint *savepoints;
	bool closed;

	/* The stretch of the file that was read last. */
	char *window;
	int64 window_start;
	int window_size;
} notes;

/* The position after the last note; zero if there is none. */
int64
notes_end(void)
{
	return notes.in_file + notes.tail.len;
}

static void
create_file(void)
{
	ResourceOwner owner = CurrentResourceOwner;

	notes.window = MemoryContextAlloc(TopTransactionContext, BLCKSZ);
	PrepareTempTablespaces();
	CurrentResourceOwner = TopTransactionResourceOwner;
	notes.file = OpenTemporaryFile(false);
	CurrentResourceOwner = owner;
}

static void
spill(void)
{
	if (notes.file == 0)
		create_file();
	notes.written = Max(notes.written, notes_end());
	for (int done = 0, size; done < notes.tail.len; done += size)
	{
		size = (int) FileWrite(notes.file, notes.tail.data + done, notes.tail.len - done,
							   notes.in_file + done, WAIT_EVENT_BUFFILE_WRITE);
		if (size <= 0)
			ereport(ERROR, (errcode_for_file_access(),
							errmsg("could not write to file \"%s\": %m",
								   FilePathName(notes.file))));
	}
	notes.in_file = notes_end();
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

/* Add a note, with a value if it is a put.  The caller has the key locked. */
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

static void
read_file(int64 position, char *into, int size)
{
	int got = (int) FileRead(notes.file, into, size, position, WAIT_EVENT_BUFFILE_READ);

	if (got < 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not read file \"%s\": %m", FilePathName(notes.file))));
	if (got != size)
		ereport(ERROR, (errcode(ERRCODE_IO_ERROR),
						errmsg("could not read file \"%s\": read only %d of %d bytes",
							   FilePathName(notes.file), got, size)));
}

static const char *
read_through_window(int64 position, int size)
{
	if (position < notes.window_start ||
		position + size > notes.window_start + notes.window_size)
	{
		int available = (int) Min(BLCKSZ, notes.in_file - position);

		notes.window_size = 0;
		read_file(position, notes.window, available);
		notes.window_start = position;
		notes.window_size = available;
	}
	return notes.window + (position - notes.window_start);
}

/* A note lies wholly in the file or wholly in the tail. */
static void
read_bytes(int64 position, void *into, int size)
{
	if (position >= notes.in_file)
		memcpy(into, notes.tail.data + (position - notes.in_file), size);
	else if (size > BLCKSZ)
		read_file(position, into, size);
	else
		memcpy(into, read_through_window(position, size), size);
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

/* A copy of the value of a put. */
text *
notes_value(const Note *note)
{
	return read_text(note->position, note->value_size);
}

/* Cut off the notes of a subtransaction that has aborted, and of those within it. */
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

	/* The commit may need the room.  If this fails, it is merely not given back. */
	if (notes.written > notes.in_file)
	{
		(void) FileTruncate(notes.file, notes.in_file, WAIT_EVENT_BUFFILE_TRUNCATE);
		notes.written = notes.in_file;
		notes.window_size = 0;
	}
}

/* At pre-commit, when the notes have been used.  An abort closes the file by itself. */
void
notes_close(void)
{
	if (notes.file != 0)
		FileClose(notes.file);
	notes_reset();
	notes.closed = true;
}

/*
 * Another library's pre-commit callback can run after ours.  What it changed
 * would get no event, and a read could wait for its own revision in flight.
 */
void
notes_require_open(void)
{
	if (unlikely(notes.closed))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot use etcdwatch keys this late in a commit"),
				 errdetail("The changes of this transaction have already been recorded."),
				 errhint("In shared_preload_libraries, list etcdwatch before libraries "
						 "that run queries at commit.")));
}

void
notes_reset(void)
{
	memset(&notes, 0, sizeof(notes));
}
