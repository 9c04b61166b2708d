/*
 * internal.h
 *	  What only the files of this layer call.
 */
#ifndef ETCDWATCH_CHANGE_INTERNAL_H
#define ETCDWATCH_CHANGE_INTERNAL_H

#include "change/block.h"

/* For qsort() and its kin. */
static inline int
compare_int64(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) -
		   (*(const int64 *) a < *(const int64 *) b);
}

/* draft.c.  The events of one revision, as they are found. */
typedef struct Draft
{
	Space *space;
	EventSet set;
	int64 ticket;	/* if large */
	bool sealed;	/* with events, at least once */
	int64 resolved; /* the notes before this position */

	/* Events not yet written: all of them, if the transaction is small. */
	MemoryContext portion_context;
	Event *portion;
	int portion_count;
	int portion_capacity;
	int64 portion_bytes;

	StringInfoData attachments; /* an array of lease ids */
	int64 *ended_leases;		/* sorted */
	int ended_count;
} Draft;

extern Draft *draft_create(void);
extern void draft_resolve(Draft *draft);
extern void draft_take_block(Draft *draft, const RevisionBlock *block);
extern int64 *draft_attachments(Draft *draft, int *count);

/* phantoms.c */
extern RangeCheck *phantoms_check(Space *space);
extern void phantoms_settle(Space *space, const RangeCheck *check, bool wait,
							bool hold_off);
extern void phantoms_roll_back(SubTransactionId subxact);
extern void phantoms_reset(void);

/* notes.c */
extern void notes_append(Note note, const text *key, const text *value);
extern int64 notes_end(void);
extern text *notes_read(int64 *position, Note *note);
extern text *notes_value(const Note *note);
extern void notes_roll_back(SubTransactionId subxact);
extern void notes_close(void);
extern void notes_require_open(void);
extern void notes_reset(void);

/* capture.c */
extern void capture_generation(const TrackedTable *table);
extern void capture_unchanged_row(Relation rel, TupleTableSlot *row);
extern bool capture_has_whole(Oid relid);
extern bool capture_any(void);
extern bool capture_has_plain(void);
extern bool capture_has_rows_in(const KeyRange *range);
extern bool capture_is_for(Oid extension);
extern void capture_refresh(void);
extern List *capture_changed_prefixes(void);
extern Oid capture_source(int index);
extern void capture_roll_back(SubTransactionId subxact);
extern void capture_reset(void);

/* resolve.c */

/* What the notes of one key add up to. */
typedef struct Outcome
{
	Note plain;			 /* the last put or delete, if its position is not zero */
	Relation rel;		 /* where the row is that has the key now, if there is one */
	TupleTableSlot *row; /* that row */
	bool has_row_notes;
	bool swept;
	int rows_gained;
} Outcome;

typedef struct Change
{
	bool is_event;
	Event event;		 /* filled in whenever the key was touched */
	int64 old_lease;	 /* of the stored version */
	int64 superseded;	 /* bytes that this adds to history */
	bool attaches;		 /* the lease must still be alive at commit */
	bool moves_row;		 /* leased_rows must follow */
	int64 new_row_lease; /* to this lease */
} Change;

typedef void (*ChangeVisitor)(Change *change, void *arg);

extern void outcome_add(Resolver *resolver, Outcome *outcome, const Note *note);
extern void outcome_resolve(Resolver *resolver, const Outcome *outcome, text *key,
							Change *change);
extern void resolve_all(int64 from, ChangeVisitor visit, void *arg);

/* own.c */
extern void own_roll_back(void);
extern void own_reset(void);

/* intents.c */
extern List *intents_before_guard(void);
extern void intents_after_guard(List *long_leases);
extern void intents_carry_out(void);
extern void intents_roll_back(SubTransactionId subxact);
extern void intents_reset(void);

/* guard.c */
extern void guard_check(Space *space, const int64 *leases, int count, bool wait);
extern void guard_reset(void);

#endif
