/*
 * relations.h
 *	  The extension's tables, and direct access to them.
 *
 * The executor costs more than all else in a put, and would run triggers and
 * take predicate locks.  So rows go straight through the heap and its indexes.
 * Only this layer includes this file.
 */
#ifndef ETCDWATCH_RELATIONS_H
#define ETCDWATCH_RELATIONS_H

#include "store/dump.h"

typedef enum StoreTable
{
	HISTORY,
	COMMITS,
	EPOCHS,
	COMPACTIONS,
	PROGRESS,
	RESTORES,
	PLAIN_KEYS,
	LEASES,
	LEASED_ROWS,
	TRACKED_TABLES,
	GENERATIONS,
	GRANTS,
	CHANNELS,
	UNRECONCILED,
	BACKLOG,
	CONSUMERS,
	STORE_TABLE_COUNT
} StoreTable;

typedef enum StoreIndex
{
	HISTORY_BY_TICKET,
	HISTORY_BY_KEY,
	COMMITS_BY_REVISION,
	COMMITS_BY_TICKET,
	EPOCHS_BY_REVISION,
	COMPACTIONS_BY_REVISION,
	PROGRESS_BY_ID,
	RESTORES_BY_XID,
	PLAIN_KEYS_BY_KEY,
	PLAIN_KEYS_BY_LEASE,
	LEASES_BY_ID,
	LEASED_ROWS_BY_LEASE,
	TRACKED_BY_PREFIX,
	TRACKED_BY_TABLE,
	GENERATIONS_BY_PREFIX,
	GENERATIONS_BY_TABLE,
	GENERATIONS_BY_AGE,
	GRANTS_BY_PREFIX,
	CHANNELS_BY_NAME,
	UNRECONCILED_BY_TABLE,
	BACKLOG_BY_TABLE,
	CONSUMERS_BY_NAME,
	STORE_INDEX_COUNT
} StoreIndex;

/*
 * Columns, as in sql/parts/10-storage.sql, from zero.  Those that a catalog lacks are
 * NULL.
 */
/* clang-format off */
enum { HISTORY_TICKET, HISTORY_VERSION, HISTORY_CREATE_REVISION, HISTORY_LEASE,
	   HISTORY_REPLACES, HISTORY_COMMIT, HISTORY_KEY = HISTORY_COMMIT + 4, HISTORY_VALUE };
enum { COMMITS_REVISION, COMMITS_TICKET, COMMITS_ROWS_LEFT, COMMITS_COMMIT };
enum { COMMIT_PREVIOUS, COMMIT_SETTLED, COMMIT_SUPERSEDED, COMMIT_TIME }; /* in both */
enum { EPOCHS_REVISION, EPOCHS_SAFE_POINT };
enum { COMPACTIONS_REVISION, COMPACTIONS_SUPERSEDED, COMPACTIONS_TIME,
	   COMPACTIONS_EVENTS_KEPT, COMPACTIONS_REASON };
enum { PROGRESS_ID, PROGRESS_SETTLED, PROGRESS_RECLAIMED, PROGRESS_BYTES,
	   PROGRESS_FIRST_EPOCH, PROGRESS_KEY };
enum { RESTORES_XID, RESTORES_MERGED_FROM };
enum { UNRECONCILED_TABLE };
enum { PLAIN_LEASE, PLAIN_TOKEN, PLAIN_KEY };
enum { LEASES_ID, LEASES_SERIAL, LEASES_TTL, LEASES_EXPIRES_BY, LEASES_OWNER, LEASES_ERROR };
enum { LEASED_LEASE, LEASED_KEY };
enum { TRACKED_PREFIX, TRACKED_TABLE, TRACKED_COLUMNS, TRACKED_KEY, TRACKED_LEASE,
	   TRACKED_FOLLOWS, TRACKED_EXCLUDED, TRACKED_BACKLOG_PAGES };
enum { BACKLOG_TABLE, BACKLOG_MEMBER, BACKLOG_FIRST, BACKLOG_PAST, BACKLOG_FILE,
	   BACKLOG_ERROR };
enum { GENERATION_PREFIX, GENERATION_BEGAN, GENERATION_TABLE, GENERATION_COLUMNS,
	   GENERATION_SELECTORS, GENERATION_GRANTEES, GENERATION_READERS,
	   GENERATION_READER_PREFIXES };
enum { GRANT_PREFIX, GRANT_ROLE, GRANT_TABLE, GRANT_WRITE };
enum { CHANNEL_NAME, CHANNEL_PREFIX, CHANNEL_OWNER, CHANNEL_MORE_PREFIXES };
enum { CONSUMER_NAME, CONSUMER_ID, CONSUMER_OWNER, CONSUMER_PREFIXES, CONSUMER_AFTER,
	   CONSUMER_AFTER_KEY, CONSUMER_ACKED_AT, CONSUMER_LOST };
/* clang-format on */

#define MAX_COLUMNS (HISTORY_VALUE + 1)

/* What history_versions has after the key. */
#define STAMP(ticket, is_delete) (2 * (ticket) + (is_delete))

/* relations.c.  The storage has these names, after STORED_PREFIX from 1.1 on. */
#define STORED_PREFIX "stored_"

typedef struct TableDefinition
{
	const char *name;
	CatalogVersion since;
	bool dumped;
	uint32 required; /* a bit for each column that a dump must not leave NULL */
} TableDefinition;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): ordered for reading */
typedef struct IndexDefinition
{
	StoreTable table;
	const char *name;
	CatalogVersion since;
} IndexDefinition;

extern const TableDefinition table_definitions[STORE_TABLE_COUNT];
extern const IndexDefinition index_definitions[STORE_INDEX_COUNT];

extern StoreTable store_table_named(const char *name);
extern Oid store_table_oid(StoreTable table);
extern Relation store_open(StoreTable table, LOCKMODE mode);
extern Relation store_open_table_of(StoreIndex index, LOCKMODE mode);
extern Oid store_index_oid(StoreIndex index);
extern void store_announce_change(StoreTable table);

/* Something that a backend has read from one table, and keeps until that changes. */
typedef struct TableCache
{
	uint64 version;
	MemoryContext context;
	List *items;
} TableCache;

extern uint64 store_version(StoreTable table);
extern List *store_cached(TableCache *cache, StoreTable table, List *(*load)(void) );

/* rows.c.  A row starts out all NULL, and zero or NULL is stored as NULL. */
typedef struct Row
{
	Datum values[MAX_COLUMNS];
	bool set[MAX_COLUMNS];
	Datum expression; /* in history: what history_versions has after the key */
} Row;

static inline void
row_set(Row *row, int column, Datum value)
{
	row->values[column] = value;
	row->set[column] = true;
}

static inline void
row_set_int(Row *row, int column, int64 value)
{
	row->values[column] = Int64GetDatum(value);
	row->set[column] = value != 0;
}

static inline void
row_set_pointer(Row *row, int column, const void *value)
{
	row->values[column] = PointerGetDatum(value);
	row->set[column] = value != NULL;
}

struct RowWriter
{
	Relation table;
	TupleDesc descriptor;
	List *indexes;
};

extern void writer_open(RowWriter *writer, StoreTable table);
extern ItemPointerData *writer_insert(RowWriter *writer, const Row *rows, int count);
extern void writer_lock_toast(RowWriter *writer);
extern void writer_close(RowWriter *writer);
extern void row_insert(StoreTable table, const Row *row);
extern bool row_try_insert(StoreTable table, const Row *row, ItemPointer place);
extern Row scan_row(StoreScan *scan);
extern void scan_update(StoreScan *scan, const Row *row);
extern void scan_delete(StoreScan *scan);

/* runs.c */
extern void runs_insert(Relation index, Relation table, IndexTuple *entries, int count);

/* scan.c */
extern void scan_begin(StoreScan *scan, StoreIndex index, LOCKMODE mode,
					   Snapshot snapshot);
extern void scan_begin_dirty(StoreScan *scan, StoreIndex index, LOCKMODE mode);
extern void scan_where(StoreScan *scan, int index_column, StrategyNumber strategy,
					   Datum value);
extern void scan_where_int(StoreScan *scan, int index_column, StrategyNumber strategy,
						   int64 value);
extern void scan_where_in(StoreScan *scan, int index_column, const KeyRange *range);
extern void scan_read_entries(StoreScan *scan);
extern void scan_reset(StoreScan *scan);
extern bool scan_next(StoreScan *scan);
extern bool scan_next_entry(StoreScan *scan);
extern bool scan_entry_is_visible(StoreScan *scan);
extern bool scan_fetch(StoreScan *scan);
extern void scan_prefetch_next_row(StoreScan *scan);
extern bool scan_row_in_doubt(StoreScan *scan);
extern void scan_wait_for_row(StoreScan *scan);
extern Probe scan_probe(StoreScan *scan, bool wait);
extern bool scan_probe_at(StoreScan *scan, ItemPointer place);
extern Probe scan_lock(StoreScan *scan, bool wait);
extern Probe scan_claim(StoreScan *scan, bool wait);
extern void scan_end(StoreScan *scan);

extern text *scan_text(StoreScan *scan, int column);
extern int64 scan_text_size(StoreScan *scan, int column);
extern List *scan_names(StoreScan *scan, int column);
extern List *scan_texts(StoreScan *scan, int column);
extern void row_set_names(Row *row, int column, List *names);

static inline Datum
scan_entry_datum(StoreScan *scan, int index_column)
{
	bool isnull;

	return index_getattr(scan->descriptor->xs_itup, index_column + 1,
						 scan->descriptor->xs_itupdesc, &isnull);
}

static inline int64
scan_entry_int(StoreScan *scan, int index_column)
{
	return DatumGetInt64(scan_entry_datum(scan, index_column));
}

static inline text *
scan_entry_text(StoreScan *scan, int index_column)
{
	return DatumGetTextPP(scan_entry_datum(scan, index_column));
}

static inline bool
scan_is_null(StoreScan *scan, int column)
{
	slot_getallattrs(scan->slot);
	return column >= scan->slot->tts_nvalid || scan->slot->tts_isnull[column];
}

static inline Datum
scan_datum(StoreScan *scan, int column)
{
	return scan_is_null(scan, column) ? (Datum) 0 : scan->slot->tts_values[column];
}

static inline int64
scan_int(StoreScan *scan, int column)
{
	return scan_is_null(scan, column) ? 0 : DatumGetInt64(scan_datum(scan, column));
}

static inline Oid
scan_oid(StoreScan *scan, int column)
{
	return DatumGetObjectId(scan_datum(scan, column));
}

/* arguments.c */
extern void arguments_write(const Row *entry);
extern TupleTableSlot *arguments_parse(Oid relid, List *arguments);

/* fields.c */
extern char *field_print(Oid type, Datum value);
extern bool field_parse(Oid type, char *field, Datum *value);

/* revisions.c */
extern bool revisions_next_commit(RevisionScan *revisions, Commit *commit);
extern bool revisions_find_replaced(RevisionScan *revisions, const Event *event);

/* edges.c */
extern void epochs_forget_through(int64 floor);

/* commits.c */
extern Commit commit_read(StoreScan *scan, int first_column, int64 revision);
extern void row_set_commit(Row *row, int first_column, const Commit *commit);
extern int64 ticket_revision(Snapshot snapshot, int64 ticket);
extern void commits_release_rows(int64 ticket, int64 rows);
extern void commits_forget(int64 after, int64 floor);

/* history.c */
extern void history_read_version(StoreScan *scan, Version *version);

/* generations.c */
extern void generation_load_details(Generation *generation);
extern List *generation_callers_readers(const Generation *generation);
extern void generations_forget_through(int64 floor);

/* grants.c */
extern List *grants_of_caller(void);

/* readers.c */
extern bool caller_acts_as(Oid role);
extern List *grantees_of(Oid relid);
extern bool role_may_select(Oid role, Oid relid, List *columns);
extern bool role_saw_dropped_columns(Oid role, const Generation *generation,
									 List *readers);
extern List *generation_last_readers(const Generation *generation);

/* rights.c */
extern bool rights_may_read_generation(Generation *generation);

#endif
