/*
 * sleep.c
 *	  The monotonic clock, and sleeping by it.
 */
#include "postgres.h"

#include "libpq/libpq.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"

#include "shmem/internal.h"

#define LONGEST_SLEEP SECONDS(3600)

/* Microseconds from some fixed point, the same in every process. */
int64
clock_now(void)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	return (int64) INSTR_TIME_GET_MICROSEC(now);
}

/* The time after a duration from now; NEVER if that would overflow. */
int64
clock_after(int64 duration)
{
	int64 now = clock_now();

	return duration >= NEVER - now ? NEVER : now + duration;
}

static uint32
wait_event_for(WaitReason reason)
{
	static const char *const names[] = {
		[WAIT_EVENTS] = "EtcdwatchWatch", [WAIT_HEAD] = "EtcdwatchHead",
		[WAIT_LOCK] = "EtcdwatchLock",	  [WAIT_WORKER] = "EtcdwatchWorkerStart",
		[WAIT_WORK] = "EtcdwatchIdle",
	};
	static uint32 events[lengthof(names)];

	if (events[reason] == 0)
		events[reason] = wait_event_named(names[reason]);
	return events[reason];
}

/* Sleep on the set that the backend uses for its socket, to notice a lost client. */
static void
sleep_with_client(long timeout, uint32 wait_event)
{
	WaitEvent events[3];
	int count;

	ModifyWaitEvent(FeBeWaitSet, FeBeWaitSetSocketPos, WL_SOCKET_CLOSED, NULL);
	count = WaitEventSetWait(FeBeWaitSet, timeout, events, lengthof(events), wait_event);
	for (int i = 0; i < count; i++)
	{
		if (events[i].events & WL_POSTMASTER_DEATH)
			proc_exit(1);
		if (events[i].events & WL_SOCKET_CLOSED)
			InterruptPending = ClientConnectionLost = true;
	}
}

/* Returns at the deadline, when the latch is set, or for no reason. */
void
sleep_until(int64 deadline, WaitReason reason)
{
	int64 duration = Max(0, Min(deadline - clock_now(), LONGEST_SLEEP));
	long timeout = (long) ((duration + 999) / 1000);

	CHECK_FOR_INTERRUPTS();
	if (whereToSendOutput == DestRemote && FeBeWaitSet && WaitEventSetCanReportClosed())
		sleep_with_client(timeout, wait_event_for(reason));
	else
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 timeout, wait_event_for(reason));
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}
