/*
 * recording.h
 *	  What the clients asked and were told, and what was done to the servers.
 *
 * Every field is an int64_t and 0 when unused, so that one table can drive both
 * directions of the text form.
 */
#ifndef ROBUSTNESS_RECORDING_H
#define ROBUSTNESS_RECORDING_H

#include <stdio.h>

#include "keys.h"

enum Ending
{
	ENDING_NONE,
	ENDING_RESTART,
	ENDING_CRASH,
	ENDING_FAILOVER
};

/* The time from one start, recovery or promotion of the primary to the next. */
typedef struct Era
{
	int64_t ending;
	int64_t async;	 /* synchronous_commit was off */
	int64_t opening; /* the revision when clients were let in */
} Era;

/*
 * Eras count from 1. A standby has none: what it shows is never lost, as it is
 * always the one to be promoted, so it must agree with the end of the history.
 */
#define STANDBY_ERA 0

enum Action
{
	ITEM_PUT,	 /* a step of a write, an event, or an entry that was read */
	ITEM_DELETE, /* a step of a write, or an event */

	/* What a write found, and locked until its commit. */
	ITEM_SAME,	 /* the key's mod_revision is "revision" */
	ITEM_EXISTS, /* the key exists */
	ITEM_HOLDS,	 /* the lock is still held with "value" */

	/* What a write found in passing. */
	ITEM_DIFFERS, /* the key's mod_revision is not "revision" */
	ITEM_ABSENT,  /* the key does not exist */

	/* The other steps of a request. Its keys run from "key" to "last", if that is set. */
	ITEM_CLEAR,
	ITEM_FETCH,	  /* at most "count" entries, if that is set */
	ITEM_COMPARE, /* "field" stands in "relation" to "value" */
	ITEM_ENTRY,	  /* belongs to the answer before it */

	/* These have no key. A txn is the first three, each followed by "count" things. */
	ITEM_IF,
	ITEM_THEN,
	ITEM_ELSE,
	ITEM_ANSWER /* after the whole request, one for each step that ran: see format.h */
};

/* These two are numbered as in etcd's Compare. */
enum ComparedField
{
	FIELD_VERSION,
	FIELD_CREATE,
	FIELD_MOD,
	FIELD_VALUE,
	FIELD_LEASE
};

enum Relation
{
	RELATION_EQUAL,
	RELATION_GREATER,
	RELATION_LESS,
	RELATION_UNEQUAL
};

typedef struct Item
{
	int64_t action;
	int64_t key;
	int64_t revision;
	int64_t value;
	int64_t prev;
	int64_t create;
	int64_t version;
	int64_t lease;

	/* Only in a request. */
	int64_t last;
	int64_t field;
	int64_t relation;
	int64_t count;
	int64_t flag;
} Item;

enum Kind
{
	OP_WRITE,	/* a transaction, or the taking or release of a lock */
	OP_REQUEST, /* one request of a batch, or to a gateway */
	OP_REVISION,
	OP_GET,
	OP_RANGE,
	OP_PAGE, /* a range at a revision */
	OP_COPY, /* revision() and a table, under REPEATABLE READ */
	OP_WATCH,
	OP_COMPACT,
	OP_GRANT,
	OP_RENEW,
	OP_REVOKE,
	OP_LISTEN /* a wait for a notification that covers the cursor */
};

enum Outcome
{
	OUTCOME_OK,
	OUTCOME_UNKNOWN,  /* a fault took the answer away */
	OUTCOME_FAILED,	  /* rolled back, on purpose or by a fault */
	OUTCOME_GONE,	  /* WL001 */
	OUTCOME_FUTURE,	  /* WL002 */
	OUTCOME_NO_LEASE, /* WL003 */
	OUTCOME_FENCED,	  /* WL004 */
	OUTCOME_BUSY,	  /* the request is to be sent again, alone */
	OUTCOME_ERROR	  /* an error that no fault explains */
};

/* A revision that a client holds on to, and how it came by it. */
typedef struct Cursor
{
	int64_t revision;
	int64_t key;	  /* the last key of a page, or of an unfinished revision */
	int64_t origin;	  /* the era that handed it out */
	int64_t obtained; /* when */
	int64_t witness;  /* the newest revision of which its holder saw an event */
} Cursor;

typedef struct Op
{
	int64_t kind;
	int64_t outcome;
	int64_t client;
	int64_t era;
	int64_t standby; /* sent to a standby, which may have been promoted meanwhile */
	int64_t gateway; /* sent to the one with this number */
	int64_t start;
	int64_t commit; /* when a write began to commit */
	int64_t end;

	/* The request. */
	Cursor cursor;
	int64_t first; /* the keys asked for, both included */
	int64_t last;
	int64_t limit;
	int64_t bare; /* the answer has no revisions or versions */
	int64_t split;
	int64_t with_prev;
	int64_t audit;	 /* part of the watch from which the model is built */
	int64_t flushed; /* a write that synchronous_commit = off must not lose */
	int64_t lease;
	int64_t ttl;
	int64_t batch;	 /* the number of requests in its batch */
	int64_t follows; /* the revision of the one before it there */

	/* The answer. */
	int64_t revision; /* from revision(), a progress row or a response */
	int64_t wrote;	  /* that revision is its own */
	int64_t revision_key;
	int64_t more;
	int64_t token;

	Item *items;
	size_t item_count;
} Op;

typedef struct Recording
{
	Era *eras; /* era N is at N - 1 */
	size_t era_count;
	Op *ops; /* in the order of their ends */
	size_t op_count;
} Recording;

static inline int64_t
item_last(const Item *item)
{
	return larger(item->key, item->last);
}

extern Item *op_add(Op *op, int64_t action, int64_t key);
extern void op_print(const Op *op, size_t max_items, FILE *file);
extern bool recording_save(const Recording *recording, const char *path);
extern void recording_load(Recording *recording, const char *path);
extern void recording_free(Recording *recording);

#endif
