/*
 * scan.h
 *	  What the cursors of this layer are made of.
 */
#ifndef ETCDWATCH_STORE_SCAN_H
#define ETCDWATCH_STORE_SCAN_H

#include "access/relscan.h"
#include "executor/tuptable.h"
#include "utils/snapshot.h"

#include "etcdwatch.h"

/* The outcome of looking for a row that other transactions may be changing. */
typedef enum Probe
{
	ROW_ABSENT,
	ROW_FOUND,
	ROW_BUSY /* only if the caller would not wait */
} Probe;

/* An index scan.  It is public only so that callers can keep cursors on the stack. */
typedef struct StoreScan
{
	Relation table;
	int index_id;
	Relation index; /* opened when it is first needed */
	bool keeps_index_lock;
	IndexScanDesc descriptor;
	TupleTableSlot *slot;
	Buffer visibility_map;
	Snapshot snapshot;	  /* registered; NULL in a dirty scan */
	SnapshotData special; /* the dirty one, or one that takes no predicate locks */
	ScanKeyData keys[4];
	int key_count;
	ScanDirection direction;
	bool reads_entries;
	bool positioned;
} StoreScan;

#endif
