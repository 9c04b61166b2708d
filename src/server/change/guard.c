/*
 * guard.c
 *	  Lets a transaction commit only while its leases live and its fences hold.
 *
 * Each lease and each token has a gate, which is a heavyweight lock.  A
 * committer enters the gate, checks, and stays until its commit is visible.
 * Whoever ends the lease or the lock first makes that check fail, and then waits
 * for the gate to empty.  So every commit is either refused or seen by the ender.
 *
 * The ender does not keep the gate, and so can end any number of leases in one
 * transaction.  A committer with many takes one gate that stands for them all,
 * and marks its leases from before it checks them until it ends.  So an ender
 * that finds no mark, after it has made the check fail, need not wait there.
 */
#include "postgres.h"

#include "lib/qunique.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/memutils.h"

#include "change/internal.h"

#define MAX_SINGLE_GATES 16

/* Users' advisory locks have 1 or 2 in this field. */
typedef enum GateKind
{
	GATE_ALL = 0x6570,
	GATE_LEASE,
	GATE_TOKEN
} GateKind;

typedef struct Gates
{
	LOCKTAG tags[MAX_SINGLE_GATES];
	int count;
	bool wide; /* the one gate that stands for all */
	bool may_wait;
} Gates;

/* The entries that this transaction has marked. */
static Deadline **marked = NULL;
static int marked_count = 0;

static LOCKTAG
gate_tag(GateKind kind, int64 id)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) ((uint64) id >> 32), (uint32) id,
						 kind);
	return tag;
}

static bool
await_empty(GateKind kind, int64 id, bool wait)
{
	LOCKTAG tag = gate_tag(kind, id);

	return LockAcquire(&tag, ExclusiveLock, false, !wait) != LOCKACQUIRE_NOT_AVAIL &&
		   LockRelease(&tag, ExclusiveLock, false);
}

static bool
await_committers(int64 lease, GateKind kind, int64 id, bool wait)
{
	Space *space = space_attach(store_require());

	if (deadline_is_marked(space, lease) && !await_empty(GATE_ALL, 0, wait))
		return false;
	return await_empty(kind, id, wait);
}

/*
 * Outlast the commits that may have found a lease alive.  Without "wait", returns
 * false if there are some.  Only trying will not do for ever, as they can overlap.
 */
bool
guard_await_attachers(int64 lease, bool wait)
{
	return await_committers(lease, GATE_LEASE, lease, wait);
}

/* The same for those that may have found a lock held. */
bool
guard_await_fenced(const PlainKey *lock, bool wait)
{
	Assert(lock->token != 0 && lock->lease != 0);
	return await_committers(lock->lease, GATE_TOKEN, lock->token, wait);
}

static void
add_gate(Gates *gates, GateKind kind, int64 id)
{
	if (gates->count < MAX_SINGLE_GATES)
		gates->tags[gates->count] = gate_tag(kind, id);
	gates->count++;
}

static Gates
choose_gates(const int64 *leases, int count)
{
	Gates gates = {.count = 0};

	for (int i = 0; i < count; i++)
		add_gate(&gates, GATE_LEASE, leases[i]);
	for_each_intent(intent)
	{
		if (intent->kind == INTENT_FENCE)
			add_gate(&gates, GATE_TOKEN, intent->fence.token);
	}
	if (gates.count > MAX_SINGLE_GATES)
		gates = (Gates){{gate_tag(GATE_ALL, 0)}, 1, true};
	return gates;
}

static void
enter_gates(Gates *gates)
{
	for (int i = 0; i < gates->count; i++)
		(void) LockAcquire(&gates->tags[i], ShareLock, false, false);
}

/* An ender that we are about to wait for may itself be waiting at one of these. */
static void
leave_gates(Gates *gates)
{
	for (int i = 0; i < gates->count; i++)
		(void) LockRelease(&gates->tags[i], ShareLock, false);
}

static bool
is_in_doubt(Space *space, LeaseVisit *visit)
{
	return deadline_visit(space, visit) == LEASE_UNSURE &&
		   lease_probe(visit->terms.id, false) == ROW_BUSY;
}

/* Would a commit that attaches a key to this lease wait for an open transaction? */
bool
guard_would_wait(Space *space, int64 lease)
{
	return is_in_doubt(space, &(LeaseVisit){.terms.id = lease});
}

/* The checks return false if they had to leave the gates, to wait for an ender. */
static bool
check_attachment(Space *space, int64 lease, Gates *gates)
{
	LeaseVisit visit = {.terms.id = lease};

	if (is_in_doubt(space, &visit))
	{
		if (!gates->may_wait)
			ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
							errmsg("an open transaction is revoking lease %lld",
								   (long long) lease)));
		leave_gates(gates);
		(void) lease_probe(lease, true);
		return false;
	}
	if (lease_visit(space, &visit) == LEASE_GONE)
		lease_gone_error(lease);
	return true;
}

static void
require_holder(Space *space, const PlainKey *lock, const text *name, int64 token)
{
	if (lock->token == 0 || lock->token != token || !lease_is_alive(space, lock->lease))
		ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_HELD),
						errmsg("lock \"%.*s\" is not held", KEY_ARGS(name)),
						errhint("Stop the work that the lock guards.")));
}

static bool
check_fence(Space *space, const Intent *intent, Gates *gates)
{
	PlainKey lock;
	bool decided;

	plain_open(&lock, intent->fence.name, AccessShareLock);
	decided = plain_probe(&lock, false) != ROW_BUSY;
	if (decided)
		require_holder(space, &lock, intent->fence.name, intent->fence.token);
	else
	{
		/* The open transaction may be the next holder's, which is no reason to wait. */
		PlainKey committed;

		(void) plain_read(NULL, intent->fence.name, &committed);
		require_holder(space, &committed, intent->fence.name, intent->fence.token);
		leave_gates(gates);
		(void) plain_probe(&lock, true);
	}
	plain_close(&lock);
	return decided;
}

static bool
check_all(Space *space, const int64 *leases, int count, Gates *gates)
{
	for_each_intent(intent)
	{
		if (intent->kind == INTENT_FENCE && !check_fence(space, intent, gates))
			return false;
	}
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!check_attachment(space, leases[i], gates))
			return false;
	}
	return true;
}

/*
 * Mark the attached leases and those of the fences.  Returns one that is gone, or zero.
 */
static int64
mark_leases(Space *space, const int64 *attached, int count)
{
	int64 *ids = palloc_extended((count + intent_count) * sizeof(int64), MCXT_ALLOC_HUGE);
	int64 gone = 0;
	PlainKey lock;

	for (int i = 0; i < count; i++)
		ids[i] = attached[i];
	for_each_intent(intent)
	{
		if (intent->kind == INTENT_FENCE && plain_read(NULL, intent->fence.name, &lock))
			ids[count++] = lock.lease;
	}
	qsort(ids, count, sizeof(int64), compare_int64);
	count = (int) qunique(ids, count, sizeof(int64), compare_int64);

	Assert(marked_count == 0);
	marked = MemoryContextAllocHuge(TopTransactionContext, count * sizeof(Deadline *));
	for (int i = 0; i < count; i++)
	{
		Deadline *entry = deadline_mark(space, ids[i]);

		if (entry)
			marked[marked_count++] = entry;
		else
			gone = ids[i];
		CHECK_FOR_INTERRUPTS();
	}
	return gone;
}

/* When the transaction has ended.  Cannot fail. */
void
guard_reset(void)
{
	while (marked_count > 0)
		deadline_unmark(marked[--marked_count]);
}

/* At commit: raise unless the attached leases live and the fences hold. */
void
guard_check(Space *space, const int64 *leases, int count, bool wait)
{
	Gates gates = choose_gates(leases, count);
	int64 gone = gates.wide ? mark_leases(space, leases, count) : 0;

	gates.may_wait = wait;

	do
		enter_gates(&gates);
	while (!check_all(space, leases, count, &gates));

	/* Its id has been granted anew since, and that lease has no mark. */
	if (gone != 0)
		lease_gone_error(gone);
}

/* Raise unless the token holds the lock now, and check that again at commit. */
void
guard_add_fence(Space *space, text *name, int64 token)
{
	Intent fence = {.kind = INTENT_FENCE, .space = space, .fence.token = token};
	MemoryContext caller;
	PlainKey lock;

	(void) plain_read(NULL, name, &lock);
	require_holder(space, &lock, name, token);

	/* In a WHERE clause, fence() is called for every row. */
	for (int i = intent_count - 1; i >= 0 && intents[i].kind == INTENT_FENCE; i--)
	{
		if (intents[i].fence.token == token)
			return;
	}
	caller = MemoryContextSwitchTo(TopTransactionContext);
	fence.fence.name = text_copy(name);
	MemoryContextSwitchTo(caller);
	intent_add(fence);
}
