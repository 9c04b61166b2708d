/*
 * scratch.h
 *	  Memory for one decoded message, released all at once.
 *
 * Two bytes on the wire can ask for a struct of a hundred, so there is a budget.
 */
#ifndef GATEWAY_NET_SCRATCH_H
#define GATEWAY_NET_SCRATCH_H

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>

#include <protobuf-c/protobuf-c.h>

typedef struct Scratch
{
	ProtobufCAllocator allocator;
	size_t budget;
	bool is_exhausted;
	size_t used; /* of "space" */
	struct Overflow *overflow;
	alignas(max_align_t) char space[8192];
} Scratch;

extern void scratch_open(Scratch *scratch, size_t budget);

/* Beyond the budget this sets is_exhausted, but does not fail. */
extern void *scratch_borrow(Scratch *scratch, size_t size);

/* NULL, with is_exhausted set, beyond the budget. */
extern void *scratch_allocate(Scratch *scratch, size_t size);
extern void scratch_close(Scratch *scratch);

#endif
