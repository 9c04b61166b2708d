/*
 * own.c
 *	  Shows a transaction its own changes.
 *
 * This is an index of the notes by key.  It is built only if the transaction
 * reads after it has written, and then follows the notes as they come and go.
 * Notes of rows, which can be many, are left out until one of their tables is read.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "change/internal.h"

typedef struct KeyNode
{
	RBTNode tree;
	text *key;
	struct IndexedNote *newest;
} KeyNode;

typedef struct IndexedNote
{
	Note note;
	KeyNode *node;
	struct IndexedNote *older_of_key;
	struct IndexedNote *older;
} IndexedNote;

/* The keys that a row has had with a lease.  They may have moved on since. */
typedef struct LeaseKeys
{
	int64 lease;
	List *keys;
} LeaseKeys;

static struct
{
	RBTree *tree;
	IndexedNote *newest;
	int64 indexed;
	HTAB *leases;
	bool with_rows;
} own;

static int
compare_nodes(const RBTNode *a, const RBTNode *b, void *arg)
{
	return key_compare(((const KeyNode *) a)->key, ((const KeyNode *) b)->key);
}

static void
keep_existing(RBTNode *existing, const RBTNode *duplicate, void *arg)
{
	pfree(((const KeyNode *) duplicate)->key);
}

static RBTNode *
allocate_node(void *arg)
{
	return palloc(sizeof(KeyNode));
}

static void
index_lease(int64 lease, text *key)
{
	LeaseKeys *entry;
	bool found;

	if (own.leases == NULL)
	{
		HASHCTL control = {.keysize = sizeof(int64),
						   .entrysize = sizeof(LeaseKeys),
						   .hcxt = TopTransactionContext};

		own.leases = hash_create("etcdwatch own leases", 16, &control,
								 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	entry = hash_search(own.leases, &lease, HASH_ENTER, &found);
	if (!found)
		entry->keys = NIL;
	entry->keys = lappend(entry->keys, key);
}

static void
index_next_note(void)
{
	int64 position = own.indexed;
	Note note;
	KeyNode sought = {.key = notes_read(&position, &note)};
	IndexedNote *indexed;
	bool is_new;

	if (!own.with_rows && note.kind != NOTE_PUT && note.kind != NOTE_DELETE)
	{
		pfree(sought.key);
		own.indexed = position;
		return;
	}
	indexed = palloc(sizeof(IndexedNote));
	indexed->note = note;

	indexed->node = (KeyNode *) rbt_insert(own.tree, &sought.tree, &is_new);
	if (indexed->note.lease != 0 && indexed->note.kind != NOTE_PUT)
		index_lease(indexed->note.lease, indexed->node->key);

	indexed->older_of_key = indexed->node->newest;
	indexed->older = own.newest;
	indexed->node->newest = own.newest = indexed;
	own.indexed = position;
}

/* Call this before the others.  Returns false if nothing in the range was changed. */
bool
own_refresh(const KeyRange *range)
{
	bool needs_rows = capture_has_rows_in(range);
	MemoryContext caller;

	if (!capture_any() || !(needs_rows || capture_has_plain()))
		return false;
	if (needs_rows)
		capture_refresh();
	if (needs_rows && !own.with_rows)
	{
		own_reset();
		own.with_rows = true;
	}

	caller = MemoryContextSwitchTo(TopTransactionContext);
	if (own.tree == NULL)
		own.tree = rbt_create(sizeof(KeyNode), compare_nodes, keep_existing,
							  allocate_node, NULL, NULL);
	while (own.indexed < notes_end())
		index_next_note();
	MemoryContextSwitchTo(caller);
	return true;
}

static IndexedNote *
newest_note(text *key)
{
	KeyNode sought = {.key = key};
	KeyNode *node = own.tree ? (KeyNode *) rbt_find(own.tree, &sought.tree) : NULL;

	return node ? node->newest : NULL;
}

/* Is there a note for the key?  It may add up to no event. */
bool
own_has(text *key)
{
	return newest_note(key) != NULL;
}

/* The first key from this one on that may have changed; or NULL. */
text *
own_next_key(text *from)
{
	KeyNode sought = {.key = from};
	KeyNode *node = (KeyNode *) rbt_lower_bound(own.tree, &sought.tree, compare_nodes);

	return node ? node->key : NULL;
}

/*
 * The version that committing now would give a key.  Returns false if it would give
 * none.
 */
bool
own_version(Resolver *resolver, text *key, Version *version)
{
	Outcome outcome = {0};
	Change change;

	for (IndexedNote *indexed = newest_note(key); indexed;
		 indexed = indexed->older_of_key)
	{
		outcome_add(resolver, &outcome, &indexed->note);

		/* Nothing older can overrule a live row, or a put or a delete. */
		if (outcome.row || outcome.plain.position != 0)
			break;
	}
	outcome_resolve(resolver, &outcome, key, &change);
	*version =
		(Version){.event = change.event, .value_size = text_size(change.event.value)};
	return change.is_event;
}

/* The keys that this transaction's rows have had on a lease, in no order. */
List *
own_row_keys_of_lease(int64 lease)
{
	LeaseKeys *entry =
		own.leases ? hash_search(own.leases, &lease, HASH_FIND, NULL) : NULL;

	return entry ? entry->keys : NIL;
}

/* Call this after the notes were cut back. */
void
own_roll_back(void)
{
	while (own.newest && own.newest->note.position > notes_end())
	{
		IndexedNote *indexed = own.newest;

		indexed->node->newest = indexed->older_of_key;
		own.newest = indexed->older;
		pfree(indexed);
	}
	own.indexed = Min(own.indexed, notes_end());
}

void
own_reset(void)
{
	memset(&own, 0, sizeof(own));
}
