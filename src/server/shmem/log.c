/*
 * log.c
 *	  A ring of the newest events, from which watchers near the head are served.
 *
 * All databases share the ring.  The records of one space are chained in order
 * of revision, and a few samples tell a reader where to join the chain.
 *
 * Positions only grow, and wrap around when they address the ring.  Readers
 * take no lock: they copy a record, and then check that the writers have not
 * lapped it meanwhile.  A record at or below the head is otherwise unchanging,
 * but for the link to a successor that lies above the head.
 */
#include "postgres.h"

#include "shmem/internal.h"

/* These bound the copy that a writer makes under the main lock. */
#define MAX_BLOCK_SIZE Min(log_size() / 8, (uint64) 1024 * 1024)
#define MAX_RECORD_SIZE ((Size) 256 * 1024)

typedef struct RecordHeader
{
	uint64 next;
	int64 revision;
	int32 size; /* with this header */
	int32 kind;
} RecordHeader;

/* The key follows, then any value, each as an aligned text. */
typedef struct LoggedEvent
{
	int64 create_revision;
	int64 version; /* zero in a delete */
	int64 lease;
	int64 replaces;
} LoggedEvent;

/* In bytes. */
uint64
log_size(void)
{
	return (uint64) log_size_kb * 1024;
}

static void
ring_write(uint64 position, const void *bytes, Size size)
{
	Size offset = position % log_size();
	Size first = Min(size, log_size() - offset);

	memcpy(shared->log + offset, bytes, first);
	memcpy(shared->log, (const char *) bytes + first, size - first);
}

static bool
ring_holds(uint64 position)
{
	return position != 0 && pg_atomic_read_u64(&shared->log_end) - position <= log_size();
}

/* Returns false if the bytes were overwritten, before or during the copy. */
static bool
ring_read(uint64 position, void *bytes, Size size)
{
	Size offset = position % log_size();
	Size first = Min(size, log_size() - offset);

	memcpy(bytes, shared->log + offset, first);
	memcpy((char *) bytes + first, shared->log, size - first);
	pg_read_barrier();
	return ring_holds(position);
}

static Size
logged_text_size(const text *value)
{
	return value ? MAXALIGN(VARHDRSZ + text_size(value)) : 0;
}

static void
append_text(StringInfo record, const text *value)
{
	int size = (int) logged_text_size(value);

	enlargeStringInfo(record, size);
	text_set((text *) (record->data + record->len), value, size);
	record->len += size;
}

static void
append_event(StringInfo record, const Event *event)
{
	LoggedEvent logged = {event->create_revision, event->version, event->lease,
						  event->replaces};

	appendBinaryStringInfo(record, (char *) &logged, sizeof(logged));
	append_text(record, event->key);
	if (event->value)
		append_text(record, event->value);
}

static bool
fits_in_log(const EventSet *set, Size used)
{
	Size size = sizeof(RecordHeader);

	if (set->events == NULL)
		return set->count == 0;
	for (const Event *event = set->events; event < set->events + set->count; event++)
		size += sizeof(LoggedEvent) + logged_text_size(event->key) +
				logged_text_size(event->value);
	return size <= MAX_RECORD_SIZE && used + size <= MAX_BLOCK_SIZE;
}

static RecordHeader *
header_at(const StringInfoData *records, int offset)
{
	return (RecordHeader *) (records->data + offset);
}

static void
build_record(StringInfo records, const EventSet *set)
{
	RecordHeader header = {.kind =
							   fits_in_log(set, records->len) ? LOG_EVENTS : LOG_OUTLINE};
	int start = records->len;

	appendBinaryStringInfo(records, (char *) &header, sizeof(header));
	if (header.kind == LOG_EVENTS)
	{
		for (int64 i = 0; i < set->count; i++)
			append_event(records, &set->events[i]);
	}
	else
	{
		append_event(records, &(Event){.key = set->first_key});
		append_event(records, &(Event){.key = set->last_key});
	}
	header_at(records, start)->size = records->len - start;
}

/* Lay out a record for each set, one after the other, for log_append(). */
void
log_build_records(StringInfo records, const EventSet *sets, int count)
{
	initStringInfo(records);
	for (int i = 0; i < count; i++)
		build_record(records, &sets[i]);

	/*
	 * A process faults each page of the ring in at its first touch.  Do that now,
	 * outside the lock, and by a read, for which Linux maps the neighbours too.
	 */
	(void) *(volatile char *) &shared
		->log[(pg_atomic_read_u64(&shared->log_end) + records->len) % log_size()];
}

static LogSample *
nth_sample(Space *space, uint64 n)
{
	return &space->samples[n % LOG_SAMPLES];
}

static void
append_record(Space *space, int64 revision, RecordHeader *record)
{
	uint64 position = pg_atomic_fetch_add_u64(&shared->log_end, record->size);
	uint64 samples = space->sample_count;

	Assert(revision > space->logged);
	record->revision = revision;
	ring_write(position, record, record->size);

	if (ring_holds(space->last_record))
		ring_write(space->last_record + offsetof(RecordHeader, next), &position,
				   sizeof(position));

	/* At this stride the samples span the whole ring. */
	if (samples == 0 ||
		position - nth_sample(space, samples - 1)->position >= log_size() / LOG_SAMPLES)
		*nth_sample(space, space->sample_count++) = (LogSample){space->logged, position};

	space->logged = revision;
	space->last_record = position;
}

/* Give the records consecutive revisions, from this one on.  Returns where they begin. */
uint64
log_append(Space *space, int64 revision, StringInfo records)
{
	uint64 position = pg_atomic_read_u64(&shared->log_end);

	Assert(LWLockHeldByMeInMode(shared->lock, LW_EXCLUSIVE));
	for (int at = 0; at < records->len; at += header_at(records, at)->size)
		append_record(space, revision++, header_at(records, at));
	return position;
}

/* Mark what log_append() put at a position as aborted. */
void
log_void(uint64 position, const StringInfoData *records)
{
	int32 kind = LOG_VOID;

	for (int at = 0; at < records->len; at += header_at(records, at)->size)
	{
		if (ring_holds(position + at))
			ring_write(position + at + offsetof(RecordHeader, kind), &kind, sizeof(kind));
	}
}

/* Forget a space's records, and go on above this revision. */
void
log_restart(Space *space, int64 after)
{
	space->logged = after;
	space->last_record = 0;
	space->sample_count = 0;
}

/* The last sample that leaves out nothing above "after"; or zero. */
static uint64
find_start(Space *space, int64 after)
{
	uint64 position = 0;
	uint64 high = space->sample_count;
	uint64 low = high - Min(high, LOG_SAMPLES);

	Assert(LWLockHeldByMe(shared->lock));
	while (low < high)
	{
		uint64 middle = low + (high - low) / 2;

		if (nth_sample(space, middle)->after <= after)
		{
			position = nth_sample(space, middle)->position;
			low = middle + 1;
		}
		else
			high = middle;
	}
	return position;
}

static bool
seek_from(LogReader *reader, uint64 start, int64 after)
{
	RecordHeader header;

	reader->position = start;
	while (ring_read(reader->position, &header, sizeof(header)))
	{
		if (header.revision > after)
		{
			initStringInfo(&reader->record);
			return true;
		}
		reader->position = header.next;
	}
	return false;
}

/*
 * Go to the first revision above "after", which must be below the head.
 * Returns false if the log does not reach back that far.
 */
bool
log_seek(LogReader *reader, Space *space, int64 after)
{
	uint64 start;

	LWLockAcquire(shared->lock, LW_SHARED);
	start = find_start(space, after);
	LWLockRelease(shared->lock);
	return seek_from(reader, start, after);
}

/*
 * Copy the next record out, or return false if it is gone.  The caller must
 * not read on after the record of the head.
 */
bool
log_next_record(LogReader *reader)
{
	StringInfo record = &reader->record;
	RecordHeader header;

	if (!ring_read(reader->position, &header, sizeof(header)))
		return false;

	resetStringInfo(record);
	enlargeStringInfo(record, header.size);
	if (!ring_read(reader->position, record->data, header.size))
		return false;

	record->len = header.size;
	record->cursor = header.kind == LOG_VOID ? header.size : (int) sizeof(header);
	reader->revision = header.revision;
	reader->kind = header.kind;
	reader->position = header.next;
	return true;
}

static text *
take_text(StringInfo record)
{
	text *value = (text *) (record->data + record->cursor);

	record->cursor += (int) logged_text_size(value);
	return value;
}

/* The next event of the record in hand, into which it points. */
bool
log_next_event(LogReader *reader, Event *event)
{
	StringInfo record = &reader->record;
	LoggedEvent *logged = (LoggedEvent *) (record->data + record->cursor);

	if (record->cursor == record->len)
		return false;
	record->cursor += sizeof(LoggedEvent);
	event->key = take_text(record);
	event->value = logged->version != 0 ? take_text(record) : NULL;
	event->create_revision = logged->create_revision;
	event->version = logged->version;
	event->lease = logged->lease;
	event->replaces = logged->replaces;
	*event = event_at(event, reader->revision);
	return true;
}

static bool
record_touches(LogReader *reader, const KeySet *keys)
{
	Event event;
	Event last;

	while (log_next_event(reader, &event))
	{
		if (reader->kind == LOG_OUTLINE && log_next_event(reader, &last))
			return keyset_touches(keys, event.key, last.key);
		if (keyset_has_key(keys, event.key))
			return true;
	}
	return false;
}

/* The link in the record of "last" may be changing, and is not followed. */
static bool
is_clear(const RangeCheck *check, uint64 start, int64 last)
{
	LogReader reader = {.revision = check->after};

	if (last <= check->after || check->keys.count == 0)
		return true;
	if (!seek_from(&reader, start, check->after))
		return false;
	while (reader.revision < last)
	{
		if (!log_next_record(&reader) || record_touches(&reader, &check->keys))
			return false;
	}
	return true;
}

/* Does the log show that the check holds, revisions in flight included? */
bool
log_check(Space *space, const RangeCheck *check)
{
	return is_clear(check, find_start(space, check->after), space->logged);
}

/* The same without the main lock, so that little is left to do under it. */
bool
log_check_early(Space *space, RangeCheck *check)
{
	uint64 start;
	int64 last;

	LWLockAcquire(shared->lock, LW_SHARED);
	start = find_start(space, check->after);
	last = space->logged;
	LWLockRelease(shared->lock);

	if (!is_clear(check, start, last))
		return false;
	check->after = Max(check->after, last);
	return true;
}
