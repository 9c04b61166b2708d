/*
 * scratch.c
 *	  Memory for one decoded message.  Most fit on the stack, and cost no malloc.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "log.h"
#include "net/scratch.h"

typedef struct Overflow
{
	struct Overflow *next;
	alignas(max_align_t) char space[];
} Overflow;

static void *
allocate_for_protobuf(void *scratch, size_t size)
{
	return scratch_allocate(scratch, size);
}

static void
free_nothing(void *scratch, void *memory)
{
}

void
scratch_open(Scratch *scratch, size_t budget)
{
	scratch->allocator =
		(ProtobufCAllocator){allocate_for_protobuf, free_nothing, scratch};
	scratch->budget = budget;
	scratch->is_exhausted = false;
	scratch->overflow = NULL;
#ifdef __SANITIZE_ADDRESS__
	scratch->used = sizeof(scratch->space); /* it sees only the bounds of a malloc */
#else
	scratch->used = 0;
#endif
}

void *
scratch_borrow(Scratch *scratch, size_t size)
{
	size_t rounded = roundup(size, alignof(max_align_t));
	size_t cost = rounded + 2 * sizeof(Overflow); /* with malloc's own header */
	Overflow *overflow;

	scratch->is_exhausted |= cost > scratch->budget;
	scratch->budget -= MIN(cost, scratch->budget);
	if (rounded < sizeof(scratch->space) - scratch->used)
	{
		scratch->used += rounded;
		return scratch->space + scratch->used - rounded;
	}
	overflow = allocated(malloc(sizeof(Overflow) + size));
	overflow->next = scratch->overflow;
	scratch->overflow = overflow;
	return overflow->space;
}

void *
scratch_allocate(Scratch *scratch, size_t size)
{
	scratch->is_exhausted |= size > scratch->budget;
	return scratch->is_exhausted ? NULL : scratch_borrow(scratch, size);
}

void
scratch_close(Scratch *scratch)
{
	while (scratch->overflow != NULL)
	{
		Overflow *overflow = scratch->overflow;

		scratch->overflow = overflow->next;
		free(overflow);
	}
}
