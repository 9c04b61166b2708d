/*
 * subtransaction.h
 *	  Work whose error the caller wants to look at.
 */
#ifndef ETCDWATCH_SUBTRANSACTION_H
#define ETCDWATCH_SUBTRANSACTION_H

extern ErrorData *subtransaction_try(void (*work)(void *arg), void *arg,
									 MemoryContext for_error);

#endif
