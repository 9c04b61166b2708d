/*
 * dump.h
 *	  How the storage leaves a database and enters another, and how it is handed
 *	  from one version of the extension to the next.
 */
#ifndef ETCDWATCH_STORE_DUMP_H
#define ETCDWATCH_STORE_DUMP_H

#include "utils/array.h"

#include "store/store.h"

/* A dump's first row has this in place of a relation, and the version as its field. */
#define DUMP_HEADER "version"
#define DUMP_VERSION "1.1"

/* What a stored_role becomes where the role is missing.  No role has this OID. */
#define MISSING_ROLE ((Oid) 1)

#define ROW_TRIGGER_NAME "etcdwatch_capture"

/* relations.c */
extern Oid store_schema(void);
extern void store_await_unpinned(void);
extern bool store_is_storage(Oid relid);
extern bool store_is_toast(Oid relid);
extern Oid store_storage(int number);

/* tracked.c */
extern void tracked_write_arguments(Oid relid);
extern TrackedTable *tracked_from_arguments(Oid relid, List *arguments);

/* dump.c */
typedef struct DumpCursor DumpCursor;

extern DumpCursor *dump_open(Snapshot snapshot);
extern bool dump_next(DumpCursor *cursor, const char **relation, ArrayType **fields);
extern void dump_close(DumpCursor *cursor);

/* intake.c */
extern void intake_fields(const char *relation, ArrayType *array);
extern void intake_mend(text *prefix);
extern void intake_old_row(const char *relation, TupleTableSlot *slot);

/* restores.c */
extern int64 restore_join(bool new_dump);
extern bool restore_is_underway(void);
extern void restore_lock_tracking(void);
extern bool restore_finish_merge(void);
extern bool restore_take_marks(void);
extern void restore_begin_epoch(int64 revision);
extern void unreconciled_add(Oid relid);
extern void unreconciled_remove(Oid relid);
extern bool unreconciled_has(Oid relid);
extern bool unreconciled_is_empty(void);
extern List *unreconciled_read_all(void);

/* files.c */
extern void files_hand_over(Oid schema);
extern void files_shrink(Oid relid, bool verbose);
extern Oid files_behind(Oid relid);

#endif
