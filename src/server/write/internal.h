/*
 * internal.h
 *	  What only the files of this layer call.
 */
#ifndef ETCDWATCH_WRITE_INTERNAL_H
#define ETCDWATCH_WRITE_INTERNAL_H

#include "write/write.h"

/* leased_rows.c */
extern const char *leased_row_table(const LeasedRow *row);

/* trigger_text.c */
extern bool trigger_arguments_may_act(const Trigger *trigger);
extern bool trigger_arguments_are_columns(Relation table, const Trigger *trigger);
extern bool trigger_condition_may_act(const Trigger *trigger);

/* authors.c */
extern void authors_begin(AuthorScope *inner, Oid role);
extern void authors_end(AuthorScope *inner);

/* keys.c */
extern void key_refuse_if_tracked(text *key);
extern void key_delete_locked(PlainKey *plain);

#endif
