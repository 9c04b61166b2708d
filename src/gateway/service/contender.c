/*
 * contender.c
 *	  Lock and Campaign: enters a key, and waits until it is the oldest under its name.
 *
 * Each contender watches only the key before its own, so a hand-over wakes one of them.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "election.pb-c.h"
#include "lock.pb-c.h"
#include "service/recipe.h"

/* Of the lease that a contender without one is given. */
#define DEFAULT_TTL 60

typedef struct Contender
{
	Call *call; /* NULL once it has ended */
	Role *role;
	bool is_campaign;
	KeyRange range;
	Packer key;
	Packer value;
	int64_t lease;
	int64_t created; /* the key's create_revision, or 0 while it is being entered */
	bool keeps_key;
	Job *job;
	Watcher *watcher;
	LIST_ENTRY(Contender) among_entering;
} Contender;

/* Those whose key is on its way to the server. */
static LIST_HEAD(, Contender) entering = LIST_HEAD_INITIALIZER(entering);

static void look_ahead(Contender *contender);

static PackedBytes
contents(const Packer *packer)
{
	return (PackedBytes){packer->length > 0 ? packer->data : "", packer->length};
}

/* A job without a callback would not be sent again after finding its key busy. */
static void
on_withdrawn(void *owner, const Outcome *outcome)
{
}

/*
 * A client that gave up and asked again has the same key, and would win just before it
 * went.
 */
static bool
has_successor(const Contender *contender)
{
	const Contender *other;

	LIST_FOREACH(other, &entering, among_entering)
	{
		if (bound_compare(contents(&other->key), contents(&contender->key)) == 0)
			return true;
	}
	return false;
}

static void
leave(Contender *contender)
{
	if (contender->created != 0 && !contender->keeps_key && !has_successor(contender))
	{
		recipe_pack_delete_if_created(request_begin(), contents(&contender->key),
									  contender->created);
		request_submit(contender->role, REQUEST_WRITE, on_withdrawn, NULL);
	}
	job_abandon(contender->job);
	watcher_remove(contender->watcher);
	role_release(contender->role);
	range_free(&contender->range);
	ew_pack_free(&contender->key);
	ew_pack_free(&contender->value);
	free(contender);
}

/*
 * After Unavailable the client may ask again at another gateway and be given the same
 * key, which must not then be deleted from under it.
 */
static void
on_ended(Call *call)
{
	Contender *contender = call->state;

	contender->call = NULL;
	contender->keeps_key |= service_refusal(call).code != GRPC_OK;
	if (contender->created != 0 || contender->job == NULL)
		leave(contender);
}

/* Returns true if the contender is gone, because the job failed or the call has ended. */
static bool
has_left(Contender *contender, const Outcome *outcome)
{
	contender->job = NULL;
	if (contender->call == NULL)
	{
		leave(contender);
		return true;
	}
	if (outcome->failure != FAILURE_NONE)
		contender->keeps_key = refusal_of(outcome->failure, "").code == GRPC_UNAVAILABLE;
	return recipe_failed(contender->call, outcome);
}

static void
win(Contender *contender, int64_t revision)
{
	V3lockpb__LockResponse lock = V3LOCKPB__LOCK_RESPONSE__INIT;
	V3electionpb__CampaignResponse campaign = V3ELECTIONPB__CAMPAIGN_RESPONSE__INIT;
	V3electionpb__LeaderKey leader = V3ELECTIONPB__LEADER_KEY__INIT;
	ResponseHeader header = header_at(revision);

	lock.header = campaign.header = &header;
	lock.key = leader.key = binary_from(contents(&contender->key));
	leader.name = binary_from(contender->range.low);
	leader.name.len--;
	leader.rev = contender->created;
	leader.lease = contender->lease;
	campaign.leader = &leader;
	contender->keeps_key = true;
	call_reply(contender->call, contender->is_campaign ? &campaign.base : &lock.base);
}

static void
on_changed(void *owner, const Delivery *delivery)
{
	for (size_t i = 0; i < delivery->count; i++)
	{
		if (delivery->changes[i]->entry.version == 0)
		{
			look_ahead(owner);
			return;
		}
	}
}

/* After a compaction it looks again, and after a refusal that look is refused too. */
static void
on_watch_failed(void *owner, Failure failure, int64_t oldest)
{
	look_ahead(owner);
}

static void
on_looked(void *owner, const Outcome *outcome)
{
	static const WatcherHooks hooks = {.deliver = on_changed, .failed = on_watch_failed};
	Contender *contender = owner;
	Unpacker items = outcome->items;
	int64_t revision = outcome->response.revision;
	WatchTerms terms = {.start = revision + 1, .head = revision, .head_is_new = true};
	PackedEntry ahead;

	if (has_left(contender, outcome))
		return;
	if (!outcome->response.flag)
	{
		call_refuse(contender->call,
					(Refusal){GRPC_UNKNOWN, contender->is_campaign
												? NOT_LEADER
												: "mutex: session is expired"});
		return;
	}
	ahead = recipe_next_entry(&items);
	if (ahead.version == 0)
	{
		win(contender, revision);
		return;
	}
	terms.range = range_of_span((PackedSpan){.key = ahead.key});
	contender->watcher = watcher_add(contender->role, &terms, &hooks, contender);
	range_free(&terms.range);
}

/* Reads the youngest key that is older than the contender's, if that still exists. */
static void
look_ahead(Contender *contender)
{
	Packer *packer = request_begin();

	watcher_remove(contender->watcher);
	contender->watcher = NULL;
	recipe_pack_if_created(packer, contents(&contender->key), contender->created);
	ew_pack_branch(packer, 1);
	ew_pack_get(packer,
				&(PackedGet){.span = {contender->range.low, contender->range.high},
							 .flags = PACKED_KEYS_ONLY | PACKED_DESCENDING,
							 .sort = PACKED_CREATE_REVISION,
							 .max_rows = 1,
							 .max_create = contender->created - 1});
	ew_pack_branch(packer, 0);
	contender->job = job_be_patient(
		request_submit(contender->role, REQUEST_SCAN, on_looked, contender));
}

static void
on_entered(void *owner, const Outcome *outcome)
{
	Contender *contender = owner;
	Unpacker items = outcome->items;
	PackedEntry oldest = {0};

	LIST_REMOVE(contender, among_entering);
	if (outcome->failure == FAILURE_NONE)
	{
		PackedEntry existing = recipe_next_entry(&items);

		contender->created = outcome->response.flag ? outcome->response.revision
													: existing.create_revision;
		oldest = recipe_next_entry(&items);

		/* A holder that asks again, and gives that call up, still holds. */
		contender->keeps_key |=
			!outcome->response.flag && oldest.create_revision == contender->created;
	}
	if (has_left(contender, outcome))
		return;
	if (oldest.create_revision == contender->created)
		win(contender, outcome->response.revision);
	else
		look_ahead(contender);
}

/* A candidate that has a key already gives it the new value. */
static void
pack_new_value(Packer *packer, const Contender *contender)
{
	ew_pack_txn(packer, 1);
	ew_pack_compare(packer, &(PackedCompare){.span.key = contents(&contender->key),
											 .field = PACKED_VALUE,
											 .relation = PACKED_NOT_EQUAL,
											 .value = contents(&contender->value)});
	ew_pack_branch(packer, 1);
	ew_pack_put(packer, contents(&contender->key), contents(&contender->value),
				contender->lease, 0);
	ew_pack_branch(packer, 0);
}

static void
enter(Contender *contender)
{
	Packer *packer = request_begin();
	int64_t lease = contender->lease;
	char suffix[32];
	PackedBytes key;

	/* As Go prints a signed number in hexadecimal. */
	snprintf(suffix, sizeof(suffix), "%s%" PRIx64, lease < 0 ? "-" : "",
			 lease < 0 ? -(uint64_t) lease : (uint64_t) lease);
	ew_pack_raw(&contender->key, contender->range.low.data, contender->range.low.length);
	ew_pack_raw(&contender->key, suffix, strlen(suffix));
	if (contender->key.failed || contender->value.failed)
		log_fatal("out of memory");
	key = contents(&contender->key);

	recipe_pack_if_created(packer, key, 0);
	ew_pack_branch(packer, 2);
	ew_pack_put(packer, key, contents(&contender->value), lease, 0);
	recipe_pack_oldest(packer, &contender->range);
	ew_pack_branch(packer, 2 + contender->is_campaign);
	ew_pack_get(packer, &(PackedGet){.span.key = key, .flags = PACKED_KEYS_ONLY});
	recipe_pack_oldest(packer, &contender->range);
	if (contender->is_campaign)
		pack_new_value(packer, contender);
	contender->job =
		request_submit(contender->role, REQUEST_WRITE, on_entered, contender);
	LIST_INSERT_HEAD(&entering, contender, among_entering);
	ew_pack_free(&contender->value);
}

static void
on_granted(void *owner, const Outcome *outcome)
{
	Contender *contender = owner;

	if (has_left(contender, outcome))
		return;
	contender->lease = column_int64(outcome->rows, outcome->row, 0);
	enter(contender);
}

/* Only a campaign has a value. */
static void
contend(Call *call, ProtobufCBinaryData name, int64_t lease,
		const ProtobufCBinaryData *value)
{
	static const CallHooks hooks = {.ended = on_ended};
	Contender *contender;

	if (call_is_too_large(call))
		return;
	contender = call->state = allocated(malloc(sizeof(Contender)));
	call->hooks = &hooks;
	*contender = (Contender){.call = call,
							 .role = role_retain(call->role),
							 .is_campaign = value != NULL,
							 .range = recipe_range(name),
							 .lease = lease};
	if (value != NULL)
		ew_pack_raw(&contender->value, value->data, value->len);
	if (lease == 0)
		contender->job = request_grant(call->role, DEFAULT_TTL, 0, on_granted, contender);
	else
		enter(contender);
}

void
lock_lock(Call *call, const ProtobufCMessage *message)
{
	const V3lockpb__LockRequest *request = (const void *) message;

	contend(call, request->name, request->lease, NULL);
}

void
election_campaign(Call *call, const ProtobufCMessage *message)
{
	const V3electionpb__CampaignRequest *request = (const void *) message;

	contend(call, request->name, request->lease, &request->value);
}

void
lock_unlock(Call *call, const ProtobufCMessage *message)
{
	const V3lockpb__UnlockRequest *request = (const void *) message;

	if (recipe_lacks_key(call, request->key))
		return;
	ew_pack_delete(request_begin(), (PackedSpan){.key = bytes_from(request->key)}, 0);
	call_await(call, request_submit(call->role, REQUEST_WRITE, recipe_reply, call));
}
