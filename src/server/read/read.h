/*
 * read.h
 *	  Reading keys at a revision, and events after one.
 */
#ifndef ETCDWATCH_READ_H
#define ETCDWATCH_READ_H

#include "change/change.h"

/* current.c.  A head, and a snapshot that holds all history up to it. */
typedef struct ReadPoint
{
	Space *space;
	Snapshot snapshot;
	bool standby;
	bool behind; /* a stalled commit hides acknowledged ones */
	int64 head;
	int64 floor;
	int64 epoch; /* no cursor from here on is lost */
} ReadPoint;

extern void read_begin(ReadPoint *point, int64 wanted, int64 deadline);
extern void read_end(ReadPoint *point);
extern void read_check_not_future(const ReadPoint *point, int64 revision);
extern void read_check_usable(const ReadPoint *point, int64 revision,
							  int64 oldest_needed);
extern int64 read_first_not_lost(const ReadPoint *point, int64 revision);
extern int64 read_oldest_revision(const ReadPoint *point, int64 revision);
extern ReadRights read_rights(const KeySet *keys, int64 since);
extern int64 read_current_revision(void);

/* replay.c */
extern void replay_keep_snapshot(void);

/*
 * reader.c
 *
 * A version that is the transaction's own has revision zero.  A value may be toasted.
 */
typedef struct KeyReader
{
	const ReadPoint *point;
	ReadRights rights; /* the caller sets these before each visit */
	bool with_own;
	HistoryCursor history;
	Resolver resolver;
	MemoryContext per_key;
} KeyReader;

/* Returns false to stop.  The version, and what is allocated meanwhile, does not last. */
typedef bool (*KeyVisitor)(KeyReader *reader, Version *version, void *arg);

extern void reader_open(KeyReader *reader, const ReadPoint *point, bool with_own);
extern bool reader_visit(KeyReader *reader, const KeyRange *range, int64 revision,
						 KeyVisitor visit, void *arg);
extern text *reader_value(KeyReader *reader, const Version *version);
extern int64 reader_count(KeyReader *reader, const KeySet *keys, int64 revision);
extern void reader_close(KeyReader *reader);

/* range.c.  At revision LATEST, a read includes the transaction's own changes. */
typedef struct KeyPage
{
	int64 max_rows;
	int64 max_bytes;
	bool keys_only;
	bool looks_ahead; /* without this, "more" may stay false */
	void (*deliver)(const Version *version, void *arg);
	void *arg;

	int64 rows;
	int64 bytes;
	bool more;
} KeyPage;

typedef struct RangeRead
{
	KeySet keys;
	int64 at_revision;
	bool with_count;
	KeyPage page;

	int64 head;
	int64 count;
} RangeRead;

extern bool page_add(KeyReader *reader, Version *version, void *arg);
extern void range_read(RangeRead *request);
extern bool key_read(text *key, int64 at_revision, Version *version, PlainKey *lock);
extern bool key_read_stored(text *key, Version *version);
extern bool key_peek(text *key, Version *version);

/* events.c */
typedef struct EventReader
{
	KeySet keys;
	int64 max_events;
	int64 max_bytes;
	bool split;
	bool with_prev;
	bool keys_only;
	ReadRights rights;

	/* "prev" is the version before, if it was asked for and there is one. */
	void (*deliver)(int64 revision, const Event *event, const Version *prev, void *arg);
	void *arg;

	/* The cursor: all up to "after" is read, and of the next revision, up to this key. */
	int64 after;
	text *after_key;
	bool starts; /* the caller named the revision after "after", as the first to read */
	text *consumer; /* whose hold on history counts in place of the floor; or NULL */

	int64 scanned;
	int64 delivered;
	int64 from_memory;
} EventReader;

extern void events_read(EventReader *reader, const ReadPoint *point);

/* watch.c */
extern bool watch_run(EventReader *reader, const text *prefix, int64 timeout);

#endif
