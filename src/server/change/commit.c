/*
 * commit.c
 *	  Steps 2 to 5: what happens as a transaction ends.
 *
 * commit_changes() resolves, guards and numbers, and writes history.  publish()
 * moves the head and wakes waiters, after the commit.  Between the two the
 * revision is in flight, and no lock that other writers need is held.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "lib/qunique.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "change/change.h"
#include "change/flush.h"

/*
 * A transaction with more than this is large.  It writes its events under a
 * ticket before it is numbered, so as not to hold up the head.
 */
#define MAX_BATCH_EVENTS 1000
#define MAX_BATCH_BYTES (2 * 1024 * 1024)

typedef struct Draft
{
	Space *space;
	EventSet set;
	int64 ticket; /* if large */

	/* Events not yet written: all of them, if the transaction is small. */
	MemoryContext batch_context;
	Event *batch;
	int batch_count;
	int batch_capacity;
	int64 batch_bytes;

	StringInfoData attachments; /* an array of lease ids */
	int64 *ended_leases;		/* sorted */
	int ended_count;
} Draft;

typedef struct NewGeneration
{
	text *prefix;
	TrackedTable *table;
} NewGeneration;

static bool has_work = false;  /* this transaction went through commit_changes() */
static bool committed = false; /* and has yet to publish */
static bool must_flush = false;

static int
compare_int64(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) -
		   (*(const int64 *) a < *(const int64 *) b);
}

static Draft *
draft_create(void)
{
	Draft *draft = palloc0(sizeof(Draft));

	draft->batch_context = AllocSetContextCreate(CurrentMemoryContext, "etcdwatch events",
												 ALLOCSET_DEFAULT_SIZES);
	draft->batch_capacity = 4;
	draft->batch = palloc(draft->batch_capacity * sizeof(Event));
	initStringInfo(&draft->attachments);

	draft->ended_leases = palloc(intent_count * sizeof(int64));
	for_each_intent(intent)
	{
		if (intent->kind == INTENT_END_LEASE || intent->kind == INTENT_STRIP_LEASE)
			draft->ended_leases[draft->ended_count++] = intent->lease.id;
	}
	qsort(draft->ended_leases, draft->ended_count, sizeof(int64), compare_int64);
	return draft;
}

static void
write_large_batch(Draft *draft)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (draft->ticket == 0)
	{
		draft->ticket = LARGE_TICKET(head_draw(draft->space, 0));
		draft->set.first_key = text_copy(draft->batch[0].key);
	}
	else
		pfree(draft->set.last_key);
	draft->set.last_key = text_copy(draft->batch[draft->batch_count - 1].key);

	MemoryContextSwitchTo(draft->batch_context);
	history_write(draft->ticket, draft->batch, draft->batch_count, NULL);
	MemoryContextSwitchTo(caller);

	/* Wake the WAL writer, so that this backend need not write and flush all itself. */
	XLogSetAsyncXactLSN(XactLastRecEnd);

	MemoryContextReset(draft->batch_context);
	draft->batch_count = 0;
	draft->batch_bytes = 0;
}

static void
add_event(Draft *draft, const Event *event)
{
	MemoryContext caller;
	Event *copy;

	if (draft->batch_count == MAX_BATCH_EVENTS || draft->batch_bytes > MAX_BATCH_BYTES)
		write_large_batch(draft);
	if (draft->batch_count == draft->batch_capacity)
	{
		draft->batch_capacity *= 4;
		draft->batch = repalloc(draft->batch, draft->batch_capacity * sizeof(Event));
	}

	caller = MemoryContextSwitchTo(draft->batch_context);
	copy = &draft->batch[draft->batch_count++];
	*copy = *event;
	copy->key = text_copy(event->key);
	copy->value = text_copy(event->value);
	MemoryContextSwitchTo(caller);

	draft->batch_bytes += text_size(event->key) + text_size(event->value);
	draft->set.count++;
}

static void
add_attachment(Draft *draft, int64 lease)
{
	StringInfo all = &draft->attachments;

	if (all->len == 0 || ((int64 *) (all->data + all->len))[-1] != lease)
		appendBinaryStringInfo(all, (char *) &lease, sizeof(lease));
}

static void
add_change(Change *change, void *arg)
{
	Draft *draft = arg;
	Event *event = &change->event;

	if (change->moves_row)
		leased_row_move(event->key, change->old_lease, change->new_row_lease);
	if (change->attaches)
		add_attachment(draft, event->lease);
	if (!change->is_event)
		return;

	if (event->value == NULL && bsearch(&change->old_lease, draft->ended_leases,
										draft->ended_count, sizeof(int64), compare_int64))
		event->lease = change->old_lease;
	draft->set.superseded += change->superseded;
	add_event(draft, event);
}

static void
resolve(Draft *draft)
{
	/* Only after this are all the keys locked, whose newest versions we must see. */
	capture_refresh();
	resolve_all(add_change, draft);

	if (draft->ticket != 0 || draft->batch_bytes > MAX_BATCH_BYTES)
		write_large_batch(draft);
	else if (draft->batch_count > 0)
	{
		draft->set.events = draft->batch;
		draft->set.first_key = draft->batch[0].key;
		draft->set.last_key = draft->batch[draft->batch_count - 1].key;
	}
}

static void
guard(Draft *draft)
{
	List *long_leases = intents_before_guard();
	int64 *leases = (int64 *) draft->attachments.data;
	size_t count = draft->attachments.len / sizeof(int64);

	qsort(leases, count, sizeof(int64), compare_int64);
	guard_check(draft->space, leases,
				(int) qunique(leases, count, sizeof(int64), compare_int64));
	intents_after_guard(long_leases);
}

static List *
find_new_generations(void)
{
	List *generations = NIL;
	ListCell *cell;

	foreach(cell, capture_changed_prefixes())
	{
		NewGeneration *generation = palloc(sizeof(NewGeneration));

		*generation = (NewGeneration){lfirst(cell), tracked_by_prefix(lfirst(cell))};
		if (!generation_is_current(generation->prefix, generation->table))
			generations = lappend(generations, generation);
	}
	return generations;
}

static void
number_and_write(Draft *draft, List *generations)
{
	EventSet *set = &draft->set;
	Commit commit;
	ListCell *cell;

	history_lock_for_writing(set);
	if (generations != NIL)
		generations_lock_for_writing();

	/* Flushed now, a large transaction's WAL does not keep it in flight for long. */
	if (draft->ticket != 0 && synchronous_commit != SYNCHRONOUS_COMMIT_OFF)
		XLogFlush(XactLastRecEnd);

	while (!head_number(draft->space, set, &commit))
		space_make_ready(draft->space);

	if (set->events)
		history_write(SMALL_TICKET(commit.revision), set->events, (int) set->count,
					  &commit);
	else
		commit_write(&commit, draft->ticket, set->count);
	foreach(cell, generations)
	{
		NewGeneration *generation = lfirst(cell);

		generation_begin(generation->prefix, generation->table, commit.revision);
	}
	injection_point("commit-numbered");
}

static bool
has_intent(IntentKind kind)
{
	for_each_intent(intent)
	{
		if (intent->kind == kind)
			return true;
	}
	return false;
}

static void
commit_changes(void)
{
	bool has_notes = capture_any() && capture_is_for(store_extension());
	Draft *draft = draft_create();
	List *generations = NIL;

	/* A restore has neither, and must not begin an epoch. */
	if (has_notes || has_intent(INTENT_FENCE))
		draft->space = space_ready();
	if (has_notes)
	{
		resolve(draft);
		generations = find_new_generations();
	}
	injection_point("commit-resolved");

	guard(draft);
	injection_point("commit-guarded");

	if (draft->set.count > 0 || generations != NIL)
		number_and_write(draft, generations);
}

/*
 * Have this transaction's commit flushed, at least locally, whatever
 * synchronous_commit says.  ForceSyncCommit() would also make each standby flush
 * its control file as it replays that commit.
 */
void
commit_require_flush(void)
{
	must_flush = true;
}

static void
before_commit(void)
{
	/* Only now can no SET and no savepoint take this back. */
	if (must_flush && synchronous_commit == SYNCHRONOUS_COMMIT_OFF)
		(void) set_config_option("synchronous_commit", "local", PGC_USERSET,
								 PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
	has_work = capture_any() || intent_count > 0;

	/* This transaction may have dropped the extension. */
	if (has_work && OidIsValid(store_extension()))
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		CommandCounterIncrement(); /* DROP INDEX CONCURRENTLY commits without one */
		PushActiveSnapshot(GetLatestSnapshot()); /* for TOAST */
		commit_changes();
		PopActiveSnapshot();
		MemoryContextSwitchTo(caller);
	}
	notes_close();
}

/* COMMIT PREPARED runs no callback, so nothing could be published. */
static void
before_prepare(void)
{
	bool refused = capture_any();

	for_each_intent(intent)
		refused |= intent->kind != INTENT_CHECK_KEY;
	if (refused)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot PREPARE a transaction that has changed etcdwatch keys "
						"or leases, or has called fence")));
	before_commit();
}

static void
reset(void)
{
	has_work = committed = must_flush = false;
	notes_reset();
	capture_reset();
	own_reset();
	intents_reset();
}

/*
 * This runs once the commit's locks are released and its invalidations sent.
 * So whoever sees the revision also sees its rows and its DDL.
 */
static void
publish(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	if (!committed || phase != RESOURCE_RELEASE_AFTER_LOCKS)
		return;
	committed = false;
	head_finish(true);
	intents_carry_out();
	reset();
	injection_point("commit-published");
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT)
		before_commit();
	else if (event == XACT_EVENT_PRE_PREPARE)
		before_prepare();
	else if (event == XACT_EVENT_COMMIT && has_work)
	{
		committed = true;
		injection_point("commit-visible");
	}
	else if (event == XACT_EVENT_ABORT)
	{
		if (has_work)
			injection_point("abort-visible");
		head_finish(false);
		intents_roll_back(TopSubTransactionId);
		reset();
	}
	else if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE)
		reset();
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId subxact,
						SubTransactionId parent, void *arg)
{
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	notes_roll_back(subxact);
	own_roll_back();
	capture_roll_back(subxact);
	intents_roll_back(subxact);
}

/*
 * Callbacks run newest first, so only those of libraries that were preloaded
 * earlier run after ours.  See notes_require_open().
 */
void
commit_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
	RegisterResourceReleaseCallback(publish, NULL);
}
