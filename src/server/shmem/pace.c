/*
 * pace.c
 *	  Keeps a crowd of watchers from taking the CPUs from the writers.
 *
 * A call of watch() costs as much as some dozens of events.  Left alone, a hundred
 * watchers of a busy prefix would each make one for every few commits.  So in a
 * crowd each batch of events spends a slot of time, out of one budget for the
 * server.  While that is overdrawn, the session's next call first rests until its
 * slot has come, and then finds more events at once.
 *
 * The rest is counted from the session's own last batch, so a watcher of a quiet
 * prefix has had it long before its next event.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"

#include "shmem/internal.h"

/* So much of the budget can be saved up, which lets a burst pass. */
#define CREDIT MILLISECONDS(100)

/* A latch cannot time less than this, so a smaller debt is carried over. */
#define SHORTEST_REST MILLISECONDS(1)
#define LONGEST_REST MILLISECONDS(50)

/* Between two batches of a session in a crowd, others get at least so many. */
#define CROWD_BATCHES 8

static int64 rests_until = 0;

static int64
core_count(void)
{
	static int64 cores = 0;

	if (cores == 0)
		cores = Max(sysconf(_SC_NPROCESSORS_ONLN), 1);
	return cores;
}

/* Have many batches gone to others since this session's last? */
static bool
is_in_crowd(void)
{
	static uint64 last = 0;
	uint64 before = last;

	last = pg_atomic_add_fetch_u64(&shared->batches, 1);
	return (int64) (last - before) > CROWD_BATCHES;
}

/* Tell that this session has delivered all the events that there were, up to a head. */
void
pace_spend(int64 head)
{
	static int64 last_head = 0;
	bool has_moved = head != last_head;
	uint64 spent_until = pg_atomic_read_u64(&shared->paced_until);
	int64 now = clock_now();
	int64 slot;

	/* Only writers gain.  On a standby a rest would also keep a snapshot from replay. */
	last_head = head;
	if (batches_per_core == 0 || RecoveryInProgress() || !is_in_crowd() || !has_moved)
		return;
	slot = SECONDS(1) / batches_per_core / core_count();

	do
		rests_until =
			Min(Max((int64) spent_until, now - CREDIT) + slot, now + LONGEST_REST);
	while (
		!pg_atomic_compare_exchange_u64(&shared->paced_until, &spent_until, rests_until));
}

/* Take the rest that the last batch has earned, up to a deadline. */
void
pace_rest(int64 deadline)
{
	deadline = Min(deadline, rests_until);
	rests_until = 0;
	while (clock_now() + SHORTEST_REST < deadline && !my_process()->hurried)
	{
		injection_point("watch-rest");
		sleep_until(deadline, WAIT_EVENTS);
	}
}
