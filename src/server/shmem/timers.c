/*
 * timers.c
 *	  A binary heap of lease timers, which grows in the dynamic area.
 *
 * lib/binaryheap cannot serve, since it holds a function pointer and has a
 * fixed size.
 */
#include "postgres.h"

#include "shmem/lease_table.h"

#define FIRST_CAPACITY 256

/* The earliest timer comes first.  The address lasts until the heap grows. */
Timer *
timers_array(const TimerHeap *heap)
{
	return dsa_get_address(shared_area(), heap->timers);
}

/* After this, one push cannot fail.  An eighth stays free, for the timers of retries. */
void
timers_make_room(TimerHeap *heap)
{
	int capacity = Max(FIRST_CAPACITY, 2 * heap->capacity);
	dsa_pointer old = heap->timers;
	Timer *timers = timers_array(heap);
	dsa_pointer larger;

	if (heap->count < heap->capacity - heap->capacity / 8)
		return;

	larger =
		dsa_allocate_extended(shared_area(), capacity * sizeof(Timer), DSA_ALLOC_HUGE);
	if (heap->count > 0)
		memcpy(dsa_get_address(shared_area(), larger), timers,
			   heap->count * sizeof(Timer));
	heap->timers = larger;
	heap->capacity = capacity;
	if (DsaPointerIsValid(old))
		dsa_free(shared_area(), old);
}

static void
sift_up(Timer *timers, int hole, Timer timer)
{
	while (hole > 0 && timers[(hole - 1) / 2].at > timer.at)
	{
		timers[hole] = timers[(hole - 1) / 2];
		hole = (hole - 1) / 2;
	}
	timers[hole] = timer;
}

/* There must be room. */
void
timers_push(TimerHeap *heap, Timer timer)
{
	Timer *timers = timers_array(heap);

	Assert(heap->count < heap->capacity);
	sift_up(timers, heap->count++, timer);
}

/* The last timer takes its place, and moves down or up from there. */
void
timers_remove(TimerHeap *heap, int index)
{
	Timer *timers = timers_array(heap);
	int count = --heap->count;
	Timer last = timers[count];
	int hole = index;

	Assert(index <= count);
	for (int child = 2 * hole + 1; child < count; child = 2 * hole + 1)
	{
		if (child + 1 < count && timers[child + 1].at < timers[child].at)
			child++;
		if (timers[child].at >= last.at)
			break;
		timers[hole] = timers[child];
		hole = child;
	}
	sift_up(timers, hole, last);
}

/* So leases take memory only while there are some. */
void
timers_free_if_empty(TimerHeap *heap)
{
	dsa_pointer timers = heap->timers;

	if (heap->count > 0 || !DsaPointerIsValid(timers))
		return;
	*heap = (TimerHeap){.timers = InvalidDsaPointer};
	dsa_free(shared_area(), timers);
}
