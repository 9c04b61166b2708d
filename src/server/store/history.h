/*
 * history.h
 *	  Versions of keys, the commits that made them, and the edges of both.
 */
#ifndef ETCDWATCH_STORE_HISTORY_H
#define ETCDWATCH_STORE_HISTORY_H

#include "shmem/shmem.h"
#include "store/scan.h"

/*
 * history.c
 *
 * A row is filed under a ticket: twice its revision, or, in a large
 * transaction, an odd number that the commits table maps to the revision.
 */
#define LARGE_TICKET(number) (2 * (number) + 1)
#define ticket_is_large(ticket) ((ticket) % 2 != 0)

/* A stored event.  Its texts last until the cursor moves, or else are copies. */
typedef struct Version
{
	Event event; /* with create_revision filled in */
	int64 revision;
	int64 ticket;
	int64 value_size; /* even if the value was not asked for */
} Version;

typedef struct HistoryCursor
{
	StoreScan scan;
	int64 at_revision;
	/* For history_next().  Each text has room for any key. */
	KeyRange range;
	text *done; /* the key whose older versions are to be skipped */
	text *after_done;
	bool keys_suffice; /* a version need have nothing but its key */

	/* For history_find() */
	int misses;	  /* in a row */
	KeyRange gap; /* holds no key at all, if its low end is set */
} HistoryCursor;

typedef struct RowWriter RowWriter;

static inline bool
version_is_live(const Version *version)
{
	return version->event.version != 0;
}

extern void history_open(HistoryCursor *cursor, Snapshot snapshot, int64 at_revision);
extern bool history_find(HistoryCursor *cursor, text *key, Version *version);
extern bool history_find_recent(HistoryCursor *cursor, text *key, Version *version);
extern bool history_finds_nothing(const HistoryCursor *cursor);
extern void history_seek(HistoryCursor *cursor, const KeyRange *range);
extern bool history_next(HistoryCursor *cursor, Version *version);
extern text *history_value(HistoryCursor *cursor);
extern text *history_stored_value(HistoryCursor *cursor);
extern void history_close(HistoryCursor *cursor);
extern void history_expect_writing(void);
extern RowWriter *history_begin_writing(const EventSet *sets, int count);
extern void history_write(RowWriter *writer, const EventSet *sets, int count,
						  const Commit *commits);
extern void history_end_writing(RowWriter *writer);
extern void history_write_large(int64 ticket, const Event *events, int count);

/* revisions.c */
typedef struct RevisionScan
{
	StoreScan small;  /* history rows of small transactions */
	StoreScan listed; /* the commits table */
	StoreScan lookup; /* rows of one large transaction */
	StoreScan before; /* replaced versions */
	Snapshot snapshot;
	LOCKMODE mode;
	MemoryContext context;
	ScanDirection direction;
	int64 low_ticket; /* both exclusive */
	int64 high_ticket;
	int64 next_small;	/* the ticket that "small" stands on; or zero */
	Commit next_listed; /* the record that "listed" stands on; or all zero */
	bool entry_taken;	/* "small" must step on first */
	StoreScan *current;
	int next_range; /* to look up in a large transaction */
	int64 revision;
	int64 ticket;
	Commit commit; /* of a listed revision */
} RevisionScan;

extern void revisions_open(RevisionScan *revisions, Snapshot snapshot, LOCKMODE mode);
extern void revisions_seek(RevisionScan *revisions, int64 after, int64 up_to);
extern bool revisions_next(RevisionScan *revisions);
extern text *revisions_next_key(RevisionScan *revisions, const KeySet *keys);
extern bool revisions_fetch(RevisionScan *revisions, text *key, bool with_value,
							Event *event);
extern bool revisions_replaced(RevisionScan *revisions, const Event *event,
							   Version *version);
extern void revisions_close(RevisionScan *revisions);

/* commits.c */
typedef struct Jump
{
	int64 safe_point; /* cursors above this and below "top" are lost */
	int64 top;
} Jump;

extern void commit_write(const Commit *commit, int64 ticket, int64 rows);
extern bool commit_find(Snapshot snapshot, int64 after, int64 up_to,
						ScanDirection direction, Commit *commit);
extern Commit commit_as_of(Snapshot snapshot, int64 revision);
extern int64 commits_safe_point(Snapshot snapshot, int64 up_to);

/* edges.c */
typedef struct Progress
{
	int64 settled;
	int64 reclaimed;	 /* revisions up to this one are done */
	text *reclaimed_key; /* so are the keys up to this one, in the revision after */
	int64 reclaimed_bytes;
	int64 first_epoch; /* older history came from a dump */
} Progress;

extern void epoch_write(const Commit *epoch, int64 safe_point);
extern void epochs_forget_from(int64 revision);
extern Jump jump_after(Snapshot snapshot, int64 revision);
extern Commit floor_read(Snapshot snapshot);
extern bool floor_spares(Snapshot snapshot, int64 revision);
extern bool floor_lock(bool wait);
extern bool floor_write(int64 revision, const char *reason);
extern text *floor_reason(Snapshot snapshot);
extern Progress progress_read(Snapshot snapshot);
extern void progress_write(const Progress *progress);

/* reclaim.c */
extern bool reclaim_batch(Snapshot snapshot, int64 published_floor, int64 up_to,
						  int max_rows);

#endif
