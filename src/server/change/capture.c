/*
 * capture.c
 *	  Step 1: notes which keys a transaction touches.
 *
 * Of a row only the key and the place of its new version are noted.  The value
 * is read at commit, once, from whichever version is then alive.
 *
 * When DDL changes a whole table, the table becomes "pending".  It is scanned
 * when the notes are next needed, however many statements have changed it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "change/internal.h"

/* A file of rows that notes point into. */
typedef struct Source
{
	Oid relid;
	Oid root;
	Oid file;
	SubTransactionId created_in;
	SubTransactionId retired_in; /* from then on, none of its noted rows counts */
} Source;

typedef struct PendingTable
{
	text *prefix;
	Oid relid;
	SubTransactionId created_in;
	SubTransactionId scanned_in;
	bool only_generation; /* it counts as scanned from the start */
} PendingTable;

static struct
{
	Oid extension; /* that the notes are for */
	List *sources;
	int last_source;
	List *tables;
	bool has_plain;
	List *row_prefixes; /* of the tables that have changed; rollbacks leave these */
	bool has_leased_rows;
} capture;

/* Has this transaction anything to resolve? */
bool
capture_any(void)
{
	return notes_end() > 0 || capture.tables != NIL;
}

/* May it have written a plain key?  A rollback to a savepoint does not clear this. */
bool
capture_has_plain(void)
{
	return capture.has_plain;
}

/* May it have changed a table that has a lease column? */
bool
capture_has_leased_rows(void)
{
	return capture.has_leased_rows;
}

/* May a row of a tracked table with a key in this range have changed? */
bool
capture_has_rows_in(const KeyRange *range)
{
	ListCell *cell;

	foreach(cell, capture.row_prefixes)
	{
		if (key_has_prefix(range->low, lfirst(cell)) ||
			range_has_key(range, lfirst(cell)))
			return true;
	}
	return false;
}

/* Were the notes made for this installation, and not for one dropped since? */
bool
capture_is_for(Oid extension)
{
	return capture.extension == extension;
}

static void
begin_capture(void)
{
	Oid extension = store_extension();

	notes_require_open();
	if (capture_any() && !capture_is_for(extension))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("extension \"etcdwatch\" was dropped and created again "
							   "after this transaction changed keys"),
						errhint("Commit first.")));
	capture.extension = extension;
}

static void
begin_capture_of(const TrackedTable *table)
{
	MemoryContext caller;

	begin_capture();
	capture.has_leased_rows |= table->lease_column != NULL;
	for (int i = list_length(capture.row_prefixes) - 1; i >= 0; i--)
	{
		if (key_compare(list_nth(capture.row_prefixes, i), table->at.prefix) == 0)
			return;
	}
	caller = MemoryContextSwitchTo(TopTransactionContext);
	capture.row_prefixes = lappend(capture.row_prefixes, text_copy(table->at.prefix));
	MemoryContextSwitchTo(caller);
}

/* With a NULL value, a delete. */
void
capture_plain(const text *key, const text *value, int64 lease)
{
	begin_capture();
	capture.has_plain = true;
	notes_append((Note){.kind = value ? NOTE_PUT : NOTE_DELETE, .lease = lease}, key,
				 value);
}

static int
source_for(Relation rel, Oid root)
{
	int count = list_length(capture.sources);
	Source fresh = {RelationGetRelid(rel), root, relation_file(rel),
					GetCurrentSubTransactionId(), InvalidSubTransactionId};
	MemoryContext caller;

	for (int i = 0; i < count; i++)
	{
		int candidate = (capture.last_source + i) % count;
		Source *source = list_nth(capture.sources, candidate);

		if (source->relid == fresh.relid && source->file == fresh.file &&
			source->retired_in == InvalidSubTransactionId)
			return capture.last_source = candidate;
	}
	caller = MemoryContextSwitchTo(TopTransactionContext);
	capture.sources =
		lappend(capture.sources, memcpy(palloc(sizeof(Source)), &fresh, sizeof(Source)));
	MemoryContextSwitchTo(caller);
	return capture.last_source = count;
}

/* The relation that a note points into; invalid if those rows are gone. */
Oid
capture_source(int index)
{
	Source *source = list_nth(capture.sources, index);

	return source->retired_in == InvalidSubTransactionId ? source->relid : InvalidOid;
}

/* Retire the sources of a tracked table, or of one partition. */
static void
retire_sources(Oid relid)
{
	ListCell *cell;

	foreach(cell, capture.sources)
	{
		Source *source = lfirst(cell);

		if ((source->relid == relid || source->root == relid) &&
			source->retired_in == InvalidSubTransactionId)
			source->retired_in = GetCurrentSubTransactionId();
	}
}

/* The table, if it is still to be scanned: with this prefix or, if that is NULL, any. */
static PendingTable *
find_pending(Oid relid, const text *prefix)
{
	ListCell *cell;

	foreach(cell, capture.tables)
	{
		PendingTable *table = lfirst(cell);

		if (table->relid == relid && table->scanned_in == InvalidSubTransactionId &&
			(prefix == NULL || key_compare(prefix, table->prefix) == 0))
			return table;
	}
	return NULL;
}

/* Is the whole table still to be scanned into notes? */
bool
capture_table_is_pending(Oid relid)
{
	return find_pending(relid, NULL) != NULL;
}

/* Do notes point to rows of this relation? */
bool
capture_points_into(Oid relid)
{
	for (int i = 0; i < list_length(capture.sources); i++)
	{
		if (capture_source(i) == relid)
			return true;
	}
	return false;
}

/* Has capture_table() been called for this table? */
bool
capture_has_whole(Oid relid)
{
	ListCell *cell;

	foreach(cell, capture.tables)
	{
		PendingTable *table = lfirst(cell);

		if (table->relid == relid && !table->only_generation)
			return true;
	}
	return false;
}

static void
add_pending(const TrackedTable *table, bool only_generation)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	SubTransactionId subxact = GetCurrentSubTransactionId();
	PendingTable *pending = palloc(sizeof(PendingTable));

	*pending = (PendingTable){text_copy(table->at.prefix), table->relid, subxact,
							  only_generation ? subxact : InvalidSubTransactionId,
							  only_generation};
	capture.tables = lappend(capture.tables, pending);
	MemoryContextSwitchTo(caller);
}

/*
 * Have all keys of a prefix compared with whatever table has that prefix by
 * then, if any.  Writers of the table are locked out from now on.
 */
void
capture_table(const TrackedTable *table)
{
	begin_capture_of(table);
	if (table->backlog_pages > 0)
	{
		backlog_clear(table->relid, InvalidOid);
		tracked_set_backlog(table->relid, 0);
	}
	if (find_pending(table->relid, table->at.prefix))
		return;
	(void) table_members(table->relid, ShareRowExclusiveLock);
	retire_sources(table->relid);
	add_pending(table, false);
}

/* Have the prefix begin a generation at commit if it needs one, and compare no keys. */
void
capture_generation(const TrackedTable *table)
{
	begin_capture_of(table);
	add_pending(table, true);
}

static void
note_row(Relation rel, Layout *layout, TupleTableSlot *old, TupleTableSlot *new,
		 int64 lease)
{
	text *old_key = old ? encode_any_key(layout, old) : NULL;
	text *new_key = new ? encode_key(layout, new) : NULL;
	bool same_key = old && new &&key_compare(old_key, new_key) == 0;

	/* A row that track_concurrently() could give no key must be able to go. */
	if (old && !same_key && text_size(old_key) <= MAX_KEY_BYTES)
		notes_append((Note){.kind = NOTE_ROW_REMOVED}, old_key, NULL);
	if (new)
		notes_append((Note){.kind = same_key ? NOTE_ROW_CHANGED : NOTE_ROW_ADDED,
							.lease = lease,
							.source = source_for(rel, layout_table(layout)->relid),
							.tid = new->tts_tid},
					 new_key, NULL);
}

/* An insert has no old row, and a delete no new one. */
void
capture_row(Relation rel, TupleTableSlot *old, TupleTableSlot *new)
{
	Layout *layout = layout_for(rel);
	int64 lease;

	if (layout == NULL)
		return;
	begin_capture_of(layout_table(layout));

	lease = new ? encode_lease(layout, new) : 0;
	if (lease != 0 && (old == NULL || encode_lease(layout, old) != lease))
		(void) lease_require(space_ready(), lease);

	if (!capture_table_is_pending(layout_table(layout)->relid))
		note_row(rel, layout, old, new, lease);
}

/* Have the key of a row, which the caller has locked, compared with it. */
void
capture_unchanged_row(Relation rel, TupleTableSlot *row)
{
	Layout *layout = layout_for(rel);

	begin_capture_of(layout_table(layout));
	note_row(rel, layout, NULL, row, encode_lease(layout, row));
}

/* Call "visit" for each row of one relation, with a note that has its place and lease. */
void
rows_visit(Relation rel, Layout *layout, Snapshot snapshot, RowVisitor visit, void *arg)
{
	MemoryContext per_row = AllocSetContextCreate(CurrentMemoryContext, "etcdwatch row",
												  ALLOCSET_DEFAULT_SIZES);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_row);

		CHECK_FOR_INTERRUPTS();
		visit(rel, encode_key(layout, slot),
			  (Note){.tid = slot->tts_tid, .lease = encode_lease(layout, slot)}, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_row);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextDelete(per_row);
}

/* Visit the rows of a relation as they now stand.  Its writers are locked out. */
static void
visit_latest(TrackedTable *table, Oid relid, RowVisitor visit, void *arg)
{
	Relation rel = table_open(relid, AccessShareLock);

	if (rel->rd_rel->relkind == RELKIND_RELATION)
	{
		CommandCounterIncrement();
		PushActiveSnapshot(GetLatestSnapshot());
		rows_visit(rel, layout_make(rel, table), GetActiveSnapshot(), visit, arg);
		PopActiveSnapshot();
	}
	table_close(rel, NoLock);
}

static void
note_added(Relation rel, const text *key, Note note, void *table)
{
	note.kind = NOTE_ROW_ADDED;
	note.source = source_for(rel, ((TrackedTable *) table)->relid);
	notes_append(note, key, NULL);
}

static void
note_removed(Relation rel, const text *key, Note note, void *table)
{
	notes_append((Note){.kind = NOTE_ROW_REMOVED}, key, NULL);
}

static void
require_lease(Relation rel, const text *key, Note note, void *table)
{
	if (note.lease != 0)
		(void) lease_require(space_ready(), note.lease);
}

static void
note_if_leased(Relation rel, const text *key, Note note, void *table)
{
	require_lease(rel, key, note, table);
	if (note.lease != 0)
		note_added(rel, key, note, table);
}

static void
visit_if_leased(TrackedTable *table, Oid member, RowVisitor visit)
{
	ListCell *cell;

	if (table->lease_column == NULL)
		return;
	foreach(cell, table_members(member, NoLock))
		visit_latest(table, lfirst_oid(cell), visit, table);
}

/* Check, as the trigger would have, the leases of rows that did not pass it. */
void
capture_check_leases(TrackedTable *table, Oid member)
{
	visit_if_leased(table, member, require_lease);
}

/* Note such rows too.  They cannot wait for the worker: a lease's end must find them. */
void
capture_leased_rows(TrackedTable *table)
{
	begin_capture_of(table);
	visit_if_leased(table, table->relid, note_if_leased);
}

/* A partition joins or leaves.  That costs its own rows, not the whole table's. */
void
capture_partition(TrackedTable *table, Oid relid, bool leaving)
{
	begin_capture_of(table);
	if (leaving)
		retire_sources(relid);
	if (!capture_table_is_pending(table->relid))
		visit_latest(table, relid, leaving ? note_removed : note_added, table);
}

/* Called before the rows are gone. */
void
capture_truncate(Relation rel)
{
	TrackedTable *table = tracked_containing(RelationGetRelid(rel));

	if (table && table->relid == RelationGetRelid(rel))
		capture_table(table);
	else if (table)
		capture_partition(table, RelationGetRelid(rel), true);
}

static void
sweep(text *prefix)
{
	KeyRange range = range_of_prefix(prefix);
	HistoryCursor history;
	Version version;

	history_open(&history, NULL, LATEST);
	history_seek(&history, &range);
	while (history_next(&history, &version))
		notes_append((Note){.kind = NOTE_SWEPT}, version.event.key, NULL);
	history_close(&history);
}

static void
scan_pending(PendingTable *pending)
{
	TrackedTable *table = tracked_by_prefix(pending->prefix);
	ListCell *cell;

	sweep(pending->prefix);
	if (table && table->relid == pending->relid)
	{
		foreach(cell, table_members(table->relid, NoLock))
			visit_latest(table, lfirst_oid(cell), note_added, table);
	}
	pending->scanned_in = GetCurrentSubTransactionId();
}

/* CLUSTER and some kinds of ALTER TABLE move the rows that notes point to. */
static void
notice_rewrites(void)
{
	ListCell *cell;

	foreach(cell, capture.sources)
	{
		Source *source = lfirst(cell);
		TrackedTable *table;
		Relation rel;
		bool moved;

		if (source->retired_in != InvalidSubTransactionId)
			continue;
		rel = try_relation_open(source->relid, NoLock);
		moved = rel == NULL || relation_file(rel) != source->file;
		if (rel)
			relation_close(rel, NoLock);
		if (moved && (table = tracked_by_oid(source->root)) != NULL)
			capture_table(table);
	}
}

/*
 * Keys must not lag if their old columns would shut out a reader of the new ones.
 * That is judged last, since the reader's GRANT commonly follows the migration.
 */
static void
notice_shut_out_reader(const PendingTable *pending)
{
	TrackedTable *table = tracked_by_oid(pending->relid);
	Generation *generation = generation_newest(pending->prefix);

	if (table && table->backlog_pages > 0 && generation &&
		generation->relid == table->relid &&
		generation_shuts_out_reader(generation, table))
		capture_table(table);
}

/* Bring the notes up to date, before they are read. */
void
capture_refresh(void)
{
	ListCell *cell;

	begin_capture();
	notice_rewrites();
	foreach(cell, capture.tables)
	{
		PendingTable *pending = lfirst(cell);

		if (pending->only_generation)
			notice_shut_out_reader(pending);
		else if (pending->scanned_in == InvalidSubTransactionId)
			scan_pending(pending);
	}
}

/* The prefixes whose table or columns may have changed, each once. */
List *
capture_changed_prefixes(void)
{
	List *prefixes = NIL;
	ListCell *cell;

	foreach(cell, capture.tables)
		prefixes = lappend(prefixes, ((PendingTable *) lfirst(cell))->prefix);
	return keys_sort_unique(prefixes);
}

/* A subtransaction's id is lower than the ids of all that began within it. */
void
capture_roll_back(SubTransactionId subxact)
{
	ListCell *cell;

	foreach(cell, capture.sources)
	{
		Source *source = lfirst(cell);

		if (source->created_in >= subxact)
			capture.sources = foreach_delete_current(capture.sources, cell);
		else if (source->retired_in >= subxact)
			source->retired_in = InvalidSubTransactionId;
	}
	foreach(cell, capture.tables)
	{
		PendingTable *table = lfirst(cell);

		if (table->created_in >= subxact)
			capture.tables = foreach_delete_current(capture.tables, cell);
		else if (table->scanned_in >= subxact)
			table->scanned_in = InvalidSubTransactionId;
	}
}

/* Forget all, at the end of the transaction, whose memory it was in. */
void
capture_reset(void)
{
	memset(&capture, 0, sizeof(capture));
}
