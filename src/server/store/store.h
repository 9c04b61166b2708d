/*
 * store.h
 *	  What is durable: history, leases, tracking and grants, and how a row of a
 *	  tracked table becomes a key and a value.
 *
 * Where a function takes no snapshot it reads what is committed now, whatever
 * the isolation level, along with the transaction's own changes.
 */
#ifndef ETCDWATCH_STORE_H
#define ETCDWATCH_STORE_H

#include "access/relscan.h"
#include "executor/tuptable.h"
#include "nodes/execnodes.h"
#include "utils/snapshot.h"

#include "shmem/shmem.h"

/* The outcome of looking for a row that other transactions may be changing. */
typedef enum Probe
{
	ROW_ABSENT,
	ROW_FOUND,
	ROW_BUSY /* only if the caller would not wait */
} Probe;

/* An index scan.  It is public only so that callers can keep cursors on the stack. */
typedef struct StoreScan
{
	Relation table;
	int index_id;
	Relation index; /* opened when it is first needed */
	IndexScanDesc descriptor;
	TupleTableSlot *slot;
	Buffer visibility_map;
	Snapshot snapshot;	  /* registered; NULL in a dirty scan */
	SnapshotData special; /* the dirty one, or one that takes no predicate locks */
	ScanKeyData keys[4];
	int key_count;
	ScanDirection direction;
	bool reads_entries;
	bool positioned;
} StoreScan;

/* relations.c */
extern void store_init(void);
extern Oid store_extension(void);
extern Oid store_require(void);
extern Oid store_try_pin(void);
extern bool store_is_uncommitted(void);
extern Oid store_capture_function(void);
extern bool store_contains(Oid relid);

/*
 * history.c
 *
 * A row is filed under a ticket: twice its revision, or, in a large
 * transaction, an odd number that the commits table maps to the revision.
 */
#define SMALL_TICKET(revision) (2 * (revision))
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

	/* For history_find() */
	int misses;	  /* in a row */
	KeyRange gap; /* holds no key at all, if its low end is set */
} HistoryCursor;

static inline bool
version_is_live(const Version *version)
{
	return version->event.version != 0;
}

extern void history_open(HistoryCursor *cursor, Snapshot snapshot, int64 at_revision);
extern bool history_find(HistoryCursor *cursor, text *key, Version *version);
extern bool history_finds_nothing(const HistoryCursor *cursor);
extern void history_seek(HistoryCursor *cursor, const KeyRange *range);
extern bool history_next(HistoryCursor *cursor, Version *version);
extern text *history_value(HistoryCursor *cursor);
extern text *history_stored_value(HistoryCursor *cursor);
extern void history_close(HistoryCursor *cursor);
extern void history_lock_for_writing(const EventSet *set);
extern void history_write(int64 ticket, const Event *events, int count,
						  const Commit *commit);

/* timeline.c */
typedef struct Timeline
{
	StoreScan small;  /* history rows of small transactions */
	StoreScan listed; /* the commits table */
	StoreScan lookup; /* rows of one large transaction */
	StoreScan before; /* replaced versions */
	Snapshot snapshot;
	LOCKMODE mode;
	MemoryContext context;
	int64 up_to;
	int64 next_small;  /* the ticket that "small" stands on; or NEVER */
	int64 next_listed; /* the revision that "listed" stands on; or NEVER */
	bool entry_taken;  /* "small" must step on first */
	StoreScan *current;
	int64 revision;
	int64 ticket;
} Timeline;

extern void timeline_open(Timeline *timeline, Snapshot snapshot, LOCKMODE mode);
extern void timeline_seek(Timeline *timeline, int64 after, int64 up_to);
extern bool timeline_next_revision(Timeline *timeline);
extern text *timeline_next_key(Timeline *timeline, const KeyRange *range);
extern bool timeline_fetch(Timeline *timeline, text *key, bool with_value, Event *event);
extern text *timeline_replaced_value(Timeline *timeline, const Event *event);
extern void timeline_close(Timeline *timeline);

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

/* horizon.c */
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
extern void restore_mark(void);
extern bool restore_take_marks(void);
extern Jump jump_after(Snapshot snapshot, int64 revision);
extern Commit floor_read(Snapshot snapshot);
extern bool floor_lock(bool wait);
extern bool floor_write(int64 revision);
extern Progress progress_read(Snapshot snapshot);
extern void progress_write(const Progress *progress);

/* reclaim.c */
extern bool reclaim_batch(Snapshot snapshot, int64 published_floor, int max_rows);

/* plain.c */
typedef struct PlainKey
{
	text *key;
	int64 lease;
	int64 token; /* zero unless the key is a lock */
	ItemPointerData inserted;
	StoreScan scan;
} PlainKey;

typedef bool (*PlainTest)(const PlainKey *plain, void *arg);

extern void plain_open(PlainKey *plain, text *key, LOCKMODE mode);
extern Probe plain_probe(PlainKey *plain, bool wait);
extern Probe plain_claim(PlainKey *plain, bool wait, PlainTest test, void *arg);
extern Probe plain_lock(PlainKey *plain, bool wait);
extern bool plain_try_insert(PlainKey *plain, int64 lease);
extern void plain_find_inserted(PlainKey *plain);
extern void plain_update(PlainKey *plain, int64 lease, int64 token);
extern void plain_delete(PlainKey *plain);
extern void plain_close(PlainKey *plain);
extern bool plain_read(Snapshot snapshot, text *key, PlainKey *plain);
extern List *plain_keys_in(Snapshot snapshot, const KeyRange *range, int limit);
extern List *plain_keys_of_lease(int64 lease);
extern text *plain_first_key_waiting(const KeyRange *range);

/* leases.c */
#define MAX_VOLATILE_TTL SECONDS(60)

typedef struct StoredLease
{
	LeaseTerms terms;
	TimestampTz expires_by; /* only for a long lease */
	char *ended;			/* if it has expired with keys or rows left: why */
	bool own;				/* this transaction wrote the row */
} StoredLease;

NO_RETURN extern void lease_gone_error(int64 id);
extern double interval_microseconds(const Interval *interval);
extern bool lease_try_insert(const LeaseTerms *terms, const Interval *ttl);
extern bool lease_read(int64 id, StoredLease *lease);
extern Probe lease_probe(int64 id, bool wait);
extern void lease_lock(const LeaseTerms *terms);
extern Probe lease_delete(int64 id, int64 serial, bool wait);
extern void lease_extend(const LeaseTerms *terms, int64 tolerance);
extern void lease_mark_ended(int64 id, int64 serial, const char *reason);
extern List *leases_read_all(void);
extern void leased_row_move(text *key, int64 from, int64 to);
extern List *leased_rows_of(int64 lease);

/* tracked.c.  Lists of columns hold String nodes. */
typedef struct TrackedTable
{
	Prefixed at;
	Oid relid;
	List *columns;
	List *key_columns;
	char *lease_column;
	List *visible_columns; /* all of these together; filled in when read */
} TrackedTable;

extern TrackedTable *tracked_by_oid(Oid relid);
extern TrackedTable *tracked_by_prefix(text *prefix);
extern TrackedTable *tracked_containing(Oid relid);
extern TrackedTable *tracked_covering_waiting(text *key);
extern TrackedTable *tracked_overlapping_waiting(text *prefix, Oid except);
extern List *tracked_read_all(void);
extern List *tracked_cached(void);
extern bool tracked_try_insert(const TrackedTable *table);
extern void tracked_replace(Oid relid, const TrackedTable *table);
extern bool table_leases_by(const TrackedTable *table, const char *column);
extern List *names_from_array(Datum array);
extern List *names_rename(List *names, const char *from, const char *to);

/* generations.c */
/* Who could read a column when it was dropped. */
typedef struct ColumnReaders
{
	List *selectors; /* by SELECT */
	List *grantees;	 /* by a prefix, and so only below that */
} ColumnReaders;

typedef struct Generation
{
	Prefixed at;
	int64 began;
	int64 ended;
	Oid relid;	   /* invalid once the table is dropped */
	List *columns; /* those that still exist */
	bool restricted;
	ColumnReaders readers; /* if restricted: of all its dropped columns */
	uint64 judged_in;	   /* for rights.c */
	bool readable;
} Generation;

extern List *generations_cached(void);
extern bool generation_is_current(text *prefix, const TrackedTable *table);
extern void generation_begin(text *prefix, const TrackedTable *table, int64 revision);
extern void generations_lock_for_writing(void);
extern void generations_follow(Oid relid, const char *from, const char *to,
							   const ColumnReaders *readers);
extern void generations_forget_through(int64 floor);

/* grants.c */
typedef struct PrefixGrant
{
	Prefixed at;
	Oid role;  /* invalid for PUBLIC */
	Oid relid; /* the tracked table that it is for; invalid for plain keys */
	bool may_write;
} PrefixGrant;

extern List *grants_cached(void);
extern void grant_write(const PrefixGrant *grant);
extern void grant_delete(const PrefixGrant *grant);
extern void grants_drop_table(Oid relid);

/* channels.c */
typedef struct Channel
{
	Prefixed at;
	char *name;
} Channel;

extern List *channels_cached(void);
extern bool channel_try_insert(text *name, text *prefix, Oid owner);
extern Oid channel_delete(text *name);

/* rights.c */
typedef struct ReadRights
{
	bool check_each; /* false if all that the request can meet is readable */
	int64 until;	 /* the last revision that it may read */
	List *generations;
	List *grants;
} ReadRights;

extern ReadRights rights_to_read(const KeyRange *range, int64 since);
extern void rights_check_version(const ReadRights *rights, text *key, int64 revision);
extern void rights_to_write(const KeyRange *range);
extern bool rights_may_read_table(const TrackedTable *table);
extern ColumnReaders rights_column_readers(Oid relid, AttrNumber column);
extern bool rights_own_database(void);

/* shape.c */
extern List *table_members(Oid relid, LOCKMODE mode);
extern List *table_all_columns(Relation rel);
extern List *table_primary_key(Relation rel);
extern void shape_check_members(Oid root, Oid member);
extern void shape_check_columns(const TrackedTable *table);
extern void shape_check_key(const TrackedTable *table);
extern const char *shape_key_using_type(const TrackedTable *table, Oid type);
extern List *shape_users_of_type(Oid type);

/* triggers.c */
typedef struct CaptureTrigger
{
	Oid relid;
	Oid root; /* where the trigger that this one is a clone of stands */
	bool for_rows;
	bool always;
} CaptureTrigger;

extern bool triggers_being_changed;

extern bool trigger_describe(Oid trigger, CaptureTrigger *description);
extern bool trigger_name_is_ours(const char *name);
extern bool trigger_is_as_installed(const Trigger *trigger);
extern void trigger_fire_always(Oid trigger);
extern void triggers_install(Oid root, Oid member);
extern void triggers_remove(Oid relid);
extern bool triggers_are_intact(Oid root);

/* json.c */
typedef struct JsonWriter JsonWriter;

extern JsonWriter *json_writer_for(Oid type);
extern void json_append(StringInfo out, JsonWriter *writer, Datum value, bool isnull);
extern int json_name_order(const char *a, const char *b);
extern void json_append_name(StringInfo out, const char *name, bool first);
extern bool type_tree_any(Oid type, bool (*test)(Oid type, void *arg), void *arg);

/* encode.c */
typedef struct Layout Layout;

extern Layout *layout_for(Relation rel);
extern Layout *layout_make(Relation rel, TrackedTable *table);
extern const TrackedTable *layout_table(const Layout *layout);
extern text *encode_key(Layout *layout, TupleTableSlot *row);
extern text *encode_value(Layout *layout, TupleTableSlot *row, const text *key);
extern int64 encode_lease(Layout *layout, TupleTableSlot *row);
extern void key_append_part(StringInfo key, const char *part);
extern List *key_split(const TrackedTable *table, const text *key);
extern void setting_pin(const char *name, const char *value);
extern int input_settings_pin(void);

#endif
