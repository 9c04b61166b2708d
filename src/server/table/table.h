/*
 * table.h
 *	  Users' tables: which can be tracked, their triggers, and how a row becomes a
 *	  key and a value.
 */
#ifndef ETCDWATCH_TABLE_H
#define ETCDWATCH_TABLE_H

#include "nodes/execnodes.h"

#include "store/store.h"

/* shape.c */
extern List *table_members(Oid relid, LOCKMODE mode);
extern char *table_qualified_name(Oid relid);
extern List *table_all_columns(Relation rel);
extern List *table_primary_key(Relation rel);
extern void shape_check_members(Oid root, Oid member);
extern void shape_check_columns(const TrackedTable *table);
extern void shape_check_key(const TrackedTable *table);
extern List *shape_problems(const TrackedTable *table, bool *can_encode);
extern const char *shape_key_using_type(const TrackedTable *table, Oid type);
extern List *shape_users_of_type(Oid type);

/* columns.c */
extern List *columns_left_out(const TrackedTable *table);
extern bool columns_admit(TrackedTable *table, char *column);
extern bool columns_reconsider(TrackedTable *table, AttrNumber first);
extern void columns_rename(TrackedTable *table, char *from, char *to);

/* temporary.c */
extern void temporary_check_users(Oid class, Oid object);

/* triggers.c */
typedef struct CaptureTrigger
{
	Oid relid;
	Oid root; /* where the trigger that this one is a clone of stands */
	bool for_rows;
	bool always;
} CaptureTrigger;

extern bool triggers_being_changed;

extern bool trigger_describe(Oid trigger, CaptureTrigger *description);
extern bool trigger_name_is_ours(const char *name);
extern bool trigger_is_as_installed(const Trigger *trigger);
extern void trigger_fire_always(Oid trigger);
extern void triggers_install(Oid root, Oid member);
extern void triggers_remove(Oid relid);
extern bool triggers_are_intact(Oid root);

/* encode.c */
typedef struct Layout Layout;

extern Layout *layout_for(Relation rel);
extern Layout *layout_make(Relation rel, TrackedTable *table);
extern const TrackedTable *layout_table(const Layout *layout);
extern int64 layout_row_size(const Layout *layout, TupleTableSlot *row);
extern text *encode_any_key(Layout *layout, TupleTableSlot *row);
extern text *encode_key(Layout *layout, TupleTableSlot *row);
extern text *encode_value(Layout *layout, TupleTableSlot *row);
extern int64 encode_lease(Layout *layout, TupleTableSlot *row);
extern text *table_default_prefix(Oid relid);
extern bool key_prefix_cuts_part(const TrackedTable *table, const text *prefix);
extern List *key_split(const TrackedTable *table, const text *key);
extern void setting_pin(const char *name, const char *value);
extern int input_settings_pin(void);

#endif
