/*
 * seal.h
 *	  The hooks that keep commands off the storage, and let restores in.
 */
#ifndef ETCDWATCH_API_SEAL_H
#define ETCDWATCH_API_SEAL_H

#include "api/api.h"
#include "store/dump.h"

/* seal.c */
extern void seal_init(void);
extern void seal_check(Node *parsed);

/* shrink.c */
extern void shrink_after(Node *parsed);

/* restore.c */
extern void restore_announce(void);

#endif
