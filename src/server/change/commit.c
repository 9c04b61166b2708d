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
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "change/internal.h"

#define BARRIER_POLL MILLISECONDS(1)

typedef struct NewGeneration
{
	text *prefix;
	TrackedTable *table;
} NewGeneration;

static bool has_work = false;  /* this transaction went through commit_changes() */
static bool committed = false; /* and has yet to publish */
static bool must_flush = false;
static RevisionBlock block;	 /* with no sets, unless a batch has submitted one */
static Numbers numbers;		 /* all zero until it is numbered */
static Numbers last_numbers; /* of the session */

static bool
may_wait(void)
{
	return block.count == 0 || block.waits;
}

static void
guard(Draft *draft)
{
	List *long_leases = intents_before_guard();
	int count;
	int64 *leases = draft_attachments(draft, &count);

	guard_check(draft->space, leases, count, may_wait());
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

/* Get ready to be in flight, where nothing may wait. */
static RowWriter *
prepare_to_write(const Draft *draft, const EventSet *sets, int count, List *generations)
{
	RowWriter *writer = history_begin_writing(sets, count);

	if (generations != NIL)
		generations_lock_for_writing();

	/* Flushed now, a large transaction's WAL does not keep it in flight for long. */
	if (draft->ticket != 0 && synchronous_commit != SYNCHRONOUS_COMMIT_OFF)
		XLogFlush(XactLastRecEnd);
	return writer;
}

/* Returns history, open for the revisions that it took. */
static RowWriter *
number(Draft *draft, const EventSet *sets, int count, List *generations, Commit *commits)
{
	int64 heed_until = NEVER; /* barriers may follow each other, but we wait for one */
	bool overtaken = false;

	for (;;)
	{
		RangeCheck *check = phantoms_check(draft->space);
		RowWriter *writer = prepare_to_write(draft, sets, count, generations);
		Numbering numbering =
			head_number(draft->space, sets, count, check,
						heed_until == NEVER || clock_now() < heed_until, commits);

		if (numbering != NUMBERED)
			history_end_writing(writer);
		switch (numbering)
		{
			case NUMBERED:
				barrier_lower();
				return writer;
			case NUMBERING_NEEDS_EPOCH:
				space_make_ready(draft->space);
				break;
			case NUMBERING_HELD_OFF:
				heed_until = Min(heed_until, clock_after(LONGEST_BARRIER));
				sleep_until(clock_after(BARRIER_POLL), WAIT_HEAD);
				break;
			case NUMBERING_OVERTAKEN:
				phantoms_settle(draft->space, check, may_wait(), overtaken);
				draft_resolve(draft);
				overtaken = true;
				injection_point("commit-overtaken");
				break;
		}
	}
}

static void
number_and_write(Draft *draft, List *generations)
{
	const EventSet *sets = block.count > 1 ? block.sets : &draft->set;
	int count = Max(block.count, 1);
	Commit *commits = palloc(count * sizeof(Commit));
	RowWriter *writer = number(draft, sets, count, generations, commits);
	ListCell *cell;

	numbers =
		(Numbers){commits->previous, commits->revision, commits[count - 1].revision};

	if (sets->events)
		history_write(writer, sets, count, commits);
	else
		commit_write(commits, draft->ticket, sets->count);
	history_end_writing(writer);
	foreach(cell, generations)
	{
		NewGeneration *generation = lfirst(cell);

		generation_begin(generation->prefix, generation->table, commits->revision);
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
	if (has_notes || block.count > 0 || has_intent(INTENT_FENCE))
		draft->space = space_ready();
	draft_take_block(draft, &block);
	if (has_notes)
	{
		draft_resolve(draft);
		generations = find_new_generations();
	}
	injection_point("commit-resolved");

	guard(draft);
	injection_point("commit-guarded");

	if (draft->set.count > 0 || block.count > 0 || generations != NIL)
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

/*
 * Have the commit number and write these events, and flush them.  They must be in
 * TopTransactionContext, their keys locked, and the transaction without notes.
 */
void
commit_submit_block(const RevisionBlock *submitted)
{
	Assert(!capture_any() && block.count == 0 &&
		   (submitted->count == 1 || !submitted->waits));
	block = *submitted;
	commit_require_flush();
}

/* Of this session's last commit that had a revision; all zero if there was none. */
Numbers
commit_last_numbers(void)
{
	return last_numbers;
}

static void
before_commit(void)
{
	/* Only now can no SET and no savepoint take this back. */
	if (must_flush && synchronous_commit == SYNCHRONOUS_COMMIT_OFF)
		(void) set_config_option("synchronous_commit", "local", PGC_USERSET,
								 PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
	has_work = capture_any() || intent_count > 0 || block.count > 0;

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
	block.count = 0;
	numbers = (Numbers){0};
	notes_reset();
	phantoms_reset();
	capture_reset();
	own_reset();
	guard_reset();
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
	if (numbers.last != 0)
		last_numbers = numbers;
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
	phantoms_roll_back(subxact);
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
