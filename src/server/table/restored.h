/*
 * restored.h
 *	  Tracked tables that a restore has not finished with.
 */
#ifndef ETCDWATCH_TABLE_RESTORED_H
#define ETCDWATCH_TABLE_RESTORED_H

#include "store/dump.h"
#include "table/table.h"

/* restored.c */
extern bool session_loads_dump(void);
extern bool restored_is_sound(const TrackedTable *table);
extern void restored_check_key(const TrackedTable *table);
extern void restored_check_writable(Relation rel, const TrackedTable *table);
extern bool restored_lease_is_missing(int64 id);

/* triggers.c */
extern void trigger_drop(Oid relid, const char *name);
extern List *triggers_without_tracking(void);

#endif
