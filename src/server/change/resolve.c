/*
 * resolve.c
 *	  Step 2: finds the net effect of a transaction on each key.
 *
 * The notes of a key are added up in any order, which is why nested triggers
 * and swapped keys come out right.  The key belongs to the noted row version
 * that is still alive.  If there is none, and rows left the key more often than
 * they took it, it is deleted.  If as often, it is as it was: under a deferred
 * constraint a row that we never touched may have had it all along.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "change/internal.h"

typedef struct OpenSource
{
	Relation rel;
	TupleTableSlot *slot;
} OpenSource;

/* Without a snapshot, the resolver takes the latest when it first needs one. */
void
resolver_open(Resolver *resolver, Snapshot snapshot)
{
	resolver->space = space_attach(store_require());
	resolver->snapshot = snapshot;
	resolver->has_history = false;
	resolver->context = CurrentMemoryContext;
	resolver->sources = NIL;
	resolver->last_row = NULL;
}

void
resolver_close(Resolver *resolver)
{
	ListCell *cell;

	foreach(cell, resolver->sources)
	{
		OpenSource *source = lfirst(cell);

		if (source)
		{
			ExecDropSingleTupleTableSlot(source->slot);
			table_close(source->rel, NoLock);
		}
	}
	if (resolver->has_history)
		history_close(&resolver->history);
}

static OpenSource *
open_source(Resolver *resolver, int index)
{
	MemoryContext caller = MemoryContextSwitchTo(resolver->context);
	OpenSource *source;

	while (list_length(resolver->sources) <= index)
		resolver->sources = lappend(resolver->sources, NULL);
	source = list_nth(resolver->sources, index);
	if (source == NULL)
	{
		source = palloc(sizeof(OpenSource));
		source->rel = table_open(capture_source(index), NoLock);
		source->slot = table_slot_create(source->rel, NULL);
		lfirst(list_nth_cell(resolver->sources, index)) = source;
	}
	MemoryContextSwitchTo(caller);
	return source;
}

/* A version that this transaction has noted cannot be pruned before it ends. */
static void
try_row(Resolver *resolver, Outcome *outcome, const Note *note)
{
	ItemPointerData tid = note->tid;
	OpenSource *source;

	if (outcome->row || !OidIsValid(capture_source(note->source)))
		return;
	source = open_source(resolver, note->source);

	/* A thousand partitions must not keep a thousand buffers pinned. */
	if (resolver->last_row && resolver->last_row != source->slot)
		ExecClearTuple(resolver->last_row);
	resolver->last_row = source->slot;

	if (table_tuple_fetch_row_version(source->rel, &tid, SnapshotSelf, source->slot))
	{
		outcome->rel = source->rel;
		outcome->row = source->slot;
	}
}

/* Add one note of a key, in any order.  The outcome starts out all zero. */
void
outcome_add(Resolver *resolver, Outcome *outcome, const Note *note)
{
	NoteKind kind = note->kind;

	if (kind == NOTE_PUT || kind == NOTE_DELETE)
	{
		if (note->position > outcome->plain.position)
			outcome->plain = *note;
		return;
	}
	outcome->has_row_notes = true;
	outcome->swept |= kind == NOTE_SWEPT;
	outcome->rows_gained += (kind == NOTE_ROW_ADDED) - (kind == NOTE_ROW_REMOVED);
	if (kind != NOTE_SWEPT && kind != NOTE_ROW_REMOVED)
		try_row(resolver, outcome, note);
}

/* Fill in the key's value and lease.  Returns false if it is as it was. */
static bool
read_outcome(const Outcome *outcome, Event *event)
{
	bool has_plain = outcome->plain.position != 0;

	if (outcome->row)
	{
		Layout *layout = layout_for(outcome->rel);

		if (layout == NULL)
			elog(ERROR, "table \"%s\" is no longer tracked",
				 RelationGetRelationName(outcome->rel));
		event->value = encode_value(layout, outcome->row);
		event->lease = encode_lease(layout, outcome->row);
	}
	else if (has_plain && outcome->plain.kind == NOTE_PUT)
	{
		event->value = notes_value(&outcome->plain);
		event->lease = outcome->plain.lease;
	}
	return event->value || has_plain || outcome->swept || outcome->rows_gained < 0;
}

/* The version is all zero if the key has none. */
static bool
find_in_history(Resolver *resolver, text *key, Version *version)
{
	if (!resolver->has_history)
	{
		MemoryContext caller = MemoryContextSwitchTo(resolver->context);

		history_open(&resolver->history, resolver->snapshot, LATEST);
		resolver->has_history = true;
		MemoryContextSwitchTo(caller);
	}
	if (!history_find(&resolver->history, key, version))
		*version = (Version){0};
	return version_is_live(version);
}

/* Returns false if history must be asked. */
static bool
recall(Resolver *resolver, text *key, CachedVersion *cached, Version *version)
{
	ItemPointerData place;

	/* The keys of a bulk load are all new, which the cursor tells more cheaply. */
	if ((resolver->has_history && history_finds_nothing(&resolver->history)) ||
		!key_cache_version(resolver->space, key, cached, &place))
		return false;

#ifdef USE_ASSERT_CHECKING
	if (resolver->snapshot == NULL)
	{
		HistoryCursor history;
		bool live;

		history_open(&history, NULL, LATEST);
		live = history_find(&history, key, version) && version_is_live(version);
		Assert(live == (cached->version != 0));
		Assert(!live || (version->revision == cached->revision &&
						 version->event.create_revision == cached->create_revision &&
						 version->event.version == cached->version &&
						 version->event.lease == cached->lease));
		history_close(&history);
	}
#endif

	*version = (Version){
		.event = {.key = key,
				  .create_revision = cached->version != 0 ? cached->create_revision : 0,
				  .version = cached->version,
				  .lease = cached->version != 0 ? cached->lease : 0},
		.revision = cached->revision,
		.ticket = SMALL_TICKET(cached->revision),
		.value_size = cached->value_size,
	};
	return true;
}

/*
 * The newest version, without its value, of a key that was locked before the
 * resolver was first used.  Returns whether the key exists.
 */
bool
resolver_newest(Resolver *resolver, text *key, Version *version)
{
	CachedVersion cached;

	if (recall(resolver, key, &cached, version))
		return version_is_live(version);
	return find_in_history(resolver, key, version);
}

/* Find the key's newest version.  Returns true if the outcome is a row that equals it. */
static bool
find_stored(Resolver *resolver, const Outcome *outcome, const Event *event,
			Version *stored)
{
	CachedVersion cached;

	/* resync() compares the keys that it finds in history with history itself. */
	if (!outcome->swept && recall(resolver, event->key, &cached, stored) &&
		!(outcome->row && key_cache_may_equal(&cached, event->value)))
		return false;

	return find_in_history(resolver, event->key, stored) && outcome->row &&
		   event->lease == stored->event.lease &&
		   text_size(event->value) == stored->value_size &&
		   key_compare(event->value, history_value(&resolver->history)) == 0;
}

/* Make an event the successor of a version.  Returns the bytes that it supersedes. */
int64
event_follow(Event *event, const Version *stored)
{
	event->version = event->value ? stored->event.version + 1 : 0;
	if (!version_is_live(stored))
		return 0;

	event->replaces = stored->ticket;
	event->create_revision = event->value ? stored->event.create_revision : 0;
	return stored->value_size + (int64) text_size(event->key) * (event->value ? 1 : 2);
}

/* Compare the outcome with the key's newest version, which our locks keep so. */
void
outcome_resolve(Resolver *resolver, const Outcome *outcome, text *key, Change *change)
{
	Event *event = &change->event;
	Version stored;
	bool unchanged;

	*change = (Change){.event.key = key};
	if (!read_outcome(outcome, event))
		return;

	/* Every put is an event, but a row's change may be none. */
	unchanged = find_stored(resolver, outcome, event, &stored);
	change->is_event = version_is_live(&stored) ? !unchanged : event->value != NULL;
	change->old_lease = stored.event.lease;
	change->superseded = event_follow(event, &stored);

	/* A row that keeps its lease may be updated while the lease's end waits for it. */
	change->attaches =
		event->lease != 0 && (!outcome->row || event->lease != change->old_lease);
	change->new_row_lease = outcome->row ? event->lease : 0;
	change->moves_row = outcome->has_row_notes && (outcome->plain.position != 0 ||
												   change->old_lease != event->lease);
}

static void
sort_notes(NoteSorter *sorter, int64 from)
{
	sorter_begin(sorter);
	for (int64 position = from; position < notes_end();)
	{
		Note note;
		text *key = notes_read(&position, &note);

		sorter_add(sorter, key, &note);
		pfree(key);
	}
	sorter_finish(sorter);
}

/*
 * Visit each key that the notes from a position on touch, in order.  What a change
 * points to lasts only for the visit.
 */
void
resolve_all(int64 from, ChangeVisitor visit, void *arg)
{
	MemoryContext per_key = AllocSetContextCreate(CurrentMemoryContext, "etcdwatch key",
												  ALLOCSET_DEFAULT_SIZES);
	NoteSorter sorter;
	Resolver resolver;
	Note note;
	text *next;

	sort_notes(&sorter, from);
	resolver_open(&resolver, NULL);
	next = sorter_next(&sorter, &note);
	while (next)
	{
		text *key = next;
		Outcome outcome = {0};
		MemoryContext caller;
		Change change;

		for (;;)
		{
			outcome_add(&resolver, &outcome, &note);
			next = sorter_next(&sorter, &note);
			if (next == NULL || key_compare(next, key) != 0)
				break;
			pfree(next);
		}

		caller = MemoryContextSwitchTo(per_key);
		outcome_resolve(&resolver, &outcome, key, &change);
		visit(&change, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
		pfree(key);
	}
	resolver_close(&resolver);
	sorter_end(&sorter);
	MemoryContextDelete(per_key);
}
