/*
 * internal.h
 *	  What only the files of this layer call.
 */
#ifndef ETCDWATCH_TABLE_INTERNAL_H
#define ETCDWATCH_TABLE_INTERNAL_H

#include "table/table.h"

/* shape.c */
extern SysScanDesc dependents_scan(Relation catalog, Oid class, Oid object);
extern const char *shape_column_problem(Oid relid, AttrNumber column);

/* temporary.c */
extern bool hangs_on_temporary(Oid relid, AttrNumber column);

/* json.c */
typedef struct JsonWriter JsonWriter;

extern JsonWriter *json_writer_for(Oid type);
extern void json_append(StringInfo out, JsonWriter *writer, Datum value, bool isnull);
extern void json_check_room(StringInfo out, int64 more);
extern void json_check_printable(JsonWriter *writer, Datum value);
extern int json_name_order(const char *a, const char *b);
extern void json_append_name(StringInfo out, const char *name, bool first);
extern bool type_tree_any(Oid type, bool (*test)(Oid type, void *arg), void *arg);

#endif
