/*
 * read.h
 *	  Reading keys at a revision, and events after one.
 */
#ifndef ETCDWATCH_READ_H
#define ETCDWATCH_READ_H

#include "change/change.h"

/* In place of a revision: the present, with the transaction's own changes. */
#define LATEST NEVER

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
extern int64 read_current_revision(void);

/* replay.c */
extern void replay_note_position(void);
extern bool replay_await(int64 deadline);

/*
 * range.c.  A version that is the transaction's own has revision zero.  A value may be
 * toasted.
 */
typedef struct RangeRequest
{
	KeyRange range;
	int64 at_revision;
	int64 max_rows;
	int64 max_bytes;
	bool keys_only;
	void (*deliver)(const Version *version, void *arg);
	void *arg;
} RangeRequest;

extern void range_read(const RangeRequest *request);
extern bool key_read(text *key, int64 at_revision, Version *version, PlainKey *lock);
extern bool key_peek(text *key, Version *version);

/* events.c */
typedef struct EventReader
{
	KeyRange range;
	int64 max_events;
	int64 max_bytes;
	bool split;
	bool with_prev;
	bool keys_only;
	ReadRights rights;
	void (*deliver)(int64 revision, const Event *event, const text *prev_value,
					void *arg);
	void *arg;

	/* The cursor: all up to "after" is read, and of the next revision, up to this key. */
	int64 after;
	text *after_key;

	int64 scanned;
	int64 delivered;
	int64 from_memory;
} EventReader;

extern void events_read(EventReader *reader, const ReadPoint *point);

/* watch.c */
extern bool watch_run(EventReader *reader, const text *prefix, int64 timeout);

#endif
