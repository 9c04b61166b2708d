/*
 * api.h
 *	  What the SQL functions share: arguments and results.
 */
#ifndef ETCDWATCH_API_H
#define ETCDWATCH_API_H

#include "access/detoast.h"
#include "fmgr.h"
#include "funcapi.h"

#include "write/write.h"

/*
 * call.c
 *
 * No function is STRICT.  Each reads its arguments through these, so that a
 * NULL raises an error and never switches a check off.
 */

/* Is there an argument that is not NULL?  An older catalog may not declare it. */
static inline bool
arg_given(FunctionCallInfo fcinfo, int n)
{
	return n < PG_NARGS() && !PG_ARGISNULL(n);
}

extern void arg_require(FunctionCallInfo fcinfo, int n, const char *name);
extern text *arg_key(FunctionCallInfo fcinfo, int n, const char *name);
extern text *arg_sought_key(FunctionCallInfo fcinfo, int n, const char *name);
extern text *arg_prefix(FunctionCallInfo fcinfo, int n, const char *name);
extern text *arg_bound(FunctionCallInfo fcinfo, int n, const char *name);
extern text *arg_optional_bound(FunctionCallInfo fcinfo, int n);
extern List *arg_prefixes(FunctionCallInfo fcinfo, int n);
extern bool arg_lists_ranges(FunctionCallInfo fcinfo, int n);
extern KeySet arg_key_set(FunctionCallInfo fcinfo, int n, const KeyRange *within);
extern text *arg_value(FunctionCallInfo fcinfo, int n, const text *key);
extern bool arg_bool(FunctionCallInfo fcinfo, int n, const char *name);
extern int64 arg_int(FunctionCallInfo fcinfo, int n, const char *name);
extern int64 arg_at_least(FunctionCallInfo fcinfo, int n, const char *name, int64 least);
extern int64 arg_optional(FunctionCallInfo fcinfo, int n, const char *name, int64 least);
extern int64 arg_timeout(FunctionCallInfo fcinfo, int n);
extern void call_keep_heap(void);
extern void call_begin_write(const char *function);
extern void call_require_own_transaction(FunctionCallInfo fcinfo, const char *procedure,
										 const char *hint);
extern Space *call_begin_key_write(const char *function, const KeyRange *range);
extern bool may_monitor(Oid role);
extern Datum interval_datum(int64 microseconds);

/* Most functions come in two forms, which differ only in what they may return. */
typedef enum Form
{
	AS_TEXT,
	AS_BYTES
} Form;

/* result.c.  The columns of a row are added in order. */
#define MAX_RESULT_COLUMNS 24

typedef struct ResultSet
{
	ReturnSetInfo *set;
	int count;
	int64 bytes; /* of text, in all rows so far */
	Datum values[MAX_RESULT_COLUMNS];
	bool nulls[MAX_RESULT_COLUMNS];
} ResultSet;

extern void result_begin(ResultSet *result, FunctionCallInfo fcinfo);
extern void result_begin_page(ResultSet *result, FunctionCallInfo fcinfo);
extern void result_add_stored(ResultSet *result, Form form, text *bytes, const text *key,
							  int64 revision);
extern void result_send(ResultSet *result);

static inline void
result_add(ResultSet *result, Datum value, bool isnull)
{
	Assert(result->count < MAX_RESULT_COLUMNS);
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

/* events.c.  The rows of watch() and its kin. */
typedef struct EventResult
{
	ResultSet result;
	Form form;
	text *put;
	text *delete;
} EventResult;

extern void event_result_begin(EventResult *out, FunctionCallInfo fcinfo, Form form,
							   EventReader *reader);
extern void event_result_end(EventResult *out, const EventReader *reader, bool more);

/* cork.c */
extern void cork_init(void);
extern void cork_for_reply_of(int64 bytes);

#endif
