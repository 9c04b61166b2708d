/*
 * timers.c
 *	  A space's lease timers: a binary heap that grows in the dynamic area.
 *
 * lib/binaryheap cannot serve, since it holds a function pointer and has a
 * fixed size.
 */
#include "postgres.h"

#include "shmem/internal.h"

#define FIRST_CAPACITY 256

Timer *
timers_array(Space *space)
{
	return dsa_get_address(shared_area(), space->timers);
}

/* After this, one push cannot fail. */
void
timers_make_room(Space *space)
{
	int capacity = Max(FIRST_CAPACITY, 2 * space->timer_capacity);
	dsa_pointer larger;

	if (space->timer_count < space->timer_capacity)
		return;

	larger =
		dsa_allocate_extended(shared_area(), capacity * sizeof(Timer), DSA_ALLOC_HUGE);
	if (DsaPointerIsValid(space->timers))
	{
		memcpy(dsa_get_address(shared_area(), larger), timers_array(space),
			   space->timer_count * sizeof(Timer));
		dsa_free(shared_area(), space->timers);
	}
	space->timers = larger;
	space->timer_capacity = capacity;
}

void
timers_push(Space *space, Timer timer)
{
	Timer *heap = timers_array(space);
	int hole = space->timer_count++;

	Assert(hole < space->timer_capacity);
	while (hole > 0 && heap[(hole - 1) / 2].at > timer.at)
	{
		heap[hole] = heap[(hole - 1) / 2];
		hole = (hole - 1) / 2;
	}
	heap[hole] = timer;
}

void
timers_pop(Space *space)
{
	Timer *heap = timers_array(space);
	int count = --space->timer_count;
	Timer last = heap[count];
	int hole = 0;

	for (int child = 1; child < count; child = 2 * hole + 1)
	{
		if (child + 1 < count && heap[child + 1].at < heap[child].at)
			child++;
		if (heap[child].at >= last.at)
			break;
		heap[hole] = heap[child];
		hole = child;
	}
	heap[hole] = last;
}

void
timers_free(Space *space)
{
	if (DsaPointerIsValid(space->timers))
		dsa_free(shared_area(), space->timers);
	space->timers = InvalidDsaPointer;
	space->timer_count = space->timer_capacity = 0;
}
