/*
 * visit_watch.c
 *	  Followers: watches through a gateway.
 *
 * Each response is recorded as a batch that runs from the revision of the one before to
 * its own. When a stream breaks, the follower goes on from there at either gateway.
 */
#include "visit.h"

#include "traffic.h"

#define PROGRESS_INTERVAL (20 * MILLISECOND)

typedef struct Follower
{
	Session *session;
	GrpcCall call;
	Op blank;	   /* what all operations of the stream share */
	Cursor cursor; /* revision 0 is "from now", until the gateway says when that is */
	bool created;
	bool refused;

	/* A revision that progress must reach, if not 0, and when it was asked for. */
	int64_t awaited;
	int64_t awaited_since;
} Follower;

/* The gateway's own place moves on unseen, so the cursor is as good as new. */
static Op
next_batch(const Follower *follower)
{
	Op op = follower->blank;

	op.start = now();
	op.cursor = follower->cursor;
	op.cursor.obtained = op.start;
	op.revision = op.cursor.revision;
	op.more = true;
	return op;
}

static void
record_batch(Follower *follower, Op *op)
{
	/* What was current before then must be covered now. */
	if (follower->awaited != 0 && op->outcome == OUTCOME_OK &&
		(op->revision >= follower->awaited ||
		 now() > follower->awaited_since + LIVENESS_LIMIT))
	{
		op->start = follower->awaited_since;
		op->more = false;
		follower->awaited = 0;
	}
	if (!visit_end(op))
		return;
	follower->cursor.revision = op->revision;
	follower->cursor.origin = op->era;
	if (op->item_count > 0)
		follower->cursor.witness = op->items[op->item_count - 1].revision;
}

static void
note_event(Op *op, const Mvccpb__Event *event)
{
	bool puts = event->type == MVCCPB__EVENT__EVENT_TYPE__PUT;
	Item *item = visit_note_entry(op, puts ? ITEM_PUT : ITEM_DELETE, event->kv);

	if (event->prev_kv)
		item->prev =
			value_number(item->key, (PackedBytes){(char *) event->prev_kv->value.data,
												  event->prev_kv->value.len});
}

static void
note_creation(Follower *follower, int64_t revision)
{
	Op op = follower->blank;

	follower->created = true;
	if (follower->cursor.revision != 0)
		return;
	op.kind = OP_REVISION;
	op.revision = revision;
	visit_end(&op);
	follower->cursor = (Cursor){.revision = revision, .origin = op.era};
}

static void
read_response(GrpcCall *call, void *message)
{
	const Etcdserverpb__WatchResponse *response = message;
	Follower *follower = call->owner;
	Op op = next_batch(follower);

	if (follower->refused)
		return;
	if (response->created && !response->canceled)
	{
		note_creation(follower, response->header->revision);
		return;
	}
	follower->refused = response->canceled;
	if (response->canceled)
		op.outcome = response->compact_revision != 0
						 ? OUTCOME_GONE
						 : unexplained_error("a watch was cancelled: %s\n",
											 response->cancel_reason);
	else
		op.revision = response->header->revision;
	for (size_t i = 0; i < response->n_events; i++)
		note_event(&op, response->events[i]);
	record_batch(follower, &op);
}

static void
open_stream(Follower *follower)
{
	Etcdserverpb__WatchRequest request = ETCDSERVERPB__WATCH_REQUEST__INIT;
	Etcdserverpb__WatchCreateRequest create = ETCDSERVERPB__WATCH_CREATE_REQUEST__INIT;
	Op *blank = &follower->blank;
	Op begun = visit_begin(follower->session, OP_WATCH);
	PackedBytes key = key_bytes(blank->first);
	PackedBytes end = key_bytes(blank->last > blank->first ? blank->last + 1 : 0);

	begun.first = blank->first;
	begun.last = blank->last;
	begun.with_prev = blank->with_prev;
	*blank = begun;
	follower->created = false;
	follower->awaited = 0;

	create.key = grpc_bytes(key.data, key.length);
	create.range_end = grpc_bytes(end.data, end.length);
	create.prev_kv = blank->with_prev != 0;
	create.start_revision = follower->cursor.revision ? follower->cursor.revision + 1 : 0;
	request.request_union_case =
		ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_CREATE_REQUEST;
	request.create_request = &create;
	grpc_begin(&follower->call, follower->session->channel, &etcd_watch);
	grpc_write(&follower->call, &request);
}

/* As Kubernetes does: reads the revision, and asks until progress has reached it. */
static void
ask_for_progress(Follower *follower)
{
	Etcdserverpb__WatchRequest request = ETCDSERVERPB__WATCH_REQUEST__INIT;
	Etcdserverpb__WatchProgressRequest progress =
		ETCDSERVERPB__WATCH_PROGRESS_REQUEST__INIT;
	int64_t start = now();
	Cursor current;

	if (follower->awaited == 0 && one_in(&follower->session->random, 5) &&
		read_revision(follower->session, &current))
	{
		follower->awaited = current.revision;
		follower->awaited_since = start;
	}
	if (follower->awaited == 0)
		return;
	request.request_union_case =
		ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_PROGRESS_REQUEST;
	request.progress_request = &progress;
	grpc_write(&follower->call, &request);
	if (start > follower->awaited_since + LIVENESS_LIMIT)
	{
		Op silence = next_batch(follower);

		record_batch(follower, &silence);
	}
}

static void
follow_stream(Follower *follower)
{
	Session *session = follower->session;
	int64_t until = now() + random_between(&session->random, 0, 2 * SECOND);
	int64_t ask_at = 0;

	open_stream(follower);
	while (visit_listen(session, &follower->call))
	{
		if (follower->refused || stage_scene().finished ||
			(now() > until && follower->awaited == 0))
			return;
		if (follower->created && now() > ask_at)
		{
			ask_for_progress(follower);
			ask_at = now() + PROGRESS_INTERVAL;
		}
	}
	if (!follower->refused)
	{
		Op op = next_batch(follower);

		op.outcome = visit_outcome(&op, &follower->call);
		visit_end(&op);
	}
}

/* Now and then it goes back, so that the gateway must catch up from history. */
void
follower_round(Session *session)
{
	Random *random = &session->random;
	Follower follower = {.session = session,
						 .call = {.owner = &follower, .on_message = read_response}};
	Op *blank = &follower.blank;

	blank->first = blank->last = random_between(random, 1, group_start(GROUP_WIDE) - 1);
	if (!one_in(random, 4))
		blank->last += random_between(random, 1, 4 * GROUP_SIZE);
	blank->with_prev = one_in(random, 2);
	if (one_in(random, 2) && !read_revision(session, &follower.cursor))
		return;
	for (int streams = 0; streams < 4 && !follower.refused && !stage_scene().finished;
		 streams++)
	{
		Cursor bookmark = follower.cursor;

		follow_stream(&follower);
		grpc_forget(&follower.call);
		if (one_in(random, 4))
			follower.cursor = bookmark;
	}
}
