/*
 * election.c
 *	  The Election service, apart from Campaign, which is in contender.c.
 */
#include "election.pb-c.h"
#include "service/recipe.h"

typedef struct Observer
{
	Call *call;
	KeyRange range;
	bool has_leader;
	KeyRange leader; /* the key of the last response */
	int64_t sent;	 /* and its mod_revision */
	Job *job;
	Watcher *watcher;
} Observer;

static void find_leader(Observer *observer);

/* Ends the call and returns true if the request names no leader. */
static bool
lacks_leader(Call *call, const V3electionpb__LeaderKey *leader)
{
	if (leader != NULL)
		return recipe_lacks_key(call, leader->key);
	call_refuse(call, (Refusal){GRPC_UNKNOWN, "\"leader\" field must be provided"});
	return true;
}

static void
on_proclaimed(void *owner, const Outcome *outcome)
{
	if (outcome->failure == FAILURE_NONE && !outcome->response.flag)
		call_refuse(owner, (Refusal){GRPC_UNKNOWN, NOT_LEADER});
	else
		recipe_reply(owner, outcome);
}

void
election_proclaim(Call *call, const ProtobufCMessage *message)
{
	const V3electionpb__ProclaimRequest *request = (const void *) message;
	const V3electionpb__LeaderKey *leader = request->leader;
	Packer *packer = request_begin();

	if (lacks_leader(call, leader) || call_is_too_large(call))
		return;
	recipe_pack_if_created(packer, bytes_from(leader->key), leader->rev);
	ew_pack_branch(packer, 1);

	/* Without its lease, the key would lead for ever. */
	ew_pack_put(packer, bytes_from(leader->key), bytes_from(request->value),
				leader->lease, leader->lease == 0 ? PACKED_KEEP_LEASE : 0);
	ew_pack_branch(packer, 0);
	call_await(call, request_submit(call->role, REQUEST_WRITE, on_proclaimed, call));
}

void
election_resign(Call *call, const ProtobufCMessage *message)
{
	const V3electionpb__LeaderKey *leader =
		((const V3electionpb__ResignRequest *) message)->leader;

	if (lacks_leader(call, leader))
		return;
	recipe_pack_delete_if_created(request_begin(), bytes_from(leader->key), leader->rev);
	call_await(call, request_submit(call->role, REQUEST_WRITE, recipe_reply, call));
}

static void
send_leader(Call *call, const PackedEntry *entry, int64_t revision)
{
	V3electionpb__LeaderResponse response = V3ELECTIONPB__LEADER_RESPONSE__INIT;
	ResponseHeader header = header_at(revision);
	Mvccpb__KeyValue kv = key_value_from(entry);

	response.header = &header;
	response.kv = &kv;
	call->transport->send(call, &response.base, NULL, 0);
}

static bool
read_leader(const Outcome *outcome, PackedEntry *entry)
{
	Unpacker items = outcome->items;

	return outcome->response.items > 0 && ew_unpack_entry(&items, entry);
}

static void
on_leader(void *owner, const Outcome *outcome)
{
	PackedEntry entry;

	if (recipe_failed(owner, outcome))
		return;
	if (!read_leader(outcome, &entry))
	{
		call_refuse(owner, (Refusal){GRPC_UNKNOWN, "election: no leader"});
		return;
	}
	send_leader(owner, &entry, outcome->response.revision);
	call_refuse(owner, NO_REFUSAL);
}

void
election_leader(Call *call, const ProtobufCMessage *message)
{
	KeyRange range = recipe_range(((const V3electionpb__LeaderRequest *) message)->name);

	recipe_pack_oldest(request_begin(), &range);
	range_free(&range);
	call_await(call, request_submit(call->role, REQUEST_SCAN, on_leader, call));
}

static void
announce(Observer *observer, const PackedEntry *entry, int64_t revision)
{
	bool is_known = observer->leader.low.data != NULL &&
					bound_compare(observer->leader.low, entry->key) == 0;

	if (!is_known || entry->mod_revision != observer->sent)
		send_leader(observer->call, entry, revision);
	range_free(&observer->leader);
	observer->leader = range_of_span((PackedSpan){.key = entry->key});
	observer->has_leader = true;
	observer->sent = entry->mod_revision;
}

static Room
room_for(void *owner, size_t bytes)
{
	Call *call = ((Observer *) owner)->call;

	return call->transport->backlog(call) < CALL_BACKLOG_LOW ? ROOM_ENOUGH : ROOM_NONE;
}

static void
on_changed(void *owner, const Delivery *delivery)
{
	Observer *observer = owner;

	for (size_t i = 0; i < delivery->count; i++)
	{
		const PackedEntry *entry = &delivery->changes[i]->entry;

		if (observer->has_leader && bound_compare(entry->key, observer->leader.low) != 0)
			continue;
		if (entry->version == 0)
		{
			find_leader(observer);
			return;
		}
		announce(observer, entry, entry->mod_revision);
	}
}

static void
on_watch_failed(void *owner, Failure failure, int64_t oldest)
{
	find_leader(owner);
}

static void
on_found(void *owner, const Outcome *outcome)
{
	static const WatcherHooks hooks = {room_for, on_changed, on_watch_failed};
	Observer *observer = owner;
	int64_t revision = outcome->response.revision;
	WatchTerms terms = {observer->range, revision + 1, revision, .head_is_new = true};
	PackedEntry entry;

	observer->job = NULL;
	if (recipe_failed(observer->call, outcome))
		return;
	observer->has_leader = read_leader(outcome, &entry);
	if (observer->has_leader)
		announce(observer, &entry, revision);
	observer->watcher = watcher_add(observer->call->role, &terms, &hooks, observer);
}

static void
find_leader(Observer *observer)
{
	watcher_remove(observer->watcher);
	observer->watcher = NULL;
	recipe_pack_oldest(request_begin(), &observer->range);
	observer->job = job_be_patient(
		request_submit(observer->call->role, REQUEST_SCAN, on_found, observer));
}

static void
on_drained(Call *call)
{
	Observer *observer = call->state;

	if (observer->watcher != NULL)
		watcher_resume(observer->watcher);
}

static void
on_ended(Call *call)
{
	Observer *observer = call->state;

	job_abandon(observer->job);
	watcher_remove(observer->watcher);
	range_free(&observer->range);
	range_free(&observer->leader);
	free(observer);
}

void
election_observe(Call *call, const ProtobufCMessage *message)
{
	static const CallHooks hooks = {.drained = on_drained, .ended = on_ended};
	const V3electionpb__LeaderRequest *request = (const void *) message;
	Observer *observer = call->state = allocated(malloc(sizeof(Observer)));

	*observer = (Observer){.call = call, .range = recipe_range(request->name)};
	call->hooks = &hooks;
	find_leader(observer);
}
