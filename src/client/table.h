/*
 * table.h
 *	  A cache's keys, indexed for lookup and for order.  The caller does the locking.
 */
#ifndef ETCDWATCH_TABLE_H
#define ETCDWATCH_TABLE_H

#include <bsd/sys/tree.h>
#include <stdatomic.h>

#include "etcdwatch.h"

/* Entries that this list holds a reference to. */
typedef struct EntryList
{
	const etcdwatch_entry **entries;
	size_t count;
	size_t capacity;
} EntryList;

typedef struct Table
{
	struct Item *by_key;
	RB_HEAD(ItemTree, Item) in_order;
} Table;

/* A copy that never changes, shared by table, history and readers until all let go. */
extern const etcdwatch_entry *ew_entry_copy(const etcdwatch_kv *kv);
extern etcdwatch_kv ew_entry_kv(const etcdwatch_entry *copy);
extern size_t ew_entry_size(const etcdwatch_entry *copy);
extern void ew_entry_release(const etcdwatch_entry *copy);

/* Takes over the caller's reference, even if it fails.  A NULL copy fails. */
extern bool ew_list_append(EntryList *list, const etcdwatch_entry *copy);
extern void ew_list_clear(EntryList *list);

/* Applies all of the changes or, for want of memory, none. */
extern bool ew_table_apply(Table *table, const EntryList *changes);
extern void ew_table_clear(Table *table);

/* Both give new references. */
extern const etcdwatch_entry *ew_table_get(Table *table, etcdwatch_bytes key);
extern bool ew_table_collect(Table *table, const etcdwatch_keys *keys, EntryList *list);

#endif
