/*
 * ddl.h
 *	  Tracking tables, and the hooks that follow DDL on them.
 */
#ifndef ETCDWATCH_API_DDL_H
#define ETCDWATCH_API_DDL_H

#include "catalog/objectaccess.h"

#include "api/api.h"

/* track.c */
extern void table_require_owner(Oid relid);
extern List *table_lock_idle(Oid relid, LOCKMODE mode, const char *action);
extern void table_enroll(const TrackedTable *table, const TrackedTable *old);
extern TrackedTable *table_require_tracked(Oid relid);
extern text *table_track(FunctionCallInfo fcinfo, const char *function, bool in_portions);
extern void table_forget(const TrackedTable *table);

/* track_arguments.c */
extern TrackedTable track_arguments(FunctionCallInfo fcinfo, const TrackedTable *old);

/* verify.c */
extern int64 verify_table(TrackedTable *table, ResultSet *result);

/* swap.c */
extern void swap_remember_name(Oid relid);
extern void swap_check(Oid relid);
extern void swap_check_schema(Oid schema);
extern int swap_hint(const TrackedTable *old, Oid heir);

/* ddl.c */
typedef struct DdlStatement
{
	Node *parsed;
	MemoryContext context;
	List *changes;
	bool has_dropped;
	struct DdlStatement *outer;
} DdlStatement;

extern void ddl_init(void);
extern void ddl_begin(DdlStatement *statement, Node *parsed);
extern void ddl_notice(ObjectAccessType access, Oid class, Oid object, int column,
					   void *arg);
extern void ddl_end(DdlStatement *statement);

/* follow.c */
typedef enum DdlChangeKind
{
	DDL_TABLE_DROPPED,
	DDL_TABLE_TRUNCATED,
	DDL_TABLE_UNLOGGED, /* or given a type, which may be temporary */
	DDL_TABLE_NAMED,	/* or any other relation */
	DDL_SCHEMA_NAMED,
	DDL_CHILD_LINKED, /* or unlinked */
	DDL_COLUMN_ADDED,
	DDL_COLUMNS_SETTLED, /* those added from "number" on, as the transaction commits */
	DDL_COLUMN_RENAMED,
	DDL_COLUMN_REWRITTEN,
	DDL_COLUMN_DROPPED,
	DDL_TYPE_CHANGED,
	DDL_DOMAIN_ALTERED,
	DDL_FUNCTION_REPLACED,
	DDL_TRIGGER_ALTERED,
	DDL_TRIGGER_DROPPED,
	DDL_ROWS_LOST /* a partition went, and could not be read first */
} DdlChangeKind;

typedef struct DdlChange
{
	DdlChangeKind kind;
	SubTransactionId subxact;
	Oid object; /* a relation, schema, type, function or trigger */
	Oid parent;
	AttrNumber number;
	char *column;
	char *new_name;
	ColumnReaders readers; /* of one that was dropped */
	Oid old_type;		   /* of one that may have been rewritten */
	Oid old_file;
} DdlChange;

extern void follow_changes(List *changes);
NO_RETURN extern void follow_refuse_trigger_change(const char *table);

#endif
