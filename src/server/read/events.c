/*
 * events.c
 *	  One batch of events after a cursor: from the log where it reaches, and
 *	  from history where it does not.
 *
 * A reader is only a cursor.  It starts where it stopped, reads each event
 * once, and holds nothing that a writer needs.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/read.h"

/* A batch ends after looking at this many events, even if none of them matched. */
#define MAX_SCANNED 100000

typedef struct EventBatch
{
	EventReader *reader;
	const ReadPoint *point;
	int64 up_to;
	RevisionScan revisions;
	MemoryContext per_event;
	Jump jump; /* the next one */
	int64 scanned;
	int64 delivered;
	int64 bytes;
	int64 last_revision; /* of the last event delivered */
	text *last_key;		 /* kept only if revisions may be split */
	bool ended;
} EventBatch;

/* No cursor may lie in a jump: the revisions that survived in one go together. */
static bool
may_end_at(EventBatch *batch, int64 revision)
{
	if (revision >= batch->point->epoch)
		return true;
	if (revision >= batch->jump.top)
		batch->jump = jump_after(batch->point->snapshot, revision);
	return revision <= batch->jump.safe_point;
}

static void
finish_revision(EventBatch *batch, int64 revision)
{
	EventReader *reader = batch->reader;

	reader->after = revision;
	reader->after_key = NULL;
	batch->ended = (batch->delivered >= reader->max_events ||
					batch->bytes >= reader->max_bytes || batch->scanned >= MAX_SCANNED) &&
				   may_end_at(batch, revision);
}

/* The keys of this revision that are left to read. */
static KeySet
keys_in(const EventReader *reader, int64 revision)
{
	if (reader->after_key && revision == reader->after + 1)
		return keyset_narrow(&reader->keys, key_successor(reader->after_key), NULL);
	return reader->keys;
}

/* With "split", end the batch here if one more event of this size would not fit. */
static bool
split_before(EventBatch *batch, int64 revision, int64 size)
{
	EventReader *reader = batch->reader;

	if (!reader->split || batch->delivered == 0 ||
		(batch->delivered < reader->max_events &&
		 batch->bytes + size <= reader->max_bytes))
		return false;

	if (revision != batch->last_revision)
		batch->ended = may_end_at(batch, reader->after);
	else if (revision > batch->point->floor && may_end_at(batch, revision))
	{
		reader->after = revision - 1;
		reader->after_key = batch->last_key;
		batch->ended = true;
	}
	return batch->ended;
}

/* Deliver an event that matches, unless the batch ends before it. */
static void
offer(EventBatch *batch, int64 revision, const Event *event)
{
	EventReader *reader = batch->reader;
	Version prev;

	/* What the floor's own events replaced is reclaimed. */
	bool has_prev = reader->with_prev && revision > batch->point->floor &&
					revisions_replaced(&batch->revisions, event, &prev);
	int64 size = (int64) text_size(event->key) + text_size(event->value) +
				 (has_prev ? prev.value_size : 0);

	if (split_before(batch, revision, size))
		return;

	/* A delete and an old value tell of the generation before. */
	if (event->version != 0)
		rights_check_version(&reader->rights, event->key, revision);
	if (event->version == 0 || has_prev)
		rights_check_version(&reader->rights, event->key, revision - 1);

	reader->deliver(revision, event, has_prev ? &prev : NULL, reader->arg);
	batch->scanned++;
	batch->delivered++;
	batch->bytes += size;
	batch->last_revision = revision;
	if (reader->split)
		text_set(batch->last_key, event->key, MAX_KEY_BYTES);
}

static bool
is_wanted(EventBatch *batch, const KeySet *keys, const text *key)
{
	if (keyset_has_key(keys, key))
		return true;

	/* What an earlier batch has delivered is not counted again. */
	batch->scanned += !keyset_has_key(&batch->reader->keys, key);
	return false;
}

static void
read_history(EventBatch *batch, int64 up_to)
{
	EventReader *reader = batch->reader;
	RevisionScan *revisions = &batch->revisions;

	revisions_seek(revisions, reader->after, up_to);
	while (!batch->ended && revisions_next(revisions))
	{
		KeySet keys = keys_in(reader, revisions->revision);
		MemoryContext caller = MemoryContextSwitchTo(batch->per_event);
		text *key;
		Event event;

		while (!batch->ended && (key = revisions_next_key(revisions, &keys)) != NULL)
		{
			if (is_wanted(batch, &keys, key) &&
				revisions_fetch(revisions, key, !reader->keys_only, &event))
				offer(batch, revisions->revision, &event);
			MemoryContextReset(batch->per_event);
		}
		MemoryContextSwitchTo(caller);
		if (!batch->ended)
			finish_revision(batch, revisions->revision);
	}
	if (!batch->ended)
		finish_revision(batch, up_to);
}

static void
read_record(EventBatch *batch, LogReader *log)
{
	KeySet keys = keys_in(batch->reader, log->revision);
	MemoryContext caller = MemoryContextSwitchTo(batch->per_event);
	int64 delivered_before = batch->delivered;
	Event event;

	while (!batch->ended && log_next_event(log, &event))
	{
		if (is_wanted(batch, &keys, event.key))
			offer(batch, log->revision, &event);
		MemoryContextReset(batch->per_event);
	}
	MemoryContextSwitchTo(caller);
	batch->reader->from_memory += batch->delivered - delivered_before;
	if (!batch->ended)
		finish_revision(batch, log->revision);
}

static void
read_outlined(EventBatch *batch, LogReader *log)
{
	Event first;
	Event last;

	if (log_next_event(log, &first) && log_next_event(log, &last) &&
		keyset_touches(&batch->reader->keys, first.key, last.key))
		read_history(batch, log->revision);
	else
		finish_revision(batch, log->revision);
}

/* Read for as long as the log has what comes next. */
static void
read_log(EventBatch *batch)
{
	EventReader *reader = batch->reader;
	LogReader log;

	if (batch->point->standby || !log_seek(&log, batch->point->space, reader->after))
		return;
	while (!batch->ended && reader->after < batch->up_to && log_next_record(&log))
	{
		CHECK_FOR_INTERRUPTS();
		if (log.kind == LOG_OUTLINE)
			read_outlined(batch, &log);
		else
			read_record(batch, &log);
	}
}

/* Deliver the next batch, and move the cursor, which the caller has checked. */
void
events_read(EventReader *reader, const ReadPoint *point)
{
	EventBatch batch = {.reader = reader, .point = point};

	batch.up_to = Min(point->head, reader->rights.until);
	if (reader->after >= batch.up_to)
		return;

	batch.per_event = AllocSetContextCreate(CurrentMemoryContext, "etcdwatch event",
											ALLOCSET_DEFAULT_SIZES);
	if (reader->split)
		batch.last_key = palloc(VARHDRSZ + MAX_KEY_BYTES);
	revisions_open(&batch.revisions, point->snapshot, AccessShareLock);

	read_log(&batch);
	if (!batch.ended && reader->after < batch.up_to)
		read_history(&batch, batch.up_to);

	revisions_close(&batch.revisions);
	MemoryContextDelete(batch.per_event);
	reader->scanned += batch.scanned;
	reader->delivered += batch.delivered;
}
