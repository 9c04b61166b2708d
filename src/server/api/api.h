/*
 * api.h
 *	  The SQL functions, and the hooks that follow DDL.
 */
#ifndef ETCDWATCH_API_H
#define ETCDWATCH_API_H

#include "access/detoast.h"
#include "catalog/objectaccess.h"
#include "fmgr.h"
#include "funcapi.h"

#include "read/read.h"

/*
 * call.c
 *
 * No function is STRICT.  Each reads its arguments through these, so that a
 * NULL raises an error and never switches a check off.
 */
extern void arg_require(FunctionCallInfo fcinfo, int n, const char *name);
extern text *arg_key(FunctionCallInfo fcinfo, int n, const char *name);
extern text *arg_prefix(FunctionCallInfo fcinfo, int n, const char *name);
extern text *arg_optional_bound(FunctionCallInfo fcinfo, int n);
extern text *arg_value(FunctionCallInfo fcinfo, int n, const text *key);
extern bool arg_bool(FunctionCallInfo fcinfo, int n, const char *name);
extern int64 arg_int(FunctionCallInfo fcinfo, int n, const char *name);
extern int64 arg_at_least(FunctionCallInfo fcinfo, int n, const char *name, int64 least);
extern int64 arg_optional(FunctionCallInfo fcinfo, int n, const char *name, int64 least);
extern int64 arg_timeout(FunctionCallInfo fcinfo, int n);
extern void call_keep_heap(void);
extern void call_begin_write(const char *function);
extern Datum interval_datum(int64 microseconds);

/* result.c.  The columns of a row are added in order. */
typedef struct ResultSet
{
	ReturnSetInfo *set;
	int count;
	int64 bytes; /* of text, in all rows so far */
	Datum values[16];
	bool nulls[16];
} ResultSet;

extern void result_begin(ResultSet *result, FunctionCallInfo fcinfo);
extern void result_begin_page(ResultSet *result, FunctionCallInfo fcinfo);
extern void result_send(ResultSet *result);

static inline void
result_add(ResultSet *result, Datum value, bool isnull)
{
	result->values[result->count] = value;
	result->nulls[result->count++] = isnull;
}

static inline void
result_add_text(ResultSet *result, const text *value)
{
	result_add(result, PointerGetDatum(value), value == NULL);
	if (value)
		result->bytes += VARATT_IS_EXTERNAL(value)
							 ? toast_raw_datum_size(PointerGetDatum(value))
							 : VARSIZE_ANY(value);
}

/* Zero becomes NULL. */
static inline void
result_add_number(ResultSet *result, int64 value)
{
	result_add(result, Int64GetDatum(value), value == 0);
}

/* reply.c */
extern void reply_init(void);
extern void reply_expect_large(void);

/* put.c */
extern Space *keys_begin_write(const char *function, const KeyRange *range);
extern void key_refuse_if_tracked(text *key);
extern void key_lock_for_update(text *key);
extern void key_delete_locked(PlainKey *plain);

/* ending.c */
extern bool ending_lock_keys(int64 lease, List *keys, bool wait);
extern void ending_delete_locked(int64 lease, List *keys);
extern List *ending_row_keys(int64 lease);
extern List *ending_rows(const LeaseTerms *leases, int count);
extern void ending_finish(Space *space, const LeaseTerms *leases, int count);

/* leased_rows.c */
typedef struct LeasedRow
{
	int64 lease;
	text *key;
} LeasedRow;

extern const char *leased_row_table(const LeasedRow *row);
extern ErrorData *leased_rows_try_delete(List *rows);
extern void leased_rows_delete(List *rows);

/* track.c */
extern void table_require_owner(Oid relid);
extern List *table_lock_idle(Oid relid, LOCKMODE mode, const char *action);
extern void table_forget(const TrackedTable *table);

/* verify.c */
extern int64 verify_table(TrackedTable *table, ResultSet *result);

/* ddl.c */
typedef struct DdlStatement
{
	Node *parsed;
	MemoryContext context;
	List *changes;
	bool has_dropped;
	struct DdlStatement *outer;
} DdlStatement;

extern void ddl_begin(DdlStatement *statement, Node *parsed);
extern void ddl_notice(ObjectAccessType access, Oid class, Oid object, int column,
					   void *arg);
extern void ddl_end(DdlStatement *statement);

/* follow.c */
typedef enum DdlChangeKind
{
	DDL_TABLE_DROPPED,
	DDL_TABLE_TRUNCATED,
	DDL_TABLE_UNLOGGED,
	DDL_CHILD_LINKED, /* or unlinked */
	DDL_COLUMN_ADDED,
	DDL_COLUMN_RENAMED,
	DDL_COLUMN_REWRITTEN,
	DDL_COLUMN_DROPPED,
	DDL_TYPE_CHANGED,
	DDL_TRIGGER_ALTERED,
	DDL_TRIGGER_DROPPED,
	DDL_ROWS_LOST /* a partition went, and could not be read first */
} DdlChangeKind;

typedef struct DdlChange
{
	DdlChangeKind kind;
	Oid object; /* a relation, a type or a trigger */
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
