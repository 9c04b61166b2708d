/*
 * seal.h
 *	  The hooks that keep commands off the storage, and let restores in.
 */
#ifndef ETCDWATCH_API_SEAL_H
#define ETCDWATCH_API_SEAL_H

#include "api/api.h"
#include "table/restored.h"

/* seal.c */
extern void seal_init(void);
extern void seal_check(Node *parsed);

/* shrink.c */
extern void shrink_after(Node *parsed);

/* adopt.c */
extern bool adopt_later(void);
extern void adopt_before(Node *parsed);
extern void adopt_after(Node *parsed);
extern bool adopt_if_unchanged(Oid relid);
extern void adopt_with_events(Oid relid);
extern void adopt_report_strays(ResultSet *result);

/* restore.c */
extern void restore_announce(void);

#endif
