/*
 * change.h
 *	  The way of a change, from a trigger or a put to a published revision.
 *
 * All state here belongs to the running transaction, and what a subtransaction
 * adds to it is taken back if that aborts.
 */
#ifndef ETCDWATCH_CHANGE_H
#define ETCDWATCH_CHANGE_H

#include "utils/tuplesort.h"

#include "table/table.h"

/* epoch.c */
typedef struct EpochStart
{
	Commit commit;
	int64 floor;
	uint32 restores;
	List *leases;
} EpochStart;

extern Space *space_current(void);
extern Space *space_ready(void);
extern const char *space_try_ready(Space *space);
extern void space_make_ready(Space *space);
extern void space_require_worker(Space *space);
extern EpochStart epoch_record(Space *space);
extern bool epoch_open(Space *space, const EpochStart *start, bool uncommitted);

/* notes.c.  A note says that a key was touched. */
typedef enum NoteKind
{
	NOTE_PUT,
	NOTE_DELETE,
	NOTE_ROW_ADDED,	  /* a row has taken the key */
	NOTE_ROW_CHANGED, /* the key's row has a new version */
	NOTE_ROW_REMOVED, /* a row has given up the key */
	NOTE_SWEPT		  /* the key goes, unless a row claims it */
} NoteKind;

typedef struct Note
{
	int64 position; /* of the value; it also tells which note is the later */
	int64 lease;
	union
	{
		int32 value_size; /* of a put */
		int32 source;	  /* of a row */
	};
	ItemPointerData tid;
	uint16 key_size;
	uint8 kind;
} Note;

/* sorter.c */
typedef struct NoteSorter
{
	Tuplesortstate *sort; /* begun only for a second note */
	bytea *single;
	MemoryContext context;
} NoteSorter;

extern void sorter_begin(NoteSorter *sorter);
extern void sorter_add(NoteSorter *sorter, const text *key, const Note *note);
extern void sorter_finish(NoteSorter *sorter);
extern text *sorter_next(NoteSorter *sorter, Note *note);
extern void sorter_end(NoteSorter *sorter);

/* capture.c */
typedef void (*RowVisitor)(Relation rel, const text *key, Note note, void *arg);

extern void capture_plain(const text *key, const text *value, int64 lease);
extern void capture_row(Relation rel, TupleTableSlot *old, TupleTableSlot *new);
extern void capture_truncate(Relation rel);
extern void capture_partition(TrackedTable *table, Oid relid, bool leaving);
extern void capture_table(const TrackedTable *table);
extern void capture_leased_rows(TrackedTable *table);
extern void capture_check_leases(TrackedTable *table, Oid member);
extern bool capture_table_is_pending(Oid relid);
extern bool capture_points_into(Oid relid);
extern bool capture_has_leased_rows(void);
extern void rows_visit(Relation rel, Layout *layout, Snapshot snapshot, RowVisitor visit,
					   void *arg);

/* lag.c */
typedef struct Portion
{
	RowSpan next; /* the table, and from which member and place on to look */
	int max_rows;

	/* What was tried, also if the transaction then fails. */
	RowSpan tried;
	int rows;
} Portion;

typedef enum PortionResult
{
	PORTION_DONE,
	PORTION_LOCKED,	 /* the table is */
	PORTION_AT_END,	 /* what is left lies before "next" */
	PORTION_FINISHED /* the keys do not lag */
} PortionResult;

extern bool lag_is_possible(const TrackedTable *table);
extern void lag_begin(const TrackedTable *table);
extern void lag_or_capture(const TrackedTable *table);
extern PortionResult lag_follow(Portion *portion);
extern void lag_set_aside(Portion *portion, const char *error);
extern double lag_progress(const TrackedTable *table, char **error);

/* resolve.c */
typedef struct Resolver
{
	Space *space;
	Snapshot snapshot;
	bool has_history; /* is the cursor open? */
	HistoryCursor history;
	MemoryContext context;
	List *sources; /* opened as needed */
	TupleTableSlot *last_row;
} Resolver;

extern void resolver_open(Resolver *resolver, Snapshot snapshot);
extern bool resolver_newest(Resolver *resolver, text *key, Version *version);
extern int64 event_follow(Event *event, const Version *stored);
extern void resolver_close(Resolver *resolver);

/* own.c */
extern bool own_refresh(const KeyRange *range);
extern bool own_has(text *key);
extern text *own_next_key(text *from);
extern bool own_version(Resolver *resolver, text *key, Version *version);
extern List *own_row_keys_of_lease(int64 lease);

/* intents.c */
typedef enum IntentKind
{
	INTENT_GRANT,		  /* start the lease's clock */
	INTENT_EXTEND,		  /* store a long lease's renewal */
	INTENT_END_LEASE,	  /* forget the lease */
	INTENT_STRIP_LEASE,	  /* some of its keys go because it has ended */
	INTENT_FENCE,		  /* commit only if the token holds the lock */
	INTENT_CHECK_KEY,	  /* commit only if the table still has its key */
	INTENT_COMPACT,		  /* raise the floor */
	INTENT_BACKLOG,		  /* call a reaper for keys that lag */
	INTENT_FIRST_EPOCH,	  /* let workers into the space */
	INTENT_RESTORE,		  /* ask for a new epoch */
	INTENT_DROP_SPACE,	  /* of an extension, or of a whole database */
	INTENT_DROP_ROLE,	  /* have workers end its leases */
	INTENT_RESTART_WORKER /* its settings have changed */
} IntentKind;

typedef struct Intent
{
	IntentKind kind;
	SubTransactionId subxact;
	Space *space;
	Deadline *entry; /* of a lease that is granted or ended */
	union
	{
		LeaseTerms lease;
		struct
		{
			text *name;
			int64 token;
		} fence;
		int64 floor;
		Oid relid;
		struct
		{
			Oid database;
			Oid extension;
		} target;
	};
} Intent;

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared here */
#define for_each_intent(intent)                                                          \
	for (Intent *intent = intents; intent < intents + intent_count; intent++)
/* NOLINTEND(bugprone-macro-parentheses) */

extern Intent *intents;
extern int intent_count;

extern void intent_add(Intent intent);
extern void intent_grant_lease(Space *space, const LeaseTerms *terms);
extern void intent_end_lease(Space *space, const LeaseTerms *terms);

/* liveness.c */
extern LeaseState lease_visit(Space *space, LeaseVisit *visit);
extern bool lease_is_alive(Space *space, int64 id);
extern void lease_check_owner(const LeaseTerms *terms);
extern LeaseVisit lease_require(Space *space, int64 id);

/* guard.c */
extern void guard_add_fence(Space *space, text *name, int64 token);
extern bool guard_would_wait(Space *space, int64 lease);
extern bool guard_await_attachers(int64 lease, bool wait);
extern bool guard_await_fenced(const PlainKey *lock, bool wait);

/* commit.c */
extern void commit_init(void);

#endif
