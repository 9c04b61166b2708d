/*
 * draft.c
 *	  Collects the events of the revision that a transaction is about to commit.
 *
 * A transaction with many is large.  It writes them in portions, under a ticket,
 * before it is numbered, so as not to hold up the head.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "lib/qunique.h"
#include "utils/memutils.h"

#include "change/internal.h"

#define MAX_PORTION_EVENTS 1000
#define MAX_PORTION_BYTES (2 * 1024 * 1024)

static int
compare_events(const void *a, const void *b, void *unused)
{
	return key_compare(((const Event *) a)->key, ((const Event *) b)->key);
}

static void
span_events(EventSet *set, Event *events, int64 count)
{
	set->events = events;
	set->first_key = events[0].key;
	set->last_key = events[count - 1].key;
}

/* Events come in order, but for the newcomers of a range delete. */
static void
order_portion(Draft *draft, EventSet *set)
{
	if (draft->sealed)
		qsort_interruptible(draft->portion, draft->portion_count, sizeof(Event),
							compare_events, NULL);
	span_events(set, draft->portion, draft->portion_count);
}

/* Begin an empty draft, for the transaction's commit. */
Draft *
draft_create(void)
{
	Draft *draft = palloc0(sizeof(Draft));

	draft->portion_context = AllocSetContextCreate(
		CurrentMemoryContext, "etcdwatch events", ALLOCSET_DEFAULT_SIZES);
	draft->portion_capacity = 4;
	draft->portion = palloc(draft->portion_capacity * sizeof(Event));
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
write_portion(Draft *draft)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	EventSet *set = &draft->set;
	EventSet portion;

	if (draft->ticket == 0)
	{
		draft->ticket = LARGE_TICKET(head_draw(draft->space, 0));
		set->events = NULL;
		set->first_key = set->last_key = NULL;
	}
	order_portion(draft, &portion);
	if (set->first_key == NULL || key_compare(portion.first_key, set->first_key) < 0)
		set->first_key = text_copy(portion.first_key);
	if (set->last_key == NULL || key_compare(portion.last_key, set->last_key) > 0)
		set->last_key = text_copy(portion.last_key);

	MemoryContextSwitchTo(draft->portion_context);
	history_write_large(draft->ticket, draft->portion, draft->portion_count);
	MemoryContextSwitchTo(caller);

	/* Wake the WAL writer, so that this backend need not write and flush all itself. */
	XLogSetAsyncXactLSN(XactLastRecEnd);

	MemoryContextReset(draft->portion_context);
	draft->portion_count = 0;
	draft->portion_bytes = 0;
}

static void
add_event(Draft *draft, const Event *event)
{
	MemoryContext caller;
	Event *copy;

	if (draft->portion_count == MAX_PORTION_EVENTS ||
		draft->portion_bytes > MAX_PORTION_BYTES)
		write_portion(draft);
	if (draft->portion_count == draft->portion_capacity)
	{
		draft->portion_capacity *= 4;
		draft->portion =
			repalloc(draft->portion, draft->portion_capacity * sizeof(Event));
	}

	caller = MemoryContextSwitchTo(draft->portion_context);
	copy = &draft->portion[draft->portion_count++];
	*copy = *event;
	copy->key = text_copy(event->key);
	copy->value = text_copy(event->value);
	MemoryContextSwitchTo(caller);

	draft->portion_bytes += text_size(event->key) + text_size(event->value);
	draft->set.count++;
}

/* Make the set ready to be numbered.  More events may still be added. */
static void
seal(Draft *draft)
{
	if (draft->portion_count == 0)
		return;
	if (draft->ticket != 0 || draft->portion_bytes > MAX_PORTION_BYTES)
		write_portion(draft);
	else
		order_portion(draft, &draft->set);
	draft->sealed = true;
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

/* Add the events of the notes since the last call, which must be of other keys. */
void
draft_resolve(Draft *draft)
{
	/* Only after this are all the keys locked, whose newest versions we must see. */
	capture_refresh();
	history_expect_writing();
	resolve_all(draft->resolved, add_change, draft);
	draft->resolved = notes_end();
	seal(draft);
}

/* Put a block's sets in order.  A lone one may be large, so the draft takes it in. */
void
draft_take_block(Draft *draft, const RevisionBlock *block)
{
	for (EventSet *set = block->sets; set < block->sets + block->count; set++)
	{
		qsort_interruptible(set->events, set->count, sizeof(Event), compare_events, NULL);
		span_events(set, set->events, set->count);
		for (const Event *event = set->events; event < set->events + set->count; event++)
		{
			if (event->lease != 0)
				add_attachment(draft, event->lease);
			if (block->count == 1)
				add_event(draft, event);
		}
	}
	if (block->count == 1)
		draft->set.superseded += block->sets->superseded;
	seal(draft);
}

/* The leases that the events attach keys to, in order and each once. */
int64 *
draft_attachments(Draft *draft, int *count)
{
	int64 *leases = (int64 *) draft->attachments.data;
	size_t all = draft->attachments.len / sizeof(int64);

	qsort(leases, all, sizeof(int64), compare_int64);
	*count = (int) qunique(leases, all, sizeof(int64), compare_int64);
	return leases;
}
