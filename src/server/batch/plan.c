/*
 * plan.c
 *	  Runs one request that may write on the batch's claims, and adds its events
 *	  to the block that the commit will number.
 *
 * A request is first decided: its compares choose the path, and whatever could
 * fail on that path is checked.  Only then is anything changed, so that all
 * compares see the keys as they were before the request.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "batch/internal.h"

typedef struct Path
{
	BatchPlan *plan;
	Request *request;
	List *writes; /* of Response, in order */
	List *ranges; /* that were compared without a lock */
	int64 events; /* at most */
	int64 bytes;
} Path;

/* A range delete that is still to remove the keys which arrive before it commits. */
typedef struct Sweep
{
	Batch *batch;
	Claims claims;
	Response *response;
} Sweep;

static void
decide_on_key(Path *path, Response *response, Claim *claim)
{
	Version previous = claim->version;

	CHECK_FOR_INTERRUPTS();
	if (claim->busy)
		request_again("A key that it writes is locked by an open transaction.");
	if (claim->is_lock)
		key_refuse_lock(claim->key);
	path->events++;
	path->bytes += text_size(claim->key);

	if (version_is_live(&previous) && (response->operation->flags & PACKED_PREVIOUS))
	{
		previous.event.value = claim_value(claim);
		response_add_entry(path->plan->batch, response, &previous);
	}
}

static void
decide_put(Path *path, const Operation *put, Claim *claim)
{
	int64 kept_lease = put->flags & PACKED_KEEP_LEASE ? claim->version.event.lease : 0;

	if (put->put.lease != 0)
		(void) lease_require(path->plan->space, put->put.lease);
	if ((put->flags & (PACKED_KEEP_VALUE | PACKED_KEEP_LEASE)) &&
		!version_is_live(&claim->version))
		ereport(ERROR, (errcode(ERRCODE_NO_DATA_FOUND),
						errmsg("key \"%s\" does not exist", key_shown(claim->key)),
						errdetail("The put was to keep its value or its lease.")));
	if (kept_lease != 0 && !lease_is_alive(path->plan->space, kept_lease))
		lease_gone_error(kept_lease);

	if ((put->put.lease | kept_lease) != 0 && !path->plan->block.waits &&
		guard_would_wait(path->plan->space, put->put.lease | kept_lease))
		request_again("An open transaction is revoking its lease.");

	path->bytes +=
		text_size(put->flags & PACKED_KEEP_VALUE ? claim_value(claim) : put->put.value);
}

static void
decide_write(Path *path, Response *response)
{
	const Operation *write = response->operation;
	const View *view = &path->plan->view;
	bool has_keys = false;

	keys_refuse_if_tracked(&write->range);
	for_each_claim(claim, view->claims, &write->range)
	{
		decide_on_key(path, response, claim);
		has_keys |= version_is_live(&claim->version);
	}

	if (write->kind == PACKED_PUT && view_has_locked(view, &write->range))
		decide_put(path, write, claims_find(view->claims, write->range.low));
	else if (write->kind == PACKED_PUT)
		request_again("Its key belonged to a tracked table a moment ago.");

	/* If this is all, there will be no commit to find the newcomer. */
	else if (!has_keys && !view_has_locked(view, &write->range) &&
			 view_has_unclaimed_key(view, &write->range))
		request_again("A key has arrived in a range that it deletes.");

	path->writes = lappend(path->writes, response);
}

/* A get of the past can fail, so it is read now.  Others wait for the commit. */
static void
decide_get(Path *path, Response *response)
{
	KeyReader reader;

	if (response->operation->get.revision == 0)
		return;
	reader_open(&reader, path->plan->view.point, false);
	get_read(path->plan->batch, &reader, response, 0, NULL);
	reader_close(&reader);
}

static bool
decide_compares(Path *path, List *compares)
{
	ListCell *cell;

	foreach(cell, compares)
	{
		Compare *compare = lfirst(cell);

		if (!view_has_locked(&path->plan->view, &compare->range))
			path->ranges = lappend(path->ranges, &compare->range);
		if (!compare_holds(&path->plan->view, compare))
			return false;
	}
	return true;
}

static Response *
decide(Path *path, const Operation *operation)
{
	Batch *batch = path->plan->batch;
	Response *response = response_create(batch, operation);
	ListCell *cell;

	if (operation->kind == PACKED_GET)
		decide_get(path, response);
	else if (operation->kind != PACKED_TXN)
		decide_write(path, response);
	else
	{
		response->succeeded = decide_compares(path, operation->txn.compares);
		foreach(cell,
				response->succeeded ? operation->txn.success : operation->txn.failure)
			response_add(batch, response, decide(path, lfirst(cell)));
	}
	return response;
}

/* Give a claimed key its next version, in the block's next revision. */
static void
change_key(BatchPlan *plan, EventSet *set, Claim *claim, text *value, int64 lease)
{
	Version *version = &claim->version;
	int index = plan->block.count;
	int64 revision = PENDING_REVISION(index);
	int64 created = version_is_live(version) ? version->event.create_revision : revision;
	Event *event = &set->events[set->count++];

	*event = (Event){.key = claim->key, .value = value, .lease = lease};
	set->superseded += event_follow(event, version);

	/* An event tells of the block's revisions by their distance from its own. */
	if (version_is_live(version) && version->revision < 0)
		event->replaces = SMALL_TICKET(pending_index(version->revision) - index);
	if (event->create_revision < 0)
		event->create_revision = pending_index(event->create_revision) - index;

	*version =
		(Version){.event = *event, .revision = revision, .value_size = text_size(value)};
	version->event.create_revision = created;
}

static void
apply_put(BatchPlan *plan, EventSet *set, const Operation *put)
{
	Claim *claim = claims_find(plan->view.claims, put->range.low);
	text *value = put->put.value ? put->put.value : cstring_to_text("");

	change_key(
		plan, set, claim, put->flags & PACKED_KEEP_VALUE ? claim_value(claim) : value,
		put->flags & PACKED_KEEP_LEASE ? claim->version.event.lease : put->put.lease);
}

static void
sweep_newcomer(text *key, void *arg)
{
	Sweep *sweep = arg;
	Response *response = sweep->response;
	Version previous;

	if (claims_find(&sweep->claims, key) || !key_delete_newcomer(key))
		return;
	response->changed = true;
	response->count++;
	if ((response->operation->flags & PACKED_PREVIOUS) && key_read_stored(key, &previous))
		response_add_entry(sweep->batch, response, &previous);
}

static void
apply_delete(BatchPlan *plan, EventSet *set, Response *response)
{
	const KeyRange *range = &response->operation->range;
	int kept = 0;
	ListCell *cell;

	/* An earlier delete of the request may have taken a key that this one listed. */
	foreach(cell, response->items)
	{
		Version *entry = lfirst(cell);

		if (version_is_live(&claims_find(plan->view.claims, entry->event.key)->version))
			lfirst(list_nth_cell(response->items, kept++)) = entry;
	}
	response->items = list_truncate(response->items, kept);

	for_each_claim(claim, plan->view.claims, range)
	{
		CHECK_FOR_INTERRUPTS();
		if (version_is_live(&claim->version))
		{
			change_key(plan, set, claim, NULL, 0);
			response->count++;
		}
	}
}

/* Among several, the requests that follow would have had to see a newcomer's delete. */
static void
guard_ranges(const Path *path)
{
	BatchPlan *plan = path->plan;
	const View *view = &plan->view;
	ListCell *cell;

	foreach(cell, path->ranges)
		phantoms_guard(plan->space, lfirst(cell), view->revision, NULL, NULL);
	path->request->guards_range = path->ranges != NIL;

	foreach(cell, path->writes)
	{
		Response *response = lfirst(cell);
		Sweep *sweep;

		if (view_has_locked(view, &response->operation->range))
			continue;
		sweep = palloc(sizeof(Sweep));
		*sweep = (Sweep){plan->batch, *view->claims, response};
		phantoms_guard(plan->space, &response->operation->range,
					   view->claims->taken_after,
					   plan->batch->count == 1 ? sweep_newcomer : NULL, sweep);
		path->request->guards_range = true;
	}
}

/* Only a lack of memory can fail this, and that fails the whole batch. */
static void
apply(const Path *path)
{
	BatchPlan *plan = path->plan;
	EventSet *set = &plan->block.sets[plan->block.count];
	int64 most = Min(path->events, plan->view.claims->count); /* deletes may overlap */
	ListCell *cell;

	*set = (EventSet){
		.events = MemoryContextAllocHuge(CurrentMemoryContext, most * sizeof(Event))};
	foreach(cell, path->writes)
	{
		Response *response = lfirst(cell);

		if (response->operation->kind == PACKED_PUT)
			apply_put(plan, set, response->operation);
		else
			apply_delete(plan, set, response);
		response->changed =
			response->operation->kind == PACKED_PUT || response->count > 0;
	}

	if (set->count > 0)
		plan->block.count++;
	plan->events += path->events;
	plan->bytes += path->bytes;
}

/* A request that only reads is left for after the commit. */
static void
plan_request(BatchPlan *plan, Request *request)
{
	Path *path;

	request->revisions_before = plan->block.count;
	if (request->writes == NIL)
		return;

	path = palloc(sizeof(Path));
	*path = (Path){.plan = plan, .request = request};
	request->response = decide(path, request->operation);
	if (plan->batch->count > 1 && (plan->events + path->events > MAX_SHARED_EVENTS ||
								   plan->bytes + path->bytes > MAX_SHARED_BYTES))
		request_again("It is too large to share a commit.");
	apply(path);
	plan->paths = lappend(plan->paths, path);
}

static void
plan_each(void *arg)
{
	BatchPlan *plan = arg;
	Request *request;

	while ((request = batch_next(plan->batch)) != NULL)
		plan_request(plan, request);
}

/* Run the open requests into the plan's block, and guard the ranges that they rely on. */
void
plan_requests(BatchPlan *plan)
{
	ListCell *cell;

	batch_pass(plan->batch, plan_each, plan);

	/* Within the pass, one request's error would roll back the guards of those before. */
	foreach(cell, plan->paths)
		guard_ranges(lfirst(cell));
}
