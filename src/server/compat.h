/*
 * compat.h
 *	  Every difference between PostgreSQL 15, 16, 17 and 18.
 *
 * The rest of the server is written against the newest spelling, or against
 * the wrappers below where there is no common one.
 */
#ifndef ETCDWATCH_COMPAT_H
#define ETCDWATCH_COMPAT_H

#if PG_VERSION_NUM < 150001
#error "etcdwatch needs PostgreSQL 15.1 or later"
#endif

#include "access/genam.h"
#include "access/heapam.h"
#include "catalog/pg_database.h"
#include "catalog/pg_namespace.h"
#include "lib/dshash.h"
#include "lib/rbtree.h"
#include "utils/acl.h"
#include "utils/rel.h"
#include "utils/tuplesort.h"
#include "utils/wait_event.h"

#if PG_VERSION_NUM >= 160000

#include "varatt.h"

#define relation_file(rel) ((rel)->rd_locator.relNumber)
#define relation_has_new_file(rel)                                                       \
	((rel)->rd_firstRelfilelocatorSubid != InvalidSubTransactionId)
#define relation_new_file_subid(rel) ((rel)->rd_newRelfilelocatorSubid)
#define relation_first_file_subid(rel) ((rel)->rd_firstRelfilelocatorSubid)
#define relation_assume_new_file RelationAssumeNewRelfilelocator
#define CHECK_PERMISSIONS_PARAMETERS List *range_table, List *permissions, bool report
#define CHECK_PERMISSIONS_ARGUMENTS range_table, permissions, report
#define entry_checked_as(entry)                                                          \
	((entry)->perminfoindex ? getRTEPermissionInfo(permissions, entry)->checkAsUser      \
							: BOOTSTRAP_SUPERUSERID)
#define schema_aclcheck(oid, role, mode)                                                 \
	object_aclcheck(NamespaceRelationId, oid, role, mode)
#define owns_table(oid, role) object_ownercheck(RelationRelationId, oid, role)
#define owns_database(oid, role) object_ownercheck(DatabaseRelationId, oid, role)
#define tuplesort_copy_datum(sort, value, isnull)                                        \
	tuplesort_getdatum(sort, true, true, value, isnull, NULL)

static inline void
heap_replace(Relation table, ItemPointer old, HeapTuple tuple)
{
	TU_UpdateIndexes unused;

	simple_heap_update(table, old, tuple, &unused);
}

#else

#define relation_file(rel) ((rel)->rd_node.relNode)
#define relation_has_new_file(rel)                                                       \
	((rel)->rd_firstRelfilenodeSubid != InvalidSubTransactionId)
#define relation_new_file_subid(rel) ((rel)->rd_newRelfilenodeSubid)
#define relation_first_file_subid(rel) ((rel)->rd_firstRelfilenodeSubid)
#define relation_assume_new_file RelationAssumeNewRelfilenode
#define CHECK_PERMISSIONS_PARAMETERS List *range_table, bool report
#define CHECK_PERMISSIONS_ARGUMENTS range_table, report
#define entry_checked_as(entry)                                                          \
	((entry)->requiredPerms ? (entry)->checkAsUser : BOOTSTRAP_SUPERUSERID)
#define schema_aclcheck pg_namespace_aclcheck
#define owns_table pg_class_ownercheck
#define owns_database pg_database_ownercheck
#define tuplesort_copy_datum(sort, value, isnull)                                        \
	tuplesort_getdatum(sort, true, value, isnull, NULL)
#define heap_replace simple_heap_update

#endif

/* The first node at or after "sought".  PostgreSQL 15 has no such search. */
static inline RBTNode *
rbt_lower_bound(RBTree *tree, const RBTNode *sought, rbt_comparator compare)
{
#if PG_VERSION_NUM >= 160000
	return rbt_find_great(tree, sought, true);
#else
	RBTNode *node = rbt_leftmost(tree);
	RBTNode *sentinel = node ? node->left : NULL;
	RBTNode *found = NULL;

	while (node && node->parent)
		node = node->parent;
	while (node != sentinel)
	{
		if (compare(node, sought, NULL) >= 0)
		{
			found = node;
			node = node->left;
		}
		else
			node = node->right;
	}
	return found;
#endif
}

#if PG_VERSION_NUM >= 170000
#define wait_event_named(name) WaitEventExtensionNew(name)
#define may_maintain(oid, role)                                                          \
	(pg_class_aclcheck(oid, role, ACL_MAINTAIN) == ACLCHECK_OK)
#define DSHASH_FUNCTIONS(compare, hash) compare, hash, dshash_memcpy
#define subcommand_rewrites_column(type)                                                 \
	((type) == AT_AlterColumnType || (type) == AT_SetExpression)
#else
#define wait_event_named(name) ((void) (name), PG_WAIT_EXTENSION)
#define may_maintain owns_table
#define DSHASH_FUNCTIONS(compare, hash) compare, hash
#define subcommand_rewrites_column(type) ((type) == AT_AlterColumnType)
#endif

/* Descend to the leaf on which a key belongs, and lock that for writing. */
#if PG_VERSION_NUM >= 170000
#define btree_lock_leaf(index, table, key, leaf)                                         \
	_bt_search(index, table, key, leaf, BT_WRITE)
#elif PG_VERSION_NUM >= 160000
#define btree_lock_leaf(index, table, key, leaf)                                         \
	_bt_search(index, table, key, leaf, BT_WRITE, NULL)
#else
#define btree_lock_leaf(index, table, key, leaf)                                         \
	_bt_search(index, key, leaf, BT_WRITE, NULL)
#endif

#if PG_VERSION_NUM >= 180000
#define index_scan_open(table, index, snapshot, nkeys)                                   \
	index_beginscan(table, index, snapshot, NULL, nkeys, 0)
#define column_is_virtual(attribute)                                                     \
	((attribute)->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
#define column_is_not_null(descriptor, i)                                                \
	(TupleDescCompactAttr(descriptor, i)->attnullability == ATTNULLABLE_VALID)
#define relation_rewrite(oid, parameters)                                                \
	cluster_rel(table_open(oid, NoLock), InvalidOid, parameters)
#define NO_RETURN pg_noreturn
#define EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define EXECUTOR_RUN_ARGUMENTS query, direction, count
#else
#define index_scan_open(table, index, snapshot, nkeys)                                   \
	index_beginscan(table, index, snapshot, nkeys, 0)
#define column_is_virtual(attribute) false
#define column_is_not_null(descriptor, i) (TupleDescAttr(descriptor, i)->attnotnull)
#define relation_rewrite(oid, parameters) cluster_rel(oid, InvalidOid, parameters)
#define NO_RETURN pg_attribute_noreturn()
#define EXECUTOR_RUN_PARAMETERS                                                          \
	QueryDesc *query, ScanDirection direction, uint64 count, bool once
#define EXECUTOR_RUN_ARGUMENTS query, direction, count, once
#endif

#ifdef __GNUC__
#define prefetch_memory(address) __builtin_prefetch(address)
#else
#define prefetch_memory(address) ((void) (address))
#endif

#endif
