/*
 * check_lease.c
 *	  Guarantees about leases.
 *
 * Clients and servers share one monotonic clock, so there is no allowance for skew.
 */
#include "check.h"

#include <stdlib.h>

/* A lease's mention in an operation, or in the commit that deleted keys for it. */
typedef struct Mention
{
	int64_t lease;
	const Op *op;
	const Commit *end;
} Mention;

/* One client uses a lease, so its operations do not overlap. The grant is first. */
typedef struct Lease
{
	int64_t id;
	const Op *grant;
	const Mention *uses;
	size_t use_count;
	const Mention *ends; /* several, if one was lost or some keys had to wait */
	size_t end_count;
} Lease;

static int
compare_mentions(const void *a, const void *b)
{
	const Mention *left = a;
	const Mention *right = b;

	if (left->lease != right->lease)
		return compare_numbers(left->lease, right->lease);
	if (left->op && right->op)
		return compare_numbers(left->op - right->op, 0);
	if (left->end && right->end)
		return compare_numbers(left->end->revision, right->end->revision);
	return left->op ? -1 : 1;
}

static size_t
list_mentions(const Model *model, Mention **mentions)
{
	size_t count = 0;

	FOR_EACH_OP(op, model)
	{
		if (op->lease != 0)
			*APPEND(*mentions, count) = (Mention){.lease = op->lease, .op = op};
	}
	FOR_EACH_COMMIT(commit, model)
	{
		FOR_EACH_ITEM(event, commit->events, commit->event_count)
		{
			if (event->action == ITEM_DELETE && event->lease != 0)
				*APPEND(*mentions, count) =
					(Mention){.lease = event->lease, .end = commit};
		}
	}
	sort(*mentions, count, sizeof(Mention), compare_mentions);
	return count;
}

static void
for_each_lease(Verdict *verdict, const Model *model,
			   void (*check)(Verdict *, const Model *, const Lease *))
{
	Mention *mentions = NULL;
	size_t count = list_mentions(model, &mentions);

	for (size_t i = 0; i < count;)
	{
		Lease lease = {
			.id = mentions[i].lease, .grant = mentions[i].op, .uses = &mentions[i]};

		for (; i < count && mentions[i].lease == lease.id && mentions[i].op; i++)
			lease.use_count++;
		for (lease.ends = &mentions[i]; i < count && mentions[i].lease == lease.id; i++)
			lease.end_count++;
		if (lease.grant)
			check(verdict, model, &lease);
	}
	free(mentions);
}

/* Promises of an earlier primary do not count, as a failover can lose them. */
static bool
may_have_expired(const Model *model, const Lease *lease, int64_t time, int64_t era)
{
	for (size_t i = 0; i < lease->use_count; i++)
	{
		const Op *op = lease->uses[i].op;

		if ((op->kind == OP_GRANT || op->kind == OP_RENEW) && op->outcome == OUTCOME_OK &&
			op->era <= era && model->eras[op->era].reign == model->eras[era].reign &&
			time < op->start + lease->grant->ttl)
			return false;
	}
	return true;
}

static bool
may_have_ended(const Model *model, const Lease *lease, int64_t time, int64_t era)
{
	for (size_t i = 0; i < lease->use_count; i++)
	{
		const Op *op = lease->uses[i].op;

		if (op->kind == OP_REVOKE && op->outcome <= OUTCOME_UNKNOWN && op->start <= time)
			return true;
	}
	return may_have_expired(model, lease, time, era);
}

static int64_t
first_seen(const Model *model, const Commit *commit)
{
	return staircase_reached(&model->seen, commit->revision);
}

static void
require_never_early(Verdict *verdict, const Model *model, const Lease *lease)
{
	for (size_t i = 0; i < lease->use_count; i++)
	{
		const Op *op = lease->uses[i].op;

		if (op->outcome == OUTCOME_NO_LEASE)
			require(verdict, may_have_ended(model, lease, op->end, op->era), op,
					"the lease was not found within its time to live");
	}
	for (size_t i = 0; i < lease->end_count; i++)
	{
		const Commit *end = lease->ends[i].end;

		require(
			verdict, may_have_ended(model, lease, first_seen(model, end), end->found_in),
			lease->grant, "revision %" PRId64 " ended the lease within its time to live",
			end->revision);
	}
}

/* A lease lives for its ttl from the start of its grant and of each renewal. */
void
check_never_early(Verdict *verdict, const Model *model)
{
	for_each_lease(verdict, model, require_never_early);
}

/* A renewal that is cancelled may still take effect. */
static bool
may_set_deadline(const Op *op)
{
	return (op->kind == OP_GRANT || op->kind == OP_RENEW) &&
		   op->outcome != OUTCOME_NO_LEASE;
}

static bool
had_surely_ended(const Model *model, const Lease *lease, size_t use)
{
	const Op *renewal = lease->uses[use].op;
	int64_t deadline = NEVER; /* a start of the server sets one that we do not know */

	for (size_t i = 0; i < lease->end_count; i++)
	{
		const Commit *end = lease->ends[i].end;

		if (commit_alive(end, renewal->era) && first_seen(model, end) < renewal->start)
			return true;
	}
	for (size_t i = 0; i < use; i++)
	{
		const Op *op = lease->uses[i].op;

		if (op->era != renewal->era)
			continue;
		if (op->kind == OP_REVOKE && op->outcome == OUTCOME_OK)
			return true;

		if (may_set_deadline(op))
			deadline = op->end + lease->grant->ttl;
	}
	return deadline < renewal->start;
}

static void
require_never_revived(Verdict *verdict, const Model *model, const Lease *lease)
{
	for (size_t i = 1; i < lease->use_count; i++)
	{
		const Op *op = lease->uses[i].op;

		if (op->kind == OP_GRANT)
			require(verdict, false, op, "this id was granted before");
		if (op->kind == OP_RENEW && op->outcome == OUTCOME_OK)
			require(verdict, !had_surely_ended(model, lease, i), op,
					"the lease had been revoked, had expired or was overdue");
	}
}

/* A lease that has ended stays so. */
void
check_never_revived(Verdict *verdict, const Model *model)
{
	for_each_lease(verdict, model, require_never_revived);
}

/* A start of the server sets a deadline that we do not know, so only one era counts. */
static void
require_end_in_time(Verdict *verdict, const Model *model, const Lease *lease)
{
	int64_t era = lease->grant->era;
	int64_t overdue = 0;

	for (size_t i = 0; i < lease->use_count; i++)
	{
		const Op *op = lease->uses[i].op;

		if (may_set_deadline(op))
			overdue = op->end + lease->grant->ttl + LIVENESS_LIMIT;
		if (op->kind == OP_GET && op->era == era && op->item_count > 0)
			require(verdict, op->items[0].lease != lease->id || op->start < overdue, op,
					"the key is still there, long after its lease's deadline");
	}
	for (size_t i = 0; i < lease->end_count; i++)
	{
		const Commit *end = lease->ends[i].end;

		if (end->found_in == era)
			require(verdict, first_seen(model, end) < overdue, lease->grant,
					"revision %" PRId64 " came long after the deadline", end->revision);
	}
}

/* A lease that is due ends. */
void
check_leases_end(Verdict *verdict, const Model *model)
{
	for_each_lease(verdict, model, require_end_in_time);
}

/* Whether a transaction may have held the key while the lease was being ended. */
static bool
was_busy(const Model *model, const Lease *lease, const Commit *end, int64_t key)
{
	const Op *last = model->recording->ops + model->recording->op_count;
	int64_t seen = first_seen(model, end);

	for (const Op *op = lease->grant; op < last; op++)
	{
		/* A revoke that waits past the deadline holds keys against the worker. */
		if (op->kind == OP_REVOKE && op->lease == lease->id && op->start <= seen &&
			may_have_expired(model, lease,
							 op_is_adrift(op) ? seen : smaller(op->end, seen), op->era))
			return true;
		if (!op_may_write(op) || op->start > seen ||
			!(op_is_adrift(op) || may_have_ended(model, lease, op->end, op->era)))
			continue;
		FOR_EACH_ITEM(item, op->items, op->item_count)
		{
			if (item->key == key)
				return true;
		}
	}
	return false;
}

/*
 * The reference lets put keys go ahead of rows that cannot be deleted yet, and clients
 * cannot see every reason for that, such as a worker that ran out of time.
 */
static bool
may_stay(const Model *model, const Lease *lease, const Commit *end, int64_t key)
{
	bool other_rows_went = false;

	FOR_EACH_ITEM(event, end->events, end->event_count)
		other_rows_went |=
			key_group(event->key) == GROUP_MEMBER && event->lease == lease->id;
	return (key_group(key) == GROUP_MEMBER && !other_rows_went) ||
		   was_busy(model, lease, end, key);
}

/* A transaction that holds a key of an ended lease may still change its value. */
static bool
attaches_a_key(const Model *model, const Commit *commit)
{
	FOR_EACH_ITEM(event, commit->events, commit->event_count)
	{
		const Item *old =
			model_entry(model, event->key, commit->revision - 1, commit->found_in);

		if (old == NULL || old->lease != event->lease)
			return true;
	}
	return false;
}

static void
require_keys_gone(Verdict *verdict, const Model *model, const Lease *lease)
{
	for (size_t i = 0; i < lease->end_count; i++)
	{
		const Commit *end = lease->ends[i].end;

		for (int64_t key = group_start(GROUP_LEASED); key < group_end(GROUP_MEMBER);
			 key++)
		{
			const Item *entry = model_entry(model, key, end->revision, end->found_in);

			if (entry && entry->lease == lease->id)
				require(verdict, may_stay(model, lease, end, key), lease->grant,
						"revision %" PRId64 " ended the lease, and left %s",
						end->revision, key_name(key));
		}
		for (size_t use = 0; use < lease->use_count; use++)
		{
			const Op *op = lease->uses[use].op;
			const Commit *attach = model_commit_of(model, op);

			if (attach && commit_alive(end, op->era) && attaches_a_key(model, attach))
				require(verdict, attach->revision < end->revision, op,
						"revision %" PRId64 " had ended the lease", end->revision);
		}
	}
}

/* A lease's keys go together, and none outlives it. A run ends after its last lease. */
void
check_lease_keys(Verdict *verdict, const Model *model)
{
	for_each_lease(verdict, model, require_keys_gone);
	for (int64_t key = 1; key < KEY_LIMIT; key++)
	{
		const Item *entry = model_entry(model, key, NEVER, model->last_era);

		if (entry && entry->lease != 0)
			require(verdict, false, NULL, "%s outlived lease %" PRId64, key_name(key),
					entry->lease);
	}
}
